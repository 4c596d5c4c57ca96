//! Seeded random output, sizes and input: nothing panics, and memory stays bounded.

use crossterm::event::MouseButton::Left;

use super::*;
use crate::support::memory_of;

const PIECES: &str = "\x1b[ \x1b[ \x1b[? \x1b] \x1bP \x1b_ \x1b\\ \x07 \x1b[?1049h \x1b[?1049l \x1b[4h \x1b[?6h \
    \x1b[?7l \x1b[?7h \x1b[?2026h \x1b[?2026l \x1b#8 \x1b(0 \x1b7 \x1b8 \x1bM \x1b[22t \x1b[41m 日本語 👩‍💻 ❤️ \
    \u{301} text \n \r \t \x08 ; : 0 1 3 52 999 r A B C D G H J K L M P S T X Z @ b m u";

fn noise(random: &mut TestRng, count: usize) -> Vec<u8> {
    let pieces: Vec<&str> = PIECES.split(' ').collect();
    let piece = |_| match random.random_range(0..5) {
        0 => vec![random.random()],
        _ => pieces[random.random_range(0..pieces.len())].into(),
    };
    (0..count).flat_map(piece).collect()
}

/// A pane that prints whatever [`print`] gives it.
fn printer() -> Pane {
    Pane::run("stty -echo; mkfifo output; exec 3<> output; echo ready; cat <&3")
}

fn print(pane: &mut Pane, bytes: &[u8]) {
    let end = b"\x18\x1b\\\x1b[?2026l\x1b]7501;next\x07";
    std::fs::write(pane.folder.path().join("output"), [bytes, end].concat()).unwrap();
    while pane.event() != HostEvent::Status("next".into()) {}
}

#[test]
fn random_bytes_and_sizes_leave_the_host_working_and_small() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let mut pane = printer();
    pane.wait_for("ready");
    let (viewer, before) = (pane.viewer(), memory_of(pane.welcome.host_pid));
    for _ in 0..200 {
        let (columns, rows) = (random.random_range(0..90), random.random_range(0..30));
        pane.send(ToHost::Resize(PaneSize { columns, rows }));
        print(&mut pane, &noise(&mut random, 1500));
        drawn(&viewer);
    }
    for opening in ["\x1b]2;", "\x1bP", "\x1b_"] {
        print(&mut pane, (opening.to_owned() + &"x".repeat(12 << 20)).as_bytes());
    }
    print(&mut pane, "\u{301}".repeat(200_000).as_bytes());
    let growth = memory_of(pane.welcome.host_pid).saturating_sub(before);
    assert!(growth < 10 << 20, "{growth}");
    pane.send(ToHost::Resize(pane.launch.size));
    print(&mut pane, b"\x1bcstill here");
    pane.wait_for("still here");
}

#[test]
fn random_input_and_sizes_keep_history_mode_inside_the_pane() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[2; 32]);
    let mut pane = printer();
    pane.wait_for("ready");
    print(&mut pane, &noise(&mut random, 8000));
    let viewer = pane.viewer();
    viewer.open_history();
    wait_drawn(&viewer, "q leave");
    let keys: Vec<char> = "hjkl0$bfudgGvV/nNte日".chars().collect();
    let kinds = [
        MouseEventKind::ScrollUp,
        MouseEventKind::ScrollDown,
        MouseEventKind::Down(Left),
        MouseEventKind::Drag(Left),
        MouseEventKind::Up(Left),
    ];
    let mut is_searching = false;
    for _ in 0..3000 {
        let (column, row) = (random.random_range(0..50), random.random_range(0..12));
        let (kind, modifiers) = (kinds[random.random_range(0..kinds.len())], KeyModifiers::NONE);
        let c = keys[random.random_range(0..keys.len())];
        viewer.input(match random.random_range(0..3) {
            0 => Event::Mouse(MouseEvent { kind, column, row, modifiers }),
            1 if std::mem::take(&mut is_searching) => Event::Key(KeyCode::Enter.into()),
            _ => {
                is_searching |= c == '/';
                Event::Key(KeyCode::Char(c).into())
            }
        });
        let mut buffer = Buffer::empty(Rect::new(3, 2, column, row));
        viewer.render(buffer.area, &mut buffer);
        if let Some((at, _)) = viewer.cursor().filter(|_| column > 0 && row > 1) {
            assert!(at.x < column && at.y < row, "{at} in {column}x{row}");
        }
    }
    assert!(viewer.is_in_history());
}
