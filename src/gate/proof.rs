//! Proves that a test gate sees the code under test: it must go red once that is broken.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::check::Check;
use super::mutation::{self, Mutation};
use crate::config::Gate;
use crate::session::changes::Snapshot;
use crate::session::event::{Failure, GateRun, Progress, Verdict};
use crate::session::view::Cause;
use crate::workspace::Task;
use crate::{files, text};

/// A gate that is green on the tree as it is.
pub struct Candidate<'a> {
    pub gate: &'a Gate,
    /// What it gets as `"$@"`.
    pub files: Vec<PathBuf>,
    pub before: GateRun,
}

pub enum Proof {
    Red,
    /// Red each time, but with no word from a test runner: an earlier step may have ended the run.
    RedWithoutCounts,
    /// It runs no tests, and stays green.
    NoTests,
    /// Its tests pass although the code is broken, so they must be running other code.
    StaysGreen,
    NoSources,
    /// It failed for a reason other than the code.
    Inconclusive(Failure),
}

/// The proof of each candidate, with what was done to the code, such as "3 source files broken".
pub fn prove(
    check: &mut Check,
    candidates: &[Candidate],
    dir: &Path,
    task: Task,
) -> Result<Vec<(Proof, String)>> {
    let config = check.workspace.config.clone();
    let checkout = check.checkout(task)?.worktree().clone();
    let sources = mutation::sources(&checkout.path, &config)?;
    let mut proofs: Vec<_> = candidates
        .iter()
        .map(|_| sources.is_empty().then(|| (Proof::NoSources, String::new())))
        .collect();
    for kind in [Mutation::SyntaxError, Mutation::Emptied] {
        if proofs.iter().all(Option::is_some) {
            break;
        }
        let tree = mutation::mutated(&checkout, &check.snapshot.tree, &sources, kind)?;
        let snapshot = Snapshot { tree, ..check.snapshot.clone() };
        let mut broken = Check::new(&check.workspace, &snapshot, check.owner.clone());
        let done = format!("{} {kind}", text::count(sources.len(), "source file"));
        for (it, proof) in candidates.iter().zip(&mut proofs).filter(|(_, proof)| proof.is_none()) {
            (task.report)(Progress::Doing(format!("Running {} on {kind} code", it.gate.name)));
            let after = broken
                .run_earlier_gates(it.gate, dir, task)
                .and_then(|()| broken.run_on(it.gate, &it.files, dir, task));
            let after = after.transpose().context("it was interrupted")?;
            *proof = it.judge(after, kind).map(|proof| (proof, done.clone()));
        }
    }
    Ok(proofs.into_iter().flatten().collect())
}

impl Candidate<'_> {
    /// What the run on broken code proves. `None` if the next kind of mutation is needed to tell.
    fn judge(&self, after: Result<GateRun>, kind: Mutation) -> Option<Proof> {
        let is_last = kind == Mutation::Emptied;
        let after = match after {
            Ok(after) => after,
            // A `setup` that builds the project stops at a syntax error.
            Err(why) => {
                return is_last.then(|| {
                    Proof::Inconclusive(Failure::infra(format!("could not run: {why:#}")))
                });
            }
        };
        let have_passed_again = self.before.tests.is_some() && after.tests == self.before.tests;
        Some(match after.verdict {
            // An emptied script lacks its functions, which looks like a missing program.
            Verdict::Failed(failure) if failure.cause != Cause::Code && !is_last => {
                Proof::Inconclusive(failure)
            }
            Verdict::Passed if !self.runs_tests() => Proof::NoTests,
            verdict if verdict == Verdict::Passed || have_passed_again => Proof::StaysGreen,
            _ if after.tests.is_some() || !self.runs_tests() => Proof::Red,
            _ if is_last => Proof::RedWithoutCounts,
            _ => return None,
        })
    }

    fn runs_tests(&self) -> bool {
        let words = format!("{} {}", self.gate.name, self.gate.run.as_deref().unwrap_or_default());
        self.before.tests.is_some()
            || ["test", "spec"].iter().any(|sign| words.to_lowercase().contains(sign))
    }
}

/// Proves a gate that passed without isolation, unless it was proven before, and records the
/// outcome in `run`.
pub(super) fn require(
    check: &mut Check,
    gate: &Gate,
    files: Vec<PathBuf>,
    run: &mut GateRun,
    dir: &Path,
    task: Task,
) -> Result<()> {
    let key = text::fingerprint(super::definition(gate, &check.workspace.config));
    let mark = check.workspace.project.state.join("proven").join(key);
    if mark.exists() {
        return Ok(());
    }
    let candidate = Candidate { gate, files, before: run.clone() };
    // The proof's progress is filtered, so that the UI goes on showing the gate's own log.
    let report = |progress| {
        if let Progress::Doing(_) = progress {
            (task.report)(progress)
        }
    };
    let proofs = prove(check, &[candidate], dir, Task { report: &report, ..task });
    let unproven = |why: &str| {
        format!("`{}` runs without isolation, and may be testing other code: {why}", gate.name)
    };
    match proofs.map(|mut it| it.pop()) {
        Ok(Some((Proof::Red | Proof::RedWithoutCounts, _))) => files::write_atomic(&mark, "")?,
        // A gate that takes files was given only a few tests, which may load no source at all.
        Ok(Some((Proof::StaysGreen, done))) if gate.takes_files() => {
            run.caveats.push(unproven(&format!("it passes with {done}")))
        }
        Ok(Some((Proof::StaysGreen, done))) => {
            run.verdict = Verdict::NeedsHuman(format!(
                "its tests still pass with {done}, so they do not see this session's code. \
                 `spinney doctor --gates` lists the likely causes"
            ));
        }
        Ok(Some((Proof::Inconclusive(failure), done))) => {
            run.caveats.push(unproven(&format!("with {done}, it {}", failure.detail)))
        }
        Ok(_) => run.caveats.push(unproven("no source file was found to prove it with")),
        Err(why) => run.caveats.push(unproven(&format!("{why:#}"))),
    }
    Ok(())
}
