//! Format 4 recorded no `from`. Its sessions get theirs, whatever became of the base before the upgrade.

use std::io::Write;

use rusqlite::Connection;

use super::archive;
use crate::support::Repo;

/// The sessions all started at the commit that it returns, which added the file `landed`.
fn released() -> (Repo, String) {
    let repo = archive::unpack(include_str!("../../../fixtures/state/4.json"));
    let from = repo.git(&["rev-parse", "main"]);
    repo.release("go");
    (repo, from)
}

fn amend(repo: &Repo) {
    repo.git(&["rm", "-q", "landed"]);
    repo.write("amended", "amended\n");
    repo.git(&["add", "amended"]);
    repo.git(&["commit", "-q", "--amend", "-m", "Amended"]);
}

fn reset(repo: &Repo) {
    repo.git(&["reset", "-q", "--hard", "main^"]);
}

/// What the released daemon stored at its next snapshot of a session: git's merge base.
fn take_old_snapshot(repo: &Repo, name: &str) {
    let head = repo.git(&["rev-parse", &format!("spinney/{name}")]);
    let shared = repo.git(&["merge-base", "main", &head]);
    let base_tree = repo.git(&["rev-parse", &format!("{shared}^{{tree}}")]);
    let update = "UPDATE sessions SET data = json_set(data, '$.snapshot.merge_base', ?2, \
        '$.snapshot.base_tree', ?3) WHERE name = ?1 RETURNING id, data ->> '$.snapshot.tree'";
    let store = Connection::open(repo.project().store_file()).unwrap();
    let (id, tree): (u32, String) = store
        .query_row(update, [name, &shared, &base_tree], |row| Ok((row.get(0)?, row.get(1)?)))
        .unwrap();
    let trail = repo.project().session_dir(id.into()).snapshot_history();
    let mut trail = std::fs::File::options().append(true).open(trail).unwrap();
    writeln!(trail, "{tree} {shared} {head}").unwrap();
}

/// Each session adds one file, which has its name.
fn assert_only_own_work_lands(repo: &Repo, from: &str) {
    let before = repo.git(&["rev-parse", "main"]);
    repo.wait("landing", "landed");
    repo.ok(&["restore", "discarded"]);
    for (name, state) in
        [("ready", "ready"), ("preparing", "ready"), ("paused", "paused"), ("discarded", "paused")]
    {
        repo.wait(name, state);
        let diff = repo.ok(&["diff", name]);
        let files: Vec<_> = diff.lines().filter(|line| line.starts_with("diff --git")).collect();
        assert_eq!(files, [format!("diff --git a/{name} b/{name}")]);
        assert_eq!(repo.show(name)["from"], from, "{name}");
    }
    repo.ok(&["approve", "ready", "preparing"]);
    let landed = repo.git(&["diff", "--name-status", &before, "main"]);
    assert_eq!(landed, "A\tlanding\nA\tpreparing\nA\tready");
}

#[test]
fn a_released_session_starts_where_it_did_though_the_base_was_rewritten() {
    for rewrite in [|_: &Repo| (), amend, reset] {
        let (repo, from) = released();
        rewrite(&repo);
        assert_only_own_work_lands(&repo, &from);
    }
}

#[test]
fn a_released_session_starts_where_it_did_though_the_release_saw_the_rewritten_base() {
    for rewrite in [amend, reset] {
        let (repo, from) = released();
        rewrite(&repo);
        ["ready", "paused"].iter().for_each(|name| take_old_snapshot(&repo, name));
        assert_only_own_work_lands(&repo, &from);
    }
}

#[test]
fn a_released_session_starts_at_the_last_commit_of_the_base_that_it_took_in() {
    let (repo, _) = released();
    repo.write("later", "later\n");
    repo.commit("Move on");
    let later = repo.git(&["rev-parse", "main"]);
    repo.git_in(&repo.worktree("ready"), &["merge", "-q", "main"]);
    take_old_snapshot(&repo, "ready");
    reset(&repo);
    take_old_snapshot(&repo, "ready");
    repo.wait_for("ready", "/from", later);
    repo.wait("ready", "ready");
    repo.ok(&["approve", "ready"]);
    assert_eq!((repo.read("ready"), repo.main.join("later").exists()), ("second\n".into(), false));
}
