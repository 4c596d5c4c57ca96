//! Keeps a session's git away from what worktrees share: branches, the stash, the config and hooks.
//!
//! Git has no hook that protects them. [`shim`] stands in for `git` on a session's `PATH`, and
//! [`changes`] finds what a program that did not go through it has done.

pub mod changes;
mod hook_files;
pub mod shim;

use std::path::{Path, PathBuf};

use crate::process::{Env, vars};
use crate::worktree::Worktree;

/// Sets the variables that tell the shim what belongs to the session in `worktree`.
pub fn set_variables(worktree: &Worktree, env: &mut Env) {
    env.set(vars::BRANCH, &worktree.branch);
    env.set(vars::BASE, &worktree.base);
    env.set(vars::STASH, worktree.ref_prefix() + "stash");
    let global = global_files(|name| env.get(name).map(Into::into)).pop();
    env.set(vars::GIT_GLOBAL, global.unwrap_or_default());
}

/// The files of `git config --global`, in the order in which git reads them.
fn global_files(variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    if let Some(named) = variable("GIT_CONFIG_GLOBAL") {
        return vec![named];
    }
    let at_home = |name| Some(variable("HOME")?.join(name));
    let folder = variable("XDG_CONFIG_HOME").filter(|it| it != Path::new(""));
    let folder = folder.or_else(|| at_home(".config"));
    folder.map(|it| it.join("git/config")).into_iter().chain(at_home(".gitconfig")).collect()
}
