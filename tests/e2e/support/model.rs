//! A scripted model on loopback, which speaks the streaming forms of the Anthropic Messages API and
//! the OpenAI Responses API and records what it is asked.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

use super::eventually;

/// What every answer claims to have cost.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 10;

/// The answer to one request of an agent's main loop.
#[derive(Clone, Debug)]
pub enum Step {
    /// Ends the turn with these words.
    Say(String),
    /// Runs a command with whichever shell tool the agent offers.
    Shell(String),
    /// Calls the named tool with these arguments.
    Call(String, Value),
    /// Gives this text to Codex's `apply_patch`.
    Patch(String),
    /// Fails with this HTTP status.
    Fail(u16),
    /// Never answers.
    Hang,
}

pub fn say(words: &str) -> Step {
    Step::Say(words.into())
}

pub fn shell(command: &str) -> Step {
    Step::Shell(command.into())
}

pub struct Model {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    requests: Vec<Value>,
    unanswered: Vec<Request>,
}

impl Model {
    pub fn start() -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let model = Self { server: server.clone(), state: Arc::default() };
        let state = model.state.clone();
        std::thread::spawn(move || server.incoming_requests().for_each(|r| serve(r, &state)));
        model
    }

    /// Without a path: `/v1/messages` and `/v1/responses` are below it.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// Replaces what is left of the script. Past its end the model says "ok".
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state.lock().unwrap().script = steps.into_iter().collect();
    }

    /// The bodies of the main loop's requests, oldest first.
    pub fn requests(&self) -> Vec<Value> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The conversation as the latest request had it, as JSON text; empty before the first.
    pub fn conversation(&self) -> String {
        let state = self.state.lock().unwrap();
        let history =
            state.requests.last().and_then(|body| body.get("messages").or(body.get("input")));
        history.map(Value::to_string).unwrap_or_default()
    }

    /// Waits until the conversation holds `text`, and returns it.
    #[track_caller]
    pub fn wait_to_hear(&self, text: &str) -> String {
        eventually(&format!("the model hears {text:?}"), || self.conversation().contains(text));
        self.conversation()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn serve(mut request: Request, state: &Mutex<State>) {
    let path = request.url().split('?').next().unwrap_or_default();
    let events = match path.rsplit('/').next() {
        Some("messages") => messages_events,
        Some("responses") => responses_events,
        _ => return respond(request, 404, "application/json", "{}".into()),
    };
    let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else { return };
    let mut state = state.lock().unwrap();
    let scripted = is_main_loop(&body).then(|| {
        state.requests.push(body.clone());
        state.script.pop_front()
    });
    let answer = match scripted.flatten().unwrap_or(say("ok")) {
        Step::Say(words) => Answer::Text(words),
        Step::Shell(command) => shell_call(&body, &command),
        Step::Call(tool, arguments) => Answer::Call(tool, arguments),
        Step::Patch(patch) => Answer::Call("apply_patch".into(), patch.into()),
        Step::Hang => return state.unanswered.push(request),
        Step::Fail(status) => {
            let kind = if status == 429 { "rate_limit_error" } else { "api_error" };
            let error =
                json!({"type": "error", "error": {"type": kind, "message": "scripted failure"}});
            return respond(request, status, "application/json", error.to_string());
        }
    };
    let frame =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    respond(request, 200, "text/event-stream", events(answer, &body).iter().map(frame).collect());
}

fn respond(request: Request, status: u16, content_type: &str, body: String) {
    let header = Header::from_bytes("Content-Type", content_type).unwrap();
    // An agent that was interrupted has hung up.
    let _ =
        request.respond(Response::from_string(body).with_status_code(status).with_header(header));
}

fn tools(body: &Value) -> impl Iterator<Item = &str> {
    body["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["name"].as_str())
}

/// Side requests offer no tools, or ask only for a title.
fn is_main_loop(body: &Value) -> bool {
    tools(body).next().is_some() && body["text"]["format"]["schema"]["required"] != json!(["title"])
}

enum Answer {
    Text(String),
    Call(String, Value),
}

fn shell_call(body: &Value, command: &str) -> Answer {
    match tools(body).find(|name| name.eq_ignore_ascii_case("bash")) {
        Some(tool) => {
            Answer::Call(tool.into(), json!({"command": command, "description": "Run it"}))
        }
        None => Answer::Call("exec_command".into(), json!({"cmd": command})),
    }
}

fn new_id(kind: &str) -> String {
    format!("{kind}_{}", uuid::Uuid::new_v4().simple())
}

fn messages_events(answer: Answer, body: &Value) -> Vec<Value> {
    let (block, delta, stop_reason) = match answer {
        Answer::Text(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Answer::Call(name, arguments) => (
            json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS});
    let message = json!({
        "id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"],
        "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses_events(answer: Answer, _: &Value) -> Vec<Value> {
    let item = match answer {
        Answer::Text(text) => json!({
            "type": "message", "id": new_id("msg"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Answer::Call(name, Value::String(input)) => json!({
            "type": "custom_tool_call", "call_id": new_id("call"), "name": name, "input": input,
        }),
        Answer::Call(name, arguments) => json!({
            "type": "function_call", "call_id": new_id("call"), "name": name,
            "arguments": arguments.to_string(),
        }),
    };
    let id = new_id("resp");
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
