//! Screens and dialogs are layers on a stack. The top one has the keyboard.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;

use super::actions::Action;
use super::jobs::Jobs;
use super::live::LivePane;
use super::model::Model;
use super::repositories::Repository;
use super::scope::Scope;
use super::ui::Ui;

/// What a layer can read and change.
pub struct Context {
    pub model: Model,
    pub jobs: Jobs,
    pub pane: LivePane,
    /// The repositories that do not have the cursor, in the order of the list.
    pub others: Vec<Repository>,
    pub last_tab: Option<super::inbox::LastTab>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Hides the layers below.
    Screen,
    /// Floats over the layers below and shows its own hints.
    Dialog,
    /// Only takes the keyboard.
    Mode,
    /// Gives the selected pane the whole terminal.
    Zoom,
}

/// How the stack of layers changes after an action or an event.
pub enum Flow {
    Stay,
    Open(Box<dyn Layer>),
    Close,
    /// Closes this layer and lets the one below act.
    CloseThen(Action),
    /// Closes everything above the session list, or above the inbox if that is open.
    Home,
    /// [`Self::Home`], and lets the session list act if it then has the keyboard.
    HomeThen(Action),
    Quit,
}

impl Flow {
    pub fn open(layer: impl Layer + 'static) -> Self {
        Self::Open(Box::new(layer))
    }
}

pub trait Layer {
    fn shape(&self) -> Shape {
        Shape::Dialog
    }

    fn scopes(&self) -> &'static [Scope];

    /// The session without which this layer closes.
    fn subject(&self) -> Option<u64> {
        None
    }

    /// The sessions whose panes it shows in `area`, besides the selected one.
    fn panes(&self, _area: Rect, _model: &Model) -> Vec<u64> {
        Vec::new()
    }

    /// Why `action` cannot be done here and now, beyond the reasons that hold everywhere.
    fn refusal(&self, _action: Action, _model: &Model) -> Option<String> {
        None
    }

    /// Carries out an action. With `None`, its general meaning in `commands` applies.
    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow>;

    /// Handles an event that is bound to no action.
    fn input(&mut self, _event: Event, _cx: &mut Context) -> Flow {
        Flow::Stay
    }

    /// A layer above has finished its work with [`Flow::Home`]. True keeps this one open.
    fn take_back_keyboard(&mut self, _cx: &mut Context) -> bool {
        false
    }

    /// Catches up with the model and with its own tasks.
    fn refresh(&mut self, _cx: &mut Context) {}

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui);
}
