//! Lets a program outlive the process that starts it.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Has `command` fork once more as it starts. The first child exits at once, and the second runs the
/// program in a new session.
pub fn on_start(command: &mut Command) {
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
}
