//! Follows the sessions' pull requests with one request for all: often after a push or a change,
//! seldom when they are quiet or GitHub fails, and not at all when there are none.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::AbortHandle;

use super::core::Core;
use super::handle::Handle;
use crate::config::Config;
use crate::git::CommitId;
use crate::github::pull::{self, Reading};
use crate::github::{Gh, GithubError, Repository};
use crate::process::Env;
use crate::project::Project;
use crate::session::event::Event;
use crate::session::pull::{PullState, PullStatus};
use crate::session::view::{GateStatus, PullWord};

/// The pause doubles from here with each poll that brings no news.
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_WHILE_CHECKING: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// Keeps a busy hour within a fifth of GitHub's rate limit.
const PAUSE_PER_PULL: Duration = Duration::from_secs(1);
/// How long a command waits for GitHub before it goes on with what is known.
const PATIENCE: Duration = Duration::from_secs(20);
/// A log can be late, so a failure waits for it for this many polls.
const LOG_TRIES: u32 = 3;

#[derive(Default)]
pub struct Poller {
    followed: BTreeMap<u64, Followed>,
    /// By session.
    last: BTreeMap<u64, PullStatus>,
    /// By job. They are away while a poll runs.
    log_failures: BTreeMap<u64, u32>,
    is_running: bool,
    timer: Option<AbortHandle>,
    quiet_polls: u32,
    limited_until: Option<Timestamp>,
    /// Each wish for a poll takes the next stamp.
    wanted: u64,
    covered: u64,
}

#[derive(Clone, PartialEq)]
struct Followed {
    repository: Repository,
    number: u64,
    pushed: CommitId,
}

/// The pull requests of one repository. There is seldom a second.
struct Batch {
    project: Project,
    repository: Repository,
    env: Env,
    /// The session, the number, and the folder for logs.
    pulls: Vec<(u64, u64, PathBuf)>,
}

type Answers = Vec<(u64, Result<PullStatus, GithubError>)>;

/// Reads the session's pull request now, if it has one, and says whether it has.
pub async fn refresh(core: &Handle, id: u64) -> Result<bool> {
    let ask = move |core: &mut Core| {
        Ok(core.poller.followed.contains_key(&id).then(|| core.poll_at_once()))
    };
    let Some(mark) = core.with(ask).await? else { return Ok(false) };
    let polled = core.until(move |core| Ok((core.poller.covered >= mark).then_some(())));
    tokio::time::timeout(PATIENCE, polled).await.unwrap_or(Ok(()))?;
    Ok(true)
}

impl Core {
    /// Polls at once if the session has a new pull request or has pushed.
    pub fn follow_pull(&mut self, id: u64) {
        let session = self.sessions.get(&id).map(|entry| &entry.session);
        let followed = session.and_then(|session| {
            Some(Followed {
                number: session.pull()?.number,
                repository: session.spec.remote.as_ref()?.repository.clone(),
                pushed: session.pull_view()?.head,
            })
        });
        if self.poller.followed.get(&id) == followed.as_ref() {
            return;
        }
        self.poller.followed.remove(&id);
        self.poller.last.remove(&id);
        if let Some(followed) = followed {
            self.poller.followed.insert(id, followed);
            self.poll_at_once();
        }
    }

    pub fn has_open_pull(&self) -> bool {
        let views = self.open_sessions().filter_map(|it| it.pull().and(it.pull_view()));
        views.into_iter().any(|pull| matches!(pull.state, PullWord::Open | PullWord::Draft))
    }

    fn poll_at_once(&mut self) -> u64 {
        self.poller.wanted += 1;
        self.poller.quiet_polls = 0;
        // After the work at hand, which may name more pull requests.
        self.handle.post(|core| {
            if core.poller.covered < core.poller.wanted {
                core.poll();
            }
        });
        self.poller.wanted
    }

    fn poll(&mut self) {
        let mark = self.poller.wanted;
        if self.poller.is_running {
            return;
        }
        if self.poller.followed.is_empty() || self.closing_down {
            self.poller.covered = mark;
            return;
        }
        let asked = self.poller.followed.clone();
        if let Some(until) = self.poller.limited_until.filter(|until| *until > Timestamp::now()) {
            let answers = asked.keys().map(|&id| (id, Err(GithubError::RateLimited { until })));
            return self.hear(&asked, answers.collect(), mark);
        }
        let (batches, config) = (self.batches(), self.settings.config.clone());
        let mut log_failures = std::mem::take(&mut self.poller.log_failures);
        let read = move || {
            let answers = batches.iter().flat_map(|batch| batch.read(&config, &mut log_failures));
            Ok((answers.collect::<Answers>(), log_failures))
        };
        self.poller.is_running = true;
        self.in_background(read, move |core, read| {
            let (answers, log_failures) = read.unwrap_or_default();
            (core.poller.is_running, core.poller.log_failures) = (false, log_failures);
            core.hear(&asked, answers, mark);
        });
    }

