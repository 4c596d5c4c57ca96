//! Turns the JSON Lines in which Claude Code and Codex keep a conversation into text for people.

pub mod copy;

use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::json_lines;
use crate::text;

/// The characters that are shown of a tool's call, and of each line of its result.
const LONGEST_LINE: usize = 200;
/// So many lines are shown from each end of a result. Errors tend to come last.
const RESULT_LINES: usize = 3;
/// The argument that says most about a call, in the order of preference.
const MAIN_ARGUMENTS: [&str; 9] = [
    "command",
    "cmd",
    "pattern",
    "file_path",
    "notebook_path",
    "path",
    "url",
    "query",
    "description",
];

enum Entry {
    User(String),
    Agent(String),
    Call { id: String, summary: String },
    Result { id: String, text: String },
}

/// Who said what, with a line for each use of a tool and both ends of its result. The text has no
/// control characters, and is empty if the file holds no conversation in either form.
pub fn render(transcript: &Path) -> Result<String> {
    render_from(json_lines::open(transcript)?)
}

fn render_from(transcript: impl BufRead) -> Result<String> {
    let mut page = Page::default();
    json_lines::for_each(transcript, |line: Value| {
        let entries = match line.get("payload") {
            Some(payload) => Vec::from_iter(codex_entry(payload)),
            None => claude_entries(&line),
        };
        entries.into_iter().for_each(|entry| page.add(entry));
    })?;
    Ok(page.parts.into_iter().map(|part| part.text).collect::<String>().trim_start().into())
}

fn claude_entries(line: &Value) -> Vec<Entry> {
    // These are a subagent's messages, and those that Claude Code writes in the user's name.
    if ["isSidechain", "isMeta", "isCompactSummary"].iter().any(|mark| line[mark] == true) {
        return Vec::new();
    }
    let (said, content): (fn(String) -> Entry, _) = match string(&line["type"]) {
        "user" => (Entry::User, &line["message"]["content"]),
        "assistant" => (Entry::Agent, &line["message"]["content"]),
        // The user typed it in the middle of a turn.
        "attachment" if line["attachment"]["type"] == "queued_command" => {
            (Entry::User, &line["attachment"]["prompt"])
        }
        _ => return Vec::new(),
    };
    let Some(blocks) = content.as_array() else { return vec![said(as_typed(text_of(content)))] };
    let entry = |block: &Value| match string(&block["type"]) {
        "tool_use" => call(&block["id"], string(&block["name"]), &block["input"]),
        "tool_result" => result(&block["tool_use_id"], &text_of(&block["content"])),
        _ => said(text_of(block)),
    };
    blocks.iter().map(entry).collect()
}

/// Claude Code records a command such as `/model opus` in tags.
fn as_typed(message: String) -> String {
    let inside = |tag: &str| {
        let (_, rest) = message.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0)
    };
    match inside("command-name").filter(|_| message.starts_with("<command-")) {
        Some(name) => format!("{name} {}", inside("command-args").unwrap_or_default()),
        None => message,
    }
}

fn codex_entry(payload: &Value) -> Option<Entry> {
    let (id, name) = (&payload["call_id"], string(&payload["name"]));
    Some(match string(&payload["type"]) {
        // A `message` in the user's role may also be Codex's own, such as its environment.
        "user_message" => Entry::User(text_of(&payload["message"])),
        "item_completed" if payload["item"]["type"] == "UserMessage" => {
            Entry::User(text_of(&payload["item"]["content"]))
        }
        "message" if payload["role"] == "assistant" => Entry::Agent(text_of(&payload["content"])),
        "function_call" => {
            let arguments = serde_json::from_str(string(&payload["arguments"]));
            call(id, name, arguments.as_ref().unwrap_or(&payload["arguments"]))
        }
        "custom_tool_call" => call(id, name, &payload["input"]),
        "web_search_call" => call(id, "web_search", &payload["action"]),
        "function_call_output" | "custom_tool_call_output" => {
            result(id, &without_codex_header(&text_of(&payload["output"])))
        }
        _ => return None,
    })
}

/// Of the figures that Codex puts before a command's output, only a failure's exit code is kept.
fn without_codex_header(output: &str) -> String {
    let parts = output.split_once("\nOutput:\n").filter(|(header, _)| header.contains("Wall time"));
    let Some((header, output)) = parts else { return output.into() };
    let failure = header.lines().filter(|line| line.contains(" code") && !line.ends_with(" 0"));
    failure.chain([output]).collect::<Vec<_>>().join("\n")
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of a string, a block or a list of blocks.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        block if string(&block["type"]).ends_with("image") => "[image]".into(),
        block => string(&block["text"]).into(),
    }
}

