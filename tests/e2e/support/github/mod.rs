//! A fake GitHub for the real `gh`. gh's `http_unix_socket` setting sends it every request, for
//! whichever host, so none leaves the machine. The remote is a bare repository.

pub mod graphql;
pub mod issues;
pub mod pulls;
pub mod schema;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};
use spinney::process::Env;
use tiny_http::{Header, Response, Server};

use super::{Repo, write};

/// Who gh is logged in as.
pub const VIEWER: &str = "dev";
/// Where requests for `acme/old`, the earlier name of `acme/shop`, are sent on to.
const BY_ID: &str = "repositories/7/";
/// Each topic answers the calls that it knows.
const TOPICS: &[fn(&mut State, &Call) -> Option<Reply>] = &[issues::answer, pulls::answer];

pub struct GitHub {
    /// The bare repository behind `origin`, which is `acme/shop`.
    pub remote: PathBuf,
    host: String,
    socket: PathBuf,
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub remote: PathBuf,
    pub host: String,
    /// Every request, oldest first, also those that failed.
    pub calls: Vec<Call>,
    pub outage: Option<Outage>,
    /// The next call with each of these names takes effect, and is then answered with HTTP 502.
    pub fail_after: Vec<String>,
    pub issues: issues::Issues,
    pub pulls: pulls::Pulls,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// What comes back is no HTTP.
    Offline,
    /// For two seconds from each request.
    RateLimited,
    /// The token is refused.
    LoggedOut,
    /// No token came, as when gh's keyring is locked.
    Anonymous,
    /// Part of GitHub is down.
    Degraded,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The GraphQL operation's name, or such as `POST repos/acme/shop/issues/1/comments`.
    pub name: String,
    pub host: String,
    pub method: String,
    /// Without the query string or an Enterprise server's prefix.
    pub path: String,
    /// The GraphQL document, or the query string of a REST call.
    pub query: String,
    /// GraphQL's variables, or the body of a REST call.
    pub input: Value,
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    /// A string is served as plain text.
    pub body: Value,
}

impl Reply {
    pub fn data(data: Value) -> Self {
        Self::rest(200, json!({"data": data}))
    }

    /// A GraphQL error of a type such as `NOT_FOUND`, beside what data there is.
    pub fn error(data: Value, kind: &str, message: &str) -> Self {
        Self::rest(200, json!({"data": data, "errors": [{"type": kind, "message": message}]}))
    }

    pub fn rest(status: u16, body: Value) -> Self {
        Self { status, body }
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::rest(status, json!({"message": message}))
    }
}

impl GitHub {
    /// Gives `repo` the remote `origin`, which has its `main`, and a gh that is logged in.
    pub fn serve(repo: &Repo) -> Self {
        Self::serve_as(repo, "github.com")
    }

