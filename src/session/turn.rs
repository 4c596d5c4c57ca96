//! How turns begin and end, from what the agent and its host say.

use super::agent::{Conversation, Process, Running};
use super::alarms::is_rate_limit;
use super::event::{AgentEvent, Hook, HookEvent, InboxMessage, Rules};
use super::host_event::{Exit, HostEvent, Numbered};
use super::phase::{Next, Phase};
use super::signals::{Activity, Signals};
use super::view::Reason;
use super::{Reporting, Session};

impl Session {
    pub(super) fn hear(&mut self, event: AgentEvent, rules: &Rules) {
        match event {
            AgentEvent::Connected { pid, marker, reporting, last_event } => {
                self.live.dialog_told = None;
                if let Some(running) = self.running_mut() {
                    // With no event since, the last daemon's delivery may never have reached the host.
                    running.delivering &= last_event > running.seen;
                    return;
                }
                let unconfirmed = match std::mem::replace(&mut self.process, Process::None) {
                    Process::Starting(messages) if reporting == Reporting::Status => messages,
                    _ => Vec::new(),
                };
                self.conversation.opened |= reporting != Reporting::Status;
                // An agent that chooses its own ids names a new one if there was nothing to resume.
                self.conversation.is_reported = false;
                self.process = Process::Running(Box::new(Running {
                    pid,
                    marker,
                    signals: Signals::new(reporting),
                    seen: 0,
                    drafting: false,
                    delivering: false,
                    was_typed_to: false,
                    hook_sender: None,
                    unconfirmed,
                }));
            }
            AgentEvent::FailedToStart(why) => {
                self.drop_process(true);
                self.fail_turn(why);
            }
            AgentEvent::Host(event) => self.hear_host(event, rules),
            AgentEvent::Used { conversation, usage } => self.usage.extend([(conversation, usage)]),
            AgentEvent::Inbox(said) => self.hear_said(said),
            AgentEvent::Lost => {
                let was_restarting = self.live.stopping;
                let gave_signals = self.reporting() == Some(Reporting::Status);
                let had_process = self.has_process();
                self.drop_process(gave_signals);
                if had_process && self.phase.is_in_turn() && !was_restarting {
                    self.phase = Phase::Paused(Next::Turn);
                }
            }
        }
    }

    fn reporting(&self) -> Option<Reporting> {
        self.running().map(|running| running.signals.reporting)
    }

    fn hear_host(&mut self, Numbered { number, event, .. }: Numbered, rules: &Rules) {
        let resumes_by_typing = self.resumes_by_typing(rules);
        let Process::Running(running) = &mut self.process else { return };
        if number <= running.seen {
            return;
        }
        running.seen = number;
        running.delivering = false;
        let reporting = running.signals.reporting;
        let is_in_dialog = matches!(running.signals.activity, Activity::Blocked { .. });
        match event {
            HostEvent::Status(body) => {
                if let Some(activity) = running.signals.after_status(&body) {
                    self.change_activity(activity);
                }
            }
            HostEvent::Quiet(true)
                if reporting == Reporting::Quiet
                    && running.signals.activity == Activity::Working =>
            {
                // Whether that ends the turn depends on locks; `advance` knows.
                running.signals.activity = Activity::Idle;
            }
            // A dialog that is drawn again, as after a resize or an arrow key, is still open.
            HostEvent::Quiet(false)
                if reporting == Reporting::Quiet && !running.drafting && !is_in_dialog =>
            {
                self.change_activity(Activity::Working);
            }
            HostEvent::Quiet(true) if resumes_by_typing && !running.was_typed_to => {
                running.signals.settle()
            }
            HostEvent::Showing(showing) => {
                let activity = rules
                    .agent
                    .and_then(|agent| running.signals.after_screen(&showing, &agent.screen));
                if let Some(activity) = activity {
                    self.change_activity(activity);
                }
            }
            HostEvent::Quiet(_) | HostEvent::Synced => {}
            HostEvent::Drafting(drafting) => running.drafting = drafting,
            HostEvent::Submitted => {
                if reporting == Reporting::Quiet && is_in_dialog {
                    self.change_activity(Activity::Working);
                } else if reporting == Reporting::Quiet {
                    running.signals.activity = Activity::Working;
                }
                self.restart_turn_clock();
                if reporting == Reporting::Status {
                    self.let_user_go_first(rules);
                }
                if !self.phase.is_in_turn() && self.follows_agent() {
                    self.hand_to_user();
                    if reporting != Reporting::Status {
                        self.begin_turn();
                    }
                }
            }
            HostEvent::Delivered { id } => {
                let count = self.outbox.iter().take_while(|message| message.id <= id).count();
                running.unconfirmed = self.outbox.drain(..count).collect();
                running.was_typed_to = true;
                match reporting {
                    Reporting::Status => running.signals.activity = Activity::Starting,
                    Reporting::Quiet => running.signals.activity = Activity::Working,
                    Reporting::Nothing => {}
                }
                self.restart_turn_clock();
            }
            HostEvent::Exited(exit) => self.hear_exit(exit),
        }
    }

