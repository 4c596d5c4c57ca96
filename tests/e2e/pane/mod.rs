//! Real hosts and programs, with the test as the daemon and the viewer.

mod clients;
mod history_mode;
mod properties;

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseEvent, MouseEventKind};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use ratatui::prelude::{Buffer, Color, Rect, Widget};
use rustix::process::{Pid, Signal};
use spinney::host::{self, colors, history};
use spinney::pane::{self, PaneSource, Viewer};
use spinney::process::{Env, tree::Marker};
use spinney::protocol::host::{Launch, PaneSize, ToHost, Welcome};
use spinney::protocol::pane::Frame;
use spinney::protocol::wire;
use spinney::session::host_event::{Exit, HostEvent, Numbered};

use crate::support::terminal::Terminal;
use crate::support::{PATIENCE, SPINNEY, assert_contains, eventually};

struct Pane {
    launch: Launch,
    daemon: UnixStream,
    welcome: Welcome,
    seen: u64,
    folder: tempfile::TempDir,
}

/// Reads a pane's files, as the daemon does for a real client.
struct Files {
    socket: PathBuf,
    history: PathBuf,
}

impl PaneSource for Files {
    fn connect(&self, timeout: Option<Duration>) -> anyhow::Result<Option<UnixStream>> {
        host::connect_viewer(&self.socket, timeout)
    }

    fn saved_screen(&self) -> Option<Frame> {
        history::read_screen(&self.history)
    }

    fn history(&self) -> anyhow::Result<String> {
        history::read_lines(&self.history)
    }

    fn report_color(&self, reply: String) {
        colors::save(&self.socket, &reply);
    }
}

fn start(launch: &Launch) -> anyhow::Result<(UnixStream, Welcome)> {
    let mut command = Command::new(SPINNEY);
    command.arg("host");
    host::start_with(command, launch)?;
    let (daemon, welcome) = host::connect(&launch.socket)?.unwrap();
    daemon.set_read_timeout(Some(PATIENCE))?;
    Ok((daemon, welcome))
}

fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

fn key(code: KeyCode, modifiers: KeyModifiers) -> Event {
    Event::Key(KeyEvent::new(code, modifiers))
}

fn wheel_up() -> Event {
    let (kind, modifiers) = (MouseEventKind::ScrollUp, KeyModifiers::NONE);
    Event::Mouse(MouseEvent { kind, column: 2, row: 1, modifiers })
}

fn drawn(viewer: &Viewer) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 10));
    viewer.render(buffer.area, &mut buffer);
    buffer
}

#[track_caller]
fn wait_drawn(viewer: &Viewer, text: &str) {
    let shown = || drawn(viewer).content.iter().map(|cell| cell.symbol()).collect::<String>();
    eventually(text, || shown().contains(text));
}

impl Pane {
    fn run(script: &str) -> Self {
        Self::run_with(script, |_| {})
    }

    fn run_with(script: &str, adjust: impl FnOnce(&mut Launch)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut env = Env::default();
        env.set("PATH", "/usr/bin:/bin");
        let mut launch = Launch {
            program: "sh".into(),
            args: vec!["-c".into(), script.into()],
            dir: folder.path().into(),
            env,
            user_env: Env::default(),
            marker: Marker::unique(),
            size: PaneSize { columns: 80, rows: 10 },
            socket: folder.path().join("run/host"),
            history: folder.path().join("history"),
            quiet: None,
            phrases: Vec::new(),
        };
        adjust(&mut launch);
        let (daemon, welcome) = start(&launch).unwrap();
        Self { launch, daemon, welcome, seen: 0, folder }
    }

    fn send(&mut self, message: ToHost) {
        wire::send(&mut self.daemon, &message).unwrap();
    }

    fn deliver(&mut self, id: u64, text: &str) {
        let pointer = "read the file".into();
        self.send(ToHost::Deliver {
            before: String::new(),
            enter_delay: None,
            id,
            text: text.into(),
            pointer,
            seen: self.seen,
        });
    }

    fn event(&mut self) -> HostEvent {
        let numbered: Numbered = wire::receive(&mut self.daemon).unwrap().unwrap();
        self.seen = numbered.number;
        numbered.event
    }

    fn exit(&mut self) -> Exit {
        loop {
            if let HostEvent::Exited(exit) = self.event() {
                self.send(ToHost::Acknowledge(self.seen));
                return exit;
            }
        }
    }

    fn files(&self) -> Files {
        Files { socket: self.launch.socket.clone(), history: self.launch.history.clone() }
    }

