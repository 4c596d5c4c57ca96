//! Finds commits that were made in a session's worktree and reached the base without landing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Change, Subject};
use crate::git::{self, CommitId, Git};
use crate::project::Project;
use crate::text;

#[derive(Serialize, Deserialize)]
pub struct Base {
    /// The base's tip when it was last checked.
    seen: CommitId,
    /// Each commit that reached the base without landing, with the worktree where it was made.
    unchecked: BTreeMap<String, PathBuf>,
}

impl Base {
    pub fn now(project: &Project, name: &str) -> Result<Option<Self>> {
        let tip = git::branch_tip(&project.git_dir, name)?;
        Ok(tip.map(|seen| Self { seen, unchecked: BTreeMap::new() }))
    }

    pub fn change<'a>(
        &mut self,
        project: &Project,
        name: &str,
        worktrees: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Option<Change>> {
        let Some(tip) = git::branch_tip(&project.git_dir, name)? else { return Ok(None) };
        if tip != self.seen {
            let landed = ["--remotes", "--glob=refs/spinney/*/commits/*", self.seen.as_str()];
            let new = commits(project, &[&[tip.as_str(), "--not"], &landed[..]].concat())?;
            for worktree in worktrees.filter(|it| !new.is_empty() && it.join(".git").exists()) {
                let own = made_in(worktree).into_iter().filter(|it| new.contains(it));
                self.unchecked.extend(own.map(|commit| (commit, worktree.clone())));
            }
            self.seen = tip.clone();
            self.unchecked.retain(|commit, _| contains(project, tip.as_str(), commit));
        }
        let Some((commit, worktree)) = self.unchecked.first_key_value() else { return Ok(None) };
        let text = format!(
            "{name} has {} that no approval landed, such as {} from {}",
            text::count(self.unchecked.len(), "commit"),
            CommitId::new(commit).short(),
            worktree.display()
        );
        Ok(Some(Change { name: name.into(), text, holds_landings: true, subject: Subject::Base }))
    }

    pub fn accept(&mut self) {
        self.unchecked.clear();
    }

    /// Moves the base back to where it was before the first unchecked commit.
    pub fn put_back(&self, project: &Project, name: &str, sessions: &[PathBuf]) -> Result<()> {
        let (full, tip) = (format!("refs/heads/{name}"), self.seen.as_str());
        let log =
            Git::new(&project.git_dir).args(["rev-list", "--walk-reflogs", &full, "--"]).text()?;
        let is_clean = |was: &&str| !self.unchecked.keys().any(|it| contains(project, was, it));
        let was = log.lines().find(is_clean);
        let was = was.with_context(|| format!("git has no log of where {name} was"))?;
        ensure!(
            commits(project, &["--no-merges", tip, "--not", was])?
                .iter()
                .all(|it| self.unchecked.contains_key(it)),
            "{name} has other commits on top. Revert the session's with git, then run \
             `spinney guard --accept {name}`"
        );
        let checkouts = git::checkouts(&project.git_dir)?;
        for checkout in checkouts.iter().filter(|it| it.branch.as_ref() == Some(&full)) {
            if !sessions.contains(&checkout.path) {
                return Git::new(&checkout.path).args(["reset", "--quiet", "--keep", was]).run();
            }
            // The session keeps its files and commits.
            Git::new(&checkout.path).args(["update-ref", "--no-deref", "HEAD", tip]).run()?;
        }
        Git::new(&project.git_dir)
            .args(["update-ref", "-m", "spinney: put back", &full, was, tip])
            .run()
    }
}

fn commits(project: &Project, range: &[&str]) -> Result<BTreeSet<String>> {
    let list = Git::new(&project.git_dir).args(["rev-list", "--ignore-missing"]).args(range);
    Ok(list.text()?.lines().map(Into::into).collect())
}

fn contains(project: &Project, tip: &str, commit: &str) -> bool {
    Git::new(&project.git_dir).args(["merge-base", "--is-ancestor", commit, tip]).run().is_ok()
}

/// The commits that were made in `worktree`. They are picked from the reflog of its `HEAD`, which
/// also lists commits that it only checked out.
fn made_in(worktree: &Path) -> Vec<String> {
    let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"];
    let log = Git::new(worktree).args(log).text().unwrap_or_default();
    let makes = |message: &str| {
        let (action, detail) = message.split_once(": ").unwrap_or_default();
        let steps = ["(pick)", "(reword)", "(squash)", "(fixup)", "(continue)"];
        let is_commit =
            matches!(action.split(' ').next(), Some("commit" | "cherry-pick" | "revert" | "am"));
        (is_commit || steps.iter().any(|it| action.ends_with(it))) && detail != "fast-forward"
    };
    let entries = log.lines().filter_map(|it| it.split_once(' '));
    entries.filter(|(_, message)| makes(message)).map(|(commit, _)| commit.into()).collect()
}
