//! Proves that each test gate sees a worktree's code: green as it is, and red once it is broken.

use anyhow::{Result, ensure};

use super::commands::{CONTAINER_FIX, uses_main_container};
use super::{About, Finding, base_of, sabotage};
use crate::config::{self, Config, Gate, GateKind, Untrusted};
use crate::daemon::trial::{self, Trial};
use crate::process::Cancel;
use crate::project::Project;
use crate::session::event::{Failure, GateRun, Progress, Verdict};
use crate::session::view::Cause;
use crate::text;

const EXCERPT_LINES: usize = 8;

/// Tries the trusted gates in a scratch worktree, which is gone when this returns.
pub fn prove(
    project: &Project,
    cancel: &Cancel,
    progress: &(dyn Fn(String) + Sync),
) -> Vec<Finding> {
    let attempt = || {
        ensure!(Untrusted::find(project)?.is_none(), config::NOT_TRUSTED);
        let config = &config::in_force(project)?;
        if !config.gates.iter().any(|gate| gate.kind() == GateKind::Command) {
            return Ok(vec![About("proof").skipped("there is no gate to try")]);
        }
        let report = &|news| match news {
            Progress::Doing(what) | Progress::SettingUp { what, .. } => progress(what),
            Progress::GateWaiting { resource, .. } => progress(format!("Waiting for {resource}")),
            Progress::Note(_) | Progress::GateRunning { .. } => {}
        };
        progress("Making a scratch worktree".into());
        trial::hold(project, config, &base_of(project, config)?, cancel, report, |trial| {
            try_gates(trial, project, config, progress)
        })
    };
    attempt().unwrap_or_else(|error: anyhow::Error| {
        vec![About("proof").failure(
            format!("the gates could not be tried: {error:#}"),
            "Mend that, then run `spinney doctor --gates` again",
        )]
    })
}

fn try_gates(
    trial: &mut Trial,
    project: &Project,
    config: &Config,
    progress: &dyn Fn(String),
) -> Result<Vec<Finding>> {
    let sources = sabotage::sources(trial.path(), config)?;
    let (mut findings, mut green) = (Vec::new(), Vec::new());
    for gate in config.gates.iter().filter(|gate| gate.kind() == GateKind::Command) {
        let subject = format!("proof {}", gate.name);
        let about = About(&subject);
        if !gate.paths.is_empty() && gate.run.as_ref().is_some_and(|run| run.contains("$@")) {
            findings.push(about.skipped("checks only the changed files that it is given"));
            continue;
        }
        progress(format!("Running {} on the code as it is", gate.name));
        let run = trial.run(gate)?;
        match &run.verdict {
            Verdict::Failed(failure) => findings.push(
                about
                    .failure(
                        format!("red in an untouched worktree: it {}", describe(failure)),
                        "If it passes in your checkout, the worktree lacks something: commit it, \
                         add it to `clone` under [worktree], or install it with `setup`",
                    )
                    .failing_only_if(gate.required),
            ),
            _ if sources.is_empty() => findings.push(about.warning(
                "green, but not proven: found no committed source file to break",
                "Break the code in a session yourself, and see that `spinney check` fails",
            )),
            _ => green.push((subject, gate, run)),
        }
    }
    sabotage::break_all(&sources)?;
    trial.note_edits();
    let broken = format!("{} broken", text::count(sources.len(), "source file"));
    for (subject, gate, before) in green {
        progress(format!("Running {} on broken code", gate.name));
        let about = About(&subject);
        let unproven = |why: String| {
            let fix = "Run `spinney doctor --gates` again, or break the code in a session yourself";
            about.warning(format!("not proven: with {broken}, {why}"), fix)
        };
        findings.push(match trial.run(gate) {
            Err(error) => unproven(format!("{error:#}")),
            Ok(GateRun { verdict: Verdict::Failed(failure), .. })
                if failure.cause != Cause::Code =>
            {
                unproven(format!("it {}", describe(&failure)))
            }
            Ok(after) if has_noticed(&before, &after) => {
                about.ok(format!("green untouched, and red with {broken}"))
            }
            Ok(_) if !runs_tests(gate, &before) => {
                about.skipped(format!("runs no tests, and stays green with {broken}"))
            }
            Ok(_) => about.failure(
                format!("its tests still pass with {broken}, so they do not see a session's code"),
                likely_causes(uses_main_container(project, config, gate)),
            ),
        });
    }
    Ok(findings)
}

/// Red is not enough if every test passed again: then a later step, such as a linter, failed.
fn has_noticed(before: &GateRun, after: &GateRun) -> bool {
    after.verdict != Verdict::Passed && (before.tests.is_none() || after.tests != before.tests)
}

fn runs_tests(gate: &Gate, run: &GateRun) -> bool {
    let words = format!("{} {}", gate.name, gate.run.as_deref().unwrap_or_default());
    run.tests.is_some() || ["test", "spec"].iter().any(|sign| words.to_lowercase().contains(sign))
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
