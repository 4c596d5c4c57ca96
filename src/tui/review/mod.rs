//! The review screen: the case for approval, then the diff.

mod case;
mod comment_list;
mod commenting;
mod compose;
mod diff;
mod document;
mod dropping;
pub mod editor;
pub mod files;
mod history;
mod opening;
mod outline;
mod paint;
mod reader;
mod remarks;
mod search;
mod source;
mod syntax;
mod texts;
mod tree;
mod turns;
mod words;

use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::actions::{Action, Scope};
use super::dialogs::{Approval, sheets};
use super::field::Field;
use super::jobs::Jobs;
use super::layer::{Context, Flow, Layer, Shape};
use super::lines::{self, plain, scrolled_to};
use super::look::{Look, padded, padded_right};
use super::model::{Model, Tone};
use diff::Pen;
use dropping::Dropping;
use reader::Reader;
use search::Search;
pub use source::{Loaded, Source};

const SIDEBAR_FROM: u16 = 120;
const PROSE_WIDTH: usize = 100;
/// The first screen keeps a third of its rows for the diff.
const DIFF_SHARE: usize = 3;

pub struct ReviewScreen {
    source: Source,
    case: case::Case,
    history: history::History,
    reader: Option<Reader>,
    /// The search that is being typed.
    query: Option<Field>,
    /// The file to go back to after a reload.
    resume_at: Option<String>,
    dropping: Dropping,
    body: Rect,
    sidebar: Rect,
    sidebar_top: usize,
}

impl ReviewScreen {
    pub fn new(id: u64, jobs: &Jobs) -> Self {
        Self::of(Source::load_gradually(id, jobs))
    }

    /// With no opening, which may lack the user's place or show the files as they just were.
    fn reloaded(&self, jobs: &Jobs) -> Self {
        Self::of(Source::load(self.source.id, jobs))
    }

    fn of(source: Source) -> Self {
        Self {
            source,
            case: Default::default(),
            history: Default::default(),
            reader: None,
            query: None,
            resume_at: None,
            dropping: Dropping::default(),
            body: Rect::ZERO,
            sidebar: Rect::ZERO,
            sidebar_top: 0,
        }
    }

    fn current_path(&self) -> Option<String> {
        let reader = self.reader.as_ref()?;
        Some(reader.document.loaded.review.files[reader.file()?].path.clone())
    }

    fn start_search(&mut self, cx: &mut Context) {
        let (Some(query), Some(reader)) = (self.query.take(), &mut self.reader) else { return };
        reader.search = None;
        if !query.is_blank() {
            match Search::start(query.text(), reader.document.loaded.clone(), &cx.jobs) {
                Ok(search) => reader.search = Some(search),
                Err(_) => cx.model.say(Tone::Failed, "That text is too long to search for"),
            }
        }
    }

    fn draw_sidebar(&mut self, frame: &mut Frame, area: Rect, loaded: &Loaded, look: &Look) {
        let tree = &loaded.tree;
        let current = self.reader.as_ref().and_then(Reader::file).map(|file| tree.places[file]);
        self.sidebar = look.panel(frame, area, loaded.totals(look), look.theme.border);
        let width = usize::from(padded_right(self.sidebar).width).saturating_sub(1);
        let (height, length) = (self.sidebar.height.into(), tree.entries.len());
        self.sidebar_top = scrolled_to(current.unwrap_or(0), self.sidebar_top, height, length);
        let rows = (self.sidebar_top..length).map(|at| {
            let style = if current == Some(at) { look.theme.selected } else { Style::new() };
            let mut line = tree_line(loaded, at, style, look, width);
            line.spans.insert(0, look.cursor(current == Some(at)));
            line
        });
        lines::draw(frame, self.sidebar, rows);
        look.scrollbar(frame, self.sidebar, self.sidebar_top, length);
    }

    fn draw_footer(&mut self, frame: &mut Frame, area: Rect, loaded: &Loaded, look: &Look) {
        let Some(reader) = &self.reader else { return };
        if let Some(query) = &mut self.query {
            let row = padded(area).rows().next_back().unwrap_or_default();
            look.clear(frame, row);
            query.draw_after("/", frame, padded(row), look);
        } else if let Some(status) = reader.range_status() {
            look.footer(frame, area, plain(status, look.theme.attention).into());
        } else if loaded.is_opening {
            look.footer(frame, area, plain(opening::STILL_READING, look.theme.busy).into());
        } else if loaded.is_outdated(look.model) {
            look.footer(frame, area, plain(Source::outdated(), look.theme.attention).into());
        } else {
            let count = loaded.outlines.len();
            let search =
                reader.search.as_ref().map(|search| plain(search.status(), look.theme.accent));
            let place = reader.file().map(|at| {
                look.muted(format!("{}/{count} {}", at + 1, loaded.review.files[at].path))
            });
            let viewed = (0..count).filter(|file| loaded.is_viewed(*file, look.model)).count();
            let viewed = (viewed > 0).then(|| look.muted(format!("{viewed} of {count} viewed")));
            look.footer(frame, area, look.dotted([search, place, viewed].into_iter().flatten()));
        }
    }
}

