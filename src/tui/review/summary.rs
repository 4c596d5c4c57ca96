//! The summary above the diff: the task, gate results, warnings and the commit message.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::glyph::{ELLIPSIS, PENCIL};
use crate::protocol::daemon::Review;
use crate::session::view::{GateStatus, GateView, SessionView};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::keymap::key_for;
use crate::tui::lines::{self, first_rows, keep_end, plain, spread, wrap};
use crate::tui::ui::Ui;
use crate::tui::{gates, pulls};

const SUMMARY: &str = "The agent says";
const PLAN: &str = "The plan";
const MESSAGE: &str = "Commit message";
const LABEL_COLUMNS: usize = 16;
const SUMMARY_ROWS: usize = 2;

#[derive(Default)]
pub struct Summary {
    /// The task, wrapped to this width.
    task: (usize, Vec<Line<'static>>),
    /// Whether it was folded when it was last drawn.
    pub is_folded: bool,
    /// The user has folded or unfolded it, so the available height no longer decides.
    was_switched: bool,
}

impl Summary {
    pub fn switch(&mut self) {
        (self.is_folded, self.was_switched) = (!self.is_folded, true);
    }

    /// The summary's rows, folded if they exceed `room` unless the user has chosen otherwise.
    pub fn rows(
        &mut self,
        review: &Review,
        session: &SessionView,
        (width, room): (usize, usize),
        ui: &Ui,
    ) -> Vec<Line<'static>> {
        if self.task.0 != width {
            let body = lines::without_title(&review.task, &session.title);
            self.task = (width, wrap(body, width, Style::new()));
        }
        let whole = self.whole(review, session, width, ui);
        if !self.was_switched {
            // A plan is never folded, since it has no diff to make room for.
            self.is_folded = whole.len() > room && !session.is_planning();
        }
        if self.is_folded { folded(review, session, width, ui) } else { whole }
    }

    fn whole(
        &self,
        review: &Review,
        session: &SessionView,
        width: usize,
        ui: &Ui,
    ) -> Vec<Line<'static>> {
        let mut rows = wrap(&session.title, width, ui.theme.strong);
        let checks = gates::lines(session, ui, width).into_iter();
        for (at, line) in checks.filter(|_| !session.is_planning()).enumerate() {
            rows.push(line);
            rows.extend(
                session.gates.get(at).into_iter().flat_map(|it| command_and_log(it, width, ui)),
            );
        }
        rows.extend(pulls::lines(session, ui, width));
        rows.extend(warnings(session, ui, width));
        rows.extend(gates::criteria_and_artifacts(session, ui, width));
        let mut section = |heading: Line<'static>, body: Vec<Line<'static>>| {
            if !body.is_empty() {
                rows.extend([Line::default(), heading].into_iter().chain(body));
            }
        };
        let prose = |text: &str| wrap(text.trim(), width, Style::new());
        let summary = session.summary.as_deref().unwrap_or_default();
        let plan = session.plan.as_ref().map_or("", |plan| &plan.text);
        if summary != plan {
            section(ui.strong(SUMMARY).into(), prose(summary));
        }
        section(ui.strong(PLAN).into(), prose(plan));
        section(ui.strong(task_heading(session)).into(), self.task.1.clone());
        let further = session.further_texts().map(|(kind, text)| (kind.heading(), text));
        let texts = [(MESSAGE, ui.model.commit_message(review))].into_iter().chain(further);
        for (heading, text) in texts.filter(|_| !session.is_planning()) {
            section(ui.dotted([ui.strong(heading), edits(ui)]), prose(text));
        }
        rows.push(Line::default());
        rows
    }
}

