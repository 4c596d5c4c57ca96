//! Starts and re-adopts hosts, and passes on what they and their agents say.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{launch, outside_edits};
use crate::agent::{self, inbox, literal, prompt};
use crate::daemon::bus::{Bus, Mailbox, blocking};
use crate::daemon::core::{Core, Entry};
use crate::daemon::requests::read_frame;
use crate::process::server_lock::ServerLock;
use crate::process::tree::Marker;
use crate::project::Project;
use crate::protocol::host::{PaneSize, ToHost, Welcome};
use crate::protocol::wire;
use crate::session::event::{AgentEvent, Event};
use crate::session::host_event::{HostEvent, Numbered};
use crate::session::{AgentText, Conversation, Reporting};
use crate::{files, host, text};

const RECONNECT: Duration = Duration::from_secs(1);
/// Keeps a host that hangs up every time from being called in a tight loop.
const CALL_BACK: Duration = Duration::from_millis(20);
/// Twice what a host takes to kill an agent that ignores SIGHUP.
const STOP_PATIENCE: Duration = Duration::from_secs(15);
/// An agent may read a long message from its file some turns later.
const MESSAGES_KEPT: u64 = 100;

pub enum Message {
    Welcomed(u64, Box<Welcome>),
    Event(u64, Numbered),
    /// The inbox has been read up to this event, which comes next.
    EventInTurn(u64, Numbered),
    InboxChanged(u64),
    InboxFileRead(u64, PathBuf),
    /// The session has been given what came from its host and its inbox so far.
    Acknowledge(u64),
    LinkEnded(u64, tokio::task::Id, Result<Ended>),
    /// The host has gone, and so have the agent's processes.
    Gone(u64, AgentEvent),
    /// The run that was asked to stop has had its time.
    StopOverdue(u64, Marker),
}

pub enum Ended {
    NoHost,
    /// It has exited or died, or it has taken another client for the daemon.
    HungUp,
}

#[derive(Default)]
pub struct Hosts {
    pane_size: PaneSize,
    links: BTreeMap<u64, Link>,
    /// What the user is told while a session's host is there and cannot be reached.
    notices: BTreeMap<u64, String>,
    /// The inbox files that have been read. They stay on disk until what they say is stored.
    read: BTreeMap<u64, Vec<PathBuf>>,
}

/// The connection to one run of a host.
struct Link {
    to_host: mpsc::UnboundedSender<ToHost>,
    task: JoinHandle<()>,
    /// The newest event that the host has sent or announced.
    received: u64,
    backlog_end: u64,
    is_syncing: bool,
}

type Connection = (UnixStream, Welcome);

impl Hosts {
    pub fn send(&self, id: u64, message: ToHost) {
        // A host that has gone is noticed by its link.
        let _ = self.links.get(&id).map(|link| link.to_host.send(message));
    }

    pub fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    pub fn notice(&self) -> Option<String> {
        self.notices.values().next().cloned()
    }

    pub fn pane_size(&self) -> PaneSize {
        self.pane_size
    }

    pub fn resize(&mut self, size: PaneSize) {
        self.pane_size = size;
        self.links.keys().for_each(|id| self.send(*id, ToHost::Resize(size)));
    }

    pub fn forget(&mut self, id: u64) {
        self.links.remove(&id);
        self.notices.remove(&id);
        self.delete_read_files(id);
    }

    /// Connects to the host that an earlier daemon left, if there is one.
    pub fn adopt(&mut self, core: &mut Core, bus: &Bus, id: u64) {
        core.entry_mut(id).into_iter().for_each(|entry| entry.catching_up = true);
        let (socket, history) = (core.project.host_socket(id), core.project.session_dir(id).pane());
        self.open_link(bus, id, move || {
            host::await_start(&history);
            host::reach(&socket, &history)
        });
    }

    pub fn launch(
        &mut self,
        core: &Core,
        bus: &Bus,
        id: u64,
        conversation: Conversation,
        message: Option<AgentText>,
    ) {
        let plan = launch::plan(core, id, conversation, message, self.pane_size);
        self.open_link(bus, id, move || {
            let launch = plan?()?;
            // A daemon that died while it started a host may have left one.
            if let Some(connection) = host::reach(&launch.socket, &launch.history)? {
                return Ok(Some(connection));
            }
            let started = host::start(&launch);
            // One that died as it started may have left its agent, which this ends.
            let connection = host::reach(&launch.socket, &launch.history);
            started.and(connection)
        });
    }

    /// `seen` is the host's last event that the session knows of.
    pub fn deliver(&self, core: &Core, id: u64, (number, text): (u64, &AgentText), seen: u64) {
        let Some(session) = core.open_session(id) else { return };
        let text = literal::escaped(text, &session.spec.worktree);
        let dir = core.project.session_dir(id).messages();
        let _ = files::remove_numbered_before(&dir, number.saturating_sub(MESSAGES_KEPT));
        let file = dir.join(format!("{number}.md"));
        files::write_atomic(&file, &text).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        let profile = core.rules(session).agent;
        let before = profile.map(|profile| profile.stash_key.clone()).unwrap_or_default();
        let (enter_delay, pointer) =
            (profile.and_then(|it| it.enter_delay), prompt::pointer(&file));
        self.send(id, ToHost::Deliver { id: number, text, pointer, before, enter_delay, seen });
    }

