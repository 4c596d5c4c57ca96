//! A session whose worktree was deleted, and one that is rebuilt because its record was lost.

use jiff::Timestamp;

use super::phase::{End, Next, Phase, PullStage};
use super::view::Reason;
use super::{Retention, Session, Spec};
use crate::git::CommitId;

/// How far a session had come, by what it left on disk.
#[derive(Clone, Debug, PartialEq)]
pub enum Remains {
    Unstarted,
    Worktree,
    /// At this time, which puts the rebuilt landings in order.
    Removed(Timestamp),
}

impl Session {
    /// It has no results and no approval, and nothing runs for it until the user or its agent acts.
    pub fn rebuilt(
        spec: Spec,
        remains: &Remains,
        landed: Option<CommitId>,
        conversation: String,
        now: Timestamp,
    ) -> Self {
        let name = &spec.name;
        let detail = format!(
            "its record was lost and has been rebuilt; its files are untouched. `spinney resume \
             {name}` goes on with the task. If that is done, approve it once `spinney check` passes"
        );
        let end = landed.map(|commit| End::Landed { commit, forced: false });
        let phase = match (remains, end) {
            (Remains::Removed(_), end) => Phase::Closed(end.unwrap_or(End::Discarded)),
            (_, Some(end)) => Phase::Closing(end),
            (Remains::Worktree, None) => {
                Phase::needs_you(Reason::Blocked, detail, Next::TurnOrCheck)
            }
            (Remains::Unstarted, None) => Phase::Paused(Next::Queue),
        };
        let mut session = Self::new(spec, conversation, now);
        (session.phase, session.prepared) = (phase, *remains != Remains::Unstarted);
        // A host that outlived the record ignores the ids that it has delivered before.
        session.last_message = now.as_millisecond().unsigned_abs();
        if let Remains::Removed(time) = *remains {
            (session.since, session.keeping) = (time, Retention::starting(now));
        }
        session
    }

    /// Stops the agent and waits for `restore`. A job that is changing the files fails by itself.
    pub(super) fn lose_worktree(&mut self, why: String) {
        match &self.phase {
            _ if !self.has_worktree() || self.is_rewriting_files() => return,
            Phase::Landing(approval) if approval.is_queued() || approval.is_being_checked() => {
                self.setback = Some(why.clone());
            }
            Phase::Paused(_) | Phase::Pull(PullStage::Open) => {}
            _ if self.follows_agent() => {}
            _ => return,
        }
        self.phase = Phase::needs_you(Reason::Blocked, why, Next::Restore);
        (self.prepared, self.has_saved_work, self.snapshot) = (false, true, None);
        self.checks.end_request();
    }

    pub(super) fn awaits_restore(&self) -> bool {
        matches!(self.phase, Phase::NeedsYou { next: Next::Restore, .. })
    }

    /// Why it has no files to show or to check.
    pub fn lack_of_files(&self) -> String {
        match &self.phase {
            Phase::NeedsYou { detail, next: Next::Restore, .. } => detail.clone(),
            _ => self.live.sight.error.clone().unwrap_or(self.refusal("has no worktree yet")),
        }
    }
}
