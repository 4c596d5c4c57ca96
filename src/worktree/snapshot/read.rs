//! Reads the candidate paths from the disk, and works out what the snapshot has at each.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::base_index::BaseIndex;
use super::candidates::Candidates;
use super::limits::check_limits;
use super::rules::{ACCEPT_RULES_HINT, Drift};
use super::spelling::{self, Spelling};
use super::{Inputs, on_empty_index};
use crate::git::Git;
use crate::git::listing::path_list;
use crate::repo::oid;
use crate::repo::tree::{Entry, Updates, index_info, staged_in};
use crate::text;
use crate::worktree::disk::entry_at;
use crate::worktree::{Worktree, git_crypt};

/// What the snapshot has at each candidate. `untracked` has the size of each new file that was never
/// given to `git add`, and is brought up to date.
pub(super) fn updates(
    worktree: &Worktree,
    inputs: &Inputs,
    base: &BaseIndex,
    Candidates { known, unignored, scope }: &Candidates,
    untracked: &mut BTreeMap<PathBuf, u64>,
) -> Result<Updates> {
    let (objects, drift) = (worktree.repo().objects()?, base.drift);
    let base_tree = objects.find_commit(oid(inputs.from.as_str())?)?.tree()?;
    let in_base = |path: &Path| Entry::at(&base_tree, path);
    let Inputs { provided, in_index, submodules, .. } = inputs;
    let is_link = |path: &&PathBuf| worktree.path.join(path).is_symlink();
    let links: HashSet<&Path> = provided.linked.iter().filter(is_link).map(|it| &**it).collect();
    let provided: HashSet<&Path> =
        provided.cloned.iter().chain(&provided.linked).map(|it| &**it).collect();
    let is_own = |path: &&Path| !path.ancestors().any(|above| provided.contains(above));
    let counts = |path: &&Path| {
        (unignored.contains(*path) && is_own(path))
            || (inputs.is_added(path) && !path.ancestors().any(|above| links.contains(above)))
            || in_base(path).is_some()
    };
    let mut updates: Updates = known.union(unignored).map(|path| (path.clone(), None)).collect();
    untracked.retain(|path, _| !updates.contains_key(path));
    let mut paths: BTreeSet<&Path> =
        known.union(unignored).map(|it| &**it).filter(counts).collect();
    let Spelling { renamed, shadowed } = match scope.is_none() && spelling::may_fold_names(worktree)
    {
        true => {
            spelling::spelling(worktree, &base.tracked()?, in_index.keys().map(|it| &**it), &paths)?
        }
        false => Spelling::default(),
    };
    paths.extend(renamed.iter().flat_map(|(old, new)| [&**old, new]));

    // `unseen` paths are not on disk and need not be, so the agent's index speaks for them.
    let (mut present, mut absent, mut unseen) = (vec![], vec![], vec![]);
    for path in paths {
        updates.insert(path.into(), None);
        match entry_at(&worktree.path, path)? {
            _ if renamed.contains_key(path) => absent.push(path),
            _ if shadowed.contains(path) => unseen.push(path),
            Some(entry) if entry.is_file() || entry.is_symlink() => {
                present.push(path);
                if !in_index.contains_key(path) && in_base(path).is_none() {
                    untracked.insert(path.into(), entry.len());
                }
            }
            Some(entry) if entry.is_dir() => {
                match (submodules.contains(path), worktree.path.join(path).join(".git").exists()) {
                    (true, true) => present.push(path),
                    (true, false) => unseen.push(path),
                    (false, true) => bail!(
                        "{0} is a git repository of its own, so its files cannot land. Delete \
                         {0}/.git, ignore the folder, or make it a submodule",
                        path.display()
                    ),
                    (false, false) => absent.push(path),
                }
            }
            _ => absent.push(path),
        }
    }
    let sizes: Vec<_> = untracked.iter().map(|(path, bytes)| (&**path, *bytes)).collect();
    check_limits(&sizes)?;
    git_crypt::refuse_plain_text(worktree, &inputs.from, &present)?;
    for path in unseen.into_iter().chain(base.outside_sparse_checkout(absent)?) {
        updates.insert(path.into(), in_index.get(path).copied().unwrap_or_else(|| in_base(path)));
    }

    // Git takes modes and line ends from the entry that it replaces.
    let seeds = present.iter().filter_map(|path| Some((path.to_path_buf(), Some(in_base(path)?))));
    let seeds = index_info(&seeds.collect(), inputs.from.as_str());
    let hash_by = |rules: &dyn Fn(Git) -> Git| {
        let git = on_empty_index(worktree, &inputs.from)?;
        hash(|| rules(git()), &seeds, &present)
    };
    let hashed = hash_by(&|git| drift.undo(git))?;
    if !drift.in_storing().is_empty() {
        require_same(&hashed, &hash_by(&|git| git)?, drift)?;
    }
    updates.extend(hashed);
    for path in submodules.iter().filter(|path| worktree.path.join(path).join(".git").exists()) {
        let has_moved = updates.get(path).is_some_and(|now| now.is_some() && *now != in_base(path));
        check_submodule(worktree, path, has_moved)?;
    }
    let git = || match scope {
        Some(_) => on_empty_index(worktree, &inputs.from).map(|git| git()),
        None => Ok(worktree.git_on_index(&base.file, &inputs.from)),
    };
    let is_new = |path: &&Path| {
        untracked.contains_key(*path) && !inputs.is_added(path) && unignored.contains(*path)
    };
    let is_in_snapshot =
        |path: &Path| updates.get(path).map_or_else(|| in_base(path).is_some(), Option::is_some);
    let new_files = present.iter().copied().filter(is_new).collect();
    drift
        .check_ignored(git, scope.as_deref(), &new_files, |it| is_own(it) && !is_in_snapshot(it))?;
    Ok(updates)
}

