//! Gates see the tree, its dependencies and the configured copies, and nothing else.

mod other_code;
mod pool;
mod store;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

const SETTLED: &str = "ready,needs-you";

fn gate(command: &str) -> String {
    format!("[[gates]]\nname = 'test'\nrun = '''{command} '''\n")
}

/// A project whose failures come straight to the user.
fn project(ignored: &str, tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", tables);
    repo.write(".gitignore", ignored);
    repo.commit("Ignore");
    repo
}

fn checked(repo: &Repo, name: &str, script: &str) -> Value {
    repo.start(name, script);
    repo.wait(name, SETTLED)
}

#[track_caller]
fn assert_ready(session: &Value) {
    let log = session["gates"][0]["log"].as_str().and_then(|it| fs::read_to_string(it).ok());
    assert_eq!(session["state"], "ready", "{session:#}\n{}", log.unwrap_or_default());
}

#[track_caller]
fn assert_red(session: &Value) {
    assert_eq!(session["gates"][0]["status"], "failed", "{session:#}");
}

/// The folders that spinney keeps of one kind, such as `store`.
fn kept(repo: &Repo, kind: &str) -> Vec<PathBuf> {
    let inside = |dir: &Path| dir.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let parents = inside(&repo.worktree("")).map(|dir| dir.join("node_modules").join(kind));
    parents.flat_map(|dir| inside(&dir)).filter(|it| it.is_dir()).collect()
}

#[test]
fn an_ignored_file_is_not_seen_and_both_the_agent_and_the_user_are_told() {
    let repo = Repo::with_agent(RESIDENT, "", &gate("test ! -e app || cat \"$PWD/lib/sums\""));
    repo.write(".gitignore", "lib/\n");
    repo.commit("Ignore");
    let session = checked(&repo, "a", "mkdir lib; touch app lib/sums");
    assert_eq!(session["gates"][0]["unseen"], json!(["lib"]));
    assert_contains(&repo.ok(&["show", "a"]), "lib");
    let own_file = repo.worktree("a").join("lib/sums").display().to_string();
    let (told, log) = (repo.agent_log("a"), session["gates"][0]["log"].as_str().unwrap());
    assert_contains(&told, "git add -f");
    assert_contains(&told, &own_file);
    assert_contains(&fs::read_to_string(log).unwrap(), &own_file);
    repo.ok(&["send", "a", "do: git add -f lib"]);
    repo.wait("a", "ready");
}

#[test]
fn nothing_that_one_check_leaves_reaches_the_next_but_the_caches() {
    let look = "ls -A . src node_modules/x >> $TEST_ROOT/$(cat id); cat node_modules/x/a >> $TEST_ROOT/$(cat id)";
    let litter = "mkdir -p dist .gradle src/.git; touch dist/old .gradle/warm new node_modules/x/b; \
                  echo edited > node_modules/x/a; chmod 500 dist; git add new; git commit -qm Own";
    let repo = project("dist\nnode_modules\n.gradle\n", &gate(&format!("{look}; {litter}")));
    repo.write("src/code", "");
    repo.commit("Add code");
    repo.write("node_modules/x/a", "published\n");
    assert_ready(&checked(&repo, "a", "echo first > id"));
    eventually("it has been cleaned", || kept(&repo, "checks")[0].join("ready").exists());
    assert_ready(&checked(&repo, "b", "echo second > id"));
    assert_eq!(repo.root_file("second").replace(".gradle\n", ""), repo.root_file("first"));
    assert_contains(&repo.root_file("second"), ".gradle");
    assert_eq!(kept(&repo, "checks").len(), 1);
    assert_eq!(repo.git(&["worktree", "list"]).lines().count(), 3);
}

#[test]
fn git_sees_the_tree_as_one_commit_on_the_base() {
    let asks = "git status --porcelain; git diff --name-only main; git describe --tags --abbrev=0; git rev-parse HEAD^";
    for options in [&[][..], &["--ref-format=reftable"], &["--object-format=sha256"]] {
        let repo = Repo::init(options);
        repo.configure(&format!("{ONE_SHOT}{}", gate(&format!("{{ {asks}; }} > $TEST_ROOT/said"))));
        repo.git(&["tag", "v1"]);
        assert_ready(&checked(&repo, "a", "touch one; git add one; git commit -qm One; touch two"));
        assert_eq!(
            repo.root_file("said"),
            format!("one\ntwo\nv1\n{}\n", repo.git(&["rev-parse", "main"]))
        );
    }
}

