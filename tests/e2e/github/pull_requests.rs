//! Landing with `strategy = "pr"`: what is pushed and opened, and what never is.

use std::os::unix::fs::PermissionsExt;

use crate::support::github::pulls::Pull;
use crate::support::github::{GitHub, Outage};
use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

const FIRST: u64 = 101;

struct Scene {
    repo: Repo,
    github: GitHub,
}

impl Scene {
    fn new() -> Self {
        let tables = "[landing]\nstrategy = 'pr'\n[[gates]]\nname = 'test'\nrun = '! test -e bad'";
        let repo = Repo::with_agent(ONE_SHOT, "branch = '{name}'", tables);
        Self { github: GitHub::serve(&repo), repo }
    }

    fn ready(&self, name: &str, script: &str) {
        self.repo.start(name, script);
        self.repo.wait(name, "ready");
    }

    fn amend(&self, name: &str, script: &str) {
        self.repo.ok(&["send", name, &format!("More\ndo: {script}")]);
        self.repo.wait(name, "ready");
    }

    fn remote(&self, args: &[&str]) -> String {
        self.repo.git_in(&self.github.remote, args)
    }

    fn changed_on(&self, branch: &str) -> String {
        self.remote(&["diff", "--name-only", &format!("main...{branch}")])
    }

    /// A colleague commits `file` on `branch`, which begins at main if it is new.
    fn colleague_pushes(&self, branch: &str, file: &str) -> String {
        let clone = tempfile::tempdir_in(&self.repo.root).unwrap();
        let git = |args: &[&str]| self.repo.git_in(clone.path(), args);
        git(&["clone", "-q", self.github.remote.to_str().unwrap(), "."]);
        let is_new = self.remote(&["branch", "--list", branch]).is_empty();
        git(&["checkout", "-q", if is_new { "main" } else { branch }]);
        write(&clone.path().join(file), "theirs\n");
        git(&["add", "-A"]);
        git(&["commit", "-q", "-m", &format!("Add {file}")]);
        git(&["push", "-q", "origin", &format!("HEAD:refs/heads/{branch}")]);
        git(&["rev-parse", "HEAD"])
    }

    fn hook(&self, name: &str, script: &str) {
        let file = self.repo.main.join(".git/hooks").join(name);
        write(&file, &format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// `check` asks GitHub at once. Its verdict does not matter here.
    fn poll(&self, name: &str) {
        self.repo.spinney(&["check", name]).output().unwrap();
    }

    fn wait_until_open(&self, name: &str) {
        self.repo.wait_for(name, "/detail", format!("#{FIRST} waits to be merged"));
    }
}

#[test]
#[ignore = "needs gh"]
fn approval_pushes_only_the_checked_changes_on_the_remote_base() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    scene.colleague_pushes("main", "newer");
    repo.write("private", "not for GitHub\n");
    repo.commit("Only here");
    let local = repo.git(&["rev-parse", "main"]);
    let script = "echo 1 > oops; git add .; git commit -qm oops; rm oops; echo 1 > cart";
    scene.ready("cart", script);
    assert!(repo.worktree("cart").join("newer").exists());
    assert!(!repo.worktree("cart").join("private").exists());
    assert_eq!(scene.remote(&["branch", "--list", "cart"]), "");

    let base = scene.colleague_pushes("main", "newest");
    let said = repo.ok(&["approve", "cart", "-m", "feat: a cart"]);
    assert_contains(&said, "https://github.com/acme/shop/pull/101");
    let log = scene.remote(&["log", "--format=%s|%an|%cn|%P", "main..cart"]);
    assert_eq!(log, format!("feat: a cart|Test|Test|{base}"));
    assert_eq!(scene.changed_on("cart"), "cart");
    let session = repo.show("cart");
    assert_eq!(session["tree"], scene.remote(&["rev-parse", "cart^{tree}"]));
    assert_eq!(session["state"], "landing");
    let pull = github.pull(FIRST);
    assert_eq!((&*pull.title, pull.is_draft), ("Add cart", false));
    assert_eq!(repo.git(&["rev-parse", "main"]), local);

    // An open one keeps no other from its turn.
    scene.ready("tax", "echo 1 > tax");
    assert_contains(&repo.ok(&["approve", "tax"]), "pull/102");
    assert_contains(&repo.refused(&["undo", "tax"]), "has not landed");
    let discarded = repo.spinney(&["discard", "tax"]).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&discarded.stderr), "untouched");
    assert_eq!(github.pull(102).state, "OPEN");
}

