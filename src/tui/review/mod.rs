//! The review screen: a summary of the session, then its diff.

mod comment_list;
mod comment_rows;
mod commenting;
mod compose;
mod context;
mod diff;
mod document;
mod draw;
mod dropping;
pub mod files;
mod highlight;
mod history;
mod images;
mod outline;
mod picture;
mod preview;
mod reader;
mod search;
mod source;
mod summary;
mod syntax;
mod texts;
mod tree;
mod turns;
mod words;

use crossterm::event::{Event, MouseButton, MouseEventKind};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use super::actions::Action;
use super::dialogs::{Approval, questions};
use super::field::Field;
use super::jobs::Jobs;
use super::layer::{Context, Flow, Layer, Shape};
use super::model::{Model, Tone};
use super::scope::Scope;
use super::ui::Ui;
use dropping::Dropping;
use reader::Reader;
use search::Search;
pub use source::{Loaded, Source};

pub struct ReviewScreen {
    source: Source,
    summary: summary::Summary,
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

    /// Reloads without a preview, which may lack the user's position or show outdated files.
    fn reloaded(&self, jobs: &Jobs) -> Self {
        Self::of(Source::load(self.source.id, jobs))
    }

    fn of(source: Source) -> Self {
        Self {
            source,
            summary: Default::default(),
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
            _ if self.needs_whole_diff(action) => Some(preview::STILL_READING.into()),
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
                self.dropping.start(action, self.reader.as_ref()?, self.source.loaded()?, cx)
            }
            Action::UndoDrop => self.dropping.undo(self.source.id, &cx.jobs),
            Action::MoreContext | Action::LessContext => {
                self.reader.as_mut()?.change_context(action, self.source.loaded()?, cx)
            }
            Action::Fold if self.reader.as_ref().is_some_and(Reader::is_in_summary) => {
                self.summary.switch();
                let reader = self.reader.as_mut()?;
                (reader.cursor, reader.top) = (0, 0);
            }
            // Keys can arrive before the changes have been drawn.
            Action::Approve
                if self.reader.as_ref().is_none_or(|reader| reader.header_rows == 0) => {}
            Action::Approve if self.source.loaded()?.review.session.is_planning() => {
                return Some(Flow::open(questions::plan(
                    &self.source.loaded()?.session(&cx.model),
                )));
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
        super::review_state::save_marks(cx);
        if let Some(dropping) = self.dropping.finish(self.source.id, &cx.jobs) {
            *self = Self { dropping, ..self.reloaded(&cx.jobs) };
        }
        self.source.refresh();
        self.refresh_history(cx);
        self.leave_preview(cx);
        let Some(loaded) = self.shown().cloned() else { return };
        if loaded.is_outdated(&cx.model) {
            // A toast takes the footer's place until the next key.
            let warning = Source::outdated();
            if let Some(toast) = cx.model.toast.as_mut().filter(|it| it.tone == Tone::Done) {
                (toast.tone, toast.text) = (Tone::Plain, format!("{}\n{warning}", toast.text));
            }
        }
        let reader = self.reader.get_or_insert_with(|| Reader::new(loaded, cx));
        reader.refresh_context(cx);
        if reader.search.as_mut().is_some_and(Search::refresh) {
            reader.go_to_match(true);
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.draw_screen(frame, area, ui);
    }
}
