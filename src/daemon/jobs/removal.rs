//! The job that ends a session: runs `on_remove`, saves its work and takes its worktree away.

use std::path::PathBuf;

use anyhow::Result;

use super::JobRunner;
use crate::daemon::requests::shell;
use crate::session::outcome::{JobError, Removed};
use crate::worktree::deps::layout::is_bookkeeping;
use crate::worktree::kept;
use crate::worktree::moved;
use crate::worktree::record;
use crate::worktree::remove;
use crate::worktree::{TurnStart, Worktree, harness_edits, main_edits};
use crate::{landing, lock, text};

impl JobRunner<'_> {
    pub(super) fn remove(&self) -> Result<Removed> {
        shell::end(&self.worktree.project, self.spec.id)?;
        if !self.spec.is_adopted() && self.worktree.path.exists() && record::is_ours(self.worktree)
        {
            // `on_remove` must not run for a worktree that stays.
            self.worktree.clear_own_locks()?;
        }
        let mut notes = landing::notes(self.worktree).unwrap_or_default();
        notes.extend(landing::displaced(self.worktree));
        notes.extend(crate::checkpoint::dropped::note(self.worktree, self.spec.name.as_str()));

        if self.dir().created_mark().exists() {
            let cleaned = self.run_on_remove();
            if cleaned.is_err() && self.cancel.is_cancelled() {
                return Err(JobError::Cancelled.into());
            }
            notes.extend(cleaned.err().map(|error| format!("{error:#}")));
            std::fs::remove_file(self.dir().created_mark())?;
        }
        let git_changes = crate::guard::changes::end(self.worktree);
        notes.extend(git_changes.unwrap_or_else(|error| Some(format!("{error:#}"))));
        notes.extend(self.settle_outside_edits());
        if self.spec.is_adopted() {
            notes.push(format!(
                "{} was adopted, so it is still there",
                self.worktree.path.display()
            ));
        } else {
            let landed = landing::landed_files(self.worktree).ok().flatten();
            remove::remove(self.worktree)?;
            let mut edits = remove::kept_edits(self.worktree)?;
            edits.retain(|path| !is_bookkeeping(path));
            let edits: Vec<_> =
                edits.iter().map(|path| text::one_line(&path.to_string_lossy())).collect();
            notes.extend((!edits.is_empty()).then(|| {
                format!("Kept the edits in dependency folders: {}", text::listed(&edits))
            }));
            if let Some(tree) = landed {
                notes.extend(kept::keep_unlanded(self.worktree, tree)?);
            }
            let left = |to: PathBuf| {
                format!("The worktree was moved to {}, and is still there", to.display())
            };
            notes.extend(moved::moved_to(self.worktree).map(left));
        }
        lock::ports::release(&self.worktree.project, self.spec.id)?;
        Ok(Removed::Gone { notes })
    }

    fn run_on_remove(&self) -> Result<()> {
        let Some(command) = &self.config().worktree.on_remove else { return Ok(()) };
        let Worktree { path, project, .. } = self.worktree;
        let path = if path.is_dir() { path } else { &project.main };
        let place = Worktree { path: path.clone(), ..self.worktree.clone() };
        self.workspace.run_step("on_remove", command, &place, self.task(self.dir().root()))
    }

    /// Returns notes. The worktree must still be there, since its links tell whose edits they were.
    fn settle_outside_edits(&self) -> Vec<String> {
        let worktree = self.worktree;
        let harness = match self.has_landed {
            true => harness_edits::accept(worktree).map(|()| Vec::new()),
            false => harness_edits::take_back(worktree),
        };
        let mut notes = harness
            .unwrap_or_else(|why| vec![format!("Its edits of the harness, if any, stay: {why:#}")]);
        notes.extend(main_edits::note(worktree).unwrap_or_default());
        TurnStart::of(&worktree.project, worktree.id).clear();
        notes
    }
}
