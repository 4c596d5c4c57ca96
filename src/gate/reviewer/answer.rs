//! Finds the verdict in what a reviewer printed, and says what it means for the gate.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::usage;
use crate::session::event::{Failure, GateRun, Verdict};
use crate::session::view::{Cause, Criterion, Finding, Usage};
use crate::text;

/// How many lines that open an object are tried, from the last one back.
const MOST_STARTS: usize = 256;

#[derive(Deserialize)]
struct Answer {
    verdict: Word,
    #[serde(default)]
    findings: Vec<Remark>,
    #[serde(default)]
    criteria: Vec<Criterion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Word {
    Pass,
    Patch,
    NeedsHuman,
    Fail,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Remark {
    Plain(String),
    Placed { path: Option<String>, line: Option<u32>, message: String },
}

impl From<Remark> for Finding {
    fn from(remark: Remark) -> Self {
        match remark {
            Remark::Plain(message) => Self { path: String::new(), line: None, message },
            Remark::Placed { path, line, message } => {
                Self { path: path.unwrap_or_default(), line, message }
            }
        }
    }
}

/// An object's schema in the strict form that OpenAI asks for: every key is required, and no other
/// is allowed.
pub fn strict_object(properties: Value) -> Value {
    let keys: Vec<_> = properties.as_object().into_iter().flat_map(|map| map.keys()).collect();
    json!({"type": "object", "properties": properties, "required": keys, "additionalProperties": false})
}

pub fn schema() -> Value {
    let list = |properties| json!({"type": "array", "items": strict_object(properties)});
    let text = json!({"type": "string"});
    strict_object(json!({
        "criteria": list(json!({"text": text, "met": {"type": "boolean"}, "evidence": text})),
        "findings": list(json!({"path": text, "line": {"type": ["integer", "null"]}, "message": text})),
        "verdict": {"type": "string", "enum": ["pass", "patch", "needs-human", "fail"]},
    }))
}

/// An error says why `output` holds no valid verdict. `listed` is the task's number of criteria.
pub fn read_verdict(output: &str, prompt: &str, listed: usize) -> Result<GateRun> {
    let Answer { verdict, findings, criteria } =
        serde_json::from_value(last_object(output, prompt)?)?;
    let unmet = criteria.iter().filter(|criterion| !criterion.met);
    let unmet: Vec<_> =
        unmet.map(|it| Remark::Plain(format!("Not met: {} ({})", it.text, it.evidence))).collect();
    let is_all_met = unmet.is_empty();
    let findings: Vec<Finding> = findings.into_iter().chain(unmet).map(Into::into).collect();
    let why = findings.first().map(|finding| text::title(&finding.to_string()));
    let why = why.unwrap_or("the reviewer gave no reason".into());
    let verdict = match verdict {
        Word::Pass if is_all_met => {
            let answered = criteria.iter().filter(|it| !it.evidence.trim().is_empty()).count();
            let asked = listed.max(criteria.len());
            ensure!(answered >= asked, "it has evidence for {answered} of {asked} criteria");
            Verdict::Passed
        }
        Word::Pass | Word::Patch => {
            ensure!(!findings.is_empty(), "it asks for a patch and names nothing to change");
            let detail = format!("asked for {}", text::count(findings.len(), "change"));
            Verdict::Failed(Failure { cause: Cause::Code, detail, excerpt: String::new() })
        }
        Word::NeedsHuman => Verdict::NeedsHuman(why),
        Word::Fail => Verdict::Rejected(why),
    };
    Ok(GateRun { findings, criteria, ..GateRun::of(verdict) })
}

/// The object that the agent answered with. Only one that starts a line and ends the output counts,
/// so a quoted one does not.
pub fn last_object(output: &str, prompt: &str) -> Result<Value> {
    let (mut source, mut value) = final_object(output)?;
    if value["type"] == "turn.completed" {
        (source, value) = final_object(&last_codex_message(output).context("it gave no answer")?)?;
    }
    ensure!(!prompt.contains(&source), "it only repeated a part of its input");
    // Claude Code wraps the answer, and reports success even when there is none.
    if value["type"] == "result" {
        ensure!(value["is_error"] != true, "it reported an error");
        value = value["structured_output"].take();
        ensure!(value.is_object(), "it answered in words only");
    }
    Ok(value)
}

/// What the run has used, if its output says.
pub fn read_usage(output: &str) -> Option<Usage> {
    usage::of_run(&final_object(output).ok()?.1)
}

/// The object that ends `output`, and its text.
fn final_object(output: &str) -> Result<(String, Value)> {
    let output = output.trim().trim_end_matches("```").trim_end();
    // With its `verbose` setting, Claude Code prints all its messages, of which the result is the last.
    let messages = serde_json::from_str::<Vec<Value>>(output).ok();
    if let Some(result) = messages.and_then(|mut all| all.pop_if(|last| last["type"] == "result")) {
        return Ok((result.to_string(), result));
    }
    let starts = output.rmatch_indices("\n{").map(|(at, _)| at + 1).take(MOST_STARTS).chain([0]);
    let (source, value) = starts
        .map(|at| &output[at..])
        .find_map(|source| Some((source, serde_json::from_str::<Value>(source).ok()?)))
        .filter(|(_, value)| value.is_object())
        .context("its output does not end with a JSON object")?;
    Ok((source.into(), value))
}

/// With `--json`, Codex prints a line for each event. Its answer is the last of its messages.
fn last_codex_message(output: &str) -> Option<String> {
    let mut events = output.lines().rev().filter_map(|it| serde_json::from_str::<Value>(it).ok());
    let event = events.find(|event| event["item"]["type"] == "agent_message")?;
    event["item"]["text"].as_str().map(Into::into)
}
