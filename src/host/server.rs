//! The host's loop: one thread that sleeps until the program, a socket or a deadline needs it.

mod peers;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM};

use super::connection::Connection;
use super::draft::UnsentLine;
use super::emulator::{self, Emulator};
use super::events::Events;
use super::history::History;
use super::observer::Observer;
use super::orphans::Run;
use super::program::Program;
use super::viewer::Viewer;
use crate::files;
use crate::process::server_lock::ServerLock;
use crate::protocol::host::{Launch, VERSION};
use crate::protocol::pane::Frame;
use crate::protocol::wire;
use crate::session::host_event::{Exit, HostEvent};

/// The saved screen is at most this much older than the real one.
const SAVE_DELAY: Duration = Duration::from_secs(2);
/// How often a host that waits for a daemon after its program's end checks that its folder exists.
const FOLDER_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How many reads of a flood are parsed before keys and viewers get their turn.
const READS_PER_POLL: usize = 8;
/// A shorter read has emptied the PTY, so the echo of a key goes out without a second read.
const LONGEST_ECHO: usize = 256;
/// Enough to empty a PTY, and an end if something that escaped still writes to it.
const LAST_READS: usize = 256;
const LAST_LINES: usize = 12;

enum Phase {
    Running,
    /// A thread is ending the run's processes, and sets this when they have gone.
    Ending(Arc<AtomicBool>),
    Ended,
}

pub struct Server {
    /// The pane returns to `launch.size` when no viewer borrows another size.
    launch: Launch,
    phase: Phase,
    program: Program,
    emulator: Emulator,
    observer: Observer,
    events: Events,
    draft: UnsentLine,
    delivered: HashSet<u64>,
    listener: UnixListener,
    _server_lock: File,
    /// Connections that have not said what they are.
    unidentified: Vec<Connection>,
    /// The daemon's connection, with the number of the last event that it was sent.
    daemon: Option<(Connection, u64)>,
    viewers: Vec<Viewer>,
    /// Signals and threads write to `waker` to make `woken` readable.
    waker: Arc<UnixStream>,
    woken: UnixStream,
    must_quit: Arc<AtomicBool>,
    got_sigcont: Arc<AtomicBool>,
    is_disowned: bool,
    save_at: Option<Instant>,
    wake_program_at: Option<Instant>,
    /// Set while a typed message still needs its Enter. The delay starts at the next output.
    enter_delay: Option<Duration>,
    enter_at: Option<Instant>,
}

