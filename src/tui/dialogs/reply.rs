//! A message for a session's agent. For finished work it is a rejection.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use crate::glyph::PENCIL;
use crate::protocol::daemon;
use crate::session::SessionName;
use crate::session::comment::Comment;
use crate::session::view::SessionView;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::{self, report_or_keep};
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, first_rows, wrap};
use crate::tui::model::{DraftKey, Model};
use crate::tui::scope::Scope;
use crate::tui::ui::{Ui, dialog_width};
use crate::user_env;

const WIDTH: u16 = 76;
const FIELD_ROWS: usize = 6;

/// The dialog stays open if its session ends, so that further typing does not run commands.
pub struct Reply {
    id: u64,
    name: SessionName,
    field: Field,
    /// The unsent comments are sent with the message, whatever the session is doing.
    from_review: bool,
}

impl Reply {
    pub fn new(session: &SessionView, model: &Model) -> Self {
        Self::open(session, false, model)
    }

    pub fn with_comments(session: &SessionView, model: &Model) -> Self {
        Self::open(session, true, model)
    }

    fn open(session: &SessionView, from_review: bool, model: &Model) -> Self {
        let hint =
            match (from_review || session.is_sent_back_by_reply(), model.comments(session.id)) {
                (true, []) => "What should change?",
                (true, _) => "A closing remark, if you have one",
                (false, _) => "Your message",
            };
        let field = Field::paragraph(model.draft(DraftKey::Reply(session.id)), hint);
        Self { id: session.id, name: session.name.clone(), field, from_review }
    }

    fn sends_back(&self, model: &Model) -> bool {
        self.from_review || model.session(self.id).is_some_and(SessionView::is_sent_back_by_reply)
    }

    fn comments<'a>(&self, model: &'a Model) -> &'a [Comment] {
        if self.sends_back(model) { model.comments(self.id) } else { &[] }
    }

    fn send(&self, cx: &mut Context) {
        let (draft, text, env) =
            (DraftKey::Reply(self.id), self.field.text(), user_env::of(&cx.jobs.project));
        let (action, done) = if self.sends_back(&cx.model) {
            (daemon::Action::Reject { text: text.clone(), env }, format!("Sent {} back", self.name))
        } else {
            (daemon::Action::Send { text: text.clone(), env }, format!("Sent to {}", self.name))
        };
        cx.model.drafts.remove(&draft);
        cx.jobs.ask_in_order(commands::act(self.id, action), move |model, answer| {
            let words = |after: SessionView| match after.is_in_dialog() && after.unsent > 0 {
                true => format!("The message waits until {}'s dialog is answered", after.name),
                false => done,
            };
            report_or_keep(model, answer.map(words), draft, text);
        });
    }
}

impl Layer for Reply {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Reply, Scope::Dialog]
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::NewLine => self.field.insert("\n"),
            Action::Confirm if !self.field.is_blank() || !self.comments(&cx.model).is_empty() => {
                self.send(cx);
                return Some(Flow::Home);
            }
            Action::Close => {
                cx.model.drafts.insert(DraftKey::Reply(self.id), self.field.text());
                return Some(Flow::Close);
            }
            _ => {}
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        self.field.input(event);
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let session = ui.model.session(self.id);
        let comments = self.comments(ui.model);
        let title = match comments.len() {
            _ if !self.sends_back(ui.model) => format!("Reply to {}", self.name),
            0 => format!("Send {} back", self.name),
            count => format!("Send {} back with {}", self.name, text::count(count, "comment")),
        };
        let said = session.and_then(|session| session.detail.as_ref().or(session.summary.as_ref()));
        let said = wrap(said.map_or("", String::as_str), dialog_width(area, WIDTH), ui.theme.muted);
        let entry = |it: &Comment| {
            ui.muted(format!("{PENCIL} {}: {}", it.place(), text::one_line(&it.text))).into()
        };
        let said = if comments.is_empty() { said } else { comments.iter().map(entry).collect() };
        let said = first_rows(said, 6);
        let above = said.len() + said.len().min(1);
        let inside = ui.dialog(frame, area, ui.strong(title).into(), (WIDTH, above + FIELD_ROWS));
        let [context, field] = inside.layout(&Layout::vertical([Length(above as u16), Fill(1)]));
        lines::draw(frame, context, said);
        self.field.draw(frame, field, ui);
    }
}
