//! Reads refs that are files of their own, which takes no process.
//!
//! Such a file overrides `packed-refs`, and a reftable repository has none. Every answer is thus
//! either what git would say, or `None`: ask git.

use std::fs;
use std::path::Path;

use super::CommitId;

/// Where the branch or remote-tracking branch with the full name `name` is.
pub fn tip(git_dir: &Path, name: &str) -> Option<CommitId> {
    let is_branch = ["refs/heads/", "refs/remotes/"].iter().any(|kind| name.starts_with(kind));
    // Of the names that git refuses, these could still lead to a file with an id in it.
    let is_plain = !name.contains("/.") && !name.contains("//") && !name.ends_with(".lock");
    let id = (is_branch && is_plain).then(|| first_line(&git_dir.join(name)))??;
    let is_id = matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| CommitId::new(id))
}

/// Whether the ref `name` is known to be at `commit`.
pub fn has(git_dir: &Path, name: &str, commit: &CommitId) -> bool {
    first_line(&git_dir.join(name)).as_deref() == Some(commit.as_str())
}

/// The branch of the worktree whose own git folder is `admin`.
pub fn branch_of(admin: &Path) -> Option<String> {
    let head = first_line(&admin.join("HEAD"))?;
    // A reftable repository has `.invalid` here.
    head.strip_prefix("ref: refs/heads/").filter(|name| !name.starts_with('.')).map(Into::into)
}

fn first_line(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok()?.lines().next().map(Into::into)
}
