//! Lists and frees what is kept of finished sessions, when it expires or the user asks.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::lookup;
use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::core::Core;
use crate::daemon::handle::Handle;
use crate::daemon::services::pools::Upkeep;
use crate::files;
use crate::process::Env;
use crate::project::Project;
use crate::protocol::daemon::{Free, GetKept, Kept};
use crate::session::{Retention, Session};
use crate::worktree::kept;
use crate::worktree::{self, Worktree};

/// Lets the command that started the daemon go first.
const FIRST_SWEEP: Duration = Duration::from_secs(1);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
/// The time that a wrong clock has to be put right.
const CLOCK_GRACE: SignedDuration = SignedDuration::from_hours(24);

pub async fn list(daemon: &Handle, GetKept(targets): GetKept) -> Result<Vec<Kept>> {
    let sessions = daemon.with(move |Daemon { core, .. }| {
        if targets.is_empty() {
            return dated(core, core.store.kept_sessions()?);
        }
        let ids =
            targets.iter().map(|it| lookup::resolve(core, it)).collect::<Result<BTreeSet<_>>>()?;
        let mut named = ids.into_iter().map(|id| freeable(core, id)).collect::<Result<Vec<_>>>()?;
        named.retain(|session| session.retention != Retention::Freed);
        dated(core, named)
    });
    let (sessions, worktrees): (Vec<_>, Vec<_>) = sessions?.into_iter().unzip();
    let describe = |((session, worktree), bytes): ((Session, &Worktree), u64)| {
        let objection = session.objection_to_freeing().map(String::from);
        let kept_because = objection.or_else(|| kept::reason_to_keep(worktree));
        let expires = match session.retention {
            Retention::Until(time) if kept_because.is_none() => Some(time),
            _ => None,
        };
        let state = session.state();
        Kept { id: session.spec.id, name: session.spec.name, state, bytes, expires, kept_because }
    };
    blocking(move || {
        let sizes = worktree::kept::bytes(&worktrees);
        Ok(sessions.into_iter().zip(&worktrees).zip(sizes).map(describe).collect())
    })
    .await
}

pub async fn free(daemon: &Handle, Free(id): Free) -> Result<()> {
    let worktree =
        daemon.with(move |Daemon { core, .. }| begin_freeing(core, freeable(core, id)?))?;
    finish_freeing(daemon, worktree).await
}

async fn finish_freeing(daemon: &Handle, worktree: Worktree) -> Result<()> {
    let id = worktree.id;
    blocking(move || {
        kept::free_kept(&worktree)
            .and_then(|()| worktree::empty_trash(&worktree.project, |_, _| {}))
    })
    .await?;
    daemon.with(move |Daemon { core, .. }| {
        let mut session = freeable(core, id)?;
        set_retention(core, &mut session, Retention::Freed)
    })
}

/// An idle daemon does not stay for this: the next one finishes what this one began.
pub async fn sweep_regularly(daemon: Handle, project: Project) {
    tokio::time::sleep(FIRST_SWEEP).await;
    loop {
        if let Err(error) = sweep(&daemon, &project).await {
            tracing::warn!("cannot free what has expired: {error:#}");
        }
        tokio::time::sleep(BETWEEN_SWEEPS).await;
        let _ = daemon.with(|it| {
            it.services.pools.request(&it.bus, Upkeep::Tidy);
            Ok(())
        });
    }
}

async fn sweep(daemon: &Handle, project: &Project) -> Result<()> {
    let confirmed = confirmed_time(project)?;
    let sessions = daemon
        .with(move |Daemon { core, .. }| dated(core, core.store.sessions_to_sweep(confirmed)?))?;
    for (session, worktree) in sessions {
        let is_due = match session.retention {
            Retention::Until(time) => confirmed.is_some_and(|confirmed| time <= confirmed),
            retention => retention == Retention::Freeing,
        };
        if is_due && let Err(error) = expire(daemon, &session, worktree).await {
            tracing::info!("{} is still kept: {error:#}", session.spec.name);
        }
    }
    Ok(())
}

async fn expire(daemon: &Handle, session: &Session, worktree: Worktree) -> Result<()> {
    let (id, retention) = (session.spec.id, session.retention);
    if !session.retention.is_freed()
        && let Some(why) = blocking(move || Ok(kept::reason_to_keep(&worktree))).await?
    {
        bail!(why);
    }
    let begun = daemon.with(move |Daemon { core, .. }| {
        let session = freeable(core, id)?;
        anyhow::ensure!(session.retention == retention, "it has changed meanwhile");
        begin_freeing(core, session)
    });
    finish_freeing(daemon, begun?).await
}

/// What the clock said a day or more ago, once a day. Going by that, a clock that has just jumped
/// ahead frees nothing early.
fn confirmed_time(project: &Project) -> Result<Option<Timestamp>> {
    let (file, now) = (project.state.join("swept-at"), Timestamp::now());
    let earlier = files::read_text(&file, 1 << 10)?.and_then(|text| text.parse().ok());
    let earlier = earlier.filter(|earlier: &Timestamp| *earlier <= now);
    if earlier.is_some_and(|earlier| now.duration_since(earlier) < CLOCK_GRACE) {
        return Ok(None);
    }
    files::write_atomic(&file, now.to_string())?;
    Ok(earlier)
}

/// Gives a date to those that have none.
fn dated(core: &mut Core, mut sessions: Vec<Session>) -> Result<Vec<(Session, Worktree)>> {
    let mut dated = Vec::new();
    for session in sessions.iter_mut().filter(|it| it.retention == Retention::Undated) {
        session.retention = Retention::starting(Timestamp::now());
        dated.push((&*session, None));
    }
    core.store.save(&dated)?;
    let env = Env::of_user();
    let with_worktree = |session: Session| {
        let worktree = Worktree::of(&core.project, &session.spec, env.clone());
        (session, worktree)
    };
    Ok(sessions.into_iter().map(with_worktree).collect())
}

fn freeable(core: &Core, id: u64) -> Result<Session> {
    let session = core.session(id)?.into_owned();
    match session.objection_to_freeing() {
        Some(why) => bail!("nothing of {} was freed: {why}", session.spec.name),
        None => Ok(session),
    }
}

/// The core does one thing at a time, so a restore comes wholly before this or is refused.
fn begin_freeing(core: &mut Core, mut session: Session) -> Result<Worktree> {
    set_retention(core, &mut session, Retention::Freeing)?;
    Ok(Worktree::of(&core.project, &session.spec, Env::of_user()))
}

fn set_retention(core: &mut Core, session: &mut Session, retention: Retention) -> Result<()> {
    session.retention = retention;
    core.store.save(&[(session, None)]).context("cannot store the session")
}
