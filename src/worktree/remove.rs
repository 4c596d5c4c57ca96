//! Removes a worktree so that it can be brought back. The only code that deletes a session's work.
//!
//! The work is saved and the plan written first. Then one rename takes the worktree away, and every
//! step after it can be repeated.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Head;
use super::deps::Records;
use super::record::{Claim, MARKER, holds, own_git_dir};
use super::snapshot::{self, Staged};
use super::{Worktree, disk};
use crate::files;
use crate::git::listing::{as_path, path_list, records};
use crate::git::{self, CommitId, TreeId};
use crate::process::{Scope, both};
use crate::project::Exclusive;
use crate::project::Project;
use crate::project::Record;
use crate::project::SessionDir;
use crate::session::event::Accuracy;
use crate::worktree::create;
use crate::worktree::deps::edited;
use crate::worktree::record;
use crate::worktree::repair;
use crate::worktree::restore;
use crate::worktree::unlinked;

const TRASH_PREFIX: &str = ".spinney-trash-";
/// Where a worktree in the trash has the records of its clones.
const CLONE_RECORDS: &str = ".spinney-clones";
/// For each git command that may run a filter. Files that are not stored by then are kept as they are.
const STORING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Removal {
    /// Names the folder of kept files and the one in the trash.
    pub name: String,
    pub step: Step,
    /// `None` if there was neither a worktree nor a branch.
    pub head: Option<Head>,
    pub branch_tip: Option<CommitId>,
    /// The files on disk. `None` if they made no snapshot, and all are among the kept files.
    pub tree: Option<TreeId>,
    /// The agent's index.
    pub staged: Option<TreeId>,
    /// The files changed between its landing and this.
    #[serde(default)]
    pub has_unlanded: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    Removing,
    Removed,
    Restoring,
}

impl Record for Removal {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::removal;
}

/// Saves the session's work, then takes away its worktree and the branch that it made.
/// Nothing may be running in it. [`empty_trash`] frees the space.
pub fn remove(worktree: &Worktree) -> Result<()> {
    let _turn = worktree.exclusive()?;
    remove_now(worktree)
}

pub(super) fn remove_now(worktree: &Worktree) -> Result<()> {
    // Without a claim, the session made nothing.
    let Some(claim) = worktree.dir().read::<Claim>()? else { return Ok(()) };
    let exists = disk::entry(&worktree.path)?.is_some();
    match worktree.dir().read::<Removal>()? {
        Some(removal) if removal.step == Step::Restoring => {
            let _brief = Scope::within(STORING_TIMEOUT);
            restore::finish_restoring(worktree, removal, |_| {})?
        }
        Some(removal)
            if removal.step == Step::Removed && !(exists && record::is_ours(worktree)) =>
        {
            return Ok(());
        }
        Some(removal)
            if removal.step == Step::Removing && !(exists && record::is_ours(worktree)) =>
        {
            return finish_removing(worktree, removal, &claim);
        }
        _ => {}
    }
    if !record::is_ours(worktree) {
        // Its making may have been cut short.
        let _turn = create::lock_worktree_records(worktree)?;
        create::clear_unfinished(worktree, &claim.token)?;
    }
    let found = disk::entry(&worktree.path)?;
    let is_guarded =
        |path: &Path| worktree.path.canonicalize().is_ok_and(|doomed| path.starts_with(doomed));
    ensure!(
        record::is_ours(worktree)
            && found.as_ref().is_none_or(|found| found.is_dir())
            && !is_guarded(&worktree.project.main)
            && !is_guarded(&worktree.project.git_dir),
        "{} is not a worktree that spinney made, so it was left alone",
        worktree.path.display()
    );
    let removal = save_all(worktree, &claim, found.is_some())?;
    worktree.dir().write(&removal)?;
    if found.is_some() {
        let _turn = worktree.dir().lock(Exclusive::Snapshot)?;
        fs::rename(&worktree.path, trash_dir(worktree, &removal))
            .with_context(|| format!("cannot move {} away", worktree.path.display()))?;
    }
    finish_removing(worktree, removal, &claim)
}

