//! The dialog in which the commit message, the other texts and the lessons are edited.

use std::sync::Arc;

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;

use super::Loaded;
use crate::session::review::ReviewChange;
use crate::session::texts::DraftKind;
use crate::tui::actions::Action;
use crate::tui::commands::report_or_keep;
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::model::{DraftKey, Model};
use crate::tui::review_state;
use crate::tui::scope::Scope;
use crate::tui::ui::Ui;

const SIZE: (u16, usize) = (76, 10);

pub struct TextEditor {
    loaded: Arc<Loaded>,
    /// The editable texts, with the one on screen first.
    texts: Vec<Text>,
}

struct Text {
    kind: DraftKind,
    stored: String,
    field: Field,
}

impl TextEditor {
    pub fn new(loaded: Arc<Loaded>, model: &Model) -> Self {
        let mut texts = loaded.session(model).texts;
        texts.insert(DraftKind::CommitMessage, model.commit_message(&loaded.review).into());
        let open = |(kind, stored): (DraftKind, String)| {
            let unsaved = model.drafts.get(&DraftKey::Text(loaded.review.session.id, kind));
            let hint = match kind.is_optional() {
                true => "Leave it empty for none",
                false => "Leave it empty for the default",
            };
            let field = Field::paragraph(unsaved.unwrap_or(&stored).trim_end(), hint);
            Text { kind, stored: field_text(&stored), field }
        };
        Self { texts: texts.into_iter().map(open).collect(), loaded }
    }

    fn save(&self, cx: &mut Context) {
        let id = self.loaded.review.session.id;
        for Text { kind, stored, field } in &self.texts {
            let (kind, text, draft) = (*kind, field.text(), DraftKey::Text(id, *kind));
            cx.model.drafts.remove(&draft);
            if text == *stored {
                continue;
            }
            if kind == DraftKind::CommitMessage {
                review_state::save_commit_message(&self.loaded.review, text, cx);
                continue;
            }
            let change = ReviewChange::Draft { kind, text: text.clone() };
            review_state::change(id, change, cx, move |model, outcome| {
                report_or_keep(model, outcome.map(|()| "Saved".into()), draft, text);
            });
        }
    }
}

/// `text` as an untouched field gives it back.
fn field_text(text: &str) -> String {
    Field::paragraph(text.trim_end(), "").text()
}

impl Layer for TextEditor {
    fn scopes(&self) -> &'static [Scope] {
        if self.texts.len() > 1 { &[Scope::Editor, Scope::Texts] } else { &[Scope::Editor] }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::NewLine => self.texts[0].field.insert("\n"),
            Action::Switch => self.texts.rotate_left(1),
            Action::Edit => {
                self.save(cx);
                return Some(Flow::Close);
            }
            _ => {}
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        self.texts[0].field.input(event);
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let Text { kind, field, .. } = &mut self.texts[0];
        let title = ui.strong(format!("Edit the {}", kind.heading().to_lowercase()));
        let inside = ui.dialog(frame, area, title.into(), SIZE);
        field.draw(frame, inside, ui);
    }
}
