//! Follows the sessions' pull requests with one request for all: often after a push or a change,
//! seldom when they are quiet or GitHub fails, and not at all when there are none.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::AbortHandle;

use crate::config::Config;
use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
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
/// A log can be late, so a failure waits for it for this many polls.
const LOG_TRIES: u32 = 3;

pub enum Message {
    /// A poll was asked for.
    Wanted,
    /// The pause since the last one is over.
    Due,
    Read {
        asked: BTreeMap<u64, Followed>,
        mark: u64,
        answers: Answers,
        log_failures: BTreeMap<u64, u32>,
    },
}

#[derive(Default)]
pub struct PullPoller {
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
pub struct Followed {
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

impl PullPoller {
    /// Polls at once if the session has a new pull request or has pushed.
    pub fn follow(&mut self, core: &Core, bus: &Bus, id: u64) {
        let session = core.open_session(id);
        let followed = session.and_then(|session| {
            Some(Followed {
                number: session.pull()?.number,
                repository: session.spec.remote.as_ref()?.repository.clone(),
                pushed: session.pull_view()?.head,
            })
        });
        if self.followed.get(&id) == followed.as_ref() {
            return;
        }
        self.followed.remove(&id);
        self.last.remove(&id);
        if let Some(followed) = followed {
            self.followed.insert(id, followed);
            self.poll_at_once(bus);
        }
    }

    /// Polls at once if the session has a pull request. Returns a stamp for [`Self::covers`].
    pub fn refresh(&mut self, bus: &Bus, id: u64) -> Option<u64> {
        self.followed.contains_key(&id).then(|| self.poll_at_once(bus))
    }

    pub fn covers(&self, stamp: u64) -> bool {
        self.covered >= stamp
    }

    fn poll_at_once(&mut self, bus: &Bus) -> u64 {
        self.wanted += 1;
        self.quiet_polls = 0;
        // After the work at hand, which may name more pull requests.
        bus.mailbox.send(Message::Wanted);
        self.wanted
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        match message {
            Message::Wanted if self.covers(self.wanted) => {}
            Message::Wanted | Message::Due => self.poll(core, bus),
            Message::Read { asked, mark, answers, log_failures } => {
                (self.is_running, self.log_failures) = (false, log_failures);
                self.on_answers(bus, &asked, answers, mark);
            }
        }
    }

    fn poll(&mut self, core: &Core, bus: &mut Bus) {
        let mark = self.wanted;
        if self.is_running {
            return;
        }
        if self.followed.is_empty() || core.closing_down {
            self.covered = mark;
            return;
        }
        let asked = self.followed.clone();
        if let Some(until) = self.limited_until.filter(|until| *until > Timestamp::now()) {
            let answers = asked.keys().map(|&id| (id, Err(GithubError::RateLimited { until })));
            return self.on_answers(bus, &asked, answers.collect(), mark);
        }
        let (batches, config) = (self.batches(core), core.settings.config.clone());
        let mut log_failures = std::mem::take(&mut self.log_failures);
        let read = move || {
            let answers = batches.iter().flat_map(|batch| batch.read(&config, &mut log_failures));
            Ok((answers.collect::<Answers>(), log_failures))
        };
        self.is_running = true;
        bus.spawn(read, move |read| {
            let (answers, log_failures) = read.unwrap_or_default();
            Message::Read { asked, mark, answers, log_failures }
        });
    }

    fn batches(&self, core: &Core) -> Vec<Batch> {
        let mut batches: Vec<Batch> = Vec::new();
        // The newest session's environment is the likeliest to hold a login that works.
        for (&id, Followed { repository, number, .. }) in self.followed.iter().rev() {
            let Some(entry) = core.entry(id) else { continue };
            let pull = (id, *number, core.project.session_dir(id).pull_request_logs());
            match batches.iter_mut().find(|batch| batch.repository == *repository) {
                Some(batch) => batch.pulls.push(pull),
                None => {
                    let (repository, env) = (repository.clone(), entry.user_env.clone());
                    let project = core.project.clone();
                    batches.push(Batch { project, repository, env, pulls: vec![pull] });
                }
            }
        }
        batches
    }

    fn on_answers(
        &mut self,
        bus: &mut Bus,
        asked: &BTreeMap<u64, Followed>,
        answers: Answers,
        mark: u64,
    ) {
        let (mut has_news, mut is_checking) = (false, false);
        for (id, answer) in answers {
            // What was read before a push says nothing of what came with it.
            if self.followed.get(&id) != asked.get(&id) {
                continue;
            }
            match &answer {
                Ok(status) => {
                    has_news |= self.last.insert(id, status.clone()).as_ref() != Some(status);
                    is_checking |= has_unfinished_checks(status);
                }
                Err(GithubError::RateLimited { until }) => self.limited_until = Some(*until),
                Err(_) => {}
            }
            bus.tell(id, Event::Pull(answer.map_err(|error| error.to_string())));
        }
        self.covered = mark;
        self.quiet_polls = if has_news { 0 } else { self.quiet_polls.saturating_add(1) };
        self.timer
            .replace(bus.after(self.pause(is_checking), Message::Due))
            .inspect(AbortHandle::abort);
    }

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

pub fn has_open_pull(core: &Core) -> bool {
    let views = core.open_sessions().filter_map(|it| it.pull().and(it.pull_view()));
    views.into_iter().any(|pull| matches!(pull.state, PullWord::Open | PullWord::Draft))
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
