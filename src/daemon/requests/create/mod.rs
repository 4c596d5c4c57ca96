//! Makes sessions. Everything that can be refused is refused before anything is made.

mod place;
mod pull;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::lookup;
use crate::agent::attachments;
use crate::config::Config;
use crate::daemon::bus::blocking;
use crate::daemon::core::Core;
use crate::daemon::handle::Handle;
use crate::daemon::{Daemon, overview};
use crate::git::{self, Git};
use crate::process::both;
use crate::project::Project;
use crate::protocol::daemon::{LONGEST_PROMPT, New, Start, Target};
use crate::session::pull::Remote;
use crate::session::stack::Parent;
use crate::session::view::SessionView;
use crate::session::{Origin, Session, Spec, SubjectStyle};
use crate::setup::databases;
use crate::store::Store;
use crate::tracker::Scope;
use crate::worktree::Worktree;
use crate::worktree::carry;
use crate::{agent, files, lock, text, tracker, worktree};

const MOST_OPEN_SESSIONS: usize = 500;

/// Held while names are chosen for new sessions.
static NAMING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub async fn sessions(daemon: &Handle, request: New) -> Result<Vec<SessionView>> {
    if request.branch.is_some() {
        super::slow_removal::finished(daemon, |_| true).await?;
    }
    let _one_at_a_time = NAMING.lock().await;
    let (env, plans) = (request.env.clone(), request.plan);
    let planner = daemon.with(|it| Planner::new(&it.core, request))?;
    let specs = blocking(|| planner.plan()).await?;
    daemon.with(|Daemon { core, services, .. }| {
        specs.iter().try_for_each(|spec| services.issue_sync.prepare_claim(core, spec))?;
        let start = |spec: &Spec| {
            Session::new(spec.clone(), uuid::Uuid::new_v4().to_string(), Timestamp::now())
                .planning_first(plans)
        };
        core.add(specs.iter().map(start).collect(), &env)?;
        for spec in &specs {
            worktree::traces::write_spec_copy(
                &Worktree::of(&core.project, spec, env.clone()),
                spec,
            );
            services.issue_sync.on_new_state(core, spec.id, None);
        }
        Ok(())
    })?;
    // A second step, so that the views show which of them may start.
    daemon.with(|it| specs.iter().map(|spec| overview::view_of(it, spec.id)).collect())
}

fn parent_for(core: &Core, request: &New) -> Result<Option<Spec>> {
    let with_branch = |branch: &String| core.open_sessions().find(|it| it.spec.branch == *branch);
    let id = match (&request.on, request.base.as_ref().and_then(with_branch)) {
        (Some(name), _) => lookup::resolve(core, &Target::Named(name.clone()))?,
        (None, Some(parent)) => parent.spec.id,
        (None, None) => return Ok(None),
    };
    let parent = core.session(id)?;
    let name = &parent.spec.name;
    ensure!(
        !parent.state().is_finished(),
        "{name} is {}, so it has no work to start on",
        parent.state()
    );
    ensure!(
        matches!(request.start, Start::Clean) && request.branch.is_none() && request.pull.is_none(),
        "a session that starts on {name} needs a new branch and worktree of its own"
    );
    Ok(Some(parent.spec.clone()))
}

pub fn session_with_issue<'a>(core: &'a Core, scope: &Scope, issue: &str) -> Option<&'a Session> {
    let mut unfinished = core.open_sessions().filter(|session| !session.state().is_finished());
    unfinished.find(|session| session.spec.issue_in(scope) == Some(issue))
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
    branches: Vec<String>,
    after: Vec<u64>,
    /// The session on whose work they start.
    parent: Option<Spec>,
    last_id: u64,
    store: Store,
    /// The sessions that have a pull request, by its number.
    pulls: HashMap<u64, String>,
    /// Unfinished sessions, and those planned so far.
    others: Vec<Spec>,
}

impl Planner {
    fn new(core: &Core, request: New) -> Result<Self> {
        core.require_no_hold()?;
        ensure!(
            core.ids().len() + request.issues.len().max(1) <= MOST_OPEN_SESSIONS,
            "a repository has at most {MOST_OPEN_SESSIONS} unfinished sessions; land or discard some"
        );
        let resolve = |name: &String| lookup::resolve(core, &Target::Named(name.clone()));
        Ok(Self {
            project: core.project.clone(),
            config: core.settings.config.clone(),
            branches: Vec::new(),
            after: request.after.iter().map(resolve).collect::<Result<_>>()?,
            parent: parent_for(core, &request)?,
            store: Store::read_only(&core.project)?,
            last_id: crate::daemon::startup::rebuild::last_id(&core.project, &core.store)?,
            pulls: core
                .open_sessions()
                .filter_map(|it| Some((it.pull()?.number, it.spec.name.to_string())))
                .collect(),
            others: core.open_sessions().map(|session| session.spec.clone()).collect(),
            request,
        })
    }

