//! Measures and deletes what is kept of a finished session: its refs and its folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::remove::{Removal, Step};
use super::{Worktree, disk};

impl Worktree {
    pub(crate) fn ref_prefix(&self) -> String {
        format!("refs/spinney/{}/", self.id)
    }

    /// The space that its files take, and the git objects that no branch or tag needs.
    pub fn kept_bytes(&self) -> u64 {
        let count = self.shared_git().args(["rev-list", "--objects", "--disk-usage"]);
        let count = count.arg(format!("--glob={}*", self.ref_prefix()));
        let objects = count.args(["--not", "--branches", "--remotes", "--tags"]).text();
        let mut bytes = objects.ok().and_then(|text| text.parse().ok()).unwrap_or(0);
        let mut pending = vec![self.project.session_dir(self.id)];
        while let Some(path) = pending.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            bytes += found.blocks() * 512;
            if found.is_dir() {
                pending.extend(entries(&path));
            }
        }
        bytes
    }

    /// Why what is kept must not be freed unasked, if there is a reason.
    pub fn reason_to_keep(&self) -> Option<String> {
        let removal = match self.recall::<Removal>() {
            Ok(removal) => removal?,
            Err(why) => return Some(format!("{why:#}")),
        };
        if removal.step != Step::Removed {
            return Some("its removal was cut short".into());
        }
        // The base may point at such a commit, and this is its only copy.
        let modules = self.kept_dir(&removal).join("git/modules");
        self.has_unpushed(&modules).then(|| "a submodule has unpushed commits".into())
    }

    /// Whether a repository at or below `dir` has commits that its remotes lack, or cannot tell.
    fn has_unpushed(&self, dir: &Path) -> bool {
        if !dir.join("HEAD").is_file() {
            return entries(dir).any(|below| self.has_unpushed(&below));
        }
        // The work tree that its config names is gone.
        let list = self.plumbing_in(dir).args(["--git-dir=.", "--work-tree=.", "rev-list", "-1"]);
        let unpushed = list.args(["HEAD", "--branches", "--not", "--remotes", "--"]).bytes();
        !unpushed.is_ok_and(|it| it.is_empty()) || self.has_unpushed(&dir.join("modules"))
    }

    /// Can be repeated. Git's next `gc` deletes the objects.
    pub fn free_kept(&self) -> Result<()> {
        let list = self.shared_git().args(["for-each-ref", "--format=delete %(refname)"]);
        let deletions = list.arg(self.ref_prefix()).bytes()?;
        self.shared_git().args(["update-ref", "--no-deref", "--stdin"]).input(deletions).run()?;
        disk::delete(&self.project.session_dir(self.id))
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
