//! The case for approval, which stands above the diff.

use ratatui::style::Style;
use ratatui::text::Line;

use crate::protocol::daemon::Review;
use crate::session::view::{GateStatus, GateView, SessionView};
use crate::text;
use crate::tui::actions::{Action, key_for};
use crate::tui::gates;
use crate::tui::lines::{self, keep_end, plain, wrap};
use crate::tui::look::Look;

#[derive(Default)]
pub struct Case {
    /// The task, wrapped to this width.
    task: (usize, Vec<Line<'static>>),
}

impl Case {
    pub fn rows(
        &mut self,
        review: &Review,
        session: &SessionView,
        width: usize,
        look: &Look,
    ) -> Vec<Line<'static>> {
        if self.task.0 != width {
            let body = lines::without_title(&review.task, &session.title);
            self.task = (width, wrap(body, width, Style::new()));
        }
        let mut rows = wrap(&session.title, width, look.theme.strong);
        for (at, line) in gates::lines(session, look, width).into_iter().enumerate() {
            rows.push(line);
            rows.extend(session.gates.get(at).into_iter().flat_map(|it| evidence(it, width, look)));
        }
        rows.extend(gates::findings(session, look));
        rows.extend(gates::flags(session, look));
        if let count @ 1.. = look.model.comments(session.id).len() {
            let waiting = format!("✎ {}", text::count(count, "unsent comment"));
            let (list, send) = (key_for(Action::Comments), key_for(Action::Reply));
            let keys = look.muted(format!("{list} lists, {send} sends"));
            rows.push(look.dotted([plain(waiting, look.theme.accent), keys]));
        }
        rows.extend(gates::criteria_and_artifacts(session, look, width));
        let mut section = |heading: Line<'static>, body: Vec<Line<'static>>| {
            if !body.is_empty() {
                rows.extend([Line::default(), heading].into_iter().chain(body));
            }
        };
        let prose = |text: &str| wrap(text.trim(), width, Style::new());
        let summary = session.summary.as_deref().unwrap_or_default();
        section(look.strong("The agent says").into(), prose(summary));
        let task = session.issue.as_ref().map_or("The task".into(), |id| format!("Issue {id}"));
        section(look.strong(task).into(), self.task.1.clone());
        let edits = look.muted(format!("{} edits", key_for(Action::EditMessage)));
        let message = prose(look.model.commit_message(review));
        section(look.dotted([look.strong("Commit message"), edits]), message);
        rows.push(Line::default());
        rows
    }
}

/// What a gate runs, and where its output is.
fn evidence(gate: &GateView, width: usize, look: &Look) -> Vec<Line<'static>> {
    let command = gate.command.iter().map(|run| look.muted(format!("$ {}", text::one_line(run))));
    let log = gate.log.iter().filter(|_| gate.status != GateStatus::Stale);
    let log = log.map(|log| keep_end(look.muted(log.to_string_lossy()), width.saturating_sub(2)));
    command.chain(log).map(|span| Line::from(vec![look.text("  "), span])).collect()
}
