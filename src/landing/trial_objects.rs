//! A temporary store for the objects of trial merges, so that none of them enters the repository.

use std::path::PathBuf;

use anyhow::Result;
use git2::{Repository, RepositoryInitOptions};
use tempfile::TempDir;

use crate::files;
use crate::git::{CommitId, Git, TreeId};
use crate::project::Project;
use crate::worktree::Worktree;

const MOST_BYTES: u64 = 32 << 20;

pub struct TrialObjects {
    /// A bare repository that also reads the objects of the real one.
    repository: Repository,
    dir: TempDir,
}

/// Removes what a daemon that crashed has left.
pub fn clear(project: &Project) {
    let _ = std::fs::remove_dir_all(folder(project));
}

fn folder(project: &Project) -> PathBuf {
    project.state.join("trials")
}

impl TrialObjects {
    pub fn new(worktree: &Worktree) -> Result<Self> {
        let project = &worktree.project;
        files::create_private_dir(&folder(project))?;
        let dir = tempfile::tempdir_in(folder(project))?;
        let real = project.git_dir.join("objects");
        let alternates = dir.path().join("objects/info/alternates");
        files::write_atomic(&alternates, real.as_os_str().as_encoded_bytes())?;
        let mut options = RepositoryInitOptions::new();
        options.bare(true).external_template(false);
        options.object_format(worktree.repo().objects()?.object_format());
        Ok(Self { repository: Repository::init_opts(dir.path(), &options)?, dir })
    }

    /// The repository's git, writing its objects here.
    pub fn git(&self, worktree: &Worktree) -> Git {
        let git = worktree.repo().git_in(&worktree.project.git_dir);
        git.env("GIT_OBJECT_DIRECTORY", self.dir.path().join("objects"))
    }

    pub fn commit(&self, tree: &TreeId, parent: &CommitId) -> Result<CommitId> {
        crate::repo::scratch_commit(&self.repository, tree, &[parent], "Try a merge")
    }

    pub fn is_full(&self) -> bool {
        let files = ignore::WalkBuilder::new(self.dir.path()).standard_filters(false).build();
        let sizes = files.flatten().filter_map(|it| it.metadata().ok());
        sizes.map(|it| it.len().next_multiple_of(4096)).sum::<u64>() > MOST_BYTES
    }
}