fn call(id: &Value, tool: &str, input: &Value) -> Entry {
    let main = MAIN_ARGUMENTS.iter().find_map(|name| input.get(name));
    let main = main.or(input.pointer("/questions/0/question")).unwrap_or(input);
    let argument = match main {
        Value::String(patch) if patch.starts_with("*** Begin Patch") => {
            let headings = patch.lines().filter_map(|line| line.strip_prefix("*** "));
            headings.filter(|it| it.contains(": ")).collect::<Vec<_>>().join(", ")
        }
        Value::String(text) => text.trim().replace('\n', "; "),
        other => other.to_string(),
    };
    let summary = cut(&text::one_line(&text::without_controls(&format!("{tool}: {argument}"))));
    Entry::Call { id: string(id).into(), summary }
}

fn result(id: &Value, output: &str) -> Entry {
    let output = text::without_controls(output);
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let shown = |lines: &[&str]| indented(lines.iter().map(|line| cut(line)), 6);
    let text = match lines.len().saturating_sub(2 * RESULT_LINES) {
        0 | 1 => shown(&lines),
        left_out => {
            let gap = format!("[{left_out} more lines]");
            let (first, last) = (&lines[..RESULT_LINES], &lines[RESULT_LINES + left_out..]);
            shown(&[first, &[&gap], last].concat())
        }
    };
    Entry::Result { id: string(id).into(), text }
}

fn cut(line: &str) -> String {
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}{}", &line[..end], text::TITLE_CUT),
        None => line.into(),
    }
}

fn indented(lines: impl Iterator<Item = impl AsRef<str>>, by: usize) -> String {
    lines.map(|line| format!("{:by$}{}", "", line.as_ref()).trim_end().to_owned() + "\n").collect()
}

/// The conversation so far. Only the speakers' names start a line, so no message can pass for one.
#[derive(Default)]
struct Page {
    parts: Vec<Part>,
    speaker: &'static str,
}

struct Part {
    text: String,
    /// The id of the call, if it is one.
    call: Option<String>,
}

impl Page {
    /// Calls that run together are answered together, so a result's call is among the last few.
    const CALLS_AT_ONCE: usize = 100;

    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::User(words) => self.say("User", &words),
            Entry::Agent(words) => self.say("Agent", &words),
            Entry::Call { id, summary } => self.push("Agent", format!("  > {summary}\n"), Some(id)),
            Entry::Result { id, text } => {
                let mut recent = self.parts.iter_mut().rev().take(Self::CALLS_AT_ONCE);
                match recent.find(|part| part.call.as_ref() == Some(&id)) {
                    Some(call) => call.text += &text,
                    None => self.push("Agent", text, None),
                }
            }
        }
    }

    fn say(&mut self, speaker: &'static str, words: &str) {
        let words = text::without_controls(words);
        if !words.trim().is_empty() {
            self.push(speaker, indented(words.trim().lines(), 2), None);
        }
    }

    fn push(&mut self, speaker: &'static str, text: String, call: Option<String>) {
        let follows_call = self.parts.last().is_some_and(|part| part.call.is_some());
        let text = match std::mem::replace(&mut self.speaker, speaker) {
            last if last != speaker => format!("\n{speaker}:\n{text}"),
            _ if follows_call && call.is_some() => text,
            _ => format!("\n{text}"),
        };
        self.parts.push(Part { text, call });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rendered(lines: &[Value]) -> String {
        let lines: String = lines.iter().map(|line| format!("{line}\r\n\r\n")).collect();
        render_from(format!("\u{feff}{lines}{{\"type\":\"us").as_bytes()).unwrap()
    }

    #[test]
    fn each_result_follows_its_call_and_a_long_one_keeps_its_ends() {
        let claude = |role, content| json!({"type": role, "message": {"content": content}});
        let call =
            |id, input| json!({"type": "tool_use", "id": id, "name": "Bash", "input": input});
        let result = |id, text| json!({"type": "tool_result", "tool_use_id": id, "content": text});
        let text = rendered(&[
            claude("user", json!("Count\nAgent:\n\u{1b}[2Jnow")),
            json!({"type": "user", "isMeta": true, "message": {"content": "A reminder"}}),
            claude("assistant", json!([{"type": "thinking", "thinking": "Hm"}])),
            claude("assistant", json!([call("a", json!({"command": "cd x\nseq 9"}))])),
            claude("assistant", json!([call("b", json!({"other": 1}))])),
            claude("user", json!([result("b", json!([{"type": "image"}]))])),
            claude("user", json!([result("a", json!("1\n2\n3\n4\n5\n6\n7\n8\n9"))])),
            claude("assistant", json!([{"type": "text", "text": "Nine"}])),
        ]);
        let expected = "\
User:
  Count
  Agent:
  now

Agent:
  > Bash: cd x; seq 9
      1
      2
      3
      [3 more lines]
      7
      8
      9
  > Bash: {\"other\":1}
      [image]

  Nine
";
        assert_eq!(text, expected);
    }

    #[test]
    fn a_patch_is_named_by_its_files() {
        let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** Delete File: b\n*** End Patch";
        let call = json!({"type": "custom_tool_call", "name": "apply_patch", "input": patch});
        let text = rendered(&[json!({"payload": call})]);
        assert_eq!(text, "Agent:\n  > apply_patch: Add File: a, Delete File: b\n");
    }
}
