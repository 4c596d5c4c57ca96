//! Keeps a gate from the code of other checkouts: by a mount namespace in which they all show the
//! tree under test, and by rewriting the inherited variables that name them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::GlobSet;

use super::Workspace;
use super::folder::numbers;
use super::slot::SLOTS;
use crate::config;
use crate::process::Env;
use crate::script::isolation::{self, View};
use crate::worktree::deps::layout::is_tool_artifact;
use crate::worktree::deps::{Kind, Rename, kind};
use crate::worktree::paths;
use crate::worktree::survey::linked_worktrees;

/// Ignored paths that hold or name the main checkout's code.
const BUILD_OUTPUT: &str = "dist build _build out lib bin obj target deps coverage cmake-build-* \
    .next .nuxt .output .svelte-kit .turbo .nx .cache .parcel-cache .gradle .tox .nox \
    go.work go.work.sum *.tsbuildinfo *.pyc *.so *.dylib *.o *.a *.node *.class *.jar";

pub struct OtherCheckouts {
    checkout: PathBuf,
    main: PathBuf,
    others: Vec<PathBuf>,
    /// What a gate may still read in the main checkout.
    readable: Vec<PathBuf>,
}

impl OtherCheckouts {
    /// `ignored` are the paths that git ignores in the main checkout.
    pub fn of(workspace: &Workspace, checkout: &Path, ignored: &[PathBuf]) -> Self {
        static HIDDEN: LazyLock<GlobSet> = LazyLock::new(|| {
            config::globs(&Vec::from_iter(BUILD_OUTPUT.split_whitespace()))
                .expect("the globs are valid")
        });
        let (project, root) = (&workspace.project, workspace.root());
        let slots = numbers(&workspace.kept(SLOTS)).into_iter().map(|it| workspace.slot_path(it));
        let mut others: Vec<_> = linked_worktrees(project).chain(slots).collect();
        others.retain(|it| *it != project.main && !checkout.starts_with(it));
        // Only the name counts: `config/lib/key` is no build output.
        let is_data = |path: &&PathBuf| {
            !HIDDEN.is_match(paths::name(path))
                && !is_tool_artifact(path)
                && kind(&project.main, path) == Kind::Other
        };
        let is_in_root =
            |path: &PathBuf| root.starts_with(&project.main) && path.starts_with(&root);
        let data = paths::outermost(ignored.to_vec());
        let data = data
            .iter()
            .filter(is_data)
            .map(|it| project.main.join(it))
            .filter(|it| !is_in_root(it));
        let own = [
            project.git_dir.clone(),
            project.main.join(".git"),
            project.home.clone(),
            workspace.kept(SLOTS),
        ];
        let readable =
            paths::outermost(data.chain(own).filter(|it| it.starts_with(&project.main)).collect());
        Self { checkout: checkout.into(), main: project.main.clone(), others, readable }
    }

    /// `None` where the system allows no namespace, or one would hide the user's home folder.
    pub fn view(&self, env: &Env) -> Option<View> {
        let is_bare = self.readable.contains(&self.main);
        let holds_home =
            env.get("HOME").is_some_and(|home| Path::new(home).starts_with(&self.main));
        let above = self.checkout.ancestors().skip(1).filter(|it| *it != self.main);
        (!holds_home && isolation::is_available()).then(|| View {
            checkout: self.checkout.clone(),
            main: (!is_bare).then(|| self.main.clone()),
            readable: self.readable.clone(),
            aliases: self.others.clone(),
            hidden: above.map(|it| it.join("node_modules")).filter(|it| it.is_dir()).collect(),
        })
    }

    /// Points every inherited path into another checkout at this one, unless it names a file that
    /// only the main checkout has and a gate may read.
    pub fn rewrite(&self, env: &mut Env) {
        let rewrite = |part: &[u8]| {
            let mut roots = self.others.iter().chain([&self.main]);
            let rename = |root: &PathBuf| {
                let is_named = memchr::memmem::find(part, root.as_os_str().as_bytes()).is_some();
                Rename { main: root, worktree: &self.checkout }.text(is_named.then_some(part)?)
            };
            roots.find_map(rename).filter(|_| !self.names_readable(part)).unwrap_or(part.into())
        };
        for (name, value) in env.clone().iter().filter(|(name, _)| *name != "HOME") {
            let parts: Vec<_> = value.as_bytes().split(|byte| *byte == b':').map(rewrite).collect();
            env.set(name, OsString::from_vec(parts.join(&b':')));
        }
        // Go looks for a workspace in every folder above.
        let has_workspace = |dir: &Path| dir.join("go.work").exists();
        if env.get("GOWORK").is_none()
            && !has_workspace(&self.checkout)
            && self.checkout.ancestors().any(has_workspace)
        {
            env.set("GOWORK", "off");
        }
    }

    fn names_readable(&self, text: &[u8]) -> bool {
        let is_only_there = |path: &&PathBuf| {
            path.strip_prefix(&self.main).is_ok_and(|it| !paths::exists(&self.checkout.join(it)))
        };
        let is_named =
            |path: &&PathBuf| memchr::memmem::find(text, path.as_os_str().as_bytes()).is_some();
        self.readable.iter().filter(is_named).any(|path| is_only_there(&path))
    }
}
