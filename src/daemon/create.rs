//! Makes sessions. Everything that can be refused is refused before anything is made.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;

use super::core::{Core, Entry};
use super::handle::{Handle, blocking};
use crate::config::Config;
use crate::git::{self, Git};
use crate::project::Project;
use crate::protocol::daemon::{LONGEST_PROMPT, New, Target};
use crate::session::view::SessionView;
use crate::session::{Session, SessionName, Spec, name};
use crate::{agent, files, lock, text, tracker, worktree};

const MOST_OPEN_SESSIONS: usize = 500;

pub async fn sessions(core: &Handle, request: New) -> Result<Vec<SessionView>> {
    let naming = core.with(|core| Ok(core.naming.clone())).await?;
    let _one_at_a_time = naming.lock().await;
    let env = request.env.clone();
    let planner = core.with(|core| Planner::new(core, request)).await?;
    let specs = blocking(|| planner.plan()).await?;
    let ids = core.with(move |core| {
        let start = |spec| Session::new(spec, uuid::Uuid::new_v4().to_string(), Timestamp::now());
        let sessions: Vec<_> = specs.into_iter().map(start).collect();
        let changes: Vec<_> =
            sessions.iter().map(|session| (session, Some(core.timeline_entry(session)))).collect();
        core.store.save(&changes).context("cannot store the session")?;
        let ids: Vec<_> = sessions.iter().map(|session| session.spec.id).collect();
        core.sessions.extend(
            sessions.into_iter().map(|session| (session.spec.id, Entry::new(session, env.clone()))),
        );
        Ok(ids)
    });
    let ids = ids.await?;
    core.with(move |core| ids.iter().map(|&id| Ok(core.view(&*core.session(id)?))).collect()).await
}

impl Core {
    pub fn session_with_issue(&self, issue: &str) -> Option<&Session> {
        let mut unfinished = self.open_sessions().filter(|session| !session.state().is_finished());
        unfinished.find(|session| session.spec.issue.as_deref() == Some(issue))
    }
}

struct Task {
    issue: Option<String>,
    title: String,
    text: String,
}

struct Planner {
    project: Project,
    config: Arc<Config>,
    request: New,
    after: Vec<u64>,
    last_id: u64,
    names: HashSet<String>,
    landed_issues: HashSet<String>,
    /// Unfinished sessions, and those planned so far.
    others: Vec<Spec>,
}

impl Planner {
    fn new(core: &Core, request: New) -> Result<Self> {
        ensure!(!core.closing_down, "spinney is shutting down");
        if let Some(hold) = &core.settings.hold {
            bail!("{}", hold.message());
        }
        ensure!(
            core.sessions.len() + request.issues.len().max(1) <= MOST_OPEN_SESSIONS,
            "a repository has at most {MOST_OPEN_SESSIONS} unfinished sessions; land or discard some"
        );
        let resolve = |name: &String| core.resolve(&Target::Named(name.clone()));
        Ok(Self {
            project: core.project.clone(),
            config: core.settings.config.clone(),
            after: request.after.iter().map(resolve).collect::<Result<_>>()?,
            landed_issues: core.store.landed_issues()?,
            last_id: core.store.last_id()?,
            names: core.store.names()?.iter().map(|name| name.to_lowercase()).collect(),
            others: core.open_sessions().map(|session| session.spec.clone()).collect(),
            request,
        })
    }

    fn plan(mut self) -> Result<Vec<Spec>> {
        let branches = git::branches(&self.project.git_dir)?;
        let base = self.base(&branches)?;
        let tasks = self.tasks()?;
        let agent = self.agent()?;
        let is_named = self.request.name.is_some() || self.request.branch.is_some();
        ensure!(tasks.len() == 1 || !is_named, "--name and --branch are for one session at a time");

        let first = self.others.len();
        for (id, task) in (self.last_id + 1..).zip(&tasks) {
            if let Some(other) =
                self.others.iter().find(|other| other.issue.is_some() && other.issue == task.issue)
            {
                bail!(
                    "issue {} already has the session {}",
                    task.issue.as_deref().unwrap_or_default(),
                    other.name
                );
            }
            let (name, branch, worktree) = self.place(task, &branches)?;
            self.names.insert(name.as_str().to_lowercase());
            self.others.push(Spec {
                id,
                name,
                title: task.title.clone(),
                issue: task.issue.clone(),
                agent: agent.clone(),
                branch_existed: branches.contains(&branch),
                branch,
                base: base.clone(),
                worktree,
                port: 0,
                after: self.after.clone(),
            });
        }
        let mut specs = self.others.split_off(first);
        for (spec, task) in specs.iter_mut().zip(&tasks) {
            // Left by a request that failed at this point, or by a database that is gone.
            self.set_aside(self.project.session_dir(spec.id))?;
            files::write_durable(&self.project.task_file(spec.id), &task.text)?;
            spec.port = lock::ports::claim(&self.project, spec.id)?;
        }
        Ok(specs)
    }

