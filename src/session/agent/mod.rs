//! A session's agent as a pure state machine: its process, its conversation and its messages.
//! It reads the session's phase, and answers each event with [`Report`]s instead of changing it.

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
use super::event::{AgentEvent, Effect, Hook, HookEvent, InboxMessage, Rules};
use super::host_event::{Exit, HostEvent, Numbered};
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

/// What happens to it.
impl Agent {
    pub(super) fn on_clock(&mut self, phase: &Phase, rules: &Rules) -> Option<Report> {
        self.timers.after_user.take_due(rules.clock);
        if *phase != Phase::Working {
            return None;
        }
        if self.backoff.take_due_retry(rules) {
            self.post_unless_any_waits();
        }
        let silent = self.process.running_mut().filter(|running| running.is_silent());
        let has_waited = self.timers.silence.take_due(rules.clock);
        let Some(running) = silent.filter(|_| has_waited) else {
            return self.timers.stall.take_due(rules.clock).then_some(Report::Stalled);
        };
        let was_a_command = running.was_sent_a_command();
        // At its start it may show a dialog that it does not report, so nothing is typed then.
        if running.was_typed_to {
            running.signals.activity = Activity::Done;
            running.unconfirmed.clear();
        }
        if was_a_command {
            return Some(self.end_turn());
        }
        let detail = "the agent has not taken up its prompt; look at its pane".into();
        let next = if running.was_typed_to { Next::Turn } else { Next::Answer };
        Some(Report::NeedsUser { reason: Reason::Question, detail, next })
    }

    pub(super) fn on_event(&mut self, event: AgentEvent, cx: Context) -> Vec<Report> {
        match event {
            AgentEvent::Connected { pid, marker, reporting, last_event } => {
                self.on_connected(pid, marker, reporting, last_event);
                Vec::new()
            }
            AgentEvent::FailedToStart(why) => {
                self.drop_process(true);
                Vec::from_iter(cx.phase.is_in_turn().then(|| failed(why)))
            }
            AgentEvent::Host(event) => self.on_host_event(event, cx),
            AgentEvent::Used { conversation, usage } => {
                self.transcripts.on_read(&conversation);
                self.usage.extend((usage.output_tokens > 0).then_some((conversation, usage)));
                Vec::new()
            }
            AgentEvent::Inbox(message) => self.on_inbox_message(message, cx),
            AgentEvent::Held(held) => {
                let activity = self.process.running_mut().and_then(|it| it.after_hold(held));
                Vec::from_iter(activity.and_then(|activity| self.on_activity(activity, cx)))
            }
            AgentEvent::Lost => {
                let is_unexpected = self.has_process() && !self.is_stopping;
                self.drop_process(self.reports_status());
                Vec::from_iter((is_unexpected && cx.phase.is_in_turn()).then_some(Report::Lost))
            }
        }
    }

    fn on_connected(&mut self, pid: u32, marker: Marker, reporting: Reporting, last_event: u64) {
        self.dialog_told = None;
        if let Some(running) = self.process.running_mut() {
            // With no event since, the last daemon's delivery may never have reached the host.
            running.delivering &= last_event > running.seen;
            return;
        }
        let unconfirmed = match std::mem::take(&mut self.process) {
            Process::Starting(messages) if reporting == Reporting::Status => messages,
            _ => Vec::new(),
        };
        self.conversation.opened |= reporting != Reporting::Status;
        // An agent that chooses its own ids names a new one if there was nothing to resume.
        self.conversation.is_reported = false;
        self.process = Process::Running(Running::new(pid, marker, reporting, unconfirmed).into());
    }

    fn reports_status(&self) -> bool {
        self.process.running().is_some_and(|it| it.signals.reporting == Reporting::Status)
    }