    fn plan(mut self) -> Result<Vec<Spec>> {
        let New { is_question, issues, plan, attachments, .. } = &self.request;
        ensure!(!is_question || issues.is_empty(), "a question cannot take up an issue");
        ensure!(!is_question || !plan, "a question needs no plan");
        attachments::check(attachments)?;
        let (dir, env) = (&self.project.git_dir, &self.request.env);
        let (project, config) = (&self.project, &self.config);
        let ((recent, branches), decided) = both(
            || both(|| git::require_recent(dir, env), || git::branches(dir)),
            || match self.request.is_question {
                true => Ok(()),
                false => databases::require_decision(project, config, env),
            },
        );
        self.branches = recent.and(decided).and(branches)?;
        let remote = match &self.parent {
            Some(parent) => parent.remote.clone().map(|it| Remote { taken_up: None, ..it }),
            None => self.remote()?,
        };
        let pull = self.wanted_pull(remote.as_ref())?;
        let (base, tasks) = match &pull {
            Some(pull) => (pull.base.clone(), vec![self.pull_task(pull)]),
            None => (self.base(remote.as_ref())?, self.tasks()?),
        };
        let issue_repository = match tasks.iter().any(|task| task.issue.is_some()) {
            true => {
                tracker::github::repository(&self.project, &self.config.issues, &self.request.env)?
            }
            false => None,
        };
        let agent = self.agent()?;
        let subject_style = self.subject_style(&base, remote.as_ref());
        let is_named = self.request.name.is_some() || self.request.branch.is_some();
        ensure!(tasks.len() == 1 || !is_named, "--name and --branch are for one session at a time");

        let (first, scope) = (self.others.len(), Scope::of(issue_repository.as_ref()));
        for (id, task) in (self.last_id + 1..).zip(&tasks) {
            if let Some(other) = self.others.iter().find(|other| {
                task.issue.is_some() && other.issue_in(&scope) == task.issue.as_deref()
            }) {
                bail!(
                    "issue {} already has the session {}",
                    task.issue.as_deref().unwrap_or_default(),
                    other.name
                );
            }
            let place::Place { name, branch, worktree, origin } = self.place(task, &base)?;
            self.others.push(Spec {
                id,
                name,
                title: task.title.clone(),
                issue: task.issue.clone(),
                issue_repository: issue_repository.clone(),
                agent: agent.clone(),
                model: self.request.model.clone(),
                is_question: self.request.is_question,
                origin,
                branch,
                base: base.clone(),
                worktree,
                port: 0,
                after: self.after.clone(),
                on: self.parent.as_ref().map(|it| Parent { id: it.id, name: it.name.clone() }),
                remote: remote.clone(),
                subject_style,
            });
        }
        let mut specs = self.others.split_off(first);
        for (spec, task) in specs.iter_mut().zip(&tasks) {
            // Left by a request that failed at this point, or by a database that is gone.
            let dir = self.project.session_dir(spec.id).root().to_owned();
            files::unless_missing(std::fs::rename(&dir, files::aside(&dir, "old")))?;
            self.take_in_work(spec)?;
            pull.iter().try_for_each(|pull| self.take_up(spec, pull))?;
            self.store_task(spec, task).map_err(|error| {
                files::obstacle_to_writing(&self.project.state).map_or(error, anyhow::Error::msg)
            })?;
            spec.port = lock::ports::claim(&self.project, spec.id)?;
        }
        Ok(specs)
    }

    fn store_task(&self, spec: &Spec, task: &Task) -> Result<()> {
        let dir = self.project.session_dir(spec.id);
        files::write_durable(&dir.task(), &task.text)?;
        // Nothing but a mention is treated differently for being typed.
        let typed = self.request.prompt.as_ref().filter(|_| self.request.is_typed);
        if let Some(prompt) = typed.filter(|prompt| prompt.contains('@')) {
            files::write_durable(&dir.typed_prompt(), prompt.trim())?;
        }
        attachments::copy(&self.request.attachments, &dir)
    }

