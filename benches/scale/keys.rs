//! The first frame, and each key from its press until the screen has what it is for.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::Cell;
use crate::stage::{ADDED, GREETING, Stage};
use crate::support::terminal::{Terminal, milliseconds};

const ESC: &str = "\x1b";
const CTRL_Q: &str = "\x11";
/// Any change of the screen's text will do.
const CHANGE: &str = "";
/// Lets what a key began in the background end before the next.
const REST: Duration = Duration::from_millis(12);

/// The row, or none for a key that is not timed; the key; and the text that it brings.
type Press = (&'static str, &'static str, &'static str);
const BACK: Press = ("", ESC, "a approve");

/// Each begins and ends at the list of sessions.
const TRIPS: &[&[Press]] = &[
    &[("Enter: type", "\r", "leave the pane"), ("Ctrl+Q", CTRL_Q, "a approve")],
    &[("`z` zoom", "z", CHANGE), ("", CTRL_Q, "a approve")],
    &[("`h` history", "h", "leave the history"), ("", CTRL_Q, "a approve")],
    &[("`v` grid", "v", CHANGE), ("", "v", CHANGE)],
    &[("Space: mark", " ", CHANGE), ("", ESC, CHANGE)],
    &[("`/` filter", "/", CHANGE), ("A letter in the filter", "m", CHANGE), BACK],
    &[("`:` palette", ":", "Commands"), ("Esc", ESC, "a approve")],
    &[("`?` help", "?", CHANGE), BACK],
    &[("`i` details", "i", CHANGE), BACK],
    &[("`e` timeline", "e", "preparing"), BACK],
    &[("`l` log", "l", "all is well"), BACK],
    &[("`L` locks", "L", CHANGE), BACK],
    &[("`r` reply", "r", CHANGE), BACK],
    &[("`x` discard", "x", CHANGE), BACK],
    &[("`a` approve", "a", CHANGE), BACK],
    &[("`a`, until its files show", "a", ".txt"), BACK],
    &[("`d` review", "d", CHANGE), BACK],
    &[
        ("`d`, until the diff shows", "d", ADDED),
        BACK,
        ("`?` during a snapshot", "?", CHANGE),
        BACK,
    ],
    &[("`n` new", "n", "New session"), BACK],
    &[
        ("`n`, until 2,000 issues show", "n", " issues "),
        ("Down in the issues", "\x1b[B", CHANGE),
        ("A letter in the issues", "x", CHANGE),
        BACK,
    ],
];
const BETWEEN_SESSIONS: &[Press] = &[
    ("`j`, `k`", "j", GREETING),
    ("`1`", "1", GREETING),
    ("Tab", "\t", GREETING),
    ("`j`, `k`", "k", GREETING),
];
/// Only after a landing, since it would restore a discarded session without asking.
const UNDO: &[Press] = &[("`u`, until it offers to undo", "u", "Undo the landing"), BACK];

/// The terminal, and the time from starting `command` until it shows an agent's screen.
pub fn first_frame(command: &Command) -> (Terminal, f64) {
    let started = Instant::now();
    let mut terminal = Terminal::open(command);
    let shown = terminal.wait(|screen| screen.contents().contains(GREETING));
    (terminal, milliseconds(shown - started))
}

pub fn measure(stage: &Stage, cell: &mut Cell) {
    let clients = [
        ("First frame, with the pane", Some(stage.spinney(&[]))),
        ("`attach`", Some(stage.spinney(&["attach", &stage.open[0]]))),
        ("*`tmux attach`*", stage.tmux(&["attach"])),
    ];
    let mut clients: Vec<_> =
        clients.into_iter().filter_map(|(row, it)| Some((row, it?))).collect();
    cell.take_turns(&mut clients, |(row, command), cell| cell.add(row, first_frame(command).1));

    // Fills the cache of issues, as any earlier opening does.
    stage.sandbox.spinney(&["issues"]);
    let mut trips = TRIPS.to_vec();
    trips.extend((stage.open.len() > 1).then_some(BETWEEN_SESSIONS));
    trips.extend(stage.has_landed_last.then_some(UNDO));
    let mut terminal = first_frame(&stage.spinney(&[])).0;
    cell.take_turns(&mut trips, |trip, cell| {
        for (row, key, text) in *trip {
            terminal.rest(REST);
            let before = terminal.parser.screen().contents();
            let took = terminal.time(key, |screen| {
                let now = screen.contents();
                now != before && now.contains(text)
            });
            if !row.is_empty() {
                cell.add(row, took);
            }
        }
        // Their snapshots would share the cores with the next trip.
        if let [(_, "a" | "d", _), ..] = trip {
            stage.sandbox.spinney(&["check", &stage.open[0]]);
        }
    });
    drop(terminal);
    stage.settle();
}
