//! The dialogs whose hooks wait for the user's decision.
//!
//! A decision goes only to the hook that asked, so it can allow nothing else. A hook that gets none
//! leaves the question to the agent's own dialog.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::protocol::inbox::AskUser;
use crate::session::dialog::{Decision, Dialog};
use crate::session::event::{AgentEvent, Event};
use crate::session::inbox::{DENY, Response};

/// How long an agent's status may lag behind its hook, or the other way round.
const SETTLING: Duration = Duration::from_secs(1);
/// A hook whose dialog has not opened by then was overtaken, as by a hook of the user's own.
const OPENING_PATIENCE: Duration = Duration::from_secs(10);

pub enum Message {
    /// A hook has gone, or a wait is over.
    Review(u64),
    LeftPane(u64),
}

#[derive(Default)]
pub struct Dialogs(BTreeMap<u64, OfSession>);

#[derive(Default)]
struct OfSession {
    /// Oldest first.
    open: Vec<Open>,
    users_in_pane: usize,
    was_in_dialog: bool,
    /// When the host's last event happened.
    heard_until: u64,
    settles_at: Option<Instant>,
}

pub struct Open {
    pub ask: AskUser,
    /// To its first questions.
    pub answers: Vec<String>,
    reply: oneshot::Sender<Decision>,
    arrived: Instant,
}

impl OfSession {
    fn settle(&mut self, bus: &Bus, id: u64) {
        self.settles_at = Some(Instant::now() + SETTLING);
        bus.after(SETTLING, Message::Review(id));
    }

    fn is_settling(&self) -> bool {
        self.settles_at.is_some_and(|end| Instant::now() < end)
    }
}

impl Dialogs {
    pub fn open(&mut self, bus: &mut Bus, id: u64, ask: AskUser) -> oneshot::Receiver<Decision> {
        let (reply, decision) = oneshot::channel();
        let open = Open { ask, answers: Vec::new(), reply, arrived: Instant::now() };
        self.0.entry(id).or_default().open.push(open);
        bus.then(Message::Review(id));
        bus.after(OPENING_PATIENCE, Message::Review(id));
        decision
    }

    pub fn enter_pane(&mut self, bus: &mut Bus, id: u64) {
        self.0.entry(id).or_default().users_in_pane += 1;
        bus.then(Message::Review(id));
    }

    /// The dialog to answer next.
    pub fn first(&self, id: u64) -> Option<&Open> {
        self.0.get(&id).filter(|it| it.was_in_dialog)?.open.first()
    }

    /// It is too early to say that the session has a dialog for which no hook waits.
    pub fn is_settling(&self, id: u64) -> bool {
        self.0.get(&id).is_some_and(|it| self.first(id).is_none() && it.is_settling())
    }

    /// Gives [`Self::first`] a response that it takes. False if its hook has just gone.
    pub fn answer(&mut self, bus: &mut Bus, id: u64, response: Response) -> bool {
        let Some(of) = self.0.get_mut(&id).filter(|it| !it.open.is_empty()) else { return false };
        let Open { ask, answers, .. } = &mut of.open[0];
        let decision = match (&ask.dialog, response) {
            (Dialog::Questions(questions), Response::Choice(words) | Response::Words(words)) => {
                answers.push(questions[answers.len()].answer_in(&words));
                if answers.len() < questions.len() {
                    return true;
                }
                Decision::Answers(answers.clone())
            }
            (_, Response::Choice(choice)) if choice == DENY => Decision::Deny(None),
            (_, Response::Choice(_)) => Decision::Allow,
            (_, Response::Words(reason)) => Decision::Deny(Some(reason)),
            (_, Response::Dismiss | Response::Snooze(_)) => return false,
        };
        let Open { ask, reply, .. } = of.open.remove(0);
        if ask.holds_back_dialog {
            of.settles_at = None
        } else {
            of.settle(bus, id)
        }
        bus.then(Message::Review(id));
        reply.send(decision).is_ok()
    }

    pub fn on_host_event(&mut self, id: u64, moment: u64) {
        self.0.entry(id).or_default().heard_until = moment;
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        let (Message::Review(id) | Message::LeftPane(id)) = message;
        if let (Message::LeftPane(_), Some(of)) = (message, self.0.get_mut(&id)) {
            of.users_in_pane = of.users_in_pane.saturating_sub(1);
        }
        self.follow(core, bus, id);
    }

    /// Lets go of the hooks that no longer stand for an open question, and tells the session of a
    /// dialog that is held back.
    pub fn follow(&mut self, core: &Core, bus: &mut Bus, id: u64) {
        let Some(entry) = core.entry(id) else { return self.forget(id) };
        let (agent, of) = (entry.session.agent(), self.0.entry(id).or_default());
        let is_in_dialog = agent.is_in_dialog();
        let was_in_dialog = std::mem::replace(&mut of.was_in_dialog, is_in_dialog);
        let (is_alone, heard_until) = (of.users_in_pane == 0, of.heard_until);
        let (count, newest) = (of.open.len(), of.open.last().map(|open| open.arrived));
        of.open.retain(|Open { ask, reply, arrived, .. }| {
            // Claude Code leaves a hook running when its dialog is answered in the pane. With
            // several dialogs in a row, nothing tells which of them that was.
            let has_closed = was_in_dialog && !is_in_dialog && ask.moment < heard_until;
            let may_be_answered = has_closed || (!is_alone && newest != Some(*arrived));
            let never_opened = !is_in_dialog && arrived.elapsed() >= OPENING_PATIENCE;
            let is_of_use =
                if ask.holds_back_dialog { is_alone } else { !may_be_answered && !never_opened };
            is_of_use && !reply.is_closed() && agent.has_process() && !agent.is_stopping()
        });
        let awaits_hook = is_in_dialog
            && !was_in_dialog
            && crate::agent::has_tool_hooks(&core.settings.config, &entry.session.spec.agent);
        if awaits_hook || of.open.len() < count {
            of.settle(bus, id);
        }
        let held = of.open.iter().find_map(|open| match &open.ask.dialog {
            Dialog::Permission { headline, .. } if open.ask.holds_back_dialog => Some(headline),
            _ => None,
        });
        // After a hook is let go, the agent takes a moment to say that its dialog is open.
        let is_due = held.is_some() || !of.is_settling();
        if is_due && agent.pid().is_some() && agent.held() != held.map(String::as_str) {
            bus.tell(id, Event::Agent(AgentEvent::Held(held.cloned())));
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }
}
