//! What became of the sessions since some time. This is the form of `digest --json`, and has the
//! words that the command line and the terminal UI share.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::phase::{End, Phase};
use super::usage_by::UsageBy;
use super::view::{Reason, State, Usage};
use super::{Session, SessionName};
use crate::git::CommitId;
use crate::text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Those whose state has changed since then, and all that wait for the user.
    pub sessions: Vec<Item>,
    pub total: Total,
}

/// A session in a digest. Its commits and figures are those of its whole life.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub name: SessionName,
    pub title: String,
    pub issue: Option<String>,
    pub outcome: Outcome,
    pub state: State,
    pub reason: Option<Reason>,
    /// Why it needs the user.
    pub detail: Option<String>,
    /// When it entered its state.
    pub since: Timestamp,
    /// One for each landing that was not undone.
    pub commits: Vec<CommitId>,
    /// From its start until it finished, or until now.
    pub took_seconds: u64,
    /// The part of that in which it was ready or needed the user.
    pub waited_seconds: u64,
    /// Those seconds by `ready` or the reason.
    pub waited_for: BTreeMap<String, u64>,
    /// Of its agent and its reviewers.
    pub usage: Option<Usage>,
    pub usage_by: UsageBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Landed,
    Failed,
    Waiting,
    Answered,
    Discarded,
    Unfinished,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Total {
    /// Only those that occur.
    pub outcomes: BTreeMap<Outcome, usize>,
    pub waited_seconds: u64,
    pub usage: Option<Usage>,
    /// The sessions whose agents have reported no cost, which the total therefore lacks.
    pub without_cost: usize,
}

/// A session's entry into a state.
pub struct Change {
    pub time: Timestamp,
    pub state: State,
    pub reason: Option<Reason>,
}

impl Digest {
    /// How far back one goes unless the user says otherwise.
    pub const USUAL_PERIOD: &str = "12h";

    pub fn new(since: Timestamp, until: Timestamp, mut sessions: Vec<Item>) -> Self {
        sessions.sort_by_key(Item::order);
        Self { since, until, total: Total::of(&sessions), sessions }
    }

    /// The start of a period that ends now.
    pub fn start_of(period: Duration) -> Timestamp {
        let start = Timestamp::now().checked_sub(period).ok();
        start.unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH)
    }
}

impl Item {
    /// `None` if the session has neither changed `since` then nor waits for the user.
    pub fn of(
        session: &Session,
        changes: &[Change],
        since: Timestamp,
        now: Timestamp,
    ) -> Option<Self> {
        let (state, reason, landings) =
            (session.state(), session.reason(), &session.landing.landings);
        if !waits(state) && changes.iter().all(|change| change.time < since) {
            return None;
        }
        let outcome = match state {
            _ if reason.is_some_and(is_failure) => Outcome::Failed,
            _ if waits(state) => Outcome::Waiting,
            State::Landed => Outcome::Landed,
            _ if landings.iter().any(|landing| landing.time >= since) => Outcome::Landed,
            State::Answered => Outcome::Answered,
            State::Discarded => Outcome::Discarded,
            _ => Outcome::Unfinished,
        };
        let mut commits: Vec<_> = landings.iter().map(|landing| landing.commit.clone()).collect();
        let mut detail = None;
        match session.phase() {
            // An older release kept no list of landings.
            Phase::Closed(End::Landed { commit, .. }) if commits.is_empty() => {
                commits.push(commit.clone())
            }
            Phase::NeedsYou { detail: why, .. } => detail = Some(why.clone()),
            _ => {}
        }
        let (mut took, mut waited) = (Duration::ZERO, BTreeMap::<_, Duration>::new());
        let ends = changes.iter().skip(1).map(|next| next.time).chain([now]);
        let is_under_way = |state: State| !state.is_finished() && state != State::Answered;
        for (change, end) in changes.iter().zip(ends).filter(|(it, _)| is_under_way(it.state)) {
            // The clock may have been set back.
            let lasted = Duration::try_from(end.duration_since(change.time)).unwrap_or_default();
            took += lasted;
            if waits(change.state) {
                *waited.entry(word(change.state, change.reason)).or_default() += lasted;
            }
        }
        let waited_for: BTreeMap<_, _> =
            waited.into_iter().map(|(why, time)| (why.to_owned(), time.as_secs())).collect();
        Some(Self {
            name: session.spec.name.clone(),
            title: session.spec.title.clone(),
            issue: session.spec.issue.clone(),
            outcome,
            state,
            reason,
            detail,
            since: session.since(),
            commits,
            took_seconds: took.as_secs(),
            waited_seconds: waited_for.values().sum(),
            waited_for,
            usage: session.usage().total(),
            usage_by: session.usage(),
        })
    }

