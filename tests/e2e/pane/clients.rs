//! Several clients, their terminals' colours, and either side being stopped.

use super::*;

fn attach(pane: &Pane, columns: u16, rows: u16) -> Terminal {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["pane::attach_borrows"]).env("ATTACH_TO", pane.folder.path()).current_dir("/");
    let terminal = Terminal::spawn(&command, columns, rows);
    terminal.wait_for("ready");
    terminal
}

#[test]
fn two_clients_see_the_same_and_the_one_that_types_sets_the_size() {
    let pane = Pane::run(r#"echo ready; while read line; do echo "$line: $(stty size)"; done"#);
    let (first, second) = (attach(&pane, 100, 30), attach(&pane, 60, 20));
    // A client can draw before the host has heard its size.
    second.type_text("here\r");
    first.wait_for("here: ");
    first.type_text("a\r");
    second.wait_for("a: 30 100");
    second.type_text("b\r");
    first.wait_for("b: 20 60");
}

#[test]
fn a_stopped_client_holds_up_nobody_and_catches_up() {
    let pane = Pane::run("echo ready; read a; seq 100000; echo end; cat");
    let (stopped, other) = (attach(&pane, 80, 24), attach(&pane, 80, 24));
    signal(stopped.pid(), Signal::STOP);
    other.type_text("\r");
    other.wait_for("end");
    signal(stopped.pid(), Signal::CONT);
    stopped.wait_for("end");
}

#[test]
fn a_stopped_host_shows_its_saved_screen_until_it_goes_on() {
    let pane = Pane::run("echo ready; cat");
    eventually("the screen is saved", || history::read_screen(&pane.launch.history).is_some());
    signal(pane.welcome.host_pid, Signal::STOP);
    let viewer = pane.viewer();
    let text = pane.text();
    wait_drawn(&viewer, "ready");
    viewer.input(Event::Paste("typed meanwhile".into()));
    signal(pane.welcome.host_pid, Signal::CONT);
    assert_eq!(text, "ready\n");
    wait_drawn(&viewer, "typed meanwhile");
}

#[test]
fn a_later_hidden_pane_answers_with_the_colours_of_the_terminal() {
    let first = Pane::run("stty raw -echo; printf ready; cat -v");
    let terminal = attach(&first, 80, 24);
    terminal.type_text("\x1b]10;rgb:11/22/33\x07\x1b]11;rgb:ffff/fafa/f0f0\x1b\\$");
    first.wait_for("$");
    assert_eq!(first.text(), "ready$\n");
    let is_saved = |name| first.launch.socket.with_file_name(name).exists();
    eventually("the colours are saved", || is_saved("foreground") && is_saved("background"));
    let script = r"stty raw -echo; printf '\033]10;?\007\033]11;?\007'; cat -v";
    let later = Pane::run_with(script, |it| it.socket = first.launch.socket.with_file_name("next"));
    later.wait_for("^[]10;rgb:1111/2222/3333^G^[]11;rgb:ffff/fafa/f0f0^G");
}

#[test]
fn a_recalled_entry_is_a_draft() {
    let mut pane = Pane::run("cat");
    let viewer = pane.viewer();
    for ending in [Event::Key(KeyCode::Down.into()), key(KeyCode::Char('u'), KeyModifiers::CONTROL)]
    {
        viewer.input(Event::Key(KeyCode::Up.into()));
        assert_eq!(pane.event(), HostEvent::Drafting(true));
        viewer.input(ending);
        assert_eq!(pane.event(), HostEvent::Drafting(false));
    }
}
