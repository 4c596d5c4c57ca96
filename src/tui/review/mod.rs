//! The review screen: the case for approval, then the diff.

mod diff;
pub mod files;
mod source;

use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::actions::{Action, Scope};
use super::dialogs::Approval;
use super::gates;
use super::jobs::Jobs;
use super::layer::{Context, Flow, Layer, Shape};
use super::lines::{self, plain, scrolled_to, spread, wrap};
use super::look::{Look, padded, padded_right};
use super::model::Model;
use crate::session::view::SessionView;
use diff::{Part, Row};
pub use source::{Loaded, Source};

const SIDEBAR_FROM: u16 = 120;
const PROSE_WIDTH: usize = 100;
const SHIFT_STEP: usize = 16;

pub struct ReviewScreen {
    source: Source,
    /// The task, wrapped to this width.
    task: (usize, Vec<Line<'static>>),
    /// How many rows come before the diff.
    lead: usize,
    top: usize,
    page: usize,
    shift: usize,
    sidebar: Rect,
    sidebar_top: usize,
}

impl ReviewScreen {
    pub fn new(id: u64, jobs: &Jobs) -> Self {
        Self {
            source: Source::load(id, jobs),
            task: (0, Vec::new()),
            lead: 0,
            top: 0,
            page: 0,
            shift: 0,
            sidebar: Rect::ZERO,
            sidebar_top: 0,
        }
    }

    fn rows(&self) -> &[Row] {
        self.source.loaded().map_or(&[], |loaded| &loaded.rows)
    }

    fn jump(&mut self, forward: bool, wanted: impl Fn(&Row) -> bool) {
        let stops = self.rows().iter().enumerate().filter(|(_, row)| wanted(row));
        let mut stops = stops.map(|(at, _)| at + self.lead);
        self.top = if forward {
            stops.find(|at| *at > self.top).unwrap_or(self.top)
        } else {
            stops.take_while(|at| *at < self.top).last().unwrap_or(0)
        };
    }

    fn current_file(&self) -> Option<usize> {
        Some(self.rows().get(self.top.checked_sub(self.lead)?)?.file)
    }

    fn case(
        &mut self,
        task: &str,
        session: &SessionView,
        width: usize,
        look: &Look,
    ) -> Vec<Line<'static>> {
        if self.task.0 != width {
            let body = lines::without_title(task, &session.title);
            self.task = (width, wrap(body, width, Style::new()));
        }
        let mut rows = wrap(&session.title, width, look.theme.strong);
        rows.extend(gates::lines(session, look, width));
        rows.extend(gates::findings(session, look));
        rows.extend(gates::flags(session, look));
        rows.extend(gates::criteria_and_artifacts(session, look, width));
        if let Some(summary) = &session.summary {
            rows.extend([Line::default(), look.strong("The agent says").into()]);
            rows.extend(wrap(summary.trim(), width, Style::new()));
        }
        if !self.task.1.is_empty() {
            rows.extend([Line::default(), look.strong("The task").into()]);
            rows.extend(self.task.1.iter().cloned());
        }
        rows.push(Line::default());
        rows
    }

    fn draw_sidebar(&mut self, frame: &mut Frame, area: Rect, loaded: &Loaded, look: &Look) {
        let (changed, current) = (&loaded.review.files, self.current_file());
        self.sidebar = look.panel(frame, area, files::totals(changed, look), look.theme.border);
        let (width, height) = (padded_right(self.sidebar).width.into(), self.sidebar.height.into());
        self.sidebar_top =
            scrolled_to(current.unwrap_or(0), self.sidebar_top, height, changed.len());
        let rows = changed.iter().enumerate().skip(self.sidebar_top).map(|(at, file)| {
            let style = if current == Some(at) { look.theme.selected } else { Style::new() };
            let (mut name, size) = files::parts(file, style, look, usize::saturating_sub(width, 1));
            name.spans.insert(0, look.cursor(current == Some(at)));
            spread(name, size, width)
        });
        lines::draw(frame, self.sidebar, rows);
        look.scrollbar(frame, self.sidebar, self.sidebar_top, changed.len());
    }
}

