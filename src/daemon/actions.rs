//! Requests that tell sessions, or the daemon, to do something.

use anyhow::{Context, Result, bail, ensure};

use super::core::Core;
use super::handle::Handle;
use super::queries::{caught_up, look, resolve, view};
use crate::config::Untrusted;
use crate::gate::BaseAnswer;
use crate::git::TreeId;
use crate::protocol::daemon::{
    AcceptGitRules, Act, ActOnAll, ActTogether, Action, Answer, Extent, GetComments, Resolve,
    SetPaneSize, Shutdown, Target, Trust,
};
use crate::protocol::host::ToHost;
use crate::session::event::{Command, Event};
use crate::session::view::{SessionView, State};
use crate::worktree::Traces;

/// An action, once all that it needs has been read.
struct Prepared {
    id: u64,
    /// `None` if there is nothing to do.
    action: Option<Action>,
    part: Option<TreeId>,
    wait: bool,
}

pub async fn act(core: &Handle, request: Act) -> Result<SessionView> {
    let prepared = prepare(core, request).await?;
    let begun = core.with(|core| core.begin(prepared)).await?;
    conclude(core, begun).await
}

pub async fn act_together(
    core: &Handle,
    ActTogether(requests): ActTogether,
) -> Result<Vec<Answer<SessionView>>> {
    let mut prepared = Vec::new();
    for request in requests {
        prepared.push(prepare(core, request).await);
    }
    let begun = core
        .with(|core| Ok(prepared.into_iter().map(|it| core.begin(it?)).collect::<Vec<_>>()))
        .await?;
    // Each waits from the start, since a session that was sent back moves on.
    let wait = |begun: Result<Prepared>| {
        let core = core.clone();
        tokio::spawn(async move { conclude(&core, begun?).await })
    };
    let mut answers = Vec::new();
    for waiting in begun.into_iter().map(wait).collect::<Vec<_>>() {
        answers.push(waiting.await?.map_err(|error| format!("{error:#}")));
    }
    Ok(answers)
}

async fn conclude(
    core: &Handle,
    Prepared { id, action, wait, .. }: Prepared,
) -> Result<SessionView> {
    match action.filter(|_| wait) {
        Some(action) => core.until(move |core| core.outcome(id, &action)).await,
        None => view(core, id).await,
    }
}

async fn prepare(core: &Handle, Act { target, mut action, wait }: Act) -> Result<Prepared> {
    let id = match (resolve(core, target.clone()).await, target) {
        (Err(unknown), Target::Named(name)) if matches!(action, Action::Restore { .. }) => {
            return Err(point_to_saved_work(core, name).await.unwrap_or(unknown));
        }
        (resolved, _) => resolved?,
    };
    if !matches!(action, Action::Stop | Action::Discard) {
        // Nobody can know that such a merge has just begun, so it is no reason for a refusal.
        core.until(move |core| Ok((!core.session(id)?.is_syncing_unasked()).then_some(()))).await?;
    }
    if let Action::Approve { .. } | Action::Publish { .. } | Action::Rewrite { .. } = action {
        look(core, id).await?;
    }
    if let Action::Reject { .. } = action {
        // Files that cannot be read are no reason to hold back comments, which quote their lines.
        _ = super::desk::comments(core, GetComments(Target::Id(id))).await;
    }
    if matches!(action, Action::Sync { .. }) && has_all_of_base(core, id).await? {
        return Ok(Prepared { id, action: None, part: None, wait });
    }
    if matches!(action, Action::Check { .. }) && super::pulls::refresh(core, id).await? {
        let session = view(core, id).await?;
        // What is approved and pushed has only GitHub's checks left.
        if matches!(session.state, State::Landing | State::Landed) {
            return Ok(Prepared { id, action: None, part: None, wait });
        }
    }
    let mut part = None;
    if let Action::Approve { extent: Extent::Only(paths), tree, .. } = &mut action {
        let (_, _, worktree, snapshot) = super::queries::changes_of(core, Target::Id(id)).await?;
        tree.get_or_insert(snapshot.tree.clone());
        let paths = paths.clone();
        part = super::handle::blocking(move || {
            Ok(Some(worktree.tree_with_only(&snapshot, &paths)?).filter(|it| *it != snapshot.tree))
        })
        .await?;
    }
    Ok(Prepared { id, action: Some(action), part, wait })
}

