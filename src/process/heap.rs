//! Gives freed memory back to the system, for a process that runs for days.

use std::time::{Duration, Instant};

const BETWEEN_TRIMS: Duration = Duration::from_secs(5);

pub struct Trimmer(Instant);

impl Trimmer {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// glibc gives threads heaps of their own, and each keeps the most that it ever held. With
    /// jobs on ever new threads, their sum would grow for hours.
    pub fn trim_if_due(&mut self) {
        if self.0.elapsed() >= BETWEEN_TRIMS {
            self.0 = Instant::now();
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it takes no pointer, and locks each heap while it releases its free pages.
            unsafe {
                libc::malloc_trim(0);
            }
        }
    }
}
