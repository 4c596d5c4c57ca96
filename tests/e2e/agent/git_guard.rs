//! A session's git leaves the developer's branches, checkout, settings, hooks and stash alone.

use std::fs;

use crate::locks::shims::program;
use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, stdout_of, write};

/// Git as a program finds it that does not search the session's `PATH`.
const REAL: &str = r#""$TEST_ROOT/bin/git""#;
const COMMIT: &str = "echo a > a; git add a; git commit -qm work";

/// Has a session `one` with a commit.
fn repo(tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    start(&repo, "one", COMMIT);
    repo
}

fn start(repo: &Repo, name: &str, script: &str) {
    repo.start(name, script);
    let session = repo.wait(name, "ready,needs-you");
    assert_eq!(session["state"], "ready", "{session}");
}

fn agent(repo: &Repo, name: &str, script: &str) -> std::process::Command {
    let mut command = repo.spinney(&["shell", name, "--", "sh", "-ec", script]);
    command.env("SPINNEY_AGENT", "once");
    command
}

#[track_caller]
fn run(repo: &Repo, script: &str) -> String {
    stdout_of(&mut agent(repo, "one", script))
}

/// All that is the developer's.
fn developers(repo: &Repo) -> String {
    let refs = repo.git(&["for-each-ref", "refs/heads/m*", "refs/tags/v1", "refs/stash"]);
    let rest = [&["status", "-sb"][..], &["stash", "list"], &["config", "--list"]];
    refs + &rest.map(|it| repo.git(it)).join("\n")
}

#[test]
fn what_would_reach_the_developer_is_refused_however_it_is_spelled() {
    let repo = repo("");
    repo.git(&["branch", "more"]);
    repo.git(&["tag", "v1"]);
    repo.git(&["checkout", "-qb", "mine"]);
    repo.git(&["config", "alias.co", "checkout -q"]);
    repo.git(&["config", "alias.go", "-c a.b=c co"]);
    repo.git(&["config", "alias.home", "!git status && git checkout main"]);
    repo.git(&["config", "help.autocorrect", "immediate"]);
    repo.write("README.md", "edited\n");
    let before = developers(&repo);
    let (branch, checkout) = ("is not this session's, so it cannot", "shop.worktrees/one. The");
    for (script, advice) in [
        ("git checkout -q main", "`git merge main` takes it in"),
        ("git checkout main --", branch),
        ("git checkout -qBmore", branch),
        ("git switch --force-c more", branch),
        ("git go main", branch),
        ("git -c alias.x=switch x more", branch),
        ("git home", branch),
        ("git chekout main", "not a git command"),
        ("git branch -f main", branch),
        ("git branch --del --force more", branch),
        ("git branch -M more", branch),
        ("git update-ref -m why refs/heads/main HEAD", branch),
        ("git symbolic-ref HEAD refs/heads/main", branch),
        ("git fetch . HEAD:main", branch),
        ("git rebase HEAD main", branch),
        ("git tag -d v1", branch),
        ("git worktree add ../other main", branch),
        ("git worktree remove --force one", "you did not add"),
        ("git push . HEAD:main", "this push would move"),
        ("git clone -q . ../clone; cd ../clone; git push origin HEAD:main", "this push would move"),
        ("git remote add up ../up", "git fetch URL BRANCH"),
        ("git reflog expire --expire=now --all", "Leave that to the developer"),
        ("git config --unset alias.co", "Give it another value"),
        ("cd $SPINNEY_MAIN; git merge spinney/one", checkout),
        ("git -C $SPINNEY_MAIN stash", checkout),
        ("git -C $SPINNEY_MAIN config a.b c", checkout),
        ("git --git-dir $SPINNEY_MAIN/.git reset spinney/one", checkout),
        ("GIT_DIR=$SPINNEY_MAIN/.git git commit -am oops", checkout),
        ("git --work-tree=$SPINNEY_MAIN checkout .", checkout),
        ("env -i PATH=$PATH git branch -f main", branch),
    ] {
        let output = agent(&repo, "one", script).output().unwrap();
        assert!(!output.status.success(), "{script}");
        assert_contains(&format!("{script}: {}", String::from_utf8_lossy(&output.stderr)), advice);
        assert_eq!(developers(&repo), before, "{script}");
    }
    let reading = "cd $SPINNEY_MAIN; git status -s; git branch --show-current; git tag -l 'v*'";
    assert_eq!(run(&repo, reading), " M README.md\nmine\nv1\n");
    repo.ok(&["shell", "one", "--", "git", "branch", "-D", "more"]);
}

