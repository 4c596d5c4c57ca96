//! A session's gates as lines of text.

use std::time::Duration;

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::lines::{labelled, plain, spread, wrap};
use super::ui::Ui;
use crate::glyph::{DOT, FLAG, HOLLOW};
use crate::session::view::{Cause, Flag, GateStatus, GateView, SessionView};
use crate::text;

const LONGEST_NAME: usize = 20;
/// On a wide screen, a gate's duration is drawn at most this far from the left.
const USUAL_WIDTH: usize = 76;
const TIME_COLUMNS: usize = 9;

pub fn glyph(gate: &GateView, ui: &Ui) -> Span<'static> {
    plain(format!("{} ", gate.status.glyph()), ui.theme.of_gate(gate.status))
}

/// One line for each gate, or one that says that there are none.
pub fn lines(session: &SessionView, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let names = session.gates.iter().map(|gate| gate.name.width());
    let name_width = names.max().unwrap_or(0).min(LONGEST_NAME);
    let line = |gate: &GateView| {
        let mut line = Line::from(glyph(gate, ui));
        line.extend(spread(ui.text(&gate.name), "", name_width));
        line.push_span("  ");
        line.extend(verdict(gate, session, ui));
        let wanted = (line.width() + TIME_COLUMNS).max(USUAL_WIDTH);
        let time = ui.muted(time(gate, ui));
        let fits = line.width() + time.width() < width;
        if fits { spread(line, time, width.min(wanted)) } else { line }
    };
    let mut lines: Vec<_> = session.gates.iter().map(line).collect();
    if session.unchecked {
        let why = if lines.is_empty() { "no gates are set up" } else { "no gate is required" };
        lines.push(plain(format!("{HOLLOW} unchecked: {why}"), ui.theme.label).into());
    }
    lines
}

/// A gate's status in words.
pub fn verdict(gate: &GateView, session: &SessionView, ui: &Ui) -> Line<'static> {
    let word = plain(gate.status.word(), ui.theme.of_gate(gate.status));
    Line::from(vec![word, ui.text(evidence(gate, session, ui))])
}

/// The detail that is shown after a gate's status.
fn evidence(gate: &GateView, session: &SessionView, ui: &Ui) -> String {
    let mut facts = Vec::new();
    let mut lead = String::new();
    match (gate.status, place_in_line(gate, session, ui)) {
        (GateStatus::Waiting, Some((resource, ahead))) => {
            let place = if ahead == 0 { "next in line".into() } else { format!("{ahead} ahead") };
            lead = format!(" for {resource}, {place}");
        }
        (GateStatus::Waiting, None) => {
            lead.extend(gate.detail.iter().map(|on| format!(" for {on}")))
        }
        (GateStatus::Stale | GateStatus::Pending, _) => {
            facts.extend(gate.at_landing.then(|| "runs as it lands".into()))
        }
        _ => {
            facts.extend(gate.tests.map(|tests| tests.to_string()));
            facts.extend(gate.detail.as_deref().map(text::one_line));
            facts.extend((gate.cause == Some(Cause::Base)).then(|| "fails on the base too".into()));
        }
    }
    facts.extend(gate.on_github.then(|| "on GitHub".into()));
    facts.extend((!gate.required && !gate.on_github).then(|| "advisory".into()));
    facts.iter().fold(lead, |line, fact| format!("{line} {DOT} {fact}"))
}

/// The resource that the session waits for, and how many are before it.
fn place_in_line<'a>(
    gate: &GateView,
    session: &SessionView,
    ui: &Ui<'a>,
) -> Option<(&'a str, usize)> {
    let queues = ui.model.overview.locks.iter().filter_map(|lock| {
        let mut waiting = lock.waiting.iter();
        let ahead =
            waiting.position(|claim| claim.session.as_deref() == Some(session.name.as_str()));
        Some((lock.resource.as_str(), ahead?))
    });
    queues.min_by_key(|(resource, _)| gate.detail.as_deref() != Some(resource))
}

fn time(gate: &GateView, ui: &Ui) -> String {
    match (gate.since, gate.duration_ms, gate.status) {
        (Some(since), ..) => ui.stopwatch(since),
        (_, Some(ms), GateStatus::Passed | GateStatus::Failed | GateStatus::NeedsHuman) => {
            text::duration(Duration::from_millis(ms))
        }
        _ => String::new(),
    }
}

/// What the gates found, one place a line.
pub fn findings(session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    let current = session.gates.iter().filter(|gate| gate.status != GateStatus::Stale);
    let findings = current.flat_map(|gate| &gate.findings).map(|finding| {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = plain(format!("  {}{line} ", finding.path), ui.theme.label);
        Line::from(vec![place, ui.text(&finding.message)])
    });
    findings.collect()
}

/// Warnings about results: the files that failed gates did not see, and doubts about passes.
pub fn caveats(session: &SessionView, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let unseen = session.gates.iter().filter_map(GateView::unseen_notice);
    let caveats = session.caveats.iter().map(|caveat| format!("Caveat: {caveat}"));
    unseen.chain(caveats).flat_map(|text| wrap(&text, width, ui.theme.attention)).collect()
}

/// The flagged files, which the user should read even if every gate passed.
pub fn flags(session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    let line = |flag: &Flag| {
        Line::from(vec![
            plain(format!("{FLAG} {} ", flag.path), ui.theme.attention),
            ui.text(&flag.why),
        ])
    };
    crate::session::flags::folded(&session.flags).iter().map(line).collect()
}

/// The merges that are predicted to fail.
pub fn conflicts(session: &SessionView, ui: &Ui) -> Vec<Line<'static>> {
    let line = |other| plain(format!("! conflicts with {other}"), ui.theme.attention).into();
    session.conflicts.iter().map(line).collect()
}

/// The reviewers' answers to the acceptance criteria, and the files that the runs kept.
pub fn criteria_and_artifacts(session: &SessionView, ui: &Ui, width: usize) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    for gate in session.gates.iter().filter(|gate| gate.status != GateStatus::Stale) {
        if !gate.criteria.is_empty() || !gate.artifacts.is_empty() {
            rows.extend([Line::default(), ui.strong(format!("From {}", gate.name)).into()]);
        }
        for criterion in &gate.criteria {
            let status = criterion.status();
            rows.extend(wrap(
                &format!("{} {}", status.glyph(), criterion.text),
                width,
                ui.theme.of_gate(status),
            ));
            let evidence = wrap(&criterion.evidence, width.saturating_sub(2), ui.theme.muted);
            rows.extend(labelled("".into(), 2, evidence));
        }
        rows.extend(
            gate.artifacts
                .iter()
                .flat_map(|file| wrap(&file.to_string_lossy(), width, ui.theme.label)),
        );
    }
    rows
}

/// A warning if there are changes although the plan is not approved.
pub fn early_changes(session: &SessionView) -> Option<String> {
    session
        .plan
        .as_ref()?
        .has_early_changes
        .then(|| format!("{FLAG} Files have changed before the plan was accepted"))
}
