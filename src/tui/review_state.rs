//! Keeps comments, viewed marks and the commit message with the daemon.

use anyhow::Result;

use super::layer::Context;
use super::model::{DraftKey, Model, Tone};
use crate::protocol::daemon::{ChangeReview, Review, Target};
use crate::session::comment::Comment;
use crate::session::review::ReviewChange;
use crate::session::texts::DraftKind;

impl Model {
    pub fn comments(&self, id: u64) -> &[Comment] {
        self.overview.reviews.get(&id).map_or(&[], |state| &state.comments)
    }

    /// What was typed and is not yet stored, else what is stored, else the default.
    pub fn commit_message<'a>(&'a self, review: &'a Review) -> &'a str {
        let id = review.session.id;
        let stored = || self.overview.reviews.get(&id)?.drafts.get(&DraftKind::CommitMessage);
        let draft = self.drafts.get(&DraftKey::CommitMessage(id)).or_else(stored);
        draft.filter(|text| !text.trim().is_empty()).unwrap_or(&review.default_message)
    }
}

pub fn change(
    id: u64,
    change: ReviewChange,
    cx: &Context,
    then: impl FnOnce(&mut Model, Result<()>) + Send + 'static,
) {
    cx.jobs.ask_in_order(ChangeReview { target: Target::Id(id), change }, move |model, answer| {
        // The answer is applied at once, since the overview with this change may come later.
        let outcome = answer.map(|state| drop(model.overview.reviews.insert(id, state)));
        then(model, outcome);
    });
}

/// Stores the viewed marks that were set or taken off.
pub fn save_marks(cx: &mut Context) {
    for (id, mark) in std::mem::take(&mut cx.model.unsaved_marks) {
        let is_viewed = cx.model.viewed.contains(&(id, mark));
        change(id, ReviewChange::Viewed { mark, is_viewed }, cx, |model, outcome| {
            if let Err(error) = outcome {
                model.say(Tone::Failed, format!("{error:#}\nThe mark lasts until you quit."));
            }
        });
    }
}

pub fn save_commit_message(review: &Review, text: String, cx: &mut Context) {
    if text.trim_end() == cx.model.commit_message(review).trim_end() {
        return;
    }
    let (id, kind) = (review.session.id, DraftKind::CommitMessage);
    let draft = DraftKey::CommitMessage(id);
    cx.model.drafts.insert(draft, text.clone());
    change(id, ReviewChange::Draft { kind, text: text.clone() }, cx, move |model, outcome| {
        match outcome {
            Ok(()) if model.draft(draft) == text => drop(model.drafts.remove(&draft)),
            // If the draft is gone, an approval has already used it and the error does not matter.
            Err(error) if model.drafts.contains_key(&draft) => {
                model.say(Tone::Failed, format!("{error:#}\nThe message is kept until you quit."));
            }
            _ => {}
        }
    });
}
