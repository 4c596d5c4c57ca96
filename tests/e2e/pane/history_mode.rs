//! Scrolling, searching and copying.

use base64::prelude::{BASE64_STANDARD, Engine};
use crossterm::event::MouseButton::Left;

use super::*;
use crate::support::Repo;
use crate::support::sessions::ONE_SHOT;

fn press(viewer: &Viewer, keys: &str) {
    for c in keys.chars() {
        let code = if c == '\r' { KeyCode::Enter } else { KeyCode::Char(c) };
        viewer.input(Event::Key(code.into()));
    }
}

fn mouse(kind: MouseEventKind, column: u16, row: u16) -> Event {
    Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
}

/// What was copied as history mode ended.
fn copied(viewer: &Viewer) -> String {
    eventually("history mode ends", || !viewer.is_in_history());
    let output = String::from_utf8(viewer.take_terminal_output()).unwrap();
    let content = output.strip_prefix("\x1b]52;c;").unwrap().trim_end_matches('\x07');
    String::from_utf8(BASE64_STANDARD.decode(content).unwrap()).unwrap()
}

#[test]
fn a_search_finds_wrapped_text_in_a_saved_pane_and_its_line_is_copied() {
    let mut pane = Pane::run(r"echo needle one; printf '%077dNeedle 日本\n' 0; seq 900");
    pane.exit();
    let viewer = pane.viewer();
    let long = format!("{:077}Needle 日本", 0);
    let cases = [
        ("/needle\ry", &*long),
        ("/needle\rny", "needle one"),
        ("/needle\rnny", &long),
        ("/needle\rnNy", &long),
        ("/Needle\rny", &long),
        ("/日\rvly", "日本"),
        ("kVky", "898\n899"),
        ("/absent\ry", "900"),
        ("/400\rny", "400"),
        ("/899\rNy", "899"),
    ];
    for (keys, expected) in cases {
        viewer.open_history();
        press(&viewer, keys);
        assert_eq!(copied(&viewer), expected, "{keys:?}");
    }
    viewer.open_history();
    press(&viewer, "/need");
    wait_drawn(&viewer, "needle one");
    let shown = drawn(&viewer);
    let backgrounds = [(3, 0), (4, 0), (77, 1), (0, 2)].map(|at| shown[at].bg);
    let coloured = [Color::Yellow, Color::Reset, Color::LightCyan, Color::LightCyan];
    assert_eq!(
        backgrounds,
        if spinney::glyph::is_colourless() { [Color::Reset; 4] } else { coloured }
    );
}

#[test]
fn a_drag_copies_and_the_program_gets_nothing_from_history_mode() {
    let pane = Pane::run(r"stty raw -echo; printf 'one two\r\nthree\r\n'; cat -v");
    let viewer = pane.viewer();
    wait_drawn(&viewer, "three");
    viewer.input(mouse(MouseEventKind::Down(Left), 4, 0));
    viewer.input(mouse(MouseEventKind::Drag(Left), 2, 1));
    viewer.input(mouse(MouseEventKind::Up(Left), 2, 1));
    assert_eq!(copied(&viewer), "two\nthr");
    viewer.input(wheel_up());
    viewer.input(mouse(MouseEventKind::ScrollDown, 0, 0));
    eventually("the wheel leads back", || !viewer.is_in_history());
    viewer.open_history();
    press(&viewer, "kjxq$");
    pane.wait_for("$");
    assert_eq!(pane.text(), "one two\nthree\n$\n");
}

#[test]
fn attach_shows_the_history_of_an_agent_that_has_ended() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.start("old", "echo first line; seq 300; exit 1");
    repo.wait("old", "needs-you");
    let mut terminal = Terminal::spawn(&repo.spinney(&["attach", "old", "--history"]), 80, 24);
    terminal.wait_for("q leave");
    terminal.type_text("g");
    terminal.wait_for("first line");
    terminal.type_text("q");
    assert_eq!(terminal.wait_exit(), 0);
}
