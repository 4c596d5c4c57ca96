//! A session as users and scripts see it. This is the form of `show --json`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionName;
use super::texts::DraftKind;
use crate::git::{CommitId, TreeId};
use crate::glyph::{CROSS, DOWNWARD, FILLED, HALF, HOLLOW, PAUSE, PENDING, TICK, WAITING};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionView {
    pub name: SessionName,
    pub title: String,
    pub issue: Option<String>,
    pub agent: String,
    /// The one that was chosen for this session.
    #[serde(default)]
    pub model: Option<String>,
    /// The agent's, while it runs.
    pub pid: Option<u32>,
    pub state: State,
    pub reason: Option<Reason>,
    /// What the session is doing or waiting for. It may have several lines.
    pub detail: Option<String>,
    /// The tool that the agent used last, while it works.
    #[serde(default)]
    pub doing: Option<String>,
    pub branch: String,
    pub base: String,
    /// The session on whose work it builds, until that has landed.
    #[serde(default)]
    pub on: Option<SessionName>,
    pub worktree: PathBuf,
    pub tree: Option<TreeId>,
    /// The commit at which the changes start.
    pub from: Option<CommitId>,
    /// Set while it waits in the merge queue.
    pub queue: Option<super::queue::QueueView>,
    pub gates: Vec<GateView>,
    /// Where merging with the base or another session fails.
    pub conflicts: Vec<Conflict>,
    /// Files that they change too, and that merge cleanly.
    #[serde(default)]
    pub overlaps: Vec<Conflict>,
    /// What the user should look at whatever the gates say.
    #[serde(default)]
    pub flags: Vec<Flag>,
    /// What makes the passes of the current tree less than plain.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// Lines added and removed, once the changes have been read.
    pub lines: Option<(usize, usize)>,
    /// No required gate is configured, so `ready` says nothing about the work.
    pub unchecked: bool,
    /// Never reused within a repository.
    pub id: u64,
    pub port: u16,
    /// The one that the user started, until it is stopped.
    #[serde(default)]
    pub server: Option<ServerView>,
    pub fix_round: u32,
    pub max_fix_rounds: u32,
    /// The agent's last words on its work.
    pub summary: Option<String>,
    /// What it said of each turn that is part of the change, oldest first.
    #[serde(default)]
    pub summaries: Vec<String>,
    /// For a session that was started with `--plan`.
    #[serde(default)]
    pub plan: Option<PlanView>,
    /// Those that apply to this session. An issue comment is empty until somebody writes one.
    #[serde(default)]
    pub texts: BTreeMap<DraftKind, String>,
    /// Goes up whenever the agent changes a text or the plan.
    #[serde(default)]
    pub revision: u64,
    /// The file with the whole first prompt.
    #[serde(default)]
    pub prompt: Option<PathBuf>,
    /// What preparing the worktree did and left undone.
    pub notes: Vec<String>,
    /// The output of `setup`, `on_create` and `on_remove`, once one has run.
    pub setup_log: Option<PathBuf>,
    /// Messages that wait for the agent.
    pub unsent: usize,
    /// Review comments that have not been sent.
    #[serde(default)]
    pub comments: usize,
    /// Of its agent and its reviewers, where they report it.
    pub usage: Option<Usage>,
    #[serde(default)]
    pub usage_by: super::usage_by::UsageBy,
    /// When it entered its state.
    pub since: Timestamp,
    pub commit: Option<CommitId>,
    /// It was approved over its gates.
    pub forced: bool,
    /// Approving it pushes, and moves no local branch.
    #[serde(default)]
    pub lands_by_pull_request: bool,
    #[serde(default)]
    pub pull_request: Option<PullView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullView {
    pub number: u64,
    pub url: String,
    pub state: PullWord,
    /// The last commit of its branch that the worktree has.
    pub head: CommitId,
    pub has_unpushed_changes: bool,
    pub conflicts_with_base: bool,
    /// Why this and the checks are only what was last seen.
    pub outdated: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanView {
    /// Empty until the agent has written one.
    pub text: String,
    pub approved: bool,
    /// There are changes although it is not approved.
    pub has_early_changes: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateView {
    pub name: String,
    /// What it runs, if it is a command.
    #[serde(default)]
    pub command: Option<String>,
    pub required: bool,
    pub status: GateStatus,
    /// While it is stale, what it said of the last files that it ran on.
    #[serde(default)]
    pub earlier_status: Option<GateStatus>,
    pub cause: Option<Cause>,
    pub attempts: u32,
    pub tests: Option<TestCounts>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub criteria: Vec<Criterion>,
    #[serde(default)]
    pub artifacts: Vec<PathBuf>,
    /// The ignored or edited files of the worktree that a failed run lacked.
    #[serde(default)]
    pub unseen: Vec<String>,
    /// It runs when the session lands, and so is not yet in the way.
    #[serde(default)]
    pub at_landing: bool,
    /// It is a check of the pull request.
    #[serde(default)]
    pub on_github: bool,
    #[serde(default)]
    pub url: Option<String>,
    pub log: Option<PathBuf>,
    /// One line: how it failed, or the resource that it waits for.
    pub detail: Option<String>,
    /// When it began to wait or run, while it does.
    pub since: Option<Timestamp>,
    pub duration_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerView {
    pub status: ServerStatus,
    pub url: String,
    pub log: PathBuf,
    /// Why it failed.
    pub detail: Option<String>,
    /// Each server, if there are several. `url` is then the first's, and so is `log` unless
    /// another has failed.
    #[serde(default)]
    pub parts: Vec<ServerPart>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerPart {
    pub name: String,
    pub url: String,
    pub log: PathBuf,
}

impl fmt::Display for ServerView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.status)?;
        match &self.detail {
            None if !self.parts.is_empty() => {
                self.parts.iter().try_for_each(|part| write!(f, ", {} {}", part.name, part.url))
            }
            detail => write!(f, ", {}", detail.as_ref().unwrap_or(&self.url)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// `None` if no part is known.
    pub fn sum(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts.into_iter().flatten().reduce(Self::plus)
    }

    /// `$0.42`.
    pub fn cost(self) -> Option<String> {
        Some(match self.cost_usd? {
            cost if cost > 0.0 && cost < 0.005 => "<$0.01".into(),
            cost => format!("${cost:.2}"),
        })
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(|a, b| a + b),
        }
    }
}

/// `1.2M in, 8.4k out, $0.42`.
impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |tokens: u64| match tokens {
            ..1000 => tokens.to_string(),
            1000..999_950 => format!("{:.1}k", tokens as f64 / 1e3),
            _ => format!("{:.1}M", tokens as f64 / 1e6),
        };
        write!(f, "{} in, {} out", short(self.input_tokens), short(self.output_tokens))?;
        self.cost().map_or(Ok(()), |cost| write!(f, ", {cost}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub path: String,
    pub line: Option<u32>,
    pub message: String,
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.failed {
            0 => f.write_str(&crate::text::count(self.passed as usize, "test"))?,
            failed => write!(f, "{failed} of {} failing", failed.saturating_add(self.passed))?,
        }
        if self.skipped > 0 { write!(f, ", {} skipped", self.skipped) } else { Ok(()) }
    }
}

impl Criterion {
    pub fn status(&self) -> GateStatus {
        if self.met { GateStatus::Passed } else { GateStatus::Failed }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            _ if self.path.is_empty() => f.write_str(&self.message),
            Some(line) => write!(f, "{}:{line}: {}", self.path, self.message),
            None => write!(f, "{}: {}", self.path, self.message),
        }
    }
}

/// A reviewer's answer to one acceptance criterion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Criterion {
    pub text: String,
    pub met: bool,
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagKind,
    pub path: String,
    /// Such as "lockfile" or "2 tests deleted".
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlagKind {
    Protected,
    /// The checks themselves changed.
    Weakened,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// A session, or the base branch.
    pub with: String,
    pub files: Vec<String>,
}

impl SessionView {
    /// Its agent, and the model that was chosen for it.
    pub fn describe_agent(&self) -> String {
        let model = self.model.as_ref().map(|model| format!(", model {model}"));
        format!("{}{}", self.agent, model.unwrap_or_default())
    }

    /// Its branch, and what that starts from.
    pub fn describe_branch(&self) -> String {
        let on = self.on.as_ref().map(|parent| format!(", on the work of {parent}"));
        format!("{}, from {}{}", self.branch, self.base, on.unwrap_or_default())
    }

    /// What a `sync` that has just ended came to.
    pub fn sync_report(&self) -> String {
        let Self { name, base, .. } = self;
        let is_handed_over = self.state == State::Working || self.reason == Some(Reason::Conflict);
        match self.conflicts.iter().find(|other| other.with == *base && is_handed_over) {
            Some(conflict) if self.state == State::Working => {
                format!("{name} conflicts with {conflict}; its agent resolves that")
            }
            Some(conflict) => {
                format!("{name} conflicts with {conflict}; resuming hands that to its agent")
            }
            None => format!("{name} is up to date with {base}"),
        }
    }
}

/// `main in a.rs, b.rs`.
impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.with, crate::text::listed(&self.files))
    }
}

