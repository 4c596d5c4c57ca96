//! `spinney lock`, `spinney locks`, watching locks, and ports.

mod postgres;
pub mod shims;
mod steering;

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use rustix::process::{Pid, Signal};
use spinney::lock::status::LockStatus;
use spinney::lock::{self, ports};
use spinney::project::Project;

use crate::support::{PATIENCE, Repo, SPINNEY, assert_contains, eventually, stdout_of};

pub fn repo() -> Repo {
    let repo = Repo::new();
    repo.configure("[resources.db]\n[resources.cache]\n[resources.pool]\nslots = 2\n");
    let link = repo.root.join("bin/spinney");
    if !link.exists() {
        std::os::unix::fs::symlink(SPINNEY, link).unwrap();
    }
    repo
}

pub fn status(repo: &Repo, resource: &str) -> LockStatus {
    let all: Vec<LockStatus> = serde_json::from_str(&repo.ok(&["locks", "--json"])).unwrap();
    all.into_iter().find(|status| status.resource == resource).unwrap()
}

fn locked(repo: &Repo, resources: &str, script: &str) -> Command {
    repo.spinney(&["lock", resources, "--", "sh", "-c", script])
}

fn is_free(repo: &Repo, resource: &str) -> bool {
    let mut attempt = repo.spinney(&["lock", resource, "--timeout", "0s", "--", "true"]);
    attempt.output().unwrap().status.success()
}

/// A `spinney lock` in a process group of its own, which is killed if the test fails.
pub struct User(Child);

impl User {
    /// Returns once the command holds the resources or is in their queue.
    pub fn join(repo: &Repo, session: &str, resources: &str, script: &str) -> Self {
        let mut command = locked(repo, resources, script);
        command.env("SPINNEY_SESSION", session).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let user = Self(command.spawn().unwrap());
        eventually("the command has joined", || {
            let status = status(repo, resources.split(',').next().unwrap());
            status.holders.iter().chain(&status.waiting).any(|other| other.pid == user.0.id())
        });
        user
    }

