//! What was found in a project, and the config file that says it.

use anyhow::Result;

use super::checkout::Checkout;
use super::compose::{self, Container};
use crate::process::Env;
use crate::{shell, text};

/// What one ecosystem contributes.
#[derive(Default)]
pub struct Part {
    /// The ecosystem's tool, such as `pnpm`. It distinguishes gates that would have the same name.
    pub tool: &'static str,
    /// Where its commands run, if not on this machine.
    pub container: Option<Container>,
    pub setup: Option<String>,
    pub serve: Option<String>,
    pub checks: Vec<Check>,
    /// What its commands create. Git must ignore these, or they count as a session's changes.
    pub output: Vec<&'static str>,
    /// Programs that its scripts start.
    pub needs: Vec<String>,
    pub uses_database: bool,
    pub notes: Vec<String>,
}

pub struct Check {
    pub name: &'static str,
    pub run: String,
    /// For a test gate, the command as an agent would type it. That command takes the database's
    /// lock.
    pub typed: Option<String>,
}

impl Part {
    pub fn check(&mut self, name: &'static str, run: impl Into<String>) {
        self.checks.push(Check { name, run: run.into(), typed: None });
    }

    pub fn test(&mut self, run: impl Into<String>, typed: impl Into<String>) {
        self.checks.push(Check { name: "test", run: run.into(), typed: Some(typed.into()) });
    }

    pub fn has(&self, name: &str) -> bool {
        self.checks.iter().any(|check| check.name == name)
    }

    fn placed(&self, command: &str) -> String {
        self.container.as_ref().map_or(command.into(), |container| container.run(command))
    }
}

#[derive(Default)]
pub struct ConfigDraft {
    pub parts: Vec<Part>,
    /// Services of the Compose file.
    pub databases: Vec<String>,
    /// The project's repository on GitHub, as `owner/name`.
    pub github: Option<String>,
}

impl ConfigDraft {
    pub fn checks(&self) -> impl Iterator<Item = (&Part, &Check)> {
        self.parts.iter().flat_map(|part| part.checks.iter().map(move |check| (part, check)))
    }

    pub fn has_database(&self) -> bool {
        !self.databases.is_empty() || self.parts.iter().any(|part| part.uses_database)
    }

