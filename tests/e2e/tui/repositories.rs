//! Several repositories in one UI.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};
use spinney::project::Project;
use spinney::protocol::overview::{Alert, Hold, Overview};

use super::expected::{await_snapshot, trimmed};
use super::stage::{REFUSAL, Stage, busy_day, quiet_day};
use super::{ENTER, LEAVE, PARROT, WRITER, open, press, start};
use crate::support::sessions::{kill, listener_of};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

/// A clone beside `repo`, with the same config and a real daemon of its own.
struct Neighbour<'a> {
    repo: &'a Repo,
    main: PathBuf,
}

impl<'a> Neighbour<'a> {
    fn of(repo: &'a Repo, name: &str) -> Self {
        repo.git_in(&repo.root, &["clone", "-q", "shop", name]);
        let neighbour = Self { repo, main: repo.root.join(name) };
        neighbour.ok(&["trust", "--yes"]);
        neighbour
    }

    #[track_caller]
    fn ok(&self, args: &[&str]) -> String {
        self.repo.ok(&[&["--repo", self.main.to_str().unwrap()], args].concat())
    }

    fn start(&self, name: &str, until: &str) {
        self.ok(&["new", "--name", name, "--prompt", "Go on"]);
        self.ok(&["wait", name, "--until", until, "--timeout", "40s"]);
    }

    fn show(&self, name: &str) -> Value {
        serde_json::from_str(&self.ok(&["show", name, "--json"])).unwrap()
    }

    fn daemon(&self) -> Option<u32> {
        let project = Project::discover_with_home(&self.main, self.repo.root.join("state"));
        listener_of(&project.unwrap().daemon_socket())
    }
}

impl Drop for Neighbour<'_> {
    fn drop(&mut self) {
        let _ = self.repo.spinney(&["shutdown"]).current_dir(&self.main).output();
    }
}

/// `shop` on a busy day, `api` with the first two of the same sessions, and an empty `blog`.
fn three_stages() -> [Stage; 3] {
    let shop = Stage::new(busy_day());
    let mut api = Overview { sessions: busy_day().sessions[..2].to_vec(), ..quiet_day() };
    for (session, name) in api.sessions.iter_mut().zip(["7-paginate", "9-webhooks"]) {
        session.name = serde_json::from_value(json!(name)).unwrap();
    }
    shop.change(|overview| overview.sessions.truncate(3));
    let hold = Some(Hold::Untrusted { changes: Default::default(), fingerprint: "f".into() });
    let api = shop.neighbour("api", api);
    let blog = shop.neighbour("blog", Overview { hold, ..quiet_day() });
    [shop, api, blog]
}

fn open_three(shop: &Stage, columns: u16, rows: u16) -> Terminal {
    let args = ["--repo", ".", "--repo", "../api", "--repo", "../blog", "--repo", "../shop"];
    let ui = Terminal::spawn(&shop.repo.spinney(&args), columns, rows);
    ui.wait_for("2 need you · 2 ready · 1 working");
    ui.wait_for("not trusted");
    ui
}

#[test]
fn groups_share_one_list_and_one_count() {
    for (columns, rows) in [(80, 24), (200, 50)] {
        let [shop, _api, _blog] = &three_stages();
        let ui = open_three(shop, columns, rows);
        press(&ui, "5", "9-webhooks · ready");
        await_snapshot!(format!("groups_{columns}x{rows}"), trimmed(&ui));
        if columns == 80 {
            press(&ui, "G", "n starts a session in blog");
            await_snapshot!("empty_group_80x24", trimmed(&ui));
        }
    }
}

