//! A stash for each session. Git has one for all worktrees, where `pop` takes whatever is on top.
//!
//! Like git's, it is the log of a ref. Git still makes and applies the entries.

use std::ffi::OsString;
use std::fs::File;

use anyhow::{Context, Result, bail, ensure};

use super::Answer;
use super::own::SessionGit;
use super::real::RealGit;
use crate::process::{variable, vars};
use crate::project::Project;

const SHARED: &str = "refs/stash";

pub struct Stash<'a> {
    git: &'a RealGit<'a>,
    project: &'a Project,
    name: String,
}

/// Whether `word` names an entry, as in `git diff stash@{1}`.
pub fn is_entry(word: &OsString) -> bool {
    word.to_str().is_some_and(|it| it.trim_start_matches("refs/").starts_with("stash@{"))
}

impl<'a> Stash<'a> {
    /// The stash of a session, which is kept as long as its other refs, or of a clean checkout,
    /// which ends with the check.
    pub fn of(git: &'a RealGit, own: &SessionGit, project: &'a Project) -> Self {
        let name = variable(vars::STASH).filter(|_| own.git_dir.starts_with(&project.git_dir));
        Self { git, project, name: name.unwrap_or("refs/worktree/stash".into()) }
    }

    /// The command's words, with this stash's entries in place of the developer's.
    pub fn translated(&self) -> Vec<OsString> {
        let translate = |word: &OsString| match word.to_str().and_then(|it| it.split_once('@')) {
            Some((_, place)) if is_entry(word) => format!("{}@{place}", self.name).into(),
            _ => word.clone(),
        };
        self.git.line.words.iter().map(translate).collect()
    }

    pub fn run(&self) -> Result<Answer> {
        let Self { git, name, .. } = self;
        Ok(match git.line.action() {
            "list" => self.list()?,
            "show" | "apply" => Answer::Run(git.with(self.on_entry(git.line.action())?.0)),
            "pop" => {
                let (words, entry) = self.on_entry("apply")?;
                let status = git.run(words)?;
                if status.success() {
                    self.remove(&entry)?;
                }
                Answer::Ended(status)
            }
            "drop" => {
                self.remove(&self.on_entry("drop")?.1).map(|()| Answer::Print(String::new()))?
            }
            "clear" => Answer::Run(git.with(["update-ref", "-d", name])),
            "store" => {
                let options = git.line.options("message/m=");
                let commit = options.operand(1).context("name the commit to store")?;
                self.add(commit, options.value("message").unwrap_or("Stored"))?;
                Answer::Print(String::new())
            }
            "create" => Answer::Run(git.as_given()),
            "branch" | "import" | "export" => {
                bail!(
                    "this session has a stash of its own. Use `git switch -c` and `git stash pop`"
                )
            }
            _ => self.push()?,
        })
    }

    /// The commit and the message of each entry, the newest first.
    fn entries(&self, name: &str) -> Result<Vec<(String, String)>> {
        let list = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", name, "--"];
        let listing = self.git.ask(list)?.unwrap_or_default();
        let entries = listing.lines().filter_map(|it| it.split_once(' '));
        Ok(entries.map(|(commit, message)| (commit.into(), message.into())).collect())
    }

    fn list(&self) -> Result<Answer> {
        if self.entries(&self.name)?.is_empty() {
            return Ok(Answer::Print(String::new()));
        }
        let log = ["log", "--walk-reflogs", "--first-parent", "--format=%gd: %gs"].map(Into::into);
        let words = [&log, &self.git.line.words[2..], &[(&self.name).into(), "--".into()]].concat();
        let listing =
            self.git.ask(words)?.context("`git stash list` does not take these options")?;
        let short = self.name.trim_start_matches("refs/");
        Ok(Answer::Print(listing.replace(&format!("{short}@{{"), "stash@{")))
    }

    /// The words of `git stash ACTION` for the entry that is meant, and that entry.
    fn on_entry(&self, action: &str) -> Result<(Vec<OsString>, String)> {
        let (options, named): (Vec<_>, Vec<_>) = (self.translated().split_off(2).into_iter())
            .partition(|word| word.as_encoded_bytes().starts_with(b"-"));
        ensure!(named.len() < 2, "name one entry of the stash");
        let entry = match named.first().map_or("0".into(), |it| it.to_string_lossy()) {
            word if word == "stash" || word == SHARED => format!("{}@{{0}}", self.name),
            word if word.parse::<u16>().is_ok() => format!("{}@{{{word}}}", self.name),
            word => word.into_owned(),
        };
        ensure!(
            self.git.ask(["rev-parse", "--verify", "-q", &entry])?.is_some(),
            "this session's stash has no such entry. `git stash list` shows what it has"
        );
        let words = [vec!["stash".into(), action.into()], options, vec![(&entry).into()]];
        Ok((words.concat(), entry))
    }

    fn add(&self, commit: &str, message: &str) -> Result<()> {
        let added =
            self.git.run(["update-ref", "--create-reflog", "-m", message, &self.name, commit])?;
        ensure!(added.success(), "cannot put {commit} in this session's stash");
        Ok(())
    }

    fn remove(&self, entry: &str) -> Result<()> {
        ensure!(entry.starts_with(&self.name), "{entry} is not in this session's stash");
        let removed = match self.entries(&self.name)?.len() {
            1 => self.git.run(["update-ref", "-d", &self.name])?,
            _ => self.git.run(["reflog", "delete", "--updateref", "--rewrite", entry])?,
        };
        ensure!(removed.success(), "cannot drop {entry}");
        Ok(())
    }

    /// Git can only push to the shared stash, so the entry is moved from there at once.
    fn push(&self) -> Result<Answer> {
        let turn = File::open(&self.project.git_dir)?;
        turn.lock()?;
        let branch = self.git.ask(["branch", "--show-current"])?.filter(|it| !it.is_empty());
        let place = format!("n {}: ", branch.as_deref().unwrap_or("(no branch)"));
        let before = self.entries(SHARED)?;
        let status = self.git.run(&self.git.line.words)?;
        // The developer may have stashed meanwhile.
        let is_made =
            |entry: &(String, String)| !before.contains(entry) && entry.1.contains(&place);
        if let Some((at, (commit, message))) =
            self.entries(SHARED)?.iter().enumerate().find(|(_, it)| is_made(it))
        {
            self.add(commit, message)?;
            self.git.run(["stash", "drop", "--quiet", &format!("{SHARED}@{{{at}}}")])?;
        }
        Ok(Answer::Ended(status))
    }
}
