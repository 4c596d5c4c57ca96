//! The answer to a question that was asked with `--ask`.

use ratatui::style::Style;
use ratatui::text::Line;

use super::text_dialog::TextDialog;
use crate::session::view::SessionView;
use crate::tui::lines::wrap;
use crate::tui::scope::Scope;

const WIDTH: u16 = 100;

pub fn answer(session: &SessionView) -> TextDialog {
    let (question, answer) = (session.title.clone(), session.summary.clone());
    let dialog = TextDialog::new(session.name.to_string(), WIDTH, move |ui, width| {
        let answer = answer.as_deref().unwrap_or("The answer is in the agent's pane.");
        let question = wrap(&question, width, ui.theme.strong);
        [question, vec![Line::default()], wrap(answer, width, Style::new())].concat()
    });
    dialog.about(session.id).offering(&[Scope::Answer, Scope::Moving, Scope::Reading])
}
