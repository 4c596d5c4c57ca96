//! What the clock, the host and the hooks mean for an agent.

use super::process::{Process, Reporting, Running};
use super::signals::Activity;
use super::{Agent, Context, Report};
use crate::process::tree::Marker;
use crate::session::event::{AgentEvent, Hook, HookEvent, InboxMessage, Rules};
use crate::session::host_event::{Exit, HostEvent, Numbered};
use crate::session::phase::{Next, Phase};
use crate::session::view::Reason;

impl Agent {
    pub(in crate::session) fn on_clock(&mut self, phase: &Phase, rules: &Rules) -> Option<Report> {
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

    pub(in crate::session) fn on_event(&mut self, event: AgentEvent, cx: Context) -> Vec<Report> {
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
