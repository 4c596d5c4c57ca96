//! Files that a gate sees, and that a `.gitignore` which is itself ignored keeps out of the checked
//! tree. No diff shows either.

use std::path::Path;

use anyhow::Result;

use crate::session::view::{Flag, FlagKind};
use crate::worktree::Worktree;
use crate::worktree::plumbing::{as_path, records};

/// Many tools ignore their own output in this way. One of these in a folder gives that away.
const TOOLS_MARKS: [&str; 4] = ["CACHEDIR.TAG", "pyvenv.cfg", "meson-info", "status.json"];

pub fn flags(worktree: &Worktree) -> Result<Vec<Flag>> {
    // `matching` lists an ignored folder without entering it.
    let status = ["--no-literal-pathspecs", "status", "--porcelain", "-z", "--ignored=matching"];
    let options =
        ["-uall", "--no-renames", "--ignore-submodules=all", "--", ":(glob)**/.gitignore"];
    let listing = worktree.plumbing().args(status).args(options).bytes()?;
    let ignored = records(&listing).filter_map(|entry| entry.strip_prefix(b"!! ")).map(as_path);
    let flag = |path: &Path| Flag {
        kind: FlagKind::Protected,
        path: path.to_string_lossy().into(),
        why: "ignores itself, so gates may have seen files that will not land".into(),
    };
    Ok(ignored.filter(|path| is_sessions_own(worktree, path)).map(flag).collect())
}

fn is_sessions_own(worktree: &Worktree, path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    let is_tools = folder.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
        || TOOLS_MARKS.iter().any(|mark| worktree.path.join(folder).join(mark).exists());
    path.ends_with(".gitignore") && !is_tools && !worktree.project.main.join(path).exists()
}