fn save_all(worktree: &Worktree, claim: &Claim, exists: bool) -> Result<Removal> {
    let admin = recorded_admin_dir(worktree, claim);
    if exists {
        worktree.clear_own_locks()?;
    }
    // No watcher sees a write through `mmap` or through a hard link from outside.
    let stage = || {
        let staged = snapshot::stage_with(worktree, Accuracy::FullScan);
        staged.map(|it| it.0).inspect_err(|why| tracing::info!("keeping all files: {why}"))
    };
    let storing = Scope::within(STORING_TIMEOUT);
    let (staged, (branch_tip, index)) = both(
        || exists.then(stage).and_then(Result::ok),
        || {
            (
                git::branch_tip(&worktree.project.git_dir, &worktree.branch),
                index_tree(worktree, &admin),
            )
        },
    );
    drop(storing);
    let mut removal = Removal {
        name: uuid::Uuid::new_v4().simple().to_string(),
        step: Step::Removing,
        head: None,
        branch_tip: branch_tip?,
        tree: staged.as_ref().map(|staged| staged.snapshot.tree.clone()),
        staged: index,
        has_unlanded: false,
    };
    if exists {
        removal.head = staged.as_ref().map(|it| it.head.clone()).or_else(|| worktree.head().ok());
        let list = kept_dir(worktree, &removal).join("list");
        let edits = kept_dir(worktree, &removal).join("edits-list");
        let (listed, committed) = both(
            || files::write_durable(&list, path_list(files_to_keep(worktree, staged.as_ref())?)),
            || {
                commit_work(worktree, &mut removal, exists)?;
                let edited = with_whole_repositories(edited::edits_in_clones(worktree, None)?);
                if edited.is_empty() {
                    Ok(())
                } else {
                    files::write_durable(&edits, path_list(edited))
                }
            },
        );
        listed.and(committed)?;
    } else {
        let detached = admin.as_ref().map(|dir| git::resolve(dir, "HEAD")).transpose()?.flatten();
        removal.head = detached.or(removal.branch_tip.clone()).map(|commit| Head {
            branch: (removal.branch_tip.as_ref() == Some(&commit)).then(|| worktree.branch.clone()),
            commit,
            merging: Vec::new(),
        });
        repair::files_from_history(worktree, &mut removal)?;
        commit_work(worktree, &mut removal, exists)?;
    }
    Ok(removal)
}

/// An index with unmerged paths makes no tree; each side of it is in a commit.
fn index_tree(worktree: &Worktree, admin: &Option<PathBuf>) -> Option<TreeId> {
    let dir = admin.as_ref().filter(|dir| dir.join("index").exists())?;
    worktree.repo().git_in(dir).arg("write-tree").text().ok().map(TreeId::new)
}

/// Keeps every commit and tree that `removal` names.
fn commit_work(worktree: &Worktree, removal: &mut Removal, exists: bool) -> Result<()> {
    let Some(head) = &removal.head else {
        removal.staged = None;
        return Ok(());
    };
    let last_known =
        removal.staged.clone().map_or_else(|| worktree.repo().tree_of(&head.commit), Ok)?;
    if !exists {
        removal.tree.get_or_insert(last_known.clone());
    }
    let tree = removal.tree.as_ref().unwrap_or(&last_known);
    let mut parents = [std::slice::from_ref(&head.commit), &head.merging].concat();
    parents.extend(removal.branch_tip.clone().filter(|tip| *tip != head.commit));
    if last_known != *tree {
        parents.push(worktree.repo().record_commit(
            &last_known,
            [&head.commit],
            "Save the index",
        )?);
    }
    let message = format!("Save the work on {}", worktree.branch);
    worktree.keep_commit("removed", &worktree.repo().record_commit(tree, &parents, &message)?)
}