impl Layer for ReviewScreen {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Review, Scope::Moving, Scope::Reading, Scope::Screen]
    }

    fn subject(&self) -> Option<u64> {
        Some(self.source.id)
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        match (action, self.source.loaded()) {
            (Action::Reload, _) => self.source.refuse_reload(model),
            (Action::Approve, None) => Some("The changes are not on screen yet".into()),
            (Action::Approve, Some(loaded)) => loaded.is_outdated(model).then(Source::outdated),
            _ => None,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                // A jump may have gone further than scrolling does.
                let last = (self.lead + self.rows().len()).saturating_sub(self.page).max(self.top);
                self.top = motion.apply(self.top, self.page.saturating_sub(2), last);
            }
            Action::Next | Action::Previous => {
                self.jump(action == Action::Next, |row| row.part == Part::Title);
            }
            Action::NextHunk | Action::PreviousHunk => {
                let starts_hunk = |row: &Row| matches!(row.part, Part::Title | Part::Hunk(1..));
                self.jump(action == Action::NextHunk, starts_hunk);
            }
            Action::Right => self.shift += SHIFT_STEP,
            Action::Left => self.shift = self.shift.saturating_sub(SHIFT_STEP),
            Action::Reload => *self = Self::new(self.source.id, &cx.jobs),
            // Keys can arrive before the changes have been drawn.
            Action::Approve if self.lead == 0 => {}
            Action::Approve => return Some(Flow::open(Approval::of_review(self.source.share()?))),
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Event::Mouse(mouse) = event
            && mouse.kind == MouseEventKind::Down(MouseButton::Left)
            && self.sidebar.contains(Position::new(mouse.column, mouse.row))
        {
            let file = self.sidebar_top + usize::from(mouse.row - self.sidebar.y);
            let start = self.rows().iter().position(|row| row.file == file);
            self.top = start.map_or(self.top, |start| start + self.lead);
        }
        Flow::Stay
    }

    fn refresh(&mut self, _: &mut Context) {
        self.source.refresh();
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let Some(loaded) = self.source.loaded().cloned() else {
            let inside =
                padded(look.panel(frame, area, look.strong("Review").into(), look.theme.accent));
            return lines::draw(frame, inside, self.source.placeholder(look, inside.width.into()));
        };
        let (changed, session) = (&loaded.review.files, loaded.session(look.model));
        let sidebar = if area.width >= SIDEBAR_FROM { (area.width / 4).min(44) } else { 0 };
        let [sidebar, main] = area.layout(&Layout::horizontal([Length(sidebar), Fill(1)]));
        let (_, word, style) = look.status(&session);
        let title = look.dotted([
            look.strong("Review"),
            look.strong(session.name.as_str()),
            plain(word, style),
        ]);
        let inside = look.panel(frame, main, title, look.theme.accent);
        let width = usize::from(padded(inside).width);

        let mut case = self.case(&loaded.review.task, &session, width.min(PROSE_WIDTH), look);
        // Without a sidebar, the files are listed between the case and the diff.
        let listed = if sidebar.is_empty() { changed.len() + 1 } else { 0 };
        case.extend((listed > 0 || changed.is_empty()).then(|| files::totals(changed, look)));
        let lead = case.len() + listed;
        if self.top >= self.lead && self.lead > 0 {
            self.top = self.top - self.lead + lead;
        }
        (self.lead, self.page) = (lead, inside.height.into());
        let length = lead + loaded.rows.len();
        let row = |at: usize| match (at.checked_sub(case.len()), at.checked_sub(lead)) {
            (_, Some(at)) => diff::line(loaded.rows[at], changed, self.shift, width, look),
            (Some(at), _) => {
                changed.get(at).map(|file| files::line(file, look, width)).unwrap_or_default()
            }
            _ => case[at].clone(),
        };
        lines::draw(frame, padded(inside), (self.top..length).map(row));
        look.scrollbar(frame, inside, self.top, length);
        self.draw_sidebar(frame, sidebar, &loaded, look);
        if loaded.is_outdated(look.model) {
            look.footer(frame, main, plain(Source::outdated(), look.theme.attention).into());
        } else if let Some(at) = self.current_file() {
            look.footer(
                frame,
                main,
                look.muted(format!("{}/{} {}", at + 1, changed.len(), changed[at].path)).into(),
            );
        }
    }
}
