//! A dialog that is a page of text, perhaps with one thing to agree to.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::tui::actions::Action;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::wrap;
use crate::tui::look::{Look, dialog_width};
use crate::tui::model::Model;
use crate::tui::refusals::NOT_FOR_AGENTS;
use crate::tui::scope::Scope;
use crate::tui::scroll::Page;

type Content = Box<dyn Fn(&Look, usize) -> Vec<Line<'static>>>;
type Agreed = Box<dyn FnOnce(&mut Context)>;

pub struct Sheet {
    title: String,
    width: u16,
    scopes: &'static [Scope],
    subject: Option<u64>,
    content: Content,
    agreed: Option<Agreed>,
    is_for_developer: bool,
    page: Page,
}

impl Sheet {
    /// `content` is given the columns that the screen allows of `width`.
    pub fn new(
        title: String,
        width: u16,
        content: impl Fn(&Look, usize) -> Vec<Line<'static>> + 'static,
    ) -> Self {
        Self {
            title,
            width,
            scopes: &[Scope::Moving, Scope::Reading],
            subject: None,
            content: Box::new(content),
            agreed: None,
            is_for_developer: false,
            page: Page::default(),
        }
    }

    pub fn of_text(title: String, width: u16, text: &str) -> Self {
        let text = format!("\n{text}\n\n");
        Self::new(title, width, move |_, width| wrap(&text, width, Style::new()))
    }

    /// It closes when that session goes.
    pub fn about(self, session: u64) -> Self {
        Self { subject: Some(session), ..self }
    }

    /// Runs `agreed` at the key that confirms in `scopes`.
    pub fn asking(
        self,
        scopes: &'static [Scope],
        agreed: impl FnOnce(&mut Context) + 'static,
    ) -> Self {
        Self { scopes, agreed: Some(Box::new(agreed)), ..self }
    }

    /// An agent may read it, but not agree.
    pub fn for_developer(self) -> Self {
        Self { is_for_developer: true, ..self }
    }
}

impl Layer for Sheet {
    fn scopes(&self) -> &'static [Scope] {
        self.scopes
    }

    fn subject(&self) -> Option<u64> {
        self.subject
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        (action == Action::Confirm && self.is_for_developer && model.run_by_agent)
            .then(|| NOT_FOR_AGENTS.to_owned())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                self.page.go(motion);
                Some(Flow::Stay)
            }
            Action::Confirm => {
                self.agreed.take()?(cx);
                Some(Flow::Close)
            }
            _ => None,
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let rows = (self.content)(look, dialog_width(area, self.width));
        self.page.draw(frame, area, vec![look.strong(&self.title)], (self.width, 0), rows, look);
    }
}