    fn proceed(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn line(&mut self) -> String {
        first_line(self.0.stdout.as_mut().unwrap())
    }

    fn complaint(&mut self) -> String {
        first_line(self.0.stderr.as_mut().unwrap())
    }

    pub fn finish(mut self) -> Option<i32> {
        self.0.wait().unwrap().code()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

fn first_line(stream: impl Read) -> String {
    BufReader::with_capacity(1, stream).lines().next().unwrap().unwrap()
}

#[test]
fn input_exit_status_and_signals_pass_through() {
    let repo = repo();
    let mut echo = User::join(&repo, "a", "db", "read line; echo got $line; exit 7");
    echo.0.stdin.as_mut().unwrap().write_all(b"this\n").unwrap();
    assert_eq!(echo.line(), "got this");
    assert_eq!(echo.finish(), Some(7));

    let mut cat = User::join(&repo, "a", "db", "exec cat");
    rustix::process::kill_process(Pid::from_child(&cat.0), Signal::TERM).unwrap();
    assert_eq!(cat.0.wait().unwrap().signal(), Some(libc::SIGTERM));

    let missing = repo.spinney(&["lock", "db", "--", "no-such-program"]).output().unwrap();
    assert_eq!(missing.status.code(), Some(127));
}

#[test]
fn waiters_are_served_in_order_and_told_their_place() {
    let repo = repo();
    let holder = User::join(&repo, "first", "db", "cat");
    let waiter = |name| User::join(&repo, name, "db", "echo $SPINNEY_SESSION >> order");
    let mut waiters = ["b", "c", "d", "e"].map(waiter);
    let held = "spinney: waiting for db, held by first (`sh -c cat`)";
    assert_eq!(waiters[0].complaint(), format!("{held}; next in line"));
    assert_eq!(waiters[2].complaint(), format!("{held}; number 3 in line"));
    assert_contains(&repo.ok(&["locks"]), "cache: free\ndb: held\n  holds  first");

    let [b, c, d, e] = waiters;
    drop(c);
    holder.finish();
    assert_eq!([b, d, e].map(User::finish), [Some(0); 3]);
    assert_eq!(repo.read("order"), "b\nd\ne\n");
}

#[test]
fn commands_never_overlap_whatever_order_they_name_resources_in() {
    let repo = repo();
    let start = |index: usize| {
        let resources = ["db,cache", "cache,db", "db", "pool,db,db"][index % 4];
        let script = "mkdir busy && echo >> runs && rmdir busy";
        locked(&repo, resources, script).stderr(Stdio::null()).spawn().unwrap()
    };
    let all: Vec<Child> = (0..40).map(start).collect();
    assert_eq!(all.into_iter().filter_map(|mut child| child.wait().unwrap().code()).max(), Some(0));
    assert_eq!(repo.read("runs").len(), 40);
}

#[test]
fn a_waiter_takes_whichever_slot_is_freed() {
    let repo = repo();
    let script = "spinney lock cache -- sh -c 'echo $SPINNEY_SLOT $SPINNEY_SLOT_POOL'; cat";
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|name| User::join(&repo, name, "pool", script));
    assert_eq!([a.line(), b.line()], ["0 0", "1 1"]);
    assert_eq!(status(&repo, "pool").waiting.len(), 1);
    b.finish();
    assert_eq!(c.line(), "1 1");
}

#[test]
fn a_daemon_left_behind_neither_holds_the_lock_nor_re_enters_it() {
    let repo = repo();
    let daemon = "read go <&3; spinney lock db --timeout 0s -- true; echo $?";
    let script = format!("exec 3<&0; read go; ({daemon}) &");
    let mut starter = User::join(&repo, "a", "db", &script);
    starter.proceed();
    let mut next = User::join(&repo, "b", "db", "echo mine; cat");
    assert_eq!(next.line(), "mine");
    starter.proceed();
    assert_eq!(starter.line(), "75");
}

#[test]
fn a_command_that_re_entered_keeps_the_lock_when_the_outer_one_is_killed() {
    let repo = repo();
    let mut outer = User::join(&repo, "a", "db", "spinney lock db -- sh -c 'echo in; cat'; true");
    assert_eq!(outer.line(), "in");
    assert_eq!(status(&repo, "db").holders.len(), 1);
    outer.0.kill().unwrap();
    assert!(!is_free(&repo, "db"));
    outer.finish();
    assert_eq!(stdout_of(&mut locked(&repo, "db", "echo free")), "free\n");
}

#[test]
fn a_command_that_survives_a_signal_to_its_group_keeps_the_lock() {
    let repo = repo();
    let mut holder = User::join(&repo, "a", "db", "trap '' TERM; kill 0; echo alive; cat");
    assert_eq!(holder.line(), "alive");
    assert!(!is_free(&repo, "db"));
}

#[test]
fn the_request_that_closes_a_cycle_is_refused_and_names_it() {
    let repo = repo();
    let mut a = User::join(&repo, "a", "db", "read go; spinney lock cache -- true");
    let mut b = User::join(&repo, "b", "cache", "read go; spinney lock db -- true");
    a.proceed();
    assert_contains(&a.complaint(), "waiting for cache");
    b.proceed();
    let complaint = b.complaint();
    assert_contains(&complaint, "deadlock: this command needs db, held by a");
    assert_contains(&complaint, "which waits for cache, held by b");
    assert_eq!([b.finish(), a.finish()], [Some(75), Some(0)]);
}

#[test]
fn a_nested_request_passes_waiters_that_need_its_outer_lock() {
    let repo = repo();
    let mut outer = User::join(&repo, "a", "db", "read go; spinney lock cache -- true");
    let both = User::join(&repo, "b", "db,cache", "true");
    let behind = User::join(&repo, "c", "cache", "true");
    outer.proceed();
    assert_eq!([outer, both, behind].map(User::finish), [Some(0); 3]);
}

#[test]
fn a_time_out_exits_75_without_running_the_command() {
    let repo = repo();
    let _holder = User::join(&repo, "a", "db", "cat");
    let args = ["lock", "db", "--timeout", "150ms", "--", "touch", "ran"];
    let output = repo.spinney(&args).output().unwrap();
    assert_eq!(output.status.code(), Some(75));
    assert_contains(&String::from_utf8_lossy(&output.stderr), "timed out waiting for db");
    assert!(!repo.main.join("ran").exists());
}

#[test]
fn an_unknown_resource_lists_the_known_ones_and_points_to_trust() {
    let repo = repo();
    let refusal = || repo.refused(&["lock", "redis", "--", "true"]);
    assert_contains(&refusal(), "known: cache, db, pool");
    assert!(!refusal().contains("trust"));
    repo.write("spinney.toml", "[resources.redis]\n");
    assert_contains(&refusal(), "spinney trust");
}

#[test]
fn repositories_do_not_share_a_resource_of_the_same_name() {
    let (repo, other) = (repo(), repo());
    let home = repo.project().home;
    let project = Project::discover_with_home(&other.main, home.clone()).unwrap();
    crate::support::write(&spinney::config::trusted_file(&project), "[resources.db]\n");
    let _holder = User::join(&repo, "a", "db", "cat");
    let mut attempt = other.spinney(&["lock", "db", "--timeout", "0s", "--", "echo", "free"]);
    assert_eq!(stdout_of(attempt.env("SPINNEY_HOME", home)), "free\n");
}

#[test]
fn a_watch_sees_a_request_come_and_its_owner_killed() {
    let repo = repo();
    let (project, config) = (repo.project(), crate::script::scripts::config());
    let (changed, changes) = mpsc::channel();
    let _watch = lock::watch(&project, move || changed.send(()).unwrap_or_default()).unwrap();
    let await_holders = |count: usize| loop {
        changes.recv_timeout(PATIENCE).expect("a change went unreported");
        let all = lock::status(&project, &config).unwrap();
        if all.iter().flat_map(|status| &status.holders).count() == count {
            break;
        }
    };
    let holder = User::join(&repo, "a", "db", "cat");
    await_holders(1);
    drop(holder);
    await_holders(0);
    // A killed supervisor leaves its file behind, so only the kernel can tell of this end.
    let script = crate::script::scripts::script(
        &repo,
        "while [ ! -e go ]; do sleep 0.01; done; kill -9 $PPID",
        &["db"],
    );
    std::thread::scope(|scope| {
        let run = scope
            .spawn(|| spinney::script::run(&project, &config, &script, &Default::default(), drop));
        await_holders(1);
        repo.write("go", "");
        await_holders(0);
        assert_contains(&run.join().unwrap().unwrap_err().to_string(), "supervisor died");
    });
}

#[test]
fn ports_are_stable_free_and_unique_across_repositories() {
    let (repo, other) = (Repo::new(), Repo::new());
    let project = repo.project();
    let other = Project::discover_with_home(&other.main, project.home.clone()).unwrap();
    let first = ports::claim(&project, 1).unwrap();
    let mut blocks = std::collections::BTreeSet::from([first / 10]);
    for session in 1..60 {
        assert!(blocks.insert(ports::claim(&other, session).unwrap() / 10));
    }
    let _server = std::net::TcpListener::bind(("127.0.0.1", first + 9)).unwrap();
    assert_eq!(ports::claim(&project, 1).unwrap(), first);
    ports::release(&project, 1).unwrap();
    assert_ne!(ports::claim(&project, 1).unwrap(), first);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "macOS also reports changes from just before the watch")]
fn reading_the_status_does_not_fire_a_watch() {
    let repo = repo();
    let _holder = User::join(&repo, "a", "db", "cat");
    let (changed, changes) = mpsc::channel();
    let _watch =
        lock::watch(&repo.project(), move || changed.send(()).unwrap_or_default()).unwrap();
    for _ in 0..5 {
        assert_eq!(status(&repo, "db").holders.len(), 1);
    }
    assert!(changes.try_recv().is_err());
}
