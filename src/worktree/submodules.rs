//! Checks out the submodules that the main checkout has, from its copies where they suffice.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::paths;
use crate::exec::{Stop, Stopped};
use crate::git::Git;
use crate::process::Env;

/// Returns a note for each submodule that stays empty.
pub fn check_out(main: &Path, worktree: &Path, env: &Env) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if !worktree.join(".gitmodules").is_file() {
        return Ok(notes);
    }
    let query = ["config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
    let listing = Git::new(worktree).args(query).optional()?.unwrap_or_default();
    for (key, path) in listing.split('\0').filter_map(|entry| entry.split_once('\n')) {
        let Some(path) = paths::inside(path.as_ref()) else { continue };
        let (source, target) = (main.join(&path), worktree.join(&path));
        let Ok(entries) = fs::read_dir(&target) else { continue };
        let is_empty = entries.flatten().all(|entry| entry.file_name() == ".git");
        let outcome = if !is_empty {
            Ok(())
        } else if paths::exists(&source.join(".git")) {
            fill(&source, worktree, key.trim_end_matches("path"), &path, env)
        } else {
            Err(anyhow::anyhow!("the main checkout does not have it either"))
        };
        match outcome {
            Ok(()) => notes.extend(check_out(&source, &target, env)?),
            Err(error) if is_cancellation(&error) => return Err(error),
            Err(error) => notes.push(format!("Submodule {} is empty: {error:#}", path.display())),
        }
    }
    Ok(notes)
}

fn is_cancellation(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Stopped>().is_some_and(|it| it.reason == Stop::Cancelled)
}

/// Settings go on the command line, since `submodule init` would write to the shared config.
fn fill(source: &Path, worktree: &Path, section: &str, path: &Path, env: &Env) -> Result<()> {
    let update = |settings: &[&str]| {
        Git::with_env(worktree, env)
            .args(settings)
            .args(["-c", &format!("{section}url={}", source.display())])
            .args(["-c", &format!("{section}active=true"), "--literal-pathspecs"])
            .args(["submodule", "update", "--quiet", "--checkout", "--force", "--"])
            .arg(path)
            .run()
    };
    // The only place that this reads is the user's own checkout.
    let from_main = update(&["-c", "protocol.file.allow=always"]);
    let target = worktree.join(path);
    let origin = Git::new(source).args(["config", "remote.origin.url"]).optional()?;
    let Some(origin) = origin.filter(|_| paths::exists(&target.join(".git"))) else {
        return from_main;
    };
    Git::new(&target).args(["config", "--", "remote.origin.url", &origin]).run()?;
    from_main.or_else(|error| if is_cancellation(&error) { Err(error) } else { update(&[]) })
}
