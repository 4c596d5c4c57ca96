//! Configuration: built-in profiles, under the user's file, under the repository's once trusted.

mod changes;
mod extends;
mod gate;
mod globs;
mod json_schema;
mod keys;
pub mod ports;
mod postgres_url;
mod schema;
mod serve;
mod source;
mod validate;

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::project::{self, Project};
use crate::{built_in, files};

pub use changes::Changes;
pub use gate::{Allow, BUILT_IN_GATE, Gate, GateKind, When};
pub use globs::{globs, trigger};
pub use json_schema::json_schema;
pub use keys::{KeyTables, user_keys};
pub use postgres_url::{PostgresUrl, hide_passwords};
pub use schema::*;
pub use serve::{Serve, Server};
use source::Source;
pub use source::read_file;
pub use validate::Fault;

pub const FILE_NAME: &str = "spinney.toml";
pub const NOT_TRUSTED: &str =
    "spinney.toml is new or has changed. Run `spinney trust` to see its commands and allow them";

pub fn repository_file(project: &Project) -> PathBuf {
    project.main.join(FILE_NAME)
}

pub fn user_file() -> Result<PathBuf> {
    Ok(project::user_config_dir()?.join("config.toml"))
}

/// The copy of the repository's file that the user last trusted.
pub fn trusted_file(project: &Project) -> PathBuf {
    project.state.join("trusted.toml")
}

/// The config in force: the user's file under the trusted copy of the repository's.
pub fn effective(project: &Project) -> Result<Config> {
    let copy = trusted_file(project);
    // An earlier version may have trusted what this one refuses.
    let in_copy = |error: anyhow::Error| {
        anyhow!("{error:#}\nThat is a copy. Correct {FILE_NAME}, then run `spinney trust`")
    };
    combine(&Source::read(&copy).map_err(in_copy)?).map_err(|error| {
        let is_in_copy =
            error.downcast_ref::<source::LineError>().is_some_and(|it| it.path == copy);
        if is_in_copy { in_copy(error) } else { error }
    })
}

/// The config outside any repository.
pub fn of_user() -> Result<Config> {
    combine(&Source::parse(FILE_NAME.as_ref(), String::new())?)
}

/// Whether to draw in ASCII: the user's setting, or else what the terminal can show. Errors in the
/// file are ignored here, and reported where the whole config is loaded.
pub fn wants_ascii() -> bool {
    let configured = || {
        let text = read_file(&user_file().ok()?).ok()?;
        text.parse::<toml::Table>().ok()?.get("ascii")?.as_bool()
    };
    configured().unwrap_or_else(crate::glyph::lacks_unicode)
}

/// [`effective`] without the agents' profiles, which take most of the time, for commands that must
/// start fast.
pub fn without_agents(project: &Project) -> Result<Config> {
    let (user, repository) = (Source::read(&user_file()?)?, Source::read(&trusted_file(project))?);
    let mut table = user.table.clone();
    overlay(&mut table, &repository.table, 0);
    table.retain(|key, _| key != "agent" && key != "agents");
    match table.try_into() {
        Ok(config) if validate::validate(&config).is_ok() => Ok(config),
        // The error may only be that an agent was left out. A full load either succeeds or names
        // the line.
        _ => layer(&user, &repository),
    }
}

/// The repository's file, where it says something other than what the user last trusted.
#[derive(Clone, Debug)]
pub struct Untrusted {
    current: Source,
    trusted: Source,
}

impl Untrusted {
    /// `None` if there is nothing to trust. An error if the repository's file is broken.
    pub fn find(project: &Project) -> Result<Option<Self>> {
        let current = Source::read(&repository_file(project))?;
        let trusted = Source::read(&trusted_file(project))?;
        if current.table == trusted.table {
            return Ok(None);
        }
        combine(&current)?;
        Ok(Some(Self { current, trusted }))
    }

    pub fn describe(&self) -> Changes {
        Changes::between(&self.trusted.table, &self.current.table)
    }

    /// A hash of exactly the text that [`Self::describe`] describes.
    pub fn fingerprint(&self) -> String {
        crate::text::fingerprint(&self.current.text)
    }

