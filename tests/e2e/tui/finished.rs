//! Finished sessions in the list.

use super::{ENTER, WRITER, open, press, start};
use crate::support::{Repo, assert_contains};

/// `tax` has landed, and after that `cart` was discarded.
fn two_finished() -> Repo {
    let repo = Repo::with_agent(WRITER, "", "");
    for name in ["cart", "tax"] {
        start(&repo, name, "ready");
    }
    repo.ok(&["approve", "tax"]);
    repo.ok(&["discard", "cart"]);
    repo
}

#[test]
fn a_landed_session_is_read_but_not_changed_and_then_undone() {
    let repo = two_finished();
    let ui = open(&repo);
    ui.wait_for("show the sessions that have finished");
    press(&ui, "f", "▌  - cart");
    press(&ui, "j", "Landed on main as ");
    assert_contains(&ui.screen(), &repo.git(&["rev-parse", "--short=7", "HEAD"]));
    assert_contains(&ui.screen(), " d review  u undo  f finished");
    press(&ui, "x", "tax has landed; u in the list brings it back");
    let refs = repo.git(&["for-each-ref"]);
    press(&ui, "d", "+ first try");
    assert_contains(&ui.screen(), "Review · tax · landed");
    for key in ["a", "r", "c", "x", "X", "m"] {
        press(&ui, &format!("]{key}"), "tax has landed");
        ui.type_text("g");
        ui.wait_until("the message has gone", |screen| !screen.contains("tax has landed"));
    }
    assert_eq!(repo.git(&["for-each-ref"]), refs);
    press(&ui, "qu", "Undo the landing of tax?");
    press(&ui, ENTER, "Took back the landing of tax");
    ui.wait_for("▌1 ‖ tax");
    assert!(!repo.main.join("tax.txt").exists());
    assert_eq!(repo.show("cart")["state"], "discarded");
    ui.type_text("f");
    ui.wait_until("they are hidden", |screen| !screen.contains("- cart"));
}

#[test]
fn the_selected_session_is_restored_and_the_list_follows_what_finishes() {
    let repo = two_finished();
    start(&repo, "login", "ready");
    let ui = open(&repo);
    ui.wait_for("1 unchecked");
    press(&ui, "f", "▌  - cart");
    press(&ui, "1x", "Discard login?");
    press(&ui, ENTER, "▌  - login");
    press(&ui, "j", "▌  - cart");
    press(&ui, "u", "Restored cart");
    ui.wait_for("▌1 ‖ cart");
    assert_eq!(repo.show("login")["state"], "discarded");
    press(&ui, "*", "1 marked");
}

#[test]
fn what_is_missing_is_said() {
    let repo = Repo::with_agent(WRITER, "", "");
    let ui = open(&repo);
    press(&ui, "f", "No session has finished yet");
    start(&repo, "tax", "ready");
    repo.ok(&["discard", "tax"]);
    repo.ok(&["clean", "tax", "--yes"]);
    press(&ui, "f", "▌  - tax");
    press(&ui, "d", "has been freed");
    press(&ui, "qu", "has been freed");
}

#[test]
fn thousands_are_read_as_the_cursor_or_the_filter_asks_for_them() {
    let repo = two_finished();
    repo.ok(&["shutdown"]);
    let copies = "
        WITH RECURSIVE copies(n) AS (SELECT 3 UNION ALL SELECT n + 1 FROM copies WHERE n < 5000)
        INSERT INTO sessions SELECT n, 'old-' || n, NULL, state, closed,
            json_set(data, '$.spec.id', n, '$.spec.name', 'old-' || n)
        FROM copies, sessions WHERE name = 'cart';
        INSERT INTO timeline (session, entry)
        SELECT id, (SELECT entry FROM timeline ORDER BY number DESC) FROM sessions WHERE id > 2
        ORDER BY id";
    rusqlite::Connection::open(repo.project().store_file()).unwrap().execute_batch(copies).unwrap();
    let ui = open(&repo);
    press(&ui, "f", "▌  - old-5000");
    ui.wait_for("1 of 100+");
    press(&ui, "G", "100 of 200+");
    press(&ui, "j", "▌  - old-4900");
    press(&ui, "/OLD-42 discarded", "▌  - old-4299");
    press(&ui, "\x03/add landed\r", "▌  ✔ tax");
    press(&ui, "d", "+ first try");
}
