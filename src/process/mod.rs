//! The one runner for subprocesses, and what is needed to end them.

pub mod browser;
mod cancel;
pub mod editor;
mod env;
pub mod heap;
mod limited;
mod own;
pub mod presence;
pub mod tree;

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

pub use cancel::Cancel;
pub use env::{Env, GIT_LOCATION_VARS, is_run_by_agent, variable, vars};
pub use limited::{Limits, capture_within};
pub use own::{keep_own_copy, own_command, own_path, set_own_path};

/// Starts `command`. Every subprocess goes through here.
pub fn spawn(command: &mut Command) -> Result<Child> {
    tracing::debug!(program = ?command.get_program(), args = ?command.get_args(), "spawn");
    let _step = crate::fail_point::starting(command);
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Runs `command` to its end with `input` on stdin, and collects what it prints.
pub fn capture(command: &mut Command, input: &[u8]) -> Result<Output> {
    let started = Instant::now();
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let mut child = spawn(command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        if let Some(mut stdin) = stdin {
            // A command that stops reading says why through its exit status.
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    })?;
    tracing::debug!(status = %output.status, elapsed = ?started.elapsed(), "exit");
    crate::fail_point::ended(command);
    Ok(output)
}

/// Runs two jobs that mostly wait for subprocesses at the same time. Not on rayon's pool, which a
/// clone can keep busy for seconds.
pub fn both<A, B: Send>(one: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(other);
        (one(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Starts `command` in a session of its own, as nobody's child, so that it outlives the caller
/// and its terminal.
pub fn spawn_detached(command: &mut Command) -> Result<()> {
    let detach = || -> io::Result<()> {
        // SAFETY: this process is already a forked child with a single thread.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(rustix::process::setsid().map(drop)?),
            // SAFETY: `_exit` runs no handlers and is async-signal-safe.
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: `detach` makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(detach) };
    spawn(command)?.wait()?;
    Ok(())
}

/// The role of this program that stands between a caller and one of the user's commands.
pub const SUPERVISOR_ROLE: &str = "supervise";

/// Nanoseconds on a clock that all processes share and that never goes back.
pub fn moment() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

pub fn is_program(file: &Path) -> bool {
    rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok() && file.is_file()
}

pub fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("sh" | "bash" | "zsh" | "dash" | "ksh" | "fish"))
}
