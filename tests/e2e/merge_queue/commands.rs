//! Each command, given to each session of a batch during each step that can be held.

use super::{counted, hook, on_main, ready};
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, eventually};

/// What a command does to the approval that it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Refused,
    TakenBack,
    /// It is accepted, and the landing goes on.
    TooLate,
}

use Effect::*;

/// A command, with its effect during the gates, and on the leader and on another during the commit.
const TABLE: [(&[&str], [Effect; 3]); 9] = [
    (&["stop"], [TakenBack, TakenBack, TooLate]),
    (&["discard"], [TakenBack, Refused, Refused]),
    (&["send", "do: true"], [TakenBack, Refused, Refused]),
    (&["approve"], [Refused; 3]),
    (&["check"], [Refused; 3]),
    (&["sync"], [Refused; 3]),
    (&["resume"], [Refused; 3]),
    (&["restore"], [Refused; 3]),
    (&["undo"], [Refused; 3]),
];

fn try_during(is_commit: bool, target: &str, command: &[&str], effect: Effect) {
    let hold = format!("touch \"$TEST_ROOT/in\"; {}", held_until("go"));
    let repo = Repo::with_agent(ONE_SHOT, "", &counted(if is_commit { "true" } else { &hold }));
    ready(&repo, &["leader", "member"]);
    repo.git(&["commit", "-qm", "Move on", "--allow-empty"]);
    if is_commit {
        hook(&repo, "pre-commit", &hold);
    }
    repo.ok(&["approve", "--all", "--no-wait"]);
    eventually("it is held", || repo.root.join("in").exists());
    let args = [&command[..1], &[target], &command[1..]].concat();
    match effect {
        Refused => drop(repo.refused(&args)),
        TakenBack => drop(repo.ok(&args)),
        TooLate => std::thread::scope(|scope| {
            scope.spawn(|| repo.spinney(&args).output().unwrap());
            repo.release("go");
        }),
    }
    repo.release("go");
    for name in ["leader", "member"] {
        let lands = name != target || effect != TakenBack;
        repo.wait(name, if lands { "landed" } else { "paused,discarded,ready" });
        assert_eq!(on_main(&repo, name), lands, "{name} after {args:?}");
    }
}

#[test]
fn each_command_during_the_gates_of_a_batch() {
    for (command, [effect, ..]) in TABLE {
        ["leader", "member"].iter().for_each(|it| try_during(false, it, command, effect));
    }
}

#[test]
fn each_command_during_the_commit_of_a_batch() {
    for (command, [_, on_leader, on_member]) in TABLE {
        try_during(true, "leader", command, on_leader);
        try_during(true, "member", command, on_member);
    }
}
