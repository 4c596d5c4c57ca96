//! The process between a caller and its script. It holds the script's locks, and when the caller
//! closes its pipe or dies, it ends the script's processes before it lets go of them.

use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::isolation::View;
use super::{Ending, Progress, Script};
use crate::exec::{Launcher, Log, Stop, Watch};
use crate::lock::{self, Claim, Ticket, Unavailable};
use crate::process::tree::{GRACE, Marker};
use crate::project::Project;
use crate::{files, shell};

/// How long output may still come after the script's processes are gone. The pipe stays open if
/// the script passed it to a server that is not its own.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Run(Box<Job>),
    /// Only enters the view. The exit status tells whether that worked.
    Probe(View),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub project: Project,
    pub script: Script,
    pub claims: Vec<Claim>,
    /// There are resources that the command could take by itself.
    pub may_lock: bool,
    pub marker: Marker,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Progress(Progress),
    Ended(Result<Ending, String>),
}

enum Event {
    Locked(Result<Box<Ticket>>),
    /// The resource that a `spinney lock` inside the command now waits for, if any.
    Awaits(Option<String>),
    Ended(Ending),
    Lost(Unavailable),
}

impl From<Stop> for Event {
    fn from(stop: Stop) -> Self {
        Self::Ended(match stop {
            Stop::TimedOut(_) => Ending::TimedOut,
            // `TooMuchOutput` cannot occur here, since a long log is cut in the middle instead.
            Stop::Cancelled | Stop::TooMuchOutput(_) => Ending::Cancelled,
        })
    }
}

/// Reads a job from stdin, and reports on stdout.
pub fn main() -> Result<()> {
    let job = match rmp_serde::from_read(io::stdin()).context("cannot read the job")? {
        Request::Run(job) => *job,
        Request::Probe(view) => return view.enter(),
    };
    let watch = Watch::new(job.script.timeout, None);
    let mut supervisor = Supervisor { job, watch, inner_locks: None };
    report(Report::Ended(supervisor.run().map_err(|error| format!("{error:#}"))));
    Ok(())
}

/// Sends `report` to the caller. Errors are ignored: a caller that no longer reads has also closed
/// stdin, which ends the run.
fn report(report: Report) {
    let mut stdout = io::stdout().lock();
    let _ = rmp_serde::encode::write_named(&mut stdout, &report);
    let _ = stdout.flush();
}

struct Supervisor {
    job: Job,
    watch: Watch<Event>,
    /// Follows the locks that the command takes by itself.
    inner_locks: Option<lock::Watch>,
}

impl Supervisor {
    fn run(&mut self) -> Result<Ending> {
        rustix::process::setsid().context("cannot leave the terminal")?;
        let log = Log::create(&self.job.script.log)?;
        // The kernel gives a user namespace only to a process that has no other thread yet.
        self.enter_view()?;
        self.listen_for_stop()?;
        let (output, mut writer) = io::pipe()?;
        let (logged, is_logged) = mpsc::channel();
        thread::spawn(move || logged.send(log.fill_from(output)));
        let ending = match self.run_under_locks(&writer) {
            Err(error) if error.is::<Unavailable>() => {
                let _ = writeln!(writer, "spinney: {error}");
                Ending::Code(lock::EXIT_NOT_LOCKED.into())
            }
            ending => ending?,
        };
        drop(writer);
        is_logged.recv_timeout(LAST_OUTPUT).unwrap_or(Ok(()))?;
        Ok(ending)
    }

    fn enter_view(&mut self) -> Result<()> {
        let Some(mut view) = self.job.script.view.take() else { return Ok(()) };
        // If the state lies in the main checkout, locks taken in a hidden copy would exclude nobody.
        let state = &self.job.project.state;
        files::create_private_dir(state)?;
        view.readable.push(state.clone());
        view.enter()
    }

