//! Each command during each job of a session. A job is held at one of its git commands or scripts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use super::on_main;
use crate::support::github::GitHub;
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, eventually, stdout_of, write};

const AGAIN: &str = "do: echo mine > work";
/// It has landed with `--keep`, and is paused.
const KEPT: &str = "kept";
/// It has landed on GitHub, and not on the local base.
const MERGED: &str = "merged";

const COMMANDS: [&[&str]; 14] = [
    &["stop"],
    &["discard"],
    &["send", AGAIN],
    &["reject", "-m", AGAIN],
    &["comment", "work", AGAIN],
    &["approve"],
    &["publish"],
    &["check"],
    &["sync"],
    &["drop", "extra"],
    &["rewind", "1"],
    &["resume"],
    &["restore"],
    &["undo"],
];

/// The gate fails while `$TEST_ROOT/red` exists.
const CONFIG: &str = r#"
[worktree]
on_remove = 'hold "on_remove $PWD"'
[[gates]]
name = "test"
run = 'hold "gate with $(ls | xargs)"; [ ! -e "$TEST_ROOT/red" ]'
"#;

struct Row {
    /// Gets the session into the job, and holds it there.
    begin: fn(&mut Scene),
    /// The state in which the session ends if it is left alone.
    ends: &'static str,
    /// The commands that are taken, with the state in which it then ends. The rest are refused.
    taken: &'static [(&'static str, &'static str)],
}

struct Scene {
    repo: Repo,
    github: Option<GitHub>,
    waiting: Vec<Child>,
}

