//! What follows a landing: the `on_land` command, and notes for the user.

use anyhow::Result;

use super::{Journal, advance};
use crate::worktree::Worktree;

/// Calls `on_land` if the main checkout has the base, at most once however often this is called.
/// Its failure becomes one of the [`notes`].
pub fn follow_up(worktree: &Worktree, on_land: impl FnOnce() -> Result<()>) -> Result<()> {
    let turn = worktree.exclusive()?;
    let mut journal = Journal::recover(worktree)?;
    if journal.landed.is_none() || std::mem::replace(&mut journal.followed_up, true) {
        return Ok(());
    }
    if advance::base_checkout(worktree)?.as_ref() != Some(&worktree.project.main) {
        let base = &worktree.base;
        journal.notes.push(format!("`on_land` did not run: the main checkout is not on {base}"));
        return journal.save(worktree);
    }
    // Stays only if we die meanwhile.
    journal.notes.push("It has landed, but `on_land` was interrupted; run it yourself".into());
    journal.save(worktree)?;
    drop(turn);
    let ran = on_land();
    let _turn = worktree.exclusive()?;
    journal.notes.pop();
    journal.notes.extend(ran.err().map(|why| format!("It has landed, but {why:#}")));
    journal.save(worktree)
}

/// What the user should know of how the session landed, if it has.
pub fn notes(worktree: &Worktree) -> Result<Vec<String>> {
    let journal: Journal = Journal::read(worktree)?;
    Ok(journal.landed.map(|_| journal.notes).unwrap_or_default())
}

/// Says where ignored files went that were in the way of a merge of the base, if any were.
pub fn displaced(worktree: &Worktree) -> Option<String> {
    let (folder, base) = (worktree.dir().displaced(), &worktree.base);
    let note = format!("Ignored files in the way of those on {base} went to {}", folder.display());
    folder.exists().then_some(note)
}
