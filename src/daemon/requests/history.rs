//! Answers requests for looking back: a session's conversations, and the digest.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::queries::caught_up;
use super::repository::with_project;
use crate::agent::transcript::copy;
use crate::daemon::handle::Handle;
use crate::files;
use crate::protocol::history::{GetDigest, GetTranscript, NoteActivity, Transcript};
use crate::session::digest::{Digest, Outcome};
use crate::store::Store;

/// A shorter pause is not being away.
const SHORTEST_ABSENCE: SignedDuration = SignedDuration::from_mins(30);

pub async fn transcript(daemon: &Handle, GetTranscript(id): GetTranscript) -> Result<Transcript> {
    let session = daemon.with(|it| Ok(it.core.session(id)?.into_owned()))?;
    with_project(daemon, move |project| {
        let (dir, current) = (project.session_dir(id), session.agent().conversation());
        let (mut conversations, mut has_current) = (Vec::new(), false);
        for (conversation, file) in session.agent().transcripts() {
            let text = copy::fullest(&dir, &conversation, &file)?;
            if !text.is_empty() {
                has_current |= conversation == current.id;
                conversations.push(text);
            }
        }
        ensure!(
            !(conversations.is_empty() && session.retention.is_freed()),
            "the conversation of {} has been freed, after 14 days or by `spinney clean`",
            session.spec.name
        );
        let needs_pane = conversations.is_empty() || (current.opened && !has_current);
        Ok(Transcript { conversations, needs_pane })
    })
    .await
}

/// It reads through a connection of its own, so that a long digest holds up no session.
pub async fn digest(daemon: &Handle, GetDigest { since }: GetDigest) -> Result<Digest> {
    caught_up(daemon).await;
    with_project(daemon, move |project| Store::read_only(project)?.digest(since)).await
}

pub async fn note_activity(daemon: &Handle, _: NoteActivity) -> Result<Option<Digest>> {
    let left = with_project(daemon, |project| {
        let (file, now) = (project.state.join("seen-at"), Timestamp::now());
        let earlier = files::read_text(&file, 1 << 10).ok().flatten();
        files::write_atomic(&file, now.to_string())?;
        let earlier = earlier.and_then(|text| text.trim().parse::<Timestamp>().ok());
        Ok(earlier.filter(|earlier| now.duration_since(*earlier) >= SHORTEST_ABSENCE))
    });
    let Some(left) = left.await? else { return Ok(None) };
    // The user may have stayed this long after their last key was noted.
    let since = left.checked_add(NoteActivity::INTERVAL)?;
    let digest = digest(daemon, GetDigest { since }).await?;
    let has_news =
        digest.sessions.iter().any(|it| it.outcome != Outcome::Unfinished && it.since >= since);
    Ok(has_news.then_some(digest))
}
