//! Tells a session about the one on whose work it builds, and gives its jobs that work.

use anyhow::{Context, Result};

use super::core::Core;
use super::jobs::JobRunner;
use crate::git::CommitId;
use crate::session::Session;
use crate::session::event::Event;
use crate::session::stack::ParentState;
use crate::worktree::{Worktree, stack};

pub struct ParentWork {
    pub worktree: Worktree,
    /// The commit to build on in place of its files.
    pushed: Option<CommitId>,
}

impl Core {
    pub fn parent_state(&self, session: &Session) -> Option<ParentState> {
        let parent = self.session(session.spec.on.as_ref()?.id);
        Some(parent.map_or(ParentState::Discarded, |it| it.as_parent()))
    }

    pub fn parent_work(&self, id: u64) -> Option<ParentWork> {
        let session = self.session(id).ok()?;
        let parent = self.session(session.spec.on.as_ref()?.id).ok()?;
        let worktree = self.worktree_of(parent.spec.id).ok()?;
        Some(ParentWork { worktree, pushed: session.builds_on_pushed(&parent) })
    }

    /// A parent has a lower id, so news passes down a whole stack.
    pub fn serve_stacks(&mut self) {
        for id in self.ids() {
            let Some(entry) = self.sessions.get(&id).filter(|it| !it.catching_up) else { continue };
            if entry.session.spec.on.is_some() {
                self.tell(id, Event::Reconsider);
            }
        }
    }
}

impl JobRunner<'_> {
    /// Makes the parent's work as it is now the session's base.
    pub(super) fn take_parents_work(&self) -> Result<()> {
        let Some(on) = &self.spec.on else { return Ok(()) };
        let take = || match self.parent.context("it has gone")? {
            ParentWork { pushed: Some(commit), .. } => stack::on_commit(self.worktree, commit),
            ParentWork { worktree, .. } => stack::on_files(self.worktree, &worktree.snapshot()?),
        };
        take().with_context(|| format!("cannot read the work of {}", on.name))
    }
}
