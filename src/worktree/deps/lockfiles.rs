//! Knows the files that pin dependencies.

use std::path::Path;

use crate::worktree::paths;

const LOCKFILES: [&str; 17] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "deno.lock",
    "composer.lock",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "pylock.toml",
    "Cargo.lock",
    "Gemfile.lock",
    "gems.locked",
    "go.sum",
];

/// Whether the file pins dependencies. pip's requirements files count.
pub fn is_lockfile(path: &Path) -> bool {
    let name = paths::name(path);
    let is_pips =
        name.contains("requirements") || paths::name(paths::parent(path)) == "requirements";
    LOCKFILES.contains(&name) || (is_pips && name.ends_with(".txt"))
}
