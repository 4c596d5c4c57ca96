//! Dialogs that are only read: the keys, and all about a session.

use ratatui::style::Style;
use ratatui::text::Line;

use super::text_dialog::TextDialog;
use crate::session::view::{Conflict, SessionView};
use crate::tui::actions::{self, Action};
use crate::tui::gates;
use crate::tui::lines::{labelled, plain, spread, wrap};
use crate::tui::scope::Scope;
use crate::tui::ui::Ui;

const WIDTH: u16 = 76;
/// The width of the column of keys, unless a group's keys need more.
const KEY_COLUMNS: usize = 10;
const LABEL_COLUMNS: usize = 10;

/// All keys, those of `first` first.
pub fn help(first: Scope) -> TextDialog {
    TextDialog::new("Keys".into(), WIDTH, move |ui, _| {
        let mut groups: Vec<_> = actions::groups().collect();
        groups.sort_by_key(|(_, group)| group[0].scope != first);
        let mut rows = Vec::new();
        for (heading, group) in groups {
            rows.extend([Line::default(), ui.strong(heading).into()]);
            let keys = group.iter().map(|it| plain(it.all_keys().join(" "), ui.theme.key));
            let columns = keys.clone().map(|keys| keys.width() + 2).fold(KEY_COLUMNS, usize::max);
            for (binding, keys) in group.iter().zip(keys) {
                let mut row = spread(keys, "", columns);
                row.push_span(binding.help);
                if binding.action == Action::Quit {
                    let hint = ui.model.options.quit_hint.as_deref().unwrap_or("agents go on");
                    row.push_span(ui.text(format!("; {hint}")));
                }
                rows.push(row);
            }
        }
        rows.split_off(1)
    })
}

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
            ("Summary", session.summary.clone().unwrap_or_default()),
            ("Agent", session.agent.clone()),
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
