//! Takes a landing back, by moving the base back or by a revert, and readies the session to land
//! again.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::advance::{self, Purpose};
use super::{Journal, hooked};
use crate::git::CommitId;
use crate::process::Cancel;
use crate::process::tree::Marker;
use crate::session::changes::Snapshot;
use crate::worktree::plumbing::{Head, records};
use crate::worktree::{Worktree, disk};
use crate::{files, text};

/// Removes the landed changes from the base and says how. A second call only says it again.
/// Where that takes a revert, `commit` makes it.
pub fn undo(worktree: &Worktree, commit: impl Fn(&Revert) -> Result<CommitId>) -> Result<String> {
    let _turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    let landing = journal.before.clone().zip(journal.landed.clone());
    let (before, landed) = landing.context("the record of its landing is gone")?;
    let (base, short) = (&worktree.base, landed.short());
    files::write_durable(&start_file(worktree), before.as_str())?;
    // Another pass is needed only if the base moves meanwhile.
    loop {
        match &journal.undone {
            Some(to) if *to == before => return Ok(format!("Moved {base} back to {}", to.short())),
            Some(to) => return Ok(format!("Reverted {short}; {base} is at {}", to.short())),
            None => {}
        }
        let tip = worktree.base_tip()?;
        ensure!(
            worktree.contains(&tip, &landed)?,
            "{base} no longer has {short}, as which it landed, so nothing was changed"
        );
        let (to, purpose) = if tip == landed && !is_elsewhere(worktree, &before, &landed)? {
            (before.clone(), Purpose::Rewind)
        } else if let Some(revert) = Revert::of(worktree, &before, &landed, &tip)? {
            let commit = commit(&revert)?;
            worktree.keep_commit("commits", &commit)?;
            (commit, Purpose::Revert)
        } else {
            (tip.clone(), Purpose::Revert)
        };
        advance::advance_for(purpose, worktree, &mut journal, &tip, &to)?;
    }
}

/// Whether another branch, a tag or a discarded session has some of the landing, and would bring
/// it back to a rewound base.
fn is_elsewhere(worktree: &Worktree, before: &CommitId, landed: &CommitId) -> Result<bool> {
    let range = format!("{before}..{landed}");
    let commits = worktree.shared_git().args(["rev-list", "--first-parent", &range]).text()?;
    let first = commits.lines().last().unwrap_or(landed.as_str());
    let query = ["for-each-ref", "--format=%(refname)", "--contains", first];
    let kinds = ["refs/heads", "refs/remotes", "refs/tags", "refs/spinney"];
    let holders = worktree.shared_git().args(query).args(kinds).text()?;
    let own = [&worktree.base, &worktree.branch].map(|name| format!("refs/heads/{name}"));
    let kept = worktree.ref_prefix();
    Ok(holders.lines().any(|name| !own.iter().any(|own| own == name) && !name.starts_with(&kept)))
}

/// A commit that is yet to be made: the base's tip without the landed changes.
pub struct Revert {
    pub snapshot: Snapshot,
    message: String,
}

impl Revert {
    /// `None` if `tip` has none of the changes left.
    fn of(
        worktree: &Worktree,
        before: &CommitId,
        landed: &CommitId,
        tip: &CommitId,
    ) -> Result<Option<Self>> {
        let git = worktree.shared_git().env("GIT_ATTR_SOURCE", tip);
        let (tree, conflicts) = git.merge_tree([tip, before], Some(landed))?;
        ensure!(
            conflicts.is_empty(),
            "a revert conflicts with later commits on {} in {}. Nothing was changed; \
             use `git revert` to resolve that by hand",
            worktree.base,
            text::listed(&conflicts)
        );
        let base_tree = worktree.tree_of(tip)?;
        if tree == base_tree {
            return Ok(None);
        }
        let log = ["log", "-1", "--no-show-signature", "--format=%s"];
        let subject = worktree.shared_git().args(log).arg(landed).text()?;
        let message = format!("revert: {subject}\n\nThis reverts {before}..{landed}.");
        Ok(Some(Self { snapshot: Snapshot { tree, merge_base: tip.clone(), base_tree }, message }))
    }

    /// Commits it as the user would, with their hooks and signature, in a clean `checkout` of its tree.
    pub fn commit(&self, checkout: &Worktree, cancel: &Cancel) -> Result<CommitId> {
        let Snapshot { tree, merge_base, .. } = &self.snapshot;
        checkout.set_head(&Head {
            branch: None,
            commit: merge_base.clone(),
            merging: Vec::new(),
        })?;
        let args = ["commit", "--quiet", "--cleanup=whitespace", "--message", &self.message];
        hooked::run(&checkout.path, &checkout.env, &Marker::unique(), &args, cancel)?;
        let commit = checkout.head()?.commit;
        let diff = ["diff", "--name-only", "-z", "--ignore-submodules", tree.as_str(), "--"];
        let changed = checkout.plumbing().args(diff).bytes()?;
        let changed: Vec<_> = records(&changed).map(String::from_utf8_lossy).collect();
        ensure!(
            changed.is_empty(),
            "a hook changed {} in the revert; use `git revert` by hand",
            text::listed(&changed)
        );
        ensure!(
            checkout.parents_of(&commit)? == std::slice::from_ref(merge_base)
                && checkout.tree_of(&commit)? == *tree,
            "a hook changed the revert; use `git revert` by hand"
        );
        Ok(commit)
    }
}

/// Makes the changes of an undone landing show again in its restored worktree. Does nothing for
/// any other session.
pub fn reopen(worktree: &Worktree) -> Result<()> {
    let file = start_file(worktree);
    let Some(before) = files::read_text(&file, 1 << 10)?.map(CommitId::new) else { return Ok(()) };
    let _turn = worktree.exclusive()?;
    // After a revert the base may still have the session's own commits, which then count as landed.
    if worktree.merge_base(&worktree.base_tip()?, &worktree.head()?)? != before {
        let staged = worktree.stage()?;
        staged.save("checkpoints")?;
        let is_own = |branch: &String| worktree.made_branch() && *branch == worktree.branch;
        let branch = staged.head.branch.clone().filter(is_own);
        worktree.set_head(&Head { branch, commit: before, merging: Vec::new() })?;
    }
    Journal::default().save(worktree)?;
    disk::delete(&file)
}

/// Holds the commit that the landing was made on. It outlasts the journal, which a restore clears.
fn start_file(worktree: &Worktree) -> PathBuf {
    worktree.project.session_dir(worktree.id).join("landed-on")
}
