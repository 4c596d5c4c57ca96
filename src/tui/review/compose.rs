//! The dialog in which a comment is written.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;

use crate::session::comment::{self, Comment, Quote, Version};
use crate::session::review::ReviewChange;
use crate::tui::actions::Action;
use crate::tui::commands::report_or_keep;
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, first_rows, keep_end};
use crate::tui::model::{DraftKey, Model};
use crate::tui::review_state;
use crate::tui::scope::Scope;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 76;
const QUOTED_ROWS: usize = 6;
const COMMENT_ROWS: usize = 5;

/// The dialog stays open if its session ends, so that further typing does not run commands.
pub struct Compose {
    session: u64,
    /// The comment that is being edited.
    id: Option<u32>,
    path: String,
    /// What the comment can be about, the chosen one first.
    choices: Vec<Option<Quote>>,
    /// Whether the old side is an earlier turn, not the base.
    is_partial: bool,
    field: Field,
}

impl Compose {
    pub fn new(
        session: u64,
        path: &str,
        quotes: Vec<Quote>,
        is_partial: bool,
        model: &Model,
    ) -> Self {
        let field = Field::paragraph(model.draft(DraftKey::Comment(session, None)), "Your comment");
        let choices = quotes.into_iter().map(Some).chain([None]).collect();
        Self { session, id: None, path: path.into(), choices, is_partial, field }
    }

    pub fn edit(session: u64, comment: &Comment, model: &Model) -> Self {
        let id = Some(comment.id);
        let text =
            model.drafts.get(&DraftKey::Comment(session, id)).filter(|text| !text.is_empty());
        let field = Field::paragraph(text.unwrap_or(&comment.text), "Save it empty to delete it");
        Self {
            session,
            id,
            path: comment.path.clone(),
            choices: vec![comment.lines.clone()],
            is_partial: false,
            field,
        }
    }

    /// The chosen lines, if they are of an earlier turn. Neither side of the whole diff has them.
    fn earlier_lines(&self) -> Option<&Quote> {
        self.choices[0].as_ref().filter(|quote| self.is_partial && quote.side == Version::Old)
    }

    fn new_comment(&self, text: &str) -> ReviewChange {
        let (lines, text) = match self.earlier_lines() {
            Some(quote) => {
                let code: String = quote.code.iter().map(|line| format!("> {line}\n")).collect();
                (None, format!("On this code from an earlier turn:\n{code}\n{text}"))
            }
            None => (self.choices[0].clone(), text.to_owned()),
        };
        ReviewChange::Comment { path: self.path.clone(), lines, text }
    }

    fn save(&self, cx: &mut Context) {
        let (draft, text) = (DraftKey::Comment(self.session, self.id), self.field.text());
        cx.model.drafts.remove(&draft);
        let (change, done) = match (self.id, self.field.is_blank()) {
            (None, true) => return,
            (Some(id), true) => (ReviewChange::Delete(id), "Deleted the comment"),
            (Some(id), false) => {
                (ReviewChange::Reword { id, text: text.clone() }, "Saved the comment")
            }
            (None, false) => (self.new_comment(&text), "Saved the comment"),
        };
        review_state::change(self.session, change, cx, move |model, outcome| {
            report_or_keep(model, outcome.map(|()| done.into()), draft, text);
        });
    }
}

impl Layer for Compose {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Comment, Scope::Dialog]
    }

    fn refusal(&self, action: Action, _: &Model) -> Option<String> {
        (action == Action::Switch && self.choices.len() == 1)
            .then(|| "This comment has no other side".into())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::NewLine => self.field.insert("\n"),
            Action::Switch => self.choices.rotate_left(1),
            Action::Confirm => self.save(cx),
            Action::Close => {
                cx.model.drafts.insert(DraftKey::Comment(self.session, self.id), self.field.text());
            }
            _ => {}
        }
        Some(if matches!(action, Action::Confirm | Action::Close) {
            Flow::Close
        } else {
            Flow::Stay
        })
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        self.field.input(event);
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let quote = self.choices[0].as_ref();
        let place = ui.strong(match self.earlier_lines() {
            Some(_) => format!("{}, code from an earlier turn", self.path),
            None => comment::place(&self.path, quote),
        });
        let place = keep_end(place, dialog_width(area, WIDTH).saturating_sub(12));
        let numbered = quote.iter().flat_map(|quote| (quote.first..).zip(&quote.code));
        let code = numbered.map(|(number, code)| ui.muted(format!("{number:>4}  {code}")).into());
        let code: Vec<Line> = first_rows(code.collect(), QUOTED_ROWS);
        let above = code.len() + code.len().min(1);
        let title = vec![ui.strong("Comment on "), place].into();
        let inside = ui.dialog(frame, area, title, (WIDTH, above + COMMENT_ROWS));
        let [quoted, field] = inside.layout(&Layout::vertical([Length(above as u16), Fill(1)]));
        lines::draw(frame, quoted, code);
        self.field.draw(frame, field, ui);
    }
}
