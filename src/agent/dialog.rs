//! Turns the tool call that an agent asks about into a dialog, and a decision into its hook's output.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::edits::ToolCall;
use super::json_lines;
use crate::diff;
use crate::session::dialog::{Decision, Dialog, Question};

const QUESTION_TOOL: &str = "AskUserQuestion";
const PLAN_TOOL: &str = "ExitPlanMode";
/// A larger call is not shown, and so is answered in the pane.
const LARGEST_CALL: usize = 200 << 10;

/// `None` if it cannot be shown whole.
pub fn of(call: &ToolCall) -> Option<Dialog> {
    match call.name {
        _ if call.input.to_string().len() > LARGEST_CALL => None,
        QUESTION_TOOL => questions(call).filter(|all| !all.is_empty()).map(Dialog::Questions),
        PLAN_TOOL => Some(Dialog::Plan { text: call.input["plan"].as_str()?.into() }),
        _ => Some(Dialog::Permission { headline: call.headline(), text: whole_call(call)? }),
    }
}

/// Whether Codex has a model decide on permissions in this turn. It runs the hook ahead of that.
pub fn has_own_reviewer(transcript: &Path) -> bool {
    #[derive(Deserialize)]
    struct Line {
        payload: Turn,
    }
    #[derive(Deserialize)]
    struct Turn {
        approvals_reviewer: String,
    }
    let mut is_own = false;
    let take = |line: Line| is_own = line.payload.approvals_reviewer != "user";
    json_lines::open(transcript).and_then(|lines| json_lines::for_each(lines, take)).is_ok()
        && is_own
}

pub fn hook_output(call: &ToolCall, decision: Decision) -> Value {
    let decision = match decision {
        // Claude Code takes no bare `allow` for a tool whose purpose is to ask the user.
        Decision::Allow if call.name == PLAN_TOOL => {
            json!({"behavior": "allow", "updatedInput": call.input})
        }
        Decision::Allow => json!({"behavior": "allow"}),
        Decision::Deny(reason) => {
            let advice = reason.unwrap_or("Do not try to get the same done in another way.".into());
            json!({"behavior": "deny", "message": format!("The developer said no. {advice}")})
        }
        Decision::Answers(answers) => {
            let asked = questions(call).into_iter().flatten().map(|it| it.question);
            let mut input = call.input.clone();
            input["answers"] = asked.zip(answers).collect();
            json!({"behavior": "allow", "updatedInput": input})
        }
    };
    json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}})
}

fn questions(call: &ToolCall) -> Option<Vec<Question>> {
    serde_json::from_value(call.input.get("questions")?.clone()).ok()
}

/// Every field of the input is shown, also those that a later agent adds.
fn whole_call(call: &ToolCall) -> Option<String> {
    let mut rest = call.input.as_object()?.clone();
    let mut take = |name| take_text(&mut rest, name);
    let mut text = match call.name {
        "Bash" => format!("$ {}", take("command")?.replace('\n', "\n  ")),
        "apply_patch" => take("command")?,
        "Write" => {
            let path = take("file_path")?;
            format!("Write {}\n\n{}", call.relative(&path), changed_lines("", &take("content")?)?)
        }
        "Edit" => {
            let (path, old, new) = (take("file_path")?, take("old_string")?, take("new_string")?);
            format!("Edit {}\n\n{}", call.relative(&path), changed_lines(&old, &new)?)
        }
        tool => format!("Use {tool}"),
    };
    rest.retain(|name, value| (name.as_str(), &*value) != ("replace_all", &Value::Bool(false)));
    text += if rest.is_empty() { "" } else { "\n" };
    for (name, value) in rest {
        let value = value.as_str().map_or_else(|| format!("{value:#}"), Into::into);
        text += &format!("\n{name}: {}", value.replace('\n', "\n  "));
    }
    Some(text)
}

fn take_text(fields: &mut Map<String, Value>, name: &str) -> Option<String> {
    serde_json::from_value(fields.remove(name)?).ok()
}

/// All lines of both texts, marked as in a patch.
fn changed_lines(old: &str, new: &str) -> Option<String> {
    let edits = diff::lines(old, new).ok()?;
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let (mut rows, mut at) = (Vec::new(), 0);
    let mut add = |mark, lines: &[&str]| rows.extend(lines.iter().map(|it| format!("{mark} {it}")));
    for edit in edits {
        add(' ', old.get(at..edit.old.start)?);
        at = edit.old.end;
        add('-', old.get(edit.old)?);
        add('+', new.get(edit.new)?);
    }
    add(' ', old.get(at..)?);
    Some(rows.join("\n"))
}
