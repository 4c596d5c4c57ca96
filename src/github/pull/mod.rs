//! Opens, reads and changes pull requests.

mod checks;
mod logs;
mod remarks;
mod status;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub use logs::attach_log;
pub use status::{Reading, statuses};

use super::parts::{Account, Authorship, IsListed, Page, PageInfo};
use super::{Gh, GithubError, Repository};
use crate::git::CommitId;
use crate::session::pull::PullRef;

/// The most characters that GitHub takes in a title and, below, in a body.
const LONGEST_TITLE: usize = 256;
const LONGEST_BODY: usize = 65_536;

/// A pull request to open, from a branch that has been pushed.
pub struct Proposal<'a> {
    pub base: &'a str,
    pub branch: &'a str,
    pub head: &'a CommitId,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

/// A pull request as it stands.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    id: String,
    #[serde(flatten)]
    pub reference: PullRef,
    pub state: Stage,
    pub is_draft: bool,
    pub title: String,
    pub body: String,
    #[serde(flatten)]
    pub by: Authorship,
    #[serde(rename = "baseRefName")]
    pub base: String,
    #[serde(rename = "headRefName")]
    pub branch: String,
    #[serde(rename = "headRefOid")]
    pub head: CommitId,
    /// `None` if it was deleted.
    pub head_repository: Option<Source>,
    maintainer_can_modify: bool,
    /// Whether GitHub lets the user push to its branch.
    #[serde(skip)]
    pub may_push: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Stage {
    Open,
    Merged,
    Closed,
}

/// The repository that holds a pull request's branch.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub name_with_owner: String,
    viewer_permission: Option<String>,
}

impl Source {
    /// Whether it is the one to which the user's branches go.
    pub fn is_pushed_to(&self, repository: &Repository) -> bool {
        let Repository { push_owner, push_name, .. } = repository;
        self.name_with_owner.eq_ignore_ascii_case(&format!("{push_owner}/{push_name}"))
    }
}

/// Opens the pull request, unless an earlier try did.
pub fn open(gh: &Gh, repository: &Repository, proposal: &Proposal) -> Result<PullRef, GithubError> {
    let (BaseAndHead { target, source }, found) = find(gh, repository, proposal)?;
    if let Some(pull) = found {
        return Ok(pull);
    }
    let mut input = text_input(proposal.title, proposal.body);
    input["baseRefName"] = proposal.base.into();
    input["draft"] = proposal.is_draft.into();
    input["headRefName"] = proposal.branch.into();
    if source.id != target {
        input["headRefName"] = format!("{}:{}", source.owner.login, proposal.branch).into();
        // The head repository is named by id, since one owner may have the repository and several
        // forks.
        input["headRepositoryId"] = source.id.into();
    }
    input["repositoryId"] = target.into();
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Answer {
        create_pull_request: OfPull<PullRef>,
    }
    match gh.graphql::<Answer>(include_str!("open.graphql"), json!({"input": input})) {
        Ok(answer) => Ok(answer.create_pull_request.pull_request),
        Err(error @ GithubError::RateLimited { .. }) => Err(error),
        // The request failed, but GitHub may have opened the pull request all the same.
        Err(error) => find(gh, repository, proposal).ok().and_then(|it| it.1).ok_or(error),
    }
}

/// A pull request's repositories by id, since a remote's URL goes on working after a rename.
struct BaseAndHead {
    target: String,
    source: PushedTo,
}

#[derive(Deserialize)]
struct PushedTo {
    id: String,
    owner: Account,
}

