//! A large review shows its first files while the rest is read.

use spinney::git::TreeId;
use spinney::protocol::client;
use spinney::protocol::daemon::{GetOpening, GetReview, Target};

use super::stage::{Stage, busy_day};
use super::{WRITER, press, start};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

const READING: &str = "Still reading the rest";

fn half_read(columns: u16) -> (Stage, Terminal) {
    let mut overview = busy_day();
    overview.sessions.retain(|session| session.name.as_str() == "51-rate-limit");
    let stage = Stage::new(overview);
    stage.hold_review();
    let ui = stage.open(columns, 40);
    press(&ui, "d", READING);
    ui.wait_for("return admit(user)");
    (stage, ui)
}

fn row_of(ui: &Terminal, text: &str) -> Option<usize> {
    ui.screen().lines().position(|line| line.contains(text))
}

#[test]
fn approval_and_search_wait_for_the_whole() {
    let (stage, ui) = half_read(130);
    press(&ui, "a/wait", "/ wait");
    assert!(!ui.screen().contains("Land 51-rate-limit"));
    press(&ui, "\r", READING);
    stage.finish_review(|_| ());
    ui.wait_for("/wait · 1 of 3");
    press(&ui, "a", "Land 51-rate-limit");
    assert!(stage.take_refused().is_empty());
}

#[test]
fn the_rest_arrives_without_moving_or_unfolding_anything() {
    for columns in [130, 80] {
        let (stage, ui) = half_read(columns);
        press(&ui, "]\r", "folded, Enter unfolds");
        let before = row_of(&ui, "folded, Enter unfolds");
        stage.finish_review(|_| ());
        ui.wait_for("1/2 src/login.js");
        assert_eq!(row_of(&ui, "folded, Enter unfolds"), before);
    }
}

#[test]
fn the_review_starts_again_if_the_files_changed_meanwhile() {
    let (stage, ui) = half_read(130);
    press(&ui, "]\r", "folded, Enter unfolds");
    stage.finish_review(|whole| whole.tree = TreeId::new("0dd1"));
    ui.wait_for("the review starts again");
    ui.wait_for("return admit(user)");
}

#[test]
fn a_large_diff_has_an_opening_and_its_last_file_can_be_found() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    let opening = || client::ask(&repo.project(), GetOpening(1)).unwrap();
    assert!(opening().is_none());
    let put = |path: &str, text: &str| write(&repo.worktree("tax").join(path), text);
    (100..200).for_each(|n| put(&format!("a/{n}"), &format!("line {n}\n").repeat(60)));
    put("zone", "Über Größe\nuber größe\n");
    let ui = Terminal::spawn(&repo.spinney(&[]), 130, 40);
    eventually("there is an opening", || opening().is_some_and(|it| it.files.len() == 48));
    ui.wait_for("tax");
    press(&ui, "d", "+ line 100");
    press(&ui, "/über grÖ\r", "no match");
    press(&ui, "/über grö\r", "1 of 1");
    assert_contains(&ui.screen(), "+ Über Größe");
}

#[test]
fn a_small_diff_in_a_large_repository_has_an_opening() {
    let repo = Repo::with_agent(WRITER, "", "");
    let folder = ["long".repeat(50), "name".repeat(50)].join("/");
    (0..1_200).for_each(|n| repo.write(&format!("{folder}/{n}"), ""));
    repo.commit("Grow");
    start(&repo, "tax", "ready");
    let opening = client::ask(&repo.project(), GetOpening(1)).unwrap().unwrap();
    let whole = client::ask(&repo.project(), GetReview(Target::Id(1))).unwrap();
    assert!(!whole.files.is_empty() && opening.files == whole.files);
}
