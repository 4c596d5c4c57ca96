//! The agent's process and conversation, and the outbox of messages for it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Session;
use super::event::{Effect, Rules};
use super::phase::Phase;
use super::signals::{Activity, Signals};
use crate::process::tree::Marker;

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Process {
    None,
    /// With the messages that its command line carries.
    Starting(Vec<Message>),
    Running(Box<Running>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub marker: Marker,
    pub signals: Signals,
    /// The number of the host's last event that is reflected here.
    pub seen: u64,
    pub drafting: bool,
    /// A delivery was asked for, and the host's next event says whether it happened.
    pub delivering: bool,
    /// It has been sent a message through its terminal.
    pub was_typed_to: bool,
    /// The process that ran the first hook. Agents that it starts may inherit the hooks.
    pub hook_sender: Option<u32>,
    /// Handed over, with no sign yet that the agent took them up.
    pub unconfirmed: Vec<Message>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    pub text: String,
}

impl Message {
    /// Whether it is one of the agent's own commands, such as `/clear`.
    pub(super) fn is_command(&self) -> bool {
        let first_word = self.text.split_whitespace().next().unwrap_or_default();
        first_word.strip_prefix('/').is_some_and(|name| !name.contains(['/', '.']))
    }
}

fn joined(messages: &[Message]) -> String {
    messages.iter().map(|message| message.text.as_str()).collect::<Vec<_>>().join("\n\n")
}

impl Session {
    pub(super) fn running(&self) -> Option<&Running> {
        match &self.process {
            Process::Running(running) => Some(running),
            _ => None,
        }
    }

    pub(super) fn running_mut(&mut self) -> Option<&mut Running> {
        match &mut self.process {
            Process::Running(running) => Some(running),
            _ => None,
        }
    }

    /// Marks the processes of the agent's current run.
    pub fn marker(&self) -> Option<&Marker> {
        self.running().map(|running| &running.marker)
    }

    /// Its agent runs, and nobody has asked it to stop.
    pub fn keeps_agent(&self) -> bool {
        self.running().is_some() && !self.live.stopping
    }

    pub fn is_stopping_agent(&self) -> bool {
        self.live.stopping
    }

    pub fn has_retired(&self, marker: &Marker) -> bool {
        self.retired.as_ref() == Some(marker)
    }

    pub fn last_host_event(&self) -> u64 {
        self.running().map_or(0, |running| running.seen)
    }

    pub(super) fn usage_effect(&mut self) -> Option<Effect> {
        let Conversation { id, transcript, .. } = &self.conversation;
        let transcript =
            transcript.clone().filter(|_| std::mem::take(&mut self.live.usage_is_due))?;
        Some(Effect::ReadUsage { conversation: id.clone(), transcript })
    }

    /// Whether what the agent does can change the phase.
    pub(super) fn follows_agent(&self) -> bool {
        self.prepared
            && matches!(
                self.phase,
                Phase::Working | Phase::Checking | Phase::Ready | Phase::NeedsYou { .. }
            )
    }

    /// Keys that answer a dialog are no half-typed line, and only the daemon knows of dialogs.
    pub(super) fn dialog_effect(&mut self) -> Option<Effect> {
        let is_open = self
            .running()
            .map(|running| matches!(running.signals.activity, Activity::Blocked { .. }));
        let told = std::mem::replace(&mut self.live.dialog_told, is_open);
        is_open.filter(|_| told != is_open).map(Effect::Dialog)
    }

    pub(super) fn resumes_by_typing(&self, rules: &Rules) -> bool {
        self.conversation.opened && rules.agent.is_some_and(|agent| agent.is_typed_to_on_resume())
    }

    pub(super) fn is_drafting(&self) -> bool {
        self.running().is_some_and(|running| running.drafting)
    }

    /// Queues a message. Unless the session is yet to start or a dialog is open, its turn begins.
    pub(super) fn post(&mut self, text: String) {
        self.last_message += 1;
        self.outbox.push(Message { id: self.last_message, text });
        self.blocked_on = None;
        self.awaits_retry = false;
        if self.has_worktree() && !self.phase.is_in_turn() {
            self.begin_turn();
        }
    }

    pub(super) fn begin_turn(&mut self) {
        self.phase = Phase::Working;
        self.live.stop_requested = false;
        self.checks.end_request();
        self.checks.reset_reruns();
        self.setback = None;
    }

    pub(super) fn agent_effect(&mut self, rules: &Rules) -> Option<Effect> {
        let must_stop = self.live.stop_requested || !self.follows_agent();
        let must_wait = self.awaits_retry || self.is_users_turn();
        match &mut self.process {
            Process::None => {
                // A commit that is under way is cancelled by this flag.
                self.live.stop_requested &= self.phase.is_committing();
                let may_start = rules.hold.is_none() && !rules.closing_down && !self.awaits_retry;
                if self.phase != Phase::Working || !may_start || self.live.job.is_some() {
                    return None;
                }
                let messages = if self.resumes_by_typing(rules) {
                    if self.outbox.is_empty() {
                        self.post(super::GO_ON.into());
                    }
                    Vec::new()
                } else {
                    std::mem::take(&mut self.outbox)
                };
                let message = (!messages.is_empty()).then(|| joined(&messages));
                self.process = Process::Starting(messages);
                Some(Effect::Launch { conversation: self.conversation.clone(), message })
            }
            Process::Starting(_) => None,
            Process::Running(_) if self.live.stopping => None,
            Process::Running(_) if must_stop => {
                self.live.stopping = true;
                Some(Effect::StopAgent)
            }
            Process::Running(running) => {
                // A command would take the next message for its arguments, so it goes alone.
                let batch =
                    self.outbox.chunk_by(|a, b| !a.is_command() && !b.is_command()).next()?;
                let id = batch.last()?.id;
                let is_listening = matches!(
                    running.signals.activity,
                    Activity::Unknown | Activity::Done | Activity::Idle | Activity::Failed(_)
                );
                if !is_listening || running.drafting || running.delivering || must_wait {
                    return None;
                }
                running.delivering = true;
                Some(Effect::Deliver { id, text: joined(batch), seen: running.seen })
            }
        }
    }
}
