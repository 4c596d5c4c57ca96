//! Starts the issues that have the label `issues.auto`, as places come free.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::config::{self, Config};
use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::core::Core;
use crate::daemon::handle::Handle;
use crate::daemon::requests::create;
use crate::github::GithubError;
use crate::process::Env;
use crate::project::Project;
use crate::protocol::daemon::New;
use crate::setup::databases;
use crate::store::Store;
use crate::text;
use crate::tracker::{self, Cache, Issue, Scope};

/// Lets the command that started the daemon go first. It may be `shutdown`.
const FIRST_LOOK: Duration = Duration::from_secs(1);
const FOLDER_POLL: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 60);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(15 * 60);
/// A hundred issues cost two of GitHub's 5,000 points an hour. This keeps to a fifth of those.
const PAUSE_PER_GITHUB_ISSUE: Duration = Duration::from_millis(72);
/// For an issue that could not be started and has not changed: the cause may have passed.
const RETRY: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub struct AutoStart {
    /// Why labelled issues do not start by themselves.
    pub notice: Option<String>,
}

/// Refuses an issue that may not start with nobody watching.
pub fn admit(issue: &Issue, config: &config::Issues) -> Result<()> {
    ensure!(is_offered(issue, config), "it has lost its label, or is claimed or blocked");
    match &issue.author {
        _ if issue.is_trusted => Ok(()),
        Some(author) => {
            anyhow::bail!("its author {author} is not trusted. Read it, then start it yourself")
        }
        None => anyhow::bail!("its author is not known. Read it, then start it yourself"),
    }
}

fn is_offered(issue: &Issue, config: &config::Issues) -> bool {
    issue.claimed_by.is_none()
        && !issue.is_blocked
        && config.auto.as_ref().is_some_and(|label| issue.has_label(label))
}

pub fn is_on(core: &Core) -> bool {
    core.settings.config.issues.auto.is_some() && core.project.git_dir.exists()
}

fn may_start_one(core: &Core) -> bool {
    let running = core.open_sessions().filter(|session| session.state().is_running());
    is_on(core)
        && core.settings.hold.is_none()
        && !core.closing_down
        && running.count() < core.settings.config.max_running.get()
}

/// Looks after the label anew under each config in turn. It ends with the daemon.
pub async fn serve(daemon: Handle, project: Project) -> Result<()> {
    tokio::time::sleep(FIRST_LOOK).await;
    loop {
        let config = daemon.with(|Daemon { core, services, .. }| {
            services.auto.notice = None;
            Ok(core.settings.config.clone())
        });
        let mut watch = LabelPoller {
            daemon: &daemon,
            project: &project,
            config: config?,
            failures: BTreeMap::new(),
            pause: SHORTEST_PAUSE,
        };
        while watch.wait_for_room().await? {
            let folder = watch.look().await?;
            tokio::select! {
                () = tokio::time::sleep(watch.pause) => {}
                () = change_in(folder) => {}
                changed = watch.until(|_| false) => drop(changed?),
            }
        }
    }
}

struct LabelPoller<'a> {
    daemon: &'a Handle,
    project: &'a Project,
    config: Arc<Config>,
    /// By issue.
    failures: BTreeMap<String, Failure>,
    /// Before the next look.
    pause: Duration,
}

struct Failure {
    issue: Issue,
    why: String,
    time: Instant,
}

/// The folder of a local tracker, and its stamp.
type Folder = (PathBuf, u64);

