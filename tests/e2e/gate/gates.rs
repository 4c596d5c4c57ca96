//! Gates, the fix loop, and what approval makes of their results.

use serde_json::{Value, json};

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until, is_alive};
use crate::support::{Repo, assert_contains, eventually, write};

/// A gate that counts its runs, then runs `command`.
fn gate(command: &str) -> String {
    format!("[[gates]]\nname = 'test'\nrun = '''echo run >> \"$TEST_ROOT/runs\"; {command} '''\n")
}

fn runs(repo: &Repo) -> usize {
    repo.root_file("runs").lines().count()
}

#[test]
fn a_failure_goes_back_to_the_agent_until_it_is_fixed() {
    let repo = Repo::with_agent(
        ONE_SHOT,
        "",
        &gate("test -f fixed || { echo 'do: touch fixed'; exit 1; }"),
    );
    repo.start("a", "touch draft");
    let session = repo.wait("a", "ready");
    assert_eq!((&session["gates"][0]["status"], runs(&repo)), (&json!("passed"), 2));
}

#[test]
fn the_loop_ends_when_the_rounds_run_out_or_nothing_changes() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 2", &gate("! cat advice"));
    repo.start("tries", "echo 'do: echo x >> file' > advice");
    let session = repo.wait("tries", "needs-you");
    assert_eq!(
        (&session["reason"], &session["detail"]),
        (&json!("gates-failed"), &json!("test failed after 2 fix rounds"))
    );
    assert_eq!(
        (&session["gates"][0]["cause"], runs(&repo)),
        (&json!("code"), 4),
        "one run is on the base"
    );
    assert_contains(
        &std::fs::read_to_string(session["gates"][0]["log"].as_str().unwrap()).unwrap(),
        "do: echo x",
    );

    repo.start("gives-up", "echo 'do: true' > advice");
    assert_eq!(
        repo.wait("gives-up", "needs-you")["detail"],
        "test failed, and the agent changed nothing"
    );
    assert_eq!(runs(&repo), 5);
}

#[test]
fn an_edit_makes_results_stale_and_a_known_tree_needs_no_new_run() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate("grep -q good deep/er/file"));
    repo.start("a", "mkdir -p deep/er; echo good > deep/er/file");
    let good = repo.wait("a", "ready")["tree"].clone();
    let file = repo.worktree("a").join("deep/er/file");
    write(&file, "bad\n");
    assert_eq!(repo.wait("a", "needs-you")["gates"][0]["status"], "failed");
    write(&file, "worse\n");
    repo.wait_for("a", "/gates/0/status", "stale");
    assert_contains(&repo.refused(&["approve", "a"]), "has not passed test");
    let before = runs(&repo);
    write(&file, "good\n");
    repo.ok(&["check", "a"]);
    assert_eq!((&repo.wait("a", "ready")["tree"], runs(&repo)), (&good, before));
    repo.ok(&["check", "a", "--again"]);
    assert_eq!(runs(&repo), before + 1);
}

#[test]
fn a_changed_gate_runs_again_once_it_is_trusted() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate("true"));
    repo.start("a", "touch x; echo > spinney.toml");
    repo.wait("a", "ready");
    repo.write("spinney.toml", &repo.read("spinney.toml").replace("true", "false"));
    assert_contains(&repo.refused(&["approve", "a"]), "spinney trust");
    assert_contains(&repo.ok(&["trust", "--yes"]), "false");
    assert_eq!(repo.wait("a", "needs-you")["reason"], "gates-failed");
    std::fs::remove_file(repo.main.join("spinney.toml")).unwrap();
    assert_contains(&repo.refused(&["approve", "a"]), "spinney trust");
    assert_eq!(repo.show("a")["gates"][0]["status"], "failed");
}

#[test]
fn a_time_out_kills_the_gate_and_comes_to_the_user_after_one_more_try() {
    let slow = gate("sleep 600 & echo $! > \"$TEST_ROOT/pid\"; wait") + "timeout = '500ms'";
    let repo = Repo::with_agent(RESIDENT, "", &slow);
    repo.start("a", "touch x");
    let gate = &repo.wait("a", "needs-you")["gates"][0];
    assert_eq!(
        (&gate["status"], &gate["cause"], &gate["attempts"]),
        (&json!("failed"), &json!("timeout"), &json!(2))
    );
    assert!(!is_alive(repo.root_file("pid").trim().parse().unwrap()));
    assert!(!repo.agent_log("a").contains("timed out"));
}