#[test]
#[ignore = "needs gh"]
fn a_further_push_needs_approval_and_keeps_what_others_pushed() {
    let scene = Scene::new();
    scene.ready("cart", "echo 1 > cart");
    scene.repo.ok(&["approve", "cart"]);
    scene.amend("cart", "echo 2 > cart; git commit -qa --amend -m rewritten");
    assert_eq!(scene.remote(&["show", "cart:cart"]), "1");
    scene.repo.ok(&["approve", "cart"]);
    scene.amend("cart", "echo 3 > cart");
    let theirs = scene.colleague_pushes("cart", "docs");
    let base = scene.colleague_pushes("main", "newer");

    scene.repo.ok(&["approve", "cart"]);
    assert_eq!(scene.remote(&["log", "-1", "--format=%P", "cart"]), format!("{theirs} {base}"));
    assert_eq!(scene.remote(&["show", "cart:cart"]), "3");
    assert_eq!(scene.changed_on("cart"), "cart\ndocs");
    assert!(!scene.remote(&["log", "--format=%ce", "cart"]).contains("spinney"));
    assert_eq!(scene.github.pulls().len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn the_developer_publishes_a_draft_and_approval_marks_it_ready() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    let taken = scene.colleague_pushes("cart", "unrelated");
    scene.ready("cart", "echo 1 > cart");
    assert_contains(&repo.refused_to_agent(&["publish", "cart"]), "for the developer");
    assert_contains(&repo.ok(&["publish", "cart"]), "pull/101");
    let draft = github.pull(FIRST);
    assert_eq!((&*draft.branch, draft.is_draft), ("cart-2", true));
    assert_eq!(scene.remote(&["rev-parse", "cart"]), taken);
    assert_eq!(scene.changed_on("cart-2"), "cart");

    assert_eq!(repo.wait("cart", "ready")["pull_request"]["state"], "draft");
    repo.ok(&["approve", "cart"]);
    let pull = github.pull(FIRST);
    assert_eq!((pull.head, pull.is_draft), (draft.head, false));
    assert_eq!(repo.show("cart")["forced"], false);
}

#[test]
#[ignore = "needs gh"]
fn an_outage_delays_the_pull_request_and_it_is_opened_once() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    let away = repo.root.join("away.git");
    std::fs::rename(&github.remote, &away).unwrap();
    scene.ready("cart", "echo 1 > cart");
    assert_contains(&repo.show("cart")["notes"].to_string(), "as it was last fetched");
    assert_contains(&repo.ok(&["approve", "cart"]), "cannot fetch from origin");

    github.set_outage(Some(Outage::RateLimited));
    std::fs::rename(&away, &github.remote).unwrap();
    eventually("it says why", || repo.show("cart")["detail"].to_string().contains("rate limit"));
    let pushed = scene.remote(&["rev-parse", "cart"]);
    github.fail_after("OpenPull");
    github.set_outage(None);
    scene.wait_until_open("cart");
    assert_eq!(github.calls("OpenPull").len(), 1);
    assert_eq!(github.pull(FIRST).head, pushed);
}

