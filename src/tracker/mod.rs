//! Where issues come from. A source implements [`Tracker`] and has one arm in [`open`].

mod local;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{self, IssueSource};
use crate::process::Env;
use crate::project::Project;
use crate::text;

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub issues: Vec<Issue>,
    /// Issues that could not be read: the id, and why.
    pub problems: Vec<(String, String)>,
}

/// A source of issues, opened for one request. Every method may block.
pub trait Tracker: Send {
    /// The open issues.
    fn list(&self) -> Result<Listing>;

    /// The issue that the user means by `wanted`, whole and as it is now.
    fn get(&self, wanted: &str) -> Result<Issue>;

    /// Tells others that work on the issue has begun.
    fn claim(&self, _id: &str) -> Result<()> {
        Ok(())
    }

    /// Takes back a claim.
    fn release(&self, _id: &str) -> Result<()> {
        Ok(())
    }

    /// Tells others that the work has landed.
    fn finish(&self, _id: &str) -> Result<()> {
        Ok(())
    }

    fn comment(&self, _id: &str, _text: &str) -> Result<()> {
        Ok(())
    }
}

/// The project's tracker. Programs that it runs get `env`.
pub fn open(project: &Project, config: &config::Issues, _env: &Env) -> Result<Box<dyn Tracker>> {
    Ok(match config.source {
        None | Some(IssueSource::Local) => Box::new(local::Folder::of(project)),
        Some(IssueSource::Github) => bail!("this version cannot read issues from GitHub"),
    })
}

impl Listing {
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
    let wanted = wanted.trim_start_matches('#').to_lowercase();
    let wanted = wanted.strip_suffix(".md").unwrap_or(&wanted);
    id.to_lowercase() == wanted
        || wanted.parse().is_ok_and(|number: u64| leading_number(id) == Some(number))
}

fn leading_number(id: &str) -> Option<u64> {
    id.split(['-', '_', ' ']).next()?.parse().ok()
}