    fn on_host_event(
        &mut self,
        Numbered { number, event, .. }: Numbered,
        cx: Context,
    ) -> Vec<Report> {
        let resumes_by_typing = self.resumes_by_typing(cx.rules);
        let Some(running) = self.process.running_mut().filter(|it| number > it.seen) else {
            return Vec::new();
        };
        (running.seen, running.delivering) = (number, false);
        let goes_by_quiet = running.signals.reporting == Reporting::Quiet;
        let mut activity = None;
        match event {
            HostEvent::Status(body) => activity = running.signals.after_status(&body),
            // Whether that ends the turn depends on locks, which the session knows.
            HostEvent::Quiet(true)
                if goes_by_quiet && running.signals.activity == Activity::Working =>
            {
                running.signals.activity = Activity::Idle
            }
            // A dialog that is drawn again, as after a resize or an arrow key, is still open.
            HostEvent::Quiet(false)
                if goes_by_quiet && !running.drafting && !running.is_in_dialog() =>
            {
                activity = Some(Activity::Working)
            }
            HostEvent::Quiet(true) if resumes_by_typing && !running.was_typed_to => {
                running.signals.settle()
            }
            HostEvent::Showing(showing) => {
                let phrases = cx.rules.agent.map(|agent| &agent.screen);
                activity = phrases.and_then(|it| running.signals.after_screen(&showing, it));
            }
            HostEvent::Quiet(_) | HostEvent::Synced => {}
            HostEvent::Drafting(drafting) => running.drafting = drafting,
            HostEvent::Submitted => return self.on_enter_key(cx),
            HostEvent::Delivered { id } => {
                running.on_delivered(self.outbox.take_up_to(id));
                self.timers.restart_turn();
            }
            HostEvent::Exited(exit) => return Vec::from_iter(self.on_exit(exit, cx)),
        }
        Vec::from_iter(activity.and_then(|activity| self.on_activity(activity, cx)))
    }

    fn on_enter_key(&mut self, cx: Context) -> Vec<Report> {
        let Some(running) = self.process.running_mut() else { return Vec::new() };
        let mut reports = Vec::new();
        match running.signals.reporting {
            Reporting::Quiet if running.is_in_dialog() => {
                reports.extend(self.on_activity(Activity::Working, cx))
            }
            Reporting::Quiet => running.signals.activity = Activity::Working,
            Reporting::Status => self.timers.let_user_go_first(cx.rules),
            Reporting::Nothing => {}
        }
        self.timers.restart_turn();
        if reports.is_empty() && !cx.phase.is_in_turn() && cx.is_followed {
            reports.push(Report::UserSteppedIn);
            reports.extend((!self.reports_status()).then_some(Report::TurnBegan));
        }
        reports
    }

    fn on_exit(&mut self, exit: Exit, cx: Context) -> Option<Report> {
        self.retired = self.marker().cloned();
        let was_asked = self.is_stopping;
        let failed_at_once = exit.code != 0 && self.reports_status();
        self.drop_process(exit.message_unread || failed_at_once);
        // If the session was resumed while the agent was stopping, the next effect starts it again.
        if was_asked || !cx.phase.is_in_turn() {
            return None;
        }
        Some(if exit.code == 0 {
            self.end_turn()
        } else if exit.last_lines.lines().rev().take(2).any(|line| self.backoff.begin_for(line)) {
            Report::TurnGoesOn
        } else {
            failed(
                format!("the agent exited with {}\n{}", exit.code, exit.last_lines)
                    .trim_end()
                    .into(),
            )
        })
    }

    fn drop_process(&mut self, take_back_unconfirmed: bool) {
        // Claude Code writes its cost only as it exits.
        if self.has_process() {
            self.transcripts.on_grown();
        }
        self.outbox.put_back(match std::mem::take(&mut self.process) {
            Process::Starting(messages) => messages,
            Process::Running(running) if take_back_unconfirmed => running.unconfirmed,
            _ => Vec::new(),
        });
        self.is_stopping = false;
    }

