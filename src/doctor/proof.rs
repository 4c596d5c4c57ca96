//! Proves that each test gate sees a worktree's code: green as it is, and red once it is broken.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::commands::{CONTAINER_FIX, linter_in, uses_main_container};
use super::{Finding, Topic, base_of};
use crate::config::{self, Gate, GateKind, Untrusted};
use crate::files;
use crate::gate::proof::{self, Candidate, Proof};
use crate::gate::{Check, mutation};
use crate::process::Cancel;
use crate::project::Project;
use crate::session::changes::Snapshot;
use crate::session::event::{Failure, Progress, Verdict};
use crate::user_env;
use crate::workspace::{Task, Workspace};
use crate::worktree::Worktree;

const EXCERPT_LINES: usize = 8;

/// Tries the trusted gates in a clean checkout of the base.
pub fn prove(
    project: &Project,
    cancel: &Cancel,
    progress: &(dyn Fn(String) + Sync),
) -> Vec<Finding> {
    let attempt = || {
        ensure!(Untrusted::find(project)?.is_none(), config::NOT_TRUSTED);
        let config = Arc::new(config::effective(project)?);
        if !config.gates.iter().any(|gate| gate.kind() == GateKind::Command) {
            return Ok(vec![Topic("proof").skipped("there is no gate to try")]);
        }
        crate::setup::databases::require_decision(project, &config, &user_env::of(project))?;
        let report = &|news| match news {
            Progress::Doing(what) | Progress::SettingUp { what, .. } => progress(what),
            Progress::GateWaiting { resource, .. } => progress(format!("Waiting for {resource}")),
            Progress::Note(_) | Progress::ReviewerUsed(_) | Progress::GateRunning { .. } => {}
        };
        progress("Making a clean checkout".into());
        files::create_private_dir(&project.state)?;
        if !project.binary().exists() {
            crate::process::keep_own_copy(&project.binary())?;
        }
        let workspace = Workspace { project: project.clone(), config, env: user_env::of(project) };
        let logs = tempfile::tempdir()?;
        try_gates(&workspace, Task { cancel, report, logs: logs.path() })
    };
    attempt().unwrap_or_else(|error: anyhow::Error| {
        vec![Topic("proof").failure(
            format!("the gates could not be tried: {error:#}"),
            "Mend that, then run `spinney doctor --gates` again",
        )]
    })
}

fn try_gates(workspace: &Workspace, task: Task) -> Result<Vec<Finding>> {
    let Workspace { project, config, .. } = workspace;
    let base = Worktree { base: base_of(project, config)?, ..workspace.main() };
    let from = base.base_tip()?;
    let tree = base.repo().tree_of(&from)?;
    let mut check = Check::new(workspace, &Snapshot { base_tree: tree.clone(), tree, from }, None);
    let checkout = check.checkout(task)?.worktree().path.clone();
    let sources = mutation::sources(&checkout, config)?;
    let (mut findings, mut candidates) = (Vec::new(), Vec::new());
    for gate in config.gates.iter().filter(|gate| gate.kind() == GateKind::Command) {
        (task.report)(Progress::Doing(format!("Running {} on the code as it is", gate.name)));
        let files = if gate.selects_files() {
            mutation::sample(&checkout, gate, &sources)?
        } else {
            Vec::new()
        };
        if files.is_empty() && gate.takes_files() {
            findings.push(Topic(&subject(gate)).skipped("no committed file matches its `paths`"));
            continue;
        }
        let before = check.run_on(gate, &files, task.logs, task)?.context("it was interrupted")?;
        match &before.verdict {
            Verdict::Failed(failure) => findings.push(red_untouched(gate, failure)),
            _ => candidates.push(Candidate { gate, files, before }),
        }
    }
    let proofs = proof::prove(&mut check, &candidates, task.logs, task)?;
    let describe = |(it, (proof, done)): (&Candidate, (Proof, String))| {
        finding(workspace, it.gate, proof, &done)
    };
    findings.extend(candidates.iter().zip(proofs).map(describe));
    Ok(findings)
}

fn finding(
    Workspace { project, config, .. }: &Workspace,
    gate: &Gate,
    proof: Proof,
    done: &str,
) -> Finding {
    let subject = subject(gate);
    let topic = Topic(&subject);
    let proven = topic.ok(format!("green untouched, and red with {done}"));
    match proof {
        Proof::Red => proven,
        Proof::RedWithoutCounts => linter_in(project, gate).map_or(proven, |linter| {
            topic.warning(
                format!(
                    "not proven: red with {done}, but `{linter}` may have ended it before its tests"
                ),
                "Give the tests a gate of their own",
            )
        }),
        Proof::NoTests => topic.skipped(format!("runs no tests, and stays green with {done}")),
        Proof::StaysGreen => topic.failure(
            format!("its tests still pass with {done}, so they do not see a session's code"),
            likely_causes(uses_main_container(project, config, gate)),
        ),
        Proof::NoSources => topic.warning(
            "green, but not proven: found no committed source file to break",
            "Break the code in a session yourself, and see that `spinney check` fails",
        ),
        Proof::Inconclusive(failure) => topic.warning(
            format!("not proven: with {done}, it {}", describe(&failure)),
            "Run `spinney doctor --gates` again, or break the code in a session yourself",
        ),
    }
}

fn subject(gate: &Gate) -> String {
    format!("proof {}", gate.name)
}

fn red_untouched(gate: &Gate, failure: &Failure) -> Finding {
    let subject = subject(gate);
    // A gate that takes only changed files often does so because the old files would not pass.
    if gate.takes_files() {
        return Topic(&subject).warning(
            format!(
                "not proven: on untouched files that its `paths` match, it {}",
                describe(failure)
            ),
            "A session that changes those files gets this failure. Mend them, or narrow `paths`",
        );
    }
    let finding = Topic(&subject).failure(
        format!("red in a clean checkout: it {}", describe(failure)),
        "If it passes in your checkout, a fresh clone lacks something: commit it, add it to \
         `clone` under [worktree], or install it with `setup`",
    );
    finding.failing_only_if(gate.required)
}

fn describe(failure: &Failure) -> String {
    let lines: Vec<_> = failure.excerpt.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(EXCERPT_LINES)..];
    last.iter().fold(failure.detail.clone(), |all, line| format!("{all}\n  {line}"))
}

fn likely_causes(is_in_container: bool) -> String {
    if is_in_container {
        return format!("Its container is probably mounted on the main checkout. {CONTAINER_FIX}");
    }
    format!(
        "Look for one of these:\n\
         - A path to the main checkout in `run`, a script, `.env` or [env]. Make it relative\n\
         - An installed copy of the project. Install it from the worktree with `setup`\n\
         - Built files that the tests load. Build them in the gate\n\
         - A server that runs from the main checkout. Use `serve = true`\n\
         - A hidden exit status, as behind `|| true` or a pipe. Remove that\n\
         - A container. {CONTAINER_FIX}"
    )
}
