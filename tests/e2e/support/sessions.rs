//! Sessions for tests, with agents that are shell scripts.

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::{Repo, eventually, write};

/// Runs the line of its prompt that starts with `do: `, and exits.
pub const ONE_SHOT: &str = r#"
agent = "once"
[agents.once]
command = ["sh", "-c", 'eval "$(sed -n "s/^do: //p" "$1" | tail -n 1)"', "sh", "{prompt_file}"]
"#;

/// Stays, as real agents do: runs the `do: ` line of its prompt and of each message, and reports
/// after each. It logs how it was started and what it was sent in `$TEST_ROOT/NAME.log`.
pub const RESIDENT: &str = r#"
agent = "resident"
[agents.resident]
command = ["sh", "-c", '. "$TEST_ROOT/resident.sh"', "sh", "start", "{conversation}", "{prompt}"]
resume = ["sh", "-c", '. "$TEST_ROOT/resident.sh"', "sh", "resume", "{conversation}", "{prompt}"]
"#;

pub const RESIDENT_SCRIPT: &str = r#"
log="$TEST_ROOT/$SPINNEY_SESSION.log"
echo "$1 $2" | tee -a "$log"
turn() {
    printf '%s\n' "$1" >> "$log"
    eval "$(printf '%s\n' "$1" | sed -n 's/.*do: //p' | tail -n 1)"
    spinney report done
}
turn "$3"
while IFS= read -r message; do turn "$message"; done
"#;

impl Repo {
    /// A repository whose trusted config is `settings`, `agent` and then `tables`.
    pub fn with_agent(agent: &str, settings: &str, tables: &str) -> Self {
        let repo = Self::new();
        write(&repo.root.join("resident.sh"), RESIDENT_SCRIPT);
        repo.configure(&format!("{settings}\n{agent}\n{tables}"));
        repo
    }

    /// Starts a session whose agent runs `script`.
    #[track_caller]
    pub fn start(&self, name: &str, script: &str) {
        self.ok(&["new", "--name", name, "--prompt", &format!("Add {name}\ndo: {script}")]);
    }

    #[track_caller]
    pub fn show(&self, name: &str) -> Value {
        serde_json::from_str(&self.ok(&["show", name, "--json"])).unwrap()
    }

    #[track_caller]
    pub fn wait(&self, name: &str, states: &str) -> Value {
        self.ok(&["wait", name, "--until", states, "--timeout", "40s"]);
        self.show(name)
    }

    /// Waits until what `show --json` has at `pointer` is `expected`.
    #[track_caller]
    pub fn wait_for(&self, name: &str, pointer: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        let what = format!("{pointer} of {name} is {expected}");
        eventually(&what, || self.show(name).pointer(pointer) == Some(&expected));
    }

    /// The error that an agent gets for this command.
    #[track_caller]
    pub fn refused_to_agent(&self, args: &[&str]) -> String {
        let output = self.spinney(args).env(spinney::process::vars::AGENT, "1").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    pub fn worktree(&self, name: &str) -> PathBuf {
        self.root.join("shop.worktrees").join(name)
    }

    pub fn agent_log(&self, name: &str) -> String {
        self.root_file(&format!("{name}.log"))
    }

    /// What a script wrote under `$TEST_ROOT`; empty until it has.
    pub fn root_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.root.join(name)).unwrap_or_default()
    }

    /// Lets scripts go on that wait in [`held_until`].
    pub fn release(&self, name: &str) {
        write(&self.root.join(name), "");
    }

    pub fn kill_daemon(&self) {
        kill(listener_of(&self.project().daemon_socket()).expect("no daemon runs"));
    }

    /// As a power cut does: the daemon, then these sessions' hosts and agents.
    pub fn kill_everything(&self, names: &[&str]) {
        let sessions: Vec<_> = names.iter().map(|name| self.show(name)).collect();
        self.kill_daemon();
        for session in sessions {
            let host = listener_of(&self.project().host_socket(session["id"].as_u64().unwrap()));
            host.into_iter().chain(session["pid"].as_u64().map(|pid| pid as u32)).for_each(kill);
        }
    }
}

/// A shell command that waits for [`Repo::release`], or for the test to end.
pub fn held_until(name: &str) -> String {
    format!(r#"while [ -d "$TEST_ROOT" ] && [ ! -e "$TEST_ROOT/{name}" ]; do sleep 0.02; done"#)
}

pub fn is_alive(pid: u32) -> bool {
    let state =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    !matches!(state.unwrap().stdout.trim_ascii().first(), None | Some(b'Z'))
}

pub fn kill(pid: u32) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
    eventually("it has died", || !is_alive(pid));
}

/// The process that serves `socket`.
pub fn listener_of(socket: &Path) -> Option<u32> {
    spinney::protocol::wire::peer_pid(&std::os::unix::net::UnixStream::connect(socket).ok()?)
}

impl Drop for Repo {
    fn drop(&mut self) {
        let has_run = |repo: std::fs::DirEntry| repo.path().join("daemon.log").exists();
        if self.root.join("state/repos").read_dir().into_iter().flatten().flatten().any(has_run) {
            let _ = self.spinney(&["shutdown"]).output();
        }
    }
}
