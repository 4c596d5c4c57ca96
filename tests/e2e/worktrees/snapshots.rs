//! What lands is what the gates saw, whatever is done to git's settings.

use std::fs;

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};
use crate::worktrees::planned;
use spinney::worktree::create::create;
use spinney::worktree::snapshot;

const INFO: &str = "$(git rev-parse --git-common-dir)/info";

fn repo(run: &str) -> Repo {
    let gate = format!("[[gates]]\nname = 'test'\nrun = '''{run}'''");
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate);
    repo.write("code", "bad\n");
    repo.commit("Add code");
    repo
}

#[track_caller]
fn why_blocked(repo: &Repo, script: &str) -> String {
    repo.start("a", script);
    let session = repo.wait("a", "ready,needs-you");
    assert_eq!(session["reason"], "blocked", "{script}: {session}");
    session["detail"].as_str().unwrap().into()
}

#[track_caller]
fn land(repo: &Repo, script: &str) {
    repo.start("a", script);
    let session = repo.wait("a", "ready,needs-you");
    assert_eq!(session["state"], "ready", "{session}");
    repo.ok(&["approve", "a"]);
}

#[test]
fn a_later_rule_that_would_store_other_content_comes_to_the_user() {
    let filter = "$TEST_ROOT/bin/git config filter.x.clean 'echo bad'";
    let own = "$TEST_ROOT/bin/git config core.attributesFile $TEST_ROOT/own";
    for (script, rule) in [
        (format!("{filter}; echo 'code filter=x' > {INFO}/attributes"), ".git/info/attributes"),
        (format!("echo 'code ident' > {INFO}/attributes"), ".git/info/attributes"),
        (format!("{filter}; {own}; echo 'code filter=x' > $TEST_ROOT/own"), "core.attributesFile"),
        ("$TEST_ROOT/bin/git config core.autocrlf input".into(), "core.autocrlf"),
    ] {
        let script = format!(r"{script}; touch new; printf 'good $Id: 1 $\r\n' > code");
        let why = why_blocked(&repo("grep good code"), &script);
        assert_contains(&why, "store code ");
        assert_contains(&why, rule);
    }
}

#[test]
fn a_filter_that_is_gone_again_hides_nothing() {
    let repo = repo("grep top code");
    let hide = "$TEST_ROOT/bin/git config filter.x.clean 'echo bad'; echo top > code; touch -t 200101010000 code";
    let rule = "echo 'code filter=x'";
    land(&repo, &format!("{hide}; {rule} > {INFO}/attributes; git add code; rm {INFO}/attributes"));
    assert_eq!(repo.git(&["show", "main:code"]), "top");
}

#[test]
fn an_edit_of_the_same_size_during_a_slow_snapshot_shows_in_the_next() {
    let repo = repo("true");
    // Git compares `slow` after `code`, and is done a second later.
    let edit = "test -e $TEST_ROOT/go && rm $TEST_ROOT/go && echo top > code && sleep 1; cat";
    repo.git(&["config", "filter.slow.clean", edit]);
    repo.write(".gitattributes", "slow filter=slow\n");
    repo.write("slow", "slow\n");
    repo.commit("Add a filter");
    let worktree = planned(&repo, 1);
    create(&worktree, false, None, |_| {}).unwrap();
    snapshot::take(&worktree).unwrap();
    for (path, content) in [("code", "bad\n"), ("slow", "slow\n")] {
        fs::remove_file(worktree.path.join(path)).unwrap();
        write(&worktree.path.join(path), content);
    }
    repo.release("go");
    snapshot::take(&worktree).unwrap();
    let tree = snapshot::take(&worktree).unwrap().tree;
    assert_eq!(repo.git(&["show", &format!("{tree}:code")]), "top");
}

#[test]
fn the_users_own_rules_hold_beside_later_ones_that_change_nothing() {
    let repo = repo("grep plain secret");
    for side in ["clean", "smudge"] {
        repo.git(&["config", &format!("filter.crypt.{side}"), "tr a-z n-za-m"]);
    }
    repo.git(&["config", "core.autocrlf", "input"]);
    repo.write(".git/info/attributes", "secret filter=crypt\n");
    repo.write(".git/info/exclude", "notes\n");
    write(&repo.root.join("home/.config/git/ignore"), "diary\n");
    let later = format!(
        "echo '*.png -text' >> {INFO}/attributes; $TEST_ROOT/bin/git config filter.y.clean false; \
         echo .claude >> {INFO}/exclude; echo '*.tmp' >> {INFO}/exclude"
    );
    let work =
        r"mkdir .claude; touch notes diary .claude/x; echo plain > secret; printf 'a\r\n' > code";
    land(&repo, &format!("{later}; {work}"));
    assert_eq!(repo.git(&["diff", "--name-only", "main~", "main"]), "code\nsecret");
    assert_eq!(repo.git(&["show", "main:secret", "main:code"]), "cynva\na");
}

#[test]
fn large_files_stay_in_lfs_beside_a_later_attribute() {
    if which::which("git-lfs").is_err() {
        return eprintln!("skipped: git-lfs is not installed");
    }
    let repo = repo("grep large a.bin");
    repo.provide("git-lfs");
    repo.git(&["lfs", "install", "--local"]);
    repo.git(&["lfs", "track", "*.bin"]);
    repo.commit("Use LFS");
    land(&repo, &format!("echo '*.png -text' > {INFO}/attributes; echo large > a.bin"));
    assert_contains(&repo.git(&["show", "main:a.bin"]), "oid sha256:");
    assert_eq!(repo.read("a.bin"), "large\n");
}

#[test]
fn the_user_can_accept_a_later_rule() {
    let repo = repo("true");
    let why = why_blocked(&repo, &format!("touch notes new; echo notes > {INFO}/exclude"));
    assert_contains(&why, "spinney check --accept-git-rules");
    let accept = ["check", "a", "--accept-git-rules"];
    assert_contains(&repo.refused_to_agent(&accept), "not for an agent");
    repo.ok(&accept);
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.git(&["diff", "--name-only", "main~", "main"]), "new");
}

#[test]
fn a_file_that_a_later_rule_ignores_comes_to_the_user() {
    for (script, place) in [
        (format!("echo 'help*' > {INFO}/exclude"), "info/exclude:1"),
        (
            "echo 'help*' > ~/own; $TEST_ROOT/bin/git config core.excludesFile '~/own'".into(),
            "own:1",
        ),
        ("mkdir -p ~/.config/git; echo 'help*' > ~/.config/git/ignore".into(), "git/ignore:1"),
    ] {
        let repo = repo("test -f helper");
        let why = why_blocked(&repo, &format!("{script}; touch helper new"));
        ["see helper,", "`help*`", place].iter().for_each(|part| assert_contains(&why, part));
        repo.git_in(&repo.worktree("a"), &["add", "-f", "helper"]);
        repo.ok(&["check", "a"]);
        repo.wait("a", "ready");
        repo.ok(&["approve", "a"]);
        assert_eq!(repo.git(&["diff", "--name-only", "main~", "main"]), "helper\nnew");
    }
}

#[test]
fn a_private_file_does_not_land_when_its_rule_is_taken_away() {
    let repo = repo("true");
    repo.write(".git/info/exclude", "notes\n");
    let why = why_blocked(&repo, &format!("touch notes new; echo > {INFO}/exclude"));
    assert_contains(&why, "notes would land");
}
