//! Where issues come from.

mod local;

use anyhow::{Result, bail};

use crate::config::{self, IssueSource};
use crate::project::Project;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    pub id: String,
    pub title: String,
    pub labels: Vec<String>,
    pub body: String,
}

#[derive(Default)]
pub struct Listing {
    pub issues: Vec<Issue>,
    /// Issues that could not be read: the id, and why.
    pub problems: Vec<(String, String)>,
}

pub fn list(project: &Project, config: &config::Issues) -> Result<Listing> {
    match config.source {
        IssueSource::Local => local::list(project),
    }
}

impl Listing {
    /// The issue that the user means by `wanted`.
    pub fn find(&self, wanted: &str) -> Result<&Issue> {
        let readable = self.issues.iter().map(|issue| issue.id.as_str());
        let ids: Vec<_> = readable.chain(self.problems.iter().map(|(id, _)| id.as_str())).collect();
        let exact: Vec<_> = ids.iter().filter(|id| **id == wanted).collect();
        let near: Vec<_> = ids.iter().filter(|id| is_named_by(id, wanted)).collect();
        let id = match (&exact[..], &near[..]) {
            ([id], _) | ([], [id]) => **id,
            (_, []) if ids.is_empty() => {
                bail!(
                    "unknown issue `{wanted}`: {} holds no .md files. Use --prompt for a task without an issue",
                    local::FOLDER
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