#[test]
fn keys_clicks_and_the_filter_cross_groups() {
    let [shop, _api, _blog] = &three_stages();
    let ui = open_three(shop, 100, 30);
    for (keys, sign) in [
        ("jjj", "▌4 ! 7-paginate"),
        ("jj", "▌  no sessions"),
        ("\t", "▌2 ✔ 51-rate-limit"),
        ("\t", "▌5 ✔ 9-webhooks"),
        ("\t\t", "▌4 ! 7-paginate"),
        ("k", "42-fix-login · checking"),
        ("\x1b[<0;10;17M", "▌5 ✔ 9-webhooks"),
        ("G/ready", "Sessions 2/5"),
        ("", "▌2 ✔ 51-rate-limit"),
        ("\x1b[B", "▌5 ✔ 9-webhooks"),
        (" nowhere", "Nothing matches."),
        ("\x031", "▌1 ! 57-csv-export"),
        ("G", "blog · main"),
        ("n", "until you trust the config"),
        ("t", "Trust spinney.toml?"),
    ] {
        press(&ui, keys, sign);
    }
}

#[test]
fn requests_answers_alerts_and_outages_belong_to_one_repository() {
    let [shop, api, _blog] = &three_stages();
    let ui = open_three(shop, 100, 30);
    press(&ui, "4c1", &format!("api: {REFUSAL}"));
    assert_eq!((shop.take_refused().len(), api.take_refused().len()), (0, 1));
    let alert = Alert { session: 1, time: Timestamp::now(), text: "7-paginate asks".into() };
    api.change(|overview| overview.alerts.push(alert));
    eventually("the bell rings", || ui.bells() == 1);
    api.stall();
    ui.wait_for("1 offline · 1 needs you · 1 ready");
    ui.wait_until("only its rows are unknown", |screen| screen.matches("unknown").count() == 2);
    press(&ui, "4c", "Waiting for the daemon");
}

#[test]
fn sessions_with_the_same_id_and_name_stay_apart() {
    let repo = Repo::with_agent(PARROT, "", "");
    let api = Neighbour::of(&repo, "api");
    start(&repo, "chat", "working");
    api.start("chat", "working");
    assert_eq!(repo.show("chat")["id"], api.show("chat")["id"]);
    let ui = open(&repo);
    ui.wait_for("listening");
    press(&ui, "A", "2 working");
    press(&ui, "\rshop\r", "heard shop at 20 64");
    press(&ui, &format!("{LEAVE}j"), "api · main");
    ui.wait_until("the other pane shows", |screen| {
        screen.contains("listening") && !screen.contains("heard shop")
    });
    ui.type_text(ENTER);
    ui.resize(120, 30);
    super::ask_parrot_until(&ui, "api", "20 84");
    assert!(!api.ok(&["screen", "chat", "--history"]).contains("heard shop"));
    press(&ui, &format!("{LEAVE}k\r"), "heard shop at 20 64");
    super::ask_parrot_until(&ui, "shop", "20 84");
    assert!(!repo.ok(&["screen", "chat", "--history"]).contains("heard api"));
    press(&ui, &format!("{LEAVE}2x"), "brings it back");
    press(&ui, ENTER, "▌  no sessions");
    assert_eq!(api.show("chat")["state"], "discarded");
    assert_eq!(repo.show("chat")["state"], "working");
}

#[test]
fn a_daemon_that_ends_leaves_the_others_open() {
    let repo = Repo::with_agent(WRITER, "", "");
    let api = Neighbour::of(&repo, "api");
    start(&repo, "tax", "ready");
    api.start("paging", "ready");
    let mut ui = Terminal::spawn(&repo.spinney(&["--all"]), 100, 30);
    ui.wait_for("2 unchecked");
    let killed = api.daemon().unwrap();
    kill(killed);
    eventually("another daemon runs", || api.daemon().is_some_and(|pid| pid != killed));
    api.start("hooks", "ready");
    ui.wait_for("3 unchecked");
    api.ok(&["shutdown"]);
    ui.wait_for("1 offline · 1 unchecked");
    ui.resize(110, 30);
    press(&ui, "jn", "api is closed; A opens it again");
    assert_eq!(api.daemon(), None);
    press(&ui, "A", "3 unchecked");
    repo.ok(&["shutdown"]);
    ui.wait_for("1 offline · 2 unchecked");
    api.ok(&["shutdown"]);
    assert_eq!(ui.wait_exit(), 0);
}