/// What the snapshot does not hold and spinney cannot provide again.
fn files_to_keep(worktree: &Worktree, staged: Option<&Staged>) -> Result<BTreeSet<PathBuf>> {
    let mut pending = match staged {
        Some(staged) => outside_snapshot(worktree, staged)?,
        None => children(worktree, Path::new(""))?,
    };
    let provided = worktree.provided()?;
    let mut kept: BTreeSet<PathBuf> = unlinked::edits(worktree)?.into_iter().collect();
    let is_edited_file = |path: &&PathBuf| {
        let (copy, source) = (worktree.path.join(path), worktree.project.main.join(path));
        matches!(disk::entry_at(&worktree.path, path), Ok(Some(found)) if found.is_file())
            && !disk::same_file(&copy, &source)
    };
    kept.extend(provided.cloned.iter().filter(is_edited_file).cloned());
    let provided: HashSet<&Path> =
        provided.cloned.iter().chain(&provided.linked).map(PathBuf::as_path).collect();
    let above_provided: HashSet<&Path> =
        provided.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    while let Some(path) = pending.pop() {
        if path == Path::new(".git") || path.ancestors().any(|above| provided.contains(above)) {
            continue;
        }
        let is_dir = || worktree.path.join(&path).symlink_metadata().is_ok_and(|it| it.is_dir());
        if above_provided.contains(&*path) && is_dir() {
            pending.extend(children(worktree, &path)?);
        } else {
            kept.insert(path);
        }
    }
    Ok(kept)
}

