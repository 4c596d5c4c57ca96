//! The summary above the diff: the task, gate results, warnings and the commit message.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::glyph::{ELLIPSIS, PENCIL};
use crate::protocol::daemon::Review;
use crate::session::view::{GateStatus, GateView, SessionView};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::keymap::key_for;
use crate::tui::lines::{self, first_rows, plain, spread, wrap};
use crate::tui::ui::Ui;
use crate::tui::{gates, pulls};

const SUMMARY: &str = "The agent says";
const LATER: &str = "Then";
const PLAN: &str = "The plan";
const MESSAGE: &str = "Commit message";
const LABEL_COLUMNS: usize = 16;
const SUMMARY_ROWS: usize = 2;

/// The rows that the summary may take of the first screen.
#[derive(Clone, Copy)]
pub struct Room {
    /// Prose is shortened to fit these.
    pub usual: usize,
    /// Gates and warnings may take this many.
    pub most: usize,
}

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
    /// Unfolded, they are followed by `listed` rows of files.
    pub fn rows(
        &mut self,
        review: &Review,
        session: &SessionView,
        (width, room, listed): (usize, Room, usize),
        ui: &Ui,
    ) -> Vec<Line<'static>> {
        if self.task.0 != width {
            let body = lines::without_title(&review.task, &session.title);
            self.task = (width, wrap(body, width, Style::new()));
        }
        let whole = self.whole(review, session, width, ui);
        if !self.was_switched {
            // A plan is never folded, since it has no diff to make room for.
            self.is_folded = whole.len() + listed > room.usual && !session.is_planning();
        }
        if self.is_folded { folded(review, session, (width, room), ui) } else { whole }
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
            let run = session.gates.get(at).and_then(|gate| command(gate, ui));
            rows.extend(run.map(|run| Line::from(vec![ui.text("  "), run])));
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
        let plan = session.plan.as_ref().map_or("", |plan| &plan.text);
        let said = session.summaries_of_change().iter().filter(|summary| *summary != plan);
        for (at, summary) in said.enumerate() {
            section(ui.strong(if at == 0 { SUMMARY } else { LATER }).into(), prose(summary));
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

/// The folded summary. Prose gives way first, then the gates that passed, and last the warnings,
/// of which it then says how many are hidden.
fn folded(
    review: &Review,
    session: &SessionView,
    (width, room): (usize, Room),
    ui: &Ui,
) -> Vec<Line<'static>> {
    let key = key_for(Action::Fold);
    let title = spread(ui.strong(&session.title), ui.muted(format!("{key} unfolds")), width);
    let mut checks = gate_rows(session, ui);
    let mut alerts = pulls::lines(session, ui, width);
    alerts.extend(warnings(session, ui, width));
    alerts.extend(criteria(session, ui));
    let mut texts = text_rows(review, session, width, ui);
    let spare = room.usual.saturating_sub(1 + checks.len() + alerts.len() + texts.len());
    let said = summary_rows(session, (width, spare), ui);

    let left = room.most.saturating_sub(1 + said.len());
    if checks.len() + alerts.len() + texts.len() > left {
        checks = without_passed(checks, session, ui);
    }
    checks.append(&mut alerts);
    texts.drain(..(checks.len() + texts.len()).saturating_sub(left).min(texts.len()));
    if checks.len() > left.max(2) {
        let hidden = checks.split_off(left.max(2) - 1).len();
        let more = format!("! {hidden} more lines of gates and warnings; {key} shows them");
        checks.push(plain(more, ui.theme.attention).into());
    }
    [vec![title], checks, said, texts].concat()
}

fn gate_rows(session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    // With no width to spare, the durations give way to the commands.
    let mut rows = gates::lines(session, ui, 0);
    for (row, gate) in rows.iter_mut().zip(&session.gates) {
        row.extend(command(gate, ui).into_iter().flat_map(|run| [ui.text("  "), run]));
    }
    rows
}

