//! Runs the command gates of one tree, one after the other, in one use of a clean checkout.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::{Run, proof};
use crate::config::{Gate, GateKind, When};
use crate::script::{self, Ending, excerpt};
use crate::session::changes::Snapshot;
use crate::session::event::{Failure, GateRun, Progress, Verdict};
use crate::session::view::Cause;
use crate::workspace::{CleanCheckout, Owner, StepFailed, Task, Workspace};
use crate::worktree::Worktree;
use crate::{files, text};

/// The most paths of one kind that a result names.
const MOST_NAMED: usize = 20;

/// The clean checkout could not be made, so no gate can run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{why}")]
pub struct SetupFailure {
    why: String,
    step: Option<StepFailed>,
}

impl SetupFailure {
    /// The failure as a gate's result, if the tree may be to blame, as when a manifest does not
    /// match its lockfile.
    pub fn as_failure(&self, dir: &Path) -> Result<Option<GateRun>> {
        let is_trees =
            |it: &&StepFailed| it.name == "setup" && matches!(it.ending, Ending::Code(1..=125));
        let Some(StepFailed { ending, log, .. }) = self.step.as_ref().filter(is_trees) else {
            return Ok(None);
        };
        let (output, log) = (script::plain_text(log), dir.join("log"));
        files::write_atomic(&log, &output)?;
        let detail = format!("could not start, since installing the dependencies {ending}");
        let failure = Failure { cause: Cause::Code, detail, excerpt: excerpt::of(&output) };
        Ok(Some(GateRun { log: Some(log), ..GateRun::of(Verdict::Failed(failure)) }))
    }
}

/// Runs gates on one snapshot. Dropping it runs `on_remove` and cleans the checkout, which can take
/// a while.
pub struct Check {
    pub(super) workspace: Workspace,
    pub(super) snapshot: Snapshot,
    pub(super) owner: Option<Owner>,
    /// The clean checkout, which is made for the first gate that is not skipped.
    open: Option<Open>,
    /// Why the checkout could not be made, so that it is not tried again for every gate.
    failure: Option<SetupFailure>,
}

struct Open {
    checkout: CleanCheckout,
    /// The gates that have run in it, and so may have left files for later ones.
    ran: Vec<String>,
    /// What the session has edited in its dependency folders, once that has been looked for.
    edited: Option<Vec<String>>,
}

impl Check {
    pub fn new(workspace: &Workspace, snapshot: &Snapshot, owner: Option<Owner>) -> Self {
        Self {
            workspace: workspace.clone(),
            snapshot: snapshot.clone(),
            owner,
            open: None,
            failure: None,
        }
    }

    pub fn is_for(&self, workspace: &Workspace, snapshot: &Snapshot) -> bool {
        Arc::ptr_eq(&self.workspace.config, &workspace.config) && self.snapshot == *snapshot
    }

    pub fn checkout(&mut self, task: Task) -> Result<&CleanCheckout> {
        Ok(&self.open(task)?.checkout)
    }

    /// Runs `gate` with all that a verdict needs, and keeps its evidence in `dir`. `None` if it was
    /// cancelled.
    pub fn run(&mut self, gate: &Gate, dir: &Path, task: Task) -> Result<Option<GateRun>> {
        let Some(paths) = self.matching_paths(gate)? else {
            return Ok(Some(GateRun::of(Verdict::Skipped)));
        };
        // A gate that runs again gets a fresh checkout, without the files of its first run.
        self.open.take_if(|open| open.ran.contains(&gate.name));
        let has_missed = !self.earlier_gates_missed(gate)?.is_empty();
        let Some(mut run) = self.run_on(gate, &paths, dir, task)? else { return Ok(None) };
        if may_lack_earlier_output(&run) && has_missed {
            // The earlier gates were not run here because their results were known, but this gate
            // may need what they build. So start again and run them first.
            self.open = None;
            self.run_earlier_gates(gate, dir, task)?;
            let Some(again) = self.run_on(gate, &paths, dir, task)? else { return Ok(None) };
            run = again;
        }
        if run.verdict == Verdict::Passed && run.tests.is_some() && !self.isolates(gate) {
            proof::require(self, gate, paths, &mut run, &dir.join("proof"), task)?;
        }
        if task.cancel.is_cancelled() {
            return Ok(None);
        }
        self.compare_with_session(&mut run, task)?;
        Ok(Some(run))
    }

