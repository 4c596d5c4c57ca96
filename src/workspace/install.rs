//! Fills an entry of the store, by running the install command on a tree with no packages.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::environment::is_particular;
use super::plan::{Command, PendingInstall, note_run};
use super::reads::{Observed, ReadWatch, Reads};
use super::slot::Slot;
use super::store::{Entry, Install, Rerun, Store};
use super::{PythonLayer, Task, inferred};
use crate::repo::oid;
use crate::worktree::deps::layout;
use crate::worktree::deps::{Kind, Rename, kind};
use crate::worktree::{allowed, paths};

/// These put their virtualenvs elsewhere unless they are told otherwise.
const OUTSIDE_TOOLS: [&str; 6] = ["poetry", "pipenv", "hatch", "conda", "mamba", "bundle"];

/// One run of the command that succeeded.
struct Attempt {
    outputs: Vec<PathBuf>,
    /// `None` if the filesystem does not tell.
    reads: Option<Observed>,
    /// It wrote to a cache, a Python layer or a copy such as `.env`, none of which is stored.
    wrote_beside: bool,
}

impl Slot {
    /// The slot holds the tree, and afterwards holds only that again. `like` has the submodules.
    pub fn install(&self, pending: &PendingInstall, like: &Path, task: Task) -> Result<Entry> {
        let (workspace, checkout) = (&self.folder.workspace, &self.folder.files);
        let command = match pending.command {
            Command::Setup(setup) => setup.to_owned(),
            Command::InferredFor(projects) => {
                inferred::command(projects, checkout, &workspace.env)?
            }
        };
        let mut is_seeded = false;
        let nothing =
            Attempt { outputs: Vec::new(), reads: Some(Observed::default()), wrote_beside: false };
        let attempt = match command.is_empty() {
            true => nothing,
            false => self.attempt(&command, pending, false, like, task).or_else(|why| {
                is_seeded = !task.cancel.is_cancelled()
                    && pending.of_main.iter().any(|it| it.kind == Kind::Packages && it.is_folder());
                if is_seeded { self.attempt(&command, pending, true, like, task) } else { Err(why) }
            })?,
        };
        let entry =
            Store(workspace).add(&pending.key, self.describe(command, attempt, is_seeded)?)?;
        if !entry.install.command.is_empty() {
            note_run(&self.folder.records(), &entry.dir)?;
            self.empty(like)?;
        }
        Ok(entry)
    }

    fn empty(&self, like: &Path) -> Result<()> {
        let folder = &self.folder;
        folder.workspace.keep_only(&[], &folder.files, &folder.records())?;
        folder.reset(&|path| self.caches().has(path))?;
        self.add_submodules(like)
    }

    fn attempt(
        &self,
        command: &str,
        pending: &PendingInstall,
        is_seeded: bool,
        like: &Path,
        task: Task,
    ) -> Result<Attempt> {
        let (folder, sources, mut place) =
            (&self.folder, self.folder.sources(), self.worktree.clone());
        self.empty(like)?;
        let mut given = pending.of_main.to_vec();
        given.retain(|it| !self.caches().has(&it.path) && (it.kind == Kind::Other || is_seeded));
        folder.with_cloner(task, |cloner| cloner.provide(&given))?;
        allowed::settle(&place)?;
        if !is_seeded
            && pending.of_main.iter().any(|it| is_virtualenv(&it.source.root.join(&it.path)))
        {
            // A bare `pip install` is meant for that virtualenv, and must not fall to the system's Python.
            place.env.set("PIP_REQUIRE_VIRTUALENV", "1");
        }
        // Or a `git status` in the command would read every file, since marking changes their ctime.
        place.env.add_git_settings(vec![("core.trustctime".into(), "false".into())]);
        let index = sources.git_dir.join("index");
        fs::remove_file(&index).and_then(|()| fs::copy(&sources.index, &index))?;
        File::open(&index)?.set_modified(SystemTime::now() + Duration::from_secs(2))?;
        let (tracked, started) = (sources.tracked()?, index.metadata()?);
        let copies = given.iter().filter(|it| it.kind == Kind::Other && !it.is_folder());
        let copies: Vec<_> = copies.map(|it| it.path.clone()).collect();
        let contents =
            || copies.iter().map(|it| fs::read(folder.files.join(it)).ok()).collect::<Vec<_>>();
        let before = contents();
        let watch = ReadWatch::begin(&folder.files, &tracked, &copies);
        folder.workspace.run_step("setup", command, &place, task)?;
        let reads = watch.map(|watch| watch.end(&pending.inputs));
        let (caches, mut outputs): (Vec<_>, Vec<_>) =
            sources.untracked()?.into_iter().partition(|path| self.caches().has(path));
        let is_copy = |path: &PathBuf| {
            let is_given = given.iter().any(|it| it.kind == Kind::Other && it.path == *path);
            copies.contains(path)
                || (is_given && folder.records().changes(&folder.files, path).is_empty())
        };
        outputs.retain(|path| !is_copy(path) && !layout::is_tool_artifact(path));
        let is_new = |file: fs::Metadata| {
            (file.ctime(), file.ctime_nsec()) >= (started.ctime(), started.ctime_nsec())
        };
        let mut cached = caches.iter().flat_map(|path| all_in(&folder.files.join(path)));
        let wrote_beside = contents() != before
            || PythonLayer::of(&place.env).is_some_and(|it| it.has_packages())
            || cached.any(|it| it.metadata().is_ok_and(is_new));
        Ok(Attempt { outputs, reads, wrote_beside })
    }

