//! What landed, failed and waited in all open repositories.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::{DOT, ELLIPSIS};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::history::GetDigest;
use crate::session::digest::{Digest, Item, Outcome, Total, local_time};
use crate::tui::actions::Action;
use crate::tui::jobs::Task;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain, wrap};
use crate::tui::scope::Scope;
use crate::tui::scroll::Page;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 100;
const TIME_COLUMNS: usize = 14;
const PERIODS: [&str; 3] = [Digest::USUAL_PERIOD, "24h", "7d"];

pub struct DigestDialog {
    /// Each with its name and its start. The first is on view.
    periods: Vec<(String, Timestamp)>,
    loading: Task<Loaded>,
    loaded: Option<Loaded>,
    page: Page,
}

struct Loaded {
    summary: Vec<String>,
    /// Why a repository is missing.
    errors: Vec<String>,
    /// Each with its local time, and its name as shown.
    items: Vec<(String, String, Item)>,
}

impl DigestDialog {
    /// It opens on the user's absence, if there was one.
    pub fn new(cx: &Context, left_at: Option<Timestamp>) -> Self {
        let absence = left_at.map(|time| ("since you left".to_owned(), time));
        let fixed = PERIODS.iter().filter_map(|name| {
            Some((format!("last {name}"), Digest::start_of(humantime::parse_duration(name).ok()?)))
        });
        let periods: Vec<_> = absence.into_iter().chain(fixed).collect();
        let loading = start_loading(cx, periods[0].1);
        Self { periods, loading, loaded: None, page: Page::default() }
    }
}

fn start_loading(cx: &Context, since: Timestamp) -> Task<Loaded> {
    let all =
        cx.repositories().map(|(model, jobs)| (model.repository.clone(), jobs.project.clone()));
    let all: Vec<_> = all.collect();
    cx.jobs.spawn(move |_| load(&all, since))
}

fn load(repositories: &[(String, Project)], since: Timestamp) -> Loaded {
    let ask = |project: &Project| -> Result<Digest> {
        client::ask_if_running(project, GetDigest { since })?.context("spinney does not run there")
    };
    let (zone, mut errors, mut items) = (TimeZone::system(), Vec::new(), Vec::new());
    for (repository, project) in repositories {
        let prefix = if repositories.len() > 1 { format!("{repository}/") } else { String::new() };
        match ask(project) {
            Ok(digest) => items.extend(digest.sessions.into_iter().map(|item| {
                (local_time(item.since, &zone), format!("{prefix}{}", item.name), item)
            })),
            Err(error) => errors.push(format!("{repository} is left out: {error:#}")),
        }
    }
    items.sort_by_key(|(.., item)| item.order());
    let summary = match errors.len() < repositories.len() {
        true => Total::of(items.iter().map(|(.., item)| item)).summary(since, &zone),
        false => Vec::new(),
    };
    Loaded { summary, errors, items }
}

fn rows(Loaded { summary, errors, items }: &Loaded, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let mut rows = wrap(&summary.join("\n"), width, Style::new());
    rows.extend(wrap(&errors.join("\n"), width, ui.theme.bad));
    let room = width.saturating_sub(TIME_COLUMNS);
    for group in items.chunk_by(|a, b| a.2.outcome == b.2.outcome) {
        let outcome = group[0].2.outcome;
        let style = match outcome {
            Outcome::Landed => ui.theme.good,
            Outcome::Failed => ui.theme.bad,
            Outcome::Waiting => ui.theme.attention,
            Outcome::Answered | Outcome::Discarded | Outcome::Unfinished => ui.theme.strong,
        };
        rows.extend([Line::default(), plain(outcome.heading(), style).into()]);
        for (time, name, item) in group {
            let mut about =
                vec![Line::from(vec![ui.strong(name), ui.text("  "), ui.text(&item.title)])];
            about.extend(wrap(&item.status().unwrap_or_default(), room, style));
            about.extend(wrap(&item.facts().join(&format!(" {DOT} ")), room, ui.theme.muted));
            rows.extend(lines::labelled(ui.muted(time), TIME_COLUMNS, about));
        }
    }
    rows
}

impl Layer for DigestDialog {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Digest, Scope::Moving, Scope::Reading]
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => self.page.go(motion),
            Action::Next => {
                self.periods.rotate_left(1);
                self.loading = start_loading(cx, self.periods[0].1);
                (self.loaded, self.page) = (None, Page::default());
            }
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn refresh(&mut self, _: &mut Context) {
        self.loaded = self.loading.take().or(self.loaded.take());
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let rows = match &self.loaded {
            Some(loaded) => rows(loaded, ui, dialog_width(area, WIDTH)),
            None => vec![ui.muted(format!("Reading what happened{ELLIPSIS}")).into()],
        };
        let title = vec![ui.strong("Digest"), ui.text(&self.periods[0].0)];
        self.page.draw(frame, area, title, (WIDTH, 0), rows, ui);
    }
}
