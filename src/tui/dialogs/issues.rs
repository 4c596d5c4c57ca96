//! The list of open issues, with search, marks and a preview. Its last row leads to a free prompt.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Padding};
use unicode_width::UnicodeWidthStr;

use crate::glyph::{self, ELLIPSIS, FILLED, HOLLOW, PROMPT};
use crate::protocol::client;
use crate::protocol::daemon::{Cached, GetIssueBody, IssueList, OpenIssue};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::field::Field;
use crate::tui::jobs::{Jobs, Task};
use crate::tui::lines::{self, plain, spread, wrap};
use crate::tui::scroll::{Cursor, Motion};
use crate::tui::ui::Ui;

const SIDE_BY_SIDE_FROM: u16 = 100;
const LONGEST_ID: usize = 16;

pub struct IssuePicker {
    pub query: Field,
    pub list: Option<IssueList>,
    pub marked: Vec<String>,
    /// What a search looks at, for each issue.
    words: Vec<String>,
    id_width: usize,
    found: Vec<usize>,
    cursor: Cursor,
    /// The id and body of the issue that was previewed last. The list comes without bodies.
    body: Option<(String, String)>,
    /// The id whose body was last asked for since the list came.
    asked: Option<String>,
    fetching: Option<Task<(String, String)>>,
}

impl IssuePicker {
    pub fn new() -> Self {
        let query = Field::line("", "Search issues");
        Self {
            query,
            list: None,
            marked: Vec::new(),
            words: Vec::new(),
            id_width: 0,
            found: Vec::new(),
            cursor: Cursor::default(),
            body: None,
            asked: None,
            fetching: None,
        }
    }

    /// The cursor and the marks stay with their issues, and the cursor on its row of the screen.
    pub fn load(&mut self, mut list: IssueList) {
        let current = self.current().map(|issue| issue.id.clone());
        let was_on_prompt = current.is_none() && !self.found.is_empty();
        let (cursor, row) = (self.cursor.at, self.cursor.at.saturating_sub(self.cursor.top));
        list.issues.sort_by_key(|issue| issue.session.is_some() || issue.claimed_by.is_some());
        self.marked.retain(|id| list.issues.iter().any(|issue| issue.id == *id));
        let words = |it: &OpenIssue| format!("#{} {} {}", it.id, it.title, it.labels.join(" "));
        self.words = list.issues.iter().map(words).collect();
        self.id_width =
            list.issues.iter().map(|it| it.id.width()).max().unwrap_or(0).min(LONGEST_ID);
        (self.list, self.asked) = (Some(list), None);
        self.search();
        self.cursor.at = match current.and_then(|id| self.place_of(&id)) {
            Some(place) => place,
            None if was_on_prompt => self.found.len(),
            None => cursor.min(self.found.len().saturating_sub(1)),
        };
        // At the top of the list, new issues come into view.
        if self.cursor.top > 0 {
            self.cursor.top = self.cursor.at.saturating_sub(row);
        }
    }

    /// Fetches one body at a time, so that holding a key down skips the issues that it passes.
    pub fn fetch_body(&mut self, jobs: &Jobs) {
        if let Some(task) = &self.fetching {
            let Some(body) = task.take() else { return };
            (self.body, self.fetching) = (Some(body), None);
        }
        let current = self.current().map(|issue| issue.id.clone());
        let Some(id) = current.filter(|id| self.asked.as_ref() != Some(id)) else { return };
        self.asked = Some(id.clone());
        self.fetching = Some(jobs.spawn(move |jobs| {
            let body = client::ask(&jobs.project, GetIssueBody { id: id.clone() });
            (id, body.unwrap_or_else(|error| format!("Cannot read the issue: {error:#}")))
        }));
    }

    fn issues(&self) -> &[OpenIssue] {
        self.list.as_ref().map_or(&[], |list| &list.issues)
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.found.iter().position(|&found| self.issues()[found].id.eq_ignore_ascii_case(id))
    }

    fn search(&mut self) {
        (self.found, self.cursor.at) = (self.query.rank(&self.words), 0);
        // `42` means issue 42 before 420.
        if let Some(exact) = self.place_of(self.query.text().trim().trim_start_matches('#')) {
            self.found[..=exact].rotate_right(1);
        }
    }

