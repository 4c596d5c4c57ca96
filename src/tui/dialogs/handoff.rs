//! Hands a session to another agent.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;

use super::agent_choice::AgentChoice;
use crate::protocol::agents::HandOff;
use crate::protocol::daemon::Target;
use crate::session::view::SessionView;
use crate::tui::actions::Action;
use crate::tui::commands::{report, report_or_keep};
use crate::tui::field::Field;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, wrap};
use crate::tui::model::{DraftKey, Model};
use crate::tui::scope::Scope;
use crate::tui::ui::{Ui, dialog_width};
use crate::user_env;

const WIDTH: u16 = 76;

/// Like a reply, it stays open if its session ends, so that further typing does not run commands.
pub struct Handoff {
    session: SessionView,
    choice: AgentChoice,
    message: Field,
}

impl Handoff {
    pub fn new(session: &SessionView, cx: &Context) -> Self {
        let draft = cx.model.draft(DraftKey::Reply(session.id));
        Self {
            choice: AgentChoice::new(&cx.jobs, Some(session.agent.clone())),
            message: Field::paragraph(draft, "What it should do differently, if anything"),
            session: session.clone(),
        }
    }

    fn hand_to(&self, agent: String, cx: &mut Context) {
        let (target, draft) = (Target::Id(self.session.id), DraftKey::Reply(self.session.id));
        let message = (!self.message.is_blank()).then(|| self.message.text());
        let (model, env) = (self.choice.model(), user_env::of(&cx.jobs.project));
        cx.model.drafts.remove(&draft);
        let request = HandOff { target, agent, model, message: message.clone(), env };
        cx.jobs.ask(request, move |model, answer| {
            let done = answer.map(|it| format!("Handed {} to {}", it.name, it.describe_agent()));
            match message {
                Some(text) => report_or_keep(model, done, draft, text),
                None => report(model, done),
            }
        });
    }
}

impl Layer for Handoff {
    fn scopes(&self) -> &'static [Scope] {
        if self.choice.is_typing() { &[Scope::Model] } else { &[Scope::Handoff, Scope::Dialog] }
    }

    fn refusal(&self, action: Action, _: &Model) -> Option<String> {
        let lacks_agent = action == Action::Confirm && self.choice.agent().is_none();
        lacks_agent.then(|| "No agent was found".into()).or_else(|| self.choice.refusal(action))
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            _ if self.choice.act(action) => {}
            Action::NewLine => self.message.insert("\n"),
            Action::Confirm => {
                self.hand_to(self.choice.agent()?, cx);
                return Some(Flow::Close);
            }
            Action::Close => {
                cx.model.drafts.insert(DraftKey::Reply(self.session.id), self.message.text());
                return Some(Flow::Close);
            }
            _ => {}
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        match self.choice.is_typing() {
            true => self.choice.input(event),
            false => self.message.input(event),
        }
        Flow::Stay
    }

    fn refresh(&mut self, _: &mut Context) {
        self.choice.refresh();
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let heading = ui.strong(format!("Hand {} over", self.session.name));
        let title = ui.dotted([heading].into_iter().chain(self.choice.summary(ui)));
        let about = format!(
            "This stops {}. {} gets the task, the same files and what happened so far.",
            self.session.agent,
            self.choice.agent().as_deref().unwrap_or("The new agent")
        );
        let about = wrap(&about, dialog_width(area, WIDTH), ui.theme.muted);
        let above = about.len() + 1;
        let inside = ui.dialog(frame, area, title, (WIDTH, above + 5));
        let inside = self.choice.draw(frame, inside, Line::default(), ui);
        let [top, field] = inside.layout(&Layout::vertical([Length(above as u16), Fill(1)]));
        lines::draw(frame, top, about);
        self.message.draw(frame, field, ui);
    }
}
