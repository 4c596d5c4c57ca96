//! Runs the user's git hooks as they would run in the main checkout.
//!
//! In a linked worktree git gives them `GIT_DIR`. Their own git commands then reach the real
//! repository from any folder, and a `git init` in a test marks it bare.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::commit::settings_dir;
use super::hooked;
use crate::git::Git;
use crate::process::tree::Marker;
use crate::process::{Cancel, Scope};
use crate::worktree::Worktree;
use crate::worktree::kept::entries;

const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// Stands in for a hook of the same name.
const WRAPPER: &str = r#"#!/bin/sh
hook="$SPINNEY_HOOKS/${0##*/}"
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_CONFIG_PARAMETERS SPINNEY_HOOKS
exec "$hook" "$@"
"#;

/// Hooks that the config names may be in files that only a checkout has.
pub(super) fn may_run_on_commit(worktree: &Worktree) -> Result<bool> {
    let named = ["config", "--get-regexp", r"^(core\.hookspath$|hook\.)"];
    let hooks = worktree.project.git_dir.join("hooks");
    Ok(COMMIT_HOOKS.iter().any(|name| is_program(&hooks.join(name)))
        || Git::with_env(settings_dir(worktree), &worktree.env).args(named).optional()?.is_some())
}

pub(super) fn run_git(
    place: &Worktree,
    marker: &Marker,
    args: &[&str],
    cancel: &Cancel,
) -> Result<()> {
    let query = ["rev-parse", "--path-format=absolute", "--git-path", "hooks"];
    let hooks = PathBuf::from(Git::with_env(&place.path, &place.env).args(query).text()?);
    let wrappers = tempfile::tempdir_in(place.admin_dir()?)?;
    for hook in entries(&hooks).filter(|it| is_program(it) && it.extension().is_none()) {
        let wrapper = wrappers.path().join(hook.file_name().unwrap_or_default());
        fs::write(&wrapper, WRAPPER)?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o700))?;
    }
    let mut env = place.env.clone();
    env.set("SPINNEY_HOOKS", hooks.to_str().context("the path of the hooks is not UTF-8")?);
    let setting = format!("core.hooksPath={}", wrappers.path().display());
    let limit =
        Scope::current().timeout.map_or(hooked::TIME_LIMIT, |it| it.min(hooked::TIME_LIMIT));
    hooked::run_within(
        limit,
        &place.path,
        &env,
        marker,
        &[&["-c", &setting], args].concat(),
        cancel,
    )
    .map(drop)
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
