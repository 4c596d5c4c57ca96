//! Sends requests with `gh api`, and tells the ways in which they fail apart.

use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::GithubError;
use crate::exec::{Launcher, Limits};
use crate::process::Env;
use crate::text;

const LIMITS: Limits = Limits { time: Duration::from_secs(60), bytes: 64 << 20 };
/// gh's exit status when it has no login.
const NEEDS_LOGIN: i32 = 4;
/// The wait after a rate limit whose answer names no time, as GitHub's documentation asks.
const LEAST_WAIT: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug)]
pub struct Gh {
    env: Env,
    host: String,
}

impl Gh {
    pub fn new(env: &Env, host: &str) -> Self {
        let mut env = env.clone();
        for name in ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"] {
            env.remove(name);
        }
        for name in ["GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER", "NO_COLOR"] {
            env.set(name, "1");
        }
        Self { env, host: host.to_owned() }
    }

    /// The `data` of the answer. Any error in the answer fails the request.
    pub fn graphql<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
    ) -> Result<T, GithubError> {
        read(self.query(query, variables, |_| false)?.0)
    }

    /// Like [`Self::graphql`], but what does not exist is `null` in the data, and no failure.
    pub fn graphql_optional<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
    ) -> Result<T, GithubError> {
        read(self.query(query, variables, |error| error["type"] == "NOT_FOUND")?.0)
    }

    /// Also takes an answer with parts that the token may not read: a field is then `null`, and an
    /// item of a list is left out.
    pub(super) fn graphql_partial(
        &self,
        query: &str,
        variables: Value,
    ) -> Result<(Value, Vec<MissingPart>), GithubError> {
        let (mut data, gaps) = self.query(query, variables, |error| {
            error["type"] == "NOT_FOUND"
                || (error["type"] == "FORBIDDEN" && error["path"][1].is_string())
        })?;
        drop_null_nodes(&mut data);
        Ok((data, gaps))
    }

    /// A REST call to a path such as `repos/acme/shop/issues`. An empty answer reads as `null`.
    pub fn rest<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, GithubError> {
        let mut answer = self.send(method, path, body)?;
        // gh cannot send its input twice, so it does not follow a repository that was renamed.
        if let Some(path) = answer.new_path() {
            answer = self.send(method, &path, body)?;
        }
        read(self.json(&answer)?)
    }

    /// What a REST path serves that is no JSON, such as a log.
    pub fn download(&self, path: &str) -> Result<Vec<u8>, GithubError> {
        Ok(self.send("GET", path, None)?.body)
    }

    /// Whether the user has logged in to the host. It asks for the user's name, not the token.
    pub(super) fn knows_host(&self) -> bool {
        let said = self.run(&["config", "get", "--host", &self.host, "user"], &[]);
        said.is_ok_and(|said| said.status.success() && !said.stdout.trim_ascii().is_empty())
    }

    fn query(
        &self,
        query: &str,
        variables: Value,
        is_harmless: fn(&Value) -> bool,
    ) -> Result<(Value, Vec<MissingPart>), GithubError> {
        let request = json!({"query": query, "variables": variables});
        let answer = self.send("POST", "graphql", Some(&request))?;
        let mut body = self.json(&answer)?;
        let data = body.get_mut("data").map(Value::take).unwrap_or_default();
        match errors(&body).find(|error| !is_harmless(error)) {
            None => {
                let gap = |error: &Value| MissingPart {
                    path: error["path"].clone(),
                    why: message(error),
                    is_forbidden: error["type"] == "FORBIDDEN",
                };
                Ok((data, errors(&body).map(gap).collect()))
            }
            Some(error) if is_rate_limit(error) => Err(answer.rate_limit()),
            Some(error) if is_servers_fault(error) => Err(self.offline(&message(error))),
            Some(error) if error["type"] == "RESOURCE_LIMITS_EXCEEDED" => {
                Err(GithubError::TooLarge(message(error)))
            }
            Some(error) => Err(GithubError::Refused(message(error))),
        }
    }

    fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Answer, GithubError> {
        let mut args = vec!["api", "--hostname", &self.host, "--include", "--method", method, path];
        args.extend(body.iter().flat_map(|_| ["--input", "-"]));
        let input = body.map(Value::to_string).unwrap_or_default();
        let mut output = self.run(&args, input.as_bytes())?;
        // Newer versions of gh print a coloured log only with this flag, which older ones refuse.
        let flag = "--allow-escape-sequences";
        if method == "GET" && String::from_utf8_lossy(&output.stderr).contains(flag) {
            args.push(flag);
            output = self.run(&args, &[])?;
        }
        let logged_out = || GithubError::LoggedOut { host: self.host.clone() };
        let said = String::from_utf8_lossy(&output.stderr);
        let no_answer = || self.offline(said.lines().next().unwrap_or("gh gave no answer"));
        let Some(answer) = Answer::parse(&output.stdout) else {
            let needs_login = output.status.code() == Some(NEEDS_LOGIN);
            return Err(if needs_login { logged_out() } else { no_answer() });
        };
        let body = || serde_json::from_slice(&answer.body).unwrap_or(Value::Null);
        match answer.status {
            // gh also fails for errors in a GraphQL answer, which the caller reads.
            200..300 if output.status.success() || path == "graphql" => Ok(answer),
            200..300 => Err(no_answer()),
            307 if path.starts_with("repos/") && answer.new_path().is_some() => Ok(answer),
            401 => Err(logged_out()),
            // gh sends no token if its keyring is locked, and GraphQL allows no request without one.
            403 | 429 if message(&body()).contains("Authenticated requests") => Err(logged_out()),
            429 => Err(answer.rate_limit()),
            403 if is_rate_limit(&body()) => Err(answer.rate_limit()),
            status @ (408 | 500..) => Err(self.offline(&format!("HTTP {status}"))),
            status => {
                let body = body();
                let parts = std::iter::once(&body).chain(errors(&body)).map(message);
                let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
                Err(GithubError::Refused(format!("{} (HTTP {status})", parts.join(": "))))
            }
        }
    }

    fn run(&self, args: &[&str], input: &[u8]) -> Result<Output, GithubError> {
        // Outside any repository, so that gh takes nothing from one.
        let dir = Path::new("/");
        let mut command =
            Command::new(self.env.find_program("gh", dir).ok_or(GithubError::Missing)?);
        command.current_dir(dir).args(args);
        Launcher::new(&mut command)
            .env(&self.env)
            .limits(LIMITS)
            .capture(input)
            .map_err(|error| self.offline(&format!("{error:#}")))
    }

    fn json(&self, answer: &Answer) -> Result<Value, GithubError> {
        if answer.status == 204 {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&answer.body).map_err(|_| self.offline("its answer is not whole"))
    }

    fn offline(&self, cause: &str) -> GithubError {
        GithubError::Offline { host: self.host.clone(), cause: text::one_line(cause) }
    }
}

