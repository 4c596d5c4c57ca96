//! A gate that is a fresh, read-only agent: it is given the task and the changes, and gives a verdict.

mod answer;
mod criteria;
mod export;
mod input;
mod question;
mod secrets;

use anyhow::Result;

use super::Run;
use super::watch::explain_ending;
use crate::script::{self, Ending, Script};
use crate::session::event::{Failure, GateRun, Progress, Verdict};
use crate::session::view::Cause;
use crate::text;

pub use answer::{last_object, read_verdict, strict_object};
pub use criteria::listed_in;
use input::Input;
pub use question::Question;
pub use secrets::is_env_file;

const EXCERPT_LINES: usize = 20;

pub fn run(run: &Run) -> Result<Option<GateRun>> {
    let Run { gate, worktree, dir, .. } = *run;
    let input = match Input::gather(worktree, run.snapshot)? {
        Ok(input) => input,
        Err(why) => return Ok(Some(GateRun::of(Verdict::NeedsHuman(why)))),
    };
    let question = Question {
        config: run.config,
        agent: gate.reviewer.as_deref().unwrap_or_default(),
        worktree,
        snapshot: run.snapshot,
        dir,
        prompt: &input.prompt,
        schema: answer::schema(),
    };
    let (script, _export) = question.prepare()?;
    let script = Script { locks: gate.locks.clone(), timeout: Some(gate.timeout), ..script };
    let log = script.log.clone();
    let (ending, duration) = run.watch(&script)?;
    let output = question.output();
    // A review costs the same whether or not its verdict is of any use.
    if let Some(usage) = output.as_deref().ok().and_then(answer::read_usage) {
        (run.report)(Progress::ReviewerUsed(usage));
    }
    let failed = |cause, detail| {
        let excerpt = script::tail(&log, EXCERPT_LINES);
        GateRun::of(Verdict::Failed(Failure { cause, detail, excerpt }))
    };
    let result = match ending {
        Ending::Cancelled => return Ok(None),
        Ending::Code(0) => output
            .and_then(|output| read_verdict(&output, &input.prompt, input.criteria))
            .unwrap_or_else(|error| {
                failed(
                    Cause::Infra,
                    format!("gave no valid verdict: {}", text::title(&error.to_string())),
                )
            }),
        // A reviewer that breaks says nothing about the author's code.
        _ => match explain_ending(ending, gate) {
            (Cause::Code, how) => failed(Cause::Infra, how),
            (cause, how) => failed(cause, how),
        },
    };
    Ok(Some(GateRun { duration, log: Some(log), ..result }))
}