    /// How many issues match, and how fresh they are.
    pub fn summary(&self, ui: &Ui) -> Vec<Span<'static>> {
        let count = match (self.found.len(), self.issues().len()) {
            (_, 0) => None,
            (found, all) if found == all => Some(text::count(all, "issue")),
            (found, all) => Some(format!("{found} of {all}")),
        };
        let age = self.list.as_ref().and_then(|list| match list.cached.as_ref()? {
            Cached { because: None, .. } => Some(ui.muted(format!("refreshing{ELLIPSIS}"))),
            Cached { read_at, .. } => {
                let age = Some(ui.age(*read_at)).filter(|age| age != "now");
                let age = age.map(|age| format!(", from {age} ago")).unwrap_or_default();
                Some(plain(format!("old list{age}"), ui.theme.attention))
            }
        });
        count.map(|count| ui.muted(count)).into_iter().chain(age).collect()
    }

    /// `None` on the row that leads to a prompt.
    pub fn current(&self) -> Option<&OpenIssue> {
        self.issues().get(*self.found.get(self.cursor.at)?)
    }

    pub fn input(&mut self, event: Event) {
        let before = self.query.text();
        self.query.input(event);
        if self.query.text() != before {
            self.search();
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.cursor.go(motion, self.found.len() + 1);
    }

    pub fn pick(&mut self, row: usize) {
        self.cursor.pick(row, self.found.len() + 1);
    }

    pub fn mark(&mut self) {
        let Some(id) = self.current().map(|issue| issue.id.clone()) else { return };
        match self.marked.iter().position(|marked| *marked == id) {
            Some(at) => drop(self.marked.remove(at)),
            None => self.marked.push(id),
        }
        self.cursor.go(Motion::Down, self.found.len());
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let area = self.query.draw_after(PROMPT.text(), frame, area, ui);
        let rule = Block::new().border_set(glyph::borders()).border_style(ui.theme.border);
        let (layout, rule) = if area.width >= SIDE_BY_SIDE_FROM {
            let rule = rule.borders(Borders::LEFT).padding(Padding::left(1));
            (Layout::horizontal([Fill(1), Fill(1)]).spacing(1), rule)
        } else {
            let rows = (self.issues().len() + 1).min(usize::from(area.height) * 3 / 5);
            (Layout::vertical([Length(rows as u16), Fill(1)]), rule.borders(Borders::TOP))
        };
        let [list, preview] = area.layout(&layout);
        let Some(loaded) = &self.list else {
            return lines::draw(
                frame,
                area,
                [ui.muted(format!("  Reading issues{ELLIPSIS}")).into()],
            );
        };
        let shown = self.cursor.show(list, self.found.len() + 1, 1, ui);
        lines::draw(frame, list, shown.map(|at| self.row(at, list.width.into(), ui)));
        let again = if self.current().is_some() { Action::Mark } else { Action::Switch };
        ui.targets.on_second_click(self.cursor.at, again);

        let inside = rule.inner(preview);
        frame.render_widget(rule, preview);
        let (width, height) = (usize::from(inside.width), usize::from(inside.height));
        let why_old = loaded.cached.iter().filter_map(|cached| cached.because.as_ref());
        let troubles = why_old.chain(&loaded.problems).flat_map(|it| wrap(it, width, ui.theme.bad));
        let mut rows: Vec<_> = troubles.take(height / 2).collect();
        if let Some(issue) = self.current() {
            let body = self.body.as_ref().filter(|(id, _)| *id == issue.id);
            rows.extend(describe(issue, body.map_or("", |(_, body)| body), width, height, ui));
        }
        lines::draw(frame, inside, lines::first_rows(rows, height));
    }

    fn row(&self, at: usize, width: usize, ui: &Ui) -> Line<'static> {
        let mut left = Line::from(ui.cursor(at == self.cursor.at));
        let style = if at == self.cursor.at { ui.theme.selected } else { Style::new() };
        let Some(issue) = self.found.get(at).map(|found| &self.issues()[*found]) else {
            left.extend([plain("+ ", ui.theme.accent), plain("Write a prompt instead", style)]);
            return left;
        };
        let is_marked = self.marked.contains(&issue.id);
        left.push_span(if is_marked {
            plain(format!("{FILLED} "), ui.theme.accent)
        } else {
            ui.muted(format!("{HOLLOW} "))
        });
        left.extend(spread(ui.muted(&issue.id), "", self.id_width));
        let (style, right) = match issue.holder() {
            Some(holder) => (ui.theme.muted, ui.muted(holder)),
            None => (style, plain(issue.labels.join(" "), ui.theme.label)),
        };
        left.push_span(plain(format!(" {}", issue.title), style));
        spread(left, lines::cut(right.into(), width * 2 / 5), width)
    }
}

/// The preview: a little more than `height` rows at most, however long the issue is.
fn describe(
    issue: &OpenIssue,
    body: &str,
    width: usize,
    height: usize,
    ui: &Ui,
) -> Vec<Line<'static>> {
    const WIDEST_CHARACTER: usize = 4;
    let mut rows = wrap(&issue.title, width, ui.theme.strong);
    let labels = (!issue.labels.is_empty()).then(|| plain(issue.labels.join(", "), ui.theme.label));
    let author = issue.author.as_ref().map(|author| ui.muted(format!("by {author}")));
    let facts: Vec<_> =
        [labels, author, issue.holder().map(|it| ui.muted(it))].into_iter().flatten().collect();
    if !facts.is_empty() {
        rows.push(ui.dotted(facts));
    }
    let body = lines::without_title(body, &issue.title);
    let shown = body.floor_char_boundary((width + 1) * (height + 1) * WIDEST_CHARACTER);
    rows.push(Line::default());
    rows.extend(body[..shown].lines().take(height).flat_map(|line| match line {
        "" => vec![Line::default()],
        line => wrap(line, width, Style::new()),
    }));
    rows
}
