//! Reads a repository's issues.

mod card;
mod claim;

use serde::Deserialize;
use serde_json::{Value, json};

use super::parts::{Account, Authorship, Page};
use super::{Gh, GithubError, Repository};

pub use claim::{Claim, ClaimState};

const LIST: &str = concat!(include_str!("list.graphql"), include_str!("fields.graphql"));
const GET: &str = concat!(include_str!("get.graphql"), include_str!("fields.graphql"));
/// Older Enterprise servers lack this field.
const BLOCKERS: &str = "issueDependenciesSummary";
/// The most open issues that are read, and the most comments of one issue.
pub const MOST: usize = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issue {
    pub number: u32,
    pub title: String,
    pub body: String,
    pub url: String,
    state: String,
    #[serde(flatten)]
    pub by: Authorship,
    labels: Option<Page<Label>>,
    assignees: Page<Account>,
    issue_dependencies_summary: Option<Dependencies>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dependencies {
    /// Counts only open issues.
    blocked_by: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub body: String,
    pub is_minimized: bool,
    #[serde(flatten)]
    pub by: Authorship,
}

pub struct OpenIssues {
    /// Who gh is logged in as.
    pub viewer: String,
    /// Newest first.
    pub issues: Vec<Issue>,
    pub are_all: bool,
}

/// An issue with its comments.
pub struct Thread {
    pub viewer: String,
    pub may_triage: bool,
    pub issue: Issue,
    pub comments: Vec<Comment>,
}

pub enum Found {
    Issue(Box<Thread>),
    PullRequest,
    Nothing,
}

/// Reads the open issues, newest first, and stops once it has `most`.
pub fn open(gh: &Gh, repository: &Repository, most: usize) -> Result<OpenIssues, GithubError> {
    let (mut issues, mut after) = (Vec::new(), None);
    loop {
        let variables = json!({"owner": repository.owner, "name": repository.name, "after": after});
        let mut data = ask(LIST, |query| gh.graphql(query, variables.clone()))?;
        let page: Page<Issue> = take(&mut data, "/repository/issues")?;
        after = page.next();
        issues.extend(page.nodes);
        if after.is_none() || issues.len() >= most {
            let viewer = take(&mut data, "/viewer/login")?;
            return Ok(OpenIssues { viewer, issues, are_all: after.is_none() });
        }
    }
}

/// Opens an issue, unless an earlier try did. Returns its number and URL.
pub fn create(
    gh: &Gh,
    repository: &Repository,
    title: &str,
    body: &str,
    labels: &[String],
) -> Result<(u32, String), GithubError> {
    let earlier = || -> Result<_, GithubError> {
        let OpenIssues { viewer, issues, .. } = open(gh, repository, 1)?;
        let is_same = |it: &Issue| {
            it.by.login() == viewer && it.title == title && it.body.trim() == body.trim()
        };
        Ok(issues.into_iter().find(is_same).map(|issue| (issue.number, issue.url)))
    };
    if let Some(made) = earlier()? {
        return Ok(made);
    }
    let issue = json!({"title": title, "body": body, "labels": labels});
    match gh.rest("POST", &repository.path("issues"), Some(&issue)) {
        Ok(mut made) => Ok((take(&mut made, "/number")?, take(&mut made, "/html_url")?)),
        Err(error @ GithubError::Offline { .. }) => earlier().ok().flatten().ok_or(error),
        Err(error) => Err(error),
    }
}

pub fn find(gh: &Gh, repository: &Repository, number: u32) -> Result<Found, GithubError> {
    let (mut comments, mut after) = (Vec::new(), None);
    while comments.len() < MOST {
        let Repository { owner, name, .. } = repository;
        let variables = json!({"owner": owner, "name": name, "number": number, "after": after});
        let mut data = ask(GET, |query| gh.graphql_optional(query, variables.clone()))?;
        match data["repository"]["issueOrPullRequest"]["__typename"].as_str() {
            Some("Issue") => {}
            Some(_) => return Ok(Found::PullRequest),
            None if data["repository"].is_object() => return Ok(Found::Nothing),
            None => {
                return Err(GithubError::Refused(format!("gh's account cannot see {repository}")));
            }
        }
        let page: Page<Comment> = take(&mut data, "/repository/issueOrPullRequest/comments")?;
        after = page.next();
        comments.extend(page.nodes);
        if after.is_none() {
            return Ok(Found::Issue(Box::new(Thread {
                viewer: take(&mut data, "/viewer/login")?,
                may_triage: data["repository"]["viewerPermission"] != "READ",
                issue: take(&mut data, "/repository/issueOrPullRequest")?,
                comments,
            })));
        }
    }
    Err(GithubError::Refused(format!("issue {number} has more than {MOST} comments")))
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "OPEN"
    }

    pub fn is_blocked(&self) -> bool {
        self.issue_dependencies_summary.as_ref().is_some_and(|it| it.blocked_by > 0)
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().flat_map(|page| &page.nodes).map(|label| &*label.name)
    }

    pub fn assignees(&self) -> impl Iterator<Item = &str> {
        self.assignees.nodes.iter().map(|user| &*user.login)
    }

    pub fn has_label(&self, name: &str) -> bool {
        self.labels().any(|label| label.to_lowercase() == name.to_lowercase())
    }

    pub fn is_assigned_to(&self, login: &str) -> bool {
        self.assignees().any(|assignee| assignee == login)
    }

    /// Who works on the issue, if it is not free to start. The label counts whoever set it, since
    /// one user may work on two machines. Without it, an issue that is assigned to the viewer is
    /// theirs to start.
    pub fn claimed_by(&self, label: &str, viewer: &str) -> Option<String> {
        let names = self.assignees().collect::<Vec<_>>().join(", ");
        match (self.has_label(label), names.is_empty()) {
            (true, true) => Some("someone".into()),
            (true, false) => Some(names),
            (false, false) if !self.is_assigned_to(viewer) => Some(names),
            (false, _) => None,
        }
    }
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// Sends `query`, and again without [`BLOCKERS`] to a server that does not know them.
fn ask(
    query: &str,
    send: impl Fn(&str) -> Result<Value, GithubError>,
) -> Result<Value, GithubError> {
    match send(query) {
        Err(GithubError::Refused(why)) if why.contains(BLOCKERS) => {
            send(&Vec::from_iter(query.lines().filter(|it| !it.contains(BLOCKERS))).join("\n"))
        }
        answer => answer,
    }
}

fn take<T: serde::de::DeserializeOwned>(data: &mut Value, pointer: &str) -> Result<T, GithubError> {
    super::gh::read(data.pointer_mut(pointer).map(Value::take).unwrap_or_default())
}
