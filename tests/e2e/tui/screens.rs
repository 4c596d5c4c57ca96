//! How each screen looks, and what the UI does in states that are hard to bring about.

use spinney::git::TreeId;
use spinney::protocol::daemon::{Act, Action, Request};
use spinney::session::queue::QueueView;
use spinney::session::view::{GateStatus, State};

use super::expected::{await_snapshot, trimmed};
use super::stage::{REFUSAL, Stage, busy_day, quiet_day};
use super::{ENTER, press};
use crate::support::terminal::Terminal;
use crate::support::{assert_contains, eventually, write};

const CANCEL: &str = "\x03";

#[test]
fn every_screen_fits_a_small_and_a_large_terminal() {
    let screens = [
        ("sessions", "", "3 fix rounds"),
        ("queued", "6", "waits for 60-search"),
        ("waiting", "3", "next in line"),
        ("review", "2d", "The agent says"),
        ("diff", "]", "1/2 src/login.js"),
        ("approve", "a", "Land 51"),
        ("reject", "\x03r", "What should change?"),
        ("issues", "\x03qn", "Receipts show only"),
        ("palette", "\x03:res", ": res"),
        ("details", "\x03i", "Worktree"),
        ("discard", "\x03x", "brings it back"),
        ("help", "\x03?", "Keys"),
    ];
    let large = ["sessions", "review", "issues"];
    for (columns, rows) in [(80, 24), (200, 50)] {
        let stage = Stage::new(busy_day());
        let ui = stage.open(columns, rows);
        for (name, keys, sign) in screens {
            press(&ui, keys, sign);
            if name == "issues" {
                ui.wait_for("New session · no agent found");
            }
            if columns == 80 || large.contains(&name) {
                await_snapshot!(format!("{name}_{columns}x{rows}"), trimmed(&ui));
            }
        }
    }
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "e", "needs-you · gates-failed");
    await_snapshot!("timeline_80x24", trimmed(&ui));

    let stage = Stage::new(quiet_day());
    let ui = stage.open(80, 24);
    ui.wait_for("write spinney.toml");
    await_snapshot!("empty_80x24", trimmed(&ui));
    let changes = serde_json::json!({
        "commands": ["- gates.test.run = \"npm test\"", "+ gates.test.run = \"npm run test:ci\""],
        "others": ["+ max_running = 4"],
    });
    let hold = serde_json::json!({"Untrusted": {"changes": changes, "fingerprint": "1"}});
    stage.change(|overview| overview.hold = serde_json::from_value(hold).unwrap());
    ui.wait_for("trust these settings");
    await_snapshot!("trust_80x24", trimmed(&ui));
}

#[test]
fn no_size_of_terminal_breaks_a_screen() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    let layers = [
        ("2", "212 tests"),
        ("d", "The agent says"),
        ("a", "Land 51"),
        ("\x03qn", "Receipts"),
        ("\x14", "What should"),
        ("\x03:", "Commands"),
        ("\x03?", "Keys"),
        ("\x03r", "What should"),
        ("\x03/", "name, title"),
    ];
    for (keys, sign) in layers {
        press(&ui, keys, sign);
        for (columns, rows) in [(3, 2), (8, 5), (130, 3), (20, 9), (80, 24)] {
            let clears = ui.clears();
            ui.resize(columns, rows);
            eventually("the screen is drawn at its new size", || ui.clears() > clears);
        }
        ui.wait_for(sign);
    }
}

#[test]
fn typed_text_survives_a_refusal_and_a_cancel() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "rfirst line\nsecond line\r", REFUSAL);
    press(&ui, "r", "second line");
    press(&ui, &format!(", and more{CANCEL}"), "? help");
    press(&ui, "r", ", and more");
    press(&ui, ENTER, REFUSAL);
    let Some(Request::Act(Act { action: Action::Reject { text, .. }, .. })) =
        stage.take_refused().pop()
    else {
        panic!("no rejection was sent");
    };
    assert_eq!(text, "first line\nsecond line, and more");

    stage.install_agents(&["claude", "codex"]);
    press(&ui, "n", "New session · claude");
    press(&ui, "\x14\x07Tidy the cart\r", "n shows it again");
    press(&ui, "n", "Tidy the cart");
    let Some(Request::New(new)) = stage.take_refused().pop() else { panic!("nothing was started") };
    assert_eq!(new.agent.as_deref(), Some("codex"));
}