    fn hear_exit(&mut self, exit: Exit) {
        self.retired = self.marker().cloned();
        let was_asked = self.live.stopping;
        let failed_at_once = exit.code != 0 && self.reporting() == Some(Reporting::Status);
        self.drop_process(exit.message_unread || failed_at_once);
        if was_asked || !self.phase.is_in_turn() {
            // If it was resumed while it was stopping, `advance` starts it again.
        } else if exit.code == 0 {
            self.end_turn();
        } else if !(exit.last_lines.lines().rev().take(2).any(is_rate_limit) && self.retry_later())
        {
            let said = format!("the agent exited with {}\n{}", exit.code, exit.last_lines);
            self.fail_turn(said.trim_end().to_owned());
        }
    }

    fn drop_process(&mut self, take_back_unconfirmed: bool) {
        let untaken = match std::mem::replace(&mut self.process, Process::None) {
            Process::Starting(messages) => messages,
            Process::Running(running) if take_back_unconfirmed => running.unconfirmed,
            _ => Vec::new(),
        };
        self.outbox.splice(..0, untaken);
        self.live.stopping = false;
    }

    fn hear_said(&mut self, said: InboxMessage) {
        match said {
            InboxMessage::Plan { text } if self.is_planning() => {
                self.hear_plan(Some(&text), true);
                self.hear_said(InboxMessage::Done { summary: None });
            }
            // Nobody asked for one, so it is a question.
            InboxMessage::Plan { text } => {
                self.hear_said(InboxMessage::Blocked { question: Some(text) })
            }
            InboxMessage::Draft { kind, text } => self.hear_draft(kind, &text),
            InboxMessage::Lesson { role, text } => self.hear_lesson(role, &text),
            InboxMessage::Done { summary } => {
                self.hear_plan(summary.as_deref(), false);
                self.label_turn(summary.as_deref());
                self.summary = summary.or(self.summary.take());
                self.blocked_on = None;
                self.end_reported_turn();
            }
            InboxMessage::Blocked { question } => {
                self.blocked_on = Some(question.unwrap_or("the agent cannot go on".into()));
                self.end_reported_turn();
            }
            InboxMessage::Hook(hook) => self.hear_hook(hook),
        }
    }

    fn hear_hook(&mut self, Hook { conversation, transcript, sender, usage, event }: Hook) {
        let top = self.running_mut().and_then(|running| {
            running.hook_sender = running.hook_sender.or(sender);
            running.hook_sender
        });
        let is_from_top = sender.zip(top).map(|(sender, top)| sender == top);
        if is_from_top == Some(false) {
            return;
        }
        if conversation != self.conversation.id {
            let has_switched = match event {
                HookEvent::Opened { switched } => switched || is_from_top == Some(true),
                _ => false,
            };
            if !has_switched && self.conversation.is_reported {
                return;
            }
            self.conversation = Conversation::unopened(conversation.clone());
        }
        self.conversation.is_reported = true;
        self.conversation.is_agents_own = true;
        self.conversation.opened |= event == HookEvent::Prompted;
        self.conversation.transcript = transcript.or(self.conversation.transcript.take());
        self.usage.extend(usage.map(|usage| (conversation, usage)));
        if let HookEvent::Stopped { summary, .. } = &event {
            self.hear_plan(summary.as_deref(), false);
            self.label_turn(summary.as_deref());
            self.summary = summary.clone().or(self.summary.take());
            self.live.usage_is_due = true;
        }
        let activity = self.running_mut().and_then(|agent| agent.signals.after_hook(&event));
        if let Some(activity) = activity {
            self.change_activity(activity);
        }
    }