/// A part that is missing from a GraphQL answer.
pub(super) struct MissingPart {
    /// The keys and indices that lead to it.
    pub path: Value,
    pub why: String,
    /// True if the token may not read the part, and false if it does not exist.
    pub is_forbidden: bool,
}

struct Answer {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Answer {
    fn parse(printed: &[u8]) -> Option<Self> {
        let end = memchr::memmem::find(printed, b"\r\n\r\n")?;
        let head = String::from_utf8_lossy(&printed[..end]).to_lowercase();
        let status = head.strip_prefix("http/")?.split_whitespace().nth(1)?.parse().ok()?;
        Some(Self { status, head, body: printed[end + 4..].to_vec() })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    fn number(&self, header: &str) -> Option<i64> {
        self.header(header)?.parse().ok()
    }

    /// Where a redirect leads, without its host: the token is only for the one that was asked.
    fn new_path(&self) -> Option<String> {
        let location = self.header("location").filter(|_| self.status == 307)?;
        Some(format!("repositories/{}", location.split_once("/repositories/")?.1))
    }

    fn rate_limit(&self) -> GithubError {
        let now = Timestamp::now();
        let is_used_up = self.number("x-ratelimit-remaining") == Some(0);
        let reset = self.number("x-ratelimit-reset").filter(|_| is_used_up);
        let seconds = self.number("retry-after").or(reset.map(|at| at - now.as_second()));
        let wait = seconds.map_or(LEAST_WAIT, SignedDuration::from_secs);
        GithubError::RateLimited { until: now + wait.clamp(SignedDuration::ZERO, LONGEST_WAIT) }
    }
}

/// GitHub puts `null` for each item of a list that the token may not read.
fn drop_null_nodes(value: &mut Value) {
    match value {
        Value::Array(nodes) => {
            nodes.retain(|node| !node.is_null());
            nodes.iter_mut().for_each(drop_null_nodes);
        }
        Value::Object(fields) => fields.values_mut().for_each(drop_null_nodes),
        _ => {}
    }
}

fn errors(body: &Value) -> impl Iterator<Item = &Value> {
    body["errors"].as_array().into_iter().flatten()
}

fn message(error: &Value) -> String {
    text::one_line(error["message"].as_str().or(error.as_str()).unwrap_or_default())
}

/// Whether a GraphQL error is GitHub's own fault. A query that ran out of time has an error without
/// a type.
fn is_servers_fault(error: &Value) -> bool {
    matches!(error["type"].as_str(), Some("INTERNAL" | "SERVICE_UNAVAILABLE"))
        || message(error).starts_with("Something went wrong")
}

fn is_rate_limit(error: &Value) -> bool {
    let message = message(error);
    error["type"] == "RATE_LIMITED"
        || message.contains("rate limit")
        || message.contains("submitted too quickly")
}

pub(super) fn read<T: DeserializeOwned>(value: Value) -> Result<T, GithubError> {
    serde_json::from_value(value)
        .map_err(|error| GithubError::Refused(format!("its answer has an unknown form: {error}")))
}