    fn batches(&self) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        // The newest session's environment is the likeliest to hold a login that works.
        for (&id, Followed { repository, number, .. }) in self.poller.followed.iter().rev() {
            let Some(entry) = self.sessions.get(&id) else { continue };
            let pull = (id, *number, self.project.session_dir(id).join("checks"));
            match batches.iter_mut().find(|batch| batch.repository == *repository) {
                Some(batch) => batch.pulls.push(pull),
                None => {
                    let (repository, env) = (repository.clone(), entry.user_env.clone());
                    let project = self.project.clone();
                    batches.push(Batch { project, repository, env, pulls: vec![pull] });
                }
            }
        }
        batches
    }

    fn hear(&mut self, asked: &BTreeMap<u64, Followed>, answers: Answers, mark: u64) {
        let (mut has_news, mut is_checking) = (false, false);
        for (id, answer) in answers {
            // What was read before a push says nothing of what came with it.
            if self.poller.followed.get(&id) != asked.get(&id) {
                continue;
            }
            match &answer {
                Ok(status) => {
                    has_news |=
                        self.poller.last.insert(id, status.clone()).as_ref() != Some(status);
                    is_checking |= has_unfinished_checks(status);
                }
                Err(GithubError::RateLimited { until }) => self.poller.limited_until = Some(*until),
                Err(_) => {}
            }
            self.tell(id, Event::Pull(answer.map_err(|error| error.to_string())));
        }
        let poller = &mut self.poller;
        poller.covered = mark;
        poller.quiet_polls = if has_news { 0 } else { poller.quiet_polls.saturating_add(1) };
        let (pause, handle) = (poller.pause(is_checking), self.handle.clone());
        let timer = tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            handle.post(Core::poll);
        });
        poller.timer.replace(timer.abort_handle()).inspect(AbortHandle::abort);
    }
}

impl Poller {
    fn pause(&self, is_checking: bool) -> Duration {
        if self.covered < self.wanted {
            return Duration::ZERO;
        }
        let longest = if is_checking { LONGEST_WHILE_CHECKING } else { LONGEST_PAUSE };
        let backed_off = (SHORTEST_PAUSE * (1 << self.quiet_polls.min(16))).min(longest);
        let limit = self.limited_until.map(|until| until.duration_since(Timestamp::now()));
        let limit = limit.and_then(|left| left.try_into().ok()).unwrap_or_default();
        backed_off.max(PAUSE_PER_PULL * self.followed.len() as u32).max(limit)
    }
}

fn has_unfinished_checks(status: &PullStatus) -> bool {
    let is_unfinished = |it| matches!(it, GateStatus::Waiting | GateStatus::Running);
    status.state == PullState::Open && status.checks.iter().any(|check| is_unfinished(check.status))
}

impl Batch {
    fn read(&self, config: &Config, log_failures: &mut BTreeMap<u64, u32>) -> Answers {
        let gh = self.repository.gh(&self.env);
        let numbers: Vec<_> = self.pulls.iter().map(|(_, number, _)| *number).collect();
        let is_listed = |login: &str| config.issues.trusts(login);
        let readings = pull::statuses(&gh, &self.repository, &numbers, &is_listed)
            .unwrap_or_else(|error| numbers.iter().map(|_| Err(error.clone())).collect());
        let answer = |((id, _, folder), reading): (&(u64, u64, PathBuf), Result<Reading, _>)| {
            (*id, reading.map(|reading| self.with_logs(&gh, reading, folder, log_failures)))
        };
        self.pulls.iter().zip(readings).map(answer).collect()
    }

    fn with_logs(
        &self,
        gh: &Gh,
        Reading { mut status, failed_jobs }: Reading,
        folder: &std::path::Path,
        failures: &mut BTreeMap<u64, u32>,
    ) -> PullStatus {
        for (check, job) in status.checks.iter_mut().zip(failed_jobs) {
            let is_given_up = |job: &u64| failures.get(job) == Some(&LOG_TRIES);
            let Some(job) = job.filter(|job| !is_given_up(job)) else { continue };
            if let Err(error) =
                pull::attach_log(&self.project, gh, &self.repository, job, folder, check)
            {
                tracing::warn!("cannot fetch the log of {}: {error:#}", check.name);
                let tries = failures.entry(job).or_default();
                *tries += 1;
                if *tries < LOG_TRIES {
                    check.status = GateStatus::Running;
                }
            }
        }
        status
    }
}