    fn end_reported_turn(&mut self) {
        if let Some(running) = self.running_mut()
            && running.signals.reporting == Reporting::Quiet
        {
            running.signals.activity = Activity::Done;
        }
        if self.follows_agent() {
            self.end_turn();
        }
    }

    fn change_activity(&mut self, mut activity: Activity) {
        let Process::Running(running) = &mut self.process else { return };
        let before = &running.signals.activity;
        match (before, &activity) {
            (Activity::Blocked { .. }, Activity::Idle) if running.signals.dialog_follows_turn => {
                activity = Activity::Done
            }
            (Activity::Blocked { .. }, _) => {}
            _ => running.signals.dialog_follows_turn = *before == Activity::Done,
        }
        // Some agents go from done to idle when input arrives.
        let is_leftover = activity == Activity::Idle
            && matches!(before, Activity::Done | Activity::Failed(_) | Activity::Starting);
        if *before == activity || is_leftover {
            return;
        }
        // What an error was may become known a moment after it has ended the turn.
        let explains_failure = matches!(before, Activity::Failed(_))
            && matches!(self.phase, Phase::NeedsYou { reason: Reason::AgentFailed, .. });
        running.signals.activity = activity.clone();
        if activity == Activity::Working {
            running.unconfirmed.clear();
            // Only hooks can tell that there is nothing to resume, and some agents have none.
            self.conversation.opened |= self.conversation.transcript.is_none();
        }
        self.live.usage_is_due |= activity != Activity::Working;
        if !self.follows_agent() || self.live.stopping {
            return;
        }
        match activity {
            Activity::Working => {
                self.awaits_retry = false;
                self.begin_turn();
            }
            Activity::Blocked { reason, detail } => {
                self.phase = Phase::needs_you(reason, detail, Next::Answer);
            }
            Activity::Failed(ref detail)
                if (explains_failure || self.phase.is_in_turn())
                    && is_rate_limit(detail)
                    && self.retry_later() => {}
            _ if !self.phase.is_in_turn() => {}
            Activity::Starting | Activity::Unknown => self.phase = Phase::Working,
            Activity::Done => self.end_turn(),
            _ if !self.outbox.is_empty() => self.phase = Phase::Working,
            Activity::Idle => {
                let detail = "the turn was interrupted; tell the agent what to do";
                self.phase = Phase::needs_you(Reason::Question, detail, Next::Turn);
            }
            Activity::Failed(detail) => self.fail_turn(detail),
        }
    }

    /// Whether the screen of an agent that gives no other signal has gone still.
    pub(super) fn has_gone_quiet(&self) -> bool {
        self.running().is_some_and(|Running { signals, .. }| {
            signals.reporting == Reporting::Quiet && signals.activity == Activity::Idle
        })
    }

    pub(super) fn end_turn(&mut self) {
        self.close_turn();
        self.retries = 0;
        if !self.outbox.is_empty() {
            self.phase = Phase::Working;
        } else if let Some(question) = &self.blocked_on {
            self.phase = Phase::needs_you(Reason::Blocked, question, Next::Turn);
        } else {
            self.begin_check();
        }
    }

    fn fail_turn(&mut self, why: String) {
        if self.phase.is_in_turn() {
            self.phase = Phase::needs_you(Reason::AgentFailed, why, Next::Turn);
        }
    }

    /// The user has stepped in, so the agent's failures are counted afresh.
    pub(super) fn hand_to_user(&mut self) {
        self.checks.reset_fix_rounds();
        self.retries = 0;
        self.blocked_on = None;
        self.pull_request.iter_mut().for_each(|it| it.hand_back());
    }
}
