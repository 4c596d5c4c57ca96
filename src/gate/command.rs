//! A gate that is a shell command: each of its runs, and what their endings mean.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use jiff::Timestamp;
use regex::RegexSetBuilder;

use super::artifacts::Artifacts;
use super::inputs::{self, Input};
use super::watch::explain_ending;
use super::{Run, counts};
use crate::config::{Config, Gate, Server};
use crate::files;
use crate::lock::shim;
use crate::script::server::{self, StartFailure};
use crate::script::{self, Ending, Script, excerpt};
use crate::session::event::{Failure, GateRun, Verdict};
use crate::session::view::Cause;

/// Runs the command on each of its inputs, up to the first failure. `None` if it was cancelled.
pub fn run(run: &Run, changed: &[PathBuf]) -> Result<Option<GateRun>> {
    let inputs = inputs::of(run.gate, &run.worktree.path, changed);
    let mut artifacts = Artifacts::of(run.gate, &run.worktree.path)?;
    let mut whole = GateRun::of(Verdict::Passed);
    for (index, input) in inputs.iter().enumerate() {
        let dir = match inputs.len() {
            1 => run.dir.to_owned(),
            _ => run.dir.join((index + 1).to_string()),
        };
        let (before, started) = (artifacts.stamps(), Timestamp::now());
        let Some(mut part) = run_once(run, input, &dir)? else { return Ok(None) };
        let kept = artifacts.keep_written_since(&before, &dir.join("artifacts"));
        if let (Verdict::Failed(failure), Some(label)) = (&mut part.verdict, input.label()) {
            failure.detail += &format!(" ({label})");
        }
        let evidence = serde_json::json!({
            "gate": run.gate.name,
            "command": run.gate.run,
            "folder": run.worktree.path.to_string_lossy(),
            "tree": run.snapshot.tree,
            "base_tree": run.snapshot.base_tree,
            "variables": input.variables,
            "arguments": input.files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
            "started": started,
            "ended": Timestamp::now(),
            "running_ms": part.duration.as_millis() as u64,
            "verdict": part.verdict,
            "tests": part.tests,
            "artifacts_left_out": kept.left_out,
        });
        files::write_atomic(&dir.join("run.json"), serde_json::to_vec_pretty(&evidence)?)?;
        whole.artifacts.extend(kept.copies);
        whole.duration += part.duration;
        whole.tests = [whole.tests, part.tests].into_iter().flatten().reduce(counts::sum);
        (whole.verdict, whole.log) = (part.verdict, part.log);
        if whole.verdict != Verdict::Passed {
            break;
        }
    }
    if whole.verdict == Verdict::Passed && whole.tests.is_none() {
        whole.caveats.extend(counts::caveat(run.gate));
    }
    Ok(Some(whole))
}

fn run_once(run: &Run, input: &Input, dir: &Path) -> Result<Option<GateRun>> {
    let Run { gate, config, cancel, .. } = *run;
    let mut worktree = run.worktree.clone();
    input.variables.iter().for_each(|(name, value)| worktree.env.set(name, value));

    let start = || {
        let on_progress = |progress, log: &Path| run.report_progress(progress, log);
        server::start(&worktree, config, run.view, dir, gate.timeout, cancel, on_progress)
    };
    let servers = match gate.serve.then(start).transpose()?.transpose() {
        Ok(servers) => servers,
        Err(why) => return server_fault(why, gate, dir),
    };

    let log = dir.join("log");
    let _go_settings = counts::go::ask_for_names(&mut worktree.env, dir)?;
    let script = Script {
        command: gate.run.clone().unwrap_or_default(),
        is_strict: true,
        args: input.files.clone(),
        dir: worktree.path.clone(),
        env: worktree.env.clone(),
        locks: locks(gate, config),
        timeout: Some(gate.timeout),
        log: log.clone(),
        view: run.view.cloned(),
    };
    let started = SystemTime::now();
    let (ending, duration) = run.watch(&script)?;
    let server_ending = servers.map(server::Running::stop).transpose()?.flatten();
    if ending == Ending::Cancelled {
        return Ok(None);
    }

    let judged = counts::judge(gate, &worktree.path, &log, started, ending == Ending::Code(0));
    let outcome = if let Some((server, ending)) = server_ending {
        let (cause, how) = explain_ending(ending, gate);
        let detail = format!("lost {}, which {how}", its(&server));
        failed(gate, (cause, detail), &server::log_of(&server, dir))?
    } else if ending != Ending::Code(0) {
        failed(gate, explain_ending(ending, gate), &log)?
    } else if let Some(fault) = judged.fault {
        failed(gate, (Cause::Code, fault), &log)?
    } else {
        GateRun { log: Some(log), ..GateRun::of(Verdict::Passed) }
    };
    Ok(Some(GateRun { duration, tests: judged.tests, ..outcome }))
}

/// The result of a gate whose server did not come up. `None` if it was cancelled.
fn server_fault(why: StartFailure, gate: &Gate, dir: &Path) -> Result<Option<GateRun>> {
    let (fault, server) = match why {
        StartFailure::Cancelled => return Ok(None),
        StartFailure::Ended(server, ending) => {
            let (cause, how) = explain_ending(ending, gate);
            ((cause, format!("got no answer from {}, which {how}", its(&server))), server)
        }
        StartFailure::PortTaken(server) => {
            let port = server.port;
            let detail = format!(
                "needs port {port}, where another server answers. Stop it, then check again"
            );
            ((Cause::Infra, detail), server)
        }
    };
    failed(gate, fault, &server::log_of(&server, dir)).map(Some)
}

fn its(server: &Server) -> String {
    server.name.as_ref().map_or("its server".into(), |name| format!("its server `{name}`"))
}

fn failed(gate: &Gate, (mut cause, mut detail): (Cause, String), log: &Path) -> Result<GateRun> {
    let output = script::plain_text(log);
    if cause == Cause::Code {
        let infra = RegexSetBuilder::new(&gate.infra).multi_line(true).build()?;
        if let Some(index) = infra.matches(&output).iter().next() {
            cause = Cause::Infra;
            detail += &format!(", and its output matches `{}`", gate.infra[index]);
        }
    }
    let failure = Failure { cause, detail, excerpt: excerpt::of(&output) };
    let log = log.exists().then(|| log.to_owned());
    Ok(GateRun { log, ..GateRun::of(Verdict::Failed(failure)) })
}

/// The gate's `locks`, and those of the commands in its `run`, which a shim may not see.
fn locks(gate: &Gate, config: &Config) -> Vec<String> {
    let (rules, calls) =
        (shim::Rules::of(config), crate::shell::calls(gate.run.as_deref().unwrap_or_default()));
    gate.locks
        .iter()
        .cloned()
        .chain(calls.iter().flat_map(|call| rules.missing_locks(call)))
        .collect()
}
