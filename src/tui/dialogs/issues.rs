//! The list of open issues, with search, marks and a preview. Its last row leads to a free prompt.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Padding};
use unicode_width::UnicodeWidthStr;

use crate::protocol::daemon::{IssueList, OpenIssue};
use crate::tui::actions::Motion;
use crate::tui::field::Field;
use crate::tui::lines::{self, plain, scrolled_to, spread, wrap};
use crate::tui::look::Look;

const SIDE_BY_SIDE_FROM: u16 = 100;
const LONGEST_ID: usize = 16;

pub struct IssuePicker {
    pub query: Field,
    pub list: Option<IssueList>,
    pub marked: Vec<String>,
    found: Vec<usize>,
    cursor: usize,
    top: usize,
    page: usize,
}

impl IssuePicker {
    pub fn new() -> Self {
        let query = Field::line("", "Search issues");
        Self {
            query,
            list: None,
            marked: Vec::new(),
            found: Vec::new(),
            cursor: 0,
            top: 0,
            page: 0,
        }
    }

    pub fn load(&mut self, mut list: IssueList) {
        list.issues.sort_by_key(|issue| issue.session.is_some());
        self.list = Some(list);
        self.search();
    }

    fn issues(&self) -> &[OpenIssue] {
        self.list.as_ref().map_or(&[], |list| &list.issues)
    }

    fn search(&mut self) {
        let words =
            |issue: &OpenIssue| format!("{} {} {}", issue.id, issue.title, issue.labels.join(" "));
        (self.found, self.cursor) = (self.query.rank(self.issues().iter().map(words)), 0);
    }

    /// `None` on the row that leads to a prompt.
    pub fn current(&self) -> Option<&OpenIssue> {
        self.issues().get(*self.found.get(self.cursor)?)
    }

    pub fn input(&mut self, event: Event) {
        let before = self.query.text();
        self.query.input(event);
        if self.query.text() != before {
            self.search();
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.cursor = motion.apply(self.cursor, self.page, self.found.len());
    }

    pub fn mark(&mut self) {
        let Some(id) = self.current().map(|issue| issue.id.clone()) else { return };
        match self.marked.iter().position(|marked| *marked == id) {
            Some(at) => drop(self.marked.remove(at)),
            None => self.marked.push(id),
        }
        self.cursor = (self.cursor + 1).min(self.found.len() - 1);
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let area = self.query.draw_after("›", frame, area, look);
        let rule = Block::new().border_style(look.theme.border);
        let (layout, rule) = if area.width >= SIDE_BY_SIDE_FROM {
            let rule = rule.borders(Borders::LEFT).padding(Padding::left(1));
            (Layout::horizontal([Fill(1), Fill(1)]).spacing(1), rule)
        } else {
            let rows = (self.issues().len() + 1).min(usize::from(area.height) * 3 / 5);
            (Layout::vertical([Length(rows as u16), Fill(1)]), rule.borders(Borders::TOP))
        };
        let [list, preview] = area.layout(&layout);
        let Some(loaded) = &self.list else {
            return lines::draw(frame, area, [look.muted("  Reading issues…").into()]);
        };
        self.page = list.height.into();
        self.top = scrolled_to(self.cursor, self.top, self.page, self.found.len() + 1);
        let id_width = loaded.issues.iter().map(|issue| issue.id.width()).max().unwrap_or(0);
        let row = |at| self.row(at, id_width.min(LONGEST_ID), list.width.into(), look);
        lines::draw(frame, list, (self.top..=self.found.len()).map(row));

        let inside = rule.inner(preview);
        frame.render_widget(rule, preview);
        let width = usize::from(inside.width);
        let mut rows: Vec<_> =
            loaded.problems.iter().flat_map(|p| wrap(p, width, look.theme.bad)).collect();
        rows.truncate(usize::from(inside.height) / 2);
        if let Some(issue) = self.current() {
            rows.extend(wrap(&issue.title, width, look.theme.strong));
            rows.extend(wrap(lines::without_title(&issue.body, &issue.title), width, Style::new()));
        }
        lines::draw(frame, inside, lines::first_rows(rows, inside.height.into()));
    }

    fn row(&self, at: usize, id_width: usize, width: usize, look: &Look) -> Line<'static> {
        let mut left = Line::from(look.cursor(at == self.cursor));
        let style = if at == self.cursor { look.theme.selected } else { Style::new() };
        let Some(issue) = self.found.get(at).map(|found| &self.issues()[*found]) else {
            left.extend([plain("+ ", look.theme.accent), plain("Write a prompt instead", style)]);
            return left;
        };
        let is_marked = self.marked.contains(&issue.id);
        left.push_span(if is_marked {
            plain("● ", look.theme.accent)
        } else {
            look.muted("○ ")
        });
        left.extend(spread(look.muted(&issue.id), "", id_width));
        let (style, right) = match &issue.session {
            Some(_) => (look.theme.muted, look.muted("has a session")),
            None => (style, plain(issue.labels.join(" "), look.theme.label)),
        };
        left.push_span(plain(format!(" {}", issue.title), style));
        spread(left, lines::cut(right.into(), width / 3), width)
    }
}
