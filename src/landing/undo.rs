//! Takes a landing back, by moving the base back or by a revert, and readies the session to land
//! again.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::advance::{self, Purpose};
use super::{Journal, hooked};
use crate::git::{CommitId, TreeId};
use crate::process::Cancel;
use crate::process::tree::Marker;
use crate::worktree::plumbing::{Head, records};
use crate::worktree::{Worktree, disk};
use crate::{files, text};

/// Removes the landed changes from the base and says how. A second call only says it again.
pub fn undo(worktree: &Worktree) -> Result<String> {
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
            advance::contains(worktree, &tip, &landed)?,
            "{base} no longer has {short}, as which it landed, so nothing was changed"
        );
        let (to, purpose) = if tip == landed && !is_elsewhere(worktree, &before, &landed)? {
            (before.clone(), Purpose::Rewind)
        } else {
            (revert(worktree, &before, &landed, &tip)?, Purpose::Revert)
        };
        advance::advance_for(purpose, worktree, &mut journal, &tip, &to)?;
    }
}

/// Whether another branch has some of the landing, and would bring it back to a rewound base.
fn is_elsewhere(worktree: &Worktree, before: &CommitId, landed: &CommitId) -> Result<bool> {
    let range = format!("{before}..{landed}");
    let commits = worktree.shared_git().args(["rev-list", "--first-parent", &range]).text()?;
    let first = commits.lines().last().unwrap_or(landed.as_str());
    let query = ["for-each-ref", "--format=%(refname)", "--contains", first];
    let holders = worktree.shared_git().args(query).args(["refs/heads", "refs/remotes"]).text()?;
    let own = [&worktree.base, &worktree.branch].map(|name| format!("refs/heads/{name}"));
    Ok(holders.lines().any(|name| !own.iter().any(|own| own == name)))
}

/// The user's commit on `tip` without the landed changes, or `tip` if it has none of them left.
fn revert(
    worktree: &Worktree,
    before: &CommitId,
    landed: &CommitId,
    tip: &CommitId,
) -> Result<CommitId> {
    let git = worktree.shared_git().env("GIT_ATTR_SOURCE", tip);
    let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
    let output = git.args(merge).arg("--merge-base").args([landed, tip, before]).output()?;
    let mut answer = records(&output.stdout).map(|it| String::from_utf8_lossy(it).into_owned());
    let tree = match (output.status.code(), answer.next()) {
        (Some(0), Some(tree)) => TreeId::new(tree),
        (Some(1), Some(_)) => bail!(
            "a revert conflicts with later commits on {} in {}. Nothing was changed; \
             use `git revert` to resolve that by hand",
            worktree.base,
            text::listed(&answer.collect::<Vec<_>>())
        ),
        _ => bail!("cannot revert it: {}", String::from_utf8_lossy(&output.stderr).trim()),
    };
    if tree == worktree.tree_of(tip)? {
        return Ok(tip.clone());
    }
    let log = ["log", "-1", "--no-show-signature", "--format=%s"];
    let subject = worktree.shared_git().args(log).arg(landed).text()?;
    let message = format!("revert: {subject}\n\nThis reverts {before}..{landed}.");
    let mut args = vec!["commit-tree", "-p", tip.as_str(), "-m", &message, tree.as_str()];
    // `commit-tree` does not read this setting.
    let signs = worktree.shared_git().args(["config", "--type=bool", "commit.gpgSign"]);
    if signs.optional()?.as_deref() == Some("true") {
        args.insert(1, "-S");
    }
    let (main, marker) = (&worktree.project.main, Marker::unique());
    let said = hooked::output(main, &worktree.env, &marker, &args, &Cancel::default())?;
    let commit = CommitId::new(said.lines().last().unwrap_or_default());
    worktree.keep_commit("commits", &commit)?;
    Ok(commit)
}

/// Makes the changes of an undone landing show again in its restored worktree. Does nothing for
/// any other session.
pub fn reopen(worktree: &Worktree) -> Result<()> {
    let file = start_file(worktree);
    let Some(before) = files::read_text(&file, 1 << 10)?.map(CommitId::new) else { return Ok(()) };
    let _turn = worktree.exclusive()?;
    let staged = worktree.stage()?;
    // After a revert the base may still have the session's own commits, which then count as landed.
    if staged.snapshot.merge_base != before {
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
