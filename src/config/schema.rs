//! What a config file can say.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub base: Option<String>,
    pub agent: Option<String>,
    pub branch: String,
    pub max_running: NonZeroUsize,
    pub max_fix_rounds: u32,
    #[serde(with = "humantime_serde")]
    pub turn_timeout: Duration,
    pub prompt: Option<String>,
    pub theme: Option<String>,
    /// Draw and print with ASCII only. Read from the user's own config.
    pub ascii: Option<bool>,
    pub notify: bool,
    pub worktree: Worktree,
    pub env: BTreeMap<String, String>,
    pub agents: BTreeMap<String, Agent>,
    pub resources: BTreeMap<String, Resource>,
    pub gates: Vec<super::Gate>,
    pub landing: Landing,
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

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    /// Relative to the main checkout.
    pub root: Option<PathBuf>,
    /// Ignored paths to clone, in gitignore syntax.
    pub clone: Option<Vec<String>>,
    /// The shared harness.
    pub link: Option<Vec<String>>,
    /// Whether to keep a worktree ready for the next session.
    pub spare: bool,
    pub setup: Option<String>,
    pub on_create: Option<String>,
    pub on_remove: Option<String>,
    /// Serves the project on `$SPINNEY_PORT`.
    pub serve: Option<String>,
    /// For each of the three commands.
    #[serde(with = "humantime_serde")]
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
            on_create: None,
            on_remove: None,
            serve: None,
            timeout: default_timeout(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// The profile that this one is a variant of.
    pub extends: Option<String>,
    /// With `extends`: the words that take the place of the program, such as a wrapper.
    pub program: Option<Vec<String>>,
    pub command: Vec<String>,
    pub resume: Option<Vec<String>>,
    /// Reviews changes without being able to edit them: the prompt on stdin, the verdict on stdout.
    pub review: Option<Vec<String>>,
    /// Added to `command` and `resume`, in place of `{args}` or else after the program.
    pub args: Vec<String>,
    /// Added to `review` in the same way.
    pub review_args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Like `env`, for variables that the user has not set.
    pub default_env: BTreeMap<String, String>,
    /// The agent says when it works and waits, so nothing is typed into it before it has.
    pub reports_status: bool,
    /// A turn ends when the screen has been still this long.
    #[serde(with = "humantime_serde")]
    pub quiet: Option<Duration>,
    /// The first wait after a rate limit.
    #[serde(with = "humantime_serde")]
    pub retry_after: Option<Duration>,
    /// Typed before each message, to put aside whatever is in the agent's input.
    pub stash_key: String,
    /// For a program that takes no Enter straight after a paste.
    #[serde(with = "humantime_serde")]
    pub enter_delay: Option<Duration>,
    /// Names and contents of files that are written to the folder `{files}` at each start.
    pub files: BTreeMap<String, String>,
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
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Phrases {
    pub working: Vec<String>,
    pub idle: Vec<String>,
    pub permission: Vec<String>,
    pub question: Vec<String>,
    /// Makes a rate limit of an error that the agent reports without a message.
    pub rate_limit: Vec<String>,
    /// These two stay on the screen, so they count only for the turn in which they appear.
    pub interrupted: Vec<String>,
    pub failed: Vec<String>,
}

impl Phrases {
    pub fn all(&self) -> Vec<String> {
        let Self { working, idle, permission, question, rate_limit, interrupted, failed } = self;
        [&working[..], idle, permission, question, rate_limit, interrupted, failed].concat()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resource {
    pub slots: NonZeroU32,
    /// Programs and leading arguments that take the lock by themselves.
    pub commands: Vec<String>,
    /// Variables for a holder; `{slot}` is its slot.
    pub env: BTreeMap<String, String>,
    pub scope: Scope,
    pub postgres: Option<super::PostgresUrl>,
}

/// Who on this machine shares a resource's queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Landing {
    pub strategy: Strategy,
    /// Runs in the main checkout after a landing.
    pub on_land: Option<String>,
    /// Changes to these paths are flagged for the user.
    pub protected: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    #[default]
    Squash,
    Merge,
    Rebase,
    /// Through a pull request on GitHub.
    Pr,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Issues {
    /// Without it, `command` if there is one, or else the remote decides.
    pub source: Option<IssueSource>,
    /// A program that prints the open issues as JSON.
    pub command: Option<Vec<String>>,
    /// For `command`.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Issues with this label start by themselves.
    pub auto: Option<String>,
    /// Users who are trusted besides the repository's owner, members and collaborators.
    pub trusted: Vec<String>,
    /// The title of the GitHub project whose cards are moved.
    pub project: Option<String>,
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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IssueSource {
    Local,
    Github,
}
