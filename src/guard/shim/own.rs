//! What belongs to the session whose git this is.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::effect::Claim;
use super::real::{Place, RealGit};
use crate::git::loose;
use crate::process::{variable, vars};
use crate::project::Project;
use crate::worktree::record::own_git_dir;

/// Lists the refs and the worktrees that the session has made, one on each line.
const MADE: &str = "spinney-made";

pub struct SessionGit {
    pub worktree: PathBuf,
    /// Git's folder for the worktree. What the shim keeps there ends with the worktree.
    pub git_dir: PathBuf,
}

impl SessionGit {
    /// The session that the environment names, or else the one whose worktree holds the current
    /// folder.
    pub fn find() -> Option<Self> {
        let worktree = variable(vars::WORKTREE).map(PathBuf::from).or_else(|| {
            let here = std::env::current_dir().ok()?;
            let is_linked =
                |dir: &&Path| own_git_dir(dir).is_some_and(|it| it.join("commondir").exists());
            here.ancestors().find(is_linked).map(Into::into)
        })?;
        Some(Self { git_dir: own_git_dir(&worktree)?.canonicalize().ok()?, worktree })
    }

    fn made(&self) -> Vec<String> {
        let list = fs::read_to_string(self.git_dir.join(MADE)).unwrap_or_default();
        list.lines().map(Into::into).collect()
    }

    fn note_made(&self, name: &str) -> Result<()> {
        if self.made().iter().any(|it| it == name) {
            return Ok(());
        }
        let path = self.git_dir.join(MADE);
        let list = OpenOptions::new().create(true).append(true).open(&path);
        list.and_then(|mut it| it.write_all(format!("{name}\n").as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The git folders of the session's worktree and of the worktrees that it has added.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        let added = self.made().into_iter().filter(|it| it.starts_with('/'));
        let added = added.filter_map(|it| own_git_dir(it.as_ref())?.canonicalize().ok());
        added.chain([self.git_dir.clone()]).collect()
    }

    pub fn has(&self, place: &Place, project: &Project) -> bool {
        self.git_dirs().iter().any(|it| place.git_dir.starts_with(it))
            && place.top.as_ref() != Some(&project.main)
    }

    /// Refuses a command in `place` that would change what is not the session's.
    pub fn require(&self, claims: &[Claim], place: &Place, git: &RealGit) -> Result<()> {
        let base = variable(vars::BASE);
        let current = loose::branch_of(&place.git_dir);
        let is_on_base = base.is_some() && current == base;
        ensure!(
            !is_on_base || matches!(git.line.name(), "checkout" | "switch"),
            "this worktree is on {}, which only the developer moves. Go back with `git switch {}`",
            base.unwrap_or_default(),
            variable(vars::BRANCH).unwrap_or("-".into())
        );
        let mut names = Vec::new();
        for claim in claims {
            names.extend(match claim {
                Claim::Branch(name) => {
                    Some(self.free_ref(branch_ref(name, git)?, &current, git)?)
                }
                // Names such as `HEAD` are each worktree's own.
                Claim::Ref(name) if !name.starts_with("refs/") => None,
                Claim::Ref(name) => Some(self.free_ref(name.clone(), &current, git)?),
                Claim::Checkout(path) => Some(self.free_checkout(path, place)?),
            });
        }
        // The branch that the session leaves is recorded as its own, so that it can switch back.
        let left = current.filter(|_| !is_on_base && !claims.is_empty());
        names.extend(left.map(|it| format!("refs/heads/{it}")));
        names.iter().try_for_each(|name| self.note_made(name))
    }

    /// Returns `name` if the ref is the session's or does not exist, and refuses otherwise.
    fn free_ref(&self, name: String, current: &Option<String>, git: &RealGit) -> Result<String> {
        let branch = name.strip_prefix("refs/heads/").map(String::from);
        let is = |other: &Option<String>| branch.is_some() && branch == *other;
        let is_reserved = is(&variable(vars::BASE))
            || name == "refs/stash"
            || ["refs/spinney/", "refs/replace/"].iter().any(|it| name.starts_with(it));
        let is_own = is(current) || is(&variable(vars::BRANCH)) || self.made().contains(&name);
        if !is_reserved && (is_own || git.ask(["show-ref", "--verify", "-q", &name])?.is_none()) {
            return Ok(name);
        }
        let name = branch.as_ref().unwrap_or(&name);
        anyhow::bail!(
            "{name} is not this session's, so it cannot be checked out, moved or deleted here. \
             `git merge {name}` takes it in, and `git switch --detach {name}` shows it. The \
             developer lands your changes when your turn ends"
        )
    }

    /// Returns the full path if the session has added that worktree or there is none, and refuses
    /// otherwise.
    fn free_checkout(&self, path: &str, place: &Place) -> Result<String> {
        let full = resolved(&place.folder.join(path));
        let name = full.to_string_lossy().into_owned();
        // Git also takes the end of a worktree's path for its name.
        let is_named = |it: &crate::git::Checkout| it.path == full || it.path.ends_with(path);
        let made = self.made();
        let is_others =
            |it: &crate::git::Checkout| !made.iter().any(|own| it.path == Path::new(own));
        ensure!(
            !crate::git::checkouts(&place.git_dir)?.iter().any(|it| is_named(it) && is_others(it)),
            "you did not add the worktree {path}, so it stays as it is"
        );
        Ok(name)
    }
}

fn branch_ref(name: &str, git: &RealGit) -> Result<String> {
    let name = if name == "-" { "@{-1}" } else { name };
    let meant = match name.contains("@{") {
        true => git.ask(["check-ref-format", "--branch", name])?,
        false => None,
    };
    Ok(format!("refs/heads/{}", meant.as_deref().unwrap_or(name)))
}

/// `path` with its symbolic links resolved, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.into(),
    })
}