#[test]
fn gates_of_different_sessions_take_turns_on_a_resource() {
    let exclusive =
        format!("mkdir \"$TEST_ROOT/db\" || exit; {}; rmdir \"$TEST_ROOT/db\"", held_until("go"));
    let repo = Repo::with_agent(
        ONE_SHOT,
        "max_fix_rounds = 0",
        &format!("[resources.db]\n{}locks = ['db']", gate(&exclusive)),
    );
    repo.start("a", "touch a");
    repo.wait_for("a", "/gates/0/status", "running");
    repo.start("b", "touch b");
    repo.wait_for("b", "/gates/0/status", "waiting");
    let locks: Value = serde_json::from_str(&repo.ok(&["locks", "--json"])).unwrap();
    assert_eq!(
        (&locks[0]["holders"][0]["session"], &locks[0]["waiting"][0]["session"]),
        (&json!("a"), &json!("b"))
    );
    repo.release("go");
    for name in ["a", "b"] {
        assert_eq!(repo.wait(name, "ready,needs-you")["state"], "ready");
    }
}

#[test]
fn a_new_turn_cancels_the_run() {
    let repo = Repo::with_agent(
        RESIDENT,
        "",
        &gate(&format!("test -f two || {{ {}; }}", held_until("never"))),
    );
    repo.start("a", "touch one");
    repo.wait_for("a", "/gates/0/status", "running");
    repo.ok(&["send", "a", "do: touch two"]);
    repo.wait("a", "ready");
}

#[test]
fn checking_again_forgets_that_the_base_failed() {
    let repo =
        Repo::with_agent(ONE_SHOT, "", &gate("test -e \"$TEST_ROOT/database\" && test ! -e x"));
    repo.start("a", "touch x");
    assert_eq!(repo.wait("a", "needs-you")["gates"][0]["cause"], "base");
    repo.release("database");
    repo.refused(&["check", "a", "--again"]);
    assert_eq!(repo.show("a")["gates"][0]["cause"], "code");
}

#[test]
fn an_advisory_gate_blocks_nothing() {
    let advisory = "[[gates]]\nname = 'style'\nrun = 'false'\nrequired = false\n";
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("{advisory}{}", gate("true")));
    repo.start("a", "touch x");
    assert_eq!(repo.wait("a", "ready")["gates"][0]["status"], "failed");
    repo.ok(&["check", "a"]);
    repo.ok(&["approve", "a"]);
}

#[test]
fn an_agent_can_check_but_not_approve_or_trust() {
    let repo = Repo::with_agent(ONE_SHOT, "", &gate("test -f good"));
    let script = "touch x; for c in check 'approve --force' 'trust --yes'; do spinney $c; echo $? >> $TEST_ROOT/codes; done; \
                  touch good; spinney check; echo $? >> $TEST_ROOT/codes";
    repo.start("a", script);
    repo.wait("a", "ready");
    assert_eq!((repo.root_file("codes").as_str(), runs(&repo)), ("1\n1\n1\n0\n", 2));
}

#[test]
fn approval_is_for_one_tree_and_force_is_on_record() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate("false"));
    repo.start("a", "touch x");
    let seen = repo.wait("a", "needs-you")["tree"].as_str().unwrap().to_owned();
    assert_contains(&repo.refused(&["check", "a"]), "gates-failed");
    write(&repo.worktree("a").join("x"), "edited");
    assert_contains(&repo.refused(&["approve", "a", "--force", "--tree", &seen]), "has changed");
    assert_contains(
        &repo.refused(&["approve", "a", "--force", "--tree", &seen[..6]]),
        "at least 7",
    );
    repo.ok(&["approve", "a", "--force", "--message", "chore: by hand"]);
    assert_eq!(repo.show("a")["forced"], true);
    assert_eq!(repo.git(&["log", "-1", "--format=%s"]), "chore: by hand");
}

