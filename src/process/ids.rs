//! A process's group and session. Either is 0 if its leader is the kernel or lies outside this pid
//! namespace, as in a container. rustix cannot represent that, so `clippy.toml` forbids its calls.

/// `None` if the process has gone.
pub fn group_of(pid: u32) -> Option<u32> {
    // SAFETY: it takes no pointer.
    unsafe { libc::getpgid(pid as i32) }.try_into().ok()
}

pub fn own_group() -> u32 {
    // SAFETY: it takes no pointer, and cannot fail.
    unsafe { libc::getpgrp() as u32 }
}

pub fn own_session() -> u32 {
    // SAFETY: it takes no pointer, and cannot fail for the caller itself.
    unsafe { libc::getsid(0) as u32 }
}