/// Ignored files, submodules, and repositories that were started in a tracked folder.
fn outside_snapshot(worktree: &Worktree, staged: &Staged) -> Result<Vec<PathBuf>> {
    let others = staged.git()?.args(["ls-files", "-z", "--others", "--directory"]);
    let folders = staged.git()?.args(["ls-tree", "-r", "-d", "-z"]).arg(&staged.snapshot.tree);
    let (others, folders) = both(|| others.bytes(), || folders.bytes());
    let mut paths: Vec<PathBuf> =
        records(&others?).map(|path| as_path(path).components().collect()).collect();
    for record in records(&folders?) {
        let Some(tab) = memchr::memchr(b'\t', record) else { continue };
        let folder = as_path(&record[tab + 1..]);
        let path = if record.starts_with(b"160000") { folder.into() } else { folder.join(".git") };
        if disk::entry(&worktree.path.join(&path))?.is_some() {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn children(worktree: &Worktree, folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(worktree.path.join(folder))?.map(|it| Ok(folder.join(it?.file_name()))).collect()
}

fn finish_removing(worktree: &Worktree, mut removal: Removal, claim: &Claim) -> Result<()> {
    let (trash, kept) = (trash_dir(worktree, &removal), kept_dir(worktree, &removal));
    files::create_private_dir(&kept)?;
    for (list, folder) in [("list", "files"), ("edits-list", "edits")] {
        for path in listed_in(&kept.join(list))? {
            disk::transfer(&trash.join(&path), &kept.join(folder).join(&path))?;
        }
    }
    let records = edited::clone_records(worktree).0;
    if disk::entry(&trash)?.is_some() {
        disk::transfer(&records, &trash.join(CLONE_RECORDS))?;
    }
    disk::delete(&records)?;
    // Git's record holds the repositories of the submodules, so it is kept too.
    if let Some(admin) = recorded_admin_dir(worktree, claim) {
        let _turn = create::lock_worktree_records(worktree)?;
        disk::transfer(&admin, &kept.join("git"))?;
        disk::delete(&admin)?;
    }
    let release_trash = || -> Result<()> {
        File::open(&kept)?.sync_all()?;
        if disk::entry(&trash)?.is_some() {
            let note = trash_notes(&worktree.project).join(&removal.name);
            files::write_durable(&note, trash.as_os_str().as_bytes())?;
        }
        Ok(())
    };
    let (released, deleted) = both(release_trash, || delete_branch(worktree, &removal));
    released.and(deleted)?;
    removal.step = Step::Removed;
    worktree.dir().write(&removal)?;
    [worktree.dir().base_index(), worktree.dir().snapshot_index()]
        .iter()
        .try_for_each(|it| disk::delete(it))
}

/// Only a branch that the session made, that is where it was saved and that nobody is on.
fn delete_branch(worktree: &Worktree, removal: &Removal) -> Result<()> {
    let Some(saved) = removal.branch_tip.as_ref().filter(|_| record::made_branch(worktree)) else {
        return Ok(());
    };
    let name = format!("refs/heads/{}", worktree.branch);
    // Git dies if another worktree's record goes while it reads them, as after a batch.
    let _turn = create::lock_worktree_records(worktree)?;
    let format = "--format=%(objectname)%(worktreepath)";
    if worktree.repo().git().args(["for-each-ref", format, &name]).text()? == saved.as_str() {
        worktree.repo().git().args(["update-ref", "-d", &name]).arg(saved).run()?;
    }
    Ok(())
}

/// Git's record of the worktree, unless the user has moved the worktree and still uses it.
fn recorded_admin_dir(worktree: &Worktree, claim: &Claim) -> Option<PathBuf> {
    let is_claimed = |dir: &PathBuf| holds(&dir.join(MARKER), &claim.token);
    let is_unused = |dir: &PathBuf| {
        let link = fs::read_to_string(dir.join("gitdir")).unwrap_or_default();
        let link = dir.join(link.trim_end_matches('\n'));
        !link.is_file()
    };
    let own = own_git_dir(&worktree.path).filter(is_claimed);
    own.or_else(|| claimed_record(worktree, claim).filter(is_unused))
}

/// Git's record of the worktree, wherever that is now.
pub(super) fn claimed_record(worktree: &Worktree, claim: &Claim) -> Option<PathBuf> {
    let mut all = super::kept::entries(&worktree.project.git_dir.join("worktrees"));
    all.find(|dir| holds(&dir.join(MARKER), &claim.token))
}

/// Beside the worktree, since a rename cannot leave its filesystem.
fn trash_dir(worktree: &Worktree, removal: &Removal) -> PathBuf {
    worktree.path.with_file_name(format!("{TRASH_PREFIX}{}", removal.name))
}

/// The edits in dependency folders that the last removal kept.
pub fn kept_edits(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let list = |removal| listed_in(&kept_dir(worktree, &removal).join("edits-list"));
    worktree.dir().read::<Removal>()?.map_or(Ok(Vec::new()), list)
}

pub(super) fn kept_dir(worktree: &Worktree, removal: &Removal) -> PathBuf {
    worktree.dir().kept_files().join(&removal.name)
}

/// A repository with new commits is kept whole: its changed files alone would not fit a clone that
/// is made later, from packages that have moved on. Any `git status` writes the index.
fn with_whole_repositories(mut edits: Vec<PathBuf>) -> Vec<PathBuf> {
    let repository = |path: &PathBuf| {
        let git_dir = path.ancestors().find(|it| it.ends_with(".git"))?;
        git_dir.parent().filter(|_| !path.ends_with(".git/index")).map(Path::to_owned)
    };
    edits.extend(edits.iter().filter_map(repository).collect::<BTreeSet<_>>());
    super::paths::outermost(edits)
}

pub(super) fn listed_in(list: &Path) -> Result<Vec<PathBuf>> {
    let list = files::unless_missing(fs::read(list))?.unwrap_or_default();
    Ok(records(&list).map(|path| as_path(path).into()).collect())
}

/// Holds, for each removed worktree that has nothing left to save, a file with its path.
fn trash_notes(project: &Project) -> PathBuf {
    project.state.join("trash")
}

/// Deletes what [`remove`] renamed away. One folder that resists does not stop the rest.
/// `salvage` may first take clones out of each.
pub fn empty_trash(project: &Project, salvage: impl Fn(&Path, Records)) -> Result<()> {
    let notes = trash_notes(project);
    let Some(turn) = files::unless_missing(File::open(&notes))? else { return Ok(()) };
    turn.lock()?;
    let empty = |note: fs::DirEntry| -> Result<()> {
        let Some(path) = files::unless_missing(fs::read(note.path()))? else { return Ok(()) };
        if as_path(&path).ends_with(format!("{TRASH_PREFIX}{}", note.file_name().display())) {
            salvage(as_path(&path), Records(as_path(&path).join(CLONE_RECORDS)));
            disk::delete(as_path(&path))?;
            disk::delete(&note.path())?;
        }
        Ok(())
    };
    let outcomes: Vec<Result<()>> = fs::read_dir(&notes)?.map(|note| empty(note?)).collect();
    outcomes.into_iter().collect()
}