/// The folded summary. It shortens texts, but leaves out nothing that speaks against approving.
fn folded(review: &Review, session: &SessionView, width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let unfolds = ui.muted(format!("{} unfolds", key_for(Action::Fold)));
    let mut rows = vec![spread(ui.strong(&session.title), unfolds, width)];
    // With no width to spare, the durations give way to the commands.
    for (at, mut line) in gates::lines(session, ui, 0).into_iter().enumerate() {
        let run = session.gates.get(at).and_then(|gate| command(gate, ui));
        line.extend(run.into_iter().flat_map(|run| [ui.text("  "), run]));
        rows.push(line);
    }
    rows.extend(pulls::lines(session, ui, width));
    rows.extend(warnings(session, ui, width));
    let current = session.gates.iter().filter(|gate| gate.status != GateStatus::Stale);
    let (met, open): (Vec<_>, Vec<_>) =
        current.flat_map(|gate| &gate.criteria).partition(|it| it.status() == GateStatus::Passed);
    let verdict = |status: GateStatus, text: &str| {
        Line::from(plain(format!("{} {text}", status.glyph()), ui.theme.of_gate(status)))
    };
    let tally = format!("{} of {} criteria met", met.len(), met.len() + open.len());
    rows.extend(met.first().map(|_| verdict(GateStatus::Passed, &tally)));
    rows.extend(open.iter().map(|it| verdict(it.status(), &text::one_line(&it.text))));

    let room = width.saturating_sub(LABEL_COLUMNS);
    let label = |text: &str| spread(ui.strong(text), "", LABEL_COLUMNS);
    let mut section = |heading: &str, body: &str, most: usize| {
        // No more is laid out than could show, however long the text is.
        let start = body.split_whitespace().take(room * most).collect::<Vec<_>>().join(" ");
        let body = first_rows(wrap(&start, room.saturating_sub(2), Style::new()), most);
        rows.extend(lines::labelled(ui.strong(heading), LABEL_COLUMNS, body));
    };
    section(SUMMARY, session.summary.as_deref().unwrap_or_default(), SUMMARY_ROWS);
    section(&task_heading(session), lines::without_title(&review.task, &session.title), 1);
    section(PLAN, session.plan.as_ref().map_or("", |plan| &plan.text), 1);
    let first_line = |heading: &str, text: &str| {
        let (mut row, mut lines) = (label(heading), text.trim().lines());
        row.push_span(ui.text(lines.next().unwrap_or_default()));
        row.extend(lines.next().map(|_| ui.text(format!(" {ELLIPSIS}"))));
        row
    };
    let further = session.further_texts().map(|(kind, text)| first_line(kind.heading(), text));
    rows.extend(further.map(|row| lines::cut(row, width)));
    rows.push(spread(first_line(MESSAGE, ui.model.commit_message(review)), edits(ui), width));
    rows
}

fn warnings(session: &SessionView, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let mut rows = gates::findings(session, ui);
    rows.extend(gates::early_changes(session).map(|it| plain(it, ui.theme.attention).into()));
    rows.extend(gates::caveats(session, ui, width));
    rows.extend(gates::flags(session, ui));
    rows.extend(gates::conflicts(session, ui));
    if let count @ 1.. = ui.model.comments(session.id).len() {
        let waiting = format!("{PENCIL} {}", text::count(count, "unsent comment"));
        let (list, send) = (key_for(Action::Comments), key_for(Action::Reply));
        let keys = ui.muted(format!("{list} lists, {send} sends"));
        rows.push(ui.dotted([plain(waiting, ui.theme.accent), keys]));
    }
    rows
}

fn task_heading(session: &SessionView) -> String {
    session.issue.as_ref().map_or("The task".into(), |id| format!("Issue {id}"))
}

fn edits(ui: &Ui) -> Span<'static> {
    ui.muted(format!("{} edits", key_for(Action::EditMessage)))
}

fn command(gate: &GateView, ui: &Ui) -> Option<Span<'static>> {
    Some(ui.muted(format!("$ {}", text::one_line(gate.command.as_ref()?))))
}

/// What a gate runs, and where its output is.
fn command_and_log(gate: &GateView, width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let log = gate.log.iter().filter(|_| gate.status != GateStatus::Stale);
    let log = log.map(|log| keep_end(ui.muted(log.to_string_lossy()), width.saturating_sub(2)));
    command(gate, ui)
        .into_iter()
        .chain(log)
        .map(|span| Line::from(vec![ui.text("  "), span]))
        .collect()
}
