//! Kills at moments that need the user, or a slow git, to play a part.

use std::os::unix::fs::PermissionsExt;

use super::killer::{Blow, Killer, Plan, Step, Victim};
use super::world::{Act, World};
use crate::support::sessions::{ONE_SHOT, held_until, is_alive};
use crate::support::{Repo, eventually, stdout_of, write};

#[test]
fn a_git_that_outlives_its_daemon_is_ended_before_its_work_is_done_again() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let hook = repo.main.join(".git/hooks/post-checkout");
    let first_time = format!("echo $$ > \"$TEST_ROOT/pid\"; {}", held_until("never"));
    write(&hook, &format!("#!/bin/sh\n[ -e \"$TEST_ROOT/pid\" ] || {{ {first_time}; }}\n"));
    std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let mut new = repo.spinney(&["new", "--name", "a", "--prompt", "do: touch x"]);
    let client = std::thread::spawn(move || new.output());
    eventually("the hook runs", || repo.root_file("pid").ends_with('\n'));
    repo.kill_daemon();
    repo.wait("a", "ready");
    assert!(!is_alive(repo.root_file("pid").trim().parse().unwrap()));
    client.join().unwrap().unwrap();
}

#[test]
fn a_lock_that_a_live_git_holds_is_left_alone_after_a_crash() {
    use std::io::Write;
    use std::process::Stdio;

    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["branch", "old"]);
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    let mut git = repo.command("git");
    git.args(["update-ref", "--stdin"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut git = git.spawn().unwrap();
    let mut orders = git.stdin.take().unwrap();
    orders.write_all(b"start\ndelete refs/heads/old\nprepare\n").unwrap();
    let lock = repo.main.join(".git/packed-refs.lock");
    eventually("git holds the lock", || lock.exists());
    repo.kill_daemon();
    repo.wait("a", "ready");
    assert!(lock.exists());
    drop(orders);
    git.wait().unwrap();
}

#[test]
fn a_branch_that_the_user_switched_to_during_a_landing_is_put_back_after_a_kill() {
    let cues = [
        ("before", "git merge", Blow::InWrite(4096)),
        ("ended", "git merge", Blow::Now(Victim::Everything)),
        ("before", "git read-tree", Blow::InWrite(0)),
        ("before", "git update-ref", Blow::InWrite(0)),
    ];
    for (when, what, blow) in cues {
        let mut world = World::new("squash", &[]);
        world.play(Act::Create, 0, Box::new(|_| None));
        let before = world.repo.git(&["rev-parse", "HEAD"]);
        world.play(Act::Land, 0, switch_at("git merge", &world.repo, (when, what, blow)));
        assert_eq!(world.repo.git(&["rev-parse", "side"]), before);
        assert_eq!(world.finish(), 1);
    }
}

#[test]
fn a_branch_that_the_user_switched_to_during_an_undo_keeps_its_files_after_a_kill() {
    for cue in [
        ("before", "git read-tree", Blow::InWrite(0)),
        ("ended", "git read-tree", Blow::Now(Victim::Everything)),
    ] {
        let mut world = World::new("squash", &[]);
        world.play(Act::Create, 0, Box::new(|_| None));
        world.play(Act::Land, 0, Box::new(|_| None));
        world.play(Act::Undo, 0, switch_at("git read-tree", &world.repo, cue));
        assert_eq!(world.repo.read("a.txt"), "version 1\n");
        assert_eq!(world.killer.kills().len(), 1);
    }
}

/// The user goes to a new branch `side` as `first` is about to run, and the blow comes on its cue.
fn switch_at(first: &'static str, repo: &Repo, cue: (&'static str, &'static str, Blow)) -> Plan {
    let mut switch = repo.command("git");
    switch.args(["switch", "-q", "-c", "side"]);
    let (when, what, blow) = cue;
    let (mut has_switched, mut blow) = (false, Some(blow));
    Box::new(move |step: &Step| {
        if step.what == first && !std::mem::replace(&mut has_switched, true) {
            stdout_of(&mut switch);
        }
        blow.take_if(|_| has_switched && step.when == when && step.what == what)
    })
}

#[test]
fn an_agent_that_ignores_hang_ups_is_ended_though_no_daemon_met_its_host() {
    for daemon_dies in [false, true] {
        let repo = Repo::with_agent(ONE_SHOT, "", "");
        let (killer, pid) = (Killer::new(&repo.root), repo.root.join("pid"));
        killer.follow(Box::new(move |step| match (&*step.when, &*step.what) {
            ("before", "launch agent") => daemon_dies.then_some(Blow::Now(Victim::Daemon)),
            ("after", "launch agent") => {
                eventually("it ignores hang-ups", || pid.metadata().is_ok_and(|it| it.len() > 0));
                Some(Blow::Now(Victim::Host))
            }
            _ => None,
        }));
        let script =
            format!("do: trap '' HUP; echo $$ > \"$TEST_ROOT/pid\"; {}", held_until("never"));
        let mut new = repo.spinney(&["new", "--name", "a", "--prompt", &script]);
        new.env(spinney::fail_point::VARIABLE, &killer.socket).output().unwrap();
        eventually("the host is dead", || killer.kills().len() == 1 + usize::from(daemon_dies));
        repo.wait("a", "paused,needs-you");
        assert!(!is_alive(repo.root_file("pid").trim().parse().unwrap()));
    }
}

#[test]
fn a_git_that_a_hooks_server_runs_for_the_user_is_not_ended() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let repo = Repo::new();
    let start = |script: &str| {
        let mut shell = repo.command("sh");
        shell.args(["-c", script]).env(spinney::process::vars::GIT_OWNER, &repo.root);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "HEAD").unwrap();
        let mut answer = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        assert!(answer.contains("commit"), "{answer}");
        child
    };
    let mut ours = start("exec git cat-file --batch-check");
    let mut users = start("git cat-file --batch-check; exit $?");
    spinney::git::leftovers::end_commands_of(&repo.root);
    // Waiting closes the input, at which a git that is still there exits 0.
    assert!(!ours.wait().unwrap().success());
    assert!(users.wait().unwrap().success());
}