#[test]
fn ordinary_work_and_other_repositories_are_left_alone() {
    let repo = repo("");
    repo.write("b", "b\n");
    repo.commit("Add b");
    repo.git(&["config", "rebase.updateRefs", "true"]);
    repo.git(&["branch", "mark", "spinney/one"]);
    let before = developers(&repo);
    run(
        &repo,
        "git rebase -q main; git merge -q main; git checkout -q main -- b; git checkout -q main b
         git switch -qc try; git commit -q --amend -m again; git checkout -q -; git branch -qD try
         git switch -q --detach main; git switch -q spinney/one; git tag own; git tag -d own
         git fetch -q . main:refs/remotes/copy/main
         git worktree add -q ../extra; git -C ../extra commit -q --allow-empty -m extra
         git worktree remove ../extra
         export HOME=$TEST_ROOT/other; mkdir $HOME; cd $HOME; git init -qb main
         git config --global user.name Other; git config user.email o@example.com
         git commit -q --allow-empty -m first; git checkout -qb side; git branch -D main
         touch x; git add x; git stash -q; git rev-parse refs/stash",
    );
    assert_contains(&repo.root_file("other/.gitconfig"), "Other");
    assert_contains(&repo.root_file("other/.git/config"), "o@example.com");
    assert_eq!(developers(&repo), before);
    repo.ok(&["check", "one"]);
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.read("a"), "a\n");
}

#[test]
fn settings_count_only_in_the_session_and_commits_land_as_the_developer() {
    let repo = repo("[landing]\nstrategy = 'rebase'");
    let before = developers(&repo);
    let said = run(
        &repo,
        "git config --local user.email bot@example.com; git config --global user.name Bot
         git config --file $SPINNEY_MAIN/.git/config alias.last 'log -1 --format=%an/%ae'
         echo b > b; git add b; git commit -qm second; git last
         git config --local user.email; git config --global user.email
         git -C $SPINNEY_MAIN config user.email",
    );
    assert_eq!(said, "Bot/bot@example.com\nbot@example.com\ntest@example.com\ntest@example.com\n");
    assert_eq!(developers(&repo), before);
    repo.ok(&["check", "one"]);
    repo.ok(&["approve", "one"]);
    let log = repo.git(&["log", "-2", "--format=%s %an %ae %cn %ce"]);
    let who = "Test test@example.com Test test@example.com";
    assert_eq!(log, format!("second {who}\nwork {who}"));
}

#[test]
fn each_session_has_a_stash_of_its_own() {
    let repo = repo("");
    start(&repo, "two", "touch two");
    repo.write("README.md", "mine\n");
    repo.git(&["stash", "-q"]);
    let before = developers(&repo);
    assert_eq!(run(&repo, "git stash -q; git stash list; git stash pop || echo none"), "none\n");
    run(&repo, "echo 1 > a; git stash -q; touch new; git stash push -qum second");
    assert_eq!(stdout_of(&mut agent(&repo, "two", "git stash list; git stash clear")), "");
    assert_eq!(developers(&repo), before);
    let list = run(&repo, "git stash list; git show stash@{1}:a");
    assert!(list.starts_with("stash@{0}: On spinney/one: second\nstash@{1}: WIP"), "{list}");
    assert!(list.ends_with("\n1\n"), "{list}");
    let conflict = "echo 2 > a; git stash pop 1 >&2 || git stash list | wc -l; git checkout -q a";
    assert_eq!(run(&repo, conflict).trim(), "2");
    let popped = "git stash pop -q 1; git stash pop >&2; git stash list; git status -s";
    assert_eq!(run(&repo, popped), " M a\n?? new\n");
    assert_eq!(developers(&repo), before);
}

#[test]
fn an_identity_or_hook_that_got_past_holds_landings_until_it_is_put_back() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let hook = repo.main.join(".git/hooks/pre-commit");
    program(&hook, "touch \"$TEST_ROOT/hooked\"");
    let write_hook = "echo $PWD/lint > $SPINNEY_MAIN/.git/hooks/pre-commit";
    start(
        &repo,
        "bot",
        &format!("{REAL} config user.email bot@example.com; {write_hook}; touch b"),
    );
    repo.ok(&["discard", "bot"]);
    repo.wait("bot", "discarded");
    start(&repo, "one", "touch a");
    repo.git(&["config", "pull.rebase", "true"]);
    let refusal = repo.refused(&["approve", "one"]);
    assert_contains(&refusal, "user.email was set to `bot@example.com`");
    assert_contains(&refusal, "hooks/pre-commit was changed, and needs a session's worktree");
    repo.refused_to_agent(&["guard", "--accept"]);
    assert_contains(&repo.refused(&["guard", "--put-back", "user.name"]), "has not changed");
    repo.ok(&["guard", "--put-back"]);
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.git(&["log", "-1", "--format=%ae"]), "test@example.com");
    assert!(repo.root.join("hooked").exists());
    assert_contains(&repo.wait("one", "landed")["notes"].to_string(), "sessions ran: pull.rebase.");
    assert_eq!(repo.git(&["config", "pull.rebase"]), "true");
    repo.ok(&["guard", "--put-back", "pull.rebase"]);
    assert_contains(&repo.ok(&["guard"]), "Nothing has changed");
}