    /// The last refusals, and the first steps, for a session that begins with work under way.
    fn take_in_work(&self, spec: &Spec) -> Result<()> {
        let git_dir = &self.project.git_dir;
        let worktree = Worktree::of(&self.project, spec, self.request.env.clone());
        self.request
            .folder
            .iter()
            .try_for_each(|it| worktree::sparse::started_in(&worktree, it))?;
        let is_remote =
            spec.origin == Origin::ExistingBranch && !self.branches.contains(&spec.branch);
        let remote_tip = if is_remote { self.remote_tip(&spec.branch)? } else { None };
        match self.request.start {
            Start::Clean | Start::Adopt(_) => {}
            Start::WithChanges => {
                let start = match spec.origin {
                    Origin::NewBranch => Some(worktree.base_tip()?),
                    _ => git::branch_tip(git_dir, &spec.branch)?.or(remote_tip.clone()),
                };
                carry::save_carried_changes(
                    &worktree,
                    &start.context("the branch has gone")?,
                    &self.config.worktree,
                )?;
            }
        }
        match remote_tip {
            Some(tip) => {
                Git::new(git_dir).args(["branch", "--no-track", &spec.branch]).arg(tip).run()
            }
            None => Ok(()),
        }
    }

    fn base(&self, remote: Option<&Remote>) -> Result<String> {
        let branches = &self.branches;
        let is_fetched = |base: &str| {
            let tip = remote.map(|it| git::resolve(&self.project.git_dir, &it.tracking_ref(base)));
            matches!(tip, Some(Ok(Some(_))))
        };
        let of_parent = self.parent.as_ref().map(|parent| &parent.base);
        match of_parent.or(self.request.base.as_ref()).or(self.config.base.as_ref()) {
            Some(base) if branches.contains(base) || is_fetched(base) => Ok(base.clone()),
            Some(base) if !branches.is_empty() => {
                bail!(text::unknown("base branch", base, branches.iter().map(String::as_str)))
            }
            _ => self.project.default_branch(),
        }
    }

    fn subject_style(&self, base: &str, remote: Option<&Remote>) -> SubjectStyle {
        let refs = remote.map(|it| it.tracking_ref(base)).into_iter();
        // A remote base may not have been fetched yet.
        let mut refs = refs.chain([format!("refs/heads/{base}")]);
        let log = refs.find_map(|name| git::recent_subjects(&self.project.git_dir, &name).ok());
        SubjectStyle::of(&log.unwrap_or_default())
    }

    fn tasks(&self) -> Result<Vec<Task>> {
        let prompt =
            self.request.prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty());
        ensure!(
            prompt.is_none_or(|prompt| prompt.len() <= LONGEST_PROMPT),
            "the prompt is over the limit of 1 MiB"
        );
        if let (Start::Adopt(path), [], None) =
            (&self.request.start, &self.request.issues[..], prompt)
        {
            let (_, branch) = worktree::adoptable(&self.project, path)?;
            let title = branch.rsplit('/').next().unwrap_or_default().replace(['-', '_'], " ");
            let text = format!(
                "Work on the branch {branch} is under way. The developer's message follows."
            );
            return Ok(vec![Task { issue: None, title, text }]);
        }
        if self.request.issues.is_empty() {
            let text = prompt.context("there is nothing to do: give an issue or a prompt")?;
            let title = text::title(text.trim_start_matches(['#', ' ']));
            return Ok(vec![Task { issue: None, title, text: text.into() }]);
        }
        let tracker = tracker::open(&self.project, &self.config.issues, &self.request.env)?;
        let task = |wanted: &String| {
            let issue = tracker.get(wanted)?;
            if self.request.is_automatic {
                ensure!(issue.id == *wanted, "it is no longer open");
                crate::daemon::services::auto::admit(&issue, &self.config.issues)?;
            }
            ensure!(
                self.request.name.is_some()
                    || self.store.landed_among(&tracker.scope(), &[&issue.id])?.is_empty(),
                "issue {} has already landed; give a --name to work on it again",
                issue.id
            );
            if let Some(holder) = &issue.claimed_by
                && !self.store.owns_claim(&issue.id)?
            {
                bail!(
                    "issue {} is claimed by {holder}. To take it over, assign it to yourself and \
                     remove its label `{}`",
                    issue.id,
                    self.config.issues.claim_label
                );
            }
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
        agent::check_choice(config, &name, self.request.model.as_deref(), env, dir)?;
        Ok(name)
    }
}