    fn text(&self) -> String {
        pane::text(&self.files(), true).unwrap()
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        eventually(text, || self.text().contains(text));
    }

    fn viewer(&self) -> Viewer {
        Viewer::connect(Arc::new(self.files()), || ()).unwrap()
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        if let Ok(Some((mut daemon, welcome))) = host::connect(&self.launch.socket) {
            signal(welcome.host_pid, Signal::TERM);
            let _ = std::io::copy(&mut daemon, &mut std::io::sink());
        }
    }
}

#[test]
fn a_launch_that_cannot_work_is_refused() {
    let pane = Pane::run("cat");
    let refusal = |launch: Launch| format!("{:#}", start(&launch).unwrap_err());
    assert_contains(&refusal(pane.launch.clone()), "already running");
    let [socket, history] = ["run/other", "other"].map(|name| pane.folder.path().join(name));
    let other = Launch { socket, history, ..pane.launch.clone() };
    assert_contains(&refusal(Launch { dir: "/no/such".into(), ..other.clone() }), "no folder");
    assert_contains(
        &refusal(Launch { program: "nope".into(), ..other.clone() }),
        "no such program",
    );
    assert!(!other.socket.exists());
}

#[test]
fn a_later_daemon_gets_a_bounded_backlog_and_the_exit() {
    let mut pane = Pane::run(r"printf '\033]7501;n=%s\007' $(seq 5000); echo broken; exit 3");
    while !matches!(pane.event(), HostEvent::Exited(_)) {}
    (pane.daemon, pane.welcome) = host::connect(&pane.launch.socket).unwrap().unwrap();
    let mut backlog = 1;
    while pane.event() != HostEvent::Status("n=5000".into()) {
        backlog += 1;
    }
    assert!(backlog < 2000, "{backlog}");
    assert_eq!(pane.exit(), Exit { code: 3, message_unread: false, last_lines: "broken".into() });
    assert!(host::connect(&pane.launch.socket).unwrap().is_none());
    assert!(!pane.launch.socket.exists());
}

#[test]
fn a_hidden_program_gets_one_answer_to_each_query() {
    let queries = r"\033]7501;?\033\\\033[c\033[6n\033]11;?\007";
    let pane = Pane::run(&format!("stty raw -echo; printf '{queries}'; cat -v"));
    pane.wait_for("^G");
    assert_eq!(pane.text(), "^[]7501;?^[\\^[[?6c^[[1;1R^[]11;rgb:0000/0000/0000^G\n");
}

#[test]
fn input_is_encoded_for_the_modes_of_the_pane() {
    let control = KeyModifiers::CONTROL;
    let events = [
        key(KeyCode::Enter, KeyModifiers::SHIFT),
        key(KeyCode::Char('5'), control),
        key(KeyCode::Char('b'), KeyModifiers::ALT),
        Event::Key(KeyCode::Esc.into()),
        Event::Key(KeyCode::Up.into()),
        Event::Key(KeyCode::Enter.into()),
        Event::Paste("p\x1b".into()),
        Event::FocusGained,
        wheel_up(),
        Event::Key(KeyCode::Char('$').into()),
    ];
    for (modes, expected) in [
        ("", "^M^]^[b^[^[[A^Mp$"),
        (r"\033[?1049h\033[?1h", "^M^]^[b^[^[OA^Mp^[OA^[OA^[OA$"),
        (r"\033[?1000h", "^M^]^[b^[^[[A^Mp^[[M`#\"$"),
        (
            r"\033[>7u\033[?2004;1004;1000;1006h",
            "^[[13;2u^[[93;5u^[[98;3u^[[27u^[[A^M^[[200~p^[[201~^[[I^[[<64;3;2M$",
        ),
    ] {
        let pane = Pane::run(&format!("stty raw -echo; printf '{modes}ready'; cat -v"));
        pane.wait_for("ready");
        let viewer = pane.viewer();
        // With no mode on, the wheel would open history.
        let events = events.iter().filter(|event| !modes.is_empty() || **event != wheel_up());
        events.for_each(|event| viewer.input(event.clone()));
        pane.wait_for("$");
        assert_eq!(pane.text(), format!("ready{expected}\n"));
    }
}

