//! The dialog that shows all about a session.

use ratatui::style::Style;
use ratatui::text::Line;

use super::text_dialog::TextDialog;
use crate::session::view::{Conflict, SessionView};
use crate::tui::gates;
use crate::tui::lines::{labelled, wrap};
use crate::tui::ui::Ui;

const WIDTH: u16 = 76;
const LABEL_COLUMNS: usize = 10;

pub fn details(session: &SessionView) -> TextDialog {
    let id = session.id;
    let content = move |ui: &Ui, width: usize| {
        let Some(session) = ui.model.session(id) else { return Vec::new() };
        let files = |other: &Conflict| format!("{}: {}\n", other.with, other.files.join(", "));
        let facts = [
            ("Task", session.title.clone()),
            (
                "State",
                format!("{}\n{}", ui.status(session).1, session.detail.as_deref().unwrap_or("")),
            ),
            ("Summary", session.summaries_of_change().join("\n\n")),
            ("Agent", session.describe_agent()),
            ("Tokens", session.usage.map(|usage| usage.to_string()).unwrap_or_default()),
            ("Branch", session.describe_branch()),
            ("Pull", session.pull_request.iter().map(|pull| pull.describe()).collect()),
            ("Worktree", session.worktree.display().to_string()),
            ("Ports", format!("from {}", session.port)),
            ("Conflicts", session.conflicts.iter().map(files).collect()),
            ("Overlaps", session.overlaps.iter().map(files).collect()),
            ("Notes", session.notes.join("\n")),
        ];
        let mut rows = Vec::new();
        for (label, value) in facts {
            let value = wrap(&value, width.saturating_sub(LABEL_COLUMNS), Style::new());
            rows.extend(labelled(ui.muted(label), LABEL_COLUMNS, value));
        }
        rows.push(Line::default());
        rows.extend(gates::lines(session, ui, width));
        rows.extend(gates::findings(session, ui));
        rows.extend(gates::caveats(session, ui, width));
        rows
    };
    TextDialog::new(session.name.to_string(), WIDTH, content).about(id)
}
