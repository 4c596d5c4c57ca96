//! Where and when a new session starts: on another's work, after others have landed, or from a branch.

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::{FILLED, HOLLOW, PROMPT};
use crate::protocol::overview::Overview;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::field::Field;
use crate::tui::lines::{self, plain, spread};
use crate::tui::scroll::Cursor;
use crate::tui::ui::Ui;

/// Each is the option of `spinney new` with that name.
#[derive(Clone, Copy, PartialEq)]
pub enum StartOption {
    On,
    After,
    Base,
}

impl StartOption {
    fn word(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::After => "after",
            Self::Base => "base",
        }
    }
}

#[derive(Clone, PartialEq)]
struct Choice {
    way: StartOption,
    /// The name of a session or a branch.
    name: String,
    remark: String,
}

impl Choice {
    /// A session has one place to start from, and does not wait for the work that it starts on.
    fn excludes(&self, other: &Self) -> bool {
        match (self.way, other.way) {
            (StartOption::On | StartOption::Base, StartOption::On | StartOption::Base) => true,
            (StartOption::On, StartOption::After) | (StartOption::After, StartOption::On) => {
                self.name == other.name
            }
            _ => false,
        }
    }

    fn meaning(&self) -> String {
        let name = &self.name;
        match self.way {
            StartOption::On => format!("Start now on the work of {name}, and land after it"),
            StartOption::After => format!("Start only when {name} has landed"),
            StartOption::Base => format!("Start from {name}, and land on it"),
        }
    }
}

pub struct StartPicker {
    query: Field,
    choices: Vec<Choice>,
    chosen: Vec<Choice>,
    found: Vec<usize>,
    cursor: Cursor,
    /// What was marked or unmarked last, which confirming leaves as it is.
    last_marked: Option<Choice>,
}

impl StartPicker {
    pub fn new() -> Self {
        Self {
            query: Field::line("", "Search sessions and branches"),
            choices: Vec::new(),
            chosen: Vec::new(),
            found: Vec::new(),
            cursor: Cursor::default(),
            last_marked: None,
        }
    }

    /// Begins a new search among today's sessions. What is chosen stays.
    pub fn open(&mut self, overview: &Overview, branches: &[String]) {
        *self = Self { chosen: std::mem::take(&mut self.chosen), ..Self::new() };
        self.load(overview, branches);
    }

    pub fn load(&mut self, overview: &Overview, branches: &[String]) {
        let sessions = || overview.sessions.iter().filter(|it| !it.state.is_finished());
        let of_sessions = [StartOption::On, StartOption::After].into_iter().flat_map(|way| {
            sessions().map(move |it| Choice {
                way,
                name: it.name.to_string(),
                remark: it.title.clone(),
            })
        });
        let is_default = |name: &String| overview.base.as_ref() == Some(name);
        let is_base =
            |name: &&String| !is_default(name) && sessions().all(|it| it.branch != **name);
        let bases = overview.base.iter().chain(branches.iter().filter(is_base)).map(|name| {
            let remark = if is_default(name) { "default" } else { "" };
            Choice { way: StartOption::Base, name: name.clone(), remark: remark.into() }
        });
        self.choices = of_sessions.chain(bases).collect();
        // A choice that no longer exists stays listed, so that it can be unmarked.
        let gone: Vec<_> =
            self.chosen.iter().filter(|it| !self.choices.contains(it)).cloned().collect();
        self.choices.extend(gone);
        self.search();
    }

    fn search(&mut self) {
        // `on ` would also find every name with those letters.
        let query = self.query.text();
        let first_word = query.trim_start().split_once(' ').map(|(word, _)| word);
        let way = [StartOption::On, StartOption::After, StartOption::Base]
            .into_iter()
            .find(|it| first_word == Some(it.word()));
        let words = |it: &Choice| format!("{} {} {}", it.way.word(), it.name, it.remark);
        self.found = self.query.rank(self.choices.iter().map(words));
        self.found.retain(|at| way.is_none_or(|way| self.choices[*at].way == way));
        self.cursor.pick(self.cursor.at, self.found.len());
    }

    pub fn chosen(&self, way: StartOption) -> impl Iterator<Item = String> {
        self.chosen.iter().filter(move |it| it.way == way).map(|it| it.name.clone())
    }

