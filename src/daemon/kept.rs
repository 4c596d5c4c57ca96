//! Lists and frees what is kept of finished sessions, when it expires or the user asks.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::core::Core;
use super::handle::{Handle, blocking};
use crate::files;
use crate::process::Env;
use crate::project::Project;
use crate::protocol::daemon::{Free, GetKept, Kept};
use crate::session::{Retention, Session};
use crate::worktree::{self, Worktree};

/// Lets the command that started the daemon go first.
const FIRST_SWEEP: Duration = Duration::from_secs(1);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
/// The time that a wrong clock has to be put right.
const CLOCK_GRACE: SignedDuration = SignedDuration::from_hours(24);

pub async fn list(core: &Handle, GetKept(targets): GetKept) -> Result<Vec<Kept>> {
    let sessions = core.with(move |core| {
        if targets.is_empty() {
            return core.dated(core.store.kept_sessions()?);
        }
        let ids = targets.iter().map(|it| core.resolve(it)).collect::<Result<BTreeSet<_>>>()?;
        let mut named = ids.into_iter().map(|id| core.freeable(id)).collect::<Result<Vec<_>>>()?;
        named.retain(|session| session.keeping != Retention::Freed);
        core.dated(named)
    });
    let (sessions, worktrees): (Vec<_>, Vec<_>) = sessions.await?.into_iter().unzip();
    let describe = |((session, worktree), bytes): ((Session, &Worktree), u64)| {
        let objection = session.objection_to_freeing().map(String::from);
        let kept_because = objection.or_else(|| worktree.reason_to_keep());
        let expires = match session.keeping {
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

pub async fn free(core: &Handle, Free(id): Free) -> Result<()> {
    let worktree = core.with(move |core| core.begin_freeing(core.freeable(id)?)).await?;
    finish_freeing(core, worktree).await
}

async fn finish_freeing(core: &Handle, worktree: Worktree) -> Result<()> {
    let id = worktree.id;
    blocking(move || {
        worktree.free_kept().and_then(|()| worktree::empty_trash(&worktree.project, |_, _| {}))
    })
    .await?;
    core.with(move |core| core.set_keeping(&mut core.freeable(id)?, Retention::Freed)).await
}

/// This is no duty: the next daemon finishes what this one began.
pub async fn sweep_regularly(core: Handle, project: Project) {
    tokio::time::sleep(FIRST_SWEEP).await;
    loop {
        if let Err(error) = sweep(&core, &project).await {
            tracing::warn!("cannot free what has expired: {error:#}");
        }
        tokio::time::sleep(BETWEEN_SWEEPS).await;
        core.post(|core| core.tend(super::upkeep::Chore::Tidy));
    }
}

async fn sweep(core: &Handle, project: &Project) -> Result<()> {
    let confirmed = confirmed_time(project)?;
    let sessions =
        core.with(move |core| core.dated(core.store.sessions_to_sweep(confirmed)?)).await?;
    for (session, worktree) in sessions {
        let is_due = match session.keeping {
            Retention::Until(time) => confirmed.is_some_and(|confirmed| time <= confirmed),
            keeping => keeping == Retention::Freeing,
        };
        if is_due && let Err(error) = expire(core, &session, worktree).await {
            tracing::info!("{} is still kept: {error:#}", session.spec.name);
        }
    }
    Ok(())
}

async fn expire(core: &Handle, session: &Session, worktree: Worktree) -> Result<()> {
    let (id, keeping) = (session.spec.id, session.keeping);
    if !session.is_freed()
        && let Some(why) = blocking(move || Ok(worktree.reason_to_keep())).await?
    {
        bail!(why);
    }
    let begun = core.with(move |core| {
        let session = core.freeable(id)?;
        anyhow::ensure!(session.keeping == keeping, "it has changed meanwhile");
        core.begin_freeing(session)
    });
    finish_freeing(core, begun.await?).await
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

impl Core {
    /// Gives a date to those that have none.
    fn dated(&mut self, mut sessions: Vec<Session>) -> Result<Vec<(Session, Worktree)>> {
        let mut dated = Vec::new();
        for session in sessions.iter_mut().filter(|it| it.keeping == Retention::Undated) {
            session.keeping = Retention::starting(Timestamp::now());
            dated.push((&*session, None));
        }
        self.store.save(&dated)?;
        let env = Env::of_user();
        let with_worktree = |session: Session| {
            let worktree = Worktree::of(&self.project, &session.spec, env.clone());
            (session, worktree)
        };
        Ok(sessions.into_iter().map(with_worktree).collect())
    }

    fn freeable(&self, id: u64) -> Result<Session> {
        let session = self.session(id)?.into_owned();
        match session.objection_to_freeing() {
            Some(why) => bail!("nothing of {} was freed: {why}", session.spec.name),
            None => Ok(session),
        }
    }

    /// The core does one thing at a time, so a restore comes wholly before this or is refused.
    fn begin_freeing(&mut self, mut session: Session) -> Result<Worktree> {
        self.set_keeping(&mut session, Retention::Freeing)?;
        Ok(Worktree::of(&self.project, &session.spec, Env::of_user()))
    }

    fn set_keeping(&mut self, session: &mut Session, keeping: Retention) -> Result<()> {
        session.keeping = keeping;
        self.store.save(&[(session, None)]).context("cannot store the session")
    }
}