#[test]
fn a_message_is_pasted_once_and_never_into_a_draft() {
    let mut pane = Pane::run(r"stty raw -echo; printf '\033[?2004hready'; cat -v");
    pane.wait_for("ready");
    let viewer = pane.viewer();
    viewer.input(Event::Key(KeyCode::Left.into()));
    viewer.input(Event::Key(KeyCode::Char('x').into()));
    assert_eq!(pane.event(), HostEvent::Drafting(true));
    pane.deliver(1, "into the draft");
    pane.text();
    viewer.input(Event::Key(KeyCode::Backspace.into()));
    assert_eq!(pane.event(), HostEvent::Drafting(false));
    pane.send(ToHost::Deliver {
        before: String::new(),
        enter_delay: None,
        id: 2,
        text: "stale".into(),
        pointer: "".into(),
        seen: 1,
    });
    pane.deliver(3, "a\x1b[201~b");
    assert_eq!(pane.event(), HostEvent::Delivered { id: 3 });
    pane.deliver(3, "again");
    pane.deliver(4, "end");
    pane.wait_for("end^[[201~^M");
    assert!(pane.text().starts_with("ready^[[Dx^?^[[200~a"), "{}", pane.text());
    assert_eq!(pane.text().matches("^[[201~^M").count(), 2);
}

#[test]
fn a_plain_program_gets_lines_and_an_unread_one_is_reported() {
    let script = r#"read a; read b; echo "<$a|$b>"; until [ -e go ]; do sleep 0.05; done"#;
    for unread in [false, true] {
        let mut pane = Pane::run(script);
        let texts = ["one\ntwo".into(), "long ".repeat(1000), "late".into()];
        for (id, text) in (1..).zip(&texts[..2 + usize::from(unread)]) {
            pane.deliver(id, text);
            assert_eq!(pane.event(), HostEvent::Delivered { id });
        }
        pane.wait_for("<one two|read the file>");
        std::fs::write(pane.folder.path().join("go"), "").unwrap();
        assert_eq!(pane.exit().message_unread, unread);
    }
}

#[test]
fn phrases_and_stillness_are_reported() {
    let mut pane = Pane::run_with("printf 'Go  on?'; read a; printf '\\033[2J'; cat", |launch| {
        launch.phrases = vec!["Go on?".into(), "never".into()];
        launch.quiet = Some(Duration::from_millis(50));
    });
    while pane.event() != HostEvent::Showing(vec!["Go on?".into()]) {}
    assert_eq!(pane.event(), HostEvent::Quiet(true));
    let viewer = pane.viewer();
    viewer.input(Event::Key(KeyCode::Enter.into()));
    assert_eq!([pane.event(), pane.event()], [HostEvent::Submitted, HostEvent::Quiet(false)]);
    while pane.event() != HostEvent::Showing(vec![]) {}
}

#[test]
fn history_and_screen_outlast_a_killed_host_and_go_on() {
    let mut pane = Pane::run(r"printf '\033[1;5r'; seq 100; printf '%0999d\n' 7; cat");
    let mut expected: String = (1..=100).map(|number| format!("{number}\n")).collect();
    expected += &format!("{:0999}\n", 7);
    pane.wait_for(&expected);
    let viewer = pane.viewer();
    let saved = || pane::text(&Files { socket: "/no/host".into(), ..pane.files() }, true).unwrap();
    eventually("the screen is saved", || saved() == expected);
    signal(pane.welcome.host_pid, Signal::KILL);
    eventually("the viewer notices", || !viewer.is_live());
    (0..40).for_each(|_| viewer.input(wheel_up()));
    eventually("the top shows", || drawn(&viewer)[(0, 1)].symbol() == "2");
    pane.launch.args[1] = "echo again".into();
    (pane.daemon, pane.welcome) = start(&pane.launch).unwrap();
    pane.exit();
    assert_eq!(pane.text(), expected + "again\n");
}

#[test]
fn history_is_bounded() {
    let mut pane = Pane::run_with("yes $(printf %0900d 0) | head -n 15000; echo end", |launch| {
        launch.size.columns = 1000;
    });
    pane.exit();
    let kept = history::read_lines(&pane.launch.history).unwrap().len() as u64;
    assert!((history::FILE_LIMIT..history::FILE_LIMIT * 21 / 10).contains(&kept), "{kept}");
}

#[test]
fn a_viewer_gets_colours_wide_text_and_copies() {
    let pane = Pane::run("read a; printf '\\033]52;c;aGk=\\007\\033[38;2;1;2;3m日e\u{301}!'; cat");
    let viewer = pane.viewer();
    viewer.input(Event::Key(KeyCode::Enter.into()));
    wait_drawn(&viewer, "日 e\u{301}!");
    assert_eq!(drawn(&viewer)[(3, 1)].fg, Color::Rgb(1, 2, 3));
    assert_eq!(viewer.cursor().unwrap().0, (4, 1).into());
    assert_eq!(viewer.take_terminal_output(), b"\x1b]52;c;aGk=\x07");
}