#[test]
#[ignore = "needs gh"]
fn a_refused_push_goes_to_the_user_and_a_crash_in_one_is_made_good() {
    let scene = Scene::new();
    let repo = &scene.repo;
    scene.ready("cart", "echo 1 > cart; echo 1 > secret");
    scene.hook("pre-push", "echo no secrets >&2; exit 1");
    assert_contains(&repo.refused(&["approve", "cart"]), "no secrets");
    assert!(scene.github.pulls().is_empty());

    scene.amend("cart", "rm secret");
    scene.hook("pre-push", &format!("echo 1 > \"$TEST_ROOT/pushing\"; {}", held_until("go")));
    repo.ok(&["approve", "cart", "--no-wait"]);
    eventually("it pushes", || !repo.root_file("pushing").is_empty());
    repo.kill_daemon();
    repo.release("go");
    scene.wait_until_open("cart");
    assert_eq!(scene.remote(&["log", "--format=", "--name-only", "main..cart"]), "cart");
    assert_eq!(scene.github.pulls().len(), 1);
}

#[test]
#[ignore = "needs gh"]
fn an_existing_pull_request_is_taken_up_and_a_strangers_later_commits_wait_for_sync() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    let theirs = scene.colleague_pushes("fix", "fix");
    let fork = Pull { source: "guest/shop".into(), body: "Mine".into(), ..Pull::of("fix") };
    github.add_pull(Pull { author: "guest".into(), association: "NONE".into(), ..fork });
    let instead = format!("url.{}.insteadOf", github.remote.display());
    repo.git(&["config", "--add", &instead, "https://github.com/guest/shop.git"]);
    let new = ["new", "--pr", "101", "--name", "help", "--prompt", "Help\ndo: echo 1 > help"];
    assert_contains(&repo.refused(&new), "you cannot push to fix in guest/shop");
    assert_contains(&repo.refused(&["new", "--pr", "7"]), "no pull request #7");

    github.state().pulls.get(FIRST).maintainer_can_modify = true;
    repo.ok(&new);
    assert_eq!(repo.show("help")["title"], "Update pull request 101");
    assert_contains(&repo.refused(&["new", "--pr", "101"]), "already has the session help");
    repo.wait("help", "ready");
    repo.ok(&["approve", "help"]);
    assert_eq!(scene.remote(&["rev-parse", "fix^"]), theirs);
    assert_eq!(scene.changed_on("fix"), "fix\nhelp");
    assert_eq!((github.pulls().len(), &*github.pull(FIRST).body), (1, "Mine"));

    // Neither following nor an approval runs what the stranger pushes later.
    let later = scene.colleague_pushes("fix", "later");
    scene.poll("help");
    let held = repo.wait("help", "needs-you");
    assert_contains(held["detail"].as_str().unwrap(), &format!("up to {}", &later[..7]));
    scene.amend("help", "echo 2 > help");
    assert_contains(&repo.refused(&["approve", "help"]), "`spinney sync` then takes them in");
    assert!(!repo.worktree("help").join("later").exists());
    repo.ok(&["sync", "help"]);
    repo.wait("help", "ready");
    repo.ok(&["approve", "help"]);
    assert_eq!(scene.remote(&["rev-parse", "fix^"]), later);
    assert_eq!(scene.changed_on("fix"), "fix\nhelp\nlater");
}

#[test]
#[ignore = "needs gh"]
fn the_worktree_follows_the_branch_and_a_merge_lands_it() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    let local = repo.git(&["rev-parse", "main"]);
    scene.ready("cart", "echo 1 > cart");
    repo.ok(&["approve", "cart"]);
    let theirs = scene.colleague_pushes("cart", "docs");
    scene.poll("cart");
    repo.wait_for("cart", "/pull_request/head", theirs);
    scene.wait_until_open("cart");
    assert!(repo.worktree("cart").join("docs").exists());

    // This one it never sees before the merge.
    scene.colleague_pushes("cart", "cart");
    let merge = github.merge_pull(FIRST);
    scene.poll("cart");
    assert_eq!(repo.wait("cart", "landed")["commit"], merge);
    assert!(!repo.worktree("cart").exists());
    assert_eq!(repo.git(&["rev-parse", "main", "origin/main"]), format!("{local}\n{merge}"));
    assert_contains(&repo.refused(&["undo", "cart"]), "Press Revert there: https://");
}

