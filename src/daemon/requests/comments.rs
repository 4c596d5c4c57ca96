//! Requests about a session's comments, viewed marks and drafts.

use anyhow::{Context, Result, ensure};

use super::queries::{changes_of, resolve};
use crate::daemon::bus::blocking;
use crate::daemon::core::Core;
use crate::daemon::handle::Handle;
use crate::error::Error;
use crate::protocol::daemon::{AddComment, ChangeReview, GetComments, Target};
use crate::repo::diff;
use crate::session::changes::{ChangeKind, FileChange, Snapshot};
use crate::session::comment::{Comment, Quote, Version};
use crate::session::event::Command;
use crate::session::review::{ReviewChange, ReviewState};
use crate::worktree::Worktree;
use crate::worktree::unlinked;
use crate::{files, text};

/// Refuses texts that the user has not seen, and puts a plan where the reviewer reads it.
pub fn prepare_approval(core: &Core, id: u64, revision: Option<u64>) -> Result<()> {
    let session = core.session(id)?;
    ensure!(
        revision.is_none_or(|seen| seen == session.review().revision),
        Error::outdated(format!("the plan or a text of {} has changed", session.spec.name))
    );
    match session.plan().filter(|plan| !plan.approved && !plan.text.is_empty()) {
        Some(plan) => files::write_durable(&core.project.session_dir(id).plan(), plan.text),
        None => Ok(()),
    }
}

pub async fn change(
    daemon: &Handle,
    ChangeReview { target, change }: ChangeReview,
) -> Result<ReviewState> {
    let id = resolve(daemon, target).await?;
    daemon.with(move |daemon| {
        daemon.command(id, Command::Review(change), None)?;
        Ok(daemon.core.session(id)?.review().clone())
    })
}

pub async fn add_comment(daemon: &Handle, request: AddComment) -> Result<ReviewState> {
    let AddComment { target, path, lines, side, text } = request;
    let (session, _, worktree, snapshot) = changes_of(daemon, target).await?;
    let comment = blocking(move || {
        let files = Files::read(worktree, snapshot)?;
        let known = files.changed.iter().map(|file| file.path.as_str());
        let file =
            files.find(&path).with_context(|| text::unknown("changed file", &path, known))?;
        let quote = |(first, last)| {
            let content = files.text(&file.path, side)?.with_context(|| {
                let side = if side == Version::Old { "old" } else { "new" };
                format!(
                    "{path} has no {side} text to quote; leave the lines out, or try the other side"
                )
            })?;
            let all: Vec<_> = content.lines().collect();
            ensure!(0 < first && first <= last, "lines count from 1, and a range goes upwards");
            Quote::of(side, (first, last), 1, &all)
                .with_context(|| format!("{path} has only {}", text::count(all.len(), "line")))
        };
        let lines = lines.map(quote).transpose()?;
        Ok(ReviewChange::Comment { path: file.path.clone(), lines, text })
    });
    change(daemon, ChangeReview { target: Target::Id(session.spec.id), change: comment.await? })
        .await
}

/// The comments, after following their lines to where those are now.
pub async fn comments(daemon: &Handle, GetComments(target): GetComments) -> Result<Vec<Comment>> {
    let id = resolve(daemon, target).await?;
    let stored = daemon.with(move |daemon| {
        let session = daemon.core.session(id)?;
        Ok((session.review().comments.clone(), session.has_worktree()))
    });
    let (comments, has_worktree) = stored?;
    if comments.is_empty() || !has_worktree {
        return Ok(comments);
    }
    let (_, _, worktree, snapshot) = changes_of(daemon, Target::Id(id)).await?;
    let moved = blocking(move || {
        let files = Files::read(worktree, snapshot)?;
        comments.into_iter().map(|comment| files.follow(comment)).collect()
    });
    let request = ChangeReview { target: Target::Id(id), change: ReviewChange::Move(moved.await?) };
    Ok(change(daemon, request).await?.comments)
}

struct Files {
    worktree: Worktree,
    snapshot: Snapshot,
    changed: Vec<FileChange>,
}

fn old_path(file: &FileChange) -> &str {
    if let ChangeKind::Renamed { from } = &file.kind { from } else { &file.path }
}

impl Files {
    fn read(worktree: Worktree, snapshot: Snapshot) -> Result<Self> {
        Ok(Self {
            changed: unlinked::changes_with_edits(&worktree, &snapshot)?,
            worktree,
            snapshot,
        })
    }

    fn find(&self, path: &str) -> Option<&FileChange> {
        let named = self.changed.iter().find(|file| file.path == path);
        named.or_else(|| self.changed.iter().find(|file| old_path(file) == path))
    }

    fn text(&self, path: &str, side: Version) -> Result<Option<String>> {
        let (tree, path) = match side {
            Version::Old => (&self.snapshot.base_tree, self.find(path).map_or(path, old_path)),
            Version::New => (&self.snapshot.tree, path),
        };
        diff::text_in(self.worktree.repo(), tree, path)
    }

    fn follow(&self, mut comment: Comment) -> Result<Comment> {
        let file = self.find(&comment.path);
        comment.path = file.map_or(comment.path, |file| file.path.clone());
        comment.outdated = file.is_none();
        if let Some(quote) = &mut comment.lines {
            let content = self.text(&comment.path, quote.side)?.unwrap_or_default();
            let found = quote.find_in(&content.lines().collect::<Vec<_>>());
            comment.outdated = found.map(|found| *quote = found).is_none();
        }
        Ok(comment)
    }
}