    /// Sorts by outcome, and then by time.
    pub fn order(&self) -> (Outcome, Timestamp) {
        (self.outcome, self.since)
    }

    /// Its state, and the first line of why. `None` if its outcome says all.
    pub fn status(&self) -> Option<String> {
        let word = word(self.state, self.reason);
        match &self.detail {
            Some(detail) => Some(format!("{word}: {}", text::title(detail))),
            None => (word != self.outcome.word()).then(|| word.to_owned()),
        }
    }

    /// Its commits, times and cost, each as a few words.
    pub fn facts(&self) -> Vec<String> {
        let commits: Vec<_> = self.commits.iter().map(CommitId::short).collect();
        let landed = if self.outcome == Outcome::Landed { "" } else { "landed " };
        let longest_wait = self.waited_for.iter().max_by_key(|(_, seconds)| **seconds);
        let waited = longest_wait.filter(|_| self.waited_seconds > 0).map(|(why, seconds)| {
            let (part, all) = (rounded(*seconds), rounded(self.waited_seconds));
            match part == all {
                true => format!("waited {all} ({why})"),
                false => format!("waited {all} ({part} {why})"),
            }
        });
        let facts = [
            (!commits.is_empty()).then(|| format!("{landed}{}", commits.join(" "))),
            Some(format!("took {}", rounded(self.took_seconds))),
            waited,
            self.usage.and_then(|usage| match self.usage_by.has_agents_cost() {
                true => usage.cost(),
                false if usage.cost_usd.is_some() => Some(format!("{usage} for reviews")),
                false => Some(usage.to_string()),
            }),
        ];
        facts.into_iter().flatten().collect()
    }
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Landed => "landed",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Answered => "answered",
            Self::Discarded => "discarded",
            Self::Unfinished => "unfinished",
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Landed => "Landed",
            Self::Failed => "Failed",
            Self::Waiting => "Waiting for you",
            Self::Answered => "Answered",
            Self::Discarded => "Discarded",
            Self::Unfinished => "Unfinished",
        }
    }
}

impl Total {
    pub fn of<'a>(items: impl IntoIterator<Item = &'a Item>) -> Self {
        let mut total = Self::default();
        for item in items {
            *total.outcomes.entry(item.outcome).or_default() += 1;
            total.waited_seconds += item.waited_seconds;
            total.usage = Usage::sum([total.usage, item.usage]);
            total.without_cost += usize::from(!item.usage_by.has_agents_cost());
        }
        total
    }

    /// `2 landed, 1 failed`.
    pub fn counts(&self) -> String {
        let counts = self.outcomes.iter().map(|(it, count)| format!("{count} {}", it.word()));
        counts.collect::<Vec<_>>().join(", ")
    }

    /// The lines that open a digest.
    pub fn summary(&self, since: Timestamp, zone: &TimeZone) -> Vec<String> {
        let since = local_time(since, zone);
        if self.outcomes.is_empty() {
            return vec![format!("Nothing has happened since {since}, and nothing waits for you.")];
        }
        let used = self.usage.map(|usage| match self.without_cost {
            count @ 1.. if usage.cost_usd.is_some() => {
                format!("; {usage} (no cost from {})", text::count(count, "agent"))
            }
            _ => format!("; {usage}"),
        });
        vec![
            format!("Since {since}: {}", self.counts()),
            format!("Total: waited {}{}", rounded(self.waited_seconds), used.unwrap_or_default()),
        ]
    }
}

/// `Jan 05 09:12`.
pub fn local_time(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%b %d %H:%M").to_string()
}

fn waits(state: State) -> bool {
    matches!(state, State::Ready | State::NeedsYou)
}

/// Something went wrong, as against a decision that only the user can make.
fn is_failure(reason: Reason) -> bool {
    use Reason::*;
    matches!(reason, GatesFailed | FilesChanging | Conflict | Stalled | AgentFailed | SetupFailed)
}

fn word(state: State, reason: Option<Reason>) -> &'static str {
    reason.map_or(state.word(), Reason::word)
}

/// `40s`, `12m`, `2h 10m`, `3d 4h`.
fn rounded(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        3600..86400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        _ => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}
