//! Runs a session's `on_remove` and `on_create` again, which makes its database anew.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::environment::is_particular;
use super::{Provisioner, Task, Workspace, env_files};
use crate::worktree::Worktree;

pub struct Recreation {
    pub workspace: Workspace,
    pub worktree: Worktree,
}

impl Recreation {
    pub fn new(workspace: Workspace, worktree: Worktree) -> Result<Self> {
        ensure!(
            workspace.config.worktree.on_create.is_some(),
            "sessions have no database of their own. Set `on_create` and `on_remove` under \
             [worktree] in spinney.toml to commands that make and drop one"
        );
        // Without the mark, nothing would drop the database when the session ends.
        ensure!(worktree.dir().created_mark().exists(), "the session was given no database");
        Ok(Self { workspace, worktree })
    }

    /// Whether each of the commands names a variable that is this session's alone.
    pub fn names_session(&self) -> bool {
        let config = &self.workspace.config;
        let commands = config.worktree.on_create.iter().chain(&config.worktree.on_remove);
        commands.into_iter().all(|command| is_particular(command, config))
    }

    /// The `.env` files as the commands will find them, and without what `on_create` wrote.
    pub fn env_files(&self) -> Result<[BTreeMap<PathBuf, String>; 2]> {
        Ok([env_files::as_created(&self.worktree)?, env_files::without_created(&self.worktree)?])
    }

    /// Returns notes for the user.
    pub fn run(&self, task: Task) -> Result<Vec<String>> {
        let Self { workspace, worktree } = self;
        ensure!(!task.cancel.is_cancelled(), "it was cancelled");
        ensure!(worktree.path.is_dir(), "{} is no longer there", worktree.path.display());
        // The files may since have been replaced by ones that name somebody else's database.
        let put_back = env_files::put_back(worktree)?;
        let note =
            |file: &PathBuf| format!("put back what `on_create` wrote in {}", file.display());
        let mut notes: Vec<_> = put_back.iter().map(note).collect();
        let is_known = env_files::was_created(worktree)?;
        let mut removed = Ok(());
        match &workspace.config.worktree.on_remove {
            Some(command) if is_known || is_particular(command, &workspace.config) => {
                removed = workspace.run_step("on_remove", command, worktree, task);
            }
            Some(_) => notes.push(
                "`on_remove` did not run, since no `on_create` is known to have made a database"
                    .into(),
            ),
            None => {}
        }
        // `on_remove` also fails for a database that is missing, which is a reason to make one.
        let created = Provisioner { workspace, worktree, task }.run_on_create();
        match (removed, created) {
            (Err(removal), Err(creation)) => {
                Err(removal.context(format!("{creation}\nBefore that")))
            }
            (removed, created) => {
                created?;
                removed.context("`on_create` ran, but old data may be left").map(|()| notes)
            }
        }
    }
}
