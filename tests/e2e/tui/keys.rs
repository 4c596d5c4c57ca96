//! Keys of the user's own, and keys while other processes are frozen.

use rustix::process::{Pid, Signal, kill_process};

use super::stage::{Stage, busy_day};
use super::{ENTER, LEAVE, PARROT, open, press, start};
use crate::support::sessions::listener_of;
use crate::support::{Repo, assert_contains, write};

fn set_keys(repo: &Repo, config: &str) {
    write(&repo.root.join("home/.config/spinney/config.toml"), config);
}

/// `INSTA_UPDATE=always` rewrites the tables.
#[test]
fn the_manual_lists_every_key() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
    let mut manual = std::fs::read_to_string(path).unwrap();
    let tables = manual.find("## Sessions").unwrap()..manual.find("\n## Typing text").unwrap();
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        manual.replace_range(tables, &spinney::tui::key_reference());
        return std::fs::write(path, manual).unwrap();
    }
    assert_eq!(manual[tables], spinney::tui::key_reference());
}

#[test]
fn hints_help_palette_and_sentences_follow_the_users_keys() {
    let stage = Stage::new(busy_day());
    set_keys(
        &stage.repo,
        "[keys.sessions]\nnew = ['N', 'f5']\nreview = 'x'\ndiscard = 'd'\nrestore = 'alt-u'\n\
         details = []\njump = ['f1', 'f2']\n[keys.review]\nfold = 'é'",
    );
    let ui = stage.open(200, 50);
    ui.wait_for("r reply  x review");
    ui.wait_for("N new  Enter type");
    assert!(!ui.screen().contains("details"));
    press(&ui, "n\x1bOQd", "Discard 51-rate-limit?");
    ui.wait_for("Alt+u brings it back");
    press(&ui, "\x03?", "N F5");
    press(&ui, "q:details\r", "spinney/51-rate-limit, from main");
    press(&ui, "qx", "é fold");
    press(&ui, "q\x1b[15~", "Show tax on receipts");
}

#[test]
fn edits_apply_at_once_and_a_faulty_one_leaves_the_last_good_keys() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(200, 50);
    let edit = |config: &str| {
        set_keys(&stage.repo, config);
        stage.change(|day| day.config_mark.push('+'));
    };
    edit("[keys.sessions]\r\nnew = 'f5'\r\n");
    ui.wait_for("F5 new");
    for (faulty, complaint) in [
        ("sesions]\nnew = 'N'", "unknown scope `sesions`; did you mean `sessions`?"),
        ("sessions]\naprove = 'A'", "line 2: unknown action `aprove`; did you mean `approve`?"),
        ("sessions]\nnew = 'ctrl+n'", "`ctrl+n` is not a key"),
        ("sessions]\nnew = 'g-g'", "`g-g` is several keys"),
        ("sessions]\nnew = 5", "expected a key in quotes"),
        ("sessions]\nnew = 'j'", "j is taken by `down` in [keys.moving]"),
        ("moving]\nup = '7'", "7 is taken by `jump` in [keys.sessions]"),
        ("pane]\nclose = []", "`close` is the way out"),
        ("pane]\nclose = 'esc'", "`esc` is needed for typing"),
        ("dialog]\nclose = 'q'", "`q` is needed for typing"),
    ] {
        edit(&format!("[keys.{faulty}"));
        ui.wait_until(complaint, |it| it.contains(complaint) && it.contains("F5 new"));
    }
    set_keys(&stage.repo, "");
    ui.type_text("\x1b[I");
    ui.wait_until("all is well", |it| it.contains(" n new") && !it.contains("The keys stay"));
}

#[test]
fn the_daemon_tells_of_a_saved_config() {
    let repo = Repo::with_agent(PARROT, "", "");
    set_keys(&repo, "");
    start(&repo, "chat", "working");
    let ui = open(&repo);
    ui.wait_for("listening");
    set_keys(&repo, "ascii = true\nkeys.sessions.new = 'f5'");
    ui.wait_until("both apply", |it| it.contains("F5 new") && it.is_ascii());
    set_keys(&repo, "theme = 'gruvbox'");
    ui.wait_for("unknown theme `gruvbox`");
    set_keys(&repo, "");
    ui.wait_until("all is well", |it| !it.contains("unknown theme") && !it.is_ascii());
}

#[test]
fn a_pane_is_left_by_the_users_key_and_still_by_the_usual_one() {
    let repo = Repo::with_agent(PARROT, "", "");
    set_keys(&repo, "keys.pane.close = 'ctrl-]'");
    start(&repo, "chat", "working");
    let ui = open(&repo);
    ui.wait_for("listening");
    for leave in ["\x1d", LEAVE] {
        press(&ui, ENTER, "Ctrl+] leave the pane");
        press(&ui, leave, "? help");
    }
}

#[test]
fn a_repository_cannot_set_keys_or_ascii_mode() {
    let repo = Repo::new();
    repo.write("spinney.toml", "[keys.sessions]\napprove = 'j'\n");
    assert_contains(&repo.refused(&["trust"]), "move [keys] to your own config.toml");
    repo.write("spinney.toml", "ascii = true\n");
    assert_contains(&repo.refused(&["trust"]), "move `ascii` to your own config.toml");
}

struct Frozen(Pid);

impl Frozen {
    fn listener_of(socket: &std::path::Path) -> Self {
        let pid = Pid::from_raw(listener_of(socket).unwrap() as i32).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        Self(pid)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}

#[test]
fn keys_work_while_the_daemon_and_a_host_are_frozen() {
    let repo = Repo::with_agent(PARROT, "", "");
    start(&repo, "one", "working");
    start(&repo, "two", "working");
    let host = repo.project().host_socket(repo.show("two")["id"].as_u64().unwrap());
    let ui = open(&repo);
    ui.wait_for("listening");
    let frozen = [repo.project().daemon_socket(), host].map(|it| Frozen::listener_of(&it));
    press(&ui, "2\r", "leave the pane");
    ui.type_text("hello\r");
    press(&ui, LEAVE, "? help");
    press(&ui, "h", "leave the history");
    press(&ui, LEAVE, "? help");
    press(&ui, "d", "Reading the changes…");
    press(&ui, "qe", "Reading the timeline…");
    press(&ui, "qn", "Reading issues…");
    ui.resize(110, 30);
    press(&ui, "\x03\x1b[I1rlater\r?", "Start sessions from issues");
    press(&ui, "q\rstill here\r", "heard still here");
    drop(frozen);
    ui.wait_for("Sent to one");
}
