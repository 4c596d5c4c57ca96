//! Dependencies come from the tree's own lockfiles, and are installed once for each.

use std::os::unix::fs::MetadataExt;

use super::*;

/// Installs one file for each line of `yarn.lock`, and counts its runs.
const INSTALL: &str = "echo >> $TEST_ROOT/installs; mkdir -p node_modules; for it in $(cat yarn.lock); do echo $it > node_modules/$it; done";
/// Passes if exactly the packages in `needs` are there.
const USES: &str = "test \"$(ls node_modules)\" = \"$(cat needs)\"";

fn with_setup(setup: &str, more: &str, command: &str) -> Repo {
    let repo = project(
        "node_modules\ndist\n",
        &format!("[worktree]\nsetup = '''{setup} '''\n{more}\n{}", gate(command)),
    );
    ["yarn.lock", "needs"].iter().for_each(|file| repo.write(file, "old\n"));
    repo.commit("Pin");
    repo
}

fn installs(repo: &Repo) -> usize {
    repo.root_file("installs").lines().count()
}

#[test]
fn a_landed_upgrade_reaches_the_next_session_and_every_gate() {
    let repo = with_setup(INSTALL, "", USES);
    repo.write("node_modules/stale", "");
    assert_ready(&checked(&repo, "early", "touch x"));
    assert_ready(&checked(&repo, "bump", "echo new | tee yarn.lock > needs"));
    repo.ok(&["approve", "bump"]);
    assert_ready(&checked(&repo, "next", "touch y"));
    repo.ok(&["sync", "early"]);
    assert_ready(&repo.wait("early", SETTLED));
    for name in ["next", "early"] {
        let packages = repo.worktree(name).join("node_modules");
        assert!(packages.join("new").exists() && !packages.join("old").exists(), "{name}");
    }
    assert_eq!(installs(&repo), 2);
}

