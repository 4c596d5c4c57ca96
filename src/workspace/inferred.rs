//! Packages that no `setup` makes are cloned from the main checkout. This tells when those were not
//! installed from the tree's lockfiles, and finds the command that installs them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use git2::{ObjectType, Oid};

use super::inputs::Inputs;
use crate::process::Env;
use crate::setup;
use crate::worktree::deps::{Item, Kind};
use crate::worktree::kept::entries;
use crate::worktree::{is_lockfile, paths};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ecosystem {
    /// By which `init` knows it.
    manifest: &'static str,
    /// Starts of the names of its lockfiles and manifests, and endings of its other inputs.
    inputs: &'static [&'static str],
    /// With one of these, a checkout without packages lacks them. Others may be installed elsewhere.
    needs_folder: &'static [&'static str],
    /// What its tools write in the folder of packages at each install.
    marks: &'static [&'static str],
}

#[rustfmt::skip]
static NODE: Ecosystem = Ecosystem {
    manifest: "package.json",
    inputs: &["package.json", "package-lock", "npm-shrinkwrap", "pnpm-", "yarn.lock", "bun.lock", ".npmrc", ".yarnrc.yml", ".patch", ".prisma"],
    needs_folder: &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"],
    marks: &[".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "install-state.gz"],
};
static PHP: Ecosystem = Ecosystem {
    manifest: "composer.json",
    inputs: &["composer.json", "composer.lock"],
    needs_folder: &["composer.lock"],
    marks: &["composer/installed.json"],
};
#[rustfmt::skip]
static PYTHON: Ecosystem = Ecosystem {
    manifest: "pyproject.toml",
    inputs: &["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile", "pylock", ".txt"],
    needs_folder: &["uv.lock"],
    marks: &[],
};
static RUBY: Ecosystem = Ecosystem {
    manifest: "Gemfile",
    inputs: &["Gemfile", ".gemspec"],
    needs_folder: &[],
    marks: &[],
};

/// A project whose packages must be installed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outdated {
    /// The folder with its lockfile.
    folder: PathBuf,
    ecosystem: &'static Ecosystem,
    virtualenv: Option<PathBuf>,
}

/// Compares the packages of the main checkout with the inputs of a tree.
pub struct Comparison<'a> {
    pub main: &'a Path,
    pub inputs: &'a Inputs,
}

