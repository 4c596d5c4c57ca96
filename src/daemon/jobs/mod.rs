//! The slow work of a session, as straight-line code on a thread of its own.

mod checks;
mod landing;
mod preparing;
mod pull_request;
mod removal;
mod undo;

use std::path::Path;

use anyhow::Result;

pub use checks::HeldCheck;

use crate::config::Config;
use crate::git::CommitId;
use crate::process::Cancel;
use crate::project::SessionDir;
use crate::session::Spec;
use crate::session::event::{Job, Progress};
use crate::session::outcome::{Outcome, Removed, Rewritten};
use crate::setup::databases;
use crate::workspace::{Task, Workspace};
use crate::worktree::{Worktree, harness_edits};

/// The session on whose work another builds.
pub struct ParentWork {
    pub worktree: Worktree,
    /// The commit to build on in place of its files.
    pub pushed: Option<CommitId>,
}

#[derive(Clone, Copy)]
pub struct JobRunner<'a> {
    pub workspace: &'a Workspace,
    pub worktree: &'a Worktree,
    /// Those of the sessions in its batch.
    pub others: &'a [Worktree],
    /// That of the session on which it builds.
    pub parent: Option<&'a ParentWork>,
    pub spec: &'a Spec,
    pub check: &'a HeldCheck,
    /// Its worktree is being removed because it has landed.
    pub has_landed: bool,
    pub cancel: &'a Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
}

impl JobRunner<'_> {
    pub fn run(&self, job: Job) -> Result<Outcome> {
        let worktree = self.worktree;
        if matches!(job, Job::Combine { .. } | Job::Assemble(_) | Job::Commit(_))
            && let Some(commit) = crate::landing::landed(worktree)?
        {
            // A commit that was cut short had moved the base.
            return Ok(Outcome::Commit(Ok(self.follow_up(commit))));
        }
        if self.spec.is_question && matches!(job, Job::Gate { .. }) {
            // It was started without this decision, and a clean checkout gets the `.env` files.
            databases::require_decision(&worktree.project, self.config(), &worktree.env)?;
        }
        Ok(match job {
            Job::Prepare => Outcome::Prepare(Ok(self.prepare()?)),
            Job::Restore { reopens } => Outcome::Restore(Ok(self.restore(reopens)?)),
            Job::Gate { name, definition, run, snapshot, is_shared } => {
                let result = Ok(self.gate(&name, &definition, run, &snapshot, is_shared)?);
                Outcome::Gate { name, definition, snapshot, result }
            }
            Job::GateOnBase { name, definition, snapshot } => {
                let fails = Ok(self.gate_on_base(&name, &definition, &snapshot)?);
                Outcome::GateOnBase { name, snapshot, fails }
            }
            Job::Combine { approved, is_asked, retarget } => {
                self.take_parents_work()?;
                retarget.map(|number| self.retarget(number)).transpose()?;
                let merged = self.merge_base_in(&approved, || self.combine(&approved, is_asked))?;
                Outcome::Combine(Ok(merged))
            }
            Job::Assemble(members) => {
                let assembled = self.assemble(&members)?;
                Outcome::Assemble(members, Ok(assembled))
            }
            Job::Commit(batch) => Outcome::Commit(Ok(self.commit(&batch)?)),
            Job::GoOn { approved } => {
                harness_edits::accept(worktree)?;
                Outcome::GoOn(Ok(self.continue_after_landing(&approved)?))
            }
            Job::Rewrite { rewrite, asked } => {
                let is_done = crate::checkpoint::rewrite(worktree, &rewrite, asked)?;
                Outcome::Rewrite(
                    rewrite,
                    Ok(if is_done { Rewritten::Done } else { Rewritten::Edited }),
                )
            }
            Job::Pull(job) => self.run_pull_job(job)?,
            Job::Remove => Outcome::Remove(Ok(self
                .remove()
                .or_else(|error| error.downcast().map(Removed::Locked))?)),
            Job::Undo { force } => Outcome::Undo(Ok(self.undo(force)?)),
        })
    }

    pub(super) fn config(&self) -> &Config {
        &self.workspace.config
    }

    pub(super) fn task<'t>(&'t self, logs: &'t Path) -> Task<'t> {
        Task { cancel: self.cancel, report: self.report, logs }
    }

    pub(super) fn dir(&self) -> SessionDir {
        self.worktree.dir()
    }
}