#[test]
fn the_agent_can_edit_while_a_gate_runs() {
    let slow = format!("touch $TEST_ROOT/began; {}; cat file >> $TEST_ROOT/seen", held_until("go"));
    let repo = project("", &gate(&slow));
    repo.start("a", "echo one > file");
    eventually("the gate runs", || repo.root.join("began").exists());
    write(&repo.worktree("a").join("file"), "two\n");
    repo.release("go");
    repo.wait("a", "ready");
    assert_eq!(repo.root_file("seen"), "one\ntwo\n");
}

#[test]
fn a_gate_that_rewrites_a_tracked_file_fails_with_its_patch() {
    let later = "[[gates]]\nname = 'later'\nrun = 'cat file >> $TEST_ROOT/seen'";
    let repo = project("", &(gate("sed -i s/ugly/neat/ file; git add file") + later));
    let session = checked(&repo, "a", "echo ugly > file");
    assert_eq!(session["gates"][0]["detail"], "rewrote file");
    assert_eq!(repo.root_file("seen"), "ugly\n");
    repo.git_in(
        &repo.worktree("a"),
        &["apply", session["gates"][0]["artifacts"][0].as_str().unwrap()],
    );
    repo.ok(&["check", "a"]);
}

#[test]
fn a_file_that_was_committed_against_its_attributes_is_not_taken_as_rewritten() {
    let repo = project("", &gate("touch dos.txt"));
    repo.write("dos.txt", "one\r\n");
    repo.commit("Add a file");
    repo.write(".gitattributes", "*.txt text\n");
    repo.git(&["add", ".gitattributes"]);
    repo.git(&["commit", "-qm", "Normalise from now on"]);
    assert_ready(&checked(&repo, "a", "touch x"));
}

#[test]
fn a_gate_gets_what_an_earlier_one_builds_even_in_a_later_use() {
    let gates =
        gate("mkdir dist") + "[[gates]]\nname = 'pack'\nrun = 'test -d dist'\nwhen = 'land'";
    let repo = project("dist\n", &gates);
    assert_ready(&checked(&repo, "a", "touch x"));
    repo.ok(&["approve", "a"]);
}

#[test]
fn an_edit_in_a_dependency_is_shown_and_outlives_discard_and_landing() {
    let repo = project("node_modules\n", &gate("grep -q published node_modules/x/a"));
    repo.write("node_modules/x/a", "published\n");
    repo.write("node_modules/x/b", "published\n");
    let session = checked(&repo, "a", "touch x node_modules/x/b; echo patched > node_modules/x/a");
    assert_ready(&session);
    assert_contains(&session["caveats"].to_string(), ": node_modules/x/a\"");
    assert_contains(&repo.ok(&["list"]), "2 caveats");
    let read =
        |path| fs::read_to_string(repo.worktree("a").join("node_modules/x").join(path)).unwrap();
    repo.ok(&["discard", "a"]);
    assert_contains(&repo.show("a")["notes"].to_string(), "node_modules/x/a");
    repo.ok(&["restore", "a"]);
    assert_eq!([read("a"), read("b")], ["patched\n", "published\n"]);
    repo.ok(&["approve", "a"]);
    repo.ok(&["undo", "a"]);
    repo.wait("a", "paused");
    assert_eq!([read("a"), repo.read("node_modules/x/a")], ["patched\n", "published\n"]);
}

/// `on_create` names a database in `.env`, and `on_remove` drops the one that it finds there.
const OWN_DATABASE: &str = r#"[worktree]
on_create = 'sed -i s/shop_dev/shop_$SPINNEY_SESSION/ .env; . ./.env; mkdir $TEST_ROOT/$DB'
on_remove = '. ./.env; rmdir $TEST_ROOT/$DB'
"#;

fn databases(repo: &Repo) -> Vec<String> {
    let names =
        repo.root.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|it| it.starts_with("shop_")).collect()
}

#[test]
fn a_check_has_the_sessions_env_file_and_a_database_of_its_own() {
    let repo = project(
        ".env\n",
        &format!(
            "{OWN_DATABASE}{}",
            gate(". ./.env; test -d $TEST_ROOT/$DB && echo $DB $KEY > $TEST_ROOT/used")
        ),
    );
    repo.write(".env", "DB=shop_dev\nKEY=old\n");
    assert_eq!(checked(&repo, "plain", "touch x")["flags"], json!([]));
    let session = checked(&repo, "a", "touch x; sed -i s/old/secret/ .env");
    assert_ready(&session);
    let used = repo.root_file("used");
    assert!(used.starts_with("shop_check") && used.ends_with(" secret\n"), "{used}");
    assert_eq!(
        session["flags"][0]["why"],
        "differs from the main checkout's in KEY, and does not land"
    );
    repo.ok(&["discard", "plain"]);
    eventually("only the session's is left", || databases(&repo) == ["shop_a"]);
}

