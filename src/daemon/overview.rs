//! What clients see of the sessions, and of the daemon itself.

use std::collections::BTreeMap;

use super::Daemon;
use super::services::dialogs::Open;
use crate::agent::prompt;
use crate::protocol::overview::Overview;
use crate::session::inbox::{self, Item};
use crate::session::texts::DraftKind;
use crate::session::view::SessionView;
use crate::session::{self, Session};

/// The session's own view, with what the services know of it.
pub fn view(Daemon { core, services, .. }: &Daemon, session: &Session) -> SessionView {
    let id = session.spec.id;
    let text = |kind: DraftKind| {
        if session.is_only_asking() {
            return None;
        }
        let is_posted = prompt::is_posted(kind, &session.spec);
        let text = session.draft_to_approve(kind).filter(|_| is_posted || kind.is_lessons());
        Some((kind, text.or(is_posted.then(String::new))?))
    };
    let view = SessionView {
        server: services.servers.view(id),
        texts: DraftKind::ALL.into_iter().filter_map(text).collect(),
        prompt: Some(core.project.session_dir(id).first_prompt()).filter(|file| file.exists()),
        ..session::view(session, &core.rules(session))
    };
    services.conflicts.add_to(services.outside_edits.add_to(view))
}

pub fn view_of(daemon: &Daemon, id: u64) -> anyhow::Result<SessionView> {
    Ok(view(daemon, &*daemon.core.session(id)?))
}

pub fn open_views(daemon: &Daemon) -> Vec<SessionView> {
    let views = daemon.core.open_sessions().map(|session| view(daemon, session));
    views.filter(|view| !view.state.is_finished()).collect()
}

/// What these sessions need decided, the most pressing first. Hidden items are among them.
pub fn inbox(daemon: &Daemon, views: &[SessionView]) -> Vec<Item> {
    let Daemon { core, services, .. } = daemon;
    let item = |view: &SessionView| {
        if let Some(Open { ask, answers, .. }) = services.dialogs.first(view.id) {
            return Some(inbox::of_dialog(view, &ask.id, &ask.dialog, answers.len()));
        }
        let session = core.open_session(view.id)?;
        let item = inbox::of_state(session, view, &core.rules(session))?;
        (!item.only_in_pane || !services.dialogs.is_settling(view.id)).then_some(item)
    };
    let mut items: Vec<_> = views.iter().filter_map(item).collect();
    items.retain(|it| !services.inbox.is_being_answered(it));
    items.sort_by_key(Item::rank);
    items
}

pub fn describe(daemon: &Daemon) -> Overview {
    let Daemon { core, services, .. } = daemon;
    let sessions = open_views(daemon);
    let (mut inbox, mut hidden) = (inbox(daemon, &sessions), BTreeMap::new());
    inbox.retain(|item| {
        let why = services.inbox.why_hidden(item);
        hidden.extend(why.map(|why| (item.session_id, why.into())));
        why.is_none()
    });
    Overview {
        base: services.upstream.base(core),
        behind: services.upstream.behind.clone(),
        inbox,
        hidden,
        sessions,
        reviews: core.open_sessions().map(|it| (it.spec.id, it.review().clone())).collect(),
        locks: core.locks.clone(),
        hold: core.settings.hold.clone(),
        config_mark: core.settings.mark.clone(),
        notice: services.notice(core),
        alerts: services.notifier.alerts(),
    }
}
