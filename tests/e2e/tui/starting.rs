//! Choosing in the `n` dialog where and when a session starts.

use spinney::protocol::daemon::Request;

use super::stage::{REFUSAL, Stage, busy_day};
use super::{ENTER, WRITER, open, press, start};
use crate::support::{Repo, assert_contains};

const CHOOSE_START: &str = "\x0f";

#[test]
fn a_session_starts_from_the_chosen_branch_after_the_chosen_session() {
    let repo = Repo::with_agent(WRITER, "", "");
    repo.git(&["branch", "release"]);
    start(&repo, "login", "ready");
    let ui = open(&repo);
    press(&ui, "n", "What should the agent do?");
    press(&ui, "Search", "Starts from main");
    press(&ui, CHOOSE_START, "base  release");
    assert!(!ui.screen().contains("base  spinney/login"));
    press(&ui, "after log\t", "starts from main, after login");
    press(&ui, "\x15rele\r", "Starts from release, after login");
    press(&ui, ENTER, "Started search");
    let search = repo.wait("search", "queued");
    assert_eq!(search["base"], "release");
    assert_contains(search["detail"].as_str().unwrap(), "login");
    repo.ok(&["approve", "login"]);
    repo.wait("search", "ready");
}

#[test]
fn starting_on_a_session_takes_the_place_of_a_base_and_of_waiting_for_it() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "n", "Show tax on receipts");
    press(&ui, &format!("{CHOOSE_START}base main\t"), "● base  main");
    press(&ui, "\x15after 60\t\x15after 61\t\r", "from main, after 60-search");
    press(&ui, &format!("{CHOOSE_START}on 60\r"), "Starts on 60-search, after 61-invoices");
    press(&ui, ENTER, REFUSAL);
    let [Request::New(new)] = &stage.take_refused()[..] else { panic!("nothing was started") };
    assert_eq!((new.on.as_deref(), new.base.as_deref()), (Some("60-search"), None));
    assert_eq!(new.after, ["61-invoices"]);
    assert_eq!(new.issues, ["70"]);
}
