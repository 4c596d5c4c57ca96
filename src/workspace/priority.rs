//! Runs work on threads that get only the CPU and disk time that nothing else wants.

use anyhow::Result;

/// Parallel iterators in `work` stay on those threads, and programs it starts inherit the priority.
pub fn at_lowest<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().start_handler(|_| lower_this_thread()).build()?.install(work)
}

#[cfg(target_os = "linux")]
fn lower_this_thread() {
    const ONE_THREAD: libc::c_long = 1;
    const IDLE_CLASS: libc::c_long = 3 << 13;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
    // SAFETY: the call takes only numbers; 0 is the calling thread.
    unsafe { libc::syscall(libc::SYS_ioprio_set, ONE_THREAD, 0 as libc::c_long, IDLE_CLASS) };
}

#[cfg(target_os = "macos")]
fn lower_this_thread() {
    // SAFETY: the call takes only numbers; 0 is the calling thread.
    unsafe { libc::setpriority(libc::PRIO_DARWIN_THREAD, 0, libc::PRIO_DARWIN_BG) };
}
