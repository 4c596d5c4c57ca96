//! Work that is already under way: a branch, a hand-made worktree, uncommitted edits.

use super::*;
use crate::support::assert_contains;
use crate::support::sessions::ONE_SHOT;
use crate::support::terminal::Terminal;

fn with_hand_made_worktree(tables: &str) -> (Repo, std::path::PathBuf) {
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    repo.write(".gitignore", "node_modules\n");
    repo.commit("Ignore");
    repo.git(&["worktree", "add", "-q", "-b", "me/add-search", "../mine"]);
    let mine = repo.root.join("mine");
    write(&mine.join("committed"), "1\n");
    repo.git_in(&mine, &["add", "committed"]);
    repo.git_in(&mine, &["commit", "-qm", "Begin"]);
    write(&mine.join("loose"), "2\n");
    (repo, mine)
}

#[test]
fn an_adopted_worktree_is_checked_and_landed_and_stays() {
    let (repo, mine) = with_hand_made_worktree("[[gates]]\nname = 'test'\nrun = 'test -f loose'");
    repo.ok(&["adopt", "../mine"]);
    let session = repo.wait("add-search", "ready");
    assert_eq!(
        (session["pid"].as_u64(), session["branch"].as_str()),
        (None, Some("me/add-search"))
    );
    assert_contains(&repo.refused(&["adopt", "../mine"]), "another session has");

    repo.ok(&["discard", "add-search"]);
    assert!(mine.join("loose").exists());
    repo.ok(&["restore", "add-search"]);
    repo.ok(&["send", "add-search", "do: touch more"]);
    repo.wait("add-search", "ready");
    repo.write("moved", "");
    repo.commit("Move main");
    repo.ok(&["approve", "add-search"]);
    assert_eq!([repo.read("committed"), repo.read("loose"), repo.read("more")], ["1\n", "2\n", ""]);
    assert!(mine.join("loose").exists());
    assert_eq!(repo.git_in(&mine, &["branch", "--show-current"]), "me/add-search");
    assert_contains(&repo.git(&["log", "--format=%s", "me/add-search"]), "Begin");
}

#[test]
fn adopting_refuses_what_is_no_worktree_on_a_branch() {
    let (repo, mine) = with_hand_made_worktree("");
    assert_contains(&repo.refused(&["adopt", "."]), "is the main checkout");
    assert_contains(&repo.refused(&["adopt", "../home"]), "is not a worktree of this repository");
    repo.git_in(&mine, &["switch", "-q", "--detach"]);
    assert_contains(&repo.refused(&["adopt", "../mine"]), "is on no branch");
    assert_eq!(repo.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn an_existing_branch_is_taken_up_and_kept_also_from_a_remote() {
    let (repo, _) = with_hand_made_worktree("");
    repo.git(&["worktree", "remove", "--force", "../mine"]);
    repo.git(&["update-ref", "refs/remotes/origin/theirs", "me/add-search"]);
    for (name, branch) in [("a", "me/add-search"), ("b", "theirs")] {
        repo.ok(&["new", "--name", name, "--branch", branch, "--prompt", "do: cp committed copy"]);
        repo.wait(name, "ready");
        assert_contains(&repo.ok(&["diff", name]), "b/committed");
        repo.ok(&["discard", name]);
        assert_eq!(repo.git(&["log", "-1", "--format=%s", branch]), "Begin");
    }
}

#[test]
fn a_session_starts_from_and_lands_on_another_base() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["branch", "release"]);
    repo.write("newer", "");
    repo.commit("Move main");
    repo.ok(&["new", "--name", "a", "--base", "release", "--prompt", "do: ls > seen"]);
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    assert!(!repo.git(&["show", "release:seen"]).contains("newer"));
    assert_eq!(repo.git(&["log", "-1", "--format=%s", "main"]), "Move main");
}

