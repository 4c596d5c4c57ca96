//! A gate never passes on the code of another checkout, with a mount namespace or without one.

use super::*;
use crate::support::stdout_of;

/// Prints a summary as unittest does, and passes if the `app.py` in the folder `$1` is sound.
const RUNNER: &str = "grep -q sound \"$1/app.py\"; code=$?; printf 'Ran 1 test in 0.001s\\n\\n'
[ $code = 0 ] && echo OK || echo 'FAILED (failures=1)'; exit $code\n";

fn with_runner(tables: impl FnOnce(&Repo) -> String) -> Repo {
    let repo = Repo::new();
    write(&repo.root.join("runner"), RUNNER);
    repo.write("app.py", "sound\n");
    repo.write(".gitignore", "node_modules\ndist\nkey\n");
    repo.commit("Add code");
    repo.configure(&format!("max_fix_rounds = 0\n{ONE_SHOT}\n{}", tables(&repo)));
    repo
}

fn on_folder(folder: &Path) -> String {
    gate(&format!("echo >> $TEST_ROOT/runs; sh $TEST_ROOT/runner {}", folder.display()))
}

#[test]
#[cfg(target_os = "linux")]
fn a_path_into_the_main_checkout_or_a_sibling_shows_the_tree_under_test() {
    for named in ["shop", "shop.worktrees/other"] {
        let repo = with_runner(|repo| on_folder(&repo.root.join(named)));
        assert_ready(&checked(&repo, "other", "touch harmless"));
        assert_red(&checked(&repo, "a", "echo broken > app.py"));
        assert_eq!(repo.root_file("runs").lines().count(), 2, "an isolated gate needs no proof");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn of_the_main_checkouts_ignored_files_only_data_can_be_read() {
    let looks = "cat $SPINNEY_MAIN/config/key && test ! -e $SPINNEY_MAIN/dist && test ! -e $TEST_ROOT/node_modules/x";
    let repo = with_runner(|_| gate(looks));
    repo.write("config/settings", "");
    repo.commit("Add settings");
    ["config/key", "dist/app", "../node_modules/x"].iter().for_each(|it| repo.write(it, ""));
    assert_ready(&checked(&repo, "a", "touch x"));
}

#[test]
fn without_isolation_inherited_paths_are_rewritten_and_the_gate_is_proven_once() {
    let repo = with_runner(|_| {
        on_folder("${CODE#*:}".as_ref()).replace("echo", "cat $KEY; echo") + "isolate = false"
    });
    repo.write("key", "only here\n");
    for (name, script) in [("a", "touch a"), ("b", "touch b"), ("c", "echo broken > app.py")] {
        let mut new =
            repo.spinney(&["new", "--name", name, "--prompt", &format!("Go\ndo: {script}")]);
        stdout_of(
            new.env("CODE", format!("/usr:{}", repo.main.display()))
                .env("KEY", repo.main.join("key")),
        );
        let session = repo.wait(name, SETTLED);
        if name == "c" {
            assert_red(&session)
        } else {
            assert_ready(&session)
        }
        assert_contains(
            &fs::read_to_string(session["gates"][0]["log"].as_str().unwrap()).unwrap(),
            "only here",
        );
    }
    assert_eq!(repo.root_file("runs").lines().count(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn where_the_system_allows_no_namespace_tests_of_other_code_are_not_green() {
    let repo = with_runner(|repo| on_folder(&repo.main));
    repo.provide("unshare");
    let refuse = "echo 0 > /proc/sys/user/max_mnt_namespaces && exec \"$0\" \"$@\"";
    let mut new = repo.command("unshare");
    new.args(["-Ur", "sh", "-c", refuse, crate::support::SPINNEY]);
    stdout_of(new.args(["new", "--name", "a", "--prompt", "Go\ndo: echo broken > app.py"]));
    let session = repo.wait("a", SETTLED);
    assert_eq!(session["reason"], "needs-human");
    assert_contains(session["detail"].as_str().unwrap(), "still pass with 1 source file broken");
}

#[test]
fn under_a_root_inside_the_checkout_what_is_kept_is_hidden_and_never_cloned() {
    let settings = "[worktree]\nroot = '.worktrees'\nsetup = 'mkdir node_modules; touch node_modules/a.test.js'\n";
    let repo = with_runner(|_| {
        format!("{settings}{}", gate("test \"$GOWORK\" = off && sh $TEST_ROOT/runner ."))
    });
    repo.write(".git/info/exclude", "go.work\n");
    repo.write("go.work", "");
    for name in ["a", "b"] {
        assert_ready(&checked(&repo, name, &format!("touch {name}")));
        assert!(!repo.main.join(".worktrees").join(name).join(".worktrees").exists());
        repo.ok(&["discard", name]);
    }
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    // As a runner searches that passes over nothing but `node_modules`.
    let search = || {
        let mut walk = ignore::WalkBuilder::new(repo.main.join(".worktrees"));
        walk.standard_filters(false).filter_entry(|it| it.file_name() != "node_modules");
        walk.build().flatten().filter(|it| it.file_name() == "app.py").count()
    };
    eventually("no source is found there", || search() == 0);
}
