//! Gives freed memory back to the system, for a process that runs for days.
//!
//! glibc gives threads heaps of their own, and each keeps the most that it ever held. With jobs on
//! ever new threads, their sum would grow for hours.

use std::time::{Duration, Instant};

const BETWEEN_TRIMS: Duration = Duration::from_secs(5);

pub struct Trimmer(Instant);

impl Trimmer {
    /// Limits the free end of each heap, which glibc would let grow with the largest buffer so far.
    pub fn start() -> Self {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes no pointer, and either value of the limit is right for a thread that
        // reads it meanwhile.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10);
        }
        Self(Instant::now())
    }

    /// Releases the free pages in the middle of each heap.
    pub fn trim_if_due(&mut self) {
        if self.0.elapsed() >= BETWEEN_TRIMS {
            self.0 = Instant::now();
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it takes no pointer, and locks each heap while it works on it.
            unsafe {
                libc::malloc_trim(0);
            }
        }
    }
}
