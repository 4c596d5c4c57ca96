//! The environment that a command hands to a repository: the user's, without what was set for
//! another repository.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, Engine};
use flate2::read::ZlibDecoder;
use serde::Deserialize;

use crate::process::{Env, variable, vars};
use crate::project::Project;

/// Nothing works without these, so another repository's value is better than none.
const ESSENTIAL: [&str; 2] = ["PATH", "HOME"];

/// How direnv or mise changed the environment on entering a folder.
#[derive(Deserialize)]
struct Diff {
    #[serde(alias = "p")]
    old: BTreeMap<String, String>,
    #[serde(alias = "n")]
    new: BTreeMap<String, String>,
    /// The folders that mise put on `PATH`.
    #[serde(default)]
    path: Vec<PathBuf>,
}

pub fn of(project: &Project) -> Env {
    let mut env = Env::of_user();
    let direnv_dir = variable("DIRENV_DIR").map(|dir| PathBuf::from(dir.trim_start_matches('-')));
    if direnv_dir.is_some_and(|dir| is_elsewhere(&dir, project)) {
        unload_direnv(&mut env);
    }
    // The shell's folder, which `--repo` does not change.
    let around = |dir: String| Project::discover_with_home(dir.as_ref(), project.home.clone()).ok();
    if let Some(other) = variable("PWD").and_then(around)
        && is_elsewhere(&other.main, project)
    {
        unload_mise(&mut env);
        deactivate_virtualenv(&mut env, &other.main);
    }
    if variable(vars::MAIN).is_some_and(|main| Path::new(&main) != project.main) {
        let added = variable(vars::ADDED).unwrap_or_default();
        // Of git's settings, only the user's own are left by now.
        let is_kept = |name: &str| ESSENTIAL.contains(&name) || is_git_setting(name);
        added.split(' ').filter(|name| !is_kept(name)).for_each(|name| env.remove(name));
        let folders = [vars::WORKTREE, vars::SHIMS].map(variable);
        leave_off_path(&mut env, |dir| folders.iter().flatten().any(|it| dir.starts_with(it)));
    }
    env
}

fn is_git_setting(name: &str) -> bool {
    let rest = name.strip_prefix("GIT_CONFIG_").unwrap_or_default();
    ["COUNT", "KEY_", "VALUE_"].iter().any(|start| rest.starts_with(start))
}

/// Whether settings made for `dir` are not meant for `project`. Those of a folder above it are.
fn is_elsewhere(dir: &Path, project: &Project) -> bool {
    let dir = dir.canonicalize().unwrap_or(dir.into());
    let around = Project::discover_with_home(&dir, project.home.clone());
    !project.main.starts_with(&dir) && !around.is_ok_and(|it| it.git_dir == project.git_dir)
}

fn deactivate_virtualenv(env: &mut Env, checkout: &Path) {
    let Some(folder) = env.get("VIRTUAL_ENV").map(PathBuf::from) else { return };
    if folder.canonicalize().is_ok_and(|real| real.starts_with(checkout)) {
        env.remove("VIRTUAL_ENV");
        leave_off_path(env, |dir| dir.starts_with(&folder));
    }
}

fn unload_direnv(env: &mut Env) {
    let diff = unpack(env, "DIRENV_DIFF", &BASE64_URL_SAFE);
    let Some(diff) = diff.and_then(|it| serde_json::from_slice::<Diff>(&it).ok()) else { return };
    diff.revert(env);
    for name in ["DIRENV_DIFF", "DIRENV_DIR", "DIRENV_FILE", "DIRENV_WATCHES"] {
        env.remove(name);
    }
}

fn unload_mise(env: &mut Env) {
    let diff = unpack(env, "__MISE_DIFF", &BASE64_STANDARD_NO_PAD);
    let Some(mut diff) = diff.and_then(|it| rmp_serde::from_slice::<Diff>(&it).ok()) else {
        return;
    };
    // The tools that mise has installed stay on `PATH`, since the agent may be one of them.
    diff.path.retain(|dir| !dir.iter().any(|part| part == "installs"));
    diff.old.remove("PATH");
    diff.new.remove("PATH");
    diff.revert(env);
    env.remove("__MISE_DIFF");
    env.remove("__MISE_SESSION");
}

fn unpack(env: &Env, name: &str, base64: &impl Engine) -> Option<Vec<u8>> {
    let (packed, mut bytes) = (base64.decode(env.get(name)?.to_str()?).ok()?, Vec::new());
    ZlibDecoder::new(&packed[..]).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

impl Diff {
    fn revert(self, env: &mut Env) {
        self.new.keys().for_each(|name| env.remove(name));
        self.old.into_iter().for_each(|(name, value)| env.set(name, value));
        leave_off_path(env, |dir| self.path.iter().any(|it| it == dir));
    }
}

fn leave_off_path(env: &mut Env, is_unwanted: impl Fn(&Path) -> bool) {
    let Some(path) = env.get("PATH") else { return };
    let rest = std::env::split_paths(path).filter(|dir| !is_unwanted(dir));
    if let Ok(path) = std::env::join_paths(rest) {
        env.set("PATH", path);
    }
}
