//! The files of a tree that decide what an install gives.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::Result;
use git2::{ObjectType, Oid, Repository, Tree};
use globset::GlobSet;

use super::Workspace;
use crate::config;
use crate::git::TreeId;
use crate::git::listing::as_path;
use crate::repo::oid;
use crate::worktree::is_lockfile;

/// Besides lockfiles: manifests, package managers' settings, patches and schemas.
const PATTERNS: &str = "package.json .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml .pnpmfile.cjs \
    bunfig.toml deno.json pyproject.toml setup.py setup.cfg Pipfile uv.toml composer.json Gemfile \
    *.gemspec Cargo.toml go.mod mix.exs mix.lock .nvmrc .node-version .python-version \
    .ruby-version .tool-versions mise.toml **/patches/**/*.{patch,diff} *.prisma";
/// The inputs of a folder with this many files are remembered, so a tree costs only what is new.
const LARGE_FOLDER: usize = 64;
const MOST_REMEMBERED: usize = 4096;

/// Each input with the id of its content, in git's order.
pub type Inputs = Vec<(PathBuf, Oid)>;

/// By `setup_inputs`, the folder's path and its id.
type Memory = HashMap<(Vec<String>, PathBuf, Oid), Arc<Inputs>>;

struct Search<'a> {
    repo: &'a Repository,
    configured: &'a [String],
    patterns: [&'a GlobSet; 2],
    memory: &'a mut Memory,
}

pub fn of(workspace: &Workspace, tree: &TreeId) -> Result<Inputs> {
    static BUILT_IN: LazyLock<GlobSet> = LazyLock::new(|| {
        config::globs(&Vec::from_iter(PATTERNS.split_whitespace())).expect("the globs are valid")
    });
    static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);
    let (repo, configured) =
        (&workspace.repo().objects()?, &workspace.config.worktree.setup_inputs);
    let memory = &mut *MEMORY.lock().unwrap_or_else(PoisonError::into_inner);
    if memory.len() > MOST_REMEMBERED {
        memory.clear();
    }
    let patterns = [&*BUILT_IN, &config::globs(configured)?];
    let mut inputs = Vec::new();
    Search { repo, configured, patterns, memory }.add(
        Path::new(""),
        oid(tree.as_str())?,
        &mut inputs,
    )?;
    Ok(inputs)
}

/// Those of `paths` that are files of `tree`.
pub fn among(tree: &Tree, paths: impl IntoIterator<Item = PathBuf>) -> Inputs {
    let with_id = |path: PathBuf| {
        let entry = tree.get_path(&path).ok().filter(|it| it.kind() != Some(ObjectType::Tree))?;
        Some((path, entry.id()))
    };
    paths.into_iter().filter_map(with_id).collect()
}

impl Search<'_> {
    /// Adds the inputs in `folder`, and returns how many files it has, counting up to the threshold.
    fn add(&mut self, folder: &Path, id: Oid, inputs: &mut Inputs) -> Result<usize> {
        let key = (self.configured.to_vec(), folder.to_owned(), id);
        if let Some(known) = self.memory.get(&key) {
            inputs.extend_from_slice(known);
            return Ok(LARGE_FOLDER);
        }
        let (start, mut files) = (inputs.len(), 0);
        for entry in &self.repo.find_tree(id)? {
            let path = folder.join(as_path(entry.name_bytes()));
            if entry.kind() == Some(ObjectType::Tree) {
                files += self.add(&path, entry.id(), inputs)?;
                continue;
            }
            files += 1;
            // Nothing tells what `setup` reads in a submodule.
            if entry.kind() == Some(ObjectType::Commit)
                || is_lockfile(&path)
                || self.patterns.iter().any(|it| it.is_match(&path))
            {
                inputs.push((path, entry.id()));
            }
        }
        if files >= LARGE_FOLDER {
            self.memory.insert(key, Arc::new(inputs[start..].to_vec()));
        }
        Ok(files)
    }
}
