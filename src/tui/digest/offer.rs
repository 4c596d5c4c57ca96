//! Tells the daemons when the user is here, and offers the digest after an absence. The daemons
//! keep the time, so an absence counts whether this UI was open or not.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::protocol::client;
use crate::protocol::history::NoteActivity;
use crate::session::digest::{Digest, Total};
use crate::tui::actions::Action;
use crate::tui::jobs::Task;
use crate::tui::keymap::key_for;
use crate::tui::layer::Context;
use crate::tui::model::Tone;

/// Digests that end this close together are of the same absence.
const SAME_RETURN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub struct DigestOffer {
    /// The last note to each repository's daemon, by the repository's index.
    notes: HashMap<usize, Note>,
    /// What happened in the last absence, in each repository that has news.
    absence: Vec<Digest>,
}

struct Note {
    /// Not an `Instant`, which stands still while the machine sleeps.
    sent: Timestamp,
    answer: Task<Option<Digest>>,
}

impl DigestOffer {
    /// When the last absence in which something happened began.
    pub fn left_at(&self) -> Option<Timestamp> {
        self.absence.iter().map(|digest| digest.since).min()
    }

    /// The user has pressed a key, clicked, or come back to the window.
    pub fn on_input(&mut self, cx: &Context) {
        let now = Timestamp::now();
        self.send(cx, |note| {
            now.duration_since(note.sent).unsigned_abs() >= NoteActivity::INTERVAL
        });
    }

    /// Notes the opening of a repository, and makes the offer when an answer has arrived.
    pub fn refresh(&mut self, cx: &mut Context) {
        self.send(cx, |_| false);
        let news: Vec<_> = self.notes.values().filter_map(|note| note.answer.take()?).collect();
        let Some(returned) = news.first().map(|digest| digest.until) else { return };
        self.absence.retain(|digest| returned.duration_since(digest.until) < SAME_RETURN);
        self.absence.extend(news);
        let counts = Total::of(self.absence.iter().flat_map(|it| &it.sessions)).counts();
        let key = key_for(Action::Digest);
        cx.model.say(Tone::Plain, format!("While you were away: {counts}. {key} shows the digest"));
    }

    fn send(&mut self, cx: &Context, is_old: impl Fn(&Note) -> bool) {
        for (_, jobs) in cx.repositories().filter(|it| it.0.is_online() && !it.0.run_by_agent) {
            if self.notes.get(&jobs.repo_index).is_none_or(&is_old) {
                let answer = jobs.spawn(|jobs| {
                    client::ask_if_running(&jobs.project, NoteActivity).ok().flatten().flatten()
                });
                self.notes.insert(jobs.repo_index, Note { sent: Timestamp::now(), answer });
            }
        }
    }
}