#[test]
#[ignore = "needs gh"]
fn work_that_a_merge_lacks_stays_and_gets_a_new_pull_request() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    scene.ready("cart", "echo 1 > cart; echo 1 > tax");
    repo.ok(&["approve", "cart"]);
    scene.amend("cart", "echo 2 > cart");
    let merge = github.merge_pull(FIRST);
    scene.poll("cart");
    assert_contains(&repo.wait("cart", "needs-you")["detail"].to_string(), "not in it");

    repo.ok(&["resume", "cart"]);
    repo.wait("cart", "ready");
    assert_contains(&repo.ok(&["approve", "cart"]), "pull/102");
    assert_eq!(scene.remote(&["log", "--format=%P", "main..cart-2"]), merge);
    assert_eq!(scene.changed_on("cart-2"), "cart");
    assert_eq!(scene.remote(&["show", "cart-2:cart"]), "2");
}

#[test]
#[ignore = "needs gh"]
fn a_closed_pull_request_goes_to_the_user_and_a_conflict_to_the_agent() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    scene.ready("cart", "echo 1 > cart");
    repo.ok(&["approve", "cart"]);
    github.close_pull(FIRST);
    scene.poll("cart");
    assert_contains(&repo.wait("cart", "needs-you")["detail"].to_string(), "closed without");
    assert_contains(&repo.ok(&["approve", "cart"]), "pull/102");

    let (pushed, base) = (github.pull(102).head, scene.colleague_pushes("main", "cart"));
    scene.poll("cart");
    eventually("the agent is told", || {
        let folder = repo.project().session_dir(1);
        let mut search = repo.command("grep");
        search
            .args(["-rq", "These files have conflicts"])
            .arg(folder.root())
            .status()
            .unwrap()
            .success()
    });
    // It runs its first script again, so the files are once more those that were pushed.
    repo.wait("cart", "ready");
    assert_eq!(github.pull(102).head, pushed);
    repo.ok(&["approve", "cart"]);
    assert_eq!(scene.remote(&["log", "-1", "--format=%P", "cart"]), format!("{pushed} {base}"));
    assert_eq!(scene.remote(&["show", "cart:cart"]), "1");
}

#[test]
fn pull_requests_need_a_remote_on_github_and_the_strategy() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("cart", "echo 1 > cart");
    repo.wait("cart", "ready");
    assert_contains(&repo.refused(&["publish", "cart"]), "lands on a local branch");
    repo.configure(&format!("{ONE_SHOT}\n[landing]\nstrategy = 'pr'"));
    assert_contains(&repo.refused(&["new", "-p", "Add tax"]), "need a remote on GitHub");
    let main = repo.git(&["rev-parse", "main"]);
    assert_contains(&repo.refused(&["approve", "cart"]), "began on your local main");
    assert_eq!(repo.git(&["rev-parse", "main"]), main);
}

#[test]
#[ignore = "needs gh"]
fn a_child_is_a_stacked_pull_request_until_its_parent_is_merged() {
    let scene = Scene::new();
    let Scene { repo, github } = &scene;
    scene.ready("cart", "echo 1 > cart");
    repo.ok(&["new", "--name", "tax", "--on", "cart", "--prompt", "Add tax\ndo: cp cart tax"]);
    repo.wait("tax", "ready");
    assert_contains(&repo.refused(&["publish", "tax"]), "builds on cart");
    repo.ok(&["approve", "cart", "tax"]);
    assert_eq!(github.pull(FIRST + 1).base, "cart");
    assert_eq!(scene.remote(&["log", "--format=", "--name-only", "cart..tax"]), "tax");

    let merge = github.merge_pull(FIRST);
    scene.poll("cart");
    repo.wait_for("tax", "/from", merge);
    assert_eq!(github.pull(FIRST + 1).base, "main");
    repo.wait_for("tax", "/detail", format!("#{} waits to be merged", FIRST + 1));
    github.merge_pull(FIRST + 1);
    scene.poll("tax");
    repo.wait("tax", "landed");

    scene.amend("tax", "echo 1 > more");
    assert_contains(&repo.ok(&["approve", "tax"]), "pull/103");
    assert_eq!(scene.changed_on(&github.pull(103).branch), "more");
}