/// Stores the files `present`, through an index that `git` is on and that starts as `seeds`.
fn hash(git: impl Fn() -> Git, seeds: &[u8], present: &[&Path]) -> Result<Updates> {
    if present.is_empty() {
        return Ok(Updates::new());
    }
    for (source, input) in [("--index-info", seeds.to_vec()), ("--stdin", path_list(present))] {
        if !input.is_empty() {
            let update = ["update-index", "--add", "--remove", "--replace", "-z", source];
            git().args(update).input(input).run()?;
        }
    }
    staged_in(&git().args(["ls-files", "-z", "--stage"]).bytes()?)
}

/// Neither version is safe to pick: the later rule may hide code, or it may encrypt a secret.
fn require_same(then: &Updates, now: &Updates, drift: &Drift) -> Result<()> {
    let differing = then.iter().filter(|(path, entry)| now.get(*path) != Some(entry));
    let differing: Vec<_> = differing.map(|(path, _)| path.to_string_lossy()).collect();
    ensure!(
        differing.is_empty(),
        "git would store {} differently than when the session began, after a change to {}. \
         Nothing is lost: undo that change. {ACCEPT_RULES_HINT}",
        text::listed(&differing),
        text::listed(&drift.in_storing())
    );
    Ok(())
}

/// A tree holds only a submodule's commit id, so the gates must see no more than that commit,
/// and others must be able to get it.
fn check_submodule(worktree: &Worktree, path: &Path, moved: bool) -> Result<()> {
    let git = || worktree.repo().git_in(&worktree.path.join(path));
    let shown = path.display();
    ensure!(
        git().args(["status", "--porcelain", "-unormal"]).bytes()?.is_empty(),
        "the submodule {shown} has uncommitted changes, which cannot land from here. Commit \
         and push them in the submodule, or undo them"
    );
    let unpushed = ["rev-list", "-1", "HEAD", "--not", "--remotes", "--"];
    ensure!(
        !moved || git().args(unpushed).bytes()?.is_empty(),
        "the submodule {shown} is at a commit that has not been pushed. Push it first"
    );
    Ok(())
}
