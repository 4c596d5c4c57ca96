//! What a config file can say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for spinney: a project's `spinney.toml`, or your own `config.toml`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The branch that sessions start from and land on.
    pub base: Option<String>,
    /// The agent for new sessions. By default, the first that is installed.
    pub agent: Option<String>,
    /// The name of a session's branch, with `{name}`, `{issue}` or `{slug}`.
    pub branch: String,
    /// How many sessions may prepare, work or check before new ones queue.
    pub max_running: NonZeroUsize,
    /// How often failures go back to the agent before they come to you.
    pub max_fix_rounds: u32,
    /// A longer turn is interrupted.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub turn_timeout: Duration,
    /// Replaces the task prompt, with `{issue}`, `{title}`, `{name}` and `{task}`.
    pub prompt: Option<String>,
    /// The colours of the terminal UI.
    pub theme: Option<String>,
    /// Draw and print with ASCII only. Read from the user's own config.
    pub ascii: Option<bool>,
    /// Whether to tell you when a session needs you.
    pub notify: bool,
    /// Your own keys, by scope and action. Only in your own config.
    pub keys: super::KeyTables,
    /// How a session's worktree is made.
    pub worktree: Worktree,
    /// Variables for a session. Values may use `{name}`, `{worktree}`, `{port}`, and `{port+1}` to `{port+9}`.
    pub env: BTreeMap<String, String>,
    /// Agents' profiles, by name.
    pub agents: BTreeMap<String, Agent>,
    /// Things that sessions take turns with, such as a test database, by name.
    pub resources: BTreeMap<String, Resource>,
    /// Checks that must pass before a session is ready.
    pub gates: Vec<super::Gate>,
    /// What approving does.
    pub landing: Landing,
    /// Where issues come from.
    pub issues: Issues,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            base: None,
            agent: None,
            branch: "spinney/{name}".into(),
            max_running: const { NonZeroUsize::new(8).unwrap() },
            max_fix_rounds: 3,
            turn_timeout: Duration::from_secs(2 * 60 * 60),
            prompt: None,
            theme: None,
            ascii: None,
            notify: true,
            keys: BTreeMap::new(),
            worktree: Worktree::default(),
            env: BTreeMap::new(),
            agents: BTreeMap::new(),
            resources: BTreeMap::new(),
            gates: Vec::new(),
            landing: Landing::default(),
            issues: Issues::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// The folder for worktrees, relative to the main checkout.
    pub root: Option<PathBuf>,
    /// Ignored paths to clone, in gitignore syntax.
    pub clone: Option<Vec<String>>,
    /// Paths that every session shares with the main checkout, such as `.claude`.
    pub link: Option<Vec<String>>,
    /// Whether to keep a pool of worktrees ready for the next sessions.
    pub spare: bool,
    /// Installs dependencies. What it makes is stored, and used again while the files that it reads stay the same.
    pub setup: Option<String>,
    /// More files that `setup` reads, as patterns in gitignore syntax.
    pub setup_inputs: Vec<String>,
    /// Ignored paths that a clean checkout keeps between checks, in gitignore syntax.
    pub cache: Option<Vec<String>>,
    /// Runs once in a new worktree and once for each check, after `setup`.
    pub on_create: Option<String>,
    /// Runs once before a worktree is removed, and after each check.
    pub on_remove: Option<String>,
    /// Serves the project with one command or with several servers.
    pub serve: Option<super::Serve>,
    /// For each of `setup`, `on_create` and `on_remove`, and each git command that can run a hook or a filter.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
}

