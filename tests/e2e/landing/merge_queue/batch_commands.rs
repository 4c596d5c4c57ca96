//! Each command, given to each session of a batch during each step that can be held.

use super::{counted, hook, on_main, ready};
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, eventually};

/// What a command does to the approval that it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Effect {
    Refused,
    TakenBack,
}

use Effect::*;

/// A command, with its effect during the gates, and during the commit.
const TABLE: [(&[&str], [Effect; 2]); 9] = [
    (&["stop"], [TakenBack; 2]),
    (&["discard"], [TakenBack, Refused]),
    (&["send", "do: true"], [TakenBack, Refused]),
    (&["approve"], [Refused; 2]),
    (&["check"], [Refused; 2]),
    (&["sync"], [Refused; 2]),
    (&["resume"], [Refused; 2]),
    (&["restore"], [Refused; 2]),
    (&["undo"], [Refused; 2]),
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
    for (command, [effect, _]) in TABLE {
        ["leader", "member"].iter().for_each(|it| try_during(false, it, command, effect));
    }
}

#[test]
fn each_command_during_the_commit_of_a_batch() {
    for (command, [_, effect]) in TABLE {
        ["leader", "member"].iter().for_each(|it| try_during(true, it, command, effect));
    }
}
