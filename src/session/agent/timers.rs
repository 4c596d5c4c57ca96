//! The time limits of a turn, and the wait after a rate limit.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::process::Running;
use crate::session::alarm::Alarm;
use crate::session::event::Rules;

/// An agent that reports its status takes up a prompt well within this.
const SILENCE: Duration = Duration::from_secs(20);
/// The same for a command of the agent's own, such as `/clear`, which starts no turn.
const SILENCE_AFTER_COMMAND: Duration = Duration::from_secs(1);
/// An agent gets this long to take up what the user sent, before a message may follow it.
const AFTER_USER: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(30 * 60);
/// With the defaults these span six hours, which outlasts a five-hour usage window.
const MOST_RETRIES: u32 = 17;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Timers {
    /// The work in this turn before `working_since`. Time in dialogs is the user's.
    worked: Duration,
    working_since: Option<Duration>,
    pub stall: Alarm,
    pub silence: Alarm,
    pub after_user: Alarm,
}

impl Timers {
    pub fn restart_turn(&mut self) {
        (self.worked, self.working_since) = (Duration::ZERO, None);
    }

    pub fn let_user_go_first(&mut self, rules: &Rules) {
        self.after_user = Alarm::at(rules.clock + AFTER_USER);
    }

    /// `running` is the agent's process, if it should be working.
    pub fn follow_silence(&mut self, running: Option<&Running>, rules: &Rules) {
        let is_command = running.is_some_and(Running::was_sent_a_command);
        let patience = if is_command { SILENCE_AFTER_COMMAND } else { SILENCE };
        self.silence.keep_while(running.is_some_and(Running::is_silent), rules.clock, patience);
    }

    pub fn follow_work(&mut self, is_in_turn: bool, is_busy: bool, rules: &Rules) {
        let now = rules.clock;
        self.worked += now.saturating_sub(self.working_since.unwrap_or(now));
        if !is_in_turn {
            self.worked = Duration::ZERO;
        }
        self.working_since = is_busy.then_some(now);
        let left = rules.turn_timeout.saturating_sub(self.worked);
        self.stall = if is_busy { Alarm::at(now.saturating_add(left)) } else { Alarm::default() };
    }
}

/// Tries a turn again after a rate limit, each time after twice the wait.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Backoff {
    /// Tries in a row that a rate limit cut short.
    retries: u32,
    awaits_retry: bool,
    #[serde(skip)]
    pub alarm: Alarm,
}

impl Backoff {
    /// Starts to wait if `error` is a rate limit and there are tries left, and says whether it has.
    pub fn begin_for(&mut self, error: &str) -> bool {
        static RATE_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
            let words = r"(?i-u)rate[ _]limit|usage limit|hit your [ -~]{0,20}limit|too many requests|overloaded|\b(429|529)\b";
            crate::text::regex(words)
        });
        if !RATE_LIMIT.is_match(error) {
            return false;
        }
        self.awaits_retry = self.retries < MOST_RETRIES;
        self.awaits_retry
    }

    pub fn is_waiting(&self) -> bool {
        self.awaits_retry
    }

    pub fn stop_waiting(&mut self) {
        self.awaits_retry = false;
    }

    pub fn reset_tries(&mut self) {
        self.retries = 0;
    }

    pub fn delay(&self, rules: &Rules) -> Duration {
        let first = rules.agent.and_then(|agent| agent.retry_after).unwrap_or(FIRST_RETRY);
        first.saturating_mul(1 << self.retries.min(MOST_RETRIES)).min(LONGEST_RETRY.max(first))
    }

    /// Ends the wait if its time is up, and says whether it has.
    pub fn take_due_retry(&mut self, rules: &Rules) -> bool {
        let is_due = self.alarm.take_due(rules.clock) && std::mem::take(&mut self.awaits_retry);
        self.retries += u32::from(is_due);
        is_due
    }

    pub fn follow(&mut self, is_working: bool, rules: &Rules) {
        self.awaits_retry &= is_working;
        self.alarm.keep_while(self.awaits_retry, rules.clock, self.delay(rules));
    }
}