    fn run_under_locks(&mut self, output: &io::PipeWriter) -> Result<Ending> {
        let mut ticket = match self.take_locks()? {
            Ok(ticket) => ticket,
            Err(ending) => return Ok(ending),
        };
        if let Some(ticket) = &mut ticket {
            let send = self.watch.sender();
            ticket.on_loss(move |why| send(Event::Lost(why)));
        }
        if self.job.may_lock {
            let send = self.watch.sender();
            let on_change = move |resource| send(Event::Awaits(resource));
            self.inner_locks =
                Some(lock::watch_run(&self.job.project, self.job.marker.clone(), on_change)?);
        }
        self.start(ticket.as_deref(), output)?;
        let ending = self.follow();
        if may_have_descendants() {
            self.job.marker.end(Some(std::process::id()), Signal::TERM, GRACE);
        }
        if let (Some(ticket), Ok(Ending::Code(_))) = (ticket, &ending) {
            ticket.confirm()?;
        }
        Ok(ending?)
    }

    fn listen_for_stop(&self) -> Result<()> {
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        self.watch.listen(move || {
            Ok(Event::Ended(Ending::Signal(signals.forever().next().unwrap_or(SIGTERM))))
        });
        self.watch.listen(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            Err(Stop::Cancelled)
        });
        Ok(())
    }

    /// The script's locks if it has any, or how the run ended while it waited for them.
    fn take_locks(&self) -> Result<Result<Option<Box<Ticket>>, Ending>> {
        let Job { project, script, claims, .. } = &self.job;
        if claims.is_empty() {
            return Ok(Ok(None));
        }
        let mut ticket = Box::new(Ticket::join(project, claims.clone(), &script.command)?);
        if let Some(obstacle) = ticket.obstacle() {
            report(Report::Progress(Progress::Waiting { resource: obstacle.resource.clone() }));
        }
        self.watch.listen(move || Ok(Event::Locked(ticket.wait(Duration::MAX).map(|()| ticket))));
        loop {
            match self.watch.wait_untimed().unwrap_or_else(Event::from) {
                Event::Locked(ticket) => return Ok(Ok(Some(ticket?))),
                Event::Ended(ending) => return Ok(Err(ending)),
                Event::Awaits(_) | Event::Lost(_) => {}
            }
        }
    }

    /// Starts the command, with both stdout and stderr on `output`.
    fn start(&self, ticket: Option<&Ticket>, output: &io::PipeWriter) -> Result<()> {
        let Script { command: text, is_strict, args, dir, log, .. } = &self.job.script;
        ensure!(dir.is_dir(), "cannot run the command: the folder {} is gone", dir.display());
        let text = match is_strict {
            true => shell::strict(text, log.parent().unwrap_or(dir)).context(
                "cannot read the command; correct its syntax, or move it into a script file",
            )?,
            false => text.clone(),
        };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &text, "sh"]).args(args).current_dir(dir);
        // In a group of its own, so that a script's `kill 0` spares the supervisor.
        command.process_group(0);
        if let Some(ticket) = ticket {
            ticket.export_to(&mut command);
        }
        let send = self.watch.sender();
        Launcher::new(&mut command).log(output)?.supervise(move |status| {
            let signal = Ending::Signal(status.signal().unwrap_or_default());
            send(Event::Ended(status.code().map_or(signal, Ending::Code)));
        })?;
        Ok(())
    }

    /// Waits for the end, with the clock stopped while the command waits for a lock.
    fn follow(&mut self) -> Result<Ending, Unavailable> {
        let mut awaited = None;
        report(Report::Progress(Progress::Running));
        loop {
            let event =
                if awaited.is_none() { self.watch.wait() } else { self.watch.wait_untimed() };
            match event.unwrap_or_else(Event::from) {
                Event::Ended(ending) => return Ok(ending),
                Event::Lost(why) => return Err(why),
                Event::Awaits(resource) if resource != awaited => {
                    awaited.clone_from(&resource);
                    let waiting = resource.map(|resource| Progress::Waiting { resource });
                    report(Report::Progress(waiting.unwrap_or(Progress::Running)));
                }
                Event::Awaits(_) | Event::Locked(_) => {}
            }
        }
    }
}

/// Whether any process of the script may be left. Where orphans are adopted, having no child rules
/// that out without a search through every process.
fn may_have_descendants() -> bool {
    #[cfg(target_os = "linux")]
    if let Ok(Some(_)) = rustix::process::child_subreaper() {
        use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
        let peek = waitid(WaitId::All, Options::EXITED | Options::NOHANG | Options::NOWAIT);
        return !matches!(peek, Err(rustix::io::Errno::CHILD));
    }
    true
}
