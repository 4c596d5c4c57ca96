//! Makes an agent's git refuse to push to the repository's remotes. Fetching works as before, and
//! so do pushes to other places, which a project's tests may make.

use std::path::Path;

use anyhow::Result;

use crate::git::Git;
use crate::process::Env;

/// The push URL that agents get. Git takes it for a path, and prints it in its error when it finds
/// no repository there.
const NOWHERE: &str = "/spinney: agents cannot push, the developer publishes/";

pub fn forbid(worktree: &Path, env: &mut Env) -> Result<()> {
    let query = ["config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$"];
    let listing = Git::with_env(worktree, env).args(query).optional()?.unwrap_or_default();
    let urls = listing.split('\0').filter_map(|entry| entry.split_once('\n'));
    let (for_pushing, for_both): (Vec<_>, Vec<_>) =
        urls.filter(|(_, url)| !url.is_empty()).partition(|(key, _)| key.ends_with(".pushurl"));
    let rewrite = |key, url: &str| (format!("url.{NOWHERE}.{key}"), url.to_owned());
    let all = for_both.iter().chain(&for_pushing);
    let mut settings: Vec<_> = all.map(|(_, url)| rewrite("pushInsteadOf", url)).collect();
    // `pushInsteadOf` does not apply to a `pushurl`.
    for (key, url) in for_pushing {
        settings.push(if for_both.iter().any(|(_, fetched)| fetched.starts_with(url)) {
            // A fetch URL starts with this push URL, so rewriting it would stop fetches. An empty
            // value clears it, since git 2.46.
            (key.to_owned(), String::new())
        } else {
            rewrite("insteadOf", url)
        });
    }
    env.add_git_settings(settings);
    Ok(())
}
