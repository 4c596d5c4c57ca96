//! Starts and re-adopts hosts, and passes on what they and their agents say.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::connection::read_frame;
use super::core::{Core, Entry};
use super::handle::{Handle, blocking};
use crate::agent::{self, Start, inbox, prompt};
use crate::process::tree::Marker;
use crate::process::vars;
use crate::protocol::host::{Launch, ToHost, Welcome};
use crate::protocol::wire;
use crate::session::event::{AgentEvent, Event};
use crate::session::host_event::{HostEvent, Numbered};
use crate::session::{Conversation, Reporting};
use crate::worktree::harness_edits;
use crate::{host, text};

const RECONNECT: Duration = Duration::from_secs(1);
/// Keeps a host that hangs up every time from being called in a tight loop.
const CALL_BACK: Duration = Duration::from_millis(20);

/// The connection to one run of a host.
pub struct Link {
    to_host: mpsc::UnboundedSender<ToHost>,
    task: JoinHandle<()>,
    /// The newest event that the host has sent or announced.
    received: u64,
    backlog_end: u64,
    is_syncing: bool,
}

type Connection = (UnixStream, Welcome);

enum Ended {
    NoHost,
    /// It has exited or died, or it has taken another client for the daemon.
    HungUp,
}

impl Core {
    pub fn send_to_host(&self, id: u64, message: ToHost) {
        if let Some(link) = self.sessions.get(&id).and_then(|entry| entry.link.as_ref()) {
            // A host that has gone is noticed by its link.
            let _ = link.to_host.send(message);
        }
    }