    fn describe(&self, command: String, attempt: Attempt, is_seeded: bool) -> Result<Install> {
        let Attempt { mut outputs, reads, wrote_beside } = attempt;
        let (workspace, checkout) = (&self.folder.workspace, &self.folder.files);
        let is_package = |path: &PathBuf| kind(checkout, path) == Kind::Packages;
        let built: Vec<_> = outputs.iter().filter(|it| !is_package(it)).collect();
        let has_copied_code = self.has_copied_code(&outputs);
        let cannot_be_cloned = wrote_beside
            || is_particular(&command, &workspace.config)
            || built.iter().any(|path| names_checkout_in_binary(checkout, path));
        let reads = match reads {
            _ if has_copied_code => Reads::WholeTree,
            _ if cannot_be_cloned => Reads::NONE,
            Some(observed) => observed.into_reads(!built.is_empty()),
            None if built.is_empty() => Reads::NONE,
            None => Reads::WholeTree,
        };
        let is_beside_packages = |path: &PathBuf| {
            is_package(path)
                && (paths::name(path).ends_with(".egg-info") || checkout.join(path).is_file())
        };
        let calls = crate::shell::calls(&command);
        let uses_outside_tool =
            calls.iter().filter_map(|it| it.words.first()).any(|it| OUTSIDE_TOOLS.contains(&&**it));
        let is_outside = outputs.iter().all(is_beside_packages)
            || (uses_outside_tool
                && !outputs
                    .iter()
                    .any(|it| it.starts_with("vendor") || is_virtualenv(&checkout.join(it))));
        let rerun = match (cannot_be_cloned, is_outside && !command.is_empty()) {
            (true, _) => Rerun::ForEachUse,
            (false, true) => Rerun::ForEachCheckout,
            (false, false) => Rerun::Never,
        };
        outputs.retain(|path| !cannot_be_cloned || is_package(path));
        let repo = self.worktree.repo().objects()?;
        let tree =
            repo.find_tree(oid(self.folder.tree().context("nothing is checked out")?.as_str())?)?;
        let fingerprint = reads.fingerprint(&repo, &tree, &workspace.project.main);
        Ok(Install {
            command,
            made_at: checkout.clone(),
            outputs,
            reads,
            fingerprint,
            rerun,
            is_seeded,
        })
    }

    /// Whether a package is a copy of the project's own code. A package manager may take that from
    /// its cache without reading the sources.
    fn has_copied_code(&self, outputs: &[PathBuf]) -> bool {
        let checkout = &self.folder.files;
        let rename = Rename { main: checkout, worktree: Path::new("/elsewhere") };
        let is_local = |url: &str| rename.text(url.as_bytes()).is_some();
        let mut all = outputs.iter().flat_map(|path| all_in(&checkout.join(path)));
        all.any(|it| layout::copied_package(it.path(), it.path(), is_local).is_some())
    }
}

fn is_virtualenv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

fn all_in(path: &Path) -> impl Iterator<Item = ignore::DirEntry> + use<> {
    let mut walk = ignore::WalkBuilder::new(path);
    let is_link = path.is_symlink();
    walk.standard_filters(false).build().flatten().take_while(move |_| !is_link)
}

/// Relocation rewrites text, but cannot repair a build folder's binary state.
fn names_checkout_in_binary(checkout: &Path, path: &Path) -> bool {
    let name = memchr::memmem::Finder::new(checkout.as_os_str().as_encoded_bytes());
    let files =
        all_in(&checkout.join(path)).filter(|it| it.file_type().is_some_and(|it| it.is_file()));
    let mut contents = files
        .filter(|it| !layout::is_tool_artifact(it.path()))
        .filter_map(|it| fs::read(it.path()).ok());
    contents.any(|content| content.contains(&0) && name.find(&content).is_some())
}