impl LabelPoller<'_> {
    /// False if the config changes first.
    async fn until(&self, holds: fn(&Core) -> bool) -> Result<bool> {
        let config = self.config.clone();
        let probe = move |Daemon { core, .. }: &Daemon| {
            let is_same = Arc::ptr_eq(&core.settings.config, &config);
            Ok((!is_same || holds(core)).then_some(is_same))
        };
        self.daemon.until(probe).await
    }

    async fn wait_for_room(&self) -> Result<bool> {
        self.until(may_start_one).await
    }

    /// Reads the tracker once, and starts what there is room for.
    async fn look(&mut self) -> Result<Option<Folder>> {
        let (project, config) = (self.project.clone(), self.config.clone());
        let read = blocking(move || {
            let tracker = tracker::open(&project, &config.issues, &Env::of_user())?;
            let folder = tracker.folder().map(|path| (path.to_owned(), tracker::stamp(path)));
            Ok((
                Cache::of(&project).refresh(&*tracker, &config.issues, true)?,
                tracker.scope(),
                folder,
            ))
        });
        let (notice, folder) = match read.await {
            Ok((listing, scope, folder)) => {
                let open = listing.issues.iter().map(|issue| issue.id.clone()).collect();
                let its = scope.clone();
                self.daemon.with(move |it| {
                    it.services.issue_sync.on_listed(&it.core, &its, open, Env::of_user())
                })?;
                let least = pause_after_listing(&scope, listing.issues.len());
                if let Err(error) = self.require_database_decision().await {
                    self.pause = SHORTEST_PAUSE.max(least);
                    return self.show(Some(format!("Labelled issues wait. {error:#}")), folder);
                }
                self.start_from(listing.issues, &scope).await?;
                if !self.pause.is_zero() {
                    self.pause = self.pause.max(least);
                }
                (self.describe_failures(), folder)
            }
            Err(error) => {
                self.pause = pause_after_failure(self.pause, &error);
                (Some(format!("Labelled issues wait, because {error:#}")), None)
            }
        };
        self.show(notice, folder)
    }

    /// Asked ahead of any start, whose failure would hold its issue back for long after the decision.
    async fn require_database_decision(&self) -> Result<()> {
        let (project, config) = (self.project.clone(), self.config.clone());
        blocking(move || databases::require_decision(&project, &config, &Env::of_user())).await
    }

    fn show(&self, notice: Option<String>, folder: Option<Folder>) -> Result<Option<Folder>> {
        let show = move |Daemon { services, .. }: &mut Daemon| {
            if services.auto.notice != notice {
                notice.iter().for_each(|notice| tracing::warn!("{notice}"));
                services.auto.notice = notice;
            }
            Ok(folder)
        };
        self.daemon.with(show)
    }

    async fn start_from(&mut self, mut issues: Vec<Issue>, scope: &Scope) -> Result<()> {
        issues.retain(|issue| is_offered(issue, &self.config.issues));
        let ids: Vec<_> = issues.iter().map(|issue| issue.id.as_str()).collect();
        let taken = Store::read_only(self.project)?.started_among(scope, &ids)?;
        issues.retain(|issue| !taken.contains(&issue.id));
        issues.sort_by_cached_key(|issue| tracker::leading_number(&issue.id).unwrap_or(u64::MAX));
        let mut earlier = std::mem::take(&mut self.failures);
        self.pause = (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        for issue in issues {
            let still_holds = |it: &Failure| it.issue == issue && it.time.elapsed() < RETRY;
            if let Some(failure) = earlier.remove(&issue.id).filter(still_holds) {
                self.failures.insert(issue.id, failure);
                continue;
            }
            let started = match admit(&issue, &self.config.issues) {
                Ok(()) if self.pause.is_zero() => continue,
                Ok(()) if !self.daemon.with(|it| Ok(may_start_one(&it.core)))? => {
                    // The next free place is filled at once.
                    self.pause = Duration::ZERO;
                    continue;
                }
                Ok(()) => self.start(&issue).await,
                refused => refused,
            };
            match started {
                Ok(()) => self.pause = SHORTEST_PAUSE,
                Err(error) => {
                    let (why, time) = (format!("{error:#}"), Instant::now());
                    self.failures.insert(issue.id.clone(), Failure { issue, why, time });
                }
            }
        }
        Ok(())
    }

    async fn start(&self, issue: &Issue) -> Result<()> {
        let (issues, env) = (vec![issue.id.clone()], Env::of_user());
        let request = New { issues, env, is_automatic: true, ..New::default() };
        create::sessions(self.daemon, request).await.map(drop)
    }

    fn describe_failures(&self) -> Option<String> {
        let mut failures = self.failures.iter();
        let (id, Failure { why, .. }) = failures.next()?;
        let others: Vec<_> = failures.map(|(id, _)| id).collect();
        let more = match &others[..] {
            [] => String::new(),
            others => format!(". Also not started: {}", text::listed(others)),
        };
        Some(format!("Issue {id} did not start by itself: {why}{more}"))
    }
}

fn pause_after_listing(scope: &Scope, issues: usize) -> Duration {
    let is_on_github = *scope != Scope::of(None);
    if is_on_github { PAUSE_PER_GITHUB_ISSUE * issues as u32 } else { Duration::ZERO }
}

/// GitHub may ban a client that goes on asking before its rate limit ends.
fn pause_after_failure(last: Duration, error: &anyhow::Error) -> Duration {
    let limit = error.downcast_ref().and_then(GithubError::time_left).unwrap_or_default();
    (last * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE_AFTER_FAILURE).max(limit)
}

/// Returns when the folder has changed and then come to rest, so that no file is half written.
async fn change_in(folder: Option<Folder>) {
    let Some((path, listed)) = folder else { return std::future::pending().await };
    let mut last = listed;
    loop {
        tokio::time::sleep(FOLDER_POLL).await;
        let path = path.clone();
        let now = blocking(move || Ok(tracker::stamp(&path))).await.unwrap_or(last);
        if now != listed && now == last {
            return;
        }
        last = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_waited_out() {
        let until = jiff::Timestamp::now() + Duration::from_secs(3600);
        let pause = |error: GithubError| pause_after_failure(SHORTEST_PAUSE, &error.into());
        assert!(pause(GithubError::RateLimited { until }) > Duration::from_secs(3000));
        assert_eq!(pause(GithubError::Missing), SHORTEST_PAUSE * 2);
    }
}
