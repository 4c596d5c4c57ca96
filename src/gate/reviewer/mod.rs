//! A gate that is a fresh, read-only agent: it is given the task and the changes, and gives a verdict.

mod answer;
mod criteria;
mod export;
mod input;
mod question;
mod secrets;

use anyhow::Result;

use super::Run;
use super::watch::meaning;
use crate::config::Agent;
use crate::script::{self, Ending, Script};
use crate::session::event::{Failure, GateRun, Verdict};
use crate::session::view::Cause;
use crate::text;

pub use answer::{last_object, read_verdict};
pub use criteria::listed_in;
use input::Input;
pub use question::Question;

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
    let failed = |cause, detail| {
        let excerpt = script::tail(&log, EXCERPT_LINES);
        GateRun::of(Verdict::Failed(Failure { cause, detail, excerpt }))
    };
    let result = match ending {
        Ending::Cancelled => return Ok(None),
        Ending::Code(0) => question
            .output()
            .and_then(|output| read_verdict(&output, &input.prompt, input.criteria))
            .unwrap_or_else(|error| {
                failed(
                    Cause::Infra,
                    format!("gave no valid verdict: {}", text::title(&error.to_string())),
                )
            }),
        // A reviewer that breaks says nothing about the author's code.
        _ => match meaning(ending, gate) {
            (Cause::Code, how) => failed(Cause::Infra, how),
            (cause, how) => failed(cause, how),
        },
    };
    Ok(Some(GateRun { duration, log: Some(log), ..result }))
}

/// `review` with its arguments. Of `args` only the model is taken: the rest may let an agent write.
pub fn words(profile: &Agent) -> Option<Vec<String>> {
    let mut words = profile.review.clone()?;
    let place = |words: &[String], marker| words.iter().position(|word| word == marker);
    if let Some(at) = place(&words, "{model}") {
        let model = model_in(&profile.args).filter(|_| model_in(&profile.review_args).is_none());
        words.splice(at..=at, model.map(|model| format!("--model={model}")));
    }
    let after_program = words.len().min(1);
    let at = place(&words, "{args}").map_or(after_program..after_program, |at| at..at + 1);
    words.splice(at, profile.review_args.clone());
    Some(words)
}

fn model_in(args: &[String]) -> Option<&str> {
    args.iter().enumerate().rev().find_map(|(at, word)| match word.as_str() {
        "--model" | "-m" => args.get(at + 1).map(String::as_str),
        word => word.strip_prefix("--model="),
    })
}
