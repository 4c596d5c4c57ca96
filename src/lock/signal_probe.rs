//! Tells a signal that was sent to a whole process group, as the terminal's keys are, from one that
//! was sent to this process alone. The signal itself does not say: on macOS, Ctrl+C names the
//! terminal's program as its sender. So a child stays in the group, and is asked what it got.

use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::keeper;

/// How long to wait for a signal to reach the whole group, whose members the kernel signals one
/// after another.
const DELIVERY_DELAY: Duration = Duration::from_millis(20);

/// The child ends when this is dropped.
pub struct SignalProbe(UnixStream);

impl SignalProbe {
    /// The caller must have one thread.
    pub fn start() -> io::Result<Self> {
        let (mut ours, mut theirs) = UnixStream::pair()?;
        if keeper::fork()?.is_some() {
            drop(theirs);
            ours.read_exact(&mut [0])?;
            return Ok(Self(ours));
        }
        keeper::block_signals();
        keeper::close_all_but(&[Some(theirs.as_raw_fd())]);
        let mut byte = [0];
        while theirs.write_all(&byte).and_then(|()| theirs.read_exact(&mut byte)).is_ok() {
            byte = [take_pending(byte[0].into()).into()];
        }
        keeper::exit(0)
    }

    /// Whether the group got `signal` since it was last asked about.
    pub fn has_seen(&mut self, signal: i32) -> bool {
        std::thread::sleep(DELIVERY_DELAY);
        let mut byte = [signal as u8];
        self.0.write_all(&byte).and_then(|()| self.0.read_exact(&mut byte)).is_ok() && byte == [1]
    }
}

fn take_pending(signal: i32) -> bool {
    let mut set = MaybeUninit::uninit();
    let set = set.as_mut_ptr();
    // SAFETY: `sigpending` and `sigemptyset` initialise the set before it is read.
    unsafe {
        if libc::sigpending(set) != 0 || libc::sigismember(set, signal) != 1 {
            return false;
        }
        libc::sigemptyset(set);
        libc::sigaddset(set, signal);
        libc::sigwait(set, &mut 0) == 0
    }
}
