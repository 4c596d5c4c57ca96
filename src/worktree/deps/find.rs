//! Chooses what to clone among the paths that the main checkout ignores.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::is_lockfile;
use super::layout::{self, Omit};
use crate::git::Git;
use crate::git::listing::paths_in;
use crate::process::Env;
use crate::worktree::paths;
use crate::worktree::record::any_path;
use crate::worktree::survey::Survey;
use crate::{config, files};

const INCLUDE_FILE: &str = ".worktreeinclude";
const PACKAGE_FOLDERS: [&str; 3] = ["node_modules", "vendor", ".yarn"];
/// Cloned by default, besides dependencies. Any other `.env.*` may be that of a live system.
const DEFAULT_PATTERNS: [&str; 5] = [
    ".env",
    ".env.local",
    ".env.{dev,development,test,testing}",
    ".env.{dev,development,test,testing}.local",
    ".bundle",
];

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// What a package manager writes.
    Packages,
    /// Can be rebuilt without a network, and can be huge.
    BuildOutput,
    Other,
}

/// Where clones come from: a checkout, or an entry of the dependency store.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The folder that holds the files.
    pub root: PathBuf,
    /// The checkout whose path is written in them.
    pub made_at: PathBuf,
}

impl Source {
    pub fn checkout(path: &Path) -> Self {
        Self { root: path.into(), made_at: path.into() }
    }

    /// Whether the files are still in use where they were made, and so may change.
    pub fn is_main(&self) -> bool {
        self.root == self.made_at
    }

    pub(super) fn omit(&self) -> Omit {
        if self.is_main() { Omit::Caches } else { Omit::Bytecode }
    }
}

/// A file or folder to clone, with nothing tracked in it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub kind: Kind,
    pub source: Source,
}

impl Item {
    pub fn of(source: &Source, path: PathBuf) -> Self {
        Self { kind: kind(&source.root, &path), path, source: source.clone() }
    }

    pub fn is_dependency(&self) -> bool {
        self.kind != Kind::Other
    }

    pub fn is_folder(&self) -> bool {
        self.source.root.join(&self.path).is_dir()
    }

    pub fn overlaps(&self, path: &Path) -> bool {
        self.path.starts_with(path) || path.starts_with(&self.path)
    }

    /// Whether relocation has to read all of it, as it does a single file or a build's output.
    pub(super) fn may_name_checkout_anywhere(&self) -> bool {
        let is_cmakes = || self.source.root.join(&self.path).join("CMakeCache.txt").exists();
        !self.is_folder() || (self.kind == Kind::Other && (!self.source.is_main() || is_cmakes()))
    }

    /// Fails if a clone would run the code of another checkout, and warns if it might.
    pub fn check_origin(&self) -> Result<Option<String>> {
        let (main, from) = (&self.source.root, self.source.root.join(&self.path));
        if !self.source.is_main() || !self.is_dependency() {
            return Ok(None);
        }
        ensure!(
            from.is_file() || !from.canonicalize().is_ok_and(|real| !real.starts_with(main)),
            "it links to a folder outside the checkout, which may run the main checkout's code"
        );
        // After the checkout was moved or copied, a virtualenv still names its old place.
        let Some(home) = layout::first_home(&from, &self.path) else { return Ok(None) };
        let (place, shown) = (self.path.display(), home.display());
        // One that is not there may be the checkout's path in a container.
        let Ok(home) = home.canonicalize() else {
            return Ok(Some(format!(
                "{place} was made in {shown}, which is not there. If the checkout has moved, make \
                 it again"
            )));
        };
        ensure!(
            home == *main,
            "it was made in {shown} and would run the code there; make it again in the main checkout"
        );
        Ok(None)
    }
}

/// What to clone among the paths that the main checkout has `ignored`, and of git's `hooks` folder.
pub fn find(
    survey: &Survey,
    wanted: &Wanted,
    ignored: &[PathBuf],
    hooks: Option<&Path>,
) -> Result<Vec<Item>> {
    let mut pending = ignored.to_vec();
    // Git looks for a relative `core.hooksPath` in each worktree, and is silent if it is missing.
    let hooks = hooks.and_then(paths::inside);
    let mut chosen = hooks.map_or(Ok(Vec::new()), |dir| survey.free_parts(&dir))?;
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
    let source = Source::checkout(&survey.main);
    Ok(paths::outermost(chosen).into_iter().map(|path| Item::of(&source, path)).collect())
}

/// The ignored folders of `checkout` that hold installed packages.
pub fn package_folders(checkout: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let mut folders = ignored(checkout, env)?;
    folders.retain(|path| kind(checkout, path) == Kind::Packages && checkout.join(path).is_dir());
    Ok(paths::outermost(folders))
}

/// The paths that git ignores in `checkout`. A folder stands for all that is in it.
pub fn ignored(checkout: &Path, env: &Env) -> Result<Vec<PathBuf>> {
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listing = Git::with_env(checkout, env).args(list).bytes()?;
    Ok(paths_in(&listing).map(PathBuf::from).collect())
}

/// The kind of `path`, which may be one piece of a partly tracked folder.
pub fn kind(main: &Path, path: &Path) -> Kind {
    let of_folder = |dir: &Path| {
        let (name, full) = (paths::name(dir), main.join(dir));
        let is_beside_packages = name.starts_with(".pnp.") || name.ends_with(".egg-info");
        if PACKAGE_FOLDERS.contains(&name)
            || is_beside_packages
            || is_lockfile(dir)
            || full.join("pyvenv.cfg").is_file()
        {
            Some(Kind::Packages)
        } else {
            let is_cargos = name == "target" && full.with_file_name("Cargo.toml").is_file();
            is_cargos.then_some(Kind::BuildOutput)
        }
    };
    let mut folders = path.ancestors().filter(|dir| !dir.as_os_str().is_empty());
    folders.find_map(of_folder).unwrap_or(Kind::Other)
}

/// The patterns of `clone` and `.worktreeinclude`.
pub struct Wanted {
    patterns: Gitignore,
    by_default: bool,
    /// Of each pattern that names a folder, the part before any wildcard, and whether it has one.
    stems: Vec<(PathBuf, bool)>,
}

impl Wanted {
    pub fn read(main: &Path, config: &config::Worktree) -> Result<Self> {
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

    pub fn matches(&self, main: &Path, path: &Path) -> bool {
        match self.patterns.matched_path_or_any_parents(path, main.join(path).is_dir()) {
            Match::Ignore(_) => true,
            Match::Whitelist(_) => false,
            Match::None => self.by_default && kind(main, path) != Kind::Other,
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