pub async fn resolve_conflicts(core: &Handle, Resolve { target, paths }: Resolve) -> Result<()> {
    let id = resolve(core, target).await?;
    let worktree = core.with(move |core| core.worktree_of(id)).await?;
    super::handle::blocking(move || worktree.resolve(&paths)).await?;
    core.with(move |core| {
        core.tell(id, Event::Resolved);
        Ok(())
    })
    .await
}

/// For a finished session that went with the state folder.
async fn point_to_saved_work(core: &Handle, name: String) -> Option<anyhow::Error> {
    let project = core.with(|core| Ok(core.project.clone())).await.ok()?;
    let find = move || Traces::of(&project).saved_work_of(&name);
    let saved = super::handle::blocking(find).await.ok()??;
    Some(anyhow::anyhow!(
        "there is no record of that session, but its work is saved. `git branch NAME {saved}` \
         gives it a branch, and `spinney new --branch NAME` goes on with it"
    ))
}

/// If so, there is no reason to stop its agent for a merge.
async fn has_all_of_base(core: &Handle, id: u64) -> Result<bool> {
    look(core, id).await?;
    let read = core.with(move |core| {
        let session = core.session(id)?;
        // Only the job can tell for a remote base, or for the work of another session.
        let spec = &session.spec;
        let is_local = session.has_worktree() && spec.remote.is_none() && spec.on.is_none();
        let Some(snapshot) = session.snapshot().filter(|_| is_local) else {
            return Ok(None);
        };
        Ok(Some((core.worktree_of(id)?, snapshot.from.clone())))
    });
    let Some((worktree, from)) = read.await? else { return Ok(false) };
    super::handle::blocking(move || Ok(worktree.base_tip()? == from)).await
}

pub async fn act_on_all(core: &Handle, ActOnAll(action): ActOnAll) -> Result<Vec<SessionView>> {
    caught_up(core).await;
    let given = action.clone();
    let ids = core.with(move |core| {
        let is_meant = |view: &SessionView| match given {
            Action::Resume { .. } => view.was_cut_short(),
            _ => {
                view.commit.is_none()
                    && (view.state != State::Paused || view.pid.is_some() || view.server.is_some())
            }
        };
        let ids: Vec<_> =
            core.open_views().into_iter().filter(is_meant).map(|view| view.id).collect();
        ids.iter().try_for_each(|&id| core.act(id, given.clone(), None))?;
        Ok(ids)
    });
    let mut views = Vec::new();
    for id in ids.await? {
        let action = action.clone();
        views.push(core.until(move |core| core.outcome(id, &action)).await?);
    }
    Ok(views)
}

impl Core {
    fn begin(&mut self, mut prepared: Prepared) -> Result<Prepared> {
        if let Some(action) = prepared.action.clone() {
            let approves_plan = matches!(action, Action::Approve { .. })
                && self.session(prepared.id)?.is_planning();
            prepared.wait &= !approves_plan;
            self.act(prepared.id, action, prepared.part.take())?;
        }
        Ok(prepared)
    }

    fn act(&mut self, id: u64, action: Action, part: Option<TreeId>) -> Result<()> {
        let (command, env) = match action {
            Action::Send { text, env } => (Command::Send(text), Some(env)),
            Action::Reject { text, env } => (Command::Reject(text), Some(env)),
            Action::Check { again } => {
                if let Some(snapshot) = self.session(id)?.snapshot().filter(|_| again) {
                    for gate in &self.settings.gates {
                        BaseAnswer::of(&self.project, &gate.definition, &snapshot.base_tree)
                            .forget()?;
                    }
                }
                (Command::Check { again }, None)
            }
            Action::Approve { tree, force, message, revision, extent } => {
                self.prepare_approval(id, revision)?;
                let message = message.unwrap_or(self.session(id)?.commit_message());
                let keeps = extent != Extent::Whole;
                (Command::Approve { tree, force, message, keeps, part }, None)
            }
            Action::Publish { tree, force } => (Command::Publish { tree, force }, None),
            Action::Sync { env } => (Command::Sync, Some(env)),
            Action::Rewrite { rewrite, env } => (Command::Rewrite(rewrite), Some(env)),
            Action::Stop => {
                self.stop_server(id);
                (Command::Stop, None)
            }
            Action::Resume { env } => (Command::Resume, Some(env)),
            Action::Discard => (Command::Discard, None),
            Action::Restore { env } => (Command::Restore, Some(env)),
            Action::Undo { force, env } => (Command::Undo { force }, Some(env)),
        };
        self.command(id, command, env)
    }