/// An enum whose public words are written once, for JSON, the command line and the screen.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name { $(#[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.word())
            }
        }
    };
}

words!(State {
    Queued = "queued",
    Preparing = "preparing",
    Working = "working",
    Checking = "checking",
    Ready = "ready",
    Answered = "answered",
    NeedsYou = "needs-you",
    Landing = "landing",
    Paused = "paused",
    Landed = "landed",
    Discarded = "discarded",
});

words!(Reason {
    Permission = "permission",
    Question = "question",
    Plan = "plan",
    NoChanges = "no-changes",
    GatesFailed = "gates-failed",
    NeedsHuman = "needs-human",
    FilesChanging = "files-changing",
    Conflict = "conflict",
    Blocked = "blocked",
    Stalled = "stalled",
    AgentFailed = "agent-failed",
    SetupFailed = "setup-failed",
});

words!(GateStatus {
    Pending = "pending",
    Waiting = "waiting",
    Running = "running",
    Passed = "passed",
    Failed = "failed",
    NeedsHuman = "needs-human",
    Stale = "stale",
    Skipped = "skipped",
});

words!(ServerStatus { Starting = "starting", Up = "up",  Failed = "failed" });

words!(PullWord { Draft = "draft", Open = "open", Merged = "merged", Closed = "closed" });

