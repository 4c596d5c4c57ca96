//! Makes the host, and not its program, the leader of the pane's terminal. When a leader exits,
//! macOS throws away what is still in the terminal, such as a message that nobody has read.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process;

/// Has `command` run in the foreground of `terminal`. This process must lead a session without one.
pub fn run_in(terminal: OwnedFd, command: &mut Command) -> io::Result<()> {
    process::ioctl_tiocsctty(&terminal)?;
    let terminal = File::from(terminal);
    command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    let prepare = || {
        process::setpgid(None, None)?;
        come_to_front(rustix::stdio::stdin())?;
        // Whoever started the daemon may have ignored these.
        use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        for signal in [SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            // SAFETY: the default action runs none of this program's code.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        block(&[]);
        portable_pty::unix::close_random_fds();
        Ok(())
    };
    // SAFETY: the host has one thread when it starts its program.
    unsafe { command.pre_exec(prepare) };
    Ok(())
}

/// Only the group in the foreground may read a terminal or change its settings. This process must
/// lead its group.
pub fn come_to_front(terminal: impl AsFd) -> io::Result<()> {
    block(&[libc::SIGTTOU]);
    Ok(rustix::termios::tcsetpgrp(terminal, process::getpid())?)
}

/// Blocks these signals in this thread, and no others.
fn block(signals: &[i32]) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before it is read.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), *signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut());
    }
}
