//! The logs of a session's gates, set-up and server. The view follows the end until scrolled up.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::actions::Action;
use super::gates;
use super::layer::{Context, Flow, Layer, Shape};
use super::lines::{self, plain, wrap};
use super::scope::Scope;
use super::tail::Tail;
use super::ui::{Ui, padded};
use crate::glyph::ELLIPSIS;
use crate::protocol::output::LogName;
use crate::session::view::{GateStatus, GateView, SessionView, State};

const LINES_KEPT: usize = 2000;

pub struct Logs {
    id: u64,
    shown: Option<LogName>,
    tail: Tail,
    /// The text and width that `rows` was made for.
    wrapped: (String, usize),
    rows: Vec<Line<'static>>,
    top: Option<usize>,
    page: usize,
}

struct Log<'a> {
    name: LogName,
    gate: Option<&'a GateView>,
    growing: bool,
}

fn logs(session: &SessionView) -> Vec<Log<'_>> {
    // The gates come first, in the session's order.
    let log = |(place, name): (usize, LogName)| {
        let gate = session.gates.get(place);
        let growing = match (gate, &name) {
            (Some(gate), _) => matches!(gate.status, GateStatus::Running | GateStatus::Waiting),
            (_, LogName::Setup) => matches!(session.state, State::Preparing | State::Landing),
            _ => true,
        };
        Log { name, gate, growing }
    };
    LogName::all_of(session).into_iter().enumerate().map(log).collect()
}

impl Logs {
    pub fn new(session: &SessionView) -> Self {
        let has_failed = |log: &Log| log.gate.is_some_and(|gate| gate.status == GateStatus::Failed);
        let logs = logs(session);
        let first = logs.iter().rev().min_by_key(|log| {
            (
                log.name.path_in(session).is_none(),
                !has_failed(log),
                !log.growing,
                log.gate.is_none(),
            )
        });
        Self {
            id: session.id,
            shown: first.map(|log| log.name.clone()),
            tail: Tail::default(),
            wrapped: (String::new(), 0),
            rows: Vec::new(),
            top: None,
            page: 0,
        }
    }

    /// Opens on the log at `place`. Those of the gates come first.
    pub fn at(session: &SessionView, place: usize) -> Self {
        Self { shown: logs(session).get(place).map(|log| log.name.clone()), ..Self::new(session) }
    }

    fn is_shown(&self, log: &Log) -> bool {
        self.shown.as_ref() == Some(&log.name)
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.page)
    }
}

impl Layer for Logs {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Log, Scope::Moving, Scope::Reading, Scope::Screen]
    }

    fn subject(&self) -> Option<u64> {
        Some(self.id)
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                let last = self.last_top();
                let top = motion.apply(self.top.unwrap_or(last), self.page, last);
                self.top = (top < last).then_some(top);
            }
            Action::ShowLog(place) => *self = Self::at(cx.model.session(self.id)?, place),
            Action::Next | Action::Previous => {
                let logs = logs(cx.model.session(self.id)?);
                let at = logs.iter().position(|log| self.is_shown(log)).unwrap_or(0);
                let step = if action == Action::Next { 1 } else { logs.len().saturating_sub(1) };
                (self.shown, self.top) =
                    (Some(logs.iter().cycle().nth(at + step)?.name.clone()), None);
            }
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn refresh(&mut self, cx: &mut Context) {
        let session = cx.model.session(self.id);
        let logs = session.map(logs).unwrap_or_default();
        if let Some(log) = logs.iter().find(|log| self.is_shown(log)) {
            self.tail.follow(session, &log.name, log.growing, LINES_KEPT, &cx.jobs);
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let Some(session) = ui.model.session(self.id) else { return };
        let mut title = Line::from(ui.strong(session.name.as_str()));
        let mut footer = Line::default();
        for (place, log) in logs(session).into_iter().enumerate() {
            let is_shown = self.is_shown(&log);
            let style = if is_shown { ui.theme.key.underlined() } else { ui.theme.muted };
            title.push_span("  ");
            let start = title.width();
            title.extend(log.gate.map(|gate| gates::glyph(gate, ui)));
            title.push_span(plain(log.name.title(), style));
            let tab =
                Rect::new(area.x + 2 + start as u16, area.y, (title.width() - start) as u16, 1);
            ui.targets.add(tab, Action::ShowLog(place));
            if let Some(gate) = log.gate.filter(|_| is_shown) {
                footer = gates::verdict(gate, session, ui);
            }
        }
        let inside = ui.panel(frame, area, title, ui.theme.accent);
        ui.footer(frame, area, footer);
        let width = usize::from(padded(inside).width);
        if (&self.wrapped.0, self.wrapped.1) != (&self.tail.text, width) {
            self.wrapped = (self.tail.text.clone(), width);
            let path = self.shown.as_ref().and_then(|log| log.path_in(session));
            let whole = path.filter(|_| self.tail.text.starts_with(ELLIPSIS.text()));
            let whole = whole.map(|path| format!("The whole log is in {}", path.display()));
            self.rows = wrap(&whole.unwrap_or_default(), width, ui.theme.muted);
            self.rows.extend(wrap(&self.tail.text, width, Style::new()));
        }
        self.page = inside.height.into();
        let top = self.top.unwrap_or(usize::MAX).min(self.last_top());
        let empty = self.rows.is_empty().then(|| ui.muted("No output.").into());
        lines::draw(frame, padded(inside), self.rows[top..].iter().cloned().chain(empty));
        ui.scrollbar(frame, inside, top, self.rows.len());
    }
}
