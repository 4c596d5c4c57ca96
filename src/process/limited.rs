//! Runs a program that may hang or print without end, such as one that talks to a server.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal};

use crate::text;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// For each of stdout and stderr.
    pub bytes: u64,
}

/// Like [`super::capture`], but past a limit the command's process group is killed.
pub fn capture_within(command: &mut Command, input: &[u8], limits: Limits) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let deadline = Instant::now() + limits.time;
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = super::spawn(command)?;
    let (mut stdin, input) = (child.stdin.take().context("no stdin")?, input.to_vec());
    // The threads are not joined: a process that left the group could hold a pipe for ever.
    std::thread::spawn(move || stdin.write_all(&input));
    let pipes: [Box<dyn Read + Send>; 2] = [
        Box::new(child.stdout.take().context("no stdout")?),
        Box::new(child.stderr.take().context("no stderr")?),
    ];
    let (sender, receiver) = mpsc::channel();
    for (index, pipe) in pipes.into_iter().enumerate() {
        let sender = sender.clone();
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let read = pipe.take(limits.bytes + 1).read_to_end(&mut bytes);
            let _ = sender.send((index, read.map(|_| bytes)));
        });
    }
    let too_slow = || anyhow!("{program} did not finish in {}", text::duration(limits.time));
    let mut finish = || -> Result<Output> {
        let mut printed = [Vec::new(), Vec::new()];
        for _ in 0..printed.len() {
            let left = deadline.saturating_duration_since(Instant::now());
            let (index, bytes) = receiver.recv_timeout(left).map_err(|_| too_slow())?;
            printed[index] = bytes?;
            let fits = printed[index].len() as u64 <= limits.bytes;
            ensure!(fits, "{program} printed more than {}", text::limit(limits.bytes));
        }
        let [stdout, stderr] = printed;
        // A program that has closed its output is about to exit.
        while Instant::now() < deadline {
            if let Some(status) = child.try_wait()? {
                return Ok(Output { status, stdout, stderr });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(too_slow())
    };
    finish().inspect_err(|_| {
        let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
    })
}