    fn current(&self) -> Option<&Choice> {
        self.choices.get(*self.found.get(self.cursor.at)?)
    }

    fn mark(&mut self) {
        let Some(choice) = self.current().cloned() else { return };
        if self.chosen.contains(&choice) {
            self.chosen.retain(|it| *it != choice);
        } else {
            self.chosen.retain(|it| !it.excludes(&choice));
            self.chosen.push(choice.clone());
        }
        self.last_marked = Some(choice);
    }

    /// Returns whether the picker stays open.
    pub fn act(&mut self, action: Action) -> bool {
        match action {
            Action::Move(motion) => self.cursor.go(motion, self.found.len()),
            Action::Pick(row) => self.cursor.pick(row, self.found.len()),
            Action::Mark => self.mark(),
            Action::Confirm if self.current().is_none() => return true,
            Action::Confirm if self.current() != self.last_marked.as_ref() => self.mark(),
            _ => {}
        }
        !matches!(action, Action::Confirm | Action::Close)
    }

    pub fn input(&mut self, event: Event) {
        let before = self.query.text();
        self.query.input(event);
        if self.query.text() != before {
            self.cursor.at = 0;
            self.search();
        }
    }

    /// The choices in words, such as `on login, after search`.
    fn summary(&self, ui: &Ui) -> String {
        let place = match self.chosen(StartOption::On).next() {
            Some(session) => Some(format!("on {session}")),
            None => {
                let base = self.chosen(StartOption::Base).next().or(ui.model.overview.base.clone());
                base.map(|base| format!("from {base}"))
            }
        };
        let after: Vec<_> = self.chosen(StartOption::After).collect();
        let after = (!after.is_empty()).then(|| format!("after {}", text::listed(&after)));
        place.into_iter().chain(after).collect::<Vec<_>>().join(", ")
    }

    /// Says what is chosen, and how to change it, on the last row of `area`. Returns the rest.
    pub fn draw_summary(&self, frame: &mut Frame, area: Rect, ui: &Ui) -> Rect {
        let [rest, row] = area.layout(&Layout::vertical([Fill(1), Length(1)]));
        let style = if self.chosen.is_empty() { ui.theme.muted } else { ui.theme.accent };
        let summary = plain(format!("Starts {}", self.summary(ui)), style);
        let offer = ui.offer(Action::ChooseStart, "change");
        let summary =
            lines::cut(summary.into(), usize::from(row.width).saturating_sub(offer.width() + 2));
        lines::draw(
            frame,
            row,
            [summary.into_iter().chain([ui.text("  ")]).chain(offer).collect()],
        );
        ui.targets.add(row, Action::ChooseStart);
        rest
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let summary = plain(format!("starts {}", self.summary(ui)), ui.theme.accent);
        let title = ui.dotted([ui.strong("New session"), summary]);
        let inside = ui.dialog(frame, area, title, (76, (self.choices.len() + 3).clamp(10, 24)));
        let below = self.query.draw_after(PROMPT.text(), frame, inside, ui);
        let [list, last] = below.layout(&Layout::vertical([Fill(1), Length(1)]).spacing(1));
        let shown = self.cursor.show(list, self.found.len(), 1, ui);
        lines::draw(frame, list, shown.map(|at| self.row(at, list.width.into(), ui)));
        ui.targets.on_second_click(self.cursor.at, Action::Mark);
        ui.dialog_scrollbar(frame, list, self.cursor.top, self.found.len());
        let meaning = self.current().map_or("No session or branch matches".into(), Choice::meaning);
        lines::draw(frame, last, [ui.muted(meaning).into()]);
    }

    fn row(&self, at: usize, width: usize, ui: &Ui) -> Line<'static> {
        let (choice, is_here) = (&self.choices[self.found[at]], at == self.cursor.at);
        let mark = match self.chosen.contains(choice) {
            true => plain(format!("{FILLED} "), ui.theme.accent),
            false => ui.muted(format!("{HOLLOW} ")),
        };
        let way = plain(format!("{:6}", choice.way.word()), ui.theme.label);
        let name = plain(&choice.name, if is_here { ui.theme.selected } else { Style::new() });
        let remark = lines::cut(ui.muted(&choice.remark).into(), width * 2 / 5);
        spread(vec![ui.cursor(is_here), mark, way, name], remark, width)
    }
}
