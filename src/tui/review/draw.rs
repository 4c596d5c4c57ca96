//! Lays out the review screen: the case, the diff, the tree of files and the footer.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::diff::Pen;
use super::reader::{self, Reader};
use super::{Loaded, ReviewScreen, Source, opening};
use crate::session::view::SessionView;
use crate::tui::lines::{self, plain};
use crate::tui::look::{Look, padded, padded_right};
use crate::tui::scroll::scrolled_to;
use crate::tui::trying;

const SIDEBAR_FROM: u16 = 120;
const PROSE_WIDTH: usize = 100;
/// The first screen keeps a third of its rows for the diff.
const DIFF_SHARE: usize = 3;

impl ReviewScreen {
    pub(super) fn draw_screen(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let Some(loaded) = self.shown().cloned() else {
            let inside =
                padded(look.panel(frame, area, look.strong("Review").into(), look.theme.accent));
            return lines::draw(frame, inside, self.source.placeholder(look, inside.width.into()));
        };
        let session = loaded.session(look.model);
        let sidebar = if area.width >= SIDEBAR_FROM { (area.width / 4).min(44) } else { 0 };
        let [sidebar, main] = area.layout(&Layout::horizontal([Length(sidebar), Fill(1)]));
        let (_, word, style) = look.status(&session);
        let title = look.dotted(
            [look.strong("Review"), look.strong(session.name.as_str()), plain(word, style)]
                .into_iter()
                .chain(self.partial_badge(look))
                .chain(trying::badge(&session, look)),
        );
        let inside = look.panel(frame, main, title, look.theme.accent);
        let width = usize::from(padded(inside).width);

        let page = usize::from(inside.height);
        let (case, listed) = self.lead(&loaded, &session, (width, page), sidebar.is_empty(), look);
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

    /// What stands above the diff: the rows of the case, and how many the list of files adds.
    fn lead(
        &mut self,
        loaded: &Loaded,
        session: &SessionView,
        (width, page): (usize, usize),
        lists_files: bool,
        look: &Look,
    ) -> (Vec<Line<'static>>, usize) {
        let mut case = self.history_rows(loaded, look, width);
        // Without a sidebar, the files are listed between the case and the diff.
        let mut listed = if lists_files { loaded.tree.entries.len() + 1 } else { 0 };
        let totals = (listed > 0 || loaded.review.files.is_empty()).then(|| loaded.totals(look));
        let room =
            (page - loaded.rows_up_to(page / DIFF_SHARE)).saturating_sub(totals.iter().len());
        let size = (width.min(PROSE_WIDTH), room.saturating_sub(case.len() + listed));
        case.extend(self.case.rows(&loaded.review, session, size, look));
        if self.case.is_folded && case.len() + listed > room {
            listed = 0;
        }
        case.extend(totals);
        case.extend((self.case.is_folded && listed == 0).then(Line::default));
        (case, listed)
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
