//! What happens to a machine and its files while sessions are under way.

mod cleaning;
mod clock;
#[cfg(debug_assertions)]
mod crashes;
mod deletions;
mod disks;
mod git_locks;
mod hosts;
#[cfg(target_os = "linux")]
mod like_a_mac;
mod moves;
mod restarts;
mod sockets;
mod stalls;
mod state;
mod stored_state;
mod upgrades;

use crate::support::sessions::{RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually};

/// Passes on the work of [`ready`], and counts its runs in `runs`.
const GATE: &str = "[[gates]]\nname = 'test'\nrun = 'echo >> \"$TEST_ROOT/runs\"; grep -q good x'";

/// A repository with the session `a`, whose agent has written `x` and waits.
fn ready() -> Repo {
    let repo = Repo::with_agent(RESIDENT, "", GATE);
    start_ready(&repo, "a");
    repo
}

fn start_ready(repo: &Repo, name: &str) {
    repo.start(name, "echo good > x");
    repo.wait(name, "ready");
    eventually("it has a checkpoint", || {
        let turns = format!("refs/spinney/{}/turns", repo.show(name)["id"]);
        !repo.git(&["for-each-ref", &turns]).is_empty()
    });
}

/// Has the agent run `script` and stay in its turn until [`Repo::release`] of `go`.
fn keep_busy(repo: &Repo, name: &str, script: &str) {
    let begun = format!("touch \"$TEST_ROOT/{name}.busy\"");
    repo.ok(&["send", name, &format!("do: {script}; {begun}; {}", held_until("go"))]);
    eventually("it is busy", || repo.root.join(format!("{name}.busy")).exists());
}

#[track_caller]
fn agent_of(repo: &Repo, name: &str) -> u32 {
    repo.show(name)["pid"].as_u64().expect("the agent is not running") as u32
}

/// What `spinney list` says beside the sessions.
fn notice(repo: &Repo) -> String {
    let output = repo.spinney(&["list"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[track_caller]
fn assert_blocked(repo: &Repo, name: &str, why: &str) {
    let session = repo.wait(name, "needs-you");
    assert_eq!(session["reason"], "blocked", "{session}");
    assert_contains(session["detail"].as_str().unwrap(), why);
    assert_ne!(session["gates"][0]["status"], "passed");
}

#[track_caller]
fn assert_lands(repo: &Repo, name: &str) {
    repo.ok(&["check", name]);
    repo.ok(&["approve", name]);
    assert_eq!(repo.read("x"), "good\n");
    assert_eq!(repo.read("README.md"), "# shop\n");
}
