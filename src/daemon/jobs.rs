//! The slow work of a session, as straight-line code on a thread of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::config::{Config, Gate, GateKind};
use crate::git::{CommitId, TreeId};
use crate::landing::{self, Combined, Published};
use crate::process::{Cancel, Env};
use crate::script::{self, Ending, Script};
use crate::session::changes::Snapshot;
use crate::session::event::{Job, Outcome, Progress, Verdict};
use crate::session::view::Cause;
use crate::session::{Origin, Spec};
use crate::worktree::plumbing::Locked;
use crate::worktree::{Claimed, Worktree};
use crate::{files, gate, lock};

/// Older runs' evidence is removed.
const RUNS_KEPT: u64 = 200;

pub struct Workshop<'a> {
    pub worktree: &'a Worktree,
    pub spec: &'a Spec,
    /// Without the session's variables.
    pub user_env: &'a Env,
    pub config: &'a Config,
    pub cancel: &'a Cancel,
    pub report: &'a (dyn Fn(Progress) + Sync),
}

impl Workshop<'_> {
    pub fn run(&self, job: Job) -> Result<Outcome> {
        let worktree = self.worktree;
        if matches!(job, Job::Combine { .. } | Job::Publish { .. })
            && let Some(commit) = landing::landed(worktree)?
        {
            return Ok(self.follow_up(commit));
        }
        Ok(match job {
            Job::Prepare | Job::Restore if self.is_adopted() => {
                if job == Job::Restore {
                    worktree.mend()?;
                }
                ensure!(
                    worktree.path.is_dir(),
                    "{} is no longer there; make it again with `git worktree add`, and resume",
                    worktree.path.display()
                );
                landing::reopen(worktree)?;
                let note =
                    format!("Adopted {}; spinney will not remove it", worktree.path.display());
                self.set_up([note].into_iter().chain(self.fetch_base()?).collect())?
            }
            Job::Prepare => {
                let outage = self.fetch_base()?;
                (self.report)(Progress::Doing("checking out".into()));
                let spare = worktree.claim_spare(&self.config.worktree, self.cancel);
                let taken_up = self.spec.remote.as_ref().and_then(|it| it.taken_up.as_ref());
                let start = taken_up.map(|it| &it.head.commit);
                worktree.create(self.spec.origin == Origin::ExistingBranch, start)?;
                let mut outcome = self.furnish(spare)?;
                if let Outcome::Prepared { notes } = &mut outcome {
                    notes.extend(outage);
                }
                outcome
            }
            Job::Restore => {
                (self.report)(Progress::Doing("restoring".into()));
                match worktree.follow_own_move()? {
                    Some(path) => Outcome::Moved(path),
                    None => self.restore()?,
                }
            }
            Job::Gate { name, definition, run, snapshot } => {
                self.gate(&name, &definition, run, &snapshot)?
            }
            Job::GateOnBase { name, definition, snapshot } => {
                self.gate_on_base(&name, &definition, &snapshot)?
            }
            Job::Combine { approved, is_asked } => {
                // No gate may follow, and git is silent about commit hooks that are missing.
                self.replenish()?;
                let combined = self.combine(&approved, is_asked);
                landing::displaced(worktree).map(Progress::Note).into_iter().for_each(self.report);
                match combined? {
                    Combined::Ready { tree, onto } => Outcome::Combined { tree, onto },
                    Combined::Conflict { files } => Outcome::Conflict { files },
                    Combined::Edited => Outcome::Edited,
                }
            }
            Job::Publish { tree, onto, message } => {
                // A step may fail after the base has moved.
                let published =
                    landing::publish(self.config, worktree, &tree, &onto, &message, self.cancel)
                        .or_else(|error| {
                            landing::landed(worktree)
                                .ok()
                                .flatten()
                                .map(|commit| Published::Landed { commit })
                                .ok_or(error)
                        });
                match published? {
                    Published::Landed { commit } => self.follow_up(commit),
                    Published::BaseMoved => Outcome::BaseMoved,
                    Published::Edited => Outcome::Edited,
                }
            }
            Job::Rewrite { rewrite, asked } => {
                match crate::checkpoint::rewrite(worktree, &rewrite, asked)? {
                    true => Outcome::Rewritten,
                    false => Outcome::Edited,
                }
            }
            Job::Pull(job) => self.run_pull_job(job)?,
            Job::Remove => self.remove().or_else(|error| {
                let locked = error.downcast::<Locked>()?;
                anyhow::Ok(Outcome::Locked { why: locked.to_string(), pids: locked.pids })
            })?,
            Job::Undo { force } => self.undo(force)?,
        })
    }

    fn restore(&self) -> Result<Outcome> {
        let recovered = self.worktree.recover_records(&self.spec.title)?;
        self.worktree.restore()?;
        landing::reopen(self.worktree)?;
        let mut outcome = self.furnish(Claimed::default())?;
        if let Outcome::Prepared { notes } = &mut outcome {
            notes.extend(recovered);
        }
        Ok(outcome)
    }

    /// Part of the landing's job, so that the next in the queue does not move the base under it.
    fn follow_up(&self, commit: CommitId) -> Outcome {
        if let Some(command) = &self.config.landing.on_land {
            // The session's variables would point it at the session's port and database.
            let main = &self.worktree.project.main;
            let on_land = || self.run_in("on_land", command, main, self.user_env);
            // It has landed even if the journal cannot be written.
            let _ = landing::follow_up(self.worktree, on_land);
        }
        Outcome::Landed(commit)
    }

    fn dir(&self) -> PathBuf {
        self.worktree.project.session_dir(self.worktree.id)
    }

    /// Exists from when `on_create` has succeeded until `on_remove` has run.
    pub(super) fn created_mark(&self) -> PathBuf {
        self.dir().join("created")
    }

    pub(super) fn furnish(&self, spare: Claimed) -> Result<Outcome> {
        let progress = |what| (self.report)(Progress::Doing(what));
        let carried = self.worktree.put_down_changes()?;
        let mut notes =
            self.worktree.furnish(spare, &self.config.worktree, self.cancel, &progress)?.notes;
        notes.extend(carried);
        self.set_up(notes)
    }

    fn is_adopted(&self) -> bool {
        matches!(self.spec.origin, Origin::Adopted { .. })
    }

    fn set_up(&self, mut notes: Vec<String>) -> Result<Outcome> {
        notes.extend(self.worktree.plan_detours()?);
        notes.extend(landing::displaced(self.worktree));
        let mut worktree = self.worktree.clone();
        self.worktree.take_detours(&mut worktree.env)?;
        Workshop { worktree: &worktree, ..*self }.run_first_steps()?;
        self.worktree.remember_git_rules()?;
        self.worktree.leave_card(self.spec);
        Ok(Outcome::Prepared { notes })
    }

    fn run_first_steps(&self) -> Result<()> {
        self.set_up_if_due()?;
        if !self.created_mark().exists() {
            self.run_step("on_create", &self.config.worktree.on_create)?;
            files::write_atomic(&self.created_mark(), "")?;
        }
        Ok(())
    }

    fn set_up_if_due(&self) -> Result<()> {
        if self.config.worktree.setup.is_some() && self.worktree.setup_due()? {
            self.run_step("setup", &self.config.worktree.setup)?;
            self.worktree.setup_done()?;
        }
        Ok(())
    }

    fn replenish(&self) -> Result<()> {
        let progress = |what| (self.report)(Progress::Doing(what));
        let notes = self.worktree.replenish(&self.config.worktree, self.cancel, &progress)?;
        notes.into_iter().map(Progress::Note).for_each(self.report);
        Ok(())
    }

    /// Makes sure that what a gate runs is `tree`, down to its dependencies.
    pub(super) fn set_up_for(&self, tree: TreeId) -> Result<()> {
        self.replenish()?;
        if !self.worktree.has_outdated_copies(&tree)? {
            return self.set_up_if_due();
        }
        ensure!(
            self.config.worktree.setup.is_some(),
            "a dependency is a copy of the project's code, so the gates would miss the session's changes. \
             Set `setup` under [worktree] to a command that reinstalls it"
        );
        self.run_step("setup", &self.config.worktree.setup)?;
        self.worktree.setup_done()?;
        self.worktree.copies_installed_from(Some(tree))
    }

    pub(super) fn gate_named(&self, name: &str) -> Result<&Gate> {
        self.config
            .gates
            .iter()
            .find(|gate| gate.name == name)
            .context("it is no longer configured")
    }

    fn gate(&self, name: &str, definition: &str, run: u64, snapshot: &Snapshot) -> Result<Outcome> {
        if let Err(error) = self.set_up_for(snapshot.tree.clone()) {
            return Ok(Outcome::SetupFailed(format!("{error:#}")));
        }
        let gate = self.gate_named(name)?;
        let runs = self.dir().join("runs");
        files::remove_numbered_before(&runs, (run + 1).saturating_sub(RUNS_KEPT))?;
        let dir = &runs.join(run.to_string());
        let Self { worktree, config, cancel, report, .. } = *self;
        let mut ran = gate::Run { gate, worktree, snapshot, config, dir, cancel, report }.run()?;
        if let Some(Verdict::Failed(failure)) = ran.as_mut().map(|run| &mut run.verdict)
            && failure.cause == Cause::Code
            && gate.kind() == GateKind::Command
            && gate.paths.is_empty()
            && gate::BaseAnswer::of(&worktree.project, definition, &snapshot.base_tree).fails()
                == Some(true)
        {
            failure.cause = Cause::Base;
        }
        Ok(ran.map_or(Outcome::Cancelled, Outcome::GateRan))
    }

    fn remove(&self) -> Result<Outcome> {
        super::shell::end(&self.worktree.project, self.spec.id)?;
        if !self.is_adopted() && self.worktree.path.exists() && self.worktree.is_ours() {
            // `on_remove` must not run for a worktree that stays.
            self.worktree.clear_own_locks()?;
        }
        let mut notes = landing::notes(self.worktree).unwrap_or_default();
        notes.extend(landing::displaced(self.worktree));
        notes.extend(self.clear_scratch().err().map(|error| format!("{error:#}")));
        if self.created_mark().exists() {
            let cleaned = self.run_step("on_remove", &self.config.worktree.on_remove);
            if cleaned.is_err() && self.cancel.is_cancelled() {
                return Ok(Outcome::Cancelled);
            }
            notes.extend(cleaned.err().map(|error| format!("{error:#}")));
            std::fs::remove_file(self.created_mark())?;
        }
        if self.is_adopted() {
            notes.push(format!(
                "{} was adopted, so it is still there",
                self.worktree.path.display()
            ));
        } else {
            let landed = landing::landed(self.worktree).ok().flatten();
            self.worktree.remove()?;
            if let Some(commit) = landed {
                notes.extend(self.worktree.keep_unlanded(&commit)?);
            }
            let left = |to: PathBuf| {
                format!("The worktree was moved to {}, and is still there", to.display())
            };
            notes.extend(self.worktree.moved_to().map(left));
        }
        lock::ports::release(&self.worktree.project, self.spec.id)?;
        Ok(Outcome::Removed { notes })
    }

    /// Runs one of the `[worktree]` commands, if it is configured.
    pub(super) fn run_step(&self, name: &str, command: &Option<String>) -> Result<()> {
        let Some(command) = command else { return Ok(()) };
        let Worktree { project, path, env, .. } = self.worktree;
        self.run_in(name, command, if path.is_dir() { path } else { &project.main }, env)
    }

    fn run_in(&self, name: &str, command: &str, dir: &Path, env: &Env) -> Result<()> {
        let log = self.dir().join(format!("{name}.log"));
        let project = &self.worktree.project;
        let script = Script {
            command: command.into(),
            args: Vec::new(),
            dir: dir.into(),
            env: env.clone(),
            locks: Vec::new(),
            timeout: Some(self.config.worktree.timeout),
            log: log.clone(),
            view: None,
        };
        let what = format!("{name}: {}", crate::text::title(command));
        (self.report)(Progress::SettingUp { what, log: log.clone() });
        let how = match script::run(project, self.config, &script, self.cancel, drop)? {
            Ending::Code(0) => return Ok(()),
            ending => ending,
        };
        bail!("`{name}` {how}\n{}", script::tail(&log, 10).trim_end())
    }
}