#[test]
fn changes_that_pass_alone_and_fail_together_do_not_land() {
    let repo =
        Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate("! { test -f a && test -f b; }"));
    for name in ["a", "b", "c"] {
        repo.start(name, &format!("touch {name}"));
        repo.wait(name, "ready");
    }
    repo.ok(&["approve", "a"]);
    assert_contains(&repo.refused(&["approve", "b"]), "test failed once main was merged in");
    assert_eq!(repo.show("b")["reason"], "gates-failed");
    repo.ok(&["approve", "c"]);
    assert_eq!(repo.git(&["ls-tree", "--name-only", "main"]), "README.md\na\nc\nspinney.toml");
}

#[test]
fn an_edit_in_the_merge_queue_revokes_the_approval() {
    let slow_together = gate(&format!("test ! -f moved || {{ {}; }}", held_until("go")));
    let repo = Repo::with_agent(ONE_SHOT, "", &slow_together);
    for name in ["a", "b"] {
        repo.start(name, &format!("touch {name}"));
        repo.wait(name, "ready");
    }
    repo.write("moved", "");
    repo.commit("Move main");
    repo.ok(&["approve", "a", "--no-wait"]);
    repo.ok(&["approve", "b", "--no-wait"]);
    assert_eq!(repo.show("b")["detail"], "in the merge queue, place 2");
    write(&repo.worktree("b").join("b"), "unseen");
    assert_eq!(
        repo.wait("b", "ready")["detail"],
        "not landed: the files changed after they were approved"
    );
    repo.release("go");
    repo.wait("a", "landed");
    assert!(!repo.main.join("b").exists());
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_needs_approval_again() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("a", "echo mine > README.md");
    repo.wait("a", "ready");
    repo.write("README.md", "theirs\n");
    repo.commit("Move main");
    assert_contains(&repo.refused(&["approve", "a"]), "conflicts with main in README.md");
    eventually("the agent is told", || repo.agent_log("a").contains("These files have conflicts"));
    repo.ok(&["send", "a", "do: echo both > README.md"]);
    eventually("it is resolved", || repo.ok(&["diff", "a"]).contains("+both"));
    assert_eq!(repo.wait("a", "ready")["conflicts"], json!([]));
    assert_eq!(repo.read("README.md"), "theirs\n");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("README.md"), "both\n");
}

#[test]
fn the_users_own_edit_does_not_wake_the_agent() {
    let repo = Repo::with_agent(RESIDENT, "", &gate("grep -q good file"));
    repo.start("a", "echo good > file");
    repo.wait("a", "ready");
    write(&repo.worktree("a").join("file"), "half-typed\n");
    assert_eq!(repo.wait("a", "needs-you")["reason"], "gates-failed");
    write(&repo.worktree("a").join("file"), "good\n");
    repo.wait("a", "ready");
    assert!(!repo.agent_log("a").contains("The gate"));
}

#[test]
fn an_agent_that_keeps_the_lock_from_its_own_gate_is_told_once() {
    let repo =
        Repo::with_agent(RESIDENT, "", &format!("[resources.db]\n{}locks = ['db']", gate("true")));
    write(&repo.root.join("watch"), &format!("touch x; {}", held_until("go")));
    repo.start(
        "a",
        "spinney lock db -- sh $TEST_ROOT/watch & until test -e x; do sleep 0.01; done",
    );
    assert_eq!(repo.wait("a", "needs-you")["reason"], "blocked");
    assert_eq!(repo.agent_log("a").matches("is still running and holds").count(), 1);
    repo.release("go");
    repo.wait("a", "ready");
}

#[test]
fn a_resource_sets_variables_for_its_slot_also_after_a_wait() {
    let resource = "[resources.db]\nslots = 2\nenv.DB = 'test_{slot}'\n";
    let note = gate(&format!("echo $DB >> \"$TEST_ROOT/used\"; {}", held_until("go")));
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("{resource}{note}locks = ['db']"));
    for (name, used) in [("a", "test_0\n"), ("b", "test_0\ntest_1\n")] {
        repo.start(name, "touch x");
        eventually("its gate has a database", || repo.root_file("used") == used);
    }
    repo.start("c", "touch x");
    repo.wait_for("c", "/gates/0/status", "waiting");
    repo.release("go");
    repo.wait("c", "ready");
    assert_eq!(repo.root_file("used").matches("test_").count(), 3);
}