    /// Also continues a host that is suspended, and kills one that still does not stop.
    pub fn stop_agent(&self, core: &Core, bus: &Bus, id: u64) {
        self.send(id, ToHost::Stop);
        server_lock(&core.project, id).signal(Signal::CONT);
        if let Some(run) = marker(core, id) {
            bus.after(STOP_PATIENCE, Message::StopOverdue(id, run));
        }
    }

    pub fn handle(&mut self, core: &mut Core, bus: &mut Bus, message: Message) {
        match message {
            Message::Welcomed(id, welcome) => self.on_welcome(core, bus, id, *welcome),
            Message::Event(id, event) => {
                let is_last = matches!(event.event, HostEvent::Exited(_));
                self.read_inbox(core, bus, id, if is_last { u64::MAX } else { event.moment });
                bus.then(Message::EventInTurn(id, event));
            }
            Message::EventInTurn(id, event) => {
                let Some(link) = self.links.get_mut(&id) else { return };
                link.received = event.number;
                link.is_syncing &= event.event != HostEvent::Synced;
                bus.tell(id, Event::Agent(AgentEvent::Host(event)));
                bus.then(Message::Acknowledge(id));
            }
            Message::InboxChanged(id) => self.sync_for_inbox(core, id),
            Message::InboxFileRead(id, file) => {
                self.read.entry(id).or_default().push(file);
                if core.entry(id).is_none_or(Entry::is_stored) {
                    self.delete_read_files(id);
                }
            }
            Message::Acknowledge(id) => self.acknowledge(core, id),
            Message::LinkEnded(id, task, ended) => {
                if self.links.get(&id).is_some_and(|link| link.task.id() == task) {
                    self.links.remove(&id);
                    self.on_link_ended(core, bus, id, ended);
                }
            }
            Message::Gone(id, event) => {
                // What it reported before it went counts, so this comes first.
                self.read_inbox(core, bus, id, u64::MAX);
                core.entry_mut(id).into_iter().for_each(|entry| entry.catching_up = false);
                bus.tell(id, Event::Agent(event));
            }
            Message::StopOverdue(id, run) => {
                if marker(core, id) == Some(run) {
                    server_lock(&core.project, id).signal(Signal::KILL);
                }
            }
        }
    }

    fn open_link(
        &mut self,
        bus: &Bus,
        id: u64,
        connect: impl FnOnce() -> Result<Option<Connection>> + Send + 'static,
    ) {
        let (to_host, outgoing) = mpsc::unbounded_channel();
        let previous = self.links.remove(&id).inspect(|link| {
            let _ = link.to_host.send(ToHost::Acknowledge(link.received));
        });
        let mailbox = bus.mailbox.clone();
        let task = tokio::spawn(async move {
            // The last host gives up the socket when it exits.
            if let Some(Link { task, to_host: _kept_open, .. }) = previous {
                let _ = task.await;
            }
            let ended = match blocking(connect).await {
                Ok(Some(connection)) => {
                    relay(id, connection, outgoing, &mailbox).await.map(|()| Ended::HungUp)
                }
                other => other.map(|_| Ended::NoHost),
            };
            mailbox.send(Message::LinkEnded(id, tokio::task::id(), ended));
        });
        self.links
            .insert(id, Link { to_host, task, received: 0, backlog_end: 0, is_syncing: false });
    }

    fn on_welcome(&mut self, core: &mut Core, bus: &mut Bus, id: u64, welcome: Welcome) {
        let (Welcome { pid, marker, user_env, last_event, .. }, config) =
            (welcome, core.settings.config.clone());
        let Some(entry) = core.entry_mut(id) else { return };
        if entry.session.agent().has_retired(&marker) {
            // It only waits to learn that its exit is stored.
            return self.send(id, ToHost::Acknowledge(last_event));
        }
        self.notices.remove(&id);
        entry.user_env = user_env;
        let agent = entry.session.agent();
        if let Some(link) = self.links.get_mut(&id) {
            (link.received, link.backlog_end) = (agent.last_host_event(), last_event);
            // A rebuilt session has missed events that the host has dropped. A new one levels them.
            if !agent.has_process() {
                link.is_syncing = link.to_host.send(ToHost::Sync).is_ok();
            }
        }
        if agent.is_stopping() && entry.is_stored() {
            // The order may have gone down with an earlier link.
            self.send(id, ToHost::Stop);
        }
        let profile = agent::profile(&config, &entry.session.spec.agent);
        let reporting = profile.map_or(Reporting::Nothing, agent::reporting);
        bus.tell(id, Event::Agent(AgentEvent::Connected { pid, marker, reporting, last_event }));
        bus.then(outside_edits::Message::ScanHarness);
        bus.then(Message::Acknowledge(id));
    }