impl Scene {
    fn new(uses_github: bool) -> Self {
        let landing = if uses_github { "[landing]\nstrategy = 'pr'" } else { "" };
        let repo = Repo::with_agent(ONE_SHOT, "branch = '{name}'", &format!("{CONFIG}{landing}"));
        let script = |name: &str, body: String| {
            let path = repo.root.join("bin").join(name);
            let _ = fs::remove_file(&path);
            write(&path, &format!("#!/bin/sh\n{body}\n"));
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        };
        let root = format!("TEST_ROOT={}", repo.root.display());
        let first = r#"read -r at 2>/dev/null < "$TEST_ROOT/at" || exit 0
            case "$1" in $at) mv "$TEST_ROOT/at" "$TEST_ROOT/held" || exit 0;; *) exit 0;; esac"#;
        script("hold", format!("{root}\n{first}\n{}", held_until("go")));
        // Trial merges belong to no job, and have a folder of objects to themselves.
        let hold = r#"[ -n "$GIT_OBJECT_DIRECTORY" ] || [ ! -e "$TEST_ROOT/at" ] || "$TEST_ROOT/bin/hold" "$*""#;
        let git = which::which("git").unwrap();
        script("git", format!("{root}\n{hold}\nexec {} \"$@\"", git.display()));
        let github = uses_github.then(|| GitHub::serve(&repo));
        Self { repo, github, waiting: Vec::new() }
    }

    /// Two turns, and then the base moves.
    fn ready(&mut self) -> &mut Self {
        stdout_of(&mut self.spinney(&NEW));
        self.repo.wait("a", "ready");
        self.ok(&["send", "a", "do: touch extra"]).repo.wait("a", "ready");
        self.commit_on("main", "newer")
    }

    fn commit_on(&mut self, branch: &str, file: &str) -> &mut Self {
        if self.github.is_some() {
            self.repo.git(&["fetch", "-q", "origin"]);
            self.repo.git(&["checkout", "-q", "--detach", &format!("origin/{branch}")]);
        }
        self.repo.write(file, "theirs\n");
        self.repo.commit("Move on");
        if self.github.is_some() {
            self.repo.git(&["push", "-q", "origin", &format!("HEAD:{branch}")]);
            self.repo.git(&["checkout", "-q", "main"]);
        }
        self
    }

    /// A daemon that it starts logs each command.
    fn spinney(&self, args: &[&str]) -> Command {
        let mut command = self.repo.spinney(args);
        command.env("SPINNEY_LOG", "debug");
        command
    }

    fn spawn(&self, args: &[&str]) -> Child {
        self.spinney(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    fn ok(&mut self, args: &[&str]) -> &mut Self {
        self.repo.ok(args);
        self
    }

    /// Runs `args`, until a step matches the shell pattern `at`.
    fn hold(&mut self, at: &str, args: &[&str]) {
        write(&self.repo.root.join("at"), &format!("{at}\n"));
        self.waiting.push(self.spawn(args));
        eventually(&format!("it is held at {at}"), || self.repo.root.join("held").exists());
    }

    /// A command that is taken may wait for the job, so the daemon's log tells.
    fn takes(&mut self, command: &[&str]) -> bool {
        let log = self.repo.project().state.join("daemon.log");
        let taken = || fs::read_to_string(&log).unwrap().matches("took a command").count();
        let (before, args) = (taken(), [&command[..1], &["a"], &command[1..]].concat());
        let mut child = self.spawn(&args);
        let what = format!("{args:?} is taken or refused");
        eventually(&what, || child.try_wait().unwrap().is_some() || taken() > before);
        let is_taken = taken() > before || {
            let code = child.wait().unwrap().code();
            assert!(matches!(code, Some(0 | 1)), "{args:?} exits with {code:?}");
            code == Some(0)
        };
        if is_taken && command[0] == "discard" {
            eventually("discard does not wait for the job", || child.try_wait().unwrap().is_some());
        }
        self.waiting.push(child);
        is_taken
    }

    fn ends(mut self, end: &str, after: &str) {
        let repo = &self.repo;
        repo.release("go");
        for child in &mut self.waiting {
            eventually("each command has answered", || child.try_wait().unwrap().is_some());
        }
        let (state, has_landed) = match end {
            KEPT => ("paused", true),
            MERGED => ("landed", false),
            state => (state, state == "landed"),
        };
        let what = format!("it is {state} after {after}");
        eventually(&what, || repo.show("a")["state"] == state);
        assert_eq!(on_main(repo, "work"), has_landed, "{what}");
        if state == "discarded" {
            repo.ok(&["restore", "a"]);
        }
        // The agent of a session that was stopped in its set-up has yet to write.
        if repo.show("a")["state"] == "paused" {
            repo.ok(&["resume", "a"]);
        }
        let work = repo.worktree("a").join("work");
        let has_work = || fs::read_to_string(&work).is_ok_and(|it| it == "mine\n");
        eventually(&format!("its work is there after {after}"), || state == "landed" || has_work());
    }
}

impl Drop for Scene {
    /// After a failure, the shutdown would wait for a job that cannot be cancelled.
    fn drop(&mut self) {
        self.repo.release("go");
    }
}

fn try_each(uses_github: bool, row: Row) {
    let held = || {
        let mut scene = Scene::new(uses_github);
        (row.begin)(&mut scene);
        scene
    };
    let mut undisturbed = held();
    for command in COMMANDS {
        match row.taken.iter().find(|it| it.0.split(' ').any(|name| name == command[0])) {
            Some((_, state)) => {
                let name = command[0];
                let mut scene = held();
                assert!(scene.takes(command), "{name} was refused");
                scene.ends(state, name);
            }
            None => assert!(!undisturbed.takes(command), "{command:?} was taken"),
        }
    }
    undisturbed.ends(row.ends, "the refusals");
}

macro_rules! rows {
    ($uses_github:literal; $($(#[$note:meta])* $job:ident: $begin:expr, $ends:expr, $taken:expr;)+) => {$(
        #[test]
        $(#[$note])*
        fn $job() {
            try_each($uses_github, Row { begin: $begin, ends: $ends, taken: &$taken });
        }
    )+};
}

const NEW: [&str; 5] = ["new", "--name", "a", "--prompt", AGAIN];
const WRITES_WORKTREE: &str = "*.worktrees/a *read-tree -m -u*";

const STOP: (&str, &str) = ("stop", "paused");
const DISCARD: (&str, &str) = ("discard", "discarded");

rows! { false;
    prepare: |it| it.hold("*worktree add*", &NEW),
        "ready", [STOP, DISCARD, ("send reject", "ready")];
    restore: |it| it.ready().ok(&["discard", "a"]).hold("*--reset -u*", &["restore", "a"]),
        "paused", [STOP, DISCARD, ("send reject comment", "paused")];
    gate: |it| it.ready().hold("gate with *work*", &["send", "a", "do: touch more"]),
        "ready", [STOP, DISCARD, ("send reject comment check sync drop rewind", "ready")];
    gate_on_base: |it| {
        it.ready().repo.release("red");
        it.hold("gate with README.md spinney.toml", &["send", "a", "do: touch more"]);
    }, "needs-you",
        [STOP, DISCARD, ("send reject comment check sync drop", "needs-you"), ("rewind", "ready")];
    sync: |it| it.ready().hold(WRITES_WORKTREE, &["sync", "a"]),
        "ready", [STOP, DISCARD, ("comment", "ready")];
    rewrite: |it| it.ready().hold(WRITES_WORKTREE, &["drop", "a", "extra"]),
        "ready", [STOP, DISCARD, ("comment", "ready")];
    assemble: |it| it.ready().hold("*merge-tree*", &["approve", "a"]),
        "landed", [STOP, DISCARD, ("send reject", "ready"), ("comment", "landed")];
    gate_for_landing: |it| it.ready().hold("gate with *newer*", &["approve", "a"]),
        "landed", [STOP, DISCARD, ("send reject", "ready"), ("comment", "landed")];
    commit: |it| it.ready().hold("*commit-tree -F*", &["approve", "a"]),
        "landed", [STOP, ("comment", "landed")];
    move_the_base: |it| it.ready().hold("*merge *--ff-only*", &["approve", "a"]),
        "landed", [("stop comment", "landed")];
    go_on: |it| it.ready().hold(WRITES_WORKTREE, &["approve", "a", "--keep"]),
        KEPT, [("stop comment", KEPT)];
    remove: |it| it.ready().hold("on_remove *.worktrees/a", &["discard", "a"]),
        "discarded", [];
    undo: |it| it.ready().ok(&["approve", "a"]).hold("*read-tree -m -u --no-*", &["undo", "a"]),
        "paused", [];
}

rows! { true;
    #[ignore = "needs gh"]
    push: |it| it.ready().hold("* push *", &["approve", "a"]),
        "landing", [STOP, ("comment", "landing")];
    #[ignore = "needs gh"]
    follow: |it| {
        it.ready().ok(&["approve", "a"]).commit_on("a", "docs");
        it.hold(WRITES_WORKTREE, &["check", "a"]);
    }, "landing", [STOP, DISCARD, ("comment", "landing")];
    #[ignore = "needs gh"]
    conclude: |it| {
        it.ready().ok(&["approve", "a"]).github.as_ref().unwrap().merge_pull(101);
        it.hold("* fetch *", &["check", "a"]);
    }, MERGED, [("stop discard comment check", MERGED)];
}
