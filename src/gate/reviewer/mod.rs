//! A gate that is a fresh, read-only agent: it is given the task and the changes, and gives a verdict.

mod answer;
mod criteria;
mod export;
mod input;
mod secrets;

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::Run;
use super::watch::meaning;
use crate::config::Agent;
use crate::process::{Env, vars};
use crate::script::{self, Ending, Script};
use crate::session::event::{Failure, GateRun, Verdict};
use crate::session::view::Cause;
use crate::{agent, files, text};

pub use answer::read_verdict;
use export::Export;
use input::Input;

const LONGEST_OUTPUT: u64 = 4 << 20;
const EXCERPT_LINES: usize = 20;

/// Keeps stdout, which alone can hold the verdict, apart from the log, and bounds it.
const REDIRECT: &str = r#"dir=$1 limit=$2; shift 2
{ "$@" < "$dir/input.md"; echo $? > "$dir/status"; } | head -c "$limit" > "$dir/output"
cat "$dir/output"
exit "$(cat "$dir/status" || echo 1)""#;

pub fn run(run: &Run) -> Result<Option<GateRun>> {
    let Run { gate, worktree, dir, .. } = *run;
    let input = match Input::gather(worktree, run.snapshot)? {
        Ok(input) => input,
        Err(why) => return Ok(Some(GateRun::of(Verdict::NeedsHuman(why)))),
    };
    files::write_atomic(&dir.join("input.md"), &input.prompt)?;
    let (words, mut env) = command(run)?;
    let export = Export::of(worktree, run.snapshot)?;
    env.set(vars::WORKTREE, export.path());
    env.set("GIT_CEILING_DIRECTORIES", export.ceiling());
    files::write_atomic(&dir.join("command.json"), serde_json::json!(words).to_string())?;
    let mut args: Vec<OsString> = vec![dir.into(), (LONGEST_OUTPUT + 1).to_string().into()];
    args.extend(words.into_iter().map(Into::into));
    let log = dir.join("log");
    let script = Script {
        command: REDIRECT.into(),
        args,
        dir: export.path(),
        env,
        locks: gate.locks.clone(),
        timeout: Some(gate.timeout),
        log: log.clone(),
    };
    let (ending, duration) = run.watch(&script)?;
    let failed = |cause, detail| {
        let excerpt = script::tail(&log, EXCERPT_LINES);
        GateRun::of(Verdict::Failed(Failure { cause, detail, excerpt }))
    };
    let result = match ending {
        Ending::Cancelled => return Ok(None),
        Ending::Code(0) => files::read_text(&dir.join("output"), LONGEST_OUTPUT)
            .and_then(|output| {
                read_verdict(&output.unwrap_or_default(), &input.prompt, input.criteria)
            })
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

/// The reviewer's command line and environment.
fn command(run: &Run) -> Result<(Vec<String>, Env)> {
    let (project, name) = (&run.worktree.project, run.gate.reviewer.as_deref().unwrap_or_default());
    let profile = agent::profile(run.config, name)?;
    let template =
        words(profile).with_context(|| format!("the agent `{name}` has no `review` command"))?;
    let (schema, schema_file) = (answer::schema().to_string(), run.dir.join("schema.json"));
    files::write_atomic(&schema_file, &schema)?;
    let (files_dir, prompt_file) = (run.dir.join("agent"), run.dir.join("input.md"));
    let [schema_file, folder, prompt_file] =
        [&schema_file, &files_dir, &prompt_file].map(|path| path.to_string_lossy());
    let values = [
        ("schema", &*schema),
        ("schema_file", &*schema_file),
        ("files", &*folder),
        ("prompt_file", &*prompt_file),
    ];
    let mut env = run.worktree.env.clone();
    agent::furnish(profile, &files_dir, &values, &mut env)?;
    env.set(vars::AGENT, name);
    env.remove(vars::INBOX);
    agent::pushing::forbid(&run.worktree.path, &mut env)?;
    // Not from the worktree, where the author could replace it.
    let program = agent::find_program(&template, &env, &[&project.main])?;
    let args = template.iter().skip(1).map(|word| text::fill(word, &values));
    Ok((std::iter::once(program.to_string_lossy().into_owned()).chain(args).collect(), env))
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
