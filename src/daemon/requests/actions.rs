//! Requests that tell sessions, or the daemon, to do something.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::queries::{caught_up, fresh_snapshot, resolve, view};
use super::repository::in_worktree;
use super::slow_removal;
use crate::config::Untrusted;
use crate::daemon::bus::Message;
use crate::daemon::bus::blocking;
use crate::daemon::core::Entry;
use crate::daemon::handle::Handle;
use crate::daemon::{Daemon, overview};
use crate::error::{Error, ErrorKind};
use crate::gate::BaseResult;
use crate::git::TreeId;
use crate::protocol::daemon::{
    AcceptGitRules, Act, ActOnAll, ActTogether, Action, Answer, Extent, GetComments, Resolve,
    SetPaneSize, Shutdown, Target, Trust,
};
use crate::repo::dropping;
use crate::session::event::{Command, Event};
use crate::session::view::{SessionView, State};
use crate::worktree::Traces;
use crate::worktree::snapshot::rules;
use crate::worktree::unresolved;

/// How long a command waits for GitHub before it goes on with what is known.
const GITHUB_TIMEOUT: Duration = Duration::from_secs(20);

/// An action, once all that it needs has been read.
struct Prepared {
    id: u64,
    /// `None` if there is nothing to do.
    action: Option<Action>,
    part: Option<TreeId>,
    wait: bool,
    /// The answer does not wait for the worktree's removal.
    answers_early: bool,
}

pub async fn act(daemon: &Handle, request: Act) -> Result<SessionView> {
    let prepared = prepare(daemon, request).await?;
    let begun = daemon.with(|daemon| begin(daemon, prepared))?;
    conclude(daemon, begun).await
}

pub async fn act_together(
    daemon: &Handle,
    ActTogether(requests): ActTogether,
) -> Result<Vec<Answer<SessionView>>> {
    let mut prepared = Vec::new();
    for request in requests {
        prepared.push(prepare(daemon, request).await);
    }
    let begun = daemon
        .with(|daemon| Ok(prepared.into_iter().map(|it| begin(daemon, it?)).collect::<Vec<_>>()))?;
    // Each waits from the start, since a session that was sent back moves on.
    let wait = |begun: Result<Prepared>| {
        let daemon = daemon.clone();
        tokio::task::spawn_local(async move { conclude(&daemon, begun?).await })
    };
    let mut answers = Vec::new();
    for waiting in begun.into_iter().map(wait).collect::<Vec<_>>() {
        answers.push(waiting.await?.map_err(Error::from));
    }
    Ok(answers)
}

async fn conclude(
    daemon: &Handle,
    Prepared { id, action, wait, answers_early, .. }: Prepared,
) -> Result<SessionView> {
    let Some(action) = action.filter(|_| wait) else { return view(daemon, id) };
    let lands = matches!(action, Action::Approve { .. });
    let is_removing = move |entry: &Entry| {
        answers_early
            && entry.is_stored()
            && slow_removal::is_under_way(entry)
            && entry.session.phase().has_just_landed() == lands
    };
    let view = daemon.until(move |it| match it.core.entry(id).is_some_and(is_removing) {
        true => Ok(Some(None)),
        false => Ok(outcome(it, id, &action)?.map(Some)),
    });
    match view.await? {
        Some(view) => Ok(view),
        None => slow_removal::answer(daemon, id).await,
    }
}