    pub fn serve_as(repo: &Repo, host: &str) -> Self {
        let (remote, socket) = (repo.root.join("remote.git"), repo.root.join("github.sock"));
        repo.git(&["init", "-q", "--bare", "-b", "main", remote.to_str().unwrap()]);
        let server = Arc::new(Server::http_unix(&socket).unwrap());
        let state = State { remote: remote.clone(), host: host.into(), ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let github = Self { remote, host: host.into(), socket, server, state };
        let (server, state) = (github.server.clone(), github.state.clone());
        std::thread::spawn(move || server.incoming_requests().for_each(|it| serve(it, &state)));
        github.connect(repo);
        repo.git(&["push", "-q", "origin", "main"]);
        github
    }

    /// Connects one more repository, as on another machine.
    pub fn connect(&self, repo: &Repo) {
        let (config, host) = (repo.root.join("home/.config/gh"), &self.host);
        let socket = self.socket.display();
        write(&config.join("config.yml"), &format!("version: \"1\"\nhttp_unix_socket: {socket}\n"));
        let login = format!("{host}:\n  user: {VIEWER}\n  oauth_token: dummy\n");
        write(&config.join("hosts.yml"), &login);
        repo.provide("gh");
        let url = format!("https://{host}/acme/shop.git");
        repo.git(&["remote", "add", "origin", &url]);
        repo.git(&["config", &format!("url.{}.insteadOf", self.remote.display()), &url]);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_outage(&self, outage: Option<Outage>) {
        self.state().outage = outage;
    }

    /// See [`State::fail_after`].
    pub fn fail_after(&self, name: &str) {
        self.state().fail_after.push(name.into());
    }

    pub fn calls(&self, name: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.name == name).cloned().collect()
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Repo {
    /// The test's environment, for calls into the library.
    pub fn library_env(&self) -> Env {
        let mut env = Env::default();
        self.env().into_iter().for_each(|(name, value)| env.set(name, value));
        env
    }
}

fn serve(mut request: tiny_http::Request, state: &Mutex<State>) {
    let mut call = read(&mut request);
    let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
    let mut headers = Vec::new();
    let reply = match state.outage {
        Some(Outage::Offline) => {
            state.calls.push(call);
            let mut line = request.into_writer();
            let _ = line.write_all(b"down\r\n\r\n").and_then(|()| line.flush());
            return;
        }
        Some(Outage::LoggedOut) => Reply::refusal(401, "Bad credentials"),
        Some(Outage::Anonymous) => Reply::refusal(
            403,
            "API rate limit exceeded for 192.0.2.1. Authenticated requests get a higher rate limit.",
        ),
        Some(Outage::Degraded) if call.path == "graphql" => {
            Reply::error(Value::Null, "SERVICE_UNAVAILABLE", "Try again later.")
        }
        Some(Outage::Degraded) => Reply::refusal(503, "Try again later."),
        Some(Outage::RateLimited) => {
            let reset = jiff::Timestamp::now().as_second() + 2;
            headers.push("X-RateLimit-Remaining: 0".to_owned());
            headers.push(format!("X-RateLimit-Reset: {reset}"));
            let message = "API rate limit exceeded for user ID 1.";
            match &*call.path {
                "graphql" => Reply::error(Value::Null, "RATE_LIMITED", message),
                _ => Reply::refusal(403, message),
            }
        }
        None if let Some(below) = call.path.strip_prefix("repos/acme/old/") => {
            headers.push(format!("Location: https://{}/{BY_ID}{below}", call.host));
            Reply::refusal(if call.method == "GET" { 301 } else { 307 }, "Moved Permanently")
        }
        None => {
            call.reply = TOPICS.iter().find_map(|answer| answer(&mut state, &call));
            match state.fail_after.iter().position(|name| *name == call.name) {
                Some(at) => Reply::refusal(502, &state.fail_after.remove(at)),
                None => call.reply.clone().unwrap_or_else(|| Reply::refusal(404, "Not Found")),
            }
        }
    };
    state.calls.push(call);
    drop(state);
    let (kind, body) = match reply.body {
        Value::String(text) => ("text/plain", text),
        json => ("application/json", json.to_string()),
    };
    headers.push(format!("Content-Type: {kind}; charset=utf-8"));
    let mut response = Response::from_string(body).with_status_code(reply.status);
    headers.iter().for_each(|header| response.add_header(header.parse::<Header>().unwrap()));
    let _ = request.respond(response);
}

fn read(request: &mut tiny_http::Request) -> Call {
    let mut input: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let path = path.trim_start_matches("/api").trim_start_matches("/v3").trim_start_matches('/');
    let path = path.replace(BY_ID, "repos/acme/shop/");
    let (method, mut query) = (request.method().to_string(), query.to_owned());
    let mut name = format!("{method} {path}");
    if path == "graphql" {
        query = input["query"].as_str().unwrap().to_owned();
        let operation = regex::Regex::new(r"(?m)^\s*(?:query|mutation) (\w+)").unwrap();
        name = operation.captures(&query).expect("an operation has a name")[1].to_owned();
        input = input["variables"].take();
    }
    let host = request.headers().iter().find(|header| header.field.equiv("Host"));
    let host = host.map(|header| header.value.to_string()).unwrap_or_default();
    Call { name, host, method, path, query, input, reply: None }
}

/// GraphQL tells an app by its type, and not by the `[bot]` in its name.
fn author(name: &str) -> Value {
    let app = name.strip_suffix("[bot]");
    json!({"__typename": app.map_or("User", |_| "Bot"), "login": app.unwrap_or(name)})
}
