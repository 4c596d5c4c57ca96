//! The issues of a GitHub repository.

use anyhow::{Context, Result, bail, ensure};

use super::{Issue, IssueDraft, Listing, Scope, Tracker, is_local};
use crate::config::{self, IssueSource};
use crate::github::issue::{self, Found, Thread};
use crate::github::{Gh, Repository};
use crate::process::Env;
use crate::project::Project;

/// The repository that the project's issues come from, if they come from GitHub.
pub fn repository(
    project: &Project,
    config: &config::Issues,
    env: &Env,
) -> Result<Option<Repository>> {
    match (config.source, &config.command) {
        (Some(IssueSource::Github), _) => Repository::of(project, env)?.map(Some).context(
            "`issues.source` is \"github\", but no remote is on GitHub. \
             For an Enterprise server, run `gh auth login --hostname HOST`",
        ),
        (None, None) if !is_local(project, config) => Repository::of(project, env),
        _ => Ok(None),
    }
}

pub struct GithubIssues {
    gh: Gh,
    repository: Repository,
    config: config::Issues,
}

impl GithubIssues {
    pub fn new(repository: Repository, config: &config::Issues, env: &Env) -> Self {
        Self { gh: repository.gh(env), repository, config: config.clone() }
    }

    fn number(&self, wanted: &str) -> Result<u32> {
        let (wanted, repository) = (wanted.trim(), &self.repository);
        let digits = match wanted.split_once("://") {
            None => wanted.trim_start_matches('#'),
            Some((_, rest)) => match rest.split(['/', '#', '?']).collect::<Vec<_>>()[..] {
                [host, owner, name, "issues" | "pull", number, ..] => {
                    let theirs = format!("{}/{owner}/{name}", host.trim_start_matches("www."));
                    let ours = format!("{}/{repository}", repository.host);
                    ensure!(
                        theirs.eq_ignore_ascii_case(&ours),
                        "that issue is in {theirs}, and this repository's issues are in {ours}"
                    );
                    number
                }
                _ => "",
            },
        };
        // A number must fit GraphQL's `Int`, which is a signed 32-bit integer.
        digits.parse().ok().filter(|number| i32::try_from(*number).is_ok()).with_context(|| {
            format!(
                "`{wanted}` is not the number or URL of an issue in {repository}. \
                 Use --prompt for a task without an issue"
            )
        })
    }

    fn describe(&self, issue: &issue::Issue, viewer: &str) -> Issue {
        Issue {
            id: issue.number.to_string(),
            title: issue.title.clone(),
            labels: issue.labels().map(Into::into).collect(),
            body: tidy(&issue.body),
            url: Some(issue.url.clone()),
            author: Some(issue.by.login().into()),
            is_trusted: issue.by.is_trusted(&|login| self.config.trusts(login)),
            claimed_by: issue.claimed_by(&self.config.claim_label, viewer),
            is_blocked: issue.is_blocked(),
        }
    }
}

impl Tracker for GithubIssues {
    fn list(&self) -> Result<Listing> {
        let open = issue::open(&self.gh, &self.repository, issue::MOST)?;
        let issues = open.issues.iter().map(|issue| self.describe(issue, &open.viewer)).collect();
        let limit = format!("only the newest {} are listed; start others by number", issue::MOST);
        let problems = if open.are_all { Vec::new() } else { vec![(String::new(), limit)] };
        Ok(Listing { issues, problems })
    }

    fn get(&self, wanted: &str) -> Result<Issue> {
        let number = self.number(wanted)?;
        let found = issue::find(&self.gh, &self.repository, number);
        let Thread { viewer, issue, comments, .. } =
            match found.with_context(|| format!("cannot read issue {number}"))? {
                Found::Issue(thread) => *thread,
                Found::PullRequest => {
                    bail!("{number} is a pull request; `spinney new --pr {number}` takes it up")
                }
                Found::Nothing => bail!("{} has no issue {number}", self.repository),
            };
        ensure!(
            issue.is_open(),
            "issue {number} is closed; reopen it to work on it: {}",
            issue.url
        );
        let mut described = self.describe(&issue, &viewer);
        for comment in comments {
            if comment.by.is_trusted(&|login| self.config.trusts(login)) && !comment.is_minimized {
                let author = comment.by.login();
                described.body += &format!("\n\n## Comment by {author}\n\n{}", tidy(&comment.body));
            }
        }
        Ok(described)
    }

    fn scope(&self) -> Scope {
        Scope::of(Some(&self.repository))
    }

    fn audience(&self) -> Result<Option<String>> {
        Ok(Some(format!("{}/{}", self.repository.host, self.repository)))
    }

    fn create(&self, draft: &IssueDraft) -> Result<(String, String)> {
        let (Issue { title, labels, .. }, body) = (&draft.issue, draft.body_without_title());
        let (number, url) = issue::create(&self.gh, &self.repository, title, body, labels)?;
        Ok((number.to_string(), url))
    }
}

/// Normalises an issue's text. What is written in a browser has CRLF line ends.
fn tidy(text: &str) -> String {
    text.trim().replace("\r\n", "\n")
}
