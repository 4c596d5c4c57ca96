//! The choice of an installed agent and its model, as part of a dialog.

use anyhow::Result;
use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};

use crate::protocol::agents::{GetAgents, InstalledAgent};
use crate::protocol::client;
use crate::tui::actions::Action;
use crate::tui::field::Field;
use crate::tui::jobs::{Jobs, Task};
use crate::tui::lines::{self, plain};
use crate::tui::ui::Ui;
use crate::user_env;

pub struct AgentChoice {
    loading: Task<Result<Vec<InstalledAgent>>>,
    /// With the chosen one first. `None` until the daemon has answered.
    agents: Option<Vec<InstalledAgent>>,
    /// The agent that is offered last.
    present: Option<String>,
    model: Option<String>,
    /// The model's name, while it is being typed.
    field: Option<Field>,
}

impl AgentChoice {
    pub fn new(jobs: &Jobs, present: Option<String>) -> Self {
        let loading = jobs.spawn(|jobs| {
            client::ask(&jobs.project, GetAgents { env: user_env::of(&jobs.project) })
        });
        Self { loading, agents: None, present, model: None, field: None }
    }

    pub fn refresh(&mut self) {
        if let Some(answer) = self.loading.take() {
            let mut agents = answer.unwrap_or_default();
            agents.sort_by_key(|agent| Some(&agent.name) == self.present.as_ref());
            self.agents = Some(agents);
        }
    }

    fn chosen(&self) -> Option<&InstalledAgent> {
        self.agents.as_ref()?.first()
    }

    pub fn agent(&self) -> Option<String> {
        self.chosen().map(|agent| agent.name.clone())
    }

    pub fn model(&self) -> Option<String> {
        self.model.clone()
    }

    /// It has the keyboard, with `Scope::Model`.
    pub fn is_typing(&self) -> bool {
        self.field.is_some()
    }

    pub fn refusal(&self, action: Action) -> Option<String> {
        let count = self.agents.as_ref().map_or(0, Vec::len);
        match (action, self.chosen()) {
            (Action::NextAgent, _) if count < 2 => Some("No other agent is installed".into()),
            (Action::ChooseModel, None) => Some("No agent was found".into()),
            (Action::ChooseModel, Some(InstalledAgent { name, takes_model: false })) => {
                Some(format!("{name} has no way to choose a model; give its profile `model_args`"))
            }
            _ => None,
        }
    }

    /// Says whether the action was meant for it.
    pub fn act(&mut self, action: Action) -> bool {
        match (action, self.field.take()) {
            (Action::Confirm, Some(field)) => {
                self.model = (!field.is_blank()).then(|| field.text().trim().into());
            }
            (_, Some(_)) => {}
            (Action::NextAgent, None) => {
                self.agents.iter_mut().filter(|it| !it.is_empty()).for_each(|it| it.rotate_left(1));
                // One agent's models mean nothing to another.
                self.model = None;
            }
            (Action::ChooseModel, None) => {
                let model = self.model.as_deref().unwrap_or_default();
                self.field = Some(Field::line(model, "its name, or nothing for the default"));
            }
            _ => return false,
        }
        true
    }

    pub fn input(&mut self, event: Event) {
        if let Some(field) = &mut self.field {
            field.input(event);
        }
    }

    /// The choice, as parts of a dialog's title.
    pub fn summary(&self, ui: &Ui) -> Vec<Span<'static>> {
        if self.agents.as_ref().is_some_and(Vec::is_empty) {
            return vec![plain("no agent found", ui.theme.attention)];
        }
        let words = self.agent().into_iter().chain(self.model());
        words.map(|word| plain(word, ui.theme.label)).collect()
    }

    /// Draws the model's field, or else its key before `offers`, on the last row of `area`. Returns
    /// the rest.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, offers: Line<'static>, ui: &Ui) -> Rect {
        let [rest, row] = area.layout(&Layout::vertical([Fill(1), Length(1)]));
        if let Some(field) = &mut self.field {
            let [label, name] = row.layout(&Layout::horizontal([Length(7), Fill(1)]));
            frame.render_widget(ui.strong("Model"), label);
            field.draw(frame, name, ui);
            return rest;
        }
        let mut line = Line::default();
        if self.refusal(Action::ChooseModel).is_none() {
            line.extend(ui.offer(Action::ChooseModel, "model").into_iter().chain([ui.text("  ")]));
        }
        line.extend(offers);
        lines::draw(frame, row, [line]);
        rest
    }
}