    /// Connects to the host that an earlier daemon left, if there is one.
    pub fn adopt(&mut self, id: u64) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        entry.catching_up = true;
        let (socket, history) = (self.project.host_socket(id), self.project.history_dir(id));
        self.open_link(id, move || {
            host::await_start(&history);
            host::reach(&socket, &history)
        });
    }

    pub fn launch(&mut self, id: u64, conversation: Conversation, message: Option<String>) {
        let plan = self.plan_launch(id, conversation, message);
        self.open_link(id, move || {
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

    /// Gathers what a launch needs from the core; the closure does the part that touches files.
    fn plan_launch(
        &self,
        id: u64,
        conversation: Conversation,
        message: Option<String>,
    ) -> Result<impl FnOnce() -> Result<Launch> + use<>> {
        let entry = self.sessions.get(&id).context("the session is finished")?;
        let (spec, user_env) = (entry.session.spec.clone(), entry.user_env.clone());
        let (config, project, size) =
            (self.settings.config.clone(), self.project.clone(), self.pane_size);
        let (own, plan) = (self.worktree_of(id)?, entry.session.plan());
        let mut env = own.env.clone();
        Ok(move || {
            let profile = agent::profile(&config, &spec.agent)?;
            let task = prompt::first(&project, &spec, plan.as_ref(), &config, profile)?;
            crate::workspace::PythonLayer::make(&env)?;
            env.set(vars::AGENT, &spec.agent);
            let (conversation, message) = (&conversation, message.as_deref());
            let (dir, inbox) = (&project.session_dir(id), &project.inbox(id));
            let locks = &crate::lock::dir(&project);
            let (task, worktree) = (&task, &spec.worktree);
            let start = Start { profile, conversation, task, message, dir, inbox, locks, worktree };
            let (program, mut args) = start.prepare(&mut env, &[&spec.worktree, &project.main])?;
            agent::pushing::forbid(&spec.worktree, &mut env)?;
            let marker = Marker::unique();
            marker.mark(&mut env);
            agent::codex::fill_in_settings(&mut args, &env, &project.main, dir)?;
            harness_edits::join(&own, agent::has_tool_hooks(&config, &spec.agent))?;
            Ok(Launch {
                program,
                args,
                dir: spec.worktree,
                env,
                user_env,
                marker,
                size,
                socket: project.host_socket(id),
                history: project.history_dir(id),
                quiet: profile.quiet,
                phrases: profile.screen.all(),
            })
        })
    }

    fn open_link(
        &mut self,
        id: u64,
        connect: impl FnOnce() -> Result<Option<Connection>> + Send + 'static,
    ) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        let (to_host, outgoing) = mpsc::unbounded_channel();
        let previous = entry.link.take().inspect(|link| {
            let _ = link.to_host.send(ToHost::Acknowledge(link.received));
        });
        let handle = self.handle.clone();
        let task = tokio::spawn(async move {
            // The last host gives up the socket when it exits.
            if let Some(Link { task, to_host: _kept_open, .. }) = previous {
                let _ = task.await;
            }
            let ended = match blocking(connect).await {
                Ok(Some(connection)) => {
                    relay(id, connection, outgoing, &handle).await.map(|()| Ended::HungUp)
                }
                other => other.map(|_| Ended::NoHost),
            };
            let link = tokio::task::id();
            handle.post(move |core| core.link_ended(id, link, ended));
        });
        entry.link = Some(Link { to_host, task, received: 0, backlog_end: 0, is_syncing: false });
    }

    fn welcome(&mut self, id: u64, Welcome { pid, marker, user_env, last_event, .. }: Welcome) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        if entry.session.has_retired(&marker) {
            // It only waits to hear that its exit is stored.
            return self.send_to_host(id, ToHost::Acknowledge(last_event));
        }
        entry.link_notice = None;
        entry.user_env = user_env;
        if let Some(link) = &mut entry.link {
            (link.received, link.backlog_end) = (entry.session.last_host_event(), last_event);
            // A rebuilt session has missed events that the host has dropped. A new one levels them.
            if !entry.session.has_process() {
                link.is_syncing = link.to_host.send(ToHost::Sync).is_ok();
            }
        }
        let profile = agent::profile(&self.settings.config, &entry.session.spec.agent);
        let reporting = profile.map_or(Reporting::Nothing, agent::reporting);
        if entry.session.is_stopping_agent() && entry.is_stored() {
            // The order may have gone down with an earlier link.
            self.send_to_host(id, ToHost::Stop);
        }
        self.tell(id, Event::Agent(AgentEvent::Connected { pid, marker, reporting, last_event }));
        self.look_at_harness();
        self.catch_up_with_host(id);
    }

    fn hear_host(&mut self, id: u64, event: Numbered) {
        let is_last = matches!(event.event, HostEvent::Exited(_));
        self.read_inbox(id, if is_last { u64::MAX } else { event.moment });
        let Some(link) = self.sessions.get_mut(&id).and_then(|entry| entry.link.as_mut()) else {
            return;
        };
        link.received = event.number;
        link.is_syncing &= event.event != HostEvent::Synced;
        self.tell(id, Event::Agent(AgentEvent::Host(event)));
        self.catch_up_with_host(id);
    }

    /// Lets the host forget what is stored, and reads what the agent has said meanwhile.
    pub fn catch_up_with_host(&mut self, id: u64) {
        let Some(entry) = self.sessions.get_mut(&id).filter(|entry| entry.is_stored()) else {
            return;
        };
        entry.unstored_letters.drain(..).for_each(|letter| drop(std::fs::remove_file(letter)));
        if let Some(link) = &entry.link {
            let _ = link.to_host.send(ToHost::Acknowledge(link.received));
        }
        self.collect_letters(id);
        if let Some(Entry { link: Some(link), catching_up, .. }) = self.sessions.get_mut(&id) {
            *catching_up &= link.received < link.backlog_end || link.is_syncing;
        }
    }

    /// Letters are read ahead of the host's next event, which puts the two in their true order.
    pub fn collect_letters(&mut self, id: u64) {
        let Some(link) = self.sessions.get_mut(&id).and_then(|entry| entry.link.as_mut()) else {
            return;
        };
        if !link.is_syncing && !inbox::messages(&self.project.inbox(id), u64::MAX).is_empty() {
            link.is_syncing = link.to_host.send(ToHost::Sync).is_ok();
        }
    }

    fn read_inbox(&mut self, id: u64, before: u64) {
        for letter in inbox::messages(&self.project.inbox(id), before) {
            if self.sessions.get(&id).is_some_and(|it| it.unstored_letters.contains(&letter)) {
                continue;
            }
            match inbox::read(&letter) {
                Ok(said) => self.tell(id, Event::Agent(AgentEvent::Inbox(said))),
                Err(error) => tracing::warn!("dropping {}: {error:#}", letter.display()),
            }
            match self.sessions.get_mut(&id).filter(|entry| !entry.is_stored()) {
                Some(entry) => entry.unstored_letters.push(letter),
                None => drop(std::fs::remove_file(letter)),
            }
        }
    }

    fn reconnect(&mut self, id: u64, delay: Duration) {
        let (socket, history) = (self.project.host_socket(id), self.project.history_dir(id));
        self.open_link(id, move || {
            std::thread::sleep(delay);
            host::reach(&socket, &history)
        });
    }

    fn link_ended(&mut self, id: u64, link: tokio::task::Id, ended: Result<Ended>) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        if entry.link.take_if(|current| current.task.id() == link).is_none() {
            return;
        }
        if matches!(ended, Ok(Ended::HungUp)) && entry.session.marker().is_some() {
            return self.reconnect(id, CALL_BACK);
        }
        if let Err(error) = &ended
            && entry.session.keeps_agent()
        {
            // The host is there, as after an upgrade, and its agent is none the worse for that.
            entry.catching_up = false;
            let name = &entry.session.spec.name;
            entry.link_notice = Some(format!(
                "Cannot reach the pane of {name}: {error:#}. Its agent goes on; \
                 `spinney stop {name}` ends it"
            ));
            return self.reconnect(id, RECONNECT);
        }
        entry.link_notice = None;
        let event = match ended {
            Ok(_) => AgentEvent::Lost,
            Err(error) => AgentEvent::FailedToStart(text::printable(&format!("{error:#}")).into()),
        };
        let marker = entry.session.marker().cloned();
        let finish = move |core: &mut Self| {
            // What it reported before it went counts, so this comes first.
            core.read_inbox(id, u64::MAX);
            core.sessions.get_mut(&id).into_iter().for_each(|entry| entry.catching_up = false);
            core.tell(id, Event::Agent(event));
        };
        match marker {
            None => finish(self),
            Some(marker) => {
                let end_leftovers = move || {
                    marker.end(None, Signal::HUP, host::GRACE);
                    Ok(())
                };
                self.in_background(end_leftovers, |core, _| finish(core));
            }
        }
    }
}

async fn relay(
    id: u64,
    (stream, welcome): Connection,
    mut outgoing: mpsc::UnboundedReceiver<ToHost>,
    handle: &Handle,
) -> Result<()> {
    stream.set_nonblocking(true)?;
    let (reader, mut writer) = tokio::net::UnixStream::from_std(stream)?.into_split();
    handle.post(move |core| core.welcome(id, welcome));
    tokio::spawn(async move {
        while let Some(message) = outgoing.recv().await {
            writer.write_all(&wire::encode(&message)?).await?;
        }
        anyhow::Ok(())
    });
    let mut reader = BufReader::new(reader);
    while let Some(event) = read_frame::<Numbered>(&mut reader).await? {
        handle.post(move |core| core.hear_host(id, event));
    }
    Ok(())
}