async fn prepare(daemon: &Handle, Act { target, mut action, wait }: Act) -> Result<Prepared> {
    let id = match (resolve(daemon, target.clone()).await, target) {
        (Err(unknown), Target::Named(name))
            if matches!(action, Action::Restore { .. })
                && unknown
                    .downcast_ref::<Error>()
                    .is_some_and(|it| it.kind == ErrorKind::NotFound) =>
        {
            return Err(point_to_saved_work(daemon, name).await.unwrap_or(unknown));
        }
        (resolved, _) => resolved?,
    };
    if !matches!(action, Action::Stop | Action::Discard) {
        // Nobody can know that such a merge has just begun, so it is no reason for a refusal.
        daemon
            .until(move |daemon| {
                Ok((!daemon.core.session(id)?.phase().is_syncing_unasked()).then_some(()))
            })
            .await?;
    }
    if let Action::Approve { .. } | Action::Publish { .. } = action {
        fresh_snapshot(daemon, id).await?;
    }
    if let Action::Reject { .. } = action {
        // Files that cannot be read are no reason to hold back comments, which quote their lines.
        _ = super::comments::comments(daemon, GetComments(Target::Id(id))).await;
    }
    let nothing_to_do = Prepared { id, action: None, part: None, wait, answers_early: false };
    if matches!(action, Action::Sync { .. }) && has_all_of_base(daemon, id).await? {
        return Ok(nothing_to_do);
    }
    if matches!(action, Action::Check { .. }) && refresh_pull_request(daemon, id).await? {
        let session = view(daemon, id)?;
        // What is approved and pushed has only GitHub's checks left.
        if matches!(session.state, State::Landing | State::Landed) {
            return Ok(nothing_to_do);
        }
    }
    let mut part = None;
    if let Action::Approve { extent: Extent::Only(paths), tree, .. } = &mut action {
        let (_, _, worktree, snapshot) = super::queries::changes_of(daemon, Target::Id(id)).await?;
        tree.get_or_insert(snapshot.tree.clone());
        let paths = paths.clone();
        part = blocking(move || {
            Ok(Some(dropping::tree_with_only(worktree.repo(), &snapshot, &paths)?)
                .filter(|it| *it != snapshot.tree))
        })
        .await?;
    }
    let may_remove = wait && matches!(action, Action::Approve { .. } | Action::Discard);
    let answers_early = may_remove && slow_removal::is_expected(daemon, id).await.unwrap_or(false);
    Ok(Prepared { id, action: Some(action), part, wait, answers_early })
}

pub async fn resolve_conflicts(daemon: &Handle, Resolve { target, paths }: Resolve) -> Result<()> {
    let id = resolve(daemon, target).await?;
    in_worktree(daemon, id, move |worktree| unresolved::resolve(worktree, &paths)).await?;
    daemon.with(move |daemon| {
        daemon.tell(id, Event::Resolved);
        Ok(())
    })
}

/// Reads the session's pull request now, if it has one, and says whether it has.
async fn refresh_pull_request(daemon: &Handle, id: u64) -> Result<bool> {
    let stamp = daemon.with(|it| Ok(it.services.pull_poller.refresh(&it.bus, id)))?;
    let Some(stamp) = stamp else { return Ok(false) };
    let polled = daemon.until(move |it| Ok(it.services.pull_poller.covers(stamp).then_some(())));
    tokio::time::timeout(GITHUB_TIMEOUT, polled).await.unwrap_or(Ok(()))?;
    Ok(true)
}

/// For a finished session that went with the state folder.
async fn point_to_saved_work(daemon: &Handle, name: String) -> Option<anyhow::Error> {
    let project = daemon.with(|daemon| Ok(daemon.core.project.clone())).ok()?;
    let find = move || Traces::of(&project).saved_work_of(&name);
    let saved = blocking(find).await.ok()??;
    Some(anyhow::anyhow!(
        "there is no record of that session, but its work is saved. `git branch NAME {saved}` \
         gives it a branch, and `spinney new --branch NAME` goes on with it"
    ))
}

