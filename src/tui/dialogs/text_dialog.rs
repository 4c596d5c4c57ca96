//! A dialog that is a page of text, perhaps with one thing to agree to.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::tui::actions::Action;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::wrap;
use crate::tui::model::Model;
use crate::tui::refusals::NOT_FOR_AGENTS;
use crate::tui::scope::Scope;
use crate::tui::scroll::Page;
use crate::tui::ui::{Ui, dialog_width};

type Content = Box<dyn Fn(&Ui, usize) -> Vec<Line<'static>>>;
type OnConfirm = Box<dyn FnOnce(&mut Context)>;

pub struct TextDialog {
    title: String,
    width: u16,
    scopes: &'static [Scope],
    subject: Option<u64>,
    content: Content,
    on_confirm: Option<OnConfirm>,
    refuses_agents: bool,
    page: Page,
}

impl TextDialog {
    /// `content` is given the columns that the screen allows of `width`.
    pub fn new(
        title: String,
        width: u16,
        content: impl Fn(&Ui, usize) -> Vec<Line<'static>> + 'static,
    ) -> Self {
        Self {
            title,
            width,
            scopes: &[Scope::Moving, Scope::Reading],
            subject: None,
            content: Box::new(content),
            on_confirm: None,
            refuses_agents: false,
            page: Page::default(),
        }
    }

    pub fn of_text(title: String, width: u16, text: &str) -> Self {
        let text = format!("\n{text}\n\n");
        Self::new(title, width, move |_, width| wrap(&text, width, Style::new()))
    }

    /// Makes the dialog close when `session` leaves the list.
    pub fn about(self, session: u64) -> Self {
        Self { subject: Some(session), ..self }
    }

    /// Lets the keys of `scopes` do what they do everywhere.
    pub fn offering(self, scopes: &'static [Scope]) -> Self {
        Self { scopes, ..self }
    }

    /// Runs `on_confirm` when the user presses the key that confirms in `scopes`.
    pub fn confirming(
        self,
        scopes: &'static [Scope],
        on_confirm: impl FnOnce(&mut Context) + 'static,
    ) -> Self {
        Self { scopes, on_confirm: Some(Box::new(on_confirm)), ..self }
    }

    /// Lets an agent that opened the UI read the dialog, but not confirm it.
    pub fn not_for_agents(self) -> Self {
        Self { refuses_agents: true, ..self }
    }
}

impl Layer for TextDialog {
    fn scopes(&self) -> &'static [Scope] {
        self.scopes
    }

    fn subject(&self) -> Option<u64> {
        self.subject
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        (action == Action::Confirm && self.refuses_agents && model.run_by_agent)
            .then(|| NOT_FOR_AGENTS.to_owned())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                self.page.go(motion);
                Some(Flow::Stay)
            }
            Action::Confirm => {
                self.on_confirm.take()?(cx);
                Some(Flow::Close)
            }
            _ => None,
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let rows = (self.content)(ui, dialog_width(area, self.width));
        self.page.draw(frame, area, vec![ui.strong(&self.title)], (self.width, 0), rows, ui);
    }
}
