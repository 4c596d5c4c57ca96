//! `serve` under `[worktree]`: one command, or several servers with names.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, SeqAccess};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Serve {
    /// A command that listens on `$SPINNEY_PORT`.
    One(String),
    /// The first has the port `{port}` and opens in the browser, the second `{port+1}`, and so on.
    Several(Vec<NamedServer>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedServer {
    /// Names its address and its log.
    pub name: String,
    /// A command that listens on `$PORT`.
    pub run: String,
}

/// One server as a session or a check runs it.
#[derive(Clone, Debug)]
pub struct Server {
    /// `None` for the single command.
    pub name: Option<String>,
    pub command: String,
    pub port: u16,
}

impl Serve {
    pub fn servers(&self, first_port: u16) -> Vec<Server> {
        let server = |name: Option<&String>, command: &String, port| Server {
            name: name.cloned(),
            command: command.clone(),
            port,
        };
        match self {
            Self::One(command) => vec![server(None, command, first_port)],
            Self::Several(all) => Vec::from_iter(
                all.iter()
                    .zip(first_port..)
                    .map(|(it, port)| server(Some(&it.name), &it.run, port)),
            ),
        }
    }
}

impl Server {
    pub fn url(&self) -> String {
        format!("http://localhost:{}", self.port)
    }

    /// The variable in which its command finds its port.
    pub fn port_variable(&self) -> &'static str {
        if self.name.is_some() { "PORT" } else { crate::process::vars::PORT }
    }
}

// Derived for an untagged enum, the error would not say which key of a server is wrong.
impl<'de> Deserialize<'de> for Serve {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Serve;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a command, or a [[worktree.serve]] with `name` and `run` for each server")
    }

    fn visit_str<E: de::Error>(self, command: &str) -> Result<Serve, E> {
        Ok(Serve::One(command.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, servers: A) -> Result<Serve, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(servers)).map(Serve::Several)
    }
}
