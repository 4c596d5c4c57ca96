//! Lays out the review screen: the summary, the diff, the tree of files and the footer.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::diff::RowRenderer;
use super::reader::{self, Reader};
use super::summary::Room;
use super::{Loaded, ReviewScreen, Source, preview};
use crate::session::view::SessionView;
use crate::tui::lines::{self, plain};
use crate::tui::open_session;
use crate::tui::scroll::scrolled_to;
use crate::tui::ui::{Ui, padded, padded_right};

const SIDEBAR_FROM: u16 = 120;
const PROSE_WIDTH: usize = 100;
/// The first screen keeps half of its rows for the diff, and a third however many warnings there are.
const DIFF_SHARE: usize = 2;
const LEAST_DIFF_SHARE: usize = 3;

impl ReviewScreen {
    pub(super) fn draw_screen(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let Some(loaded) = self.shown().cloned() else {
            let inside = padded(ui.panel(frame, area, ui.strong("Review").into(), ui.theme.accent));
            return lines::draw(frame, inside, self.source.placeholder(ui, inside.width.into()));
        };
        let session = loaded.session(ui.model);
        let sidebar = if area.width >= SIDEBAR_FROM { (area.width / 4).min(44) } else { 0 };
        let [sidebar, main] = area.layout(&Layout::horizontal([Length(sidebar), Fill(1)]));
        let (_, word, style) = ui.status(&session);
        let title = ui.dotted(
            [ui.strong("Review"), ui.strong(session.name.as_str()), plain(word, style)]
                .into_iter()
                .chain(self.partial_badge(ui))
                .chain(open_session::badge(&session, ui)),
        );
        let inside = ui.panel(frame, main, title, ui.theme.accent);
        let width = usize::from(padded(inside).width);

        let page = usize::from(inside.height);
        let (summary, listed) =
            self.header_rows(&loaded, &session, (width, page), sidebar.is_empty(), ui);
        let header_rows = summary.len() + listed;
        let Some(reader) = &mut self.reader else { return };
        for at in [&mut reader.top, &mut reader.cursor] {
            *at = match at.checked_sub(reader.header_rows).filter(|_| reader.header_rows > 0) {
                Some(row) => header_rows + row,
                None => (*at).min(header_rows - 1),
            };
        }
        (reader.header_rows, reader.listed, reader.page) = (header_rows, listed, page);
        reader.show_comments(ui.model.comments(session.id), width);
        reader.show_images(width);
        if let Some(file) = self.resume_at.take().and_then(|path| loaded.file_at(&path)) {
            reader.go_to_file(file);
        }
        self.dropping.restore_place(reader);
        reader.top = scrolled_to(reader.cursor, reader.top, reader.page, usize::MAX);
        let (top, length) = (reader.top, reader.last() + 1);
        let range = reader.range();
        let notes = reader::notes(&loaded, &session).into_iter();
        let mut renderer = RowRenderer {
            document: &reader.document,
            highlighter: &mut reader.highlighter,
            images: &reader.images,
            search: reader.search.as_ref().map(|search| &search.pattern),
            noted: notes.filter_map(|(file, line, _)| Some((file, line?))).collect(),
            shift: reader.shift,
            width,
            ui,
        };
        let rows = (top..length).map(|at| {
            let in_diff = at.checked_sub(header_rows).and_then(|at| reader.document.get(at));
            let mut line = match (in_diff, summary.get(at)) {
                (Some((file, row)), _) => renderer.row(file, row),
                (_, Some(line)) => line.clone(),
                _ => tree_line(&loaded, at - summary.len(), Style::new(), ui, width),
            };
            let is_chosen = range.as_ref().is_some_and(|range| range.contains(&at));
            let mark = ui.cursor(is_chosen || at == reader.cursor);
            line.spans.insert(0, if is_chosen { mark.style(ui.theme.attention) } else { mark });
            line
        });
        lines::draw(frame, padded_right(inside), rows);
        reader.highlighter.request_missing();
        reader.request_images();
        self.body = inside;
        ui.scrollbar(frame, inside, top, length);
        self.draw_sidebar(frame, sidebar, &loaded, ui);
        self.draw_footer(frame, main, &loaded, ui);
    }

