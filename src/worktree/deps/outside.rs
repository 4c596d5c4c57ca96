//! Tools whose state lies outside the checkout and is shared with the main one. Nothing there can
//! be cloned, so variables lead them to the worktree's code instead.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::rename::Rename;
use crate::exec::Launcher;
use crate::process::Env;
use crate::project::Record;
use crate::project::SessionDir;
use crate::worktree::{Worktree, paths};

const LIST_SITE_FOLDERS: &str =
    "import sys; print(*(it for it in sys.path if it.endswith('-packages')), sep='\\n')";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct EnvOverrides {
    /// Folders of the checkout that an outside Python has installed as editable.
    python_path: BTreeSet<PathBuf>,
    /// Cargo would build every checkout in one folder, where it tells them apart only by time.
    own_cargo_target: bool,
}

impl Record for EnvOverrides {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::env_overrides;
}

impl EnvOverrides {
    /// Sets the variables that lead those tools to `checkout`.
    pub fn apply(&self, checkout: &Path, env: &mut Env) -> Result<()> {
        for folder in &self.python_path {
            env.prepend("PYTHONPATH", &checkout.join(folder))?;
        }
        if self.own_cargo_target {
            env.set("CARGO_TARGET_DIR", checkout.join("target"));
            env.set("CARGO_BUILD_BUILD_DIR", checkout.join("target"));
        }
        Ok(())
    }
}

/// Finds such tools for a session, and says what is done about each.
pub fn plan_overrides(worktree: &Worktree) -> Result<Vec<String>> {
    let overrides = find_overrides(worktree);
    if overrides != EnvOverrides::default() {
        worktree.dir().write(&overrides)?;
    }
    let python = "A Python outside the checkout has the main checkout installed, so PYTHONPATH leads to this worktree";
    let cargo = "Cargo's build folder is shared with other checkouts, so this worktree builds in its own `target`";
    let notes = [(!overrides.python_path.is_empty(), python), (overrides.own_cargo_target, cargo)];
    Ok(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect())
}

/// What [`plan_overrides`] decided on.
pub fn planned_overrides(worktree: &Worktree) -> Result<EnvOverrides> {
    Ok(worktree.dir().read()?.unwrap_or_default())
}

pub fn find_overrides(worktree: &Worktree) -> EnvOverrides {
    EnvOverrides {
        python_path: outside_editables(worktree),
        own_cargo_target: shares_cargo_target(worktree),
    }
}

fn outside_editables(worktree: &Worktree) -> BTreeSet<PathBuf> {
    let is_python =
        ["pyproject.toml", "setup.py"].iter().any(|file| worktree.path.join(file).exists())
            || worktree.env.get("VIRTUAL_ENV").is_some();
    let python = is_python.then(|| worktree.env.find_program("python3", &worktree.path)).flatten();
    let Some(python) = python.filter(|python| !python.starts_with(&worktree.path)) else {
        return BTreeSet::new();
    };
    let mut command = Command::new(python);
    command.args(["-c", LIST_SITE_FOLDERS]).current_dir(&worktree.project.main);
    let output = Launcher::new(&mut command).env(&worktree.env).capture(&[]);
    let listing = output.map(|output| output.stdout).unwrap_or_default();
    let rename = Rename { main: &worktree.project.main, worktree: &worktree.path };
    let sites = String::from_utf8_lossy(&listing);
    let folders = sites.lines().flat_map(|site| editable_folders(Path::new(site)));
    folders.filter_map(|folder| Some(rename.within_main(&folder)?.to_owned())).collect()
}

fn shares_cargo_target(worktree: &Worktree) -> bool {
    if !worktree.path.join("Cargo.toml").exists() {
        return false;
    }
    let is_shared = |base: &Path, folder: &Path| {
        let is_per_workspace = folder.to_string_lossy().contains("{workspace-");
        !is_per_workspace
            && !crate::worktree::normalize(&base.join(folder)).starts_with(&worktree.path)
    };
    let variables = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
    let mut named = variables.iter().filter_map(|name| worktree.env.get(name));
    let home = worktree.env.get("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(Path::new(worktree.env.get("HOME")?).join(".cargo")));
    let configures_one = |dir: PathBuf| {
        let text = fs::read_to_string(dir.join("config.toml")).unwrap_or_default();
        let config: toml::Table = text.parse().unwrap_or_default();
        let mut folders = ["target-dir", "build-dir"]
            .into_iter()
            .filter_map(|key| config.get("build")?.get(key)?.as_str());
        folders.any(|folder| is_shared(paths::parent(&dir), Path::new(folder)))
    };
    named.any(|folder| is_shared(&worktree.path, Path::new(folder)))
        || worktree.path.ancestors().map(|dir| dir.join(".cargo")).chain(home).any(configures_one)
}

/// The folders that path files and setuptools' import hooks in `site` put on Python's path.
fn editable_folders(site: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for file in site.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let name = paths::name(&file);
        let text = || fs::read_to_string(&file).unwrap_or_default();
        if name.ends_with(".pth") {
            folders.extend(text().lines().filter(|line| line.starts_with('/')).map(PathBuf::from));
        } else if name.starts_with("__editable__") && name.ends_with(".py") {
            // MAPPING = {'package': '/checkout/package'}
            let text = text();
            let mapping = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
            let packages = mapping.split(['\'', '"']).filter(|part| part.starts_with('/'));
            folders.extend(packages.map(|package| paths::parent(Path::new(package)).to_owned()));
        }
    }
    folders
}
