//! A worktree on no branch that holds nobody's work, and so is removed without being saved.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::record::{Record, holds, own_git_dir};
use super::{Worktree, create, paths};
use crate::files;
use crate::git::{CommitId, Git};

/// Written before the folder is made. The token stays the reason for git's lock on the worktree.
#[derive(Serialize, Deserialize)]
struct Scratch {
    token: String,
    path: PathBuf,
}

impl Record for Scratch {
    const FILE: &str = "scratch.json";
}

impl Worktree {
    /// The id under which this session's scratch worktree has its ports and records.
    pub fn scratch_id(&self) -> u64 {
        u64::MAX - self.id
    }

    /// To hold while this session's scratch worktree is used or cleared.
    pub fn take_scratch_turn(&self) -> Result<File> {
        self.wait_for_turn("scratch.lock")
    }

    pub fn create_scratch(&self, commit: &CommitId) -> Result<()> {
        ensure!(!paths::exists(&self.path), "{} already exists", self.path.display());
        let token = uuid::Uuid::new_v4().to_string();
        self.remember(&Scratch { token: token.clone(), path: self.path.clone() })?;
        let turn = self.take_turn()?;
        create::make_root(&self.project, paths::parent(&self.path))?;
        let add = Git::with_env(&self.project.main, &self.env).args(["worktree", "add", "--quiet"]);
        let add = add.args(["--detach", "--no-checkout", "--lock", "--reason", &token, "--"]);
        add.arg(&self.path).arg(commit).run()?;
        drop(turn);
        self.check_out(&token)
    }

    /// Removes whatever [`Self::create_scratch`] got to make, and its records.
    pub fn remove_scratch(&self) -> Result<()> {
        if let Some(Scratch { token, path }) = self.recall()? {
            let made = Self { path, ..self.clone() };
            if own_git_dir(&made.path).is_some_and(|dir| holds(&dir.join("locked"), &token)) {
                made.empty_unfinished()?;
            }
            // One with anything else in it stays.
            let _ = fs::remove_dir(&made.path);
            let _turn = self.take_turn()?;
            made.clear_unfinished(&token)?;
        }
        files::unless_missing(fs::remove_dir_all(self.project.session_dir(self.id)))?;
        Ok(())
    }
}
