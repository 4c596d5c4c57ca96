//! Proves that each test gate sees a worktree's code: green as it is, and red once it is broken.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::commands::{CONTAINER_FIX, linter_in, uses_main_container};
use super::{About, Finding, base_of, sabotage};
use crate::config::{self, Config, Gate, GateKind, Untrusted};
use crate::daemon::trial::{self, Trial};
use crate::git::Git;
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

/// A gate that is green on the untouched code.
struct Candidate<'a> {
    gate: &'a Gate,
    /// What it gets as `"$@"`.
    files: Vec<PathBuf>,
    before: GateRun,
}

/// What is done to every source file.
#[derive(Clone, Copy, PartialEq)]
enum Damage {
    SyntaxError,
    /// Most linters let an empty file through to the tests.
    Emptied,
}

fn try_gates(
    trial: &mut Trial,
    project: &Project,
    config: &Config,
    progress: &dyn Fn(String),
) -> Result<Vec<Finding>> {
    let sources = sabotage::sources(trial.path(), config)?;
    let (mut findings, mut open) = (Vec::new(), Vec::new());
    for gate in config.gates.iter().filter(|gate| gate.kind() == GateKind::Command) {
        progress(format!("Running {} on the code as it is", gate.name));
        let (files, changed) =
            (sabotage::sample(trial.path(), gate, &sources)?, changes(trial.path())?);
        if files.is_empty() && gate.takes_files() {
            findings.push(About(&subject(gate)).skipped("no committed file matches its `paths`"));
            continue;
        }
        let before = trial.run(gate, &files)?;
        if let Verdict::Failed(failure) = &before.verdict {
            findings.push(red_untouched(gate, failure));
            continue;
        }
        findings.extend(litter(gate, changes(trial.path())?.difference(&changed)));
        match sources.is_empty() {
            true => findings.push(About(&subject(gate)).warning(
                "green, but not proven: found no committed source file to break",
                "Break the code in a session yourself, and see that `spinney check` fails",
            )),
            false => open.push(Candidate { gate, files, before }),
        }
    }
    let count = text::count(sources.len(), "source file");
    for (damage, content, how) in
        [(Damage::SyntaxError, sabotage::SYNTAX_ERROR, "broken"), (Damage::Emptied, "", "emptied")]
    {
        sabotage::overwrite(&sources, content)?;
        trial.note_edits();
        open.retain(|it| {
            progress(format!("Running {} on {how} code", it.gate.name));
            let after = trial.run(it.gate, &it.files);
            let finding = it.judge(after, damage, &format!("{count} {how}"), project, config);
            finding.map(|finding| findings.push(finding)).is_none()
        });
    }
    Ok(findings)
}

impl Candidate<'_> {
    /// `None` if it takes the next kind of damage to tell.
    fn judge(
        &self,
        after: Result<GateRun>,
        damage: Damage,
        done: &str,
        project: &Project,
        config: &Config,
    ) -> Option<Finding> {
        let (Self { gate, before, .. }, subject) = (self, subject(self.gate));
        let about = About(&subject);
        let unproven = |why: String| {
            let fix = "Run `spinney doctor --gates` again, or break the code in a session yourself";
            about.warning(format!("not proven: with {done}, {why}"), fix)
        };
        let after = match after {
            Ok(after) => after,
            Err(error) => return Some(unproven(format!("{error:#}"))),
        };
        let proven = about.ok(format!("green untouched, and red with {done}"));
        let have_passed_again = before.tests.is_some() && after.tests == before.tests;
        Some(match &after.verdict {
            // An emptied script lacks its functions, which looks like a missing program.
            Verdict::Failed(failure) if failure.cause != Cause::Code && damage == Damage::SyntaxError => {
                unproven(format!("it {}", describe(failure)))
            }
            Verdict::Passed if !runs_tests(gate, before) => {
                about.skipped(format!("runs no tests, and stays green with {done}"))
            }
            verdict if *verdict == Verdict::Passed || have_passed_again => about.failure(
                format!("its tests still pass with {done}, so they do not see a session's code"),
                likely_causes(uses_main_container(project, config, gate)),
            ),
            _ if after.tests.is_some() || !runs_tests(gate, before) => proven,
            // With no word from the test runner, an earlier step may have ended the run.
            _ if damage == Damage::SyntaxError => return None,
            _ => match linter_in(project, gate) {
                None => proven,
                Some(linter) => about.warning(
                    format!("not proven: red with {done}, but `{linter}` may have ended it before its tests"),
                    "Give the tests a gate of their own",
                ),
            },
        })
    }
}

fn subject(gate: &Gate) -> String {
    format!("proof {}", gate.name)
}

fn red_untouched(gate: &Gate, failure: &Failure) -> Finding {
    let subject = subject(gate);
    // Such a gate often exists because old files would not pass.
    if gate.takes_files() {
        return About(&subject).warning(
            format!(
                "not proven: on untouched files that its `paths` match, it {}",
                describe(failure)
            ),
            "A session that changes those files gets this failure. Mend them, or narrow `paths`",
        );
    }
    let finding = About(&subject).failure(
        format!("red in an untouched worktree: it {}", describe(failure)),
        "If it passes in your checkout, the worktree lacks something: commit it, add it to \
         `clone` under [worktree], or install it with `setup`",
    );
    finding.failing_only_if(gate.required)
}

/// The files that differ from the worktree's commit, less those that git ignores.
fn changes(worktree: &Path) -> Result<BTreeSet<String>> {
    let list = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"];
    let names = Git::new(worktree).args(list).bytes()?;
    Ok(String::from_utf8_lossy(&names).split_terminator('\0').map(String::from).collect())
}

fn litter<'a>(gate: &Gate, written: impl Iterator<Item = &'a String>) -> Option<Finding> {
    let written: Vec<_> = written.collect();
    (!written.is_empty()).then(|| {
        About(&subject(gate)).warning(
            format!("writes {}, which a session counts as its changes", text::listed(&written)),
            "Add what it creates to .gitignore and commit, and let it change no tracked file",
        )
    })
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
