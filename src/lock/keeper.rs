//! A process that keeps a lock file open for exactly as long as the process that started it lives.
//!
//! The command cannot be given the descriptor: a daemon that it starts would hold the lock for
//! ever. Nor can it run under a wrapper, which would stand between it and its signals.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, WaitOptions};

/// Forks the keeper. The caller must have only one thread. `on_end` runs in the keeper, just before
/// it closes `file`.
pub fn start(file: &File, on_end: impl FnOnce()) -> io::Result<()> {
    let owner = Owner::this_process()?;
    let child = start_intermediate(|| {
        // A process group of its own keeps the keeper from signals that are sent to the command's
        // group.
        let _ = process::setpgid(None, None);
        // The keeper is a grandchild, or a command that waits for all of its children would wait
        // for ever.
        match fork() {
            Ok(Some(_)) => exit(0),
            Err(error) => exit(error.raw_os_error().unwrap_or(libc::EAGAIN)),
            Ok(None) => {}
        }
        block_signals();
        // Linux schedules each new session separately, which is slow on a busy machine. So this
        // comes after the second fork, where nobody waits for it.
        let _ = process::setsid();
        close_all_but(&[Some(file.as_raw_fd()), owner.descriptor()]);
        owner.wait_for_end();
        on_end();
        // Unlock now, since exiting would close the file only after the process's memory is freed.
        let _ = file.unlock();
        exit(0)
    })?;
    match retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty())) {
        Ok(ended) => match ended.and_then(|(_, status)| status.exit_status()) {
            Some(0) => Ok(()),
            code => Err(io::Error::from_raw_os_error(code.unwrap_or(libc::EINTR))),
        },
        // Whoever started this process ignores SIGCHLD, so no status is kept.
        Err(Errno::CHILD) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The child's pid in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the process has one thread, so the child inherits no lock that another holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Runs `work`, which must fork at once and exit, in a child that borrows this process's memory.
/// That saves each lock one copy of it.
#[cfg(target_os = "linux")]
fn start_intermediate<F: FnOnce()>(work: F) -> io::Result<Pid> {
    extern "C" fn run<F: FnOnce()>(work: *mut libc::c_void) -> libc::c_int {
        // SAFETY: `work` is the variable below, whose owner is suspended.
        unsafe { &mut *work.cast::<Option<F>>() }.take().into_iter().for_each(|work| work());
        0
    }
    let mut stack = Vec::<u128>::with_capacity(1 << 16);
    let (top, mut work) = (stack.spare_capacity_mut().as_mut_ptr_range().end, Some(work));
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the process's one thread is suspended until the child exits, so the two never touch
    // the memory at once. The child has a stack of its own, aligned and 1 MiB deep.
    let pid = unsafe { libc::clone(run::<F>, top.cast(), flags, (&raw mut work).cast()) };
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

#[cfg(not(target_os = "linux"))]
fn start_intermediate(work: impl FnOnce()) -> io::Result<Pid> {
    fork()?.map_or_else(
        || {
            work();
            exit(0)
        },
        Ok,
    )
}

pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions. It skips the handlers that belong to the parent.
    unsafe { libc::_exit(code) }
}

pub fn block_signals() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before `sigprocmask` reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// Closes every other descriptor. A pipe left open in the keeper would not reach its end when the
/// command closes it.
pub fn close_all_but(kept: &[Option<RawFd>]) {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| !kept.contains(&Some(descriptor))) {
        // SAFETY: the keeper never returns to the code that owns these descriptors.
        unsafe { libc::close(descriptor) };
    }
}

#[cfg(target_os = "linux")]
struct Owner(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Owner {
    fn this_process() -> io::Result<Self> {
        Ok(Self(process::pidfd_open(process::getpid(), process::PidfdFlags::empty())?))
    }

    fn descriptor(&self) -> Option<RawFd> {
        Some(self.0.as_raw_fd())
    }

    fn wait_for_end(&self) {
        use rustix::event::{PollFd, PollFlags, poll};
        let _ = retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::IN)], None));
    }
}

#[cfg(not(target_os = "linux"))]
struct Owner(Pid);

#[cfg(not(target_os = "linux"))]
impl Owner {
    fn this_process() -> io::Result<Self> {
        Ok(Self(process::getpid()))
    }

    /// A kqueue does not survive a fork, so the keeper opens its own.
    fn descriptor(&self) -> Option<RawFd> {
        None
    }

    fn wait_for_end(&self) {
        // SAFETY: all zeroes is a valid `kevent`, and both pointers are to one live event.
        // If the owner has already ended, the call returns at once with an error event.
        let _ = retry_on_intr(|| unsafe {
            let mut change: libc::kevent = std::mem::zeroed();
            let mut event = change;
            change.ident = self.0.as_raw_nonzero().get() as usize;
            change.filter = libc::EVFILT_PROC;
            change.flags = libc::EV_ADD;
            change.fflags = libc::NOTE_EXIT;
            match libc::kevent(libc::kqueue(), &change, 1, &mut event, 1, std::ptr::null()) {
                -1 => Errno::from_io_error(&io::Error::last_os_error()).map_or(Ok(()), Err),
                _ => Ok(()),
            }
        });
    }
}
