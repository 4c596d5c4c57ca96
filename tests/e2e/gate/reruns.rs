//! Files that change while gates run or after a turn cause a bounded number of runs.

use serde_json::Value;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

const COUNT: &str = r#"echo run >> "$TEST_ROOT/runs""#;
/// Stands for a server that writes its log in the worktree at least once during each run.
const LOG: &str = r#"echo line >> "$TEST_ROOT/shop.worktrees/a/server.log""#;

fn repo(command: &str, rest: &str) -> Repo {
    let gate = format!(
        "[[gates]]\nname = 'test'\nrun = '''{COUNT}; {command} '''\nisolate = false\n{rest}"
    );
    Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate)
}

fn runs(repo: &Repo) -> usize {
    repo.root_file("runs").lines().count()
}

#[track_caller]
fn assert_names_the_log(session: &Value) {
    assert_eq!(session["reason"], "files-changing", "{session}");
    assert_contains(session["detail"].as_str().unwrap(), "(server.log)");
}

#[test]
fn an_edit_lets_the_running_gate_finish_and_its_result_is_kept() {
    let repo = repo(&format!("{}; echo end >> $TEST_ROOT/ends", held_until("go")), "");
    repo.start("a", "echo first > file");
    eventually("the gate has begun", || runs(&repo) == 1);
    assert_contains(&repo.ok(&["diff", "a"]), "+first");
    write(&repo.worktree("a").join("file"), "second\n");
    assert_contains(&repo.ok(&["diff", "a"]), "+second");
    repo.release("go");
    repo.wait("a", "ready");
    write(&repo.worktree("a").join("file"), "first\n");
    repo.ok(&["check", "a"]);
    assert_eq!((runs(&repo), repo.root_file("ends").lines().count()), (2, 2));
}

#[test]
fn commands_get_four_rounds_and_as_many_again_after_a_resume() {
    let repo = repo(LOG, "");
    repo.start("a", "touch x");
    assert_names_the_log(&repo.wait("a", "needs-you"));
    assert_eq!(runs(&repo), 4);
    repo.ok(&["resume", "a"]);
    assert_names_the_log(&repo.wait("a", "needs-you"));
    assert_eq!(runs(&repo), 8);
}

#[test]
fn a_reviewer_runs_three_times() {
    let answer = r#"echo '{"verdict":"pass","findings":[],"criteria":[]}'"#;
    let tables = format!(
        "[[gates]]\nname = 'review'\nreviewer = 'r'\n[agents.r]\ncommand = ['true']\n\
         review = ['sh', '-c', '''cat > /dev/null; {COUNT}; {LOG}; {answer} ''']"
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &tables);
    repo.start("a", "touch x");
    assert_names_the_log(&repo.wait("a", "needs-you"));
    assert_eq!(runs(&repo), 3);
}

#[test]
fn a_gate_for_changes_stops_too_while_the_session_waits_for_the_user() {
    let repo = repo(&format!("test ! -e $TEST_ROOT/go || {LOG}; false"), "when = 'change'");
    repo.start("a", "touch x");
    repo.wait("a", "needs-you");
    let before = runs(&repo);
    repo.release("go");
    write(&repo.worktree("a").join("server.log"), "");
    let is_named = || repo.show("a")["detail"].as_str().unwrap().contains("(server.log)");
    eventually("the log is named", is_named);
    assert!(runs(&repo) <= before + 4);
}

#[test]
fn files_that_never_settle_come_to_the_user_and_are_checked_once_they_do() {
    let repo = repo("true", "");
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    let mut lines = String::new();
    eventually("it comes to the user", || {
        lines += "line\n";
        write(&repo.worktree("a").join("server.log"), &lines);
        let session = repo.show("a");
        (session["state"] == "needs-you").then(|| assert_names_the_log(&session)).is_some()
    });
    repo.wait("a", "ready");
}

#[test]
fn an_agents_check_runs_each_gate_once_although_files_keep_changing() {
    let repo = repo(
        LOG,
        &format!("[[gates]]\nname = 'second'\nrun = '''{COUNT}; {LOG} '''\nisolate = false"),
    );
    let check = "spinney check > $TEST_ROOT/said 2>&1; echo $? > $TEST_ROOT/code";
    repo.start("a", &format!("touch x; {check}; {}", held_until("go")));
    eventually("the check has ended", || repo.root_file("code") == "1\n");
    assert_eq!(repo.root_file("said").matches("passed on earlier files").count(), 2);
    assert_eq!(runs(&repo), 2);
}
