//! A session's agent as a pure state machine: its process, its conversation and its messages.
//! It reads the session's phase, and answers each event with [`Report`]s instead of changing it.

mod events;
mod outbox;
mod process;
mod signals;
mod timers;
mod transcripts;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use outbox::Message;
pub use process::{Conversation, Reporting};

use super::AgentText;
use super::event::{Effect, Rules};
use super::phase::{Next, Phase};
use super::texts::{DraftKind, Role};
use super::view::{Reason, Usage};
use crate::process::tree::Marker;
use outbox::{Outbox, joined};
use process::{Process, Running};
use signals::Activity;
use timers::{Backoff, Timers};
use transcripts::Transcripts;

pub const GO_ON: &str = "Carry on with the task from where you stopped.";

/// Its stored fields are flattened into the session's, so their names must differ from those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    conversation: Conversation,
    process: Process,
    /// The last run that exited. Its host may still be there, waiting to learn that this is stored.
    retired: Option<Marker>,
    #[serde(flatten)]
    outbox: Outbox,
    #[serde(flatten)]
    backoff: Backoff,
    /// By conversation.
    usage: BTreeMap<String, Usage>,
    #[serde(default)]
    transcripts: Transcripts,
    summary: Option<String>,
    /// What the agent said it cannot go on without, in this turn.
    blocked_on: Option<String>,
    #[serde(skip)]
    timers: Timers,
    #[serde(skip)]
    is_stopping: bool,
    /// Whether a dialog is open, as the host was last told.
    #[serde(skip)]
    dialog_told: Option<bool>,
}

/// The session around the agent at the moment of an event.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub phase: &'a Phase,
    /// What the agent does can change the phase.
    pub is_followed: bool,
    pub is_planning: bool,
    pub rules: &'a Rules<'a>,
}

/// What an event means for the rest of the session.
pub(super) enum Report {
    TurnBegan,
    TurnGoesOn,
    TurnEnded(AfterTurn),
    NeedsUser {
        reason: Reason,
        detail: String,
        next: Next,
    },
    /// The turn has run past its time limit.
    Stalled,
    /// The process went in the middle of a turn, with no exit status.
    Lost,
    /// The user has typed to the agent between turns.
    UserSteppedIn,
    Summary(String),
    Plan(String),
    Draft(DraftKind, String),
    Lesson(Role, String),
}

pub(super) enum AfterTurn {
    NextMessage,
    Question(String),
    Check,
}

/// What the daemon and the views need to know.
impl Agent {
    pub fn has_process(&self) -> bool {
        self.process != Process::None
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.running().map(|running| running.pid)
    }

