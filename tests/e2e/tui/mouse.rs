//! Clicks and the wheel.

use super::press;
use super::stage::{Stage, busy_day};
use crate::support::terminal::Terminal;

const LEFT: u8 = 0;
const WHEEL_DOWN: u8 = 65;

/// Uses `button` on the last place that shows `text`.
#[track_caller]
fn point(ui: &Terminal, button: u8, text: &str, expected: &str) {
    ui.wait_for(text);
    let screen = ui.screen();
    let places = screen
        .lines()
        .zip(1..)
        .filter_map(|(line, row)| Some((line[..line.rfind(text)?].chars().count() + 1, row)));
    let (column, row): (usize, usize) = places.last().unwrap();
    press(ui, &format!("\x1b[<{button};{column};{row}M"), expected);
}

#[test]
fn hints_gates_and_rows_take_clicks() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(200, 50);
    point(&ui, LEFT, "lint", "No output.");
    ui.wait_for("next log");
    ui.wait_for("╰ passed");
    point(&ui, LEFT, "✘ test", "failed · ");
    point(&ui, LEFT, "back", "n new");
    point(&ui, LEFT, "commands", "Commands");
    point(&ui, LEFT, "Start sessions from", "Receipts show only the total.");
    point(&ui, LEFT, "The cart forgets items", "After a day.");
    point(&ui, LEFT, "○ 71", "1 marked");
    point(&ui, LEFT, "cancel", "n new");
}

#[test]
fn the_wheel_scrolls_the_gates_and_the_help() {
    let mut overview = busy_day();
    let gates = &mut overview.sessions[0].gates;
    for name in ["types", "build", "audit"] {
        gates.push(gates[0].clone());
        gates.last_mut().unwrap().name = name.into();
    }
    let stage = Stage::new(overview);
    let ui = stage.open(80, 24);
    ui.wait_for("1 of 212 failing");
    assert!(!ui.screen().contains("types"));
    point(&ui, WHEEL_DOWN, "Gates", "types");
    press(&ui, "?", "Open the inbox");
    point(&ui, WHEEL_DOWN, "Open the inbox", "Keys");
    ui.wait_until("it has moved", |screen| !screen.contains("Open the inbox"));
}
