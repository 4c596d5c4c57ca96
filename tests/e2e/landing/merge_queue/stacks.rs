//! Sessions that start on the work of another, and landed ones that are sent a message.

use super::changes::changed;
use super::{counted, on_main, ready};
use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

/// `a` adds its file, and `b` copies that.
fn stack(tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    ready(&repo, &["a"]);
    repo.ok(&["new", "--name", "b", "--on", "a", "--prompt", "Add b\ndo: cp a b"]);
    repo.wait("b", "ready");
    repo
}

#[test]
fn a_child_is_its_own_change_follows_its_parent_and_lands_after_it() {
    for strategy in ["squash", "rebase", "merge"] {
        let repo = stack(&format!("[landing]\nstrategy = '{strategy}'\n{}", counted("true")));
        assert_eq!((changed(&repo, "b"), &repo.show("b")["on"]), (vec!["b".into()], &"a".into()));
        assert_contains(&repo.refused(&["approve", "b"]), "spinney approve a b");

        repo.ok(&["send", "a", "do: rm a; echo 1 > renamed; git add -A; git commit -qm Rename"]);
        eventually("it follows", || repo.worktree("b").join("renamed").exists());
        repo.wait("b", "ready");
        assert!(!repo.worktree("b").join("a").exists());
        assert_eq!(changed(&repo, "b"), ["b"]);

        repo.ok(&["approve", "a"]);
        let child = repo.wait("b", "ready");
        assert_eq!(child["from"], repo.git(&["rev-parse", "main"]));
        assert!(child["on"].is_null() && !on_main(&repo, "b"));
        repo.ok(&["approve", "b"]);
        assert_eq!(["a", "renamed", "b"].map(|it| on_main(&repo, it)), [false, true, true]);
        assert_eq!(repo.git(&["log", "--format=%s", "--author=spinney", "main"]), "", "{strategy}");
    }
}

#[test]
fn a_stack_is_approved_at_once_and_a_child_goes_back_if_its_parent_does_not_land() {
    let repo = stack(&counted("[ -e \"$TEST_ROOT/passes\" ]"));
    let refusal = repo.refused(&["approve", "a", "b", "--keep"]);
    assert_contains(&refusal, "b did not land: it builds on a");
    assert!(!on_main(&repo, "b"));

    repo.release("passes");
    repo.ok(&["stop", "a"]);
    for name in ["a", "b"] {
        repo.ok(&["check", name, "--again"]);
    }
    repo.ok(&["approve", "a", "b"]);
    assert_eq!(repo.git(&["log", "-2", "--format=", "--name-only"]), "b\na");
}

#[test]
fn a_child_lands_once_its_kept_parent_has_nothing_left_to_land() {
    let repo = stack(&counted("true"));
    repo.ok(&["approve", "a", "b", "--keep"]);
    assert_eq!(repo.git(&["log", "-2", "--format=", "--name-only"]), "b\na");
}

#[test]
fn a_discarded_parent_is_named_and_its_work_never_lands() {
    let repo = stack(&counted("true"));
    repo.ok(&["discard", "a"]);
    assert_contains(&repo.wait("b", "needs-you")["detail"].to_string(), "spinney sync b");
    assert_contains(&repo.refused(&["approve", "b", "--force"]), "which was discarded");
    repo.ok(&["restore", "a"]);
    repo.wait("b", "ready");

    repo.ok(&["discard", "a"]);
    repo.ok(&["sync", "b"]);
    assert!(!repo.worktree("b").join("a").exists());
    repo.wait("b", "ready");
    repo.ok(&["approve", "b"]);
    assert_eq!(["a", "b"].map(|it| on_main(&repo, it)), [false, true]);
    assert_contains(&repo.refused(&["new", "--on", "a", "-p", "More"]), "a is discarded");
}

#[test]
fn a_child_in_a_turn_moves_to_the_base_when_that_ends() {
    let repo = stack(&counted("true"));
    repo.ok(&["send", "b", &format!("do: {}; echo 1 > more", held_until("go"))]);
    repo.ok(&["approve", "a"]);
    assert_eq!(changed(&repo, "b"), ["b"]);
    repo.release("go");
    assert_eq!(repo.wait("b", "ready")["from"], repo.git(&["rev-parse", "main"]));
    assert_eq!(changed(&repo, "b"), ["b", "more"]);
}

#[test]
fn a_message_reopens_a_landed_session_in_its_conversation_on_the_base_of_today() {
    let repo = Repo::with_agent(RESIDENT, "", &counted("true"));
    ready(&repo, &["a"]);
    repo.write("before", "1");
    repo.commit("Before");
    repo.ok(&["approve", "a"]);
    write(&repo.main.join("a"), "rewritten\n");
    repo.commit("After");

    repo.ok(&["send", "a", "do: cp a copy"]);
    assert_eq!(repo.wait("a", "ready")["from"], repo.git(&["rev-parse", "main"]));
    assert_eq!(changed(&repo, "a"), ["copy"]);
    let log = repo.agent_log("a");
    let conversation = log.lines().next().unwrap().trim_start_matches("start ");
    assert_contains(&log, &format!("resume {conversation}"));
    repo.ok(&["approve", "a"]);
    assert_eq!(["copy", "before"].map(|it| repo.read(it)), ["rewritten\n", "1"]);
}
