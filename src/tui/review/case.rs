//! The case for approval, which stands above the diff.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::glyph::{ELLIPSIS, PENCIL};
use crate::protocol::daemon::Review;
use crate::session::view::{GateStatus, GateView, SessionView};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::keymap::key_for;
use crate::tui::lines::{self, first_rows, keep_end, plain, spread, wrap};
use crate::tui::look::Look;
use crate::tui::{gates, pulls};

const SUMMARY: &str = "The agent says";
const PLAN: &str = "The plan";
const MESSAGE: &str = "Commit message";
const LABEL_COLUMNS: usize = 16;
const SUMMARY_ROWS: usize = 2;

#[derive(Default)]
pub struct Case {
    /// The task, wrapped to this width.
    task: (usize, Vec<Line<'static>>),
    /// Whether it was folded when it was last drawn.
    pub is_folded: bool,
    /// From then on, the room no longer decides.
    was_switched: bool,
}

impl Case {
    pub fn switch(&mut self) {
        (self.is_folded, self.was_switched) = (!self.is_folded, true);
    }

    /// Folded if the whole takes more than `room` rows, unless the user has chosen.
    pub fn rows(
        &mut self,
        review: &Review,
        session: &SessionView,
        (width, room): (usize, usize),
        look: &Look,
    ) -> Vec<Line<'static>> {
        if self.task.0 != width {
            let body = lines::without_title(&review.task, &session.title);
            self.task = (width, wrap(body, width, Style::new()));
        }
        let whole = self.whole(review, session, width, look);
        if !self.was_switched {
            // A plan is all that there is to read.
            self.is_folded = whole.len() > room && !session.is_planning();
        }
        if self.is_folded { folded(review, session, width, look) } else { whole }
    }

    fn whole(
        &self,
        review: &Review,
        session: &SessionView,
        width: usize,
        look: &Look,
    ) -> Vec<Line<'static>> {
        let mut rows = wrap(&session.title, width, look.theme.strong);
        let checks = gates::lines(session, look, width).into_iter();
        for (at, line) in checks.filter(|_| !session.is_planning()).enumerate() {
            rows.push(line);
            rows.extend(session.gates.get(at).into_iter().flat_map(|it| evidence(it, width, look)));
        }
        rows.extend(pulls::lines(session, look, width));
        rows.extend(warnings(session, look, width));
        rows.extend(gates::criteria_and_artifacts(session, look, width));
        let mut section = |heading: Line<'static>, body: Vec<Line<'static>>| {
            if !body.is_empty() {
                rows.extend([Line::default(), heading].into_iter().chain(body));
            }
        };
        let prose = |text: &str| wrap(text.trim(), width, Style::new());
        let summary = session.summary.as_deref().unwrap_or_default();
        let plan = session.plan.as_ref().map_or("", |plan| &plan.text);
        if summary != plan {
            section(look.strong(SUMMARY).into(), prose(summary));
        }
        section(look.strong(PLAN).into(), prose(plan));
        section(look.strong(task_heading(session)).into(), self.task.1.clone());
        let further = session.further_texts().map(|(kind, text)| (kind.heading(), text));
        let texts = [(MESSAGE, look.model.commit_message(review))].into_iter().chain(further);
        for (heading, text) in texts.filter(|_| !session.is_planning()) {
            section(look.dotted([look.strong(heading), edits(look)]), prose(text));
        }
        rows.push(Line::default());
        rows
    }
}

