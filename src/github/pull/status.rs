//! Reads the status of many pull requests in one request.

use serde::Deserialize;
use serde_json::Value;

use super::checks::{self, Reported};
use super::remarks::{self, Comment, Thread};
use super::{IsListed, Page, PageInfo, Stage, absent, naming};
use crate::git::CommitId;
use crate::github::gh::{self, MissingPart};
use crate::github::{Gh, GithubError, Repository};
use crate::session::pull::{PullState, PullStatus};

/// The most pull requests in one request. With more, GitHub may time out.
const LARGEST_BATCH: usize = 50;

pub struct Reading {
    pub status: PullStatus,
    /// For each check, the id of its job if it is a failed one of GitHub Actions.
    pub failed_jobs: Vec<Option<u64>>,
}

/// One answer for each of `numbers`. Only many checks or comments cost further requests.
pub fn statuses(
    gh: &Gh,
    repository: &Repository,
    numbers: &[u64],
    is_listed: IsListed,
) -> Result<Vec<Result<Reading, GithubError>>, GithubError> {
    let mut readings = Vec::new();
    for batch in numbers.chunks(LARGEST_BATCH) {
        for (&number, first) in batch.iter().zip(first_pages(gh, repository, batch)?) {
            let whole = first.and_then(|first| with_later_pages(gh, repository, number, first));
            readings.push(whole.map(|whole| whole.read(is_listed)));
        }
    }
    Ok(readings)
}

/// Halves a batch that is too much for GitHub, so that one pull request hides no other.
fn first_pages(
    gh: &Gh,
    repository: &Repository,
    numbers: &[u64],
) -> Result<Vec<Result<StatusNode, GithubError>>, GithubError> {
    match ask(gh, repository, numbers, naming(repository)) {
        Err(error @ GithubError::TooLarge(_)) if numbers.len() == 1 => Ok(vec![Err(error)]),
        Err(GithubError::TooLarge(_)) => {
            let (front, back) = numbers.split_at(numbers.len() / 2);
            let mut pages = first_pages(gh, repository, front)?;
            pages.extend(first_pages(gh, repository, back)?);
            Ok(pages)
        }
        answer => answer,
    }
}

fn ask(
    gh: &Gh,
    repository: &Repository,
    numbers: &[u64],
    variables: Value,
) -> Result<Vec<Result<StatusNode, GithubError>>, GithubError> {
    let mut query = String::new();
    for (at, part) in include_str!("status.graphql").split("# repeat\n").enumerate() {
        let numbered = |number: &u64| {
            part.replace("pull0", &format!("pull{number}")).replace(": 0)", &format!(": {number})"))
        };
        query += &if at == 1 { numbers.iter().map(numbered).collect() } else { part.to_owned() };
    }
    let (mut data, gaps) = gh.graphql_partial(&query, variables)?;
    let node_of = |&number: &u64| -> Result<StatusNode, GithubError> {
        let alias = format!("pull{number}");
        let mut gaps = gaps.iter().filter(|gap| gap.path[1] == alias);
        let found = data.pointer_mut(&format!("/repository/{alias}")).map(Value::take);
        let Some(found) = found.filter(|found| !found.is_null()) else {
            let refusal = |gap: &MissingPart| GithubError::Refused(gap.why.clone());
            return Err(gaps.next().map_or_else(|| absent(repository, number), refusal));
        };
        let why_checks_hide = gaps.find(|gap| gap.path[2] == "commits").map(|gap| gap.why.clone());
        Ok(StatusNode { why_checks_hide, ..gh::read(found)? })
    };
    Ok(numbers.iter().map(node_of).collect())
}

/// The checks that a branch's protection and its rulesets ask for.
fn required_by(branch: &Value) -> Vec<&str> {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let by_rulesets = items(&branch["rules"]["nodes"])
        .flat_map(|rule| items(&rule["parameters"]["requiredStatusChecks"]))
        .map(|check| &check["context"]);
    let by_protection = items(&branch["refUpdateRule"]["requiredStatusCheckContexts"]);
    by_protection.chain(by_rulesets).filter_map(Value::as_str).collect()
}