/// Looks up the two repositories, and the pull request for `proposal` if there is one already.
fn find(
    gh: &Gh,
    repository: &Repository,
    proposal: &Proposal,
) -> Result<(BaseAndHead, Option<PullRef>), GithubError> {
    #[derive(Deserialize)]
    struct Answer {
        source: PushedTo,
        repository: Found,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Found {
        id: String,
        pull_requests: Page<Candidate>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Candidate {
        #[serde(flatten)]
        reference: PullRef,
        state: Stage,
        base_ref_name: String,
        head_ref_oid: CommitId,
        /// Null if it was deleted.
        head_repository: Value,
    }
    let is_ours = |pull: &Candidate, source: &PushedTo| {
        let carries_it = match pull.state {
            // An open pull request counts at any commit, since GitHub updates its head only some
            // time after a push.
            Stage::Open => true,
            Stage::Merged => pull.head_ref_oid == *proposal.head,
            Stage::Closed => false,
        };
        let is_from_us = pull.head_repository["id"] == source.id;
        carries_it && is_from_us && pull.base_ref_name == proposal.base
    };
    let mut variables = naming(repository);
    variables["pushOwner"] = repository.push_owner.as_str().into();
    variables["pushName"] = repository.push_name.as_str().into();
    variables["branch"] = proposal.branch.into();
    loop {
        let Answer { source, repository: Found { id, pull_requests } } =
            gh.graphql(include_str!("find.graphql"), variables.clone())?;
        let next = pull_requests.next();
        let ours = pull_requests.nodes.into_iter().find(|pull| is_ours(pull, &source));
        if ours.is_some() || next.is_none() {
            return Ok((BaseAndHead { target: id, source }, ours.map(|pull| pull.reference)));
        }
        variables["after"] = next.into();
    }
}

pub fn get(gh: &Gh, repository: &Repository, number: u64) -> Result<Pull, GithubError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Found {
        viewer_permission: Option<String>,
        pull_request: Option<Pull>,
    }
    let mut variables = naming(repository);
    variables["number"] = i32::try_from(number).map_err(|_| absent(repository, number))?.into();
    let answer: OfRepository<Option<Found>> =
        gh.graphql_optional(include_str!("get.graphql"), variables)?;
    let Some(Found { viewer_permission, pull_request: Some(pull) }) = answer.repository else {
        return Err(absent(repository, number));
    };
    let may_write =
        |it: &Option<String>| matches!(it.as_deref(), Some("ADMIN" | "MAINTAIN" | "WRITE"));
    let is_invited = pull.maintainer_can_modify && may_write(&viewer_permission);
    let may_push = pull
        .head_repository
        .as_ref()
        .is_some_and(|it| is_invited || may_write(&it.viewer_permission));
    Ok(Pull { may_push, ..pull })
}

pub fn update_text(
    gh: &Gh,
    repository: &Repository,
    number: u64,
    title: &str,
    body: &str,
) -> Result<(), GithubError> {
    let mut input = text_input(title, body);
    input["pullRequestId"] = get(gh, repository, number)?.id.into();
    gh.graphql::<IgnoredAny>(include_str!("update.graphql"), json!({"input": input})).map(drop)
}

/// Changes the branch that an open pull request is merged into.
pub fn set_base(
    gh: &Gh,
    repository: &Repository,
    number: u64,
    base: &str,
) -> Result<(), GithubError> {
    let pull = get(gh, repository, number)?;
    if pull.base != base && pull.state == Stage::Open {
        let input = json!({"pullRequestId": pull.id, "baseRefName": base});
        gh.graphql::<IgnoredAny>(include_str!("update.graphql"), json!({"input": input}))?;
    }
    Ok(())
}

/// Makes a draft ready for review. Any other stays as it is.
pub fn mark_ready(gh: &Gh, repository: &Repository, number: u64) -> Result<(), GithubError> {
    let pull = get(gh, repository, number)?;
    if pull.is_draft && pull.state == Stage::Open {
        gh.graphql::<IgnoredAny>(include_str!("ready.graphql"), json!({"id": pull.id}))?;
    }
    Ok(())
}

fn text_input(title: &str, body: &str) -> Value {
    let cut = |text: &str, longest: usize| match text.chars().nth(longest) {
        Some(_) => text.chars().take(longest - 1).chain(['…']).collect(),
        None => text.to_owned(),
    };
    json!({"title": cut(title, LONGEST_TITLE), "body": cut(body, LONGEST_BODY)})
}

fn naming(repository: &Repository) -> Value {
    json!({"owner": repository.owner, "name": repository.name})
}

fn absent(repository: &Repository, number: u64) -> GithubError {
    GithubError::Refused(format!("{repository} has no pull request #{number} that you can see"))
}

#[derive(Deserialize)]
struct OfRepository<T> {
    repository: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfPull<T> {
    pull_request: T,
}