/// Cuts prose and evidence short, but leaves out nothing that speaks against approving.
fn folded(review: &Review, session: &SessionView, width: usize, look: &Look) -> Vec<Line<'static>> {
    let unfolds = look.muted(format!("{} unfolds", key_for(Action::Fold)));
    let mut rows = vec![spread(look.strong(&session.title), unfolds, width)];
    // With no width to spare, the durations give way to the commands.
    for (at, mut line) in gates::lines(session, look, 0).into_iter().enumerate() {
        let run = session.gates.get(at).and_then(|gate| command(gate, look));
        line.extend(run.into_iter().flat_map(|run| [look.text("  "), run]));
        rows.push(line);
    }
    rows.extend(pulls::lines(session, look, width));
    rows.extend(warnings(session, look, width));
    let current = session.gates.iter().filter(|gate| gate.status != GateStatus::Stale);
    let (met, open): (Vec<_>, Vec<_>) =
        current.flat_map(|gate| &gate.criteria).partition(|it| it.status() == GateStatus::Passed);
    let verdict = |status: GateStatus, text: &str| {
        Line::from(plain(format!("{} {text}", status.glyph()), look.theme.of_gate(status)))
    };
    let tally = format!("{} of {} criteria met", met.len(), met.len() + open.len());
    rows.extend(met.first().map(|_| verdict(GateStatus::Passed, &tally)));
    rows.extend(open.iter().map(|it| verdict(it.status(), &text::one_line(&it.text))));

    let room = width.saturating_sub(LABEL_COLUMNS);
    let label = |text: &str| spread(look.strong(text), "", LABEL_COLUMNS);
    let mut section = |heading: &str, body: &str, most: usize| {
        // No more is laid out than could show, however long the text is.
        let start = body.split_whitespace().take(room * most).collect::<Vec<_>>().join(" ");
        let body = first_rows(wrap(&start, room.saturating_sub(2), Style::new()), most);
        rows.extend(lines::labelled(look.strong(heading), LABEL_COLUMNS, body));
    };
    section(SUMMARY, session.summary.as_deref().unwrap_or_default(), SUMMARY_ROWS);
    section(&task_heading(session), lines::without_title(&review.task, &session.title), 1);
    section(PLAN, session.plan.as_ref().map_or("", |plan| &plan.text), 1);
    let first_line = |heading: &str, text: &str| {
        let (mut row, mut lines) = (label(heading), text.trim().lines());
        row.push_span(look.text(lines.next().unwrap_or_default()));
        row.extend(lines.next().map(|_| look.text(format!(" {ELLIPSIS}"))));
        row
    };
    let further = session.further_texts().map(|(kind, text)| first_line(kind.heading(), text));
    rows.extend(further.map(|row| lines::cut(row, width)));
    rows.push(spread(first_line(MESSAGE, look.model.commit_message(review)), edits(look), width));
    rows
}

fn warnings(session: &SessionView, look: &Look, width: usize) -> Vec<Line<'static>> {
    let mut rows = gates::findings(session, look);
    rows.extend(gates::early_changes(session).map(|it| plain(it, look.theme.attention).into()));
    rows.extend(gates::caveats(session, look, width));
    rows.extend(gates::flags(session, look));
    rows.extend(gates::conflicts(session, look));
    if let count @ 1.. = look.model.comments(session.id).len() {
        let waiting = format!("{PENCIL} {}", text::count(count, "unsent comment"));
        let (list, send) = (key_for(Action::Comments), key_for(Action::Reply));
        let keys = look.muted(format!("{list} lists, {send} sends"));
        rows.push(look.dotted([plain(waiting, look.theme.accent), keys]));
    }
    rows
}

fn task_heading(session: &SessionView) -> String {
    session.issue.as_ref().map_or("The task".into(), |id| format!("Issue {id}"))
}

fn edits(look: &Look) -> Span<'static> {
    look.muted(format!("{} edits", key_for(Action::EditMessage)))
}

fn command(gate: &GateView, look: &Look) -> Option<Span<'static>> {
    Some(look.muted(format!("$ {}", text::one_line(gate.command.as_ref()?))))
}

/// What a gate runs, and where its output is.
fn evidence(gate: &GateView, width: usize, look: &Look) -> Vec<Line<'static>> {
    let log = gate.log.iter().filter(|_| gate.status != GateStatus::Stale);
    let log = log.map(|log| keep_end(look.muted(log.to_string_lossy()), width.saturating_sub(2)));
    command(gate, look)
        .into_iter()
        .chain(log)
        .map(|span| Line::from(vec![look.text("  "), span]))
        .collect()
}