#[test]
fn the_developer_can_change_their_identity() {
    let repo = repo("");
    repo.git(&["config", "--global", "user.email", "new@example.com"]);
    assert_contains(&repo.refused(&["approve", "one"]), "spinney guard --accept");
    repo.ok(&["guard", "--accept"]);
    repo.ok(&["approve", "one"]);
    repo.wait("one", "landed");
    assert_eq!(repo.git(&["log", "-1", "--format=%ae"]), "new@example.com");
    repo.git(&["config", "user.email", "between@example.com"]);
    start(&repo, "two", "touch b");
    repo.ok(&["approve", "two"]);
    assert_eq!(repo.git(&["log", "-1", "--format=%ae"]), "between@example.com");
}

#[test]
fn work_that_reached_the_base_unapproved_holds_landings_until_it_is_put_back() {
    let repo = repo("");
    start(&repo, "two", "touch two");
    repo.write("b", "b\n");
    repo.commit("The developer's own");
    let tip = repo.git(&["rev-parse", "main"]);
    run(&repo, &format!("{REAL} -C $SPINNEY_MAIN merge -q --no-edit spinney/one"));
    assert_contains(
        &repo.refused(&["approve", "two"]),
        "main has 1 commit that no approval landed",
    );
    repo.ok(&["guard", "--put-back"]);
    assert_eq!(repo.git(&["rev-parse", "main"]), tip);
    assert!(!repo.main.join("a").exists());
    repo.ok(&["approve", "two"]);
    assert!(!repo.main.join("a").exists());
    repo.ok(&["approve", "one"]);
    assert_eq!(repo.read("a"), "a\n");
}

#[test]
fn a_landing_needs_no_signature_and_its_message_has_no_control_characters() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[landing]\nstrategy = 'rebase'");
    repo.git(&["config", "merge.verifySignatures", "true"]);
    start(
        &repo,
        "one",
        r#"touch a; git add a; git commit -qm "$(printf 'a\033[31mb\007')"; touch b"#,
    );
    repo.ok(&["approve", "one", "--message", "c\x1b]52;c;eA==\x07d\u{202e}\r\n\r\n\te\u{9b}"]);
    assert_eq!(repo.git(&["log", "-2", "--format=%B"]), "cd\n\n\te\n\nab");
}

/// Runs `install` as `setup`, as a gate and as an agent, beside a hook of the developer's.
fn install_hooks_everywhere(repo: &Repo, install: &str) {
    let hook = repo.main.join(".git/hooks/pre-commit");
    program(&hook, "touch \"$TEST_ROOT/hooked\"");
    let (content, config) = (fs::read(&hook).unwrap(), repo.read(".git/config"));
    let steps =
        format!("[worktree]\nsetup = '{install}'\n[[gates]]\nname = 'g'\nrun = '{install}'");
    repo.configure(&format!("{ONE_SHOT}{steps}"));
    start(repo, "one", &format!("{install} && touch a"));
    assert_eq!(fs::read(&hook).unwrap(), content);
    assert_eq!(repo.read(".git/config"), config);
    assert_contains(&repo.ok(&["guard"]), "Nothing has changed");
    fs::remove_file(repo.root.join("hooked")).unwrap();
    repo.ok(&["approve", "one"]);
    assert!(repo.root.join("hooked").exists());
}

#[test]
fn a_script_that_installs_hooks_changes_a_copy() {
    let install = "echo false > $(git rev-parse --git-path hooks)/pre-commit";
    install_hooks_everywhere(&Repo::new(), install);
}

#[test]
#[ignore = "needs pre-commit"]
fn pre_commit_install_leaves_the_developers_hook() {
    let repo = Repo::new();
    repo.provide("pre-commit");
    write(&repo.main.join(".pre-commit-config.yaml"), "repos: []\n");
    repo.commit("Add pre-commit");
    install_hooks_everywhere(&repo, "pre-commit install --overwrite");
}

#[test]
#[ignore = "needs husky"]
fn husky_leaves_the_developers_hooks_in_force() {
    let repo = Repo::new();
    ["node", "husky"].iter().for_each(|it| repo.provide(it));
    install_hooks_everywhere(&repo, "husky && git config core.hooksPath | grep husky");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_install_leaves_the_developers_settings() {
    let repo = Repo::new();
    let global = repo.root_file("home/.gitconfig");
    install_hooks_everywhere(&repo, "git lfs install --force && git config filter.lfs.clean");
    assert_eq!(repo.root_file("home/.gitconfig"), global);
}
