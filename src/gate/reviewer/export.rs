//! The folder that a reviewer works in: the checked tree as plain files, with nothing that is
//! ignored, no `.env` file, and the base's agent settings in place of the author's.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::secrets;
use crate::files;
use crate::git::TreeId;
use crate::git::listing::{as_path, records};
use crate::project::Exclusive;
use crate::session::changes::Snapshot;
use crate::worktree::Worktree;

/// Files and folders, at any depth, that instruct an agent or hide files from its searches.
const HARNESS: &str = ".agents .claude .codex .cursor .gemini .opencode .mcp.json .ignore .rgignore
    AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md GEMINI.md opencode.json opencode.jsonc";

/// The exported files. The folder is removed when this is dropped.
pub struct Export {
    root: PathBuf,
    _turn: File,
}

impl Export {
    pub fn of(worktree: &Worktree, snapshot: &Snapshot) -> Result<Self> {
        // One place per session, so that the next review clears what a crash left.
        let root = worktree.dir().reviewer_copy();
        let export = Self { root, _turn: worktree.dir().lock(Exclusive::Review)? };
        files::unless_missing(fs::remove_dir_all(&export.root))?;
        files::create_private_dir(&export.path())?;
        let git = |index| worktree.git_on_index(&export.root.join(index), &snapshot.from);

        let mut wanted = entries(worktree, &snapshot.base_tree, is_harness)?;
        wanted.extend(entries(worktree, &snapshot.tree, |path| !is_harness(path))?);
        git("wanted").args(["update-index", "-z", "--index-info"]).input(wanted).run()?;
        let tree = git("wanted").args(["write-tree", "--missing-ok"]).text()?;
        // A link could lead back to an ignored file, so it becomes a file that holds its target.
        let plain = git("written").args(["-c", "core.symlinks=false", "--work-tree"]);
        let plain = plain.arg(export.path()).env("GIT_LFS_SKIP_SMUDGE", "1");
        plain.args(["read-tree", "--reset", "-u", &tree]).run()?;
        Ok(export)
    }

    pub fn path(&self) -> PathBuf {
        self.root.join("files")
    }

    /// Where git must stop looking for a repository.
    pub fn ceiling(&self) -> &Path {
        &self.root
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.root) {
            tracing::warn!("cannot remove {}: {error}", self.root.display());
        }
    }
}

/// The entries of `tree` that `keep` accepts, in the form that `update-index --index-info` reads.
fn entries(worktree: &Worktree, tree: &TreeId, keep: impl Fn(&Path) -> bool) -> Result<Vec<u8>> {
    let listing = worktree.git().args(["ls-tree", "-r", "-z"]).arg(tree).bytes()?;
    let is_kept = |entry: &&[u8]| {
        let path = entry.splitn(2, |byte| *byte == b'\t').nth(1).map(as_path);
        path.is_some_and(|path| keep(path) && !secrets::is_env_file(path))
    };
    Ok(records(&listing)
        .filter(is_kept)
        .flat_map(|entry| entry.iter().chain(b"\0"))
        .copied()
        .collect())
}

fn is_harness(path: &Path) -> bool {
    let names = HARNESS.split_ascii_whitespace();
    path.iter().any(|part| names.clone().any(|name| part.eq_ignore_ascii_case(name)))
}
