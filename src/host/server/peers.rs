//! What the host does for the daemon and for viewers.

use std::time::{Duration, Instant};

use super::{Phase, Ready, Server};
use crate::host::connection::Connection;
use crate::host::viewer::Viewer;
use crate::host::{draft, emulator};
use crate::protocol::host::{Role, ToHost, Welcome};
use crate::protocol::pane::{FromViewer, Input, Intent};
use crate::protocol::wire;
use crate::session::host_event::HostEvent;

/// After Ctrl+Z a program may wait for SIGCONT without ever being stopped: the kernel drops
/// SIGTSTP where there is no shell. This is the time that it gets to begin waiting.
const SUSPENSION: Duration = Duration::from_millis(500);
/// Past this many connections that have not sent their role, the oldest are closed.
const MOST_UNIDENTIFIED: usize = 64;
const MOST_VIEWERS: usize = 64;
/// A greeting and a role take a few bytes.
const LONGEST_HANDSHAKE: usize = 1 << 10;

impl Server {
    pub(super) fn connections(&self) -> impl Iterator<Item = &Connection> {
        let viewers = self.viewers.iter().map(|viewer| &viewer.connection);
        viewers.chain(&self.unidentified).chain(self.daemon.iter().map(|(daemon, _)| daemon))
    }

    pub(super) fn read_peers(&mut self, ready: &Ready, scratch: &mut [u8]) {
        let viewers = self.viewers.iter_mut().map(|viewer| &mut viewer.connection);
        let daemon = self.daemon.iter_mut().map(|(daemon, _)| daemon);
        for connection in viewers.chain(&mut self.unidentified).chain(daemon) {
            if ready.has(Some(connection.poll_fd())) {
                connection.exchange(scratch);
            }
        }
        for mut connection in std::mem::take(&mut self.unidentified) {
            match connection.next() {
                Some(Role::Daemon) => self.welcome(connection),
                Some(Role::Viewer) if !self.has_ended() && self.viewers.len() < MOST_VIEWERS => {
                    self.viewers.push(Viewer::new(connection))
                }
                None if !connection.is_closed && connection.unfinished() <= LONGEST_HANDSHAKE => {
                    self.unidentified.push(connection)
                }
                _ => {}
            }
        }
        // Viewers come first, so that no message is typed into a draft that has just begun.
        for index in 0..self.viewers.len() {
            while let Some(message) = self.viewers[index].connection.next() {
                self.on_viewer_message(index, message);
            }
        }
        while let Some(message) = self.daemon.as_mut().and_then(|(daemon, _)| daemon.next()) {
            self.on_daemon_message(message);
        }
        self.shed_load();
        self.daemon.take_if(|(daemon, _)| daemon.is_closed);
        self.viewers.retain(|viewer| !viewer.connection.is_closed);
        self.fit_size();
    }

    /// Closes connections that use up memory by never finishing a message.
    fn shed_load(&mut self) {
        self.unidentified.drain(..self.unidentified.len().saturating_sub(MOST_UNIDENTIFIED));
        let held: usize = self.viewers.iter().map(|it| it.connection.unfinished()).sum();
        if held > wire::LARGEST_FRAME
            && let Some(heaviest) =
                self.viewers.iter_mut().max_by_key(|it| it.connection.unfinished())
        {
            heaviest.connection.is_closed = true;
        }
    }

    fn welcome(&mut self, mut daemon: Connection) {
        daemon.send(&Welcome {
            pid: self.program.pid(),
            host_pid: std::process::id(),
            marker: self.launch.marker.clone(),
            user_env: self.launch.user_env.clone(),
            last_event: self.events.last(),
        });
        self.daemon = Some((daemon, 0));
    }

    pub(super) fn send_events(&mut self) {
        let Some((daemon, sent)) = &mut self.daemon else { return };
        for event in self.events.after(*sent) {
            if daemon.is_backed_up() {
                return;
            }
            daemon.send(event);
            *sent = event.number;
        }
    }

    fn on_daemon_message(&mut self, message: ToHost) {
        match message {
            ToHost::Acknowledge(number) => self.events.acknowledge(number),
            ToHost::Deliver { id, text, pointer, before, enter_delay, seen } => {
                let keys = draft::keys_for(&text, &pointer, self.emulator.modes().bracketed_paste);
                self.deliver(id, &(before + &keys), enter_delay, seen);
            }
            ToHost::Sync if self.has_ended() => {}
            ToHost::Sync => self.events.push(HostEvent::Synced),
            ToHost::Dialog(is_open) => self.draft.is_behind_dialog = is_open,
            ToHost::Resize(size) => self.launch.size = size,
            ToHost::Disown => self.is_disowned = true,
            ToHost::Stop => self.end_processes(),
        }
    }

    fn deliver(&mut self, id: u64, keys: &str, enter_delay: Option<Duration>, seen: u64) {
        if !matches!(self.phase, Phase::Running) || self.delivered.contains(&id) {
            return;
        }
        self.observer.scan(&mut self.emulator, &mut self.events);
        if self.draft.is_begun() || self.events.last() > seen {
            return;
        }
        let keys = if enter_delay.is_some() { keys.trim_end_matches('\r') } else { keys };
        if self.program.write_message(keys) {
            self.enter_delay = enter_delay;
            self.delivered.insert(id);
            self.events.push(HostEvent::Delivered { id });
        }
    }

    fn on_viewer_message(&mut self, index: usize, message: FromViewer) {
        let viewer = &mut self.viewers[index];
        match message {
            FromViewer::Next => viewer.is_ready = true,
            FromViewer::Resize(size) => self.launch.size = size,
            FromViewer::Borrow(size) => {
                (viewer.borrowed_size, viewer.used) = (Some(size), Some(Instant::now()))
            }
            FromViewer::Input(input) => {
                viewer.note_input();
                if input.intent != Intent::Other {
                    viewer.used = Some(Instant::now());
                }
                self.type_input(&input);
            }
        }
    }

    fn type_input(&mut self, input: &Input) {
        // The program is to see the size that the user sees.
        self.fit_size();
        if !self.program.write(&input.bytes) {
            self.emulator.requests.bell = true;
            return self.note_change();
        }
        let was_drafting = self.draft.is_begun();
        self.draft.apply(&input.intent);
        match input.intent {
            // This is sent before the end of the draft, which alone would let the daemon deliver.
            Intent::Submit => self.events.push(HostEvent::Submitted),
            Intent::Suspend => self.wake_program_at = Some(Instant::now() + SUSPENSION),
            _ => {}
        }
        if self.draft.is_begun() != was_drafting {
            self.events.push(HostEvent::Drafting(!was_drafting));
        }
    }

    /// Resizes only on a real change, since programs repaint everything.
    fn fit_size(&mut self) {
        let borrowed = self.viewers.iter().max_by_key(|it| it.used).and_then(|it| it.borrowed_size);
        let size = emulator::clamp_size(borrowed.unwrap_or(self.launch.size));
        if size != self.emulator.size() && !self.has_ended() {
            self.emulator.resize(size);
            self.program.resize(size);
            self.note_change();
        }
    }
}