#[test]
fn uncommitted_edits_are_copied_and_the_main_checkout_keeps_them() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let new = ["new", "--name", "a", "--with-changes", "--prompt", "do: true"];
    assert_contains(&repo.refused(&new), "no uncommitted changes");
    repo.write("doomed", "");
    repo.commit("Add a file");
    repo.write("README.md", "staged\n");
    repo.git(&["add", "README.md"]);
    repo.write("README.md", "staged, then edited\n");
    repo.write("new folder/new file", "new\n");
    repo.write(".claude/notes.md", "harness\n");
    fs::remove_file(repo.main.join("doomed")).unwrap();
    let before = (status(&repo, &repo.main), repo.git(&["diff", "--cached"]));

    assert_contains(&repo.ok(&new), "uncommitted changes");
    repo.wait("a", "ready");
    let patch = repo.ok(&["diff", "a"]);
    ["+staged, then edited", "+new\n", "deleted file"]
        .iter()
        .for_each(|part| assert_contains(&patch, part));
    assert!(!patch.contains("harness"), "{patch}");
    assert_eq!((status(&repo, &repo.main), repo.git(&["diff", "--cached"])), before);
}

#[test]
fn edits_that_do_not_fit_the_base_are_refused_before_anything_is_made() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.git(&["switch", "-qc", "feature"]);
    repo.write("README.md", "feature\n");
    repo.commit("Rewrite");
    repo.write("README.md", "feature, edited\n");
    assert_contains(
        &repo.refused(&["new", "--with-changes", "--prompt", "x"]),
        "conflict with the session's starting point in README.md",
    );
    assert_eq!(repo.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn new_shows_what_setup_prints_while_it_runs() {
    let setup = format!(
        "[worktree]\nsetup = 'echo fetched $((6 * 7)) packages; {}'",
        crate::support::sessions::held_until("go")
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &setup);
    let terminal =
        Terminal::spawn(&repo.spinney(&["new", "--name", "a", "--prompt", "do: true"]), 100, 20);
    terminal.wait_for("fetched 42 packages");
    repo.release("go");
    terminal.wait_for("Nothing to clone");
}

#[test]
fn setup_runs_again_when_the_base_brings_another_lockfile() {
    let tables = "[worktree]\nsetup = 'cp yarn.lock node_modules/installed'\n\
                  [[gates]]\nname = 'test'\nrun = 'cmp yarn.lock node_modules/installed'";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", tables);
    [(".gitignore", "node_modules"), ("yarn.lock", "1"), ("node_modules/installed", "1")]
        .iter()
        .for_each(|(path, text)| repo.write(path, text));
    repo.commit("Install");
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    repo.write("yarn.lock", "2");
    repo.commit("Upgrade");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("node_modules/installed"), "1");
}

#[test]
fn gates_never_run_on_an_old_copy_of_the_projects_own_code() {
    let copy = "node_modules/.pnpm/lib@file+lib/code";
    let gate = format!("[[gates]]\nname = 'test'\nrun = 'grep good {copy}'");
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &gate);
    [(".gitignore", "node_modules"), ("code", "good"), (copy, "good")]
        .iter()
        .for_each(|(path, text)| repo.write(path, text));
    repo.commit("Install");
    repo.start("a", "touch x");
    assert_eq!(repo.wait("a", "ready,needs-you")["reason"], "setup-failed");

    repo.configure(&format!("{}\n[worktree]\nsetup = 'cp code {copy}'", repo.read("spinney.toml")));
    repo.ok(&["check", "a"]);
    write(&repo.worktree("a").join("code"), "broken");
    repo.refused(&["check", "a"]);
}

#[test]
fn a_post_checkout_hook_in_an_ignored_folder_runs() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".husky/_/.gitignore", "*");
    write_script(&repo.main.join(".husky/_/post-checkout"), "pwd > \"$TEST_ROOT/ran\"");
    repo.git(&["config", "core.hooksPath", ".husky/_"]);
    repo.start("a", "true");
    assert_eq!(Path::new(repo.root_file("ran").trim()), repo.worktree("a"));
}
