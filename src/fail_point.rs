//! The steps at which a test can stop a process, to kill it there. A release build has none.
//!
//! They sit where every write passes, so new code has them without asking. At each, the process
//! says where it is on the socket that [`VARIABLE`] names, and waits for the test to hang up.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, setrlimit};

pub const VARIABLE: &str = "SPINNEY_FAIL_POINTS";

/// Passes its second point when it is dropped.
#[must_use]
pub struct Step(Option<(&'static Path, String)>);

impl Drop for Step {
    fn drop(&mut self) {
        if let Some((socket, what)) = &self.0 {
            pass(socket, "after", what);
        }
    }
}

/// One point now, and one at the end of the caller's scope.
pub fn step(verb: &str, object: impl AsRef<Path>) -> Step {
    let Some(socket) = socket() else { return Step(None) };
    let what = format!("{verb}\0{}", object.as_ref().display());
    pass(socket, "before", &what);
    Step(Some((socket, what)))
}

/// The step that starts `command`. The test may answer with a file size, at which the kernel then
/// kills the command in mid-write.
pub fn starting(command: &mut Command) -> Step {
    let Some(socket) = socket() else { return Step(None) };
    command.env(VARIABLE, socket);
    let what = words(command);
    if let Some(size) = pass(socket, "before", &what) {
        let limit = |to| Rlimit { current: Some(to), maximum: Some(to) };
        let set_limits = move || {
            setrlimit(Resource::Core, limit(0))?;
            Ok(setrlimit(Resource::Fsize, limit(size))?)
        };
        // SAFETY: the closure makes two system calls and does not allocate.
        unsafe { command.pre_exec(set_limits) };
    }
    Step(Some((socket, what)))
}

/// `command` has ended, and nothing has come of that yet.
pub fn ended(command: &Command) {
    if let Some(socket) = socket() {
        pass(socket, "ended", &words(command));
    }
}

fn socket() -> Option<&'static Path> {
    static SOCKET: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os(VARIABLE).map(PathBuf::from));
    if cfg!(debug_assertions) { SOCKET.as_deref() } else { None }
}

fn words(command: &Command) -> String {
    let all = std::iter::once(command.get_program()).chain(command.get_args());
    all.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join("\0")
}

fn pass(socket: &Path, when: &str, what: &str) -> Option<u64> {
    let mut test = UnixStream::connect(socket).ok()?;
    test.write_all(format!("{when}\0{what}").as_bytes()).ok()?;
    test.shutdown(std::net::Shutdown::Write).ok()?;
    let mut answer = String::new();
    test.read_to_string(&mut answer).ok()?;
    answer.parse().ok()
}
