//! A spare's checked-out files. They come with their index, so git redoes only what differs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Spare;
use crate::git::{CommitId, Git};
use crate::process::Env;
use crate::project::Project;
use crate::text;
use crate::worktree::deps::{Listing, Tree};
use crate::worktree::{Worktree, paths};

const RECORD: &str = "checkout";
/// The settings that decide what git writes for a blob, and what it keeps in the index.
const SETTINGS: &str = r"^(core\.(autocrlf|eol|symlinks|filemode|ignorecase|ignorestat|attributesfile|precomposeunicode|sparsecheckout)$|(filter|attr|index|feature)\.|lfs\.fetch)";
/// Git rereads a file that is as new as the index, to the second.
const GITS_TICK: Duration = Duration::from_millis(1100);

#[derive(Serialize, Deserialize)]
struct Checkout {
    commit: CommitId,
    rules: String,
    /// Earlier than every file.
    born: SystemTime,
    listings: Vec<Listing>,
}

/// What the sources are to be.
pub struct Wanted<'a> {
    project: &'a Project,
    env: &'a Env,
    commit: CommitId,
    rules: String,
}

impl<'a> Wanted<'a> {
    /// As git would check out `commit` in `dir`. `None` for a sparse checkout, which is left to git.
    pub fn in_checkout(
        dir: &Path,
        commit: CommitId,
        project: &'a Project,
        env: &'a Env,
    ) -> Result<Option<Self>> {
        let config = || Git::with_env(dir, env).arg("config");
        let settings = config().args(["--get-regexp", SETTINGS]).optional()?.unwrap_or_default();
        let get = |kind, key: &str| match settings.contains(key) {
            true => config().args([kind, key]).optional(),
            false => Ok(None),
        };
        if get("--type=bool", "core.sparsecheckout")?.is_some_and(|it| it == "true") {
            return Ok(None);
        }
        let users =
            get("--type=path", "core.attributesfile")?.map(|it| dir.join(it)).or_else(|| {
                let home = || Some(Path::new(env.get("HOME")?).join(".config"));
                Some(
                    env.get("XDG_CONFIG_HOME")
                        .map(PathBuf::from)
                        .or_else(home)?
                        .join("git/attributes"),
                )
            });
        let attributes = users.into_iter().chain([project.git_dir.join("info/attributes")]);
        let mut rules = text::fingerprint(&settings);
        rules.extend(attributes.map(|file| text::fingerprint(fs::read(file).unwrap_or_default())));
        Ok(Some(Self { project, env, commit, rules }))
    }
}

impl Spare {
    fn sources(&self) -> PathBuf {
        self.0.join("sources")
    }

    fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    /// The record of the sources, if they are untouched and git can make `wanted` out of them.
    fn usable_checkout(&self, wanted: &Wanted) -> Result<Checkout> {
        let checkout: Checkout = self.read(RECORD)?;
        ensure!(checkout.rules == wanted.rules, "git's settings have changed");
        if checkout.commit != wanted.commit {
            let diff = Git::new(&wanted.project.main).args(["diff-tree", "-r", "--name-only"]);
            let diff = diff.arg(&checkout.commit).arg(&wanted.commit);
            let changed = diff.args(["--", ":(glob)**/.gitattributes", ".lfsconfig"]).bytes()?;
            ensure!(changed.is_empty(), "attributes have changed");
        }
        let root = File::open(self.sources())?;
        ensure!(checkout.listings.iter().all(|it| it.is_current(&root)), "it was edited");
        Ok(checkout)
    }

    pub(super) fn has_sources(&self, wanted: &Wanted) -> bool {
        self.usable_checkout(wanted).is_ok_and(|checkout| checkout.commit == wanted.commit)
    }

    pub(super) fn has_any_sources(&self) -> bool {
        paths::exists(&self.index())
    }

    pub(super) fn drop_sources(&self) -> Result<()> {
        let parts = [self.0.join(RECORD), self.index(), self.sources()];
        Ok(parts.iter().try_for_each(|part| paths::remove_all(part))?)
    }

    pub(super) fn check_out(&self, wanted: &Wanted, born: SystemTime) -> Result<()> {
        if self.usable_checkout(wanted).is_err() {
            self.drop_sources()?;
            fs::create_dir(self.sources())?;
        }
        let git = || {
            let settings = ["core.hooksPath=/dev/null", "core.fsmonitor=", "core.splitIndex=false"];
            Git::with_env(&self.sources(), wanted.env)
                .args(settings.into_iter().flat_map(|setting| ["-c", setting]))
                .env("GIT_DIR", &wanted.project.git_dir)
                .env("GIT_WORK_TREE", self.sources())
                .env("GIT_INDEX_FILE", self.index())
        };
        let read_tree = ["read-tree", "--reset", "-u", "--no-recurse-submodules"];
        git().args(read_tree).arg(&wanted.commit).run()?;
        std::thread::sleep(GITS_TICK);
        let listings = Tree { root: &self.sources(), place: None }.list_all("".as_ref())?;
        git().args(["update-index", "--refresh", "--force-write-index"]).run()?;
        let others = git().args(["ls-files", "--others", "--directory"]).bytes()?;
        ensure!(others.is_empty(), "something else has written to the spare");
        let (commit, rules) = (wanted.commit.clone(), wanted.rules.clone());
        self.write(RECORD, &Checkout { commit, rules, born, listings })
    }

    /// Whether a worktree has taken the sources.
    pub fn gave_sources(&self) -> bool {
        paths::exists(&self.0.join("given"))
    }

    /// Moves the sources into an empty `worktree`, where `git reset --hard` must follow.
    /// It may stop at any step: git restores what is missing.
    pub fn give_sources(&self, worktree: &Worktree, git_dir: &Path, head: CommitId) -> Result<()> {
        ensure!(self.has_any_sources(), "there are none");
        let wanted = Wanted::in_checkout(&worktree.path, head, &worktree.project, &worktree.env)?;
        let Some(wanted) = wanted else { return Ok(()) };
        let checkout = self.usable_checkout(&wanted)?;
        // Clones are made older than this file, and must be older than these sources.
        File::open(worktree.path.join(".git"))?.set_modified(checkout.born)?;
        crate::files::write_atomic(&git_dir.join("index"), fs::read(self.index())?)?;
        for entry in fs::read_dir(self.sources())?.collect::<Result<Vec<_>, _>>()? {
            fs::rename(entry.path(), worktree.path.join(entry.file_name()))?;
        }
        Ok(fs::rename(self.index(), self.0.join("given"))?)
    }
}
