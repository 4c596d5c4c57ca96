//! What a review shows beyond the hunks: its first screen, every turn's summary, context and images.

use std::fs;

use image::{Rgba, RgbaImage};
use serde_json::json;
use vt100::Color;

use super::expected::{await_snapshot, trimmed};
use super::stage::{Stage, busy_day};
use super::{ENTER, press};
use crate::support::sessions::{ONE_SHOT, RESIDENT};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, write};

const TWO_HUNKS: &str = "sed -i 's/line 30/thirty/; s/line 70/seventy/' list";
/// Runs the test's script `first`, and `next` in each later turn.
const SCRIPTED: &str = r#"
agent = "scripted"
[agents.scripted]
command = ["sh", "-c", '. "$TEST_ROOT/first"', "{prompt}"]
resume = ["sh", "-c", '. "$TEST_ROOT/next"', "{prompt}"]
"#;
const RED: [u8; 4] = [255, 0, 0, 255];
const BLUE: [u8; 4] = [0, 0, 255, 255];

/// With a `list` of 100 lines on main.
fn shop(agent: &str, tables: &str) -> Repo {
    let repo = Repo::with_agent(agent, "", tables);
    repo.write("list", &(1..=100).map(|it| format!("line {it}\r\n")).collect::<String>());
    repo.commit("Add a list");
    repo
}

fn review(repo: &Repo, (columns, rows): (u16, u16), variable: (&str, &str)) -> Terminal {
    repo.wait("a", "ready");
    let mut command = repo.spinney(&[]);
    command.env("COLORTERM", "").env("NO_COLOR", "").env(variable.0, variable.1);
    let ui = Terminal::spawn(&command, columns, rows);
    ui.wait_for("Gates");
    press(&ui, "d", "Review · a");
    ui
}

fn plain_review(repo: &Repo, size: (u16, u16)) -> Terminal {
    review(repo, size, ("NO_COLOR", ""))
}

fn list(repo: &Repo) -> String {
    fs::read_to_string(repo.worktree("a").join("list")).unwrap()
}

#[test]
fn the_first_screen_has_code_and_no_log_path_and_a_key_opens_the_logs() {
    let gate = |name| format!("[[gates]]\nname = '{name}'\nrun = 'echo output of {name}'\n");
    let repo = shop(ONE_SHOT, &["lint", "types", "build", "test"].map(gate).concat());
    repo.start("a", TWO_HUNKS);
    for size in [(80, 24), (200, 50)] {
        let ui = plain_review(&repo, size);
        ui.wait_for("+ thirty");
        assert!(!ui.screen().contains(".log"), "{}", ui.screen());
        press(&ui, "L", "│ output of");
    }
}

#[test]
fn many_gates_and_findings_leave_room_for_code_and_are_counted() {
    let mut day = busy_day();
    let gates = &mut day.sessions[1].gates;
    for name in ["types", "build", "audit", "licences", "size", "docs"] {
        gates.push(gates[0].clone());
        gates.last_mut().unwrap().name = name.into();
    }
    let finding =
        |at| json!({"path": "src/login.js", "line": at, "message": format!("fault {at}")});
    gates[0].findings = serde_json::from_value((1..=12).map(finding).collect()).unwrap();
    let stage = Stage::new(day);
    let ui = stage.open(80, 24);
    ui.wait_for("1 ready");
    press(&ui, ":filter\r51\rd", "tooMany");
    await_snapshot!("crowded_80x24", trimmed(&ui));
    press(&ui, ENTER, "✔ licences");
    press(&ui, " ", "fault 12");
}

#[test]
fn the_summary_covers_every_turn_that_is_part_of_the_change() {
    let repo = shop(SCRIPTED, "[[gates]]\nname = 'lint'\nrun = 'test -e tidy'");
    let prepare = |file: &str, script: &str, summary: &str| {
        write(&repo.root.join(file), &format!("{script}; spinney report done '{summary}'"));
    };
    let turn = |script: &str, summary: &str| {
        prepare("next", script, summary);
        repo.ok(&["send", "a", "Go on"]);
        repo.wait_for("a", "/summary", summary);
        repo.wait("a", "ready")["summaries"].clone()
    };
    prepare("first", TWO_HUNKS, "Spelt two numbers out");
    prepare("next", "touch tidy", "Fixed the lint");
    repo.start("a", "");
    let ui = plain_review(&repo, (80, 24));
    ui.wait_for("The agent says  Spelt two numbers out");
    ui.wait_for("Then            Fixed the lint");
    drop(ui);

    let change = ["Spelt two numbers out", "Fixed the lint"];
    assert_eq!(turn("true", "An answer"), json!([change[0], change[1], "An answer"]));
    assert_eq!(turn("touch more", "Added more"), json!([change[0], change[1], "Added more"]));
    repo.kill_daemon();
    repo.wait("a", "ready");
    repo.ok(&["rewind", "a", "2"]);
    assert_eq!(repo.wait("a", "ready")["summaries"], json!(change));
    repo.ok(&["approve", "a", "--keep"]);
    repo.wait("a", "paused");
    assert_eq!(turn("touch next", "Began anew"), json!(["Began anew"]));
}