#[test]
fn half_a_synchronised_update_is_not_shown() {
    let mut pane = Pane::run(r"printf 'old\033[?2026h\rhalf\033]7501;open\007'; cat");
    assert_eq!(pane.event(), HostEvent::Status("open".into()));
    assert_eq!(pane.text(), "old\n");
    pane.wait_for("half");
}

#[test]
fn stopping_ends_children_despite_a_huge_unread_paste() {
    let script = "stty raw -echo; set -m; (trap '' HUP; sleep 99) & echo $! > child; echo up; wait";
    let mut pane = Pane::run(script);
    pane.wait_for("up");
    let viewer = pane.viewer();
    viewer.input(Event::Paste("x".repeat(1 << 20)));
    assert_eq!(pane.event(), HostEvent::Drafting(true));
    pane.send(ToHost::Stop);
    assert_eq!(pane.exit().code, 129);
    let child = std::fs::read_to_string(pane.folder.path().join("child")).unwrap();
    let child = Pid::from_raw(child.trim().parse().unwrap()).unwrap();
    eventually("the child has gone", || rustix::process::test_kill_process(child).is_err());
}

#[test]
fn a_suspended_program_goes_on() {
    let script =
        "stty raw; kill -STOP $$; trap 'echo woken' CONT; echo up; while sleep 0.05; do :; done";
    let pane = Pane::run(script);
    pane.wait_for("up");
    let viewer = pane.viewer();
    viewer.input(key(KeyCode::Char('z'), KeyModifiers::CONTROL));
    pane.wait_for("woken");
}

#[test]
fn random_output_and_sizes_do_not_end_the_host() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let pieces = "\x1b[ \x1b[ \x1b] \x07 \x1b[?1049h \x1b[?1049l \x1b[4h \x1b[?7l \x1bc \x1bM \x1b8 \
        日 日本語 \u{301} text \n \r \t ; 1 3 99 r H J K L M P S T X @ b m";
    let pieces: Vec<&str> = pieces.split(' ').collect();
    let script = "stty -echo; while read a; do n=$((n+997)); tail -c +$((n%6000)) noise; done";
    let mut pane = Pane::run(script);
    let noise: String = (0..3000).map(|_| pieces[random.random_range(0..pieces.len())]).collect();
    let noise = noise + &"\x1b[>1u".repeat(5000) + "\x1b]7501;next\x07";
    std::fs::write(pane.folder.path().join("noise"), noise).unwrap();
    for id in 1..60 {
        let (columns, rows) = (random.random_range(0..50), random.random_range(0..20));
        pane.send(ToHost::Resize(PaneSize { columns, rows }));
        pane.deliver(id, "go");
        while pane.event() != HostEvent::Status("next".into()) {}
        pane.text();
    }
    assert_eq!(pane.seen, 2 * 59);
}

/// Runs in a terminal of its own, as a child of the next test.
fn attach_if_asked() {
    if let Some(folder) = std::env::var_os("ATTACH_TO").map(PathBuf::from) {
        let files = Files { socket: folder.join("run/host"), history: folder.join("history") };
        let result = pane::attach(Arc::new(files), false);
        std::process::exit(result.is_err().into());
    }
}

#[test]
fn attach_borrows_the_size_and_leaves_the_program_running() {
    attach_if_asked();
    let mut pane = Pane::run(r#"echo up; while read line; do echo "$line: $(stty size)"; done"#);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["pane::attach_borrows"]).env("ATTACH_TO", pane.folder.path()).current_dir("/");
    let mut terminal = Terminal::spawn(&command, 100, 30);
    terminal.wait_for("up");
    terminal.type_text("hé\x1b[200~llo\x1b[201~\r");
    terminal.wait_for("héllo: 30 100");
    terminal.resize(90, 20);
    let size = || history::read_screen(&pane.launch.history).map(|screen| screen.size.rows);
    eventually("the pane follows", || size() == Some(20));
    terminal.wait_for("héllo: 30 100");
    terminal.type_text("\x11");
    assert_eq!(terminal.wait_exit(), 0);
    terminal.wait_until("the screen is given back", |screen| !screen.contains("héllo"));

    let mut terminal = Terminal::spawn(&command, 100, 30);
    terminal.wait_for("héllo");
    terminal.close();
    assert_eq!(terminal.wait_exit(), 0);
    while pane.event() != HostEvent::Drafting(false) {}
    pane.text();
    pane.deliver(1, "after");
    pane.wait_for("after: 10 80");
}