    /// Marks the processes of the current run.
    pub fn marker(&self) -> Option<&Marker> {
        self.process.running().map(|running| &running.marker)
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    pub fn has_retired(&self, marker: &Marker) -> bool {
        self.retired.as_ref() == Some(marker)
    }

    pub fn last_host_event(&self) -> u64 {
        self.process.running().map_or(0, |running| running.seen)
    }

    pub fn unsent(&self) -> &[Message] {
        self.outbox.messages()
    }

    #[cfg(test)]
    pub(super) fn last_message_id(&self) -> u64 {
        self.outbox.last_id()
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    pub fn is_in_dialog(&self) -> bool {
        self.process.running().is_some_and(Running::is_in_dialog)
    }

    /// The permission whose dialog a hook holds back.
    pub fn held(&self) -> Option<&str> {
        self.process.running()?.held.as_deref()
    }

    pub(super) fn doing(&self) -> Option<&str> {
        self.process.running()?.doing.as_deref()
    }

    /// What it said that it cannot go on without.
    pub(super) fn question(&self) -> Option<&str> {
        self.blocked_on.as_deref()
    }

    pub fn usage(&self) -> Option<Usage> {
        self.usage.values().copied().reduce(Usage::plus)
    }

    /// Each conversation's id and the agent's file of it, the oldest first.
    pub fn transcripts(&self) -> Vec<(String, PathBuf)> {
        self.transcripts.all(&self.conversation)
    }

    /// Its usage and the copies of its conversations are up to date.
    pub(super) fn are_transcripts_read(&self) -> bool {
        self.transcripts.are_read()
    }

    /// It has had its first prompt, so a new turn needs a message.
    pub(super) fn has_begun(&self) -> bool {
        self.conversation.opened || self.has_process()
    }

    pub(super) fn is_drafting(&self) -> bool {
        self.process.running().is_some_and(|running| running.drafting)
    }

    /// Whether the screen of an agent that gives no other signal has gone still.
    pub(super) fn has_gone_quiet(&self) -> bool {
        self.process.running().is_some_and(|Running { signals, .. }| {
            signals.reporting == Reporting::Quiet && signals.activity == Activity::Idle
        })
    }

    /// How long the wait after a rate limit is, while there is one.
    pub(super) fn retry_delay(&self, rules: &Rules) -> Option<Duration> {
        self.backoff.is_waiting().then(|| self.backoff.delay(rules))
    }

    pub(super) fn next_alarm(&self) -> Option<Duration> {
        let Timers { stall, silence, after_user, .. } = self.timers;
        [stall, silence, after_user, self.backoff.alarm].iter().filter_map(|it| it.time()).min()
    }
}

/// What the session asks of it.
impl Agent {
    /// Its messages are numbered from after `last_message`.
    pub(super) fn new(conversation: String, last_message: u64) -> Self {
        Self {
            conversation: Conversation::unopened(conversation),
            process: Process::None,
            retired: None,
            outbox: Outbox::numbered_after(last_message),
            backoff: Backoff::default(),
            usage: BTreeMap::new(),
            summary: None,
            blocked_on: None,
            timers: Timers::default(),
            transcripts: Transcripts::default(),
            is_stopping: false,
            dialog_told: None,
        }
    }

    /// For another agent, which gets the messages that wait. What was used so far still counts.
    pub(super) fn begin_anew(&mut self, conversation: String) {
        self.conversation = Conversation::unopened(conversation);
        (self.backoff, self.timers, self.summary) = Default::default();
    }

    pub(super) fn post(&mut self, text: AgentText) {
        self.outbox.push(text);
        self.blocked_on = None;
        self.backoff.stop_waiting();
    }

    /// Has `text` added to the next message. No message may be on its way at this moment.
    pub(super) fn append_to_next_message(&mut self, text: String) {
        self.outbox.append_to_next_message(text);
    }

    pub(super) fn on_user_stepped_in(&mut self) {
        self.backoff.reset_tries();
        self.blocked_on = None;
    }

    pub(super) fn end_turn(&mut self) -> Report {
        self.backoff.reset_tries();
        Report::TurnEnded(match &self.blocked_on {
            _ if !self.outbox.is_empty() => AfterTurn::NextMessage,
            Some(question) => AfterTurn::Question(question.clone()),
            None => AfterTurn::Check,
        })
    }

    /// Starts the process, stops it, or gives it the next message.
    pub(super) fn effect(
        &mut self,
        may_start: bool,
        must_stop: bool,
        rules: &Rules,
    ) -> Option<Effect> {
        self.outbox.attach_postscripts();
        match &mut self.process {
            Process::None => (may_start && !self.backoff.is_waiting()).then(|| self.launch(rules)),
            Process::Starting(_) => None,
            Process::Running(_) if self.is_stopping => None,
            Process::Running(_) if must_stop => {
                self.is_stopping = true;
                Some(Effect::StopAgent)
            }
            Process::Running(running) => {
                let batch = self.outbox.next_batch()?;
                let id = batch.last()?.id;
                let must_wait = self.backoff.is_waiting() || self.timers.after_user.is_set();
                if must_wait || !running.can_take_message() {
                    return None;
                }
                running.delivering = true;
                Some(Effect::Deliver { id, text: joined(batch), seen: running.seen })
            }
        }
    }

    fn launch(&mut self, rules: &Rules) -> Effect {
        let messages = if self.resumes_by_typing(rules) {
            self.post_unless_any_waits();
            Vec::new()
        } else {
            self.outbox.take_up_to(u64::MAX)
        };
        let message = (!messages.is_empty()).then(|| joined(&messages));
        self.process = Process::Starting(messages);
        Effect::Launch { conversation: self.conversation.clone(), message }
    }

    fn post_unless_any_waits(&mut self) {
        if self.outbox.is_empty() {
            self.post(GO_ON.into());
        }
    }

    fn resumes_by_typing(&self, rules: &Rules) -> bool {
        self.conversation.opened && rules.agent.is_some_and(|agent| agent.is_typed_to_on_resume())
    }

    /// Keys that answer a dialog are no half-typed line, and only the daemon knows of dialogs.
    pub(super) fn dialog_effect(&mut self) -> Option<Effect> {
        let is_open = self.process.running().map(Running::is_in_dialog);
        let told = std::mem::replace(&mut self.dialog_told, is_open);
        is_open.filter(|_| told != is_open).map(Effect::Dialog)
    }

    pub(super) fn transcript_effect(&mut self) -> Option<Effect> {
        self.transcripts.follow(&self.conversation);
        self.transcripts.effect()
    }

    pub(super) fn set_alarms(&mut self, phase: &Phase, rules: &Rules) {
        let is_working = *phase == Phase::Working;
        self.backoff.follow(is_working, rules);
        self.timers.follow_silence(self.process.running().filter(|_| is_working), rules);
        let is_busy = is_working && self.has_process() && !self.backoff.is_waiting();
        self.timers.follow_work(phase.is_in_turn(), is_busy, rules);
    }
}
