//! Chooses what to clone among the paths that the main checkout ignores.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::is_lockfile;
use crate::git::Git;
use crate::process::Env;
use crate::worktree::paths;
use crate::worktree::plumbing::paths_in;
use crate::worktree::survey::Survey;
use crate::{config, files};

const INCLUDE_FILE: &str = ".worktreeinclude";
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "vendor", ".yarn"];
/// Cloned by default, besides dependency folders and ignored lockfiles.
const DEFAULT_PATTERNS: [&str; 6] =
    [".env", ".env.*", "!.env.prod*", ".bundle", ".pnp.*", "*.egg-info"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Packages,
    /// Can be rebuilt without a network, and can be huge.
    BuildOutput,
    Other,
}

/// A file or folder to clone, with nothing tracked in it.
pub struct Item {
    pub path: PathBuf,
    pub kind: Kind,
}

impl Item {
    pub fn is_dependency(&self) -> bool {
        self.kind != Kind::Other
    }
}

pub fn find(survey: &Survey, config: &config::Worktree, env: &Env) -> Result<Vec<Item>> {
    let wanted = Wanted::read(&survey.main, config)?;
    let mut pending = ignored(&survey.main, env)?;
    let mut chosen = hooks(survey, env)?;
    while let Some(path) = pending.pop() {
        let dir = paths::parent(&path);
        let is_off_branch = survey.holds_taken(dir) && !survey.worktree.join(dir).is_dir();
        if wanted.matches(&survey.main, &path) {
            if !is_off_branch || kind(&survey.main, &path) == Kind::Other {
                chosen.extend(survey.free_parts(&path)?);
            }
        } else if wanted.reaches_into(&path) && !survey.main.join(&path).is_symlink() {
            pending.extend(survey.entries(&path)?);
        }
    }
    chosen.sort();
    chosen.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(chosen.into_iter().map(|path| Item { kind: kind(&survey.main, &path), path }).collect())
}

/// The ignored folders of `checkout` that hold installed packages.
pub fn package_folders(checkout: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let mut folders = ignored(checkout, env)?;
    folders.retain(|path| kind(checkout, path) == Kind::Packages);
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(folders)
}

fn ignored(checkout: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listing = Git::with_env(checkout, env).args(list).bytes()?;
    Ok(paths_in(&listing).map(PathBuf::from).collect())
}

/// Git looks for a relative `core.hooksPath` in each worktree, and is silent if it is missing.
fn hooks(survey: &Survey, env: &Env) -> Result<Vec<PathBuf>> {
    let query = Git::with_env(&survey.main, env).args(["config", "--type=path", "core.hooksPath"]);
    let dir = query.optional()?.and_then(|dir| paths::inside(dir.as_ref()));
    dir.map_or(Ok(Vec::new()), |dir| survey.free_parts(&dir))
}

/// The kind of `path`, which may be one piece of a partly tracked folder.
pub fn kind(main: &Path, path: &Path) -> Kind {
    let of_folder = |dir: &Path| {
        let (name, full) = (paths::name(dir), main.join(dir));
        if PACKAGE_FOLDERS.contains(&name) || full.join("pyvenv.cfg").is_file() {
            Some(Kind::Packages)
        } else {
            let is_cargos = name == "target" && full.with_file_name("Cargo.toml").is_file();
            is_cargos.then_some(Kind::BuildOutput)
        }
    };
    let mut folders = path.ancestors().filter(|dir| !dir.as_os_str().is_empty());
    folders.find_map(of_folder).unwrap_or(Kind::Other)
}

struct Wanted {
    patterns: Gitignore,
    by_default: bool,
    /// Of each pattern that names a folder, the part before any wildcard, and whether it has one.
    stems: Vec<(PathBuf, bool)>,
}

impl Wanted {
    fn read(main: &Path, config: &config::Worktree) -> Result<Self> {
        let configured = config.clone.clone().unwrap_or(DEFAULT_PATTERNS.map(String::from).into());
        let included = files::read_text(&main.join(INCLUDE_FILE), 1 << 20)?.unwrap_or_default();
        let configured = configured.iter().map(|line| ("`clone`", line.as_str()));
        let mut builder = GitignoreBuilder::new(".");
        let mut stems = Vec::new();
        for (source, line) in configured.chain(included.lines().map(|line| (INCLUDE_FILE, line))) {
            builder.add_line(None, line).with_context(|| format!("bad pattern in {source}"))?;
            let parts = line.trim_end().trim_matches('/').split('/');
            let stem: PathBuf =
                parts.clone().take_while(|it| !it.contains(['*', '?', '['])).collect();
            if !line.starts_with(['!', '#']) && !stem.as_os_str().is_empty() {
                let has_wildcard = stem.components().count() < parts.count();
                stems.push((stem, has_wildcard));
            }
        }
        Ok(Self { patterns: builder.build()?, by_default: config.clone.is_none(), stems })
    }

    fn matches(&self, main: &Path, path: &Path) -> bool {
        match self.patterns.matched_path_or_any_parents(path, main.join(path).is_dir()) {
            Match::Ignore(_) => true,
            Match::Whitelist(_) => false,
            Match::None => {
                self.by_default && (is_lockfile(path) || kind(main, path) != Kind::Other)
            }
        }
    }

    /// An ignored folder is searched only for patterns that name it.
    fn reaches_into(&self, dir: &Path) -> bool {
        let reaches = |(stem, has_wildcard): &(PathBuf, bool)| {
            stem.starts_with(dir) || (*has_wildcard && dir.starts_with(stem))
        };
        self.stems.iter().any(reaches)
    }
}
