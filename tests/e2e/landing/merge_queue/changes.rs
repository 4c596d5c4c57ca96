//! A change stays the session's own work, whatever happens to the base.

use super::{on_main, ready};
use crate::support::sessions::{ONE_SHOT, RESIDENT};
use crate::support::{Repo, assert_contains, write};

pub fn changed(repo: &Repo, name: &str) -> Vec<String> {
    let diff: serde_json::Value =
        serde_json::from_str(&repo.ok(&["diff", name, "--json"])).unwrap();
    diff["files"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap().into()).collect()
}

#[test]
fn what_was_amended_or_reset_away_never_lands_however_the_base_is_taken_in() {
    let ways: [&[&str]; 5] = [
        &["status"],
        &["merge", "-q", "--no-edit", "main"],
        &["rebase", "-q", "main"],
        &["rebase", "-q", "--onto", "main", "HEAD~"],
        &[],
    ];
    for (at, way) in ways.into_iter().enumerate() {
        for amends in [true, false] {
            let strategy = ["squash", "rebase", "merge"][(at + usize::from(amends)) % 3];
            let repo =
                Repo::with_agent(ONE_SHOT, "", &format!("[landing]\nstrategy = '{strategy}'"));
            repo.write("secret", "oops\n");
            repo.write("fine", "fine\n");
            repo.commit("Add two files");
            repo.start("one", "echo a > a; git add a; git commit -qm Mine");
            repo.wait("one", "ready");
            if amends {
                repo.git(&["rm", "-q", "secret"]);
                repo.git(&["commit", "-q", "--amend", "-m", "Add one file"]);
            } else {
                repo.git(&["reset", "-q", "--hard", "HEAD~"]);
            }
            match way {
                [] => repo.ok(&["sync", "one"]),
                _ => repo.git_in(&repo.worktree("one"), way),
            };
            let case = format!("{strategy}, amends: {amends}, {way:?}");
            assert_eq!(changed(&repo, "one"), ["a"], "{case}");
            repo.ok(&["check", "one"]);
            repo.ok(&["approve", "one"]);
            assert_eq!([on_main(&repo, "a"), on_main(&repo, "fine")], [true, amends], "{case}");
            assert_eq!(repo.git(&["log", "--full-history", "main", "--", "secret"]), "", "{case}");
        }
    }
}

#[test]
fn undo_finds_a_landing_that_was_rebased() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["switch", "-qc", "theirs"]);
    repo.write("theirs", "theirs\n");
    repo.commit("Theirs");
    repo.git(&["switch", "-q", "main"]);
    ready(&repo, &["a"]);
    repo.ok(&["approve", "a"]);
    repo.git(&["rebase", "-q", "theirs"]);
    assert_contains(&repo.ok(&["undo", "a"]), "Reverted");
    assert_eq!([on_main(&repo, "a"), on_main(&repo, "theirs")], [false, true]);
    assert_eq!(changed(&repo, "a"), ["a"]);
}

#[test]
fn taking_back_what_landed_meanwhile_is_flagged_and_editing_it_is_not() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[[gates]]\nname = 'test'\nrun = 'true'");
    ready(&repo, &["first", "soft", "edits"]);
    repo.ok(&["approve", "first"]);
    repo.git_in(&repo.worktree("soft"), &["reset", "-q", "--soft", "main"]);
    repo.ok(&["sync", "edits"]);
    write(&repo.worktree("edits").join("first"), "better\n");
    ["soft", "edits"].iter().for_each(|name| drop(repo.ok(&["check", name])));
    assert_eq!(repo.show("soft")["flags"][0]["why"], "takes back what landed on main meanwhile");
    assert_contains(&repo.ok(&["approve", "--all"]), "soft: left out");
    assert_eq!(repo.read("first"), "better\n");
}

#[test]
fn commits_of_the_upstream_that_the_agent_merged_in_are_not_squashed() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["switch", "-qc", "upstream"]);
    repo.write("published", "published\n");
    repo.commit("BaseMove");
    repo.git(&["switch", "-q", "main"]);
    repo.git(&["branch", "-q", "--set-upstream-to=upstream"]);
    repo.start("one", "git merge -q upstream; echo a > a");
    repo.wait("one", "ready");
    assert_contains(&repo.refused(&["approve", "one"]), "commits of upstream that main lacks");
    repo.git(&["pull", "-q"]);
    repo.ok(&["check", "one"]);
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.git(&["show", "--format=", "--name-only"]), "a");
}