    /// If the session is stored, lets the host and the inbox forget what it was given.
    fn acknowledge(&mut self, core: &mut Core, id: u64) {
        if !core.entry(id).is_some_and(Entry::is_stored) {
            return;
        }
        self.delete_read_files(id);
        self.links.get(&id).inspect(|link| self.send(id, ToHost::Acknowledge(link.received)));
        self.sync_for_inbox(core, id);
        if let Some((entry, link)) = core.entry_mut(id).zip(self.links.get(&id)) {
            entry.catching_up &= link.received < link.backlog_end || link.is_syncing;
        }
    }

    fn delete_read_files(&mut self, id: u64) {
        self.read.remove(&id).into_iter().flatten().for_each(|it| _ = std::fs::remove_file(it));
    }

    /// The inbox is read only ahead of a later host event, which puts the two in their true order.
    /// So this asks the host for an event.
    fn sync_for_inbox(&mut self, core: &Core, id: u64) {
        let Some(link) = self.links.get_mut(&id).filter(|link| !link.is_syncing) else { return };
        if !inbox::messages(&core.project.session_dir(id).inbox(), u64::MAX).is_empty() {
            link.is_syncing = link.to_host.send(ToHost::Sync).is_ok();
        }
    }

    fn read_inbox(&self, core: &Core, bus: &mut Bus, id: u64, before: u64) {
        let mut files = inbox::messages(&core.project.session_dir(id).inbox(), before);
        files.retain(|file| self.read.get(&id).is_none_or(|read| !read.contains(file)));
        for file in files {
            match inbox::read(&file) {
                Ok(message) => bus.tell(id, Event::Agent(AgentEvent::Inbox(message))),
                Err(error) => tracing::warn!("dropping {}: {error:#}", file.display()),
            }
            bus.then(Message::InboxFileRead(id, file));
        }
    }

    fn reconnect(&mut self, core: &Core, bus: &Bus, id: u64, delay: Duration) {
        let (socket, history) = (core.project.host_socket(id), core.project.session_dir(id).pane());
        self.open_link(bus, id, move || {
            std::thread::sleep(delay);
            host::reach(&socket, &history)
        });
    }

    fn on_link_ended(&mut self, core: &mut Core, bus: &mut Bus, id: u64, ended: Result<Ended>) {
        let marker = marker(core, id);
        let Some(entry) = core.entry_mut(id) else { return };
        self.notices.remove(&id);
        let event = match ended {
            Ok(Ended::HungUp) if marker.is_some() => {
                return self.reconnect(core, bus, id, CALL_BACK);
            }
            Ok(_) => AgentEvent::Lost,
            // The host is there, as after an upgrade, and its agent is none the worse for that.
            Err(error) if marker.is_some() && !entry.session.agent().is_stopping() => {
                entry.catching_up = false;
                let name = &entry.session.spec.name;
                let notice = format!(
                    "Cannot reach the pane of {name}: {error:#}. Its agent goes on; \
                     `spinney stop {name}` ends it"
                );
                self.notices.insert(id, notice);
                return self.reconnect(core, bus, id, RECONNECT);
            }
            Err(error) => AgentEvent::FailedToStart(text::printable(&format!("{error:#}")).into()),
        };
        let Some(marker) = marker else { return bus.then(Message::Gone(id, event)) };
        let end_leftovers = move || {
            marker.end(None, Signal::HUP, host::GRACE);
            Ok(())
        };
        bus.spawn(end_leftovers, move |_| Message::Gone(id, event));
    }
}

fn marker(core: &Core, id: u64) -> Option<Marker> {
    core.open_session(id)?.agent().marker().cloned()
}

fn server_lock(project: &Project, id: u64) -> ServerLock {
    ServerLock::in_dir(&project.session_dir(id).pane())
}

/// Ends the host of a session that cannot be stored. A host that is told to quit reports no exit,
/// so the next daemon finds what a reboot leaves.
pub fn end_unrecorded(project: &Project, id: u64) {
    let host = server_lock(project, id);
    host.signal(Signal::TERM);
    host.signal(Signal::CONT);
}

async fn relay(
    id: u64,
    (stream, welcome): Connection,
    mut outgoing: mpsc::UnboundedReceiver<ToHost>,
    mailbox: &Mailbox,
) -> Result<()> {
    stream.set_nonblocking(true)?;
    let (reader, mut writer) = tokio::net::UnixStream::from_std(stream)?.into_split();
    mailbox.send(Message::Welcomed(id, welcome.into()));
    tokio::spawn(async move {
        while let Some(message) = outgoing.recv().await {
            writer.write_all(&wire::encode(&message)?).await?;
        }
        anyhow::Ok(())
    });
    let mut reader = BufReader::new(reader);
    while let Some(event) = read_frame::<Numbered>(&mut reader).await? {
        mailbox.send(Message::Event(id, event));
    }
    Ok(())
}
