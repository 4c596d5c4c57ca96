//! What spinney takes from the base branch, and says about it.

use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains};

fn commit_empty(repo: &Repo, subject: &str, count: usize) {
    (0..count).for_each(|_| drop(repo.git(&["commit", "-q", "--allow-empty", "-m", subject])));
}

#[test]
fn the_default_subject_follows_the_log() {
    for (usual, expected) in
        [("fix(cart): a sum", "feat: add one"), ("Fix a sum", "Add one"), ("fix a sum", "add one")]
    {
        let repo = Repo::with_agent(ONE_SHOT, "", "");
        commit_empty(&repo, usual, 4);
        repo.start("one", "touch one");
        repo.wait("one", "ready");
        repo.ok(&["approve", "one"]);
        assert_eq!(repo.git(&["log", "-1", "--format=%s"]), expected);
    }
}

#[test]
fn new_and_the_header_say_when_the_base_is_behind_its_upstream() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let new = |name| {
        let output = repo.spinney(&["new", "--name", name, "--prompt", "Add it"]).output().unwrap();
        assert!(output.status.success());
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(!new("one").contains("behind"));

    commit_empty(&repo, "Theirs", 2);
    repo.git(&["init", "-q", "--bare", "../origin"]);
    repo.git(&["remote", "add", "origin", "../origin"]);
    repo.git(&["push", "-q", "--set-upstream", "origin", "main"]);
    repo.git(&["reset", "-q", "--hard", "HEAD~2"]);
    commit_empty(&repo, "Ours", 1);
    assert_contains(&new("two"), "main was 2 commits behind origin/main");

    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    ui.wait_for("main · 2 commits behind origin/main");
    repo.git(&["merge", "-q", "--no-edit", "origin/main"]);
    ui.wait_until("the header is plain", |screen| {
        screen.lines().next().is_some_and(|it| it.contains("main") && !it.contains("behind"))
    });
}