    /// Runs `gate` once, as if `paths` were the changed files that its `paths` match.
    pub fn run_on(
        &mut self,
        gate: &Gate,
        paths: &[PathBuf],
        dir: &Path,
        task: Task,
    ) -> Result<Option<GateRun>> {
        let session = self.owner.as_ref().map(|it| it.worktree.path.clone());
        let Open { checkout, ran, .. } = self.open(task)?;
        ran.push(gate.name.clone());
        let (worktree, snapshot, Task { cancel, report, .. }) =
            (checkout.worktree(), checkout.snapshot(), task);
        let (config, view) =
            (&checkout.workspace().config, checkout.view().filter(|_| gate.isolate));
        let run =
            Run { gate, worktree, snapshot, config, view, dir, cancel, report }.command(paths)?;
        let Some(mut run) = run else { return Ok(None) };
        let (rewritten, patch) = checkout.take_edits()?;
        if !rewritten.is_empty() {
            fail_for_rewriting(&mut run, &rewritten, &patch, dir)?;
        }
        if let Some(log) = run.log.as_ref().filter(|it| it.metadata().is_ok_and(|it| it.len() == 0))
        {
            // An empty log would look like one that was lost.
            fs::write(log, "(no output)\n")?;
        }
        if let Some(session) = session {
            point_at(&mut run, &worktree.path, &session)?;
        }
        run.flags.extend_from_slice(&checkout.flags);
        run.caveats.extend_from_slice(&checkout.caveats);
        Ok(Some(run))
    }

    /// Runs the gates that `gate` may need the output of, whatever their verdicts.
    pub(super) fn run_earlier_gates(&mut self, gate: &Gate, dir: &Path, task: Task) -> Result<()> {
        for (number, (earlier, paths)) in self.earlier_gates_missed(gate)?.iter().enumerate() {
            self.run_on(earlier, paths, &dir.join(format!("earlier/{number}")), task)?;
        }
        Ok(())
    }

    fn open(&mut self, task: Task) -> Result<&mut Open> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let opened =
                    CleanCheckout::open(&self.workspace, &self.snapshot, self.owner.as_ref(), task);
                let checkout = opened.map_err(|why| {
                    self.failure
                        .insert(SetupFailure {
                            why: format!("{why:#}"),
                            step: why.downcast_ref().cloned(),
                        })
                        .clone()
                })?;
                checkout
                    .notes
                    .iter()
                    .for_each(|it| (task.report)(Progress::Note(text::one_line(it))));
                Open { checkout, ran: Vec::new(), edited: None }
            }
        };
        Ok(self.open.insert(open))
    }

    fn isolates(&self, gate: &Gate) -> bool {
        gate.isolate && self.open.as_ref().is_some_and(|open| open.checkout.view().is_some())
    }

    fn matching_paths(&self, gate: &Gate) -> Result<Option<Vec<PathBuf>>> {
        matching_paths(gate, &self.workspace.main(), &self.snapshot)
    }

    /// The required gates before `gate` that run on this tree, but have not run in this use.
    fn earlier_gates_missed(&self, gate: &Gate) -> Result<Vec<(Gate, Vec<PathBuf>)>> {
        let earlier = self.workspace.config.gates.iter().take_while(|it| it.name != gate.name);
        let mut missed = Vec::new();
        for it in earlier.filter(|it| it.kind() == GateKind::Command && it.required) {
            let is_due =
                it.when() == When::Change || gate.when() == When::Land || it.when() == gate.when();
            if is_due && !self.open.as_ref().is_some_and(|open| open.ran.contains(&it.name)) {
                missed.extend(self.matching_paths(it)?.map(|paths| (it.clone(), paths)));
            }
        }
        Ok(missed)
    }

    /// Adds to `run` the files that the session's worktree has and that the gate did not see.
    fn compare_with_session(&mut self, run: &mut GateRun, task: Task) -> Result<()> {
        let Some(session) = self.owner.as_ref().map(|it| it.worktree.clone()) else {
            return Ok(());
        };
        // Errors are ignored, since the verdict does not depend on this. The worktree may have just
        // been deleted.
        let names = |paths: Result<Vec<PathBuf>>| -> Vec<String> {
            paths
                .unwrap_or_default()
                .iter()
                .take(MOST_NAMED)
                .map(|it| text::one_line(&it.to_string_lossy()))
                .collect()
        };
        let Open { checkout, edited, .. } = self.open(task)?;
        let edited = edited.get_or_insert_with(|| names(checkout.edited_clones_in(&session)));
        if matches!(run.verdict, Verdict::Failed(_)) {
            run.unseen = [names(checkout.ignored_files_only_in(&session)), edited.clone()].concat();
        } else if !edited.is_empty() {
            run.caveats.push(format!(
                "Edits in dependency folders do not land, and were not checked: {}",
                text::listed(edited)
            ));
        }
        Ok(())
    }
}

