//! What there is to know about processes: environments, trees and this program's own file.
//! `exec` starts them.

mod cancel;
pub mod editor;
mod env;
pub mod heap;
pub mod ids;
mod own;
mod parent_agent;
mod scope;
pub mod server_lock;
pub mod tree;

use std::path::Path;

pub use cancel::Cancel;
pub use env::{Env, GIT_LOCATION_VARS, is_run_by_agent, variable, vars};
pub use own::{keep_own_copy, own_command, own_path, set_own_path};
pub use scope::Scope;

/// Runs two jobs that mostly wait for subprocesses at the same time. Not on rayon's pool, which a
/// clone can keep busy for seconds. Both are in the caller's [`Scope`].
pub fn both<A, B: Send>(one: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    let scope = Scope::current();
    std::thread::scope(|threads| {
        let other = threads.spawn(|| {
            let _scope = scope.enter();
            other()
        });
        (one(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The hidden subcommand that runs a supervisor, which stands between a caller and one of the
/// user's commands.
pub const SUPERVISOR_ROLE: &str = "supervise";

/// Nanoseconds on a clock that all processes share and that never goes back.
pub fn monotonic_nanos() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Raises the limit on open files. A shell on macOS allows 256, and `notify` there watches only one
/// folder for every twelve that are allowed.
pub fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // The most that every macOS grants.
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|now| now.max(WANTED).min(maximum.unwrap_or(u64::MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

pub fn is_program(file: &Path) -> bool {
    rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok() && file.is_file()
}

pub fn is_shell(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("sh" | "bash" | "zsh" | "dash" | "ksh" | "fish"))
}