    /// The rows of the summary above the diff, and how many more the list of files takes.
    fn header_rows(
        &mut self,
        loaded: &Loaded,
        session: &SessionView,
        (width, page): (usize, usize),
        lists_files: bool,
        ui: &Ui,
    ) -> (Vec<Line<'static>>, usize) {
        let mut summary = self.history_rows(loaded, ui, width);
        // Without a sidebar, the files are listed between the summary and the diff.
        let mut listed = if lists_files { loaded.tree.entries.len() + 1 } else { 0 };
        let mut totals = (listed > 0 || loaded.review.files.is_empty()).then(|| loaded.totals(ui));
        let taken = summary.len() + totals.iter().len();
        let beside = |share| (page - loaded.rows_up_to(page / share)).saturating_sub(taken);
        let room = Room { usual: beside(DIFF_SHARE), most: beside(LEAST_DIFF_SHARE) };
        let size = (width.min(PROSE_WIDTH), room, listed);
        let rows = self.summary.rows(&loaded.review, session, size, ui);
        if self.summary.is_folded && rows.len() + listed > room.usual {
            listed = 0;
            totals.iter_mut().for_each(|line| line.push_span(file_names(loaded, width, ui)));
        }
        summary.extend(rows);
        summary.extend((self.summary.is_folded && totals.is_none()).then(Line::default));
        summary.extend(totals);
        (summary, listed)
    }

    fn draw_sidebar(&mut self, frame: &mut Frame, area: Rect, loaded: &Loaded, ui: &Ui) {
        let tree = &loaded.tree;
        let current = self.reader.as_ref().and_then(Reader::file).map(|file| tree.places[file]);
        self.sidebar = ui.panel(frame, area, loaded.totals(ui), ui.theme.border);
        let width = usize::from(padded_right(self.sidebar).width).saturating_sub(1);
        let (height, length) = (self.sidebar.height.into(), tree.entries.len());
        self.sidebar_top = scrolled_to(current.unwrap_or(0), self.sidebar_top, height, length);
        let rows = (self.sidebar_top..length).map(|at| {
            let style = if current == Some(at) { ui.theme.selected } else { Style::new() };
            let mut line = tree_line(loaded, at, style, ui, width);
            line.spans.insert(0, ui.cursor(current == Some(at)));
            line
        });
        lines::draw(frame, self.sidebar, rows);
        ui.scrollbar(frame, self.sidebar, self.sidebar_top, length);
    }

    fn draw_footer(&mut self, frame: &mut Frame, area: Rect, loaded: &Loaded, ui: &Ui) {
        let Some(reader) = &self.reader else { return };
        if let Some(query) = &mut self.query {
            let row = padded(area).rows().next_back().unwrap_or_default();
            ui.clear(frame, row);
            query.draw_after("/", frame, padded(row), ui);
        } else if let Some(status) = reader.range_status() {
            ui.footer(frame, area, plain(status, ui.theme.attention).into());
        } else if loaded.is_preview {
            ui.footer(frame, area, plain(preview::STILL_READING, ui.theme.busy).into());
        } else if loaded.is_outdated(ui.model) {
            ui.footer(frame, area, plain(Source::outdated(), ui.theme.attention).into());
        } else {
            let count = loaded.outlines.len();
            let search =
                reader.search.as_ref().map(|search| plain(search.status(), ui.theme.accent));
            let place = reader
                .file()
                .map(|at| ui.muted(format!("{}/{count} {}", at + 1, loaded.review.files[at].path)));
            let viewed = (0..count).filter(|file| loaded.is_viewed(*file, ui.model)).count();
            let viewed = (viewed > 0).then(|| ui.muted(format!("{viewed} of {count} viewed")));
            ui.footer(frame, area, ui.dotted([search, place, viewed].into_iter().flatten()));
        }
    }
}

/// The names of the first files, in place of a list for which there is no room.
fn file_names(loaded: &Loaded, width: usize, ui: &Ui) -> Span<'static> {
    let files = loaded.review.files.iter().take(width);
    let names: Vec<_> = files.filter_map(|file| file.path.rsplit('/').next()).collect();
    ui.muted(format!("  {}", names.join(", ")))
}

fn tree_line(loaded: &Loaded, at: usize, style: Style, ui: &Ui, width: usize) -> Line<'static> {
    let Some(entry) = loaded.tree.entries.get(at) else { return Line::default() };
    let is_viewed = loaded.is_viewed(entry.file, ui.model);
    entry.line(&loaded.review.files[entry.file], is_viewed, style, ui, width)
}