    fn set_aside(&self, dir: PathBuf) -> Result<()> {
        let aside = dir.with_extension(format!("old-{}", Timestamp::now().as_millisecond()));
        Ok(files::unless_missing(std::fs::rename(dir, aside)).map(drop)?)
    }

    fn base(&self, branches: &[String]) -> Result<String> {
        match self.request.base.as_ref().or(self.config.base.as_ref()) {
            Some(base) if branches.contains(base) => Ok(base.clone()),
            Some(base) if !branches.is_empty() => {
                bail!(text::unknown("base branch", base, branches.iter().map(String::as_str)))
            }
            _ => self.project.default_branch(),
        }
    }

    fn tasks(&self) -> Result<Vec<Task>> {
        let prompt =
            self.request.prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty());
        ensure!(
            prompt.is_none_or(|prompt| prompt.len() <= LONGEST_PROMPT),
            "the prompt is over the limit of 1 MiB"
        );
        if self.request.issues.is_empty() {
            let text = prompt.context("there is nothing to do: give an issue or a prompt")?;
            let title = text::title(text.trim_start_matches(['#', ' ']));
            return Ok(vec![Task { issue: None, title, text: text.into() }]);
        }
        let listing = tracker::list(&self.project, &self.config.issues)?;
        let task = |wanted: &String| {
            let issue = listing.find(wanted)?;
            ensure!(
                self.request.name.is_some() || !self.landed_issues.contains(&issue.id),
                "issue {} has already landed; give a --name to work on it again",
                issue.id
            );
            let heading = format!("Resolve issue {}: {}", issue.id, issue.title);
            let text = [&heading, &issue.body]
                .into_iter()
                .map(String::as_str)
                .chain(prompt)
                .collect::<Vec<_>>()
                .join("\n\n");
            Ok(Task { issue: Some(issue.id.clone()), title: issue.title.clone(), text })
        };
        self.request.issues.iter().map(task).collect()
    }

    fn agent(&self) -> Result<String> {
        let (config, env, dir) = (&self.config, &self.request.env, &self.project.main);
        let name =
            self.request.agent.clone().map_or_else(|| agent::default_name(config, env, dir), Ok)?;
        agent::check_installed(config, &name, env, dir)?;
        Ok(name)
    }

    /// A name, branch and folder that nothing has yet.
    fn place(&self, task: &Task, branches: &[String]) -> Result<(SessionName, String, PathBuf)> {
        let root = worktree::root(&self.project, &self.config.worktree);
        let is_free = |name: &SessionName| {
            !self.names.contains(&name.as_str().to_lowercase())
                && root.join(name.as_str()).symlink_metadata().is_err()
        };
        let name = match &self.request.name {
            Some(given) => {
                let name = SessionName::parse(given).map_err(|why| anyhow!(why))?;
                ensure!(
                    is_free(&name),
                    "the name `{name}` is taken by a session or a folder in {}",
                    root.display()
                );
                name
            }
            None => SessionName::candidates(task.issue.as_deref(), &task.title)
                .find(is_free)
                .context("no name is free")?,
        };
        let branch = self.branch(&name, task, branches)?;
        let worktree = root.join(name.as_str());
        Ok((name, branch, worktree))
    }

    fn branch(&self, name: &SessionName, task: &Task, branches: &[String]) -> Result<String> {
        let is_a_sessions = |branch: &str| self.others.iter().any(|other| other.branch == branch);
        let branch = match &self.request.branch {
            Some(given) => {
                ensure!(!is_a_sessions(given), "another session has the branch {given}");
                let full_name = Some(format!("refs/heads/{given}"));
                if let Some(checkout) =
                    git::checkouts(&self.project.git_dir)?.iter().find(|c| c.branch == full_name)
                {
                    bail!(
                        "{given} is checked out in {}; switch that to another branch first",
                        checkout.path.display()
                    );
                }
                given.clone()
            }
            None => {
                let (issue, slug) = (
                    task.issue.as_deref().map_or(name.to_string(), name::slug),
                    name::slug(&task.title),
                );
                let stem = text::fill(
                    &self.config.branch,
                    &[("name", name.as_str()), ("issue", &issue), ("slug", &slug)],
                );
                let is_below = |branch: &str| {
                    branches.iter().any(|other| other.starts_with(&format!("{branch}/")))
                };
                let is_free = |branch: &String| {
                    !branches.contains(branch) && !is_a_sessions(branch) && !is_below(branch)
                };
                name::numbered(stem).find(is_free).context("no branch name is free")?
            }
        };
        let check = Git::new(&self.project.git_dir)
            .arg("check-ref-format")
            .arg(format!("refs/heads/{branch}"));
        ensure!(
            check.optional()?.is_some() && !branch.starts_with('-'),
            "`{branch}` cannot be the name of a branch"
        );
        if let Some(above) = branches.iter().find(|other| branch.starts_with(&format!("{other}/")))
        {
            bail!(
                "git cannot make {branch} while there is a branch {above}; set `branch` in spinney.toml"
            );
        }
        Ok(branch)
    }
}