words!(Cause { Code = "code", Timeout = "timeout", Infra = "infra", Base = "base" });

impl State {
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Landed | Self::Discarded)
    }

    /// Whether it counts toward `max_running`.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Preparing | Self::Working | Self::Checking)
    }
}

impl GateStatus {
    pub fn lets_through(self) -> bool {
        matches!(self, Self::Passed | Self::Skipped)
    }

    pub fn glyph(self) -> char {
        match self {
            Self::Pending => PENDING.char(),
            Self::Waiting => WAITING.char(),
            Self::Running => FILLED.char(),
            Self::Passed => TICK.char(),
            Self::Failed => CROSS.char(),
            Self::NeedsHuman => '!',
            Self::Stale => '~',
            Self::Skipped => '-',
        }
    }
}

impl GateView {
    /// A sentence on the files that it did not see, if there are any.
    pub fn unseen_notice(&self) -> Option<String> {
        (!self.unseen.is_empty()).then(|| {
            format!(
                "{} ran on a clean checkout, without these ignored files or edits to dependencies: {}",
                self.name,
                crate::text::listed(&self.unseen)
            )
        })
    }

    /// Whether it keeps the session from landing.
    pub fn blocks(&self) -> bool {
        self.required
            && !self.at_landing
            // It cannot pass before the push.
            && (!self.on_github || self.status == GateStatus::Failed)
            && !self.status.lets_through()
    }
}

impl SessionView {
    /// The one word for a list: the reason if it needs the user, and never a bare `ready` for
    /// work that nothing checked.
    pub fn word(&self) -> &'static str {
        match (self.state, self.reason) {
            (_, Some(reason)) => reason.word(),
            (State::Ready, _) if self.unchecked => "unchecked",
            (state, _) => state.word(),
        }
    }

    pub fn glyph(&self) -> char {
        match self.state {
            State::Queued => PENDING.char(),
            State::Preparing => WAITING.char(),
            State::Working => FILLED.char(),
            State::Checking => HALF.char(),
            State::Ready if self.unchecked => HOLLOW.char(),
            State::Ready | State::Answered | State::Landed => TICK.char(),
            State::NeedsYou => '!',
            State::Landing => DOWNWARD.char(),
            State::Paused => PAUSE.char(),
            State::Discarded => '-',
        }
    }

    /// Its worktree is being made, or its agent is being started.
    pub fn is_starting(&self) -> bool {
        // With a detail, it waits for something else.
        let is_launching =
            self.state == State::Working && self.pid.is_none() && self.detail.is_none();
        self.state == State::Preparing || is_launching
    }

    /// What the agent said of each turn that is part of the change, oldest first.
    pub fn summaries_of_change(&self) -> &[String] {
        // Sessions of earlier releases have only the last one.
        if self.summaries.is_empty() { self.summary.as_slice() } else { &self.summaries }
    }

    /// Its agent has handed in work or a plan, so a reply is a rejection.
    pub fn is_sent_back_by_reply(&self) -> bool {
        self.state == State::Ready
            || matches!(self.reason, Some(Reason::GatesFailed | Reason::Plan))
    }

    /// Its agent may have a dialog open, behind which a message waits.
    pub fn is_in_dialog(&self) -> bool {
        matches!(self.reason, Some(Reason::Permission | Reason::Question))
    }

    pub fn is_planning(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| !plan.approved)
    }

    /// The texts other than the commit message that are not blank.
    pub fn further_texts(&self) -> impl Iterator<Item = (DraftKind, &str)> {
        let texts = self.texts.iter().map(|(kind, text)| (*kind, text.trim()));
        texts.filter(|(kind, text)| *kind != DraftKind::CommitMessage && !text.is_empty())
    }

    /// Why it is not approved along with others, as the end of a sentence about it.
    pub fn why_approved_alone(&self) -> Option<&'static str> {
        let reasons = [
            (self.unchecked, "is unchecked"),
            (!self.flags.is_empty(), "has flags"),
            (self.comments > 0, "has unsent comments"),
        ];
        reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
    }

    /// Whether `resume --all` would take it up.
    pub fn was_cut_short(&self) -> bool {
        self.state == State::Paused || self.reason == Some(Reason::AgentFailed)
    }
}