/// The [`gate_rows`], with one row for all gates that passed.
fn without_passed(rows: Vec<Line<'static>>, session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    let has_passed = |gate: &GateView| gate.status == GateStatus::Passed;
    let passed: Vec<_> =
        session.gates.iter().filter(|it| has_passed(it)).map(|it| &*it.name).collect();
    if passed.len() < 2 {
        return rows;
    }
    let tally = format!("{} {} gates passed", GateStatus::Passed.glyph(), passed.len());
    let tally = ui.dotted([plain(tally, ui.theme.good), ui.muted(passed.join(", "))]);
    let is_other = |at: usize| !session.gates.get(at).is_some_and(has_passed);
    let others = rows.into_iter().enumerate().filter(|(at, _)| is_other(*at));
    [tally].into_iter().chain(others.map(|(_, row)| row)).collect()
}

/// How many of the reviewers' criteria are met, and each that is not.
fn criteria(session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    let current = session.gates.iter().filter(|gate| gate.status != GateStatus::Stale);
    let (met, open): (Vec<_>, Vec<_>) =
        current.flat_map(|gate| &gate.criteria).partition(|it| it.status() == GateStatus::Passed);
    let verdict = |status: GateStatus, text: &str| {
        Line::from(plain(format!("{} {text}", status.glyph()), ui.theme.of_gate(status)))
    };
    let tally = format!("{} of {} criteria met", met.len(), met.len() + open.len());
    let tally = met.first().map(|_| verdict(GateStatus::Passed, &tally));
    tally
        .into_iter()
        .chain(open.iter().map(|it| verdict(it.status(), &text::one_line(&it.text))))
        .collect()
}

/// The first summary, which describes the change, and the start of the latest ones. They take
/// `spare` rows, or the few that they cannot do without.
fn summary_rows(
    session: &SessionView,
    (width, spare): (usize, usize),
    ui: &Ui,
) -> Vec<Line<'static>> {
    let Some((first, later)) = session.summaries_of_change().split_first() else {
        return Vec::new();
    };
    let most = spare.saturating_sub(later.len()).max(SUMMARY_ROWS);
    let mut rows = excerpt(SUMMARY, first, (width, most), ui);
    let left_out = later.len().saturating_sub(spare.saturating_sub(rows.len()).max(1));
    for (at, summary) in later.iter().enumerate().skip(left_out) {
        let is_after_gap = at == left_out && at > 0;
        let heading = if is_after_gap { format!("{} turns later", at + 1) } else { LATER.into() };
        rows.extend(excerpt(&heading, summary, (width, 1), ui));
    }
    rows
}

/// One row for the task, the plan and each text that an approval posts.
fn text_rows(review: &Review, session: &SessionView, width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let task = lines::without_title(&review.task, &session.title);
    let mut rows = excerpt(&task_heading(session), task, (width, 1), ui);
    rows.extend(excerpt(PLAN, session.plan.as_ref().map_or("", |it| &it.text), (width, 1), ui));
    let first_line = |heading: &str, text: &str| {
        let mut row = spread(ui.strong(heading), "", LABEL_COLUMNS);
        let mut lines = text.trim().lines();
        row.push_span(ui.text(lines.next().unwrap_or_default()));
        row.extend(lines.next().map(|_| ui.text(format!(" {ELLIPSIS}"))));
        row
    };
    let further = session.further_texts().map(|(kind, text)| first_line(kind.heading(), text));
    rows.extend(further.map(|row| lines::cut(row, width)));
    rows.push(spread(first_line(MESSAGE, ui.model.commit_message(review)), edits(ui), width));
    rows
}

/// The start of `body` in `most` rows beside its heading.
fn excerpt(
    heading: &str,
    body: &str,
    (width, most): (usize, usize),
    ui: &Ui,
) -> Vec<Line<'static>> {
    let room = width.saturating_sub(LABEL_COLUMNS);
    // No more is laid out than could show, however long the text is.
    let start = body.split_whitespace().take(room * most).collect::<Vec<_>>().join(" ");
    let body = first_rows(wrap(&start, room.saturating_sub(2), Style::new()), most);
    lines::labelled(ui.strong(heading), LABEL_COLUMNS, body).collect()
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
