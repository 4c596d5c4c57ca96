//! Finding a key or a command: the help and the palette.

use super::expected::{await_snapshot, trimmed};
use super::stage::{Stage, busy_day};
use super::{ENTER, press};

const CANCEL: &str = "\x03";
const DOWN: &str = "\x1b[B";

#[test]
fn the_help_is_searched_by_word_key_and_glyph() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(200, 50);
    press(&ui, "?", "◐ checking");
    await_snapshot!("columns_200x50", trimmed(&ui));

    let ui = stage.open(80, 24);
    press(&ui, "?", "◐ checking");
    for (typed, found) in [
        ("drop", "Drop the hunk"),
        ("diff", "Review the changes"),
        ("X", "Drop the file"),
        ("stale", "~ stale"),
        ("⚑", "⚑ flagged"),
        ("qqq", "No key or glyph matches"),
    ] {
        press(&ui, &format!("/{typed}"), &format!("/ {typed}"));
        ui.wait_until(found, |it| it.contains(found) && !it.contains("Start sessions"));
        press(&ui, CANCEL, "Start sessions");
    }
    press(&ui, "/comment\r", "/ search");
    await_snapshot!("search_80x24", trimmed(&ui));
    press(&ui, "q", "? help");
}

#[test]
fn the_palette_runs_only_what_was_named_or_picked() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, ":theme\r", "No command matches");
    // These words occur in descriptions, among them those of actions that ask no question.
    for word in ["keep", "work", "merge", "agent"] {
        press(&ui, &format!("{CANCEL}:{word}"), &format!(": {word}"));
        ui.wait_for("No command has that name");
        press(&ui, &format!("{ENTER}?"), &format!(": {word}?"));
    }
    assert!(stage.take_refused().is_empty());
    for (typed, chosen) in [
        ("diff", "Review the changes"),
        ("land", "Approve the changes"),
        ("resume", "Resume the session"),
        ("resume_all", "Resume every session"),
        ("run the g", "Run the gates"),
    ] {
        press(&ui, &format!("{CANCEL}:{typed}"), &format!(": {typed}"));
        ui.wait_for(&format!("▌ {chosen}"));
    }
    press(&ui, &format!("{CANCEL}:about"), "picks one of these");
    press(&ui, &format!("{DOWN}{ENTER}"), "Worktree");
    press(&ui, "q:diff\r", "return admit(user);");
}