fn with_later_pages(
    gh: &Gh,
    repository: &Repository,
    number: u64,
    mut whole: StatusNode,
) -> Result<StatusNode, GithubError> {
    loop {
        let (mut variables, mut has_more) = (naming(repository), false);
        let mut follow = |name: &str, page: &PageInfo| {
            variables[name] = page.end_cursor.clone().into();
            has_more |= page.has_next_page;
        };
        follow("reviews", &whole.reviews.page_info);
        follow("comments", &whole.comments.page_info);
        follow("threads", &whole.review_threads.page_info);
        whole.checks().into_iter().for_each(|checks| follow("checks", &checks.page_info));
        if !has_more {
            return Ok(whole);
        }
        let next = ask(gh, repository, &[number], variables)?.pop().transpose()?;
        let Some(mut next) = next.filter(|next| next.head_ref_oid == whole.head_ref_oid) else {
            let cause = format!("pull request #{number} changed while it was read");
            return Err(GithubError::Offline { host: repository.host.clone(), cause });
        };
        if let Some(checks) = whole.checks() {
            let none = Page { nodes: Vec::new(), page_info: PageInfo::default() };
            checks.add(next.take_checks().unwrap_or(none));
        }
        whole.why_checks_hide = whole.why_checks_hide.or(next.why_checks_hide);
        whole.reviews.add(next.reviews);
        whole.comments.add(next.comments);
        whole.review_threads.add(next.review_threads);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusNode {
    state: Stage,
    is_draft: bool,
    head_ref_oid: CommitId,
    mergeable: String,
    merge_commit: Option<Commit>,
    /// Null at any depth where the base has no protection.
    base_ref: Value,
    commits: Page<PullCommit>,
    reviews: Page<Comment>,
    comments: Page<Comment>,
    review_threads: Page<Thread>,
    #[serde(skip)]
    why_checks_hide: Option<String>,
}

#[derive(Deserialize)]
struct PullCommit {
    commit: Commit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    oid: CommitId,
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Page<Reported>,
}

impl StatusNode {
    /// Just after a push, the list of commits can be behind the head.
    fn rollup(&mut self) -> Option<&mut Option<Rollup>> {
        let last = &mut self.commits.nodes.last_mut()?.commit;
        (last.oid == self.head_ref_oid).then_some(&mut last.status_check_rollup)
    }

    fn checks(&mut self) -> Option<&mut Page<Reported>> {
        Some(&mut self.rollup()?.as_mut()?.contexts)
    }

    fn take_checks(&mut self) -> Option<Page<Reported>> {
        Some(self.rollup()?.take()?.contexts)
    }

    fn read(mut self, is_listed: IsListed) -> Reading {
        let reported = self.take_checks().map(|page| page.nodes).unwrap_or_default();
        let hidden = self.why_checks_hide.iter().map(|why| (checks::hidden(why), None));
        let current = checks::current(reported, &required_by(&self.base_ref));
        let (checks, failed_jobs) = hidden.chain(current).unzip();
        let state = match self.state {
            Stage::Open => PullState::Open,
            Stage::Closed => PullState::Closed,
            // One that was merged by a push to the base may have no commit of its own.
            Stage::Merged => PullState::Merged {
                commit: self.merge_commit.map_or(self.head_ref_oid.clone(), |commit| commit.oid),
            },
        };
        let general = self.reviews.nodes.into_iter().chain(self.comments.nodes);
        let status = PullStatus {
            state,
            is_draft: self.is_draft,
            head: self.head_ref_oid,
            checks,
            comments: remarks::for_agent(general, self.review_threads.nodes, is_listed),
            conflicts_with_base: self.mergeable == "CONFLICTING",
        };
        Reading { status, failed_jobs }
    }
}
