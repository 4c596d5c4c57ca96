//! The whole job, from `new` to landing on a base that has moved, in each kind of repository.

use super::*;
use crate::support::sessions::ONE_SHOT;
use crate::support::{assert_contains, stdout_of};

fn seeded(options: &[&str]) -> Repo {
    let repo = Repo::init(options);
    repo.write("app/code", "old\n");
    repo.write("docs/page", "page\n");
    repo.commit("First commit");
    repo
}

/// Replaces the main checkout with a clone of it.
fn reclone(repo: &Repo, options: &[&str], to: &str) {
    repo.git(&["config", "uploadpack.allowFilter", "true"]);
    fs::rename(&repo.main, repo.root.join("origin")).unwrap();
    let url = format!("file://{}/origin", repo.root.display());
    repo.git_in(&repo.root, &[&["clone", "-q"], options, &[&url, to]].concat());
}

/// `check` is a gate, which sees the worktree.
fn whole_job(repo: &Repo, check: &str) {
    repo.configure(&format!(
        "max_fix_rounds = 0\n{ONE_SHOT}\n[[gates]]\nname = 'test'\nrun = '{check}'"
    ));
    let new = ["new", "--name", "a", "--prompt", "do: echo new > app/code"];
    stdout_of(repo.spinney(&new).current_dir(repo.main.join("app")));
    let session = repo.wait("a", "ready,needs-you");
    assert_eq!(session["state"], "ready", "{session}");
    let patch = repo.ok(&["diff", "a"]);
    assert!(patch.contains("-old\n+new\n") && patch.matches("diff --git").count() == 1, "{patch}");
    repo.ok(&["discard", "a"]);
    repo.ok(&["restore", "a"]);
    repo.write("moved", "");
    repo.commit("Move the base");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.read("app/code"), "new\n");
    assert_eq!(repo.git(&["show", "--format=", "--name-only"]), "app/code");
    assert_eq!(status(repo, &repo.main), "");
}

#[test]
fn sha256_with_a_default_branch_called_trunk() {
    whole_job(&seeded(&["--object-format=sha256", "-b", "trunk"]), "true");
}

#[test]
#[ignore = "needs git 2.45"]
fn reftable() {
    whole_job(&seeded(&["--ref-format=reftable"]), "true");
}

#[test]
fn a_partial_clone_as_older_gits_made_it() {
    let repo = seeded(&[]);
    reclone(&repo, &["--filter=blob:none"], "shop");
    repo.git(&["config", "extensions.partialClone", "origin"]);
    whole_job(&repo, "true");
}

#[test]
fn a_sparse_partial_clone() {
    let repo = seeded(&[]);
    reclone(&repo, &["--filter=blob:none", "--sparse"], "shop");
    repo.git(&["sparse-checkout", "set", "--sparse-index", "app"]);
    whole_job(&repo, "test ! -e docs");
}

#[test]
fn a_bare_repository_with_worktrees() {
    let repo = seeded(&[]);
    reclone(&repo, &["--bare"], "bare.git");
    repo.git_in(&repo.root.join("bare.git"), &["worktree", "add", "-q", "../shop", "main"]);
    whole_job(&repo, "true");
}

#[test]
fn submodules() {
    let (repo, library) = (seeded(&[]), Repo::new());
    let add = ["-c", "protocol.file.allow=always", "submodule", "add", "-q"];
    repo.git(&[&add[..], &[library.main.to_str().unwrap(), "library"]].concat());
    repo.commit("Add a submodule");
    whole_job(&repo, "test -f library/README.md");
}

#[test]
#[ignore = "needs Git LFS"]
fn large_file_storage() {
    let repo = seeded(&[]);
    repo.git(&["lfs", "install"]);
    repo.git(&["lfs", "track", "*.bin"]);
    repo.write("model.bin", "weights\n");
    repo.commit("Add a large file");
    whole_job(&repo, "grep -q weights model.bin");
    repo.start("b", "echo more weights > model.bin");
    repo.wait("b", "ready");
    repo.ok(&["approve", "b"]);
    assert_contains(&repo.git(&["show", "HEAD:model.bin"]), "oid sha256:");
    assert_eq!(repo.read("model.bin"), "more weights\n");
}