    fn on_inbox_message(&mut self, message: InboxMessage, cx: Context) -> Vec<Report> {
        let (said, question) = match message {
            InboxMessage::Draft { kind, text } => return vec![Report::Draft(kind, text)],
            InboxMessage::Lesson { role, text } => return vec![Report::Lesson(role, text)],
            InboxMessage::Hook(hook) => return self.on_hook(hook, cx),
            InboxMessage::Plan { text } if cx.is_planning => (Some(Report::Plan(text)), None),
            // Nobody asked for one, so it is a question.
            InboxMessage::Plan { text } => (None, Some(text)),
            InboxMessage::Done { summary } => (summary.map(|it| self.on_summary(it)), None),
            InboxMessage::Blocked { question } => {
                (None, Some(question.unwrap_or("the agent cannot go on".into())))
            }
        };
        self.blocked_on = question;
        if let Some(running) = self.process.running_mut()
            && running.signals.reporting == Reporting::Quiet
        {
            running.signals.activity = Activity::Done;
        }
        said.into_iter().chain(cx.is_followed.then(|| self.end_turn())).collect()
    }

    fn on_summary(&mut self, summary: String) -> Report {
        self.summary = Some(summary.clone());
        Report::Summary(summary)
    }

    fn on_hook(&mut self, hook: Hook, cx: Context) -> Vec<Report> {
        let top = self.process.running_mut().and_then(|running| {
            running.hook_sender = running.hook_sender.or(hook.sender);
            running.hook_sender
        });
        let is_from_top = hook.sender.zip(top).map(|(sender, top)| sender == top);
        if is_from_top == Some(false) || !self.conversation.on_hook(&hook, is_from_top.is_some()) {
            return Vec::new();
        }
        self.usage.extend(hook.usage.map(|usage| (hook.conversation, usage)));
        let mut reports = Vec::new();
        if let HookEvent::UsesTool { what } = hook.event {
            self.process.running_mut().into_iter().for_each(|it| it.doing = Some(what.clone()));
            return reports;
        }
        if let HookEvent::Stopped { summary, .. } = &hook.event {
            reports.extend(summary.clone().map(|it| self.on_summary(it)));
            self.transcripts.on_grown();
        }
        let activity = self.process.running_mut().and_then(|it| it.signals.after_hook(&hook.event));
        reports.extend(activity.and_then(|activity| self.on_activity(activity, cx)));
        reports
    }

    fn on_activity(&mut self, activity: Activity, cx: Context) -> Option<Report> {
        let running = self.process.running_mut()?;
        // What an error was may become known a moment after it has ended the turn.
        let explains_failure = matches!(running.signals.activity, Activity::Failed(_))
            && cx.phase.reason() == Some(Reason::AgentFailed);
        let activity = running.change_activity(activity)?;
        let is_working = activity == Activity::Working;
        // Only hooks can tell that there is nothing to resume, and some agents have none.
        self.conversation.opened |= is_working && self.conversation.transcript.is_none();
        if !is_working {
            self.transcripts.on_grown();
        }
        if !cx.is_followed || self.is_stopping {
            return None;
        }
        let is_in_turn = cx.phase.is_in_turn();
        Some(match activity {
            Activity::Working => {
                self.backoff.stop_waiting();
                Report::TurnBegan
            }
            Activity::Blocked { reason, detail } => {
                Report::NeedsUser { reason, detail, next: Next::Answer }
            }
            Activity::Failed(ref error)
                if (explains_failure || is_in_turn) && self.backoff.begin_for(error) =>
            {
                Report::TurnGoesOn
            }
            _ if !is_in_turn => return None,
            Activity::Starting | Activity::Unknown => Report::TurnGoesOn,
            Activity::Done => self.end_turn(),
            _ if !self.outbox.is_empty() => Report::TurnGoesOn,
            Activity::Idle => {
                let detail = "the turn was interrupted; tell the agent what to do".into();
                Report::NeedsUser { reason: Reason::Question, detail, next: Next::Turn }
            }
            Activity::Failed(detail) => failed(detail),
        })
    }
}

fn failed(detail: String) -> Report {
    Report::NeedsUser { reason: Reason::AgentFailed, detail, next: Next::Turn }
}