#[test]
fn an_approval_names_the_tree_on_screen_and_is_refused_once_that_changes() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "2a", "Commit message");
    press(&ui, "e, twice\r\r", REFUSAL);
    let Some(Request::Act(Act { action: Action::Approve { tree, force, message, .. }, .. })) =
        stage.take_refused().pop()
    else {
        panic!("no approval was sent");
    };
    assert_eq!((tree, force), (Some(TreeId::new("9f2c")), false));
    assert_eq!(message.as_deref(), Some("feat: limit login attempts, twice"));

    press(&ui, "a", "attempts, twice");
    stage.change(|overview| overview.sessions[1].tree = Some(TreeId::new("77aa")));
    ui.wait_for("test  stale");
    press(&ui, &format!("F{ENTER}"), "› Files or texts have changed");
    assert!(stage.take_refused().is_empty());
}

#[test]
fn an_agent_cannot_approve() {
    let stage = Stage::new(busy_day());
    let ui = Terminal::spawn(stage.repo.spinney(&[]).env("SPINNEY_AGENT", "1"), 80, 24);
    ui.wait_for("1 ready");
    press(&ui, "2a", "the developer's decision");
}

#[test]
fn nothing_is_green_while_the_daemon_is_away() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "2", "212 tests");
    stage.stall();
    ui.wait_for("reconnecting");
    let screen = ui.screen();
    assert!(!["✔", "ready", "passed"].iter().any(|green| screen.contains(green)), "{screen}");
    stage.change(|_| ());
    eventually("the UI is back", || {
        stage.change(|_| ());
        ui.screen().contains("212 tests")
    });
}

#[test]
fn the_selection_follows_its_session_the_mouse_and_the_filter() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "\t", "▌2 ✔ 51-rate-limit");
    stage.change(|overview| drop(overview.sessions.remove(0)));
    ui.wait_for("╮\n│▌2 ✔ 51-rate-limit");
    press(&ui, "\x1b[<0;9;7M\x1b[<0;9;7m", "▌4 ● 60-search");
    press(&ui, "\x1b[<65;9;7M", "▌5 ‖ 61-invoices");
    press(&ui, "/payment\r", "▌6 · 64-upgrade");
    ui.wait_for("Sessions 1/5");
}

#[test]
fn a_theme_of_the_users_own_sets_roles_unless_colour_is_off() {
    let stage = Stage::new(busy_day());
    let config = stage.repo.root.join("home/.config/spinney");
    write(&config.join("config.toml"), "theme = \"mine\"\n");
    write(&config.join("themes/mine.toml"), "strong = { fg = \"#102030\" }\n");
    let colour = |ui: &Terminal| ui.inspect(|screen| screen.cell(0, 1).unwrap().fgcolor());
    assert_eq!(colour(&stage.open(80, 24)), vt100::Color::Rgb(0x10, 0x20, 0x30));
    let ui = Terminal::spawn(stage.repo.spinney(&[]).env("NO_COLOR", "1"), 80, 24);
    ui.wait_for("1 ready");
    assert_eq!(colour(&ui), vt100::Color::Default);
    write(&config.join("themes/mine.toml"), "strong = { fg = \"mauve\" }\n");
    stage.open(80, 24).wait_for("`mauve`");
}

#[test]
fn a_path_of_wide_characters_keeps_its_end_at_any_width() {
    for columns in [60, 61] {
        let stage = Stage::new(busy_day());
        stage.hold_review();
        let ui = stage.open(columns, 24);
        ui.wait_for("1 ready");
        ui.type_text("2a");
        stage.finish_review(|review| review.files[0].path = "東".repeat(60) + ".js");
        ui.wait_for("東.js ");
    }
}

#[test]
fn the_list_shows_the_batch_with_its_running_gates_and_who_waits_behind_it() {
    let mut day = busy_day();
    day.sessions.truncate(3);
    let [waiting, carried, leader] = &mut day.sessions[..] else { unreachable!() };
    waiting.queue = Some(QueueView { place: 3, checked_with: Vec::new() });
    carried.queue = Some(QueueView { place: 2, checked_with: vec![leader.name.clone()] });
    leader.gates[1].status = GateStatus::Running;
    day.sessions.iter_mut().for_each(|it| (it.state, it.reason) = (State::Landing, None));
    let stage = Stage::new(day);
    let ui = stage.open(80, 24);
    ui.wait_for("queue #3");
    let screen = ui.screen();
    let rows_of = |name: &str| {
        let rows = screen.lines().skip_while(|row| !row.contains(&format!("↓ {name}")));
        rows.take(2).collect::<String>()
    };
    assert_contains(&rows_of("42-fix-login"), "batch 1/2");
    assert_contains(&rows_of("51-rate-limit"), "batch 2/2");
    assert_contains(&rows_of("51-rate-limit"), "✔ ●");
}
