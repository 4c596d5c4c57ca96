//! Takes in a worktree that the user made. spinney adds nothing to it and never removes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::git::{self, Checkout};
use crate::project::Project;

/// The linked worktree at `path`, with the short name of its branch.
pub fn adoptable(project: &Project, path: &Path) -> Result<(std::path::PathBuf, String)> {
    let shown = path.display();
    let path = path.canonicalize().with_context(|| format!("cannot open {shown}"))?;
    ensure!(
        path != project.main,
        "{shown} is the main checkout; `spinney new --with-changes` copies its edits"
    );
    let is_it = |checkout: &Checkout| checkout.path.canonicalize().is_ok_and(|other| other == path);
    let checkout = git::checkouts(&project.git_dir)?.into_iter().find(is_it);
    let checkout = checkout.with_context(|| {
        format!("{shown} is not a worktree of this repository; see `git worktree list`")
    })?;
    let branch = checkout
        .branch
        .with_context(|| format!("{shown} is on no branch; run `git switch -c NAME` in it"))?;
    Ok((path, branch.trim_start_matches("refs/heads/").to_owned()))
}
