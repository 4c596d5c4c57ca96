//! A session's pull request on screen, and in the browser.

use anyhow::{Result, bail};
use ratatui::text::{Line, Span};

use super::actions::Action;
use super::commands::report;
use super::layer::{Context, Flow};
use super::lines::{first_rows, plain, wrap};
use super::ui::Ui;
use crate::exec::browser;
use crate::glyph::DOT;
use crate::session::view::{PullWord, SessionView};

const ROWS_EACH: usize = 2;

/// A short label for the pull request, such as `#42 draft`.
pub fn badge(session: &SessionView, ui: &Ui) -> Option<Span<'static>> {
    let pull = session.pull_request.as_ref()?;
    let is_amiss = pull.outdated.is_some() || pull.state == PullWord::Closed;
    Some(plain(pull.label(), if is_amiss { ui.theme.attention } else { ui.theme.label }))
}

/// The pull request's address and status.
pub fn lines(session: &SessionView, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let Some((pull, badge)) = session.pull_request.as_ref().zip(badge(session, ui)) else {
        return Vec::new();
    };
    let mut rows = vec![ui.dotted([badge, ui.muted(&pull.url)])];
    let mut with_key = rows[0].clone();
    with_key.push_span(ui.muted(format!(" {DOT} ")));
    with_key.extend(ui.offer(Action::OpenPull, "opens it"));
    if with_key.width() <= width {
        rows[0] = with_key;
    }
    let wrapped = |it: &String| first_rows(wrap(it, width, ui.theme.attention), ROWS_EACH);
    rows.extend(pull.cautions().iter().flat_map(wrapped));
    rows
}

pub fn open(session: &SessionView, cx: &mut Context) -> Flow {
    if let Some(url) = session.pull_request.as_ref().map(|pull| pull.url.clone()) {
        cx.jobs.run(move |_| browser::open(&url).map(|()| format!("Opened {url}")), report);
    }
    Flow::Stay
}

/// The pull request that a push would go to. Without one, a push opens one.
pub fn open_number(session: &SessionView) -> Option<u64> {
    let pull = session.pull_request.as_ref()?;
    matches!(pull.state, PullWord::Open | PullWord::Draft).then_some(pull.number)
}

/// What approving does, as a question.
pub fn question(session: &SessionView) -> String {
    let SessionView { name, base, .. } = session;
    let is_draft = session.pull_request.as_ref().is_some_and(|it| it.state == PullWord::Draft);
    match open_number(session) {
        _ if !session.lands_by_pull_request => format!("Land {name} on {base}?"),
        Some(number) if is_draft => format!("Push {name} and mark #{number} as ready?"),
        Some(number) => format!("Push {name} to #{number}?"),
        None => format!("Push {name} and open a pull request into {base}?"),
    }
}

/// The message for the outcome of an approval, or of pushing a draft.
pub fn push_report(session: &SessionView) -> Result<String> {
    let name = &session.name;
    match session.pull_request.as_ref().filter(|_| open_number(session).is_some()) {
        Some(pull) if !pull.has_unpushed_changes => Ok(format!("Pushed {name} to {}", pull.url)),
        _ => bail!(
            "{name} is not pushed yet: {}",
            session.detail.as_deref().unwrap_or(session.word())
        ),
    }
}
