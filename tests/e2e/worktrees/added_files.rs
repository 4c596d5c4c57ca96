//! What an agent gives to git is part of its change, and what is risky to land is flagged.

use serde_json::Value;

use crate::support::Repo;
use crate::support::sessions::ONE_SHOT;

/// A repository whose sessions get a cloned folder, a copied `.env` and a linked settings file.
fn repo(tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", tables);
    repo.write(".gitignore", "vendor\n.env\n.claude\n");
    repo.write("composer.json", "{}");
    repo.commit("Ignore what is installed");
    for path in ["vendor/y/old.php", ".env", ".claude/settings.json"] {
        repo.write(path, "A=1\n");
    }
    repo
}

fn flags(session: &Value) -> Vec<String> {
    let line = |flag: &Value| ["path", "why"].map(|key| flag[key].as_str().unwrap()).join(": ");
    session["flags"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_file_that_is_committed_in_a_cloned_folder_lands_in_its_commit() {
    let repo = repo("[landing]\nstrategy = 'rebase'");
    repo.start(
        "a",
        "echo new > vendor/y/new.php; git add -f vendor/y/new.php .claude; git commit -qm Vendor",
    );
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    let landed = repo.git(&["show", "--format=%s", "--name-only", "main"]);
    assert_eq!(landed, "Vendor\n\nvendor/y/new.php");
}

#[test]
fn a_link_of_the_harness_that_became_a_file_counts_once_it_is_added() {
    let repo = repo("");
    repo.start("a", "cd .claude; rm settings.json; echo own > settings.json; git add -f .");
    repo.wait("a", "ready");
    assert_eq!(repo.ok(&["diff", "a"]).matches("+own").count(), 1);
}

#[test]
fn a_new_file_of_secrets_is_flagged_and_a_sample_is_not() {
    let repo = repo("");
    repo.start("a", "git add -f .env; touch .env.example");
    assert_eq!(flags(&repo.wait("a", "ready")), [".env: new file that may hold secrets"]);
}

#[test]
fn a_link_that_leaves_the_repository_is_flagged() {
    let repo = repo("");
    repo.start(
        "a",
        "mkdir d; ln -s /nowhere abs; ln -s ../composer.json d/in; ln -s ../../a/composer.json d/out",
    );
    let expected = [
        "abs: link to an absolute path (/nowhere)",
        "d/out: link out of the repository (../../a/composer.json)",
    ];
    assert_eq!(flags(&repo.wait("a", "ready")), expected);
}
