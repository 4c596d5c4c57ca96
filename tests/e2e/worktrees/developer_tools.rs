//! The developer's own tools work in a session, and a session leaves their state alone.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

const SETTLED: &str = "ready,needs-you";

fn project(worktree: &str, gate: &str) -> Repo {
    let tables = format!("[worktree]\n{worktree}\n[[gates]]\nname = 'check'\nrun = '''{gate} '''");
    Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &tables)
}

#[track_caller]
fn sh(repo: &Repo, dir: &Path, script: &str) -> String {
    stdout_of(repo.command("sh").args(["-ec", script]).env("SPINNEY", SPINNEY).current_dir(dir))
}

fn checked(repo: &Repo, name: &str, script: &str) -> Value {
    repo.start(name, script);
    repo.wait(name, SETTLED)
}

fn gate_log(session: &Value) -> String {
    let log = session["gates"][0]["log"].as_str();
    log.and_then(|it| fs::read_to_string(it).ok()).unwrap_or_default()
}

#[track_caller]
fn assert_ready(session: &Value) {
    assert_eq!(session["state"], "ready", "{session:#}\n{}", gate_log(session));
}

/// Makes `NAME-VERSION-py3-none-any.whl`, with a module and a command that print the version.
const WHEEL: &str = r#"
import sys, zipfile
name, version = sys.argv[1:]
with zipfile.ZipFile(f"{name}-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr(f"{name}.py", f"def main(): print('{name} {version}')")
    for file, text in {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main",
        "RECORD": "",
    }.items(): wheel.writestr(f"{name}-{version}.dist-info/{file}", text)
"#;

fn pip_install(wheel: &str) -> String {
    format!("pip install -q --no-index $TEST_ROOT/{wheel}-py3-none-any.whl")
}

#[test]
#[ignore = "needs Python"]
fn setup_agents_and_gates_use_an_outside_virtualenv_and_never_install_into_it() {
    let setup = format!("setup = 'mkdir -p node_modules/a && {}'", pip_install("shop-2"));
    let gate = format!("mine && shop && ! stray && {}", pip_install("stray-1"));
    let repo = project(&setup, &gate);
    repo.write(".gitignore", "node_modules\n");
    repo.commit("Ignore");
    write(&repo.root.join("wheel.py"), WHEEL);
    let wheels = "for it in 'mine 1' 'shop 1' 'shop 2' 'stray 1'; do python3 wheel.py $it; done";
    sh(&repo, &repo.root, &format!("{wheels}; python3 -m venv env"));
    let activated = "export VIRTUAL_ENV=$TEST_ROOT/env PATH=$TEST_ROOT/env/bin:$PATH";
    let only_on_path = "PATH=$TEST_ROOT/env/bin:$PATH";
    sh(&repo, &repo.main, &[activated, &pip_install("mine-1"), &pip_install("shop-1")].join(";"));
    let listing = || sh(&repo, &repo.root, "ls env/bin env/lib/*/site-packages");
    let before = listing();

    for (name, activate) in [("a", activated), ("b", only_on_path)] {
        let agent = format!("do: {} && stray > {name} && shop >> {name}", pip_install("stray-1"));
        sh(&repo, &repo.main, &format!("{activate}; $SPINNEY new --name {name} -p 'Go\n{agent}'"));
        let session = repo.wait(name, SETTLED);
        assert_ready(&session);
        assert_contains(&gate_log(&session), "mine 1\nshop 2\n");
        assert_eq!(
            fs::read_to_string(repo.worktree(name).join(name)).unwrap(),
            "stray 1\nshop 2\n"
        );
    }
    assert_eq!(listing(), before);
}

#[test]
fn a_folder_that_uv_would_share_between_checkouts_is_not_passed_on() {
    let repo = project("", "test -z \"$UV_PROJECT_ENVIRONMENT\"");
    let new = "$SPINNEY new --name a -p 'do: echo \"[$UV_PROJECT_ENVIRONMENT]\" > a'";
    sh(&repo, &repo.main, &format!("UV_PROJECT_ENVIRONMENT=$TEST_ROOT/env {new}"));
    assert_ready(&repo.wait("a", SETTLED));
    assert_eq!(fs::read_to_string(repo.worktree("a").join("a")).unwrap(), "[]\n");
}

#[test]
fn commits_in_a_package_come_back_though_the_package_was_installed_anew() {
    let repo = project("", "true");
    repo.write(".gitignore", "vendor\n");
    repo.commit("Ignore");
    let install = "rm -rf vendor; git init -q vendor/pkg; cd vendor/pkg; echo $V > lib; touch $V
                   git add .; git commit -qm $V";
    sh(&repo, &repo.main, &format!("V=first; {install}"));
    checked(&repo, "a", "touch a; cd vendor/pkg; echo fixed > lib; git commit -qam fixed");
    repo.ok(&["discard", "a"]);
    sh(&repo, &repo.main, &format!("V=second; {install}"));
    repo.ok(&["restore", "a"]);
    let look = "git fsck; git status --porcelain; git log --format=%s";
    assert_eq!(sh(&repo, &repo.worktree("a").join("vendor/pkg"), look), "fixed\nfirst\n");
}

#[test]
fn a_session_from_a_sparse_worktree_is_sparse_also_when_checked_and_restored() {
    for in_main in ["true", "git sparse-checkout set out"] {
        let repo = project("", "test -e in/a && test ! -e out");
        ["in/a", "out/b"].iter().for_each(|path| repo.write(path, "one\n"));
        repo.commit("Add folders");
        let new = "git worktree add -qb mine ../mine; cd ../mine; git sparse-checkout set in
                   cd in; $SPINNEY new --name a -p 'do: echo two > in/a'";
        sh(&repo, &repo.main, &format!("{in_main}; {new}"));
        assert_ready(&repo.wait("a", SETTLED));
        assert!(!repo.worktree("a").join("out").exists());
        repo.ok(&["discard", "a"]);
        repo.ok(&["restore", "a"]);
        repo.ok(&["check", "a", "--again"]);
        assert!(!repo.worktree("a").join("out").exists());
        repo.ok(&["approve", "a"]);
        assert_eq!(repo.git(&["show", "main:in/a", "main:out/b"]), "two\none");
    }
}

fn encrypted(worktree: &str, gate: &str) -> Repo {
    let repo = project(worktree, gate);
    repo.provide("git-crypt");
    sh(&repo, &repo.main, "git-crypt init");
    repo.write(".gitattributes", "*.secret filter=git-crypt diff=git-crypt\n");
    repo.write(".gitignore", "node_modules\n");
    repo.write("app.secret", "hidden-one\n");
    repo.commit("Add a secret");
    repo
}

/// A command that prints text which must stay encrypted, without being such text itself.
const SAY_SECRET: &str = "printf 'hid%s-two\\n' den";

#[track_caller]
fn assert_no_plain_text(repo: &Repo) {
    let search = "git cat-file --batch-all-objects --batch | grep -ac 'hidden-[ot]' || true";
    assert_eq!(sh(repo, &repo.main, search), "0\n");
}

#[test]
#[ignore = "needs git-crypt"]
fn encrypted_files_are_readable_in_every_checkout_and_never_stored_plain() {
    let setup = "setup = 'grep -q den-one app.secret && mkdir -p node_modules && cd node_modules && seq 2000 | xargs touch'";
    let repo = encrypted(setup, "grep den-one app.secret && grep den-two app.secret");
    let edit =
        format!("{SAY_SECRET} >> app.secret; git commit -qam Edit; {SAY_SECRET} > new.secret");
    assert_ready(&checked(&repo, "a", &edit));
    repo.ok(&["discard", "a"]);
    repo.ok(&["restore", "a"]);
    repo.ok(&["check", "a", "--again"]);

    let ready = "ls ../shop.worktrees/.spinney-*/node_modules/pool/*/ready 2>/dev/null || true";
    eventually("the pool is filled", || !sh(&repo, &repo.main, ready).is_empty());
    let session = checked(&repo, "b", &edit);
    assert_ready(&session);
    assert_contains(&session.to_string(), "From the pool");
    repo.ok(&["approve", "b"]);
    assert_eq!(repo.read("app.secret"), "hidden-one\nhidden-two\n");
    assert_eq!(repo.read("new.secret"), "hidden-two\n");
    assert_no_plain_text(&repo);
}

#[test]
#[ignore = "needs git-crypt"]
fn a_file_under_a_rule_that_the_base_lacks_is_refused_and_kept() {
    let repo = encrypted("", "true");
    let edit = format!("echo 'key filter=git-crypt' >> .gitattributes; {SAY_SECRET} > key");
    assert_contains(&checked(&repo, "a", &edit).to_string(), "key would be stored as plain text");
    repo.ok(&["discard", "a"]);
    repo.ok(&["restore", "a"]);
    assert_eq!(fs::read_to_string(repo.worktree("a").join("key")).unwrap(), "hidden-two\n");
    assert_no_plain_text(&repo);
}

#[test]
#[ignore = "needs git-crypt"]
fn locking_the_main_checkout_does_not_get_a_sessions_files_stored_plain() {
    let repo = encrypted("", "true");
    assert_ready(&checked(&repo, "a", "touch a"));
    sh(&repo, &repo.main, "git-crypt lock");
    sh(&repo, &repo.worktree("a"), &format!("{SAY_SECRET} >> app.secret"));
    assert_contains(&repo.refused(&["check", "a"]), "git-crypt");
    repo.ok(&["discard", "a"]);
    assert_no_plain_text(&repo);
}

/// `run` prints the variable that `file` sets to `good`, once the user has run `allow`.
fn only_what_the_user_allowed_is_loaded((file, content): (&str, &str), allow: &str, run: &str) {
    let says = |repo: &Repo, dir: &Path| sh(repo, dir, &format!("{run} 2>/dev/null || true"));
    let repo = project(&format!("setup = 'cd app && {run}'"), &format!("cd app && {run}"));
    repo.provide(allow.split(' ').next().unwrap());
    write(&repo.root.join("home/.config/mise/config.toml"), "[settings]\noffline = true\n");
    repo.write(&format!("app/{file}"), content);
    repo.commit("Add settings");
    let _ = repo.spinney(&["new", "--name", "early", "-p", "do: touch a"]).output();
    assert_eq!(repo.wait("early", SETTLED)["reason"], "setup-failed");
    assert_eq!(says(&repo, &repo.worktree("early").join("app")), "");

    sh(&repo, &repo.main.join("app"), allow);
    let session = checked(&repo, "a", &format!("(cd app && {run}) > a"));
    assert_ready(&session);
    assert_contains(&gate_log(&session), "good");
    assert_eq!(fs::read_to_string(repo.worktree("a").join("a")).unwrap(), "good\n");

    let dir = repo.worktree("a").join("app");
    write(&dir.join(file), &content.replace("good", "changed"));
    repo.refused(&["check", "a"]);
    assert!(!gate_log(&repo.show("a")).lines().any(|line| line == "changed"));
    assert_eq!(says(&repo, &dir), "");

    write(&dir.join(file), content);
    repo.ok(&["check", "a"]);
    assert_eq!(says(&repo, &dir), "good\n");
}

#[test]
#[ignore = "needs direnv"]
fn direnv_loads_only_what_the_user_allowed() {
    let file = (".envrc", "export STATE=good\n");
    only_what_the_user_allowed_is_loaded(file, "direnv allow", "direnv exec . printenv STATE");
}

#[test]
#[ignore = "needs mise"]
fn mise_loads_only_what_the_user_trusted() {
    let file = ("mise.toml", "[env]\nSTATE = 'good'\n");
    only_what_the_user_allowed_is_loaded(file, "mise trust", "mise exec -- printenv STATE");
}
