//! The CPU time and memory of every process that runs one program. Needs Linux's /proc.

use std::fs;
use std::path::Path;

pub struct Usage {
    /// The program's size. Hosts run from the daemon's own copy, which has another path.
    size: u64,
    /// Those that ran before, which are the user's own.
    others: Vec<i32>,
}

impl Usage {
    pub fn from_now(program: &Path) -> Self {
        let all = Self { size: program.metadata().unwrap().len(), others: Vec::new() };
        Self { others: all.pids(), ..all }
    }

    fn pids(&self) -> Vec<i32> {
        let entries = fs::read_dir("/proc").expect("this benchmark needs Linux").flatten();
        entries
            .filter(|entry| {
                entry.path().join("exe").metadata().is_ok_and(|it| it.len() == self.size)
            })
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|pid| !self.others.contains(pid))
            .collect()
    }

    pub fn cpu_ms(&self) -> f64 {
        self.pids().into_iter().map(cpu_ms).sum()
    }

    pub fn memory_mb(&self) -> f64 {
        self.pids().into_iter().map(memory_mb).sum()
    }
}

/// The proportional set size, which counts a shared page once.
pub fn memory_mb(pid: i32) -> f64 {
    let kibibytes = || {
        let summary = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        summary.split_once("\nPss:")?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    kibibytes().unwrap_or(0.0) * 1024.0 / 1e6
}

/// From the process's clock: /proc has only ticks of 10 ms, or leaves out threads that have ended.
#[cfg(target_os = "linux")]
fn cpu_ms(pid: i32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both calls write only to the variables that they are given.
    unsafe {
        if libc::clock_getcpuclockid(pid, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

#[cfg(not(target_os = "linux"))]
fn cpu_ms(_: i32) -> f64 {
    unreachable!("processes are found in /proc")
}