impl Comparison<'_> {
    /// `has_setup` says that missing packages are the business of that.
    pub fn outdated(
        &self,
        items: &[Item],
        of_main: &Inputs,
        has_setup: bool,
    ) -> BTreeSet<Outdated> {
        let mut outdated = BTreeSet::new();
        let mut found = Vec::new();
        for item in items.iter().filter(|it| it.source.is_main()) {
            let Some(project) = self.project_of(item) else { continue };
            found.push(project.ecosystem);
            // Only the folder beside the lockfile has the package manager's marks.
            let is_older =
                paths::parent(&item.path) == project.folder && self.is_older(item, &project);
            if is_older || item.check_origin().is_err() || self.differs(&project, of_main) {
                outdated.insert(project);
            }
        }
        for ecosystem in
            [&NODE, &PHP, &PYTHON].into_iter().filter(|it| !has_setup && !found.contains(it))
        {
            let project = Outdated { folder: PathBuf::new(), ecosystem, virtualenv: None };
            let is_locked = self
                .inputs
                .iter()
                .any(|(path, _)| ecosystem.needs_folder.iter().any(|it| path == *it));
            if is_locked
                || (*ecosystem != PYTHON
                    && self.has_manifest(ecosystem)
                    && self.differs(&project, of_main))
            {
                outdated.insert(project);
            }
        }
        outdated
    }

    pub fn is_locked(&self, project: &Outdated) -> bool {
        self.inputs_of(project).any(|(path, _)| is_lockfile(path))
    }

    fn has_manifest(&self, ecosystem: &Ecosystem) -> bool {
        self.inputs.iter().any(|(path, _)| path == ecosystem.manifest)
    }

    /// The project that `item` holds the packages of.
    pub fn project_of(&self, item: &Item) -> Option<Outdated> {
        let (place, name) = (&item.path, paths::name(&item.path));
        let beside = |file| self.inputs.iter().any(|(path, _)| *path == place.with_file_name(file));
        let is_virtualenv = item.source.root.join(place).join("pyvenv.cfg").exists();
        let ecosystem = match name {
            _ if item.kind != Kind::Packages => return None,
            _ if is_virtualenv => &PYTHON,
            "vendor" if beside("composer.json") => &PHP,
            "vendor" if beside("Gemfile") => &RUBY,
            "bundle" => &RUBY,
            _ if name.starts_with(".pnp.")
                || place.iter().any(|it| it == "node_modules" || it == ".yarn") =>
            {
                &NODE
            }
            _ => return None,
        };
        let holds = |folder: &&Path, wanted: &dyn Fn(&Path) -> bool| {
            let mut own = self.inputs.iter().filter(|(path, _)| ecosystem.reads(path));
            own.any(|(path, _)| paths::parent(path) == *folder && wanted(path))
        };
        let above = || place.ancestors().skip(1);
        let folder = above().find(|it| holds(it, &is_lockfile));
        let folder = folder.or_else(|| above().filter(|it| holds(it, &|_| true)).last())?;
        let virtualenv = is_virtualenv.then(|| place.strip_prefix(folder).ok()).flatten();
        Some(Outdated { folder: folder.into(), ecosystem, virtualenv: virtualenv.map(Into::into) })
    }

    fn inputs_of<'s>(&'s self, project: &'s Outdated) -> impl Iterator<Item = &'s (PathBuf, Oid)> {
        self.inputs
            .iter()
            .filter(|(path, _)| path.starts_with(&project.folder) && project.ecosystem.reads(path))
    }

    fn differs(&self, project: &Outdated, of_main: &Inputs) -> bool {
        let own: BTreeSet<_> = self.inputs.iter().map(|(path, _)| path).collect();
        let in_main = Comparison { inputs: of_main, ..*self };
        if in_main
            .inputs_of(project)
            .any(|(path, _)| !own.contains(path) && self.main.join(path).exists())
        {
            return true;
        }

        let is_same = |(path, id): &(PathBuf, Oid)| {
            let content = fs::read(self.main.join(path)).ok()?;
            let has_id = |bytes: &[u8]| {
                Oid::hash_object_ext(ObjectType::Blob, bytes, id.object_format()) == Ok(*id)
            };
            Some(
                has_id(&content)
                    || has_id(String::from_utf8_lossy(&content).replace("\r\n", "\n").as_bytes()),
            )
        };
        // What a sparse checkout lacks was not installed there, and is not in a session either.
        let is_checked_out = |(path, _): &&(PathBuf, Oid)| {
            self.main.join(paths::parent(path)).exists()
                || !self.main.join(".git/info/sparse-checkout").exists()
        };
        self.inputs_of(project).filter(is_checked_out).any(|input| is_same(input) != Some(true))
    }

    /// Whether an input was written after the last install, as by a pull. Manifests are often edited
    /// by hand, so beside a lockfile they do not count.
    fn is_older(&self, item: &Item, project: &Outdated) -> bool {
        let (folder, ecosystem) = (self.main.join(&item.path), project.ecosystem);
        let sites = entries(&folder.join("lib")).map(|it| it.join("site-packages"));
        let packages =
            sites.flat_map(|it| entries(&it)).filter(|it| paths::name(it).ends_with("-info"));
        let marks = ecosystem.marks.iter().map(|it| folder.join(it)).chain(packages);
        // Tools make their caches in there, under names with a dot, long after the install.
        let newest = || {
            entries(&folder)
                .filter(|it| !paths::name(it).starts_with('.'))
                .filter_map(|it| modified(&it))
                .max()
        };
        let installed = marks
            .filter_map(|it| modified(&it))
            .max()
            .or_else(newest)
            .or_else(|| modified(&folder));
        let generated = modified(&folder.join(".prisma/client/schema.prisma"));
        let is_locked = self.is_locked(project);
        self.inputs_of(project).any(|(path, _)| {
            let written = modified(&self.main.join(path));
            match path.extension().unwrap_or_default().to_str() {
                Some("prisma") => generated.is_some() && written > generated,
                Some("patch") => written > installed,
                _ => {
                    (!is_locked || is_lockfile(path))
                        && paths::parent(path) == project.folder
                        && written > installed
                }
            }
        })
    }
}

impl Ecosystem {
    fn reads(&self, path: &Path) -> bool {
        let name = paths::name(path);
        self.inputs
            .iter()
            .any(|it| if it.starts_with('.') { name.ends_with(it) } else { name.starts_with(it) })
    }
}

/// What `init` would write as `setup` for `projects` in `checkout`. Empty if that is nothing.
pub fn command(projects: &BTreeSet<Outdated>, checkout: &Path, env: &Env) -> Result<String> {
    let quoted = |path: &Path| anyhow::Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    let mut commands = Vec::new();
    for Outdated { folder, ecosystem, virtualenv } in projects {
        let found = setup::install_command(&checkout.join(folder), ecosystem.manifest, env)?;
        let Some(mut command) = found else { continue };
        if let Some(place) = virtualenv.as_deref().filter(|it| *it != Path::new(".venv")) {
            let place = quoted(place)?;
            command =
                format!("UV_PROJECT_ENVIRONMENT={place} {}", command.replace(".venv", &place));
        } else if virtualenv.is_some() && command.starts_with("poetry") {
            command = format!("POETRY_VIRTUALENVS_IN_PROJECT=true {command}");
        }
        commands.push(match folder == Path::new("") {
            true => command,
            false => format!("(cd ./{} && {command})", quoted(folder)?),
        });
    }
    Ok(commands.join(" && "))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}
