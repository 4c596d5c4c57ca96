//! Repositories whose agent is a real program, with a throw-away home and a scripted model.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::model::{Model, Step, shell};
use super::terminal::Terminal;
use super::{Repo, write};

/// Names the folder of the programs under test. `PATH` may have ones that are logged in.
const FOLDER_VARIABLE: &str = "SPINNEY_TEST_AGENTS";

impl Repo {
    /// Puts the tested copy of an agent first on the test's `PATH`.
    fn provide_agent(&self, program: &str) {
        let folder = std::env::var_os(FOLDER_VARIABLE)
            .unwrap_or_else(|| panic!("set {FOLDER_VARIABLE} to the folder that has {program}"));
        let found = Path::new(&folder).join(program).canonicalize();
        let found = found.unwrap_or_else(|_| panic!("{FOLDER_VARIABLE} has no {program}"));
        std::os::unix::fs::symlink(found, self.root.join("bin").join(program)).unwrap();
        if !self.root.join("bin/node").exists() {
            self.provide("node");
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Claude,
    Codex,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// A call of the shell tool for which the agent asks the user.
    pub fn asking_to_run(self, command: &str) -> Step {
        match self {
            Self::Claude => shell(command),
            Self::Codex => Step::Call(
                "exec_command".into(),
                json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"}),
            ),
        }
    }
}

/// A repository for one real agent. Its default profile `tested` is the built-in one, less Codex's
/// question about hooks and Claude Code's auto mode, which needs a real server. Commands that start
/// with `touch` or `spinney` run without a question.
pub struct RealAgent {
    // First, so that the agents stop before their model does.
    repo: Repo,
    pub model: Model,
    pub program: Program,
}

impl RealAgent {
    /// `tables` is added to `spinney.toml`, right after the keys of `tested`.
    pub fn new(program: Program, tables: &str) -> Self {
        let agent = Self { repo: Repo::new(), model: Model::start(), program };
        agent.provide_agent(program.name());
        agent.write_settings(&agent.main);
        agent.configure(&format!("agent = 'tested'\n{}\n{tables}", agent.profiles()));
        agent
    }

    fn profiles(&self) -> String {
        let (name, url) = (self.program.name(), self.model.url());
        let (env, args) = match self.program {
            Program::Claude => (
                format!(
                    "ANTHROPIC_BASE_URL = '{url}'\nANTHROPIC_AUTH_TOKEN = 'dummy'\n\
                     CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = '1'\nCLAUDE_CODE_MAX_RETRIES = '0'\n\
                     DISABLE_AUTOUPDATER = '1'\nDISABLE_TELEMETRY = '1'"
                ),
                "'--permission-mode', 'manual'",
            ),
            Program::Codex => ("MOCK_KEY = 'dummy'".into(), "'--dangerously-bypass-hook-trust'"),
        };
        // The model refuses to be a proxy, so nothing that honours one leaves the machine.
        format!(
            "[agents.{name}]\nextends = '{name}'\n\
             [agents.{name}.env]\nSHELL = '/bin/bash'\nHTTPS_PROXY = '{url}'\nNO_PROXY = '127.0.0.1'\n{env}\n\
             [agents.tested]\nextends = '{name}'\nargs = [{args}]"
        )
    }

    /// The file in which the user keeps the agent's settings.
    pub fn settings_file(&self) -> PathBuf {
        self.root.join(match self.program {
            Program::Claude => "home/.claude/settings.json",
            Program::Codex => "home/.codex/config.toml",
        })
    }

    /// Writes the settings of a user who has trusted only this folder.
    pub fn write_settings(&self, trusted: &Path) {
        let trusted = trusted.to_str().unwrap();
        let settings = match self.program {
            Program::Claude => {
                let projects = json!({trusted: {"hasTrustDialogAccepted": true}});
                let state = json!({"hasCompletedOnboarding": true, "projects": projects});
                write(&self.root.join("home/.claude.json"), &state.to_string());
                let allow = ["Bash(touch *)", "Bash(spinney *)"];
                json!({"permissions": {"allow": allow}}).to_string()
            }
            Program::Codex => format!(
                r#"model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
[sandbox_workspace_write]
# The test's folders are in there, and must be as closed as a user's.
exclude_slash_tmp = true
[projects."{trusted}"]
trust_level = "trusted"
[model_providers.mock]
name = "mock"
base_url = "{}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#,
                self.model.url()
            ),
        };
        write(&self.settings_file(), &settings);
    }

    /// Starts a session whose prompt is `Add NAME` and whose model takes these steps.
    #[track_caller]
    pub fn begin(&self, name: &str, steps: impl IntoIterator<Item = Step>) {
        self.model.script(steps);
        self.ok(&["new", "--name", name, "--prompt", &format!("Add {name}")]);
    }

    pub fn attach(&self, name: &str) -> Terminal {
        Terminal::spawn(&self.spinney(&["attach", name]), 120, 40)
    }
}

impl Deref for RealAgent {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.repo
    }
}

impl Drop for RealAgent {
    /// What the panes show is the first thing to know about a failure.
    fn drop(&mut self) {
        let output = |args: &[&str]| self.spinney(args).output().map(|output| output.stdout);
        if std::thread::panicking() {
            let worktrees = self.root.join("shop.worktrees").read_dir().into_iter().flatten();
            for name in worktrees.flatten().filter_map(|entry| entry.file_name().into_string().ok())
            {
                for command in ["show", "screen"] {
                    let text = output(&[command, &name]).unwrap_or_default();
                    eprintln!("{}", String::from_utf8_lossy(&text));
                }
            }
        }
    }
}
