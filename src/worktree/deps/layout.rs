//! Where package managers write down the checkout's path, so that few files need reading.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::worktree::paths::{name, parent};

/// What a clone leaves for its tools to make again.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Omit {
    Nothing,
    /// Bytecode that holds a checkout's path.
    Bytecode,
    /// That, and what builds and tests have made of a checkout's code.
    Caches,
}

impl Omit {
    pub fn covers(self, path: &Path, is_dir: bool) -> bool {
        let omits_caches = self == Self::Caches;
        match (name(parent(path)), name(path)) {
            _ if self == Self::Nothing => false,
            // Bytecode of the files that are rewritten. Python corrects the path in other bytecode
            // as it loads it, and pytest does not.
            ("site-packages" | "bin", "__pycache__") => true,
            ("__pycache__", file) => file.contains("-pytest-"),
            ("node_modules", ".cache" | ".tmp" | ".vite" | ".vite-temp") => omits_caches,
            // With this and without the output beside it, `tsc` would write only edited files.
            (_, file) if file.ends_with(".tsbuildinfo") => omits_caches,
            // Cargo's finished programs, which a script could run without building them first.
            ("debug" | "release", entry) if omits_caches => {
                (!is_dir || matches!(entry, "incremental" | "examples"))
                    && parent(parent(path)).ancestors().take(2).any(|dir| name(dir) == "target")
                    && !path.iter().any(|part| part == "node_modules" || part == "vendor")
            }
            _ => false,
        }
    }
}

/// Whether tools leave `path` behind wherever they run, so that it is nobody's work.
pub fn is_tool_artifact(path: &Path) -> bool {
    const NAMES: [&str; 5] =
        ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];
    path.iter().any(|part| NAMES.iter().any(|name| part == *name))
}

/// Whether the file at `path` is of a kind that can hold the checkout's path.
pub fn may_name_checkout(path: &Path) -> bool {
    let dir = parent(path);
    match (name(parent(dir)), name(dir), name(path)) {
        // Launchers, shims and activate scripts.
        (_, "bin" | ".bin", _) => true,
        // Editable installs: path files and import hooks.
        (_, "site-packages", _) | (_, _, "pyvenv.cfg" | "direct_url.json") => true,
        // The state of npm, pnpm, Yarn and Bundler, and Prisma's generated client.
        (_, "node_modules" | ".pnpm" | ".bundle", _) | (".prisma", _, _) => true,
        // Composer's autoloaders and its plugins' lists.
        (_, "vendor", _) | ("vendor", "composer", _) | (_, _, "GeneratedConfig.php") => true,
        (_, _, file) => file.contains(".env") && is_env_file(path),
    }
}

/// Whether `path` is a link, or [`may_name_checkout`] or [`copied_package`] can speak of it.
pub fn concerns_relocation(path: &Path, is_link: bool) -> bool {
    is_link || may_name_checkout(path) || name(path) == "installed.json"
}

/// The package that the entry at `path` shows to be a copy of local code, as opposed to a link
/// to it. Such a copy goes on running the main checkout's code. `full` is where to read it.
pub fn copied_package(path: &Path, full: &Path, is_local: impl Fn(&str) -> bool) -> Option<String> {
    let json = || serde_json::from_slice::<serde_json::Value>(&fs::read(full).ok()?).ok();
    let dir = name(parent(path));
    match (dir, name(path)) {
        (_, "direct_url.json") => {
            let origin = json()?;
            let is_copy = origin.get("dir_info")?["editable"] != true;
            let package = dir.split('-').next()?;
            (is_copy && is_local(origin["url"].as_str()?)).then(|| package.to_owned())
        }
        (".pnpm", entry) if !entry.contains(".tgz") => {
            Some(entry.split_once("@file+")?.0.replace('+', "/"))
        }
        ("node_modules", ".package-lock.json") => {
            let state = json()?;
            let is_copy = |package: &serde_json::Value| {
                let from = package["resolved"].as_str().unwrap_or_default();
                from.starts_with("file:") && !from.ends_with("gz")
            };
            let (place, _) = state["packages"].as_object()?.iter().find(|(_, it)| is_copy(it))?;
            Some(place.trim_start_matches("node_modules/").to_owned())
        }
        ("composer", "installed.json") => {
            let state = json()?;
            let copy = state["packages"].as_array()?.iter().find(|package| {
                let place = package["install-path"].as_str().unwrap_or_default();
                package["dist"]["type"] == "path" && !parent(full).join(place).is_symlink()
            })?;
            Some(copy["name"].as_str()?.to_owned())
        }
        _ => None,
    }
}

/// The folder that a virtualenv was made in, if `copy` is one that has kept its `place` there.
pub fn first_home(copy: &Path, place: &Path) -> Option<PathBuf> {
    let script = fs::read_to_string(copy.join("bin/activate")).ok()?;
    let words = script.lines().filter_map(shlex::split).flatten();
    let mut values = words.filter_map(|word| word.strip_prefix("VIRTUAL_ENV=").map(PathBuf::from));
    let made_at = values.find(|path| path.is_absolute() && path.ends_with(place))?;
    made_at.ancestors().nth(place.components().count()).map(Into::into)
}

pub fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_sample =
        [".example", ".sample", ".template", ".dist"].iter().any(|end| name.ends_with(end));
    (name.starts_with(".env.") || name.ends_with(".env")) && !is_sample
}

/// Whether `path` is a package manager's own record, which differs after each install.
pub fn is_bookkeeping(path: &Path) -> bool {
    let is_hidden_state = name(parent(path)) == "node_modules" && name(path).starts_with('.');
    is_hidden_state
        || path.ancestors().any(|it| name(it).ends_with("-info") || it.ends_with("vendor/composer"))
}