fn tree_line(loaded: &Loaded, at: usize, style: Style, look: &Look, width: usize) -> Line<'static> {
    let Some(entry) = loaded.tree.entries.get(at) else { return Line::default() };
    let is_viewed = loaded.is_viewed(entry.file, look.model);
    entry.line(&loaded.review.files[entry.file], is_viewed, style, look, width)
}

impl Layer for ReviewScreen {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        if self.query.is_some() {
            return &[Scope::Find, Scope::Dialog];
        }
        &[Scope::Review, Scope::Moving, Scope::Reading, Scope::Screen]
    }

    fn subject(&self) -> Option<u64> {
        Some(self.source.id)
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        match (action, self.shown()) {
            _ if self.awaits_rest(action) => Some(opening::STILL_READING.into()),
            (Action::Reload, _) => self.source.refuse_reload(model),
            (Action::Approve | Action::Find, None) => {
                Some("The changes are not on screen yet".into())
            }
            (Action::DropHunk | Action::DropFile, _) if self.dropping.is_under_way() => {
                Some("Still dropping the last one".into())
            }
            (Action::Approve, Some(loaded)) => loaded.is_outdated(model).then(Source::outdated),
            _ => self.history_refusal(action),
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        let is_partial = self.source.since().is_some();
        let reader = self.reader.as_mut().filter(|_| self.query.is_none());
        if let Some(flow) = reader.and_then(|reader| reader.annotate(action, is_partial, cx)) {
            return Some(flow);
        }
        match action {
            Action::Find => self.query = Some(Field::line("", "text in the changes, or a path")),
            Action::Confirm => self.start_search(cx),
            Action::Close if self.query.is_some() => self.query = None,
            Action::EndFind => {
                if self.reader.as_mut().and_then(|reader| reader.search.take()).is_none() {
                    return Some(Flow::Close);
                }
            }
            Action::Reload => {
                *self = Self { resume_at: self.current_path(), ..self.reloaded(&cx.jobs) };
            }
            Action::SinceLook | Action::Turns | Action::Compare(_) | Action::RewindTo(_) => {
                return self.act_on_history(action, cx);
            }
            Action::DropHunk | Action::DropFile => {
                self.dropping.start(action, self.reader.as_ref()?, cx)
            }
            Action::Fold if self.reader.as_ref().is_some_and(Reader::is_in_case) => {
                self.case.switch();
                let reader = self.reader.as_mut()?;
                (reader.cursor, reader.top) = (0, 0);
            }
            // Keys can arrive before the changes have been drawn.
            Action::Approve if self.reader.as_ref().is_none_or(|reader| reader.lead == 0) => {}
            Action::Approve if self.source.loaded()?.review.session.is_planning() => {
                return Some(Flow::open(sheets::plan(&self.source.loaded()?.session(&cx.model))));
            }
            Action::Approve => return Some(Flow::open(Approval::of_review(self.source.share()?))),
            _ => return self.reader.as_mut()?.act(action, &mut cx.model).then_some(Flow::Stay),
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Some(query) = &mut self.query {
            query.input(event);
        } else if let (Event::Mouse(mouse), Some(reader)) = (event, &mut self.reader)
            && mouse.kind == MouseEventKind::Down(MouseButton::Left)
        {
            let row_in = |area: Rect| {
                area.contains(Position::new(mouse.column, mouse.row))
                    .then(|| usize::from(mouse.row - area.y))
            };
            let entries = &reader.document.loaded.tree.entries;
            if let Some(entry) =
                row_in(self.sidebar).and_then(|row| entries.get(self.sidebar_top + row))
            {
                reader.go_to_file(entry.file);
            } else if let Some(row) = row_in(self.body) {
                reader.cursor = reader.last().min(reader.top + row);
            }
        }
        Flow::Stay
    }

    fn refresh(&mut self, cx: &mut Context) {
        super::desk::save_marks(cx);
        if let Some(dropping) = self.dropping.finish() {
            *self = Self { dropping, ..self.reloaded(&cx.jobs) };
        }
        self.source.refresh();
        self.refresh_history(cx);
        self.leave_opening(cx);
        let Some(loaded) = self.shown().cloned() else { return };
        if loaded.is_outdated(&cx.model) {
            // A toast takes the footer's place until the next key.
            let warning = Source::outdated();
            if let Some(toast) = cx.model.toast.as_mut().filter(|it| it.tone == Tone::Done) {
                (toast.tone, toast.text) = (Tone::Plain, format!("{}\n{warning}", toast.text));
            }
        }
        let reader = self.reader.get_or_insert_with(|| Reader::new(loaded, cx));
        if reader.search.as_mut().is_some_and(Search::refresh) {
            reader.go_to_match(true);
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let Some(loaded) = self.shown().cloned() else {
            let inside =
                padded(look.panel(frame, area, look.strong("Review").into(), look.theme.accent));
            return lines::draw(frame, inside, self.source.placeholder(look, inside.width.into()));
        };
        let (changed, session) = (&loaded.review.files, loaded.session(look.model));
        let sidebar = if area.width >= SIDEBAR_FROM { (area.width / 4).min(44) } else { 0 };
        let [sidebar, main] = area.layout(&Layout::horizontal([Length(sidebar), Fill(1)]));
        let (_, word, style) = look.status(&session);
        let title = look.dotted(
            [look.strong("Review"), look.strong(session.name.as_str()), plain(word, style)]
                .into_iter()
                .chain(self.partial_badge(look))
                .chain(super::trying::badge(&session, look)),
        );
        let inside = look.panel(frame, main, title, look.theme.accent);
        let width = usize::from(padded(inside).width);

        let mut case = self.history_rows(&loaded, look, width);
        // Without a sidebar, the files are listed between the case and the diff.
        let mut listed = if sidebar.is_empty() { loaded.tree.entries.len() + 1 } else { 0 };
        let totals = (listed > 0 || changed.is_empty()).then(|| loaded.totals(look));
        let page = usize::from(inside.height);
        let room =
            (page - loaded.rows_up_to(page / DIFF_SHARE)).saturating_sub(totals.iter().len());
        let size = (width.min(PROSE_WIDTH), room.saturating_sub(case.len() + listed));
        case.extend(self.case.rows(&loaded.review, &session, size, look));
        if self.case.is_folded && case.len() + listed > room {
            listed = 0;
        }
        case.extend(totals);
        case.extend((self.case.is_folded && listed == 0).then(Line::default));
        let lead = case.len() + listed;
        let Some(reader) = &mut self.reader else { return };
        for at in [&mut reader.top, &mut reader.cursor] {
            *at = match at.checked_sub(reader.lead).filter(|_| reader.lead > 0) {
                Some(row) => lead + row,
                None => (*at).min(lead - 1),
            };
        }
        (reader.lead, reader.listed, reader.page) = (lead, listed, page);
        reader.show_comments(look.model.comments(session.id), width);
        if let Some(file) = self.resume_at.take().and_then(|path| loaded.file_at(&path)) {
            reader.go_to_file(file);
        }
        self.dropping.restore_place(reader);
        reader.top = scrolled_to(reader.cursor, reader.top, reader.page, usize::MAX);
        let (top, length) = (reader.top, reader.last() + 1);
        let range = reader.range();
        let notes = reader::notes(&loaded, &session).into_iter();
        let mut pen = Pen {
            document: &reader.document,
            painter: &mut reader.painter,
            search: reader.search.as_ref().map(|search| &search.pattern),
            noted: notes.filter_map(|(file, line, _)| Some((file, line?))).collect(),
            shift: reader.shift,
            width,
            look,
        };
        let rows = (top..length).map(|at| {
            let in_diff = at.checked_sub(lead).and_then(|at| reader.document.get(at));
            let mut line = match (in_diff, case.get(at)) {
                (Some((file, row)), _) => pen.row(file, row),
                (_, Some(line)) => line.clone(),
                _ => tree_line(&loaded, at - case.len(), Style::new(), look, width),
            };
            let is_chosen = range.as_ref().is_some_and(|range| range.contains(&at));
            let mark = look.cursor(is_chosen || at == reader.cursor);
            line.spans.insert(0, if is_chosen { mark.style(look.theme.attention) } else { mark });
            line
        });
        lines::draw(frame, padded_right(inside), rows);
        reader.painter.order_missing();
        self.body = inside;
        look.scrollbar(frame, inside, top, length);
        self.draw_sidebar(frame, sidebar, &loaded, look);
        self.draw_footer(frame, main, &loaded, look);
    }
}