#[test]
fn a_daemon_that_cannot_start_says_why_and_leaves_the_others_open() {
    let repo = Repo::with_agent(WRITER, "", "");
    start(&repo, "tax", "ready");
    repo.git_in(&repo.root, &["clone", "-q", "shop", "api"]);
    let api = Project::discover_with_home(&repo.root.join("api"), repo.root.join("state")).unwrap();
    write(&api.store_file(), "");
    let from_the_future = "PRAGMA user_version = 99";
    rusqlite::Connection::open(api.store_file()).unwrap().execute_batch(from_the_future).unwrap();
    let ui = Terminal::spawn(&repo.spinney(&["--repo", "../api", "--all"]), 200, 30);
    ui.wait_for("1 offline · 1 unchecked");
    ui.wait_for("a newer spinney wrote it");
    press(&ui, "\td", "+ first try");
}

#[test]
fn a_session_starts_in_the_empty_group_that_has_the_cursor() {
    let repo = Repo::with_agent(WRITER, "", "");
    let twin = Neighbour::of(&repo, "fork/shop");
    let ui = Terminal::spawn(&repo.spinney(&["--repo", ".", "--repo", "../fork/shop"]), 100, 30);
    ui.wait_for("n starts a session in");
    press(&ui, "j", "n starts a session in fork/shop");
    press(&ui, "n", "What should the agent do?");
    assert_contains(&ui.screen(), "New session · fork/shop");
    press(&ui, "Paging\r", "1 unchecked");
    assert_eq!(twin.show("paging")["state"], "ready");
    assert_eq!(repo.ok(&["list", "--all", "--json"]), "[]\n");
}

#[test]
fn outside_any_repository_those_with_unfinished_sessions_open() {
    let repo = Repo::with_agent(WRITER, "", "");
    let [api, done, moved] = ["api", "done", "moved"].map(|name| Neighbour::of(&repo, name));
    [&api, &done, &moved].iter().for_each(|neighbour| neighbour.start("tax", "ready"));
    done.ok(&["discard", "tax"]);
    [&api, &done, &moved].iter().for_each(|neighbour| drop(neighbour.ok(&["shutdown"])));
    std::fs::rename(&moved.main, repo.root.join("elsewhere")).unwrap();
    let ui = Terminal::spawn(repo.spinney(&[]).current_dir(&repo.root), 200, 30);
    ui.wait_for("api · main");
    ui.wait_for("moved has moved or is gone");
    ui.wait_for("1 unchecked");
    assert_eq!(done.daemon(), None);
    assert_eq!(listener_of(&repo.project().daemon_socket()), None);
}

#[test]
fn a_wrong_folder_or_several_for_one_command_are_refused() {
    let repo = Repo::new();
    assert_contains(&repo.refused(&["--repo", "nowhere"]), "cannot open nowhere");
    assert_contains(&repo.refused(&["--repo", "nowhere", "list"]), "cannot open nowhere");
    assert_contains(&repo.refused(&["--repo", ".", "--repo", ".."]), "not in a git repository");
    for args in [&["--all", "list"][..], &["--repo", ".", "--repo", ".", "list"]] {
        assert_eq!(repo.spinney(args).output().unwrap().status.code(), Some(2));
    }
    let outside = repo.spinney(&["--all"]).current_dir(&repo.root).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&outside.stderr), "spinney demo");
}

#[test]
fn a_narrow_row_still_says_with_whom_it_conflicts() {
    let stage = Stage::new(busy_day());
    stage.change(|overview| overview.sessions[2].lines = Some((120, 45)));
    let ui = stage.open(80, 24);
    ui.wait_for("conflicts 57");
    stage.change(|overview| {
        let session = &mut overview.sessions[2];
        session.gates = vec![session.gates[0].clone(); 6];
    });
    ui.wait_for("vs 57 ✔");
    ui.resize(200, 50);
    stage.change(|overview| overview.sessions[2].gates.truncate(2));
    ui.wait_for("+120 −45 conflicts 57");
}
