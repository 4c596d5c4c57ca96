//! The tracked files of a folder that is used again and again, with an index that only we write.
//!
//! Its git folder names the shared one as a linked worktree's does, but is not among the
//! repository's own records. So it is in no `git worktree list`, and a crash leaves nothing there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;

use super::Workspace;
use super::git_settings::GitSettings;
use crate::files::unless_missing;
use crate::git::listing::{path_list, paths_in, records};
use crate::git::{CommitId, Git, TreeId};
use crate::repo::{
    oid,
    tree::{Entry, updates_in},
};
use crate::worktree::checkout::IN_PARALLEL;
use crate::worktree::snapshot::spelling::OnDisk;
use crate::worktree::tracked::Tracked;
use crate::worktree::{git_crypt, paths};

pub struct Sources<'a> {
    pub workspace: &'a Workspace,
    pub files: &'a Path,
    pub git_dir: PathBuf,
    pub index: PathBuf,
}

impl Sources<'_> {
    fn git(&self) -> Git {
        let git = self.workspace.repo().git_in(self.files).env("GIT_DIR", &self.git_dir);
        git.env("GIT_WORK_TREE", self.files).env("GIT_INDEX_FILE", &self.index).args(IN_PARALLEL)
    }

    /// Makes the git folder anew, so that nothing is left of what the last user did in it.
    pub fn start_at(&self, head: &CommitId, settings: &GitSettings) -> Result<()> {
        let (shared, link) = (&self.workspace.project.git_dir, self.files.join(".git"));
        for old in [&self.git_dir, &link, &self.index.with_added_extension("lock")] {
            paths::remove_all(old)?;
        }
        fs::create_dir(&self.git_dir)?;
        fs::write(self.git_dir.join("commondir"), format!("{}\n", shared.display()))?;
        fs::write(self.git_dir.join("gitdir"), format!("{}\n", link.display()))?;
        fs::write(self.git_dir.join("HEAD"), format!("{head}\n"))?;
        fs::write(link, format!("gitdir: {}\n", self.git_dir.display()))?;
        settings.copy_to(&self.git_dir)?;
        git_crypt::link_keys(shared, &self.git_dir)?;
        if shared.join("reftable").is_dir() {
            fs::create_dir(self.git_dir.join("reftable"))?;
            self.git().args(["update-ref", "--no-deref", "HEAD"]).arg(head).run()?;
        }
        Ok(())
    }

    /// Writes only what differs, and looks at no other file.
    pub fn switch(&self, from: &TreeId, to: &TreeId) -> Result<()> {
        self.git()
            .args(["read-tree", "-m", "-u"])
            .args([from, to])
            .run()
            .or_else(|_| self.write(to))
    }

    /// Writes every file that is missing or differs from `tree`.
    pub fn write(&self, tree: &TreeId) -> Result<()> {
        self.git().args(["read-tree", "--reset", "-u"]).arg(tree).run()
    }

    /// Takes back every edit to a tracked file. The others keep their times, so builds stay warm.
    pub fn reset(&self, tree: &TreeId) -> Result<()> {
        unless_missing(fs::remove_file(self.index.with_added_extension("lock")))?;
        match self.git().args(["update-index", "--refresh"]).output()?.status.success() {
            true => Ok(()),
            false => self.write(tree),
        }
    }

    /// Spares git from reading again the files that were as new as the index when it was written.
    pub fn settle(&self) -> Result<()> {
        self.git().args(["update-index", "-q", "--refresh", "--force-write-index"]).run()
    }

    /// Gives the commands that run here an index of their own. Git replaces an index and never
    /// edits it, so a link is as good as a copy.
    pub fn link_index(&self) -> Result<()> {
        let lent = self.git_dir.join("index");
        unless_missing(fs::remove_file(&lent))?;
        Ok(fs::hard_link(&self.index, &lent).or_else(|_| fs::copy(&self.index, &lent).map(drop))?)
    }

    /// Enters `paths` in the index as they are on disk, and returns its tree.
    pub fn stage(&self, paths: &[PathBuf]) -> Result<TreeId> {
        self.git()
            .args(["update-index", "--remove", "-z", "--stdin"])
            .input(path_list(paths))
            .run()?;
        Ok(TreeId::new(self.git().arg("write-tree").text()?))
    }

    pub fn tracked(&self) -> Result<Tracked> {
        Tracked::by(self.git())
    }

    /// Everything that is not tracked, ignored or not. A folder stands for all that is in it.
    pub fn untracked(&self) -> Result<Vec<PathBuf>> {
        let listing = self.git().args(["ls-files", "-z", "--others", "--directory"]).bytes()?;
        Ok(paths_in(&listing).map(PathBuf::from).collect())
    }

    /// The tracked files that have been changed, and the patch that does the same.
    pub fn edits(&self, tree: &TreeId) -> Result<(Vec<PathBuf>, Vec<u8>)> {
        let diff = || self.git().args(["diff-files", "--ignore-submodules", "--no-renames"]);
        let suspects = diff().arg("-z").bytes()?;
        if records(&suspects).next().is_none() {
            return Ok(Default::default());
        }
        self.git().args(["update-index", "-q", "--refresh"]).output()?;
        let repo = self.workspace.repo().objects()?;
        let tree = repo.find_tree(oid(tree.as_str())?)?;
        // A file that was committed against its own attributes always seems changed to git.
        let is_as_stored = |path: &Path, entry: &Option<Entry>| {
            let stored = Entry::at(&tree, path)?;
            let has_mode = (*entry)?.mode == stored.mode;
            let content = fs::read(self.files.join(path)).ok()?;
            Some(has_mode && repo.find_blob(stored.id).ok()?.content() == content)
        };
        let mut edited = updates_in(&diff().arg("-z").bytes()?)?;
        edited.retain(|path, entry| is_as_stored(path, entry) != Some(true));
        // Of two names that the disk takes for one, only one can have its content.
        let mut on_disk = OnDisk::new(self.files);
        edited.retain(|path, _| {
            let found = on_disk.path(path);
            found == *path || tree.get_path(&found).is_err()
        });
        let edited: Vec<_> = edited.into_keys().collect();
        let mut patch = Vec::new();
        for paths in edited.chunks(500) {
            patch.extend(diff().args(["--patch", "--binary", "--"]).args(paths).bytes()?);
        }
        Ok((edited, patch))
    }

    /// Deletes all that is neither in `tracked` nor `is_kept`, the content of submodules included.
    pub fn sweep(&self, tracked: &Tracked, is_kept: &(dyn Fn(&Path) -> bool + Sync)) -> Result<()> {
        self.sweep_folder(Path::new(""), tracked, is_kept)
    }

    fn sweep_folder(
        &self,
        folder: &Path,
        tracked: &Tracked,
        is_kept: &(dyn Fn(&Path) -> bool + Sync),
    ) -> Result<()> {
        let full = self.files.join(folder);
        let mode = full.metadata()?.permissions().mode();
        if mode & 0o700 != 0o700 {
            fs::set_permissions(&full, fs::Permissions::from_mode(mode | 0o700))?;
        }
        let entries = fs::read_dir(&full)?.collect::<Result<Vec<_>, _>>()?;
        entries.par_iter().with_min_len(16).try_for_each(|entry| {
            let (path, is_dir) = (folder.join(entry.file_name()), entry.file_type()?.is_dir());
            if (!is_dir && tracked.has(&path)) || is_kept(&path) {
                return Ok(());
            }
            if !is_dir {
                return Ok(fs::remove_file(entry.path())?);
            }
            self.sweep_folder(&path, tracked, is_kept)?;
            if !tracked.has(&path) && !tracked.has_below(&path) {
                // This fails for one that still holds something kept.
                let _ = fs::remove_dir(entry.path());
            }
            Ok(())
        })
    }
}
