//! `spinney list`.

use anyhow::Result;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::output;
use crate::glyph::ELLIPSIS;
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::session::view::{GateView, SessionView};
use crate::{columns, text};

const HEADER: [&str; 6] = ["  NAME", "STATE", "AGE", "SIZE", "GATES", "TITLE"];
const STATE: usize = 1;
const GATES: usize = 4;
const TITLE: usize = 5;
/// States and gates take their brief forms before a title is cut to less than this.
const GOOD_TITLE: usize = 24;
/// The columns that are cut, in this order, and how far. A name stays whole, since it is typed.
const CUTS: [(usize, usize); 4] = [(TITLE, 12), (GATES, 8), (TITLE, 0), (STATE, 9)];

type Row = [String; HEADER.len()];

#[derive(clap::Args)]
pub struct List {
    /// Landed and discarded sessions too
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, project: &Project) -> Result<()> {
        let sessions = client::ask(project, daemon::List { finished_too: self.all })?;
        if self.json {
            return output::json(&sessions);
        }
        super::say_post_notice(project, false);
        if sessions.is_empty() {
            return output::line("No sessions. Start one with `spinney new --prompt \"...\"`.");
        }
        let rows = |is_brief| -> Vec<Row> {
            let rows = sessions.iter().map(|session| row(session, is_brief));
            [HEADER.map(String::from)].into_iter().chain(rows).collect()
        };
        let whole = rows(false);
        output::line(&match output::width() {
            None => output::table(whole),
            Some(width) if leaves_title(&whole, width) => fitted(whole, width),
            Some(width) => fitted(rows(true), width),
        })
    }
}

fn row(session: &SessionView, is_brief: bool) -> Row {
    let gates = if is_brief { brief_gates(&session.gates) } else { named_gates(&session.gates) };
    let counted = |count, noun| (count > 0).then(|| text::count(count, noun));
    let state = [
        Some(match session.reason {
            Some(reason) if !is_brief => format!("{}: {reason}", session.state),
            _ => session.word().to_owned(),
        }),
        counted(session.comments, "comment"),
        counted(session.caveats.len(), "caveat"),
        session.pull_request.as_ref().map(|pull| pull.label()),
    ];
    let lines = session.lines.filter(|lines| *lines != (0, 0));
    [
        format!("{} {}", session.glyph(), session.name),
        Vec::from_iter(state.into_iter().flatten()).join(", "),
        text::age(Timestamp::now().duration_since(session.since).as_secs()),
        lines.map(|(added, removed)| format!("+{added} -{removed}")).unwrap_or_default(),
        columns::flat(&gates),
        columns::flat(&session.title),
    ]
}

fn named_gates(gates: &[GateView]) -> String {
    let named = gates.iter().map(|gate| format!("{} {}", gate.status.glyph(), gate.name));
    Vec::from_iter(named).join(" ")
}

fn brief_gates(gates: &[GateView]) -> String {
    gates.iter().map(|gate| gate.status.glyph()).collect()
}

fn excess(widths: &[usize], width: usize) -> usize {
    let shown = widths.iter().filter(|column| **column > 0);
    shown.map(|column| column + output::GAP).sum::<usize>().saturating_sub(width + output::GAP)
}

fn leaves_title(rows: &[Row], width: usize) -> bool {
    let mut widths = output::widths(rows);
    widths[TITLE] = widths[TITLE].min(GOOD_TITLE);
    excess(&widths, width) == 0
}

/// The table, with no line wider than `width`.
fn fitted(mut rows: Vec<Row>, width: usize) -> String {
    let mut widths = output::widths(&rows);
    for (column, least) in CUTS {
        let fitting = widths[column].saturating_sub(excess(&widths, width));
        widths[column] = widths[column].min(fitting.max(least));
    }
    if widths[TITLE] < HEADER[TITLE].len() {
        widths[TITLE] = 0;
    }
    for row in &mut rows {
        row.iter_mut().zip(widths).for_each(|(cell, width)| *cell = cut(cell, width));
    }
    output::table(rows).lines().map(|line| cut(line, width) + "\n").collect()
}

fn cut(text: &str, width: usize) -> String {
    match width.checked_sub(ELLIPSIS.text().width()) {
        _ if text.width() <= width => text.into(),
        Some(room) => format!("{}{ELLIPSIS}", columns::split(text, room).0),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_table_fits_any_width(
            rows in prop::collection::vec(prop::array::uniform6("[a-c 界é]{0,30}"), 1..4),
            width in 1..200usize,
        ) {
            let table = fitted(rows.clone(), width);
            prop_assert_eq!(table.lines().count(), rows.len());
            prop_assert!(table.lines().all(|line| line.width() <= width));
        }
    }
}