#[test]
fn drops_are_undone_newest_first_also_in_a_later_review() {
    let repo = shop(RESIDENT, "");
    repo.start("a", &format!("{TWO_HUNKS}; echo extra > more"));
    let tree = repo.wait("a", "ready")["tree"].clone();
    let ui = plain_review(&repo, (100, 45));
    ui.wait_for("+ extra");
    press(&ui, "u", "nothing was dropped");
    for (keys, gone) in [("]jjx", "+ thirty"), ("x", "+ seventy"), ("X", "+ extra")] {
        press(&ui, keys, "u brings it back");
        ui.wait_until("it is dropped", |it| !it.contains(gone) && it.contains("Review · a"));
    }
    press(&ui, "u", "Brought back more");
    ui.wait_for("+ extra");
    assert!(!list(&repo).contains("seventy"));
    press(&ui, "qduu", "Brought back list:30");
    ui.wait_for("▌     30 + thirty");
    assert_eq!(repo.wait("a", "ready")["tree"], tree);
    assert_eq!(repo.ok(&["diff", "a", "--dropped"]), "");
    press(&ui, "u", "nothing was dropped");
    repo.ok(&["send", "a", "Go on"]);
    eventually("the agent is told", || repo.agent_log("a").contains("took back a drop"));
}

#[test]
fn an_undone_drop_keeps_later_edits_and_is_refused_if_they_are_in_its_way() {
    let repo = shop(ONE_SHOT, "");
    repo.start("a", &format!("{TWO_HUNKS}; echo extra > more"));
    for part in ["list:70", "list:30"] {
        repo.wait("a", "ready");
        repo.ok(&["drop", "a", part]);
    }
    let edited = list(&repo).replace("line 70", "mine").replace("line 50", "fifty");
    fs::write(repo.worktree("a").join("list"), &edited).unwrap();
    let ui = plain_review(&repo, (100, 45));
    press(&ui, "u", "Brought back list:30");
    press(&ui, "u", "have changed since");
    assert_eq!(list(&repo), edited.replace("line 30", "thirty"));
    assert_contains(&repo.ok(&["diff", "a", "--dropped"]), "+seventy");
}

#[test]
fn context_grows_around_a_hunk_and_changes_neither_marks_nor_drops() {
    let repo = shop(ONE_SHOT, "");
    repo.start("a", TWO_HUNKS);
    let ui = plain_review(&repo, (100, 70));
    ui.wait_for("33 lines hidden, + expands");
    press(&ui, "+", "Move the cursor to a hunk first");
    press(&ui, "]j+", " 17  17   line 17");
    ui.wait_for(" 43  43   line 43");
    ui.wait_for("23 lines hidden");
    press(&ui, "jcWhy?\r", "╰ Why?");
    assert_contains(&repo.ok(&["comments", "a"]), "list, line 17");
    press(&ui, "-", "outside this diff");
    press(&ui, "g]+", "  1   1   line 1");
    press(&ui, "+", "no more lines to show");
    press(&ui, "/line 99\r", "▌ 99  99   line 99");
    press(&ui, "vqd", "1 of 1 viewed");
    press(&ui, "]v}++", " 47  47   line 47");
    press(&ui, "jx", "Dropped the hunk at list:67");
    assert!(list(&repo).contains("thirty") && !list(&repo).contains("seventy"));
}

/// An image whose left half is `left`, and whose right half is transparent.
fn image(size: u32, left: [u8; 4]) -> RgbaImage {
    RgbaImage::from_fn(size, size, |x, _| Rgba(if x < size / 2 { left } else { [0; 4] }))
}

fn cells_of(ui: &Terminal, colour: Color) -> usize {
    ui.inspect(|screen| {
        let places = (0..24).flat_map(|row| (0..80).map(move |column| (row, column)));
        let cells = places.filter_map(|(row, column)| screen.cell(row, column));
        cells.filter(|cell| cell.contents() == "▀" && cell.bgcolor() == colour).count()
    })
}

#[test]
fn a_changed_image_shows_before_and_after_in_the_terminals_colours() {
    let repo = shop(ONE_SHOT, "");
    image(16, RED).save(repo.main.join("logo.png")).unwrap();
    repo.commit("Add a logo");
    image(512, BLUE).save(repo.root.join("new.png")).unwrap();
    repo.start("a", r#"cp "$TEST_ROOT/new.png" logo.png"#);
    for (depth, red, blue) in [
        ("truecolor", Color::Rgb(255, 0, 0), Color::Rgb(0, 0, 255)),
        ("", Color::Idx(196), Color::Idx(21)),
    ] {
        let ui = review(&repo, (80, 24), ("COLORTERM", depth));
        ui.wait_for("before · 16x16");
        press(&ui, "]", "1/1 logo.png");
        ui.wait_for("after · 512x512");
        assert_eq!((cells_of(&ui, red), cells_of(&ui, blue)), (8 * 8, 17 * 17));
        press(&ui, ENTER, "folded");
        assert_eq!(cells_of(&ui, blue), 0);
    }
    let ui = review(&repo, (80, 24), ("NO_COLOR", "1"));
    ui.wait_for("before · 16x16");
    press(&ui, "]", "1/1 logo.png");
    await_snapshot!("image_no_color_80x24", trimmed(&ui));
}

#[test]
fn an_image_that_is_damaged_or_has_too_many_pixels_says_so() {
    let repo = shop(ONE_SHOT, "");
    image(8, RED).save(repo.root.join("small.gif")).unwrap();
    let mut huge = fs::read(repo.root.join("small.gif")).unwrap();
    // These bytes of a GIF hold its width and height.
    huge[6..10].copy_from_slice(&[60_000u16.to_le_bytes(); 2].concat());
    fs::write(repo.root.join("huge.gif"), huge).unwrap();
    repo.start("a", r#"cp "$TEST_ROOT"/*.gif .; printf 'a\0b' > broken.png"#);
    let ui = plain_review(&repo, (130, 40));
    for caption in ["not a PNG", "60000x60000 is not shown; the limit is 40 million", "· 8x8"] {
        ui.wait_for(caption);
    }
}
