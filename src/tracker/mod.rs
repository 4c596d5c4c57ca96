//! Where issues come from. A source implements [`Tracker`], and is chosen and opened in this file.

mod cache;
mod command;
mod draft;
pub mod github;
mod local;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{self, IssueSource};
use crate::process::Env;
use crate::project::Project;
use crate::text;

pub use crate::session::repository::Scope;
pub use cache::Cache;
pub use draft::{IssueDraft, write as write_draft};
pub use local::stamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Issue {
    pub id: String,
    pub title: String,
    pub labels: Vec<String>,
    pub body: String,
    pub url: Option<String>,
    pub author: Option<String>,
    /// Whether its author may direct an agent with nobody watching.
    pub is_trusted: bool,
    /// Who works on it, as far as the tracker knows.
    pub claimed_by: Option<String>,
    /// It waits for another issue that is still open.
    pub is_blocked: bool,
}

impl Issue {
    pub fn has_label(&self, wanted: &str) -> bool {
        let wanted = text::one_line(wanted).to_lowercase();
        self.labels.iter().any(|label| label.to_lowercase() == wanted)
    }
}

fn tidy_labels(labels: &[String]) -> Vec<String> {
    labels.iter().map(|label| text::one_line(label)).filter(|label| !label.is_empty()).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub issues: Vec<Issue>,
    /// Issues that could not be read: the id, and why.
    pub problems: Vec<(String, String)>,
}

const READ_ONLY: &str = "spinney only reads this source of issues; write the issue in your tracker";

/// A source of issues, opened for one request. Every method may block.
pub trait Tracker: Send {
    /// The open issues.
    fn list(&self) -> Result<Listing>;

    /// The issue that the user means by `wanted`, whole and as it is now.
    fn get(&self, wanted: &str) -> Result<Issue>;

    fn scope(&self) -> Scope {
        Scope::default()
    }

    /// The folder that holds the issues, if they are files.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// A number that differs whenever the list would, if that is cheap to tell.
    fn stamp(&self) -> Option<u64> {
        None
    }

    /// Where a new issue would be published; `None` if it stays on this machine.
    fn audience(&self) -> Result<Option<String>> {
        bail!(READ_ONLY)
    }

    /// Makes a new issue. Returns its id, and its path or address.
    fn create(&self, _draft: &IssueDraft) -> Result<(String, String)> {
        bail!(READ_ONLY)
    }
}

/// Whether the issues are known to be in the folder, without running a program.
fn is_local(project: &Project, config: &config::Issues) -> bool {
    match config.source {
        Some(source) => source == IssueSource::Local,
        None => config.command.is_none() && project.main.join(local::FOLDER).exists(),
    }
}

/// The project's tracker. Programs that it runs get `env`.
pub fn open(project: &Project, config: &config::Issues, env: &Env) -> Result<Box<dyn Tracker>> {
    let folder = || Box::new(local::Folder::of(project));
    Ok(match (config.source, &config.command) {
        (None, Some(words)) => Box::new(command::Program::new(project, config, words, env)),
        (Some(IssueSource::Local), _) => folder(),
        (Some(IssueSource::Github) | None, _) => match github::repository(project, config, env)? {
            Some(repository) => Box::new(github::GithubIssues::new(repository, config, env)),
            None => folder(),
        },
    })
}

/// The open issues as far as they are known without running a program.
pub fn known_issues(project: &Project, config: &config::Issues) -> Vec<Issue> {
    let (cache, folder) = (Cache::of(project), local::Folder::of(project));
    let listing = match is_local(project, config) {
        true => cache.unchanged(folder.stamp(), false).or_else(|| folder.list().ok()),
        false => cache.last(),
    };
    listing.unwrap_or_default().issues
}

/// A cached list, for a tracker that cannot fetch one issue: it lists once, however many issues a
/// request names.
#[derive(Default)]
struct CachedListing(OnceCell<Listing>);

impl CachedListing {
    fn find(&self, tracker: &dyn Tracker, wanted: &str, why_empty: &str) -> Result<Issue> {
        let listing = match self.0.get() {
            Some(listing) => listing,
            None => tracker.list().map(|listing| self.0.get_or_init(|| listing))?,
        };
        listing.find(wanted, why_empty).cloned()
    }
}

impl Listing {
    /// Turns the issues that share an id into one problem, since nobody can tell which is meant.
    fn reject_duplicate_ids(&mut self, explain: impl Fn(&str) -> String) {
        let mut seen = HashSet::new();
        let ids = self.issues.iter().map(|it| &it.id).chain(self.problems.iter().map(|it| &it.0));
        let twins: BTreeSet<String> = ids.filter(|id| !seen.insert(*id)).cloned().collect();
        self.issues.retain(|issue| !twins.contains(&issue.id));
        self.problems.retain(|(id, _)| !twins.contains(id));
        self.problems.extend(twins.iter().map(|id| (id.clone(), explain(id))));
    }

    /// The issue that the user means by `wanted`.
    fn find(&self, wanted: &str, why_empty: &str) -> Result<&Issue> {
        let readable = self.issues.iter().map(|issue| issue.id.as_str());
        let ids: Vec<_> = readable.chain(self.problems.iter().map(|(id, _)| id.as_str())).collect();
        let exact: Vec<_> = ids.iter().filter(|id| **id == wanted).collect();
        let near: Vec<_> = ids.iter().filter(|id| is_named_by(id, wanted)).collect();
        let id = match (&exact[..], &near[..]) {
            ([id], _) | ([], [id]) => **id,
            (_, []) if ids.is_empty() => {
                bail!(
                    "unknown issue `{wanted}`: {why_empty}. Use --prompt for a task without an issue"
                )
            }
            (_, []) => bail!(text::unknown("issue", wanted, ids.iter().copied())),
            (_, several) => {
                let several: Vec<_> = several.iter().map(|id| **id).collect();
                bail!("`{wanted}` could mean several issues: {}", several.join(", "))
            }
        };
        match self.issues.iter().find(|issue| issue.id == id) {
            Some(issue) => Ok(issue),
            None => bail!(
                self.problems
                    .iter()
                    .filter(|p| p.0 == id)
                    .map(|p| p.1.as_str())
                    .collect::<String>()
            ),
        }
    }
}

/// `42`, `#42` and `42.md` name `42`; the first two also name `042-fix-login`.
pub fn is_named_by(id: &str, wanted: &str) -> bool {
    let wanted = bare_id(wanted);
    id.to_lowercase() == wanted
        || wanted.parse().is_ok_and(|number: u64| leading_number(id) == Some(number))
}

/// What the user typed for an issue, in lower case and without `#` and `.md`.
pub fn bare_id(wanted: &str) -> String {
    let wanted = wanted.trim_start_matches('#').to_lowercase();
    wanted.strip_suffix(".md").unwrap_or(&wanted).to_owned()
}

pub fn leading_number(id: &str) -> Option<u64> {
    id.split(['-', '_', ' ']).next()?.parse().ok()
}