/// If so, there is no reason to stop its agent for a merge.
async fn has_all_of_base(daemon: &Handle, id: u64) -> Result<bool> {
    fresh_snapshot(daemon, id).await?;
    let read = daemon.with(move |daemon| {
        let session = daemon.core.session(id)?;
        // Only the job can tell for a remote base, or for the work of another session.
        let spec = &session.spec;
        let is_local = session.has_worktree() && spec.remote.is_none() && spec.on.is_none();
        let Some(snapshot) = session.snapshot().filter(|_| is_local) else {
            return Ok(None);
        };
        Ok(Some((daemon.core.worktree_of(id)?, snapshot.from.clone())))
    });
    let Some((worktree, from)) = read? else { return Ok(false) };
    blocking(move || Ok(worktree.base_tip()? == from)).await
}

pub async fn act_on_all(daemon: &Handle, ActOnAll(action): ActOnAll) -> Result<Vec<SessionView>> {
    caught_up(daemon).await;
    let given = action.clone();
    let ids = daemon.with(move |daemon| {
        let is_meant = |view: &SessionView| match given {
            Action::Resume { .. } => view.was_cut_short(),
            _ => {
                view.commit.is_none()
                    && (view.state != State::Paused || view.pid.is_some() || view.server.is_some())
            }
        };
        let ids: Vec<_> =
            overview::open_views(daemon).into_iter().filter(is_meant).map(|view| view.id).collect();
        ids.iter().try_for_each(|&id| command(daemon, id, given.clone(), None))?;
        Ok(ids)
    });
    let mut views = Vec::new();
    for id in ids? {
        let action = action.clone();
        views.push(daemon.until(move |daemon| outcome(daemon, id, &action)).await?);
    }
    Ok(views)
}

fn begin(daemon: &mut Daemon, mut prepared: Prepared) -> Result<Prepared> {
    if let Some(action) = prepared.action.clone() {
        let approves_plan = matches!(action, Action::Approve { .. })
            && daemon.core.session(prepared.id)?.is_planning();
        prepared.wait &= !approves_plan;
        command(daemon, prepared.id, action, prepared.part.take())?;
    }
    Ok(prepared)
}

fn command(daemon: &mut Daemon, id: u64, action: Action, part: Option<TreeId>) -> Result<()> {
    let (command, env) = match action {
        Action::Send { text, env } => (Command::Send(text), Some(env)),
        Action::Reject { text, env } => (Command::Reject(text), Some(env)),
        Action::Check { again } => {
            if let Some(snapshot) = daemon.core.session(id)?.snapshot().filter(|_| again) {
                for gate in &daemon.core.settings.gates {
                    BaseResult::of(&daemon.core.project, &gate.definition, &snapshot.base_tree)
                        .forget()?;
                }
            }
            (Command::Check { again }, None)
        }
        Action::Approve { tree, force, message, revision, extent } => {
            super::comments::prepare_approval(&daemon.core, id, revision)?;
            let message = message.unwrap_or(daemon.core.session(id)?.commit_message());
            let keeps = extent != Extent::Whole;
            (Command::Approve { tree, force, message, keeps, part }, None)
        }
        Action::Publish { tree, force } => (Command::Publish { tree, force }, None),
        Action::Sync { env } => (Command::Sync, Some(env)),
        Action::Rewrite { rewrite, env } => (Command::Rewrite(rewrite), Some(env)),
        Action::Stop => {
            daemon.services.servers.stop(id);
            (Command::Stop, None)
        }
        Action::Resume { env } => (Command::Resume, Some(env)),
        Action::Discard => (Command::Discard, None),
        Action::Restore { env } => (Command::Restore, Some(env)),
        Action::Undo { force, env } => (Command::Undo { force }, Some(env)),
    };
    daemon.command(id, command, env)
}

