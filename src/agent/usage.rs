//! Reads what a conversation has used from the agent's transcript, or from its headless output.

use std::collections::HashMap;
use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::json_lines;
use crate::session::view::Usage;

/// The parts of a line that tell of usage, in Claude Code's form and in Codex's.
#[derive(Deserialize)]
struct Line {
    message: Option<Message>,
    #[serde(rename = "totalCostUSD")]
    total_cost: Option<f64>,
    payload: Option<Payload>,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    usage: Tokens,
}

#[derive(Deserialize)]
struct Payload {
    info: Info,
}

#[derive(Deserialize)]
struct Info {
    total_token_usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens: u64,
}

pub fn read(transcript: &Path) -> Result<Usage> {
    total(json_lines::open(transcript)?)
}

fn total(transcript: impl BufRead) -> Result<Usage> {
    // A message takes several lines, each with its usage so far.
    let mut counted: HashMap<String, Tokens> = HashMap::new();
    let mut cost_usd = None;
    json_lines::for_each(transcript, |line: Line| {
        counted.extend(line.message.map(|message| (message.id, message.usage)));
        counted.extend(line.payload.map(|payload| (String::new(), payload.info.total_token_usage)));
        cost_usd = line.total_cost.or(cost_usd);
    })?;
    let tokens = counted.into_values().map(Usage::from).fold(Usage::default(), Usage::plus);
    Ok(Usage { cost_usd, ..tokens })
}

/// What a headless run used, from the last message that Claude Code or Codex prints as JSON.
pub fn of_run(last_message: &Value) -> Option<Usage> {
    let is_last = matches!(last_message["type"].as_str()?, "result" | "turn.completed");
    let tokens = Tokens::deserialize(&last_message["usage"]).ok().filter(|_| is_last)?;
    Some(Usage { cost_usd: last_message["total_cost_usd"].as_f64(), ..tokens.into() })
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let input = [
            tokens.input_tokens,
            tokens.cache_creation_input_tokens,
            tokens.cache_read_input_tokens,
        ];
        Self {
            input_tokens: input.into_iter().fold(0, u64::saturating_add),
            output_tokens: tokens.output_tokens,
            cost_usd: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_counts_once_and_running_totals_replace_each_other() {
        let claude = r#"{"message":{"id":"a","usage":{"input_tokens":5,"cache_read_input_tokens":10,"output_tokens":1}}}
            {"message":{"id":"a","usage":{"input_tokens":5,"cache_read_input_tokens":10,"output_tokens":3}}}
            {"message":{"role":"user"}}
            {"type":"cost-state","totalCostUSD":0.5}
            {"message":{"id":"b","usa"#;
        assert_eq!(
            total(claude.as_bytes()).unwrap(),
            Usage { input_tokens: 15, output_tokens: 3, cost_usd: Some(0.5) }
        );
        let codex = r#"{"payload":{"info":{"total_token_usage":{"input_tokens":7,"output_tokens":2}}}}
            {"payload":{"info":{"total_token_usage":{"input_tokens":9,"output_tokens":4}}}}"#;
        assert_eq!(
            total(codex.as_bytes()).unwrap(),
            Usage { input_tokens: 9, output_tokens: 4, cost_usd: None }
        );
    }
}
