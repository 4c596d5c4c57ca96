//! The agent's process, and the conversation that outlasts each run of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::outbox::Message;
use super::signals::{Activity, Signals};
use crate::process::tree::Marker;
use crate::session::event::{Hook, HookEvent};
use crate::session::view::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// The agent has taken a prompt under this id, so there is something to resume.
    pub opened: bool,
    /// The agent has named it, so a hook that names another is from an agent that it started.
    pub is_reported: bool,
    /// The id came from the agent, in this run or an earlier one.
    pub is_agents_own: bool,
    /// Where the agent keeps it, if it has said.
    pub transcript: Option<PathBuf>,
}

impl Conversation {
    pub(super) fn unopened(id: String) -> Self {
        Self { id, opened: false, is_reported: false, is_agents_own: false, transcript: None }
    }

    /// Returns false for a hook of another agent's conversation. `is_from_top` says that the
    /// session's own agent is known to have run it.
    pub(super) fn on_hook(&mut self, hook: &Hook, is_from_top: bool) -> bool {
        if hook.conversation != self.id {
            let has_switched =
                matches!(hook.event, HookEvent::Opened { switched } if switched || is_from_top);
            if !has_switched && self.is_reported {
                return false;
            }
            *self = Self::unopened(hook.conversation.clone());
        }
        (self.is_reported, self.is_agents_own) = (true, true);
        self.opened |= hook.event == HookEvent::Prompted;
        self.transcript = hook.transcript.clone().or(self.transcript.take());
        true
    }
}

/// How one can tell that an agent waits for input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reporting {
    /// It says so, through hooks or status sequences.
    Status,
    /// Its screen goes still.
    Quiet,
    /// One cannot, so messages go to it at once.
    Nothing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Process {
    #[default]
    None,
    /// With the messages that its command line carries.
    Starting(Vec<Message>),
    Running(Box<Running>),
}

impl Process {
    pub fn running(&self) -> Option<&Running> {
        if let Self::Running(running) = self { Some(running) } else { None }
    }

    pub fn running_mut(&mut self) -> Option<&mut Running> {
        if let Self::Running(running) = self { Some(running) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub marker: Marker,
    pub signals: Signals,
    /// The number of the host's last event that is reflected here.
    pub seen: u64,
    /// The user has begun a line in the pane.
    pub drafting: bool,
    /// A delivery was asked for, and the host's next event says whether it happened.
    pub delivering: bool,
    /// It has been sent a message through its terminal.
    pub was_typed_to: bool,
    /// The process that ran the first hook. Agents that it starts may inherit the hooks.
    pub hook_sender: Option<u32>,
    /// Handed over, with no sign yet that the agent took them up.
    pub unconfirmed: Vec<Message>,
    /// The tool that it used last in this turn.
    #[serde(skip)]
    pub doing: Option<String>,
    /// The permission whose dialog a hook holds back. The agent says meanwhile that it works.
    #[serde(skip)]
    pub held: Option<String>,
}

impl Running {
    pub fn new(pid: u32, marker: Marker, reporting: Reporting, unconfirmed: Vec<Message>) -> Self {
        Self {
            pid,
            marker,
            signals: Signals::new(reporting),
            seen: 0,
            drafting: false,
            delivering: false,
            was_typed_to: false,
            hook_sender: None,
            unconfirmed,
            doing: None,
            held: None,
        }
    }

    /// The activity once a hook holds back this permission's dialog, or no longer does.
    pub fn after_hold(&mut self, held: Option<String>) -> Option<Activity> {
        self.held = held.clone();
        match held {
            Some(detail) => Some(Activity::Blocked { reason: Reason::Permission, detail }),
            None => {
                self.is_in_dialog().then(|| self.signals.recorded().unwrap_or(Activity::Working))
            }
        }
    }

    pub fn is_in_dialog(&self) -> bool {
        matches!(self.signals.activity, Activity::Blocked { .. })
    }

    /// It has not taken up its last prompt.
    pub fn is_silent(&self) -> bool {
        self.signals.activity == Activity::Starting
    }

    pub fn was_sent_a_command(&self) -> bool {
        self.was_typed_to && self.unconfirmed.first().is_some_and(Message::is_command)
    }

    pub fn can_take_message(&self) -> bool {
        let is_listening = matches!(
            self.signals.activity,
            Activity::Unknown | Activity::Done | Activity::Idle | Activity::Failed(_)
        );
        is_listening && !self.drafting && !self.delivering
    }

    pub fn on_delivered(&mut self, messages: Vec<Message>) {
        (self.unconfirmed, self.was_typed_to) = (messages, true);
        match self.signals.reporting {
            Reporting::Status => self.signals.activity = Activity::Starting,
            Reporting::Quiet => self.signals.activity = Activity::Working,
            Reporting::Nothing => {}
        }
    }

    /// Returns the new activity, unless `activity` changes nothing.
    pub fn change_activity(&mut self, mut activity: Activity) -> Option<Activity> {
        if activity == Activity::Working && self.held.is_some() {
            return None;
        }
        let before = &self.signals.activity;
        match (before, &activity) {
            (Activity::Blocked { .. }, Activity::Idle) if self.signals.dialog_follows_turn => {
                activity = Activity::Done
            }
            (Activity::Blocked { .. }, _) => {}
            _ => self.signals.dialog_follows_turn = *before == Activity::Done,
        }
        // Some agents go from done to idle when input arrives.
        let is_leftover = activity == Activity::Idle
            && matches!(before, Activity::Done | Activity::Failed(_) | Activity::Starting);
        if *before == activity || is_leftover {
            return None;
        }
        match activity {
            Activity::Working => self.unconfirmed.clear(),
            Activity::Blocked { .. } => {}
            _ => self.doing = None,
        }
        self.signals.activity = activity.clone();
        Some(activity)
    }
}