#[test]
fn on_remove_follows_a_check_that_a_crash_cut_short() {
    let slow = format!("touch $TEST_ROOT/began; {}", held_until("go"));
    let repo = project(".env\n", &format!("{OWN_DATABASE}{}", gate(&slow)));
    repo.write(".env", "DB=shop_dev\n");
    repo.start("a", "touch x");
    eventually("the gate runs", || repo.root.join("began").exists());
    assert_eq!(databases(&repo).len(), 2);
    repo.kill_daemon();
    repo.release("go");
    repo.wait("a", "ready");
    eventually("only the session's is left", || databases(&repo) == ["shop_a"]);
}

#[test]
fn a_sparse_session_is_checked_sparse_and_with_its_submodules() {
    let library = Repo::new();
    let repo = project("", &gate("test -f app/lib/README.md && test ! -e docs"));
    repo.write("docs/page", "");
    let add = ["-c", "protocol.file.allow=always", "submodule", "add", "-q"];
    repo.git(&[&add[..], &[library.main.to_str().unwrap(), "app/lib"]].concat());
    repo.commit("Add a library");
    repo.git(&["sparse-checkout", "set", "app"]);
    for name in ["a", "b"] {
        assert_ready(&checked(&repo, name, &format!("touch app/{name}")));
    }
}

#[test]
fn adopt_names_the_ignored_files_that_gates_will_lack() {
    let repo = project(
        "node_modules\nfixtures\n",
        &gate("test ! -e fixtures && grep -q main node_modules/x"),
    );
    repo.write("node_modules/x", "main");
    let hand = repo.worktree("hand");
    repo.git(&["worktree", "add", "-qb", "hand", hand.to_str().unwrap()]);
    ["node_modules/x", "fixtures/large", "edit"].iter().for_each(|it| write(&hand.join(it), ""));
    repo.ok(&["adopt", hand.to_str().unwrap()]);
    let session = repo.wait("hand", SETTLED);
    assert_ready(&session);
    assert_contains(&session["notes"].to_string(), "without the ignored fixtures\"");
}

#[test]
fn a_warm_cargo_cache_is_kept_without_its_finished_programs() {
    let build = "mkdir -p target/debug/deps; ls target/debug target/debug/deps > $TEST_ROOT/seen; touch target/debug/shop target/debug/deps/warm";
    let repo = project("target\n", &gate(build));
    repo.write("Cargo.toml", "");
    repo.commit("Add a crate");
    assert_ready(&checked(&repo, "a", "touch a"));
    eventually("it has been cleaned", || kept(&repo, "checks")[0].join("ready").exists());
    assert_ready(&checked(&repo, "b", "touch b"));
    assert_eq!(repo.root_file("seen"), "target/debug:\ndeps\n\ntarget/debug/deps:\nwarm\n");
}

#[test]
fn a_checks_on_remove_never_drops_another_database() {
    let gate = gate("true");
    // `on_create` fails in the check, before it has named a database.
    let failing = OWN_DATABASE.replace("on_create = '", "on_create = 'test ! -e x || exit 1; ");
    for (steps, script, ignored) in [
        (&*failing, "touch x", ".env"),
        (OWN_DATABASE, "touch x; sed -i 's/=\\(.*\\)/=\"\\1\"/' .env", ".env"),
        (OWN_DATABASE, "touch x", ""),
    ] {
        let repo = Repo::with_agent(ONE_SHOT, "", &format!("{steps}{gate}"));
        repo.write(".env", "DB=shop_dev\n");
        repo.write(".gitignore", ignored);
        repo.commit("Name the database");
        fs::create_dir(repo.root.join("shop_dev")).unwrap();
        checked(&repo, "a", script);
        eventually("it has been cleaned", || kept(&repo, "checks")[0].join("ready").exists());
        let mut left = databases(&repo);
        left.sort();
        assert_eq!(left, ["shop_a", "shop_dev"], "{script} {ignored}");
    }
}

#[test]
fn restoring_a_worktree_that_was_only_moved_keeps_the_edits_in_its_packages() {
    let repo =
        project("node_modules\n", "[worktree]\nsetup = 'mkdir node_modules; touch node_modules/a'");
    assert_ready(&checked(&repo, "a", "echo {} > package.json; echo patched > node_modules/a"));
    let moved = repo.root.join("moved");
    repo.git(&["worktree", "move", repo.worktree("a").to_str().unwrap(), moved.to_str().unwrap()]);
    repo.wait("a", "needs-you");
    repo.ok(&["restore", "a"]);
    assert_eq!(fs::read_to_string(moved.join("node_modules/a")).unwrap(), "patched\n");
}