impl Server {
    pub fn start(launch: Launch) -> Result<Self> {
        let (waker, woken) = UnixStream::pair()?;
        woken.set_nonblocking(true)?;
        let must_quit = Arc::<AtomicBool>::default();
        for signal in [SIGTERM, SIGHUP, SIGINT] {
            signal_hook::flag::register(signal, must_quit.clone())?;
        }
        let got_sigcont = Arc::<AtomicBool>::default();
        signal_hook::flag::register(SIGCONT, got_sigcont.clone())?;
        for signal in [SIGTERM, SIGHUP, SIGINT, SIGCHLD, SIGCONT] {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        files::create_private_dir(&launch.history)?;
        let (listener, _server_lock) = claim_socket(&launch)?;
        Run::in_dir(&launch.history).begin(&launch.marker);
        let size = emulator::clamp_size(launch.size);
        let started = History::open(&launch.history)
            .and_then(|history| Ok((history, Program::start(&launch, size)?)));
        let (mut history, program) =
            started.inspect_err(|_| drop(fs::remove_file(&launch.socket)))?;
        Run::in_dir(&launch.history).note_program(&launch.marker, program.pid());
        history.append_saved_screen();
        let mut emulator = Emulator::new(size, history);
        emulator.socket_dir = launch.socket.parent().map(Into::into);
        Ok(Self {
            phase: Phase::Running,
            program,
            emulator,
            observer: Observer::new(launch.phrases.clone(), launch.quiet),
            events: Events::default(),
            draft: UnsentLine::default(),
            delivered: HashSet::new(),
            listener,
            _server_lock,
            unidentified: Vec::new(),
            daemon: None,
            viewers: Vec::new(),
            waker: Arc::new(waker),
            woken,
            must_quit,
            got_sigcont,
            is_disowned: false,
            save_at: None,
            wake_program_at: None,
            enter_delay: None,
            enter_at: None,
            launch,
        })
    }

    pub fn run(mut self) -> Result<()> {
        let result = self.serve();
        // Before the listener closes, or this could remove the next host's socket.
        let _ = fs::remove_file(&self.launch.socket);
        result
    }

    fn serve(&mut self) -> Result<()> {
        let mut scratch = vec![0; 32 << 10];
        loop {
            let ready = self.wait()?;
            self.events.moment = crate::process::monotonic_nanos();
            // Output comes first, so that no message is typed into a dialog that has just opened.
            if ready.has(self.program.poll_fd()) {
                self.program.flush();
                let awaits_echo = self.viewers.iter().any(Viewer::awaits_echo);
                let least = if awaits_echo { LONGEST_ECHO } else { 1 };
                self.read_output(&mut scratch, READS_PER_POLL, least);
            }
            if ready.has(Some(&self.woken)) {
                let _ = self.woken.read(&mut scratch);
                self.check_program(&mut scratch);
                self.keep_listening();
            }
            self.read_peers(&ready, &mut scratch);
            self.run_due_timers();
            self.send_events();
            if self.has_ended() && (self.events.is_empty() || !self.expects_daemon()) {
                return Ok(());
            }
            // Accepting comes last, so that a new host finds this one gone after its exit is stored.
            if ready.has(Some(&self.listener)) {
                let accepted = self.listener.accept().ok();
                self.unidentified
                    .extend(accepted.and_then(|(new, _)| Connection::accept(new).ok()));
            }
        }
    }

    /// Puts the socket back if a cleaner has removed it. If that fails, the next signal tries again.
    fn keep_listening(&mut self) {
        if self.got_sigcont.swap(false, Ordering::SeqCst)
            && !self.launch.socket.exists()
            && let Ok(listener) = wire::listen_without_blocking(&self.launch.socket)
        {
            self.listener = listener;
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended)
    }

    /// Whether a daemon may still come for the events. None looks for a host whose folder has gone.
    fn expects_daemon(&self) -> bool {
        !self.is_disowned && !self.is_quitting() && self.launch.history.exists()
    }

    fn is_quitting(&self) -> bool {
        self.must_quit.load(Ordering::SeqCst)
    }

    fn wait(&self) -> Result<Ready> {
        let mut watched = vec![
            PollFd::new(&self.woken, PollFlags::IN),
            PollFd::new(&self.listener, PollFlags::IN),
        ];
        watched.extend(self.connections().map(Connection::poll_fd));
        let mut deadline = Some(Instant::now() + FOLDER_CHECK_INTERVAL);
        if !self.has_ended() {
            watched.extend(self.program.poll_fd());
            let (sync, scan) = (self.emulator.sync_deadline(), self.observer.deadline());
            let own = [self.save_at, self.wake_program_at, self.enter_at, sync, scan];
            deadline = self.viewers.iter().map(Viewer::deadline).chain(own).flatten().min();
        }
        let timeout = deadline.map(|time| time.saturating_duration_since(Instant::now()));
        let timeout = timeout.map(Timespec::try_from).transpose()?;
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, timeout.as_ref()))?;
        let ready = watched.iter().filter(|watched| !watched.revents().is_empty());
        Ok(Ready(ready.map(|watched| watched.as_fd().as_raw_fd()).collect()))
    }

    /// Reads up to `reads` times, and stops after a read of fewer than `least` bytes.
    fn read_output(&mut self, scratch: &mut [u8], reads: usize, least: usize) {
        for _ in 0..reads {
            let output = self.program.read(scratch);
            if output.is_empty() {
                return;
            }
            self.emulator.feed(output);
            self.note_change();
            if output.len() < least {
                return;
            }
        }
    }

    /// Passes on what the program asked for, and plans what a changed screen calls for.
    fn note_change(&mut self) {
        let requests = std::mem::take(&mut self.emulator.requests);
        if !requests.replies.is_empty() {
            self.program.write(requests.replies.as_bytes());
        }
        self.viewers.iter_mut().for_each(|viewer| viewer.note_change(&requests));
        if let Some(status) = requests.statuses.last() {
            self.observer.note_status(status);
        }
        requests.statuses.into_iter().for_each(|body| self.events.push(HostEvent::Status(body)));
        self.observer.note_output();
        if let Some(delay) = self.enter_delay.take() {
            self.enter_at = Instant::now().checked_add(delay);
        }
        self.save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
    }

    fn run_due_timers(&mut self) {
        if self.has_ended() {
            return;
        }
        let now = Instant::now();
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|time| time <= now);
        if is_due(self.emulator.sync_deadline()) {
            self.emulator.end_sync();
            self.note_change();
        }
        for viewer in self.viewers.iter_mut().filter(|viewer| is_due(viewer.deadline())) {
            // A viewer reads history from the disk, and it must meet the top of its screen.
            self.emulator.history().flush();
            viewer.show(self.emulator.frame());
        }
        if is_due(self.observer.deadline()) {
            self.observer.scan(&mut self.emulator, &mut self.events);
        }
        if is_due(self.enter_at) {
            self.enter_at = None;
            // It would answer a dialog, or send what the user has begun to type.
            if !self.draft.is_behind_dialog && !self.draft.is_begun() {
                self.program.write(b"\r");
            }
        }
        if is_due(self.wake_program_at) {
            self.wake_program_at = None;
            self.program.wake();
        }
        if is_due(self.save_at) {
            let screen = self.emulator.frame();
            let has_begun = self.emulator.history().start_saving(screen);
            self.save_at = (!has_begun).then(|| now + SAVE_DELAY);
        }
    }

    fn check_program(&mut self, scratch: &mut [u8]) {
        let code = self.program.exit_code();
        match &self.phase {
            Phase::Running if code.is_some() || self.is_quitting() => self.end_processes(),
            Phase::Ending(gone) if gone.load(Ordering::SeqCst) => {
                // Without a code, the kernel has yet to carry out a SIGKILL.
                self.finish(code.unwrap_or(128 + libc::SIGKILL), scratch);
            }
            _ => {}
        }
    }

    /// Ends the program on a thread, since it may print and query the terminal as it stops.
    fn end_processes(&mut self) {
        if !matches!(self.phase, Phase::Running) {
            return;
        }
        let gone = Arc::<AtomicBool>::default();
        self.phase = Phase::Ending(gone.clone());
        let (marker, waker) = (self.launch.marker.clone(), self.waker.clone());
        let run = Run::in_dir(&self.launch.history);
        std::thread::spawn(move || {
            run.end(&marker, Some(std::process::id()));
            gone.store(true, Ordering::SeqCst);
            let _ = (&*waker).write(&[0]);
        });
    }

    fn finish(&mut self, code: i32, scratch: &mut [u8]) {
        let message_unread = self.program.left_message_unread();
        self.read_output(scratch, LAST_READS, 1);
        self.emulator.end_sync();
        self.note_change();
        self.phase = Phase::Ended;
        let screen = Frame { ended: true, ..self.emulator.frame() };
        self.emulator.history().save(&screen);
        self.viewers.drain(..).for_each(|mut viewer| viewer.show(screen.clone()));
        // A host that is told to quit cut the program short, which is not the program's failure.
        if !self.is_quitting() {
            let text = self.emulator.text();
            let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
            let last_lines = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
            self.events.push(HostEvent::Exited(Exit { code, message_unread, last_lines }));
        }
    }
}

/// The descriptors that can be read or written.
struct Ready(Vec<RawFd>);

impl Ready {
    fn has(&self, source: Option<impl AsFd>) -> bool {
        source.is_some_and(|source| self.0.contains(&source.as_fd().as_raw_fd()))
    }
}

fn claim_socket(launch: &Launch) -> Result<(UnixListener, File)> {
    // Of two hosts that start at once for one session, the second finds the first.
    let turn = File::open(&launch.history)?;
    turn.lock()?;
    let server_lock = ServerLock::in_dir(&launch.history);
    server_lock.restore_socket(&launch.socket);
    let is_free = wire::connect(&launch.socket, VERSION)?.is_none();
    ensure!(is_free, "a program is already running in this pane");
    let claim = server_lock.claim()?;
    Ok((wire::listen_without_blocking(&launch.socket)?, claim))
}