impl Default for Worktree {
    fn default() -> Self {
        Self {
            root: None,
            clone: None,
            link: None,
            spare: true,
            setup: None,
            setup_inputs: Vec::new(),
            cache: None,
            on_create: None,
            on_remove: None,
            serve: None,
            timeout: default_timeout(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// The profile that this one is a variant of.
    pub extends: Option<String>,
    /// With `extends`: the words that take the place of the program, such as a wrapper.
    pub program: Option<Vec<String>>,
    /// The program and its arguments, with `{prompt}` or `{prompt_file}`.
    pub command: Vec<String>,
    /// Like `command`, to continue `{conversation}`.
    pub resume: Option<Vec<String>>,
    /// Reviews changes without being able to edit them: the prompt on stdin, the verdict on stdout.
    pub review: Option<Vec<String>>,
    /// Added to `command` and `resume`, in place of `{args}` or else after the program.
    pub args: Vec<String>,
    /// Added to `review` in the same way.
    pub review_args: Vec<String>,
    /// Added to `args` when a session has a `{model}` of its own.
    pub model_args: Vec<String>,
    /// Added to `command` for each attached image, with `{file}`.
    pub image_args: Vec<String>,
    /// The agent attaches a file that a prompt names as `@"PATH"`.
    pub takes_mentions: bool,
    /// Variables for the agent.
    pub env: BTreeMap<String, String>,
    /// Like `env`, for variables that the user has not set.
    pub default_env: BTreeMap<String, String>,
    /// The agent says when it works and waits, so nothing is typed into it before it has.
    pub reports_status: bool,
    /// A turn ends when the screen has been still this long.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub quiet: Option<Duration>,
    /// The first wait after a rate limit.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub retry_after: Option<Duration>,
    /// Typed before each message, to put aside whatever is in the agent's input.
    pub stash_key: String,
    /// For a program that takes no Enter straight after a paste.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub enter_delay: Option<Duration>,
    /// Names and contents of files that are written to the folder `{files}` at each start.
    pub files: BTreeMap<String, String>,
    /// Texts on the screen or in the title that show what the agent is doing.
    pub screen: Phrases,
}

impl Agent {
    /// `resume` takes no prompt, so one is typed once the screen is idle and `quiet`.
    pub fn is_typed_to_on_resume(&self) -> bool {
        let takes_none = |resume: &Vec<String>| !resume.iter().any(|word| word.contains("{prompt"));
        self.quiet.is_some()
            && !self.screen.idle.is_empty()
            && self.resume.as_ref().is_some_and(takes_none)
    }
}

/// Texts on the screen or in the title that show what an agent is doing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Phrases {
    /// Shown during a turn.
    pub working: Vec<String>,
    /// Shown while it waits for a message.
    pub idle: Vec<String>,
    /// Shown while it asks for permission.
    pub permission: Vec<String>,
    /// Shown while it asks a question.
    pub question: Vec<String>,
    /// Makes a rate limit of an error that the agent reports without a message.
    pub rate_limit: Vec<String>,
    /// Shown after an interrupt. It counts only for the turn in which it appears.
    pub interrupted: Vec<String>,
    /// Shown after an error. It counts only for the turn in which it appears.
    pub failed: Vec<String>,
}

impl Phrases {
    pub fn all(&self) -> Vec<String> {
        let Self { working, idle, permission, question, rate_limit, interrupted, failed } = self;
        [&working[..], idle, permission, question, rate_limit, interrupted, failed].concat()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resource {
    /// How many may hold it at once.
    pub slots: NonZeroU32,
    /// Programs and leading arguments that take the lock by themselves.
    pub commands: Vec<String>,
    /// Variables for a holder; `{slot}` is its slot.
    pub env: BTreeMap<String, String>,
    /// Who on this machine shares its queue.
    pub scope: Scope,
    /// A PostgreSQL URL at which to hold an advisory lock too, for teammates and CI.
    #[schemars(with = "Option<String>")]
    pub postgres: Option<super::PostgresUrl>,
}

/// Who on this machine shares a resource's queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Repository,
    Machine,
}

impl Default for Resource {
    fn default() -> Self {
        Self {
            slots: NonZeroU32::MIN,
            commands: Vec::new(),
            env: BTreeMap::new(),
            scope: Scope::Repository,
            postgres: None,
        }
    }
}

pub(super) fn default_timeout() -> Duration {
    Duration::from_secs(30 * 60)
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Landing {
    /// How approved changes reach the base branch.
    pub strategy: Strategy,
    /// Runs in the main checkout after a landing.
    pub on_land: Option<String>,
    /// Changes to these paths are flagged for the user.
    pub protected: Vec<String>,
    /// The most approved changes that are checked together. With 1, each commit is checked.
    pub batch: NonZeroUsize,
}

impl Default for Landing {
    fn default() -> Self {
        let batch = const { NonZeroUsize::new(20).unwrap() };
        Self { strategy: Strategy::default(), on_land: None, protected: Vec::new(), batch }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Squash,
    Merge,
    Rebase,
    /// Through a pull request on GitHub.
    Pr,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Issues {
    /// By default `command` if there is one, or else the remote decides.
    pub source: Option<IssueSource>,
    /// A program that prints the open issues as JSON.
    pub command: Option<Vec<String>>,
    /// How long `command` may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// Issues with this label start by themselves.
    pub auto: Option<String>,
    /// Users who are trusted besides the repository's owner, members and collaborators.
    pub trusted: Vec<String>,
    /// The title of the GitHub project whose cards are moved.
    pub project: Option<String>,
    /// The label on GitHub for an issue that has a session.
    pub claim_label: String,
}

impl Default for Issues {
    fn default() -> Self {
        Self {
            source: None,
            command: None,
            timeout: Duration::from_secs(60),
            auto: None,
            trusted: Vec::new(),
            project: None,
            claim_label: "in-progress".into(),
        }
    }
}

impl Issues {
    /// Whether `trusted` names `user`.
    pub fn trusts(&self, user: &str) -> bool {
        self.trusted.iter().any(|name| name.trim_start_matches('@').eq_ignore_ascii_case(user))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IssueSource {
    Local,
    Github,
}