#[test]
fn sessions_that_start_together_install_once_and_share_no_file_with_the_store() {
    let linking =
        format!("{INSTALL}; touch $TEST_ROOT/cached; ln $TEST_ROOT/cached node_modules/.linked");
    let repo = with_setup(&linking, "", USES);
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let repo = &repo;
            scope.spawn(move || {
                assert_ready(&checked(repo, name, "touch x; echo edited >> node_modules/old"))
            });
        }
    });
    assert_eq!(installs(&repo), 1);
    let stored = kept(&repo, "store")[0].join("files/node_modules");
    assert_eq!(fs::read_to_string(stored.join("old")).unwrap(), "old\n");
    assert_eq!(stored.join(".linked").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_setup_that_builds_the_sources_runs_again_only_when_they_change() {
    let build = format!("{INSTALL}; mkdir dist; cat src/* > dist/all");
    let repo = with_setup(&build, "", "test \"$(cat src/*)\" = \"$(cat dist/all)\"");
    repo.write("src/one", "1\n");
    repo.commit("Add a source");
    for (name, script, total) in [
        ("docs", "echo >> README.md", 1),
        ("edit", "echo 2 > src/one", 2),
        ("add", "echo 3 > src/two", 3),
    ] {
        assert_ready(&checked(&repo, name, script));
        assert_eq!(installs(&repo), total, "{name}");
    }
}

#[test]
fn setup_inputs_patches_and_schemas_call_for_a_new_install() {
    let repo = with_setup(INSTALL, "setup_inputs = ['*.proto']", USES);
    let edits =
        ["touch x", "touch a.proto", "mkdir patches; touch patches/a.patch", "touch schema.prisma"];
    for (number, script) in edits.into_iter().enumerate() {
        assert_ready(&checked(&repo, &format!("s{number}"), script));
        assert_eq!(installs(&repo), number + 1, "{script}");
    }
}

#[test]
fn paths_in_what_setup_wrote_lead_to_each_checkout() {
    let repo = with_setup(
        "mkdir dist; echo $PWD/needs > dist/paths",
        "",
        "test $(cat dist/paths) = $PWD/needs",
    );
    assert_ready(&checked(&repo, "a", "cp dist/paths x"));
    let own = repo.worktree("a");
    assert_eq!(
        fs::read_to_string(own.join("x")).unwrap().trim(),
        own.join("needs").to_str().unwrap()
    );
}

#[test]
fn a_setup_that_installs_elsewhere_runs_once_for_each_checkout() {
    let repo =
        with_setup("echo $PWD >> $TEST_ROOT/installs", "", "grep -qx $PWD $TEST_ROOT/installs");
    for name in ["a", "b"] {
        assert_ready(&checked(&repo, name, &format!("grep -x $PWD $TEST_ROOT/installs > {name}")));
        eventually("it has been cleaned", || {
            kept(&repo, "checks").iter().all(|it| it.join("ready").exists())
        });
    }
    let places = repo.root_file("installs");
    assert_eq!(std::collections::BTreeSet::from_iter(places.lines()).len(), installs(&repo));
    assert!(fs::read_to_string(repo.worktree("b").join("b")).unwrap().ends_with("/b\n"));
}

#[test]
fn with_packages_left_out_of_clone_setup_runs_in_each_checkout() {
    let repo = with_setup(
        &format!("{INSTALL}; echo $$ > node_modules/.run"),
        "clone = []",
        &format!("{USES} && cp node_modules/.run $TEST_ROOT/run"),
    );
    assert_ready(&checked(&repo, "a", "touch x"));
    assert_ne!(
        fs::read_to_string(repo.worktree("a").join("node_modules/.run")).unwrap(),
        repo.root_file("run")
    );
}

#[test]
fn a_setup_that_needs_old_packages_is_seeded_and_the_result_says_so() {
    let repo = with_setup(
        "test -d node_modules && touch node_modules/.done",
        "",
        "test -e node_modules/.done",
    );
    repo.write("node_modules/old", "");
    let session = checked(&repo, "a", "touch x");
    assert_ready(&session);
    assert_contains(&session["caveats"].to_string(), "fails in a fresh clone");
    assert!(!repo.main.join("node_modules/.done").exists());
}

#[test]
fn without_setup_packages_that_are_older_than_the_lockfile_are_installed() {
    let repo = project("node_modules\n", &gate(USES));
    let yarn = repo.root.join("bin/yarn");
    write(&yarn, &format!("#!/bin/sh\n{INSTALL}; echo \"$*\" > node_modules/.yarn-integrity\n"));
    fs::set_permissions(&yarn, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    repo.write("package.json", "{}");
    ["yarn.lock", "needs"].iter().for_each(|file| repo.write(file, "old\n"));
    repo.commit("Pin");
    assert!(repo.command("yarn").status().unwrap().success());
    assert_ready(&checked(&repo, "same", "touch x"));
    assert_eq!(installs(&repo), 1, "matching packages are cloned");

    assert_ready(&checked(&repo, "own", "echo own | tee yarn.lock > needs"));
    ["yarn.lock", "needs"].iter().for_each(|file| repo.write(file, "pulled\n"));
    repo.commit("Upgrade");
    let session = checked(&repo, "later", "touch x");
    assert_ready(&session);
    assert_contains(&session["notes"].to_string(), "ran `yarn install --frozen-lockfile`");
    assert!(repo.worktree("later").join("node_modules/pulled").exists());
    assert!(repo.main.join("node_modules/old").exists() && installs(&repo) == 3);

    repo.write("patches/a.patch", "");
    repo.commit("Patch");
    assert!(repo.command("yarn").status().unwrap().success());
    checked(&repo, "unpatched", "rm -r patches");
    assert!(repo.show("unpatched")["notes"].to_string().contains("ran `yarn"));
}

#[test]
fn old_entries_expire_and_clean_shows_and_frees_the_rest() {
    let repo = with_setup(INSTALL, "", USES);
    assert_ready(&checked(&repo, "a", "echo new | tee yarn.lock > needs"));
    let is_old = |entry: &PathBuf| entry.join("files/node_modules/new").exists();
    let old = kept(&repo, "store").into_iter().find(is_old).unwrap();
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(8 * 24 * 3600);
    fs::File::open(old.join("entry.json")).unwrap().set_modified(long_ago).unwrap();
    assert_ready(&checked(&repo, "b", "touch x"));
    eventually("it has expired", || !old.exists());
    eventually("nothing is in use", || {
        kept(&repo, "checks").iter().all(|it| it.join("ready").exists())
    });
    let shown = repo.ok(&["clean"]);
    assert!(
        shown.contains("dependency store  1 folder") && shown.contains("clean checkouts"),
        "{shown}"
    );
    eventually("all is freed", || repo.ok(&["clean", "--all"]) == "Nothing is kept.\n");
    repo.ok(&["check", "b", "--again"]);
}

#[test]
fn an_install_that_the_change_breaks_goes_back_to_the_agent() {
    let setup = "test ! -e package.json -o -e yarn.lock || { echo 'do: touch yarn.lock'; exit 1; }";
    let repo = Repo::with_agent(
        ONE_SHOT,
        "",
        &format!("[worktree]\nsetup = '''{setup} '''\n{}", gate("true")),
    );
    assert_ready(&checked(&repo, "a", "echo {} > package.json"));
    assert!(repo.worktree("a").join("yarn.lock").exists());
}

#[test]
fn a_new_file_in_a_folder_that_setup_only_searched_calls_for_it_again() {
    let repo =
        with_setup("mkdir dist; find src -name '*.proto' > dist/all", "", "! grep bad dist/all");
    repo.write("src/b/other", "");
    repo.commit("Add a folder");
    assert_red(&checked(&repo, "a", "touch src/b/bad.proto"));
}

#[test]
fn setup_gets_the_configured_copies_and_what_it_does_with_them_is_current() {
    let clone = "clone = ['.env', 'certs']";
    for setup in [
        "mkdir dist; cat .env certs/ca > dist/seen",
        "mkdir dist; cat certs/ca >> .env; cp .env dist/seen",
    ] {
        let repo = with_setup(setup, clone, "cp dist/seen $TEST_ROOT/seen");
        repo.write(".git/info/exclude", ".env\ncerts\n");
        repo.write("certs/ca", "CA=1\n");
        for name in ["a", "b"] {
            repo.write(".env", &format!("NAME={name}\n"));
            assert_ready(&checked(&repo, name, "touch x"));
            assert_eq!(repo.root_file("seen"), format!("NAME={name}\nCA=1\n"));
        }
    }
}

#[test]
fn a_lockfile_that_nobody_can_install_is_a_caveat_where_there_are_no_packages() {
    let repo = project("", &gate("true"));
    ["package.json", "bun.lock"].iter().for_each(|file| repo.write(file, "{}"));
    repo.commit("Add tools for the docs");
    let session = checked(&repo, "a", "touch x");
    assert_ready(&session);
    assert_contains(&session["caveats"].to_string(), "No packages were installed");
}
