//! Copies the main checkout's uncommitted edits into a new worktree. The main checkout is only read.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::snapshot::check_limits;
use super::snapshot::copy_index;
use super::{Worktree, harness};
use crate::git::listing::{as_path, path_list, records};
use crate::git::{self, CommitId, Git, TreeId};
use crate::project::Record;
use crate::project::SessionDir;
use crate::{config, files};
use std::path::PathBuf;

/// The edits as a commit on the main checkout's `HEAD`.
#[derive(Serialize, Deserialize)]
struct Carried {
    commit: CommitId,
    is_placed: bool,
}

impl Record for Carried {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::carried;
}

/// Takes the edits as they are now, for a worktree that will start at `start`.
pub fn save_carried_changes(
    worktree: &Worktree,
    start: &CommitId,
    config: &config::Worktree,
) -> Result<()> {
    let main = &worktree.project.main;
    let index = worktree.dir().carried_index();
    files::create_private_dir(worktree.dir().root())?;
    let own_index =
        Git::new(main).args(["rev-parse", "--path-format=absolute", "--git-path", "index"]);
    copy_index(Path::new(&own_index.text()?), &index)?;
    let git = || Git::with_env(main, &worktree.env).env("GIT_INDEX_FILE", &index);
    let unmerged = git().args(["ls-files", "--unmerged"]).bytes()?;
    ensure!(unmerged.is_empty(), "the main checkout has conflicts; resolve them first");

    let mut shared = harness::roots(config)?;
    shared.extend([".spinney", config::FILE_NAME].map(Into::into));
    let others = git().args(["ls-files", "-z", "--others", "--exclude-standard"]).bytes()?;
    // A name that ends in a slash is another repository.
    let untracked = records(&others).filter(|path| !path.ends_with(b"/")).map(as_path);
    let untracked = untracked.filter(|path| !shared.iter().any(|root| path.starts_with(root)));
    let sized = |path| (path, main.join(path).symlink_metadata().map_or(0, |file| file.len()));
    let untracked: Vec<(&Path, u64)> = untracked.map(sized).collect();
    check_limits(&untracked)?;
    git().args(["add", "--update"]).run()?;
    let add = ["update-index", "--add", "--remove", "-z", "--stdin"];
    git().args(add).input(path_list(untracked.iter().map(|(path, _)| path))).run()?;
    let tree = TreeId::new(git().arg("write-tree").text()?);
    std::fs::remove_file(&index)?;

    let Some(head) = git::resolve(main, "HEAD")? else { bail!("the main checkout has no commit") };
    ensure!(
        tree != worktree.repo().tree_of(&head)?,
        "the main checkout has no uncommitted changes"
    );
    let commit = worktree.repo().record_commit(&tree, [&head], "Carry uncommitted changes")?;
    carried_onto(worktree, &commit, start)?;
    worktree.keep_commit("carried", &commit)?;
    worktree.dir().write(&Carried { commit, is_placed: false })
}

/// Puts what [`save_carried_changes`] saved, if anything, into the fresh checkout. Returns a
/// note for the user.
pub fn apply_carried_changes(worktree: &Worktree) -> Result<Option<String>> {
    let Some(Carried { commit, is_placed }) = worktree.dir().read()? else { return Ok(None) };
    if !is_placed {
        let tree = carried_onto(worktree, &commit, &worktree.head()?.commit)?;
        Git::with_env(&worktree.path, &worktree.env)
            .args(["read-tree", "--reset", "-u"])
            .arg(tree)
            .run()?;
        worktree.dir().write(&Carried { commit, is_placed: true })?;
    }
    Ok(Some("Copied the main checkout's uncommitted changes. They are still there too; take them back before this lands".into()))
}

fn carried_onto(worktree: &Worktree, carried: &CommitId, start: &CommitId) -> Result<TreeId> {
    // From its parent, so that only the edits are merged and not the commits under them.
    let parent = worktree.repo().parents_of(carried)?.pop();
    let (tree, conflicts) = worktree.repo().git().merge_tree([start, carried], parent.as_ref())?;
    ensure!(
        conflicts.is_empty(),
        "the uncommitted changes conflict with the session's starting point in {}; use --base \
         with the branch that they were made on",
        conflicts.join(", ")
    );
    Ok(tree)
}
