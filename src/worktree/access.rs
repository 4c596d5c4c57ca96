//! Keeps out of a worktree whoever cannot get into the main checkout.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const ENTER: u32 = 0o111;

/// Takes permissions from the folder `worktree`, and never gives any.
pub fn restrict(worktree: &Path, main: &Path) -> io::Result<()> {
    let (own, real) = (worktree.metadata()?, worktree.canonicalize()?);
    let mut mode = own.mode();
    // A folder above both keeps people out of both.
    for folder in main.ancestors().take_while(|folder| !real.starts_with(folder)) {
        let found = folder.metadata()?;
        let others = found.mode() & OTHERS;
        let group = if found.gid() == own.gid() { found.mode() & GROUP } else { others << 3 };
        for (class, allowed) in [(GROUP, group), (OTHERS, others)] {
            if allowed & ENTER == 0 {
                mode &= !class;
            } else if folder == main {
                mode &= !class | allowed;
            }
        }
    }
    if mode == own.mode() {
        return Ok(());
    }
    fs::set_permissions(worktree, Permissions::from_mode(mode))
}
