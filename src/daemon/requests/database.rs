//! Makes a session's database anew, while neither its servers nor its removal run.

use anyhow::{Context, Result, ensure};

use super::queries::resolve;
use super::serving;
use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::process::Cancel;
use crate::protocol::daemon::{Serve, Target};
use crate::protocol::database::{DatabaseReset, ResetDatabase};
use crate::session::view::State;
use crate::setup::databases;
use crate::workspace::{Recreation, Task};

pub async fn reset(
    daemon: &Handle,
    ResetDatabase { target, env }: ResetDatabase,
) -> Result<DatabaseReset> {
    let id = resolve(daemon, target).await?;
    let (name, recreation) = daemon.with(|Daemon { core, .. }| {
        core.require_no_hold()?;
        let session = core.session(id)?;
        let (name, state) = (session.spec.name.clone(), session.state());
        let entry = core.entry(id).filter(|_| session.has_worktree() && state != State::Preparing);
        let entry = entry.with_context(|| format!("{name} is {state}, and has no database"))?;
        let workspace = core.workspace(entry.user_env.clone());
        Ok((name, Recreation::new(workspace, core.worktree_of(id)?)?))
    })?;
    let failed = || format!("cannot make the database of {name} anew");
    let recreation = blocking(move || {
        if !recreation.names_session() {
            let (workspace, [files, earlier]) = (&recreation.workspace, recreation.env_files()?);
            databases::require_own(&workspace.config, &workspace.env, &files, &earlier)?;
        }
        Ok(recreation)
    });
    let recreation = recreation.await.with_context(failed)?;

    let reserve = |it: &mut Daemon| {
        ensure!(!is_leaving(it, id), "it is being removed or shut down");
        it.services.servers.reserve(id)
    };
    let (port, was_serving) = daemon.with(reserve).with_context(failed)?;
    let cancel = Cancel::default();
    let cancelled = cancel.clone();
    let work = blocking(move || {
        let (_held, dir) = (port.hold(), recreation.worktree.dir());
        recreation.run(Task { cancel: &cancelled, report: &drop, logs: dir.root() })
    });
    // A removal waits for the port, and must not wait for a lock or a slow command as well.
    let cancel_on_leaving = async {
        let _ = daemon.until(move |it| Ok(is_leaving(it, id).then_some(()))).await;
        cancel.cancel();
        std::future::pending().await
    };
    let notes = tokio::select! { notes = work => notes, never = cancel_on_leaving => never };
    daemon.with(|it| {
        it.services.servers.release(id);
        Ok(())
    })?;
    let mut notes = notes.with_context(failed)?;
    if was_serving {
        notes.push(match serving::start(daemon, Serve { target: Target::Id(id), env }).await {
            Ok(server) => format!("serving again at {}", server.url),
            Err(why) => format!("its server did not start again: {why:#}"),
        });
    }
    Ok(DatabaseReset { session: name, notes })
}

fn is_leaving(Daemon { core, .. }: &Daemon, id: u64) -> bool {
    core.closing_down || !core.open_session(id).is_some_and(|it| it.has_worktree())
}
