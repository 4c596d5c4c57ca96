//! Feeds a running program its input, and collects its output and its exit status.

use std::io::{self, Read, Write};
use std::process::Output;
use std::thread;

use rustix::process::{Pid, WaitId, WaitIdOptions};

use super::{Running, Stop, Watch};

pub enum Event {
    Stdout(io::Result<Vec<u8>>),
    Stderr(io::Result<Vec<u8>>),
    Exited,
}

/// Needs no thread unless there is input, which keeps the many plain git commands cheap.
pub fn unwatched(Running { mut child, .. }: Running, input: &[u8]) -> io::Result<Output> {
    thread::scope(|scope| {
        if let Some(mut stdin) = child.stdin.take() {
            // A command that stops reading says why through its exit status.
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    })
}

/// Ends the program's process tree unless it exits and closes its pipes before `watch` stops it.
pub fn watched(
    mut running: Running,
    input: &[u8],
    mut watch: Watch<Event>,
    limit: Option<u64>,
) -> io::Result<Result<Output, Stop>> {
    let child = &mut running.child;
    if let Some(mut stdin) = child.stdin.take() {
        let input = input.to_vec();
        // It is not joined, because a process that escaped could hold the pipe for ever.
        thread::spawn(move || stdin.write_all(&input));
    }
    let pipes = usize::from(child.stdout.is_some()) + usize::from(child.stderr.is_some());
    if let Some(pipe) = child.stdout.take() {
        watch.listen(move || read_within(pipe, limit).map(Event::Stdout));
    }
    if let Some(pipe) = child.stderr.take() {
        watch.listen(move || read_within(pipe, limit).map(Event::Stderr));
    }
    let pid = Pid::from_child(child);
    watch.listen(move || {
        // Leaves the child unreaped, so that its id cannot be reused before its tree is ended.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(pid), options));
        Ok(Event::Exited)
    });

    let (mut stdout, mut stderr) = (Ok(Vec::new()), Ok(Vec::new()));
    for _ in 0..=pipes {
        match watch.wait() {
            Ok(Event::Stdout(bytes)) => stdout = bytes,
            Ok(Event::Stderr(bytes)) => stderr = bytes,
            Ok(Event::Exited) => {}
            Err(stop) => {
                running.end_tree();
                running.child.wait()?;
                return Ok(Err(stop));
            }
        }
    }
    Ok(Ok(Output { status: running.child.wait()?, stdout: stdout?, stderr: stderr? }))
}

fn read_within(pipe: impl Read, limit: Option<u64>) -> Result<io::Result<Vec<u8>>, Stop> {
    let (limit, mut bytes) = (limit.unwrap_or(u64::MAX), Vec::new());
    match pipe.take(limit.saturating_add(1)).read_to_end(&mut bytes) {
        Ok(length) if length as u64 > limit => Err(Stop::TooMuchOutput(limit)),
        read => Ok(read.map(|_| bytes)),
    }
}
