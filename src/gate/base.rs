//! What is known of a gate on a base tree. All of a project's sessions share it.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;

use crate::git::TreeId;
use crate::process::Cancel;
use crate::project::Project;
use crate::workspace::wait_for_lock;
use crate::{files, text};

const RESULTS_KEPT: usize = 200;

pub struct BaseResult {
    dir: PathBuf,
}

impl BaseResult {
    pub fn of(project: &Project, definition: &str, tree: &TreeId) -> Self {
        let key = text::fingerprint(format!("{definition} {}", tree.as_str()));
        Self { dir: project.state.join("base").join(key) }
    }

    /// Whether the gate fails there, if that is known.
    pub fn fails(&self) -> Option<bool> {
        fs::read_to_string(self.dir.join("fails")).ok()?.parse().ok()
    }

    /// Deletes the result, for when the failure may have been the machine's, such as a database
    /// that was down.
    pub fn forget(&self) -> Result<()> {
        Ok(files::unless_missing(fs::remove_file(self.dir.join("fails"))).map(drop)?)
    }

    pub fn keep(&self, fails: bool) -> Result<()> {
        files::write_atomic(&self.dir.join("fails"), fails.to_string())?;
        let mut all: Vec<_> = fs::read_dir(self.dir.with_file_name(""))?.flatten().collect();
        all.sort_by_cached_key(|result| result.metadata().and_then(|it| it.modified()).ok());
        for old in all.iter().rev().skip(RESULTS_KEPT) {
            files::unless_missing(fs::remove_dir_all(old.path()))?;
        }
        Ok(())
    }

    /// Where the run keeps its evidence.
    pub fn run_dir(&self) -> PathBuf {
        self.dir.join("run")
    }

    /// Waits until no other session is running the gate on this base. `None` if it was cancelled.
    pub fn take_turn(&self, cancel: &Cancel) -> Result<Option<File>> {
        files::create_private_dir(&self.dir)?;
        wait_for_lock(&self.dir.join("lock"), cancel)
    }
}