/// The session, once `action` has run its course.
fn outcome(daemon: &Daemon, id: u64, action: &Action) -> Result<Option<SessionView>> {
    let session = daemon.core.session(id)?;
    let view = overview::view(daemon, &session);
    let failure =
        || session.landing_failure().or(view.detail.as_deref()).unwrap_or("it was taken back");
    let is_over = match (action, view.state) {
        (Action::Approve { .. } | Action::Publish { .. }, _) if session.has_pushed_or_waits() => {
            true
        }
        (Action::Approve { .. }, State::Landed) => true,
        (Action::Approve { .. }, _) if session.awaits_git() => true,
        (Action::Approve { .. } | Action::Publish { .. }, State::Landing) => false,
        (Action::Publish { .. }, _) => bail!("{} was not published: {}", view.name, failure()),
        (Action::Approve { extent: Extent::Keep | Extent::Only(_), .. }, state)
            if session.landing_failure().is_none() && state != State::Discarded =>
        {
            true
        }
        (Action::Approve { .. }, State::Discarded) => {
            bail!("{} did not land: it was discarded", view.name)
        }
        (Action::Approve { .. }, _) => bail!("{} did not land: {}", view.name, failure()),
        (Action::Discard, State::Discarded) => session.is_closed(),
        (Action::Discard, _) => bail!("{}: {}", view.name, failure()),
        (Action::Undo { .. }, State::Landed) if session.is_closed() => {
            bail!("{}: {}", view.name, failure())
        }
        (Action::Undo { .. }, State::Landed) => false,
        (Action::Check { .. }, _) => !session.is_check_due(),
        (Action::Sync { .. }, _) => match session.sync_failure() {
            Some(why) => bail!("{} was not merged into {}: {why}", view.base, view.name),
            None => !session.phase().is_syncing(),
        },
        (Action::Rewrite { .. }, _) => match session.sync_failure() {
            Some(why) => bail!("{}: {why}", view.name),
            None => !session.phase().is_rewriting(),
        },
        (Action::Stop, _) => session.has_stopped() && daemon.services.servers.has_stopped(id),
        _ => !view.is_starting(),
    };
    Ok(is_over.then_some(view))
}

pub async fn accept_git_rules(
    daemon: &Handle,
    AcceptGitRules(target): AcceptGitRules,
) -> Result<()> {
    let id = resolve(daemon, target).await?;
    let worktree = daemon.with(move |daemon| {
        let session = daemon.core.session(id)?;
        ensure!(session.has_worktree(), "{} has no worktree", session.spec.name);
        daemon.core.worktree_of(id)
    });
    let worktree = worktree?;
    blocking(move || rules::accept(&worktree)).await
}

pub async fn trust(daemon: &Handle, Trust { fingerprint }: Trust) -> Result<()> {
    daemon.with(move |daemon| {
        let untrusted =
            Untrusted::find(&daemon.core.project)?.context("there is nothing new to trust")?;
        ensure!(
            untrusted.fingerprint() == fingerprint,
            "spinney.toml has changed again; look at it once more"
        );
        crate::setup::trust(&daemon.core.project, untrusted)
    })?;
    // A second step, which reads the config that is now trusted.
    daemon.with(|_| Ok(()))
}

pub async fn set_pane_size(daemon: &Handle, SetPaneSize(size): SetPaneSize) -> Result<()> {
    daemon.with(move |daemon| {
        daemon.services.hosts.resize(size);
        Ok(())
    })
}

pub async fn shut_down(daemon: &Handle, _: Shutdown) -> Result<()> {
    super::shell::end_all(daemon).await?;
    caught_up(daemon).await;
    daemon.with(|daemon| {
        // An approval outlasts a shutdown, and landing goes on at the next start.
        let is_meant = |view: &SessionView| view.state != State::Landing;
        for view in overview::open_views(daemon).into_iter().filter(is_meant) {
            // Neither a session that is past stopping nor a store that fails holds it up.
            daemon.tell(view.id, Event::Command(Command::Stop));
        }
        daemon.core.ids().into_iter().for_each(|id| drop(daemon.services.servers.stop(id)));
        daemon.core.closing_down = true;
        daemon.bus.shutdown.cancel();
        daemon.bus.then(Message::AllSessions(Event::Reconsider));
        Ok(())
    })
}
