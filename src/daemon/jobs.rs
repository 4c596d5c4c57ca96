//! The slow work of a session, as straight-line code on a thread of its own.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::checks::HeldCheck;
use crate::config::Config;
use crate::landing::{self};
use crate::process::Cancel;
use crate::session::event::{Job, Progress};
use crate::session::outcome::{JobError, Outcome, Removed, Rewritten};
use crate::session::{Origin, Spec};
use crate::workspace::{Task, Workspace};
use crate::worktree::deps::layout::is_bookkeeping;
use crate::worktree::plumbing::Locked;
use crate::worktree::{TurnStart, Worktree, harness_edits, main_edits};
use crate::{lock, text};

#[derive(Clone, Copy)]
pub struct JobRunner<'a> {
    pub workspace: &'a Workspace,
    pub worktree: &'a Worktree,
    /// Those of the sessions in its batch.
    pub others: &'a [Worktree],
    /// That of the session on which it builds.
    pub parent: Option<&'a super::stacks::ParentWork>,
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
            && let Some(commit) = landing::landed(worktree)?
        {
            // A commit that was cut short had moved the base.
            return Ok(Outcome::Commit(Ok(self.follow_up(commit))));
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
                Outcome::GoOn(Ok(self.go_on(&approved)?))
            }
            Job::Rewrite { rewrite, asked } => {
                let is_done = crate::checkpoint::rewrite(worktree, &rewrite, asked)?;
                Outcome::Rewrite(
                    rewrite,
                    Ok(if is_done { Rewritten::Done } else { Rewritten::Edited }),
                )
            }
            Job::Pull(job) => self.run_pull_job(job)?,
            Job::Remove => Outcome::Remove(Ok(self.remove().or_else(|error| {
                let locked = error.downcast::<Locked>()?;
                anyhow::Ok(Removed::Locked { why: locked.to_string(), pids: locked.pids })
            })?)),
            Job::Undo { force } => Outcome::Undo(Ok(self.undo(force)?)),
        })
    }

    pub(super) fn config(&self) -> &Config {
        &self.workspace.config
    }

    pub(super) fn task<'t>(&'t self, logs: &'t Path) -> Task<'t> {
        Task { cancel: self.cancel, report: self.report, logs }
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.worktree.project.session_dir(self.worktree.id)
    }

    pub(super) fn is_adopted(&self) -> bool {
        matches!(self.spec.origin, Origin::Adopted { .. })
    }

    fn run_on_remove(&self) -> Result<()> {
        let Some(command) = &self.config().worktree.on_remove else { return Ok(()) };
        let Worktree { path, project, .. } = self.worktree;
        let path = if path.is_dir() { path } else { &project.main };
        let place = Worktree { path: path.clone(), ..self.worktree.clone() };
        self.workspace.run_step("on_remove", command, &place, self.task(&self.dir()))
    }

    /// Returns notes. The worktree must still be there, since its links tell whose edits they were.
    fn settle_outside_edits(&self) -> Vec<String> {
        let worktree = self.worktree;
        let harness = match self.has_landed {
            true => harness_edits::accept(worktree).map(|()| Vec::new()),
            false => harness_edits::take_back(worktree),
        };
        let mut notes = harness
            .unwrap_or_else(|why| vec![format!("Its edits of the harness, if any, stay: {why:#}")]);
        notes.extend(main_edits::note(worktree).unwrap_or_default());
        TurnStart::of(&worktree.project, worktree.id).clear();
        notes
    }

    fn remove(&self) -> Result<Removed> {
        super::shell::end(&self.worktree.project, self.spec.id)?;
        if !self.is_adopted() && self.worktree.path.exists() && self.worktree.is_ours() {
            // `on_remove` must not run for a worktree that stays.
            self.worktree.clear_own_locks()?;
        }
        let mut notes = landing::notes(self.worktree).unwrap_or_default();
        notes.extend(landing::displaced(self.worktree));
        notes.extend(crate::checkpoint::dropped::note(self.worktree, self.spec.name.as_str()));

        if self.created_mark().exists() {
            let cleaned = self.run_on_remove();
            if cleaned.is_err() && self.cancel.is_cancelled() {
                return Err(JobError::Cancelled.into());
            }
            notes.extend(cleaned.err().map(|error| format!("{error:#}")));
            std::fs::remove_file(self.created_mark())?;
        }
        let git_changes = crate::guard::changes::end(self.worktree);
        notes.extend(git_changes.unwrap_or_else(|error| Some(format!("{error:#}"))));
        notes.extend(self.settle_outside_edits());
        if self.is_adopted() {
            notes.push(format!(
                "{} was adopted, so it is still there",
                self.worktree.path.display()
            ));
        } else {
            let landed = landing::landed_files(self.worktree).ok().flatten();
            self.worktree.remove()?;
            let mut edits = self.worktree.kept_edits()?;
            edits.retain(|path| !is_bookkeeping(path));
            let edits: Vec<_> =
                edits.iter().map(|path| text::one_line(&path.to_string_lossy())).collect();
            notes.extend((!edits.is_empty()).then(|| {
                format!("Kept the edits in dependency folders: {}", text::listed(&edits))
            }));
            if let Some(tree) = landed {
                notes.extend(self.worktree.keep_unlanded(tree)?);
            }
            let left = |to: PathBuf| {
                format!("The worktree was moved to {}, and is still there", to.display())
            };
            notes.extend(self.worktree.moved_to().map(left));
        }
        lock::ports::release(&self.worktree.project, self.spec.id)?;
        Ok(Removed::Gone { notes })
    }
}
