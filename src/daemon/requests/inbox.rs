//! Lists what waits for the user, and carries out answers.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::actions;
use super::queries::{self, ANSWER_TIMEOUT};
use crate::daemon::bus::{Mailbox, blocking};
use crate::daemon::handle::Handle;
use crate::daemon::services::dialogs;
use crate::daemon::services::inbox::Hidden;
use crate::daemon::{Daemon, overview};
use crate::process::Env;
use crate::protocol::daemon::{Act, Action, Extent, Target};
use crate::protocol::inbox::{AnswerItem, AskUser, EnterPane, GetInbox};
use crate::session::dialog::{Decision, Dialog};
use crate::session::inbox::{self, ALLOW, Item, Kind, RETRY, Response};
use crate::session::view::{SessionView, State};

pub async fn list(daemon: &Handle, GetInbox { hidden_too }: GetInbox) -> Result<Vec<Item>> {
    queries::caught_up(daemon).await;
    let is_settled = |daemon: &Daemon| {
        daemon.core.open_sessions().all(|session| {
            let awaits_hook = session.agent().is_in_dialog()
                && daemon.services.dialogs.is_settling(session.spec.id);
            !awaits_hook && (session.state() != State::Ready || session.is_settled())
        })
    };
    let settled = daemon.until(move |daemon| Ok(is_settled(daemon).then_some(())));
    let _ = tokio::time::timeout(ANSWER_TIMEOUT, settled).await;
    daemon.with(|daemon| {
        let mut items = overview::inbox(daemon, &overview::open_views(daemon));
        items.retain(|item| hidden_too || daemon.services.inbox.why_hidden(item).is_none());
        Ok(items)
    })
}

pub async fn answer(daemon: &Handle, request: AnswerItem) -> Result<String> {
    let AnswerItem { id, response, wait, env } = request;
    queries::caught_up(daemon).await;
    // One step, so that no other answer and no other item can come in between.
    let (item, view, is_sent) = daemon.with(|daemon| {
        let views = overview::open_views(daemon);
        let item = overview::inbox(daemon, &views).into_iter().find(|item| item.id == id);
        let item = item.ok_or_else(|| inbox::gone(&id))?;
        item.check(&response)?;
        let is_answer = matches!(response, Response::Choice(_) | Response::Words(_));
        let is_for_hook = is_answer && item.is_from_hook;
        if is_for_hook {
            let Daemon { services, bus, .. } = daemon;
            let is_sent = services.dialogs.answer(bus, item.session_id, response.clone());
            ensure!(is_sent, inbox::gone(&id));
        } else {
            daemon.services.inbox.begin_answer(&item);
        }
        let view = overview::view_of(daemon, item.session_id)?;
        Ok((item, view, is_for_hook))
    })?;
    if is_sent {
        return Ok(told_hook(&item, &response));
    }
    let done = match response {
        Response::Dismiss => hide(daemon, &item, None).await,
        Response::Snooze(time) => hide(daemon, &item, Some(time)).await,
        response => act(daemon, &item, view, response, (wait, env)).await,
    };
    daemon.with(|daemon| {
        daemon.services.inbox.end_answer(&item);
        done
    })
}

fn told_hook(Item { session, kind, .. }: &Item, response: &Response) -> String {
    match (kind, response) {
        (Kind::Question, _) => format!("Answered {session}"),
        (_, Response::Choice(it)) if it == ALLOW => format!("Allowed {session}"),
        (_, Response::Choice(it)) if it == inbox::ACCEPT => {
            format!("Accepted the plan of {session}")
        }
        _ => format!("Denied {session}"),
    }
}

async fn hide(daemon: &Handle, item: &Item, time: Option<std::time::Duration>) -> Result<String> {
    let until = time.map(|time| Timestamp::now().checked_add(time)).transpose();
    let hidden = Hidden { item: item.id.clone(), until: until.context("that is too long")? };
    let (id, record) = (item.session_id, hidden.clone());
    let dir = daemon.with(|daemon| Ok(daemon.core.project.session_dir(id)))?;
    blocking(move || dir.write(&record)).await?;
    daemon.with(|Daemon { services, bus, .. }| {
        services.inbox.hide(bus, id, hidden);
        Ok(match time.map(humantime::format_duration) {
            Some(time) => format!("Snoozed {} for {time}", item.session),
            None => format!("Dismissed {}", item.session),
        })
    })
}

/// `view` is the session as the item showed it.
async fn act(
    daemon: &Handle,
    Item { session: name, kind, .. }: &Item,
    view: SessionView,
    response: Response,
    (wait, env): (bool, Env),
) -> Result<String> {
    let (action, done) = match response {
        Response::Words(text) if view.is_sent_back_by_reply() => {
            (Action::Reject { text, env }, format!("Sent {name} back"))
        }
        Response::Words(text) => (Action::Send { text, env }, format!("Sent to {name}")),
        Response::Choice(it) if it == RETRY => (Action::Resume { env }, format!("Resumed {name}")),
        _ => {
            let (tree, revision, extent) = (view.tree, Some(view.revision), Extent::Whole);
            let done = match kind {
                Kind::Plan => format!("Accepted the plan of {name}"),
                _ => format!("Approved {name}"),
            };
            (Action::Approve { tree, force: false, message: None, revision, extent }, done)
        }
    };
    let wait = wait && matches!(action, Action::Approve { .. });
    let after = actions::act(daemon, Act { target: Target::Id(view.id), action, wait }).await?;
    Ok(match after.commit {
        Some(commit) => format!("Landed {name} on {} as {}", after.base, commit.short()),
        None => done,
    })
}

pub async fn ask_user(daemon: &Handle, ask: AskUser) -> Result<Option<Decision>> {
    if matches!(&ask.dialog, Dialog::Questions(questions) if questions.is_empty()) {
        bail!("there is no question");
    }
    let id = queries::resolve(daemon, Target::Named(ask.session.clone())).await?;
    let _gone = AtEnd::send(daemon, dialogs::Message::Review(id))?;
    let decision = daemon.with(|it| Ok(it.services.dialogs.open(&mut it.bus, id, ask)))?;
    Ok(decision.await.ok())
}

pub async fn enter_pane(daemon: &Handle, EnterPane(id): EnterPane) -> Result<()> {
    let _left = AtEnd::send(daemon, dialogs::Message::LeftPane(id))?;
    daemon.with(|it| {
        it.services.dialogs.enter_pane(&mut it.bus, id);
        Ok(())
    })?;
    std::future::pending().await
}

/// Sends a message when its request ends, also if that is because the client has hung up.
struct AtEnd(Mailbox, Option<dialogs::Message>);

impl AtEnd {
    fn send(daemon: &Handle, message: dialogs::Message) -> Result<Self> {
        daemon.with(|daemon| Ok(Self(daemon.bus.mailbox.clone(), Some(message))))
    }
}

impl Drop for AtEnd {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|message| self.0.send(message));
    }
}