/// The changed paths that the gate's `paths` name, deleted ones included. `None` if it is skipped.
pub(super) fn matching_paths(
    gate: &Gate,
    repository: &Worktree,
    snapshot: &Snapshot,
) -> Result<Option<Vec<PathBuf>>> {
    if !gate.selects_files() {
        return Ok(Some(Vec::new()));
    }
    let is_wanted = gate.trigger()?;
    let mut changed = repository.repo().changed_paths(&snapshot.base_tree, &snapshot.tree)?;
    changed.retain(|path| is_wanted(path));
    Ok(Some(changed).filter(|it| !it.is_empty()))
}

fn may_lack_earlier_output(run: &GateRun) -> bool {
    // Any failure but a time-out counts, since a missing build output can look like a missing
    // program.
    matches!(&run.verdict, Verdict::Failed(failure) if failure.cause != Cause::Timeout)
}

/// Fails a gate that rewrote tracked files, since what passed is then not the tree that would land.
fn fail_for_rewriting(
    run: &mut GateRun,
    paths: &[PathBuf],
    patch: &[u8],
    dir: &Path,
) -> Result<()> {
    let file = dir.join("rewritten.patch");
    files::write_atomic(&file, patch)?;
    let names: Vec<_> = paths.iter().map(|it| text::one_line(&it.to_string_lossy())).collect();
    let rewrote = format!("rewrote {}", text::listed(&names));
    let advice = format!(
        "{}\nThat happened in a clean checkout. To make the same change here, run: git apply {}",
        excerpt::of(&text::printable(&String::from_utf8_lossy(patch))),
        shlex::try_quote(&file.to_string_lossy())?
    );
    match &mut run.verdict {
        Verdict::Failed(failure) => {
            failure.detail += &format!(", and {rewrote}");
            failure.excerpt += &format!("\n\n{advice}");
        }
        verdict => {
            *verdict =
                Verdict::Failed(Failure { cause: Cause::Code, detail: rewrote, excerpt: advice })
        }
    }
    run.artifacts.push(file);
    Ok(())
}

/// Replaces the checkout's path with the session's in the output, so that the agent edits its own
/// files.
fn point_at(run: &mut GateRun, checkout: &Path, session: &Path) -> Result<()> {
    let [from, to] = [checkout, session].map(|it| it.to_string_lossy());
    if let Verdict::Failed(Failure { excerpt, detail, .. }) = &mut run.verdict {
        (*excerpt, *detail) = (excerpt.replace(&*from, &to), detail.replace(&*from, &to));
    }
    let Some((log, output)) = run.log.as_ref().and_then(|log| Some((log, fs::read(log).ok()?)))
    else {
        return Ok(());
    };
    let from = regex::bytes::Regex::new(&regex::escape(&from))?;
    match from.replace_all(&output, regex::bytes::NoExpand(session.as_os_str().as_bytes())) {
        std::borrow::Cow::Owned(output) => files::write_atomic(log, output),
        std::borrow::Cow::Borrowed(_) => Ok(()),
    }
}