    pub fn render(&self) -> String {
        let head = "# Settings for spinney. After an edit, run `spinney trust`.\n".to_owned();
        let landing = self.github.as_ref().map(|repository| {
            format!(
                "[landing]\n# Approving opens a pull request on {}. \"squash\" lands locally.\n\
                 strategy = \"pr\"\n",
                text::one_line(repository)
            )
        });
        let sections = [Some(head), self.worktree(), self.database(), Some(self.gates()), landing];
        sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    fn worktree(&self) -> Option<String> {
        let mut lines = String::new();
        if let Some(container) = self.parts.iter().find_map(|part| part.container.as_ref()) {
            lines += &format!(
                "# Inside the folder that the service `{}` mounts, so that it sees each session.\n\
                 root = \".worktrees\"\n",
                text::one_line(&container.service)
            );
        }
        let setup = |part: &Part| Some(part.placed(part.setup.as_ref()?));
        let setups: Vec<_> = self.parts.iter().filter_map(setup).collect();
        if !setups.is_empty() {
            lines += "# Installs the dependencies. It runs again only when a lockfile or manifest changes.\n";
            lines += &setting("setup", setups.join(" && "));
        }
        // A container does not publish a session's port.
        let mut on_host = self.parts.iter().take_while(|part| part.container.is_none());
        if let Some(serve) = on_host.find_map(|part| part.serve.clone()) {
            lines += "# For trying a session in your browser.\n";
            lines += &setting("serve", serve);
        }
        (!lines.is_empty()).then(|| format!("[worktree]\n{lines}"))
    }

    fn database(&self) -> Option<String> {
        let typed = |(part, check): (&Part, &Check)| {
            let prefix = if part.container.is_some() { "docker compose exec * " } else { "" };
            Some(format!("{prefix}{}", check.typed.as_ref()?))
        };
        let commands = setting("commands", self.checks().filter_map(typed).collect::<Vec<_>>());
        self.has_database().then(|| {
            format!("# Sessions share one database, so these commands take turns.\n[resources.db]\n{commands}")
        })
    }

    fn gates(&self) -> String {
        let mut checks: Vec<_> = self.checks().collect();
        if checks.is_empty() {
            return "# No tests were found. A gate is a command that must pass before work is ready:\n\
                    # [[gates]]\n# name = \"test\"\n# run = \"./run-tests\"\n"
                .into();
        }
        // Quick checks come first.
        checks.sort_by_key(|(_, check)| check.typed.is_some());
        let gate = |(part, check): &(&Part, &Check)| {
            let is_shared = checks.iter().filter(|other| other.1.name == check.name).count() > 1;
            let name =
                if is_shared { format!("{}-{}", part.tool, check.name) } else { check.name.into() };
            let mut lines = format!("[[gates]]\n{}", setting("name", name));
            lines += &setting("run", part.placed(&check.run));
            if check.typed.is_some() && self.has_database() {
                lines += &setting("locks", vec!["db"]);
            }
            if part.container.is_some() {
                lines += &setting("infra", compose::NOT_UP.to_vec());
            }
            lines
        };
        let gates: Vec<_> = checks.iter().map(gate).collect();
        format!("# Each gate must pass before work is ready for you.\n{}", gates.join("\n"))
    }

    pub fn notes(&self, checkout: &Checkout, env: &Env) -> Result<Vec<String>> {
        let mut notes: Vec<_> = self.parts.iter().flat_map(|part| part.notes.clone()).collect();
        if self.checks().next().is_none() {
            notes.push("No tests were found, so work is `unchecked` until you add a gate.".into());
        }
        let mut unignored = Vec::new();
        for path in self.parts.iter().flat_map(|part| &part.output) {
            if !checkout.tracks(path) && !checkout.ignores(path)? {
                unignored.push(*path);
            }
        }
        if !unignored.is_empty() {
            let paths = unignored.join(", ");
            notes.push(format!(
                "Add to .gitignore and commit, or sessions count it as a change: {paths}"
            ));
        }
        let containers = self.parts.iter().filter_map(|part| part.container.as_ref());
        let services = containers.map(|it| &it.service).chain(&self.databases);
        let services: Vec<_> = services.map(String::as_str).collect();
        if !services.is_empty() {
            let services = services.join(" ");
            notes.push(format!(
                "Tests need `docker compose up -d {services}`, run in this checkout."
            ));
        }
        let missing = self.missing_programs(checkout, env);
        if !missing.is_empty() {
            notes.push(format!("Needed, but not on your PATH: {}", missing.join(", ")));
        }
        Ok(notes.iter().map(|note| text::one_line(note)).collect())
    }

    fn missing_programs(&self, checkout: &Checkout, env: &Env) -> Vec<String> {
        let setups = self.parts.iter().filter_map(|part| Some((part, part.setup.as_ref()?)));
        let commands = setups.chain(self.checks().map(|(part, check)| (part, &check.run)));
        let calls = commands.flat_map(|(part, command)| shell::calls(&part.placed(command)));
        let mut programs: Vec<_> = calls.filter_map(|call| call.words.into_iter().next()).collect();
        programs.extend(self.github.as_ref().map(|_| "gh".to_owned()));
        programs.extend(self.parts.iter().flat_map(|part| part.needs.clone()));
        programs.sort();
        programs.dedup();
        programs.retain(|name| {
            name != "cd" && !name.contains('/') && env.find_program(name, checkout.path).is_none()
        });
        programs
    }
}

fn setting(key: &str, value: impl Into<toml::Value>) -> String {
    format!("{key} = {}\n", value.into())
}
