//! What happens when time passes: stalled turns, silent agents, retries, files that settle.
//!
//! Times are on the daemon's own clock, which neither jumps nor runs while the machine sleeps.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::agent::Message;
use super::event::Rules;
use super::phase::{Next, Phase};
use super::signals::Activity;
use super::view::Reason;
use super::{GO_ON, Session};

/// An agent that reports its status takes up a prompt well within this.
const SILENCE: Duration = Duration::from_secs(20);
/// The same for a command of the agent's own, such as `/clear`, which starts no turn.
const SILENCE_AFTER_COMMAND: Duration = Duration::from_secs(1);
/// Files that changed after the turn ended must be still this long before they are checked.
const SETTLE: Duration = Duration::from_millis(1500);
/// Files that have not settled after this long come to the user.
const LONGEST_SETTLING: Duration = Duration::from_secs(10);
/// A command that the agent left behind gets this long to finish before its own gate minds.
const OWN_LOCK: Duration = Duration::from_secs(5);
/// An agent gets this long to take up what the user sent, before a message may follow it.
const AFTER_USER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(30 * 60);
/// With the defaults these span six hours, which outlasts a five-hour usage window.
const MOST_RETRIES: u32 = 17;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alarms {
    /// The work in this turn before `working_since`. Time in dialogs is the user's.
    worked: Duration,
    working_since: Option<Duration>,
    stall: Option<Duration>,
    silence: Option<Duration>,
    retry: Option<Duration>,
    settle: Option<Duration>,
    /// When `settle` was first set, however often it has been put off since.
    settling_since: Duration,
    own_lock: Option<Duration>,
    after_user: Option<Duration>,
    /// A checkpoint that failed is tried again.
    pub(super) checkpoint: Option<Duration>,
}

pub fn is_rate_limit(error: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"(?i-u)rate[ _]limit|usage limit|hit your [ -~]{0,20}limit|too many requests|overloaded|\b(429|529)\b";
        crate::text::regex(words)
    });
    WORDS.is_match(error)
}