#[test]
fn a_conflict_without_markers_lasts_until_someone_chooses() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.write(".gitattributes", "lock -merge\n");
    let files = [("binary", "\0old"), ("gone", "old\n"), ("lock", "old\n")];
    files.iter().for_each(|(path, old)| repo.write(path, old));
    repo.commit("Add files");
    repo.start("one", r"printf '\0agent' > binary; echo agent > gone; echo agent > lock");
    repo.wait("one", "ready");
    repo.write("binary", "\0user");
    repo.write("lock", "user\n");
    repo.git(&["rm", "-q", "gone"]);
    repo.commit("Change them too");
    assert_contains(&repo.refused(&["approve", "one"]), "conflicts with main");
    repo.wait("one", "needs-you");
    assert_contains(&repo.agent_log("one"), "spinney resolve PATH");

    let worktree = repo.worktree("one");
    repo.ok(&["discard", "one"]);
    repo.ok(&["restore", "one"]);
    repo.git_in(&worktree, &["add", "-A"]);
    repo.refused(&["check", "one"]);
    repo.refused(&["approve", "one"]);
    assert_contains(&repo.refused(&["approve", "one", "--force"]), "binary, gone, lock");
    repo.wait("one", "needs-you");

    repo.git_in(&worktree, &["checkout", "MERGE_HEAD", "--", "binary"]);
    write(&worktree.join("lock"), "user\nagent\n");
    repo.refused(&["check", "one"]);
    assert_contains(&repo.refused(&["resolve", "--session", "one", "other"]), "has no conflict");
    repo.ok(&["resolve", "--session", "one", "gone"]);
    repo.wait("one", "ready");
    repo.ok(&["approve", "one"]);
    assert_eq!(files.map(|(path, _)| repo.read(path)), ["\0user", "agent\n", "user\nagent\n"]);
}

#[test]
fn a_commit_that_is_taken_off_the_base_and_put_back_stays_there() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write("mine", "mine\n");
    repo.commit("Mine");
    let mine = repo.git(&["rev-parse", "main"]);
    ready(&repo, &["a"]);
    repo.git(&["reset", "-q", "--hard", "HEAD~"]);
    repo.ok(&["sync", "a"]);
    repo.git(&["merge", "-q", &mine]);
    repo.ok(&["check", "a"]);
    assert_eq!(changed(&repo, "a"), ["a"]);
    repo.ok(&["approve", "a"]);
    assert_eq!([on_main(&repo, "a"), on_main(&repo, "mine")], [true, true]);
}

#[test]
fn taking_back_a_line_beside_the_agents_own_is_flagged() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write("f", "1\n2\n3\n4\n");
    repo.commit("Add lines");
    repo.start("one", r"printf '1\nagent\n3\n4\n' > f");
    repo.wait("one", "ready");
    repo.write("f", "1\n2\nuser\n4\n");
    repo.commit("Change a line");
    repo.git_in(&repo.worktree("one"), &["reset", "-q", "--soft", "main"]);
    repo.ok(&["check", "one"]);
    assert_eq!(repo.show("one")["flags"][0]["path"], "f");
}

#[test]
fn a_conflict_without_markers_from_the_agents_own_merge_needs_a_choice_too() {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", "");
    repo.write("binary", "\0old");
    repo.commit("Add a file");
    repo.start("one", r"printf '\0agent' > binary; git commit -qam Mine");
    repo.wait("one", "ready");
    repo.write("binary", "\0user");
    repo.commit("Change it too");
    let merged =
        repo.command("git").current_dir(repo.worktree("one")).args(["merge", "main"]).output();
    assert!(!merged.unwrap().status.success());
    repo.refused(&["check", "one"]);
    repo.refused(&["approve", "one", "--force"]);
    repo.ok(&["resolve", "--session", "one", "binary"]);
    repo.ok(&["check", "one"]);
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.read("binary"), "\0agent");
}
