//! A session's changes of state, the newest first.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::ELLIPSIS;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{GetEvents, Target, TimelineEntry};
use crate::session::view::{Reason, State};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::jobs::Task;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain, spread, wrap};
use crate::tui::scope::Scope;
use crate::tui::scroll::Page;
use crate::tui::ui::{Ui, dialog_width};

const WIDTH: u16 = 90;
const TIME_COLUMNS: usize = 17;

/// Each entry with its local time.
type Entries = Vec<(String, TimelineEntry)>;

#[derive(Default)]
pub struct Timeline {
    id: u64,
    /// Where the session stood when the entries were last asked for.
    asked_at: Option<(State, Option<Reason>, Timestamp)>,
    loading: Option<Task<Result<Entries>>>,
    entries: Option<Result<Entries>>,
    page: Page,
}

impl Timeline {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }
}

fn load(project: &Project, id: u64) -> Result<Entries> {
    let zone = TimeZone::system();
    let local =
        |time: Timestamp| time.to_zoned_datetime(zone.clone()).strftime("%b %d %T").to_string();
    let mut entries = Vec::new();
    for batch in client::open(project, GetEvents { session: Some(Target::Id(id)), follow: false })?
    {
        entries.extend(batch?.into_iter().map(|entry| (local(entry.time), entry)));
    }
    Ok(entries)
}

fn rows(entries: &Entries, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let (mut rows, mut ended) = (Vec::new(), None::<Timestamp>);
    for (time, entry) in entries.iter().rev() {
        let lasted = match ended.replace(entry.time) {
            Some(end) => {
                let lasted = Duration::try_from(end.duration_since(entry.time));
                text::duration(lasted.unwrap_or_default())
            }
            None => ui.stopwatch(entry.time),
        };
        // A past state is never green, since it says nothing about the files as they are now.
        let style =
            if entry.state == State::NeedsYou { ui.theme.attention } else { ui.theme.strong };
        let reason = entry.reason.map(|reason| ui.text(reason.word()));
        let mut line = ui.dotted([plain(entry.state.word(), style)].into_iter().chain(reason));
        line.spans.insert(0, ui.muted(format!("{time:TIME_COLUMNS$}")));
        rows.push(spread(line, ui.muted(lasted), width));
        let detail = entry.detail.as_deref().unwrap_or_default();
        let detail = wrap(detail, width.saturating_sub(TIME_COLUMNS), Style::new());
        rows.extend(lines::labelled("".into(), TIME_COLUMNS, detail));
    }
    rows
}

impl Layer for Timeline {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Moving, Scope::Reading]
    }

    fn subject(&self) -> Option<u64> {
        Some(self.id)
    }

    fn act(&mut self, action: Action, _: &mut Context) -> Option<Flow> {
        let Action::Move(motion) = action else { return None };
        self.page.go(motion);
        Some(Flow::Stay)
    }

    fn refresh(&mut self, cx: &mut Context) {
        if let Some(entries) = self.loading.as_ref().and_then(Task::take) {
            (self.entries, self.loading) = (Some(entries), None);
        }
        let id = self.id;
        let now = cx.model.session(id).map(|it| (it.state, it.reason, it.since));
        if self.loading.is_none() && self.asked_at != now {
            self.asked_at = now;
            self.loading = Some(cx.jobs.spawn(move |jobs| load(&jobs.project, id)));
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let width = dialog_width(area, WIDTH);
        let rows = match &self.entries {
            Some(Ok(entries)) => rows(entries, ui, width),
            Some(Err(error)) => wrap(&format!("{error:#}"), width, ui.theme.bad),
            None => vec![ui.muted(format!("Reading the timeline{ELLIPSIS}")).into()],
        };
        let name = ui.model.session(self.id).map(|session| ui.text(session.name.as_str()));
        let title = [ui.strong("Timeline")].into_iter().chain(name).collect();
        self.page.draw(frame, area, title, (WIDTH, 0), rows, ui);
    }
}