impl Session {
    /// When it next wants [`super::event::Event::Reconsider`].
    pub fn next_alarm(&self) -> Option<Duration> {
        let Alarms { stall, silence, retry, settle, own_lock, after_user, checkpoint, .. } =
            self.live.alarms;
        let outage = self.live.outage.as_ref().and_then(|outage| outage.retry_at);
        let churn = self.live.churn.held_until();
        [stall, silence, retry, settle, own_lock, after_user, checkpoint, outage, churn]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn is_settling(&self) -> bool {
        self.live.alarms.settle.is_some() && !self.checks.is_requested()
    }

    pub(super) fn never_settles(&self, rules: &Rules) -> bool {
        self.is_settling() && rules.clock >= self.live.alarms.settling_since + LONGEST_SETTLING
    }

    pub(super) fn let_files_settle(&mut self, rules: &Rules) {
        if self.live.alarms.settle.replace(rules.clock + SETTLE).is_none() {
            self.live.alarms.settling_since = rules.clock;
        }
    }

    pub(super) fn let_user_go_first(&mut self, rules: &Rules) {
        self.live.alarms.after_user = Some(rules.clock + AFTER_USER);
    }

    pub(super) fn is_users_turn(&self) -> bool {
        self.live.alarms.after_user.is_some()
    }

    pub(super) fn stop_settling(&mut self) {
        self.live.alarms.settle = None;
    }

    pub(super) fn restart_turn_clock(&mut self) {
        (self.live.alarms.worked, self.live.alarms.working_since) = (Duration::ZERO, None);
    }

    /// `false` if it has been tried often enough.
    pub(super) fn retry_later(&mut self) -> bool {
        self.awaits_retry = self.retries < MOST_RETRIES;
        if self.awaits_retry {
            self.phase = Phase::Working;
        }
        self.awaits_retry
    }

    pub(super) fn retry_delay(&self, rules: &Rules) -> Duration {
        let first = rules.agent.and_then(|agent| agent.retry_after).unwrap_or(FIRST_RETRY);
        first.saturating_mul(1 << self.retries.min(MOST_RETRIES)).min(LONGEST_RETRY.max(first))
    }

    pub(super) fn ring_alarms(&mut self, rules: &Rules) {
        let has_rung =
            |alarm: &mut Option<Duration>| alarm.take_if(|due| *due <= rules.clock).is_some();
        self.live.churn.on_clock(rules.clock);
        has_rung(&mut self.live.alarms.settle);
        has_rung(&mut self.live.alarms.after_user);
        has_rung(&mut self.live.alarms.checkpoint);
        if has_rung(&mut self.live.alarms.own_lock) {
            self.give_up_on_own_lock(rules);
        }
        if self.phase != Phase::Working {
            return;
        }
        if has_rung(&mut self.live.alarms.retry) && self.awaits_retry {
            self.retries += 1;
            self.awaits_retry = false;
            if self.outbox.is_empty() {
                self.post(GO_ON.into());
            }
        }
        if has_rung(&mut self.live.alarms.silence) && self.is_silent() {
            self.give_up_on_silence();
        }
        if has_rung(&mut self.live.alarms.stall) && self.phase == Phase::Working {
            let limit = humantime::format_duration(rules.turn_timeout);
            let detail =
                format!("the turn ran past {limit} and was interrupted; resuming continues it");
            self.phase = Phase::needs_you(Reason::Stalled, detail, Next::Turn);
            self.live.stop_requested = true;
        }
    }

    pub(super) fn set_alarms(&mut self, rules: &Rules) {
        let now = rules.clock;
        let keep = |alarm: Option<Duration>, applies: bool, delay: Duration| {
            applies.then(|| alarm.unwrap_or(now.saturating_add(delay)))
        };
        let is_working = self.phase == Phase::Working;
        self.awaits_retry &= is_working;
        let patience = if self.was_sent_a_command() { SILENCE_AFTER_COMMAND } else { SILENCE };
        let silence = keep(self.live.alarms.silence, is_working && self.is_silent(), patience);
        let retry = keep(self.live.alarms.retry, self.awaits_retry, self.retry_delay(rules));
        let own_lock =
            keep(self.live.alarms.own_lock, self.own_obstacle(rules).is_some(), OWN_LOCK);
        let is_busy = is_working && self.has_process() && !self.awaits_retry;
        let is_in_turn = self.phase.is_in_turn();

        let alarms = &mut self.live.alarms;
        (alarms.silence, alarms.retry, alarms.own_lock) = (silence, retry, own_lock);
        alarms.worked += now.saturating_sub(alarms.working_since.unwrap_or(now));
        if !is_in_turn {
            alarms.worked = Duration::ZERO;
        }
        alarms.working_since = is_busy.then_some(now);
        alarms.stall =
            is_busy.then(|| now.saturating_add(rules.turn_timeout.saturating_sub(alarms.worked)));
    }

    fn is_silent(&self) -> bool {
        self.running().is_some_and(|running| running.signals.activity == Activity::Starting)
    }

    fn was_sent_a_command(&self) -> bool {
        let sent = self
            .running()
            .filter(|running| running.was_typed_to)
            .and_then(|it| it.unconfirmed.first());
        sent.is_some_and(Message::is_command)
    }

    fn give_up_on_silence(&mut self) {
        let was_a_command = self.was_sent_a_command();
        let Some(running) = self.running_mut() else { return };
        // At its start it may show a dialog that it does not report, so nothing is typed then.
        if running.was_typed_to {
            running.signals.activity = Activity::Done;
            running.unconfirmed.clear();
        }
        if was_a_command {
            return self.end_turn();
        }
        let detail = "the agent has not taken up its prompt; look at its pane";
        let next = if running.was_typed_to { Next::Turn } else { Next::Answer };
        self.phase = Phase::needs_you(Reason::Question, detail, next);
    }
}
