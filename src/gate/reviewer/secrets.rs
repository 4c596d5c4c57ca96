//! Keeps the values in `.env` files out of a reviewer's input.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use regex::{Captures, Regex};

use crate::git::Git;
use crate::git::listing::{as_path, records};
use crate::worktree::Worktree;
pub use crate::worktree::deps::layout::is_env_file;
use crate::worktree::dotenv::{self, Setting};
use crate::worktree::secrets::stand_in;

/// The shortest value that is masked. Shorter ones, such as `true` or `3000`, are all over any
/// code.
const SHORTEST: usize = 8;
/// The shortest value that is masked if its name says that it is a secret.
const SHORTEST_SECRET: usize = 4;

/// `text` with each value replaced by its name.
pub fn mask(worktree: &Worktree, text: &str) -> Result<String> {
    let names = names_by_value(worktree)?;
    if names.is_empty() {
        return Ok(text.to_owned());
    }
    let mut values: Vec<_> = names.keys().map(|value| regex::escape(value)).collect();
    values.sort_by_key(|value| Reverse(value.len()));
    // The error would quote the values.
    let any = Regex::new(&values.join("|"))
        .map_err(|_| anyhow::anyhow!("the .env files are too large to keep from the reviewer"))?;
    let name = |found: &Captures| stand_in(&names[&found[0]]);
    Ok(any.replace_all(text, name).into_owned())
}

fn names_by_value(worktree: &Worktree) -> Result<BTreeMap<String, String>> {
    let secret = Regex::new("(?i)secret|pass|token|key")?;
    let mut names = BTreeMap::new();
    for Setting { name, value } in settings(worktree)? {
        let shortest = if secret.is_match(&name) { SHORTEST_SECRET } else { SHORTEST };
        // Each line of a value is masked by itself, since a diff puts a sign before each.
        let values = value.lines().map(str::trim).filter(|value| value.len() >= shortest);
        names.extend(values.map(|value| (value.to_owned(), name.clone())));
    }
    Ok(names)
}

/// The settings in the `.env` files of the worktree and the main checkout, outside ignored folders.
fn settings(worktree: &Worktree) -> Result<Vec<Setting>> {
    let list = |which: &[&str]| {
        Git::new(&worktree.path).args(["ls-files", "-z", "--exclude-standard"]).args(which).bytes()
    };
    let listings = [list(&["-co"])?, list(&["-oi", "--directory"])?];
    let paths = listings.iter().flat_map(|listing| records(listing)).map(as_path);
    let mut folders: BTreeSet<_> =
        paths.filter(|path| is_env_file(path)).filter_map(Path::parent).collect();
    folders.insert(Path::new(""));
    let mut settings = Vec::new();
    for root in [&worktree.path, &worktree.project.main] {
        for folder in folders.iter().map(|folder| root.join(folder)) {
            let files = dotenv::in_folder(&folder);
            settings.extend(files.flat_map(|name| dotenv::read(&folder.join(name))));
        }
    }
    Ok(settings)
}