    /// Makes it the config in force. `setup::trust` also brings the shims up to date.
    pub(crate) fn store(self, project: &Project) -> Result<()> {
        files::write_durable(&trusted_file(project), self.current.text)
    }
}

fn combine(repository: &Source) -> Result<Config> {
    layer(&Source::read(&user_file()?)?, repository)
}

fn layer(user: &Source, repository: &Source) -> Result<Config> {
    refuse_personal(repository)?;
    let locate = |fault: validate::Fault| {
        let located = |source: &Source| source.error_at(&fault.keys, &fault.message);
        located(repository)
            .or_else(|| located(user))
            .unwrap_or_else(|| anyhow!("{}", fault.message))
    };
    let mut table: toml::Table =
        built_in::agents().map(|(_, text)| text).collect::<String>().parse()?;
    let agents = |table: &toml::Table| {
        table.get("agents").and_then(|it| it.as_table()).cloned().unwrap_or_default()
    };
    let built_in = agents(&table);
    overlay(&mut table, &user.table, 0);
    overlay(&mut table, &repository.table, 0);
    table.insert(
        "agents".into(),
        extends::resolve(&agents(&table), &built_in).map_err(locate)?.into(),
    );
    let mut config: Config = table.try_into()?;
    validate::validate(&config).map_err(locate)?;
    if config.gates.iter().all(|gate| gate.name != BUILT_IN_GATE) {
        config.gates.push(Gate { name: BUILT_IN_GATE.into(), ..Gate::default() });
    }
    Ok(config)
}

fn refuse_personal(repository: &Source) -> Result<()> {
    let personal = [
        ("keys", "keys are personal; move [keys] to your own config.toml"),
        ("ascii", "ASCII mode is personal; move `ascii` to your own config.toml"),
    ];
    let mut found = personal.into_iter().filter(|(key, _)| repository.table.contains_key(*key));
    found.find_map(|(key, why)| repository.error_at(&[key.into()], why)).map_or(Ok(()), Err)
}

/// Sections merge key by key. Anything deeper, such as one agent's profile, is replaced whole.
fn overlay(under: &mut toml::Table, over: &toml::Table, depth: usize) {
    for (key, value) in over {
        match (under.get_mut(key), value) {
            (Some(toml::Value::Table(under)), toml::Value::Table(over)) if depth == 0 => {
                overlay(under, over, depth + 1);
            }
            _ => drop(under.insert(key.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(text: &str) -> Source {
        Source::parse("file".as_ref(), text.into()).unwrap()
    }

    #[test]
    fn the_example_is_valid() {
        let config =
            layer(&source(""), &source(include_str!("../../config.example.toml"))).unwrap();
        assert!(config.agents.contains_key("mine") && config.agents.contains_key("claude"));
    }

    #[test]
    fn a_variant_adds_to_the_profile_that_it_extends() {
        let text = "[agents.claude]\nextends = 'claude'\nargs = ['-a']\n\
                    [agents.boxed]\nextends = 'claude'\nprogram = ['box', 'claude']\nargs = ['-b']\nenv.A = '1'";
        let boxed = &layer(&source(text), &source("")).unwrap().agents["boxed"];
        assert_eq!(boxed.resume.as_ref().unwrap()[..3], ["box", "claude", "{args}"]);
        assert!(boxed.args.ends_with(&["-a".into(), "-b".into()]) && boxed.args.len() > 2);
        assert!(boxed.reports_status && boxed.env["A"] == "1");
        let circle = source("agents.a.extends = 'b'\nagents.b.extends = 'a'");
        assert!(layer(&circle, &source("")).unwrap_err().to_string().contains("extends itself"));
    }

    #[test]
    fn the_repositorys_file_is_laid_over_the_users() {
        let user = source(
            "max_fix_rounds = 1\nenv = { A = 'user', B = 'user' }\nagents.x = { command = ['a'], args = ['b'] }",
        );
        let config = layer(&user, &source("env.B = 'repo'\nagents.x.command = ['c']")).unwrap();
        assert_eq!(
            (config.max_fix_rounds, &*config.env["A"], &*config.env["B"]),
            (1, "user", "repo")
        );
        assert_eq!(config.agents["x"], Agent { command: vec!["c".into()], ..Agent::default() });
    }
}