    /// The session, once `action` has run its course.
    fn outcome(&self, id: u64, action: &Action) -> Result<Option<SessionView>> {
        let session = self.session(id)?;
        let view = self.view(&session);
        let setback =
            || session.setback().or(view.detail.as_deref()).unwrap_or("it was taken back");
        let is_over = match (action, view.state) {
            (Action::Approve { .. } | Action::Publish { .. }, _)
                if session.has_pushed_or_waits() =>
            {
                true
            }
            (Action::Approve { .. }, State::Landed) => true,
            (Action::Approve { .. }, _) if session.wait_for_git().is_some() => true,
            (Action::Approve { .. } | Action::Publish { .. }, State::Landing) => false,
            (Action::Publish { .. }, _) => bail!("{} was not published: {}", view.name, setback()),
            (Action::Approve { extent: Extent::Keep | Extent::Only(_), .. }, state)
                if session.setback().is_none() && state != State::Discarded =>
            {
                true
            }
            (Action::Approve { .. }, State::Discarded) => {
                bail!("{} did not land: it was discarded", view.name)
            }
            (Action::Approve { .. }, _) => bail!("{} did not land: {}", view.name, setback()),
            (Action::Discard, State::Discarded) => session.is_closed(),
            (Action::Discard, _) => bail!("{}: {}", view.name, setback()),
            (Action::Undo { .. }, State::Landed) if session.is_closed() => {
                bail!("{}: {}", view.name, setback())
            }
            (Action::Undo { .. }, State::Landed) => false,
            (Action::Check { .. }, _) => !session.is_check_due(),
            (Action::Sync { .. }, _) => match session.sync_failure() {
                Some(why) => bail!("{} was not merged into {}: {why}", view.base, view.name),
                None => !session.is_syncing(),
            },
            (Action::Rewrite { .. }, _) => match session.sync_failure() {
                Some(why) => bail!("{}: {why}", view.name),
                None => !session.is_rewriting(),
            },
            (Action::Stop, _) => session.has_stopped() && self.has_stopped_server(id),
            _ => !view.is_starting(),
        };
        Ok(is_over.then_some(view))
    }
}

pub async fn accept_git_rules(core: &Handle, AcceptGitRules(target): AcceptGitRules) -> Result<()> {
    let id = resolve(core, target).await?;
    let worktree = core.with(move |core| {
        let session = core.session(id)?;
        ensure!(session.has_worktree(), "{} has no worktree", session.spec.name);
        core.worktree_of(id)
    });
    let worktree = worktree.await?;
    super::handle::blocking(move || worktree.accept_git_rules()).await
}

pub async fn trust(core: &Handle, Trust { fingerprint }: Trust) -> Result<()> {
    core.with(move |core| {
        let untrusted = Untrusted::find(&core.project)?.context("there is nothing new to trust")?;
        ensure!(
            untrusted.fingerprint() == fingerprint,
            "spinney.toml has changed again; look at it once more"
        );
        crate::setup::trust(&core.project, untrusted)
    })
    .await?;
    core.with(|_| Ok(())).await
}

pub async fn set_pane_size(core: &Handle, SetPaneSize(size): SetPaneSize) -> Result<()> {
    core.with(move |core| {
        core.pane_size = size;
        core.ids().into_iter().for_each(|id| core.send_to_host(id, ToHost::Resize(size)));
        Ok(())
    })
    .await
}

pub async fn shut_down(core: &Handle, _: Shutdown) -> Result<()> {
    super::shell::end_all(core).await?;
    caught_up(core).await;
    core.with(|core| {
        // An approval outlasts a shutdown, and landing goes on at the next start.
        let is_meant = |view: &SessionView| view.state != State::Landing;
        for view in core.open_views().into_iter().filter(is_meant) {
            // Neither a session that is past stopping nor a store that fails holds it up.
            core.tell(view.id, Event::Command(Command::Stop));
        }
        core.ids().into_iter().for_each(|id| drop(core.stop_server(id)));
        core.closing_down = true;
        core.background.cancel();
        core.tell_all(Event::Reconsider);
        Ok(())
    })
    .await
}
