//! Reads the JSON that agents give their hooks.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::dialog;
use super::edits::ToolCall;
use super::inbox::truncated;
use crate::process::vars;
use crate::session::dialog::{Decision, Dialog};
use crate::session::event::{Hook, HookEvent, InboxMessage};
use crate::text;
use crate::worktree::harness_edits;

/// The most bytes of input to a hook. A tool's result may hold a whole image or document.
const LARGEST_PAYLOAD: u64 = 64 << 20;

#[derive(Deserialize)]
pub struct Payload {
    hook_event_name: String,
    session_id: String,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    source: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<serde_json::Value>,
    last_assistant_message: Option<String>,
    background_tasks: Option<Vec<IgnoredAny>>,
    error: Option<serde_json::Value>,
    /// The conversation's totals.
    usage: Option<serde_json::Value>,
}

impl Payload {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        let size = input.take(LARGEST_PAYLOAD + 1).read_to_end(&mut bytes)? as u64;
        let limit = text::limit(LARGEST_PAYLOAD);
        ensure!(size <= LARGEST_PAYLOAD, "the hook's input is over the limit of {limit}");
        serde_json::from_slice(&bytes).context("cannot read the hook's input")
    }

    /// The answer that keeps the agent from using a tool, if it must not.
    pub fn refusal(&self) -> Result<Option<serde_json::Value>> {
        let Some(call) = self.tool_call("PreToolUse") else { return Ok(None) };
        let command = self.command().filter(|_| matches!(call.name, "Bash" | "Monitor"));
        let reason = match call.refusal() {
            None => command.map(super::refusal::reason).transpose()?.flatten(),
            reason => reason,
        };
        Ok(reason.map(|reason| {
            serde_json::json!({"hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": "deny",
                "permissionDecisionReason": reason,
            }})
        }))
    }

    /// Tells the daemon which files a tool has just written outside the worktree, as through a
    /// harness link.
    pub fn report_writes(&self) -> Result<()> {
        let paths = self.tool_call("PostToolUse").map(|call| call.written_outside());
        match paths.filter(|paths| !paths.is_empty()).zip(std::env::var_os(vars::INBOX)) {
            Some((paths, inbox)) => harness_edits::report_writes(inbox.as_ref(), &paths),
            None => Ok(()),
        }
    }

    pub fn precedes_tool(&self) -> bool {
        self.hook_event_name == "PreToolUse"
    }

    /// What the agent asks the user, if the inbox can show that.
    pub fn dialog(&self) -> Option<Dialog> {
        let is_for_user = !self.transcript_path.as_deref().is_some_and(dialog::has_own_reviewer);
        dialog::of(&self.tool_call("PermissionRequest").filter(|_| is_for_user)?)
    }

    pub fn hook_output(&self, decision: Decision) -> Option<serde_json::Value> {
        Some(dialog::hook_output(&self.tool_call("PermissionRequest")?, decision))
    }

    fn tool_call(&self, event: &str) -> Option<ToolCall<'_>> {
        (self.hook_event_name == event).then_some(ToolCall {
            name: self.tool_name.as_deref()?,
            input: self.tool_input.as_ref()?,
            dir: self.cwd.as_deref().unwrap_or(Path::new(".")),
        })
    }

    fn command(&self) -> Option<&str> {
        self.tool_input.as_ref()?["command"].as_str()
    }
}

/// `None` for an event that says nothing about the agent's state.
pub fn parse(payload: &Payload) -> Option<InboxMessage> {
    let last_words = payload.last_assistant_message.as_deref().and_then(truncated);
    let tool = payload.tool_name.as_deref().unwrap_or("a tool");
    let headline = |event| payload.tool_call(event).map_or(text::title(tool), |it| it.headline());
    let event = match payload.hook_event_name.as_str() {
        "SessionStart" => HookEvent::Opened {
            switched: matches!(payload.source.as_deref(), Some("clear" | "resume" | "fork")),
        },
        "UserPromptSubmit" => HookEvent::Prompted,
        "PermissionRequest" if tool == "AskUserQuestion" => {
            HookEvent::AsksQuestion { detail: "the agent asks a question".into() }
        }
        "PermissionRequest" => HookEvent::AsksPermission { detail: headline("PermissionRequest") },
        "PreToolUse" => HookEvent::UsesTool { what: headline("PreToolUse") },
        "Interrupt" => HookEvent::Interrupted,
        "PostToolUse" => HookEvent::UsedTool,
        "Stop" => HookEvent::Stopped {
            summary: last_words,
            has_background_work: payload
                .background_tasks
                .as_ref()
                .is_some_and(|tasks| !tasks.is_empty()),
        },
        "StopFailure" => {
            let kind = payload.error.as_ref().and_then(|error| truncated(error.as_str()?));
            HookEvent::Failed {
                detail: last_words.or(kind).unwrap_or("the agent had an error".into()),
            }
        }
        _ => return None,
    };
    Some(InboxMessage::Hook(Hook {
        conversation: payload.session_id.clone(),
        transcript: payload.transcript_path.clone(),
        sender: crate::process::tree::caller(),
        usage: payload.usage.clone().and_then(|usage| serde_json::from_value(usage).ok()),
        event,
    }))
}
