//! Listens at the fail points of one repository's processes, and kills some of them on cue.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use spinney::fail_point::VARIABLE;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// A kill at one of these git commands is the same as one at the next step.
const READ_ONLY: &str = "cat-file check-attr check-ignore check-ref-format config diff diff-index \
    diff-tree for-each-ref log ls-files ls-tree merge-base rev-list rev-parse var version";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Victim {
    Daemon,
    Host,
    Client,
    /// With agents, gates and git, as in a power cut.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blow {
    Now(Victim),
    /// The step goes on meanwhile.
    After(Duration, Victim),
    /// The git that is about to start dies when a file reaches this size, and everything with it.
    InWrite(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// `before` or `after`. After a command it has started, and later it has `ended`.
    pub when: String,
    /// Such as `git merge`, `write landing.json` or `store ready`.
    pub what: String,
    /// Counts the steps of this name since the plan was made.
    pub number: usize,
}

impl Step {
    pub fn starts_git(&self) -> bool {
        self.when == "before" && self.what.starts_with("git ")
    }
}

pub type Plan = Box<dyn FnMut(&Step) -> Option<Blow> + Send>;

#[derive(Default)]
struct State {
    plan: Option<Plan>,
    counts: HashMap<(String, String), usize>,
    /// The git command whose end is the cue.
    doomed: Option<Step>,
    kills: Vec<(Step, Blow)>,
    is_over: bool,
}

pub struct Killer {
    pub socket: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Killer {
    pub fn new(root: &Path) -> Self {
        let killer = Self { socket: root.join("steps"), state: Arc::default() };
        let listener = UnixListener::bind(&killer.socket).unwrap();
        let (socket, state) = (killer.socket.clone(), killer.state.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut said = String::new();
                let _ = stream.read_to_string(&mut said);
                let mut state = state.lock().unwrap();
                if state.is_over {
                    return;
                }
                if let Some((when, what)) = name(&said) {
                    state.hear(when, what, stream, &socket);
                }
            }
        });
        killer
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn follow(&self, plan: Plan) {
        let mut state = self.state();
        state.plan = Some(plan);
        state.counts.clear();
    }

    /// False while a kill is still due.
    pub fn stand_down(&self) -> bool {
        let mut state = self.state();
        state.plan = None;
        state.doomed.is_none()
    }

    /// Waits for one that is under way.
    pub fn kills(&self) -> Vec<(Step, Blow)> {
        self.state().kills.clone()
    }

    pub fn processes(&self) -> Vec<Process> {
        processes(&self.socket)
    }
}

impl Drop for Killer {
    fn drop(&mut self) {
        self.state().is_over = true;
        let _ = UnixStream::connect(&self.socket);
        kill(Victim::Everything, &self.socket);
    }
}

impl State {
    /// The process waits until `stream` is dropped.
    fn hear(&mut self, when: String, what: String, mut stream: UnixStream, socket: &Path) {
        if let Some(doomed) = &self.doomed {
            if when == "ended" && what == doomed.what {
                self.doomed = None;
                kill(Victim::Everything, socket);
            }
            return;
        }
        let count = self.counts.entry((when.clone(), what.clone())).or_default();
        *count += 1;
        let step = Step { when, what, number: *count };
        let Some(blow) = self.plan.as_mut().and_then(|plan| plan(&step)) else { return };
        match blow {
            Blow::Now(victim) => kill(victim, socket),
            Blow::After(delay, victim) => {
                // Looking for processes takes longer than most git commands, so that comes first.
                let known = victims(victim, socket);
                drop(stream);
                std::thread::sleep(delay);
                let children = known.iter().flat_map(|pid| children_of(*pid));
                let children: Vec<_> = children.filter(|_| victim == Victim::Everything).collect();
                signal(&[children, known].concat(), Signal::STOP);
                kill(victim, socket);
            }
            Blow::InWrite(size) => {
                let _ = stream.write_all(size.to_string().as_bytes());
                self.doomed = Some(step.clone());
            }
        }
        self.kills.push((step, blow));
    }
}

/// A step's name without the ids and paths that differ from run to run.
fn name(said: &str) -> Option<(String, String)> {
    let mut words = said.split('\0');
    let (when, verb) = (words.next()?, words.next()?.rsplit('/').next()?);
    let mut object = words.next().unwrap_or_default();
    while verb == "git" && object.starts_with('-') {
        if matches!(object, "-C" | "-c") {
            words.next();
        }
        object = words.next()?;
    }
    let only_lists = object == "worktree" && words.next() == Some("list");
    if verb == "git" && (only_lists || READ_ONLY.split(' ').any(|it| it == object)) {
        return None;
    }
    let object = object.rsplit('/').next()?;
    let object = if object.contains(|c: char| c.is_ascii_digit()) { "*" } else { object };
    Some((when.into(), format!("{verb} {object}")))
}

#[derive(Debug)]
pub struct Process {
    pid: Pid,
    /// Which part of spinney it is, if any.
    pub role: Option<Victim>,
    pub session: Option<String>,
    pub command: Vec<OsString>,
}

/// Those that know `socket`, and the agents of the repository beside it.
fn processes(socket: &Path) -> Vec<Process> {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let details = details.with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let ours = |process: &sysinfo::Process| {
        let value = |name: &str| {
            let mut entries = process.environ().iter().filter_map(|entry| entry.to_str());
            entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
        };
        let session = value("SPINNEY_SESSION");
        let is_agents = session.is_some() && value("TEST_ROOT").map(Path::new) == socket.parent();
        let is_ours = is_agents || value(VARIABLE).map(Path::new) == Some(socket);
        let is_spinney = process.cmd().first().is_some_and(|it| Path::new(it).ends_with("spinney"));
        let role = match process.cmd().get(1).and_then(|role| role.to_str()) {
            _ if !is_spinney || session.is_some() => None,
            Some("daemon") => Some(Victim::Daemon),
            Some("host") => Some(Victim::Host),
            _ => Some(Victim::Client),
        };
        let pid = Pid::from_raw(process.pid().as_u32() as i32).filter(|_| is_ours)?;
        Some(Process { pid, role, session: session.map(Into::into), command: process.cmd().into() })
    };
    let alive = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
    alive.filter_map(ours).collect()
}

fn victims(victim: Victim, socket: &Path) -> Vec<Pid> {
    let is_meant = |it: &Process| victim == Victim::Everything || it.role == Some(victim);
    processes(socket).into_iter().filter(is_meant).map(|it| it.pid).collect()
}

/// Only Linux can tell this quickly. Elsewhere they are found a moment later.
fn children_of(pid: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid()));
    let read = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("children"));
    let listed: String = threads.into_iter().flatten().flatten().flat_map(read).collect();
    listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

fn signal(pids: &[Pid], signal: Signal) {
    pids.iter().for_each(|pid| _ = kill_process(*pid, signal));
}

/// They are stopped first, so that none sees another die.
fn kill(victim: Victim, socket: &Path) {
    loop {
        let doomed = victims(victim, socket);
        signal(&doomed, Signal::STOP);
        signal(&doomed, Signal::KILL);
        if doomed.is_empty() || victim != Victim::Everything {
            return;
        }
    }
}
