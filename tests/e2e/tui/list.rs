//! The rows of the list and the tiles of the grid, and the keys that are offered for them.

use spinney::session::view::{Reason, State};

use super::expected::{await_snapshot, trimmed};
use super::stage::{Stage, busy_day, crowded_day};
use super::{WRITER, open, press};
use crate::support::{Repo, assert_contains};

#[test]
fn fourteen_sessions_fit_a_small_and_a_large_terminal() {
    for (columns, rows) in [(80, 24), (200, 50)] {
        let stage = Stage::new(crowded_day());
        let ui = stage.open(columns, rows);
        await_snapshot!(format!("crowd_{columns}x{rows}"), trimmed(&ui));
        ui.type_text("v");
        await_snapshot!(format!("crowd_grid_{columns}x{rows}"), trimmed(&ui));
    }
}

#[test]
fn titles_that_differ_only_at_the_end_look_different() {
    let repo = Repo::with_agent(WRITER, "", "");
    for end in ["export", "import"] {
        let title = format!("On the admin page of all past orders, add a CSV {end}");
        repo.ok(&["new", "--prompt", &title]);
    }
    repo.ok(&["new", "--name", "mine", "--prompt", "Tidy the cart"]);
    let ui = open(&repo);
    ui.wait_for("3 unchecked");
    for label in ["1 ○ On the admin pa…export", "2 ○ On the admin pa…import", "3 ○ mine"]
    {
        assert_contains(&ui.screen(), label);
    }
    press(&ui, "v", "…import · unchecked");
}

#[test]
fn a_row_and_a_tile_say_what_the_agent_is_doing() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    stage.change(|overview| overview.sessions[3].doing = Some("editing \x1b[2Jsrc/a.rs".into()));
    ui.wait_for("│     editing ␛[2Jsrc/a.rs");
    stage.change(|overview| overview.sessions[3].doing = Some("npm test".into()));
    ui.wait_for("│     npm test");
    press(&ui, "v", "╰ npm test ─");
}

#[test]
fn a_number_stays_with_its_session_in_the_list_and_the_grid() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    ui.wait_for("4 ● 60-search");
    stage.change(|overview| drop(overview.sessions.remove(1)));
    ui.wait_until("it has gone", |screen| !screen.contains("51-rate-limit"));
    press(&ui, "4", "▌4 ● 60-search");
    press(&ui, "/invoices\r", "▌5 ‖ 61-invoices");
    press(&ui, "3", "▌3 ◐ 42-fix-login");
    press(&ui, "v5", "▌5 ‖ 61-invoices");
    press(&ui, "v/\x03", "57-csv-export");
    let mut newcomer = busy_day().sessions.remove(1);
    newcomer.id = 7;
    stage.change(|overview| overview.sessions.push(newcomer));
    ui.wait_for("2 ✔ 51-rate-limit");
    assert_contains(&ui.screen(), "6 · 64-upgrade");
}

#[test]
fn why_a_session_needs_you_is_shown_whole() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    let words = |count| (0..count).map(|at| format!("word{at}.")).collect::<Vec<_>>();
    stage.change(|overview| overview.sessions[0].detail = Some(words(60).join(" ")));
    let is_whole = |screen: &str| words(60).iter().all(|word| screen.contains(word));
    ui.wait_until("all of the reason shows", is_whole);
    assert_contains(&ui.screen(), "1 of 212 failing");
    stage.change(|overview| overview.sessions[0].detail = Some(words(200).join(" ")));
    ui.wait_for("shows the rest");
}

#[test]
fn the_first_hints_fit_the_selected_session() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    stage.change(|overview| overview.sessions[0].gates[1].log = Some("test.log".into()));
    ui.wait_for("\n l log  r reply  d review");
    press(&ui, "2", "\n d review  a approve  r reply");
    press(&ui, "5", "\n p resume  d review");
    stage.change(|overview| {
        let session = &mut overview.sessions[4];
        (session.state, session.reason) = (State::NeedsYou, Some(Reason::NoChanges));
    });
    ui.wait_for("\n r reply  Enter type  x discard");
    stage.change(|overview| overview.sessions[4].reason = Some(Reason::Permission));
    ui.wait_until("the inbox comes first", |screen| screen.contains(" inbox  Enter type"));
    assert!(!ui.screen().contains("a approve"));
}

#[test]
fn only_notes_that_may_need_care_are_pointed_out() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    ui.wait_for("1 of 212 failing");
    assert!(!ui.screen().contains("Cloned") && !ui.screen().contains("notes"));
    stage.change(|overview| overview.sessions[0].notes.push("vendor is too large".into()));
    ui.wait_for("shows 2 notes");
}
