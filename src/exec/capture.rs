//! Feeds a running program its input, and collects its output and its exit status.
//!
//! It all happens on the caller's thread, which keeps the many plain git commands cheap.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus, Output};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, retry_on_intr};

use super::{Running, Stop};
use crate::process::Cancel;

/// How long a cancellation or a time-out may go unnoticed.
const TICK: Duration = Duration::from_millis(20);
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const SMALLEST_READ: usize = 16 << 10;

/// The limits at which a running program is stopped.
#[derive(Clone, Copy, Default)]
pub struct Bounds<'a> {
    pub timeout: Option<Duration>,
    pub output_limit: Option<u64>,
    pub cancel: Option<&'a Cancel>,
    /// How long the program may still run once it is cancelled.
    pub grace: Duration,
}

impl Bounds<'_> {
    pub fn can_stop(&self) -> bool {
        self.timeout.is_some() || self.cancel.is_some()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(Cancel::is_cancelled)
    }
}

/// Ends the program's process tree unless it closes its pipes and exits within `bounds`.
pub fn finish(
    mut running: Running,
    input: &[u8],
    bounds: Bounds,
) -> io::Result<Result<Output, Stop>> {
    let mut clock = Clock { bounds, started: Instant::now(), cancelled: None };
    let outcome = collect(&mut running.child, input, &mut clock);
    if !matches!(outcome, Ok(Ok(_))) {
        running.end_tree();
        running.child.wait()?;
    }
    outcome
}

fn collect(child: &mut Child, input: &[u8], clock: &mut Clock) -> io::Result<Result<Output, Stop>> {
    let mut pipes = Pipes::of(child, input)?;
    while pipes.is_open() {
        pipes.exchange(clock.bounds.can_stop().then_some(TICK))?;
        let limit = clock.bounds.output_limit.filter(|limit| pipes.most_read() > *limit);
        if let Some(stop) = limit.map(Stop::TooMuchOutput).or_else(|| clock.reason_to_stop()) {
            return Ok(Err(stop));
        }
    }
    let [stdout, stderr] = pipes.outputs.map(|output| output.bytes);
    Ok(wait(child, clock)?.map(|status| Output { status, stdout, stderr }))
}

/// Polls until the child exits, since there is no portable way to wait with a time-out. One that
/// has closed its pipes is about to exit, so the pauses start short.
fn wait(child: &mut Child, clock: &mut Clock) -> io::Result<Result<ExitStatus, Stop>> {
    if !clock.bounds.can_stop() {
        return child.wait().map(Ok);
    }
    let since = Instant::now();
    loop {
        if let Some(outcome) = child.try_wait()?.map(Ok).or_else(|| clock.reason_to_stop().map(Err))
        {
            return Ok(outcome);
        }
        std::thread::sleep((since.elapsed() / 16).clamp(SHORTEST_PAUSE, TICK));
    }
}

struct Clock<'a> {
    bounds: Bounds<'a>,
    started: Instant,
    cancelled: Option<Instant>,
}

impl Clock<'_> {
    fn reason_to_stop(&mut self) -> Option<Stop> {
        if self.bounds.is_cancelled()
            && self.cancelled.get_or_insert_with(Instant::now).elapsed() >= self.bounds.grace
        {
            return Some(Stop::Cancelled);
        }
        self.bounds.timeout.filter(|limit| self.started.elapsed() >= *limit).map(Stop::TimedOut)
    }
}

/// Our ends of a child's pipes. Each is `None` once it is closed.
struct Pipes<'a> {
    stdin: Option<File>,
    unwritten: &'a [u8],
    outputs: [Collected; 2],
}

struct Collected {
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl<'a> Pipes<'a> {
    fn of(child: &mut Child, input: &'a [u8]) -> io::Result<Self> {
        let stdin = child.stdin.take().map(|pipe| File::from(OwnedFd::from(pipe)));
        stdin.iter().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        let outputs = [child.stdout.take().map(Into::into), child.stderr.take().map(Into::into)];
        let outputs = outputs.map(|pipe| Collected { pipe, bytes: Vec::new() });
        Ok(Self { stdin, unwritten: input, outputs })
    }

    fn is_open(&self) -> bool {
        self.stdin.is_some() || self.outputs.iter().any(|output| output.pipe.is_some())
    }

    fn most_read(&self) -> u64 {
        self.outputs.iter().map(|output| output.bytes.len() as u64).max().unwrap_or(0)
    }

    /// Waits until a pipe is ready, and then reads and writes what it can without blocking.
    fn exchange(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let outputs = self.outputs.iter().filter_map(|output| output.pipe.as_ref());
        let stdin = self.stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT));
        let mut polled: Vec<_> =
            outputs.map(|pipe| PollFd::new(pipe, PollFlags::IN)).chain(stdin).collect();
        let timeout = timeout.and_then(|it| Timespec::try_from(it).ok());
        match poll(&mut polled, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<_> = polled.iter().map(|it| !it.revents().is_empty()).collect();
        let open = self.outputs.iter_mut().filter(|output| output.pipe.is_some());
        open.zip(ready).filter(|(_, is_ready)| *is_ready).try_for_each(|(it, _)| it.read())?;
        self.write();
        Ok(())
    }

    fn write(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.unwritten) {
            Ok(length) => self.unwritten = &self.unwritten[length..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // A command that stops reading says why through its exit status.
            Err(_) => self.unwritten = &[],
        }
        self.stdin.take_if(|_| self.unwritten.is_empty());
    }
}

impl Collected {
    fn read(&mut self) -> io::Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        self.bytes.reserve(SMALLEST_READ);
        if retry_on_intr(|| rustix::io::read(pipe, spare_capacity(&mut self.bytes)))? == 0 {
            self.pipe = None;
        }
        Ok(())
    }
}
