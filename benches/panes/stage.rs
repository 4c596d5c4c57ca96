//! A contender with its panes running, and the ways to look at the first of them.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::actor::{self, Actor};
use crate::support::client::Client;
use crate::support::usage::Usage;
use crate::support::{SPINNEY, Sandbox, run, write};

pub const PANES: usize = 30;
const LINES: usize = 10_000;
const COLUMNS: u16 = 160;
const ROWS: u16 = 45;

pub struct View {
    pub label: &'static str,
    command: Command,
    /// The keys that send later keys to the pane.
    pub enter: &'static [u8],
    /// The keys that show the next pane and the one before.
    pub switch: Option<[&'static [u8]; 2]>,
}

impl View {
    /// Returns once the first pane shows.
    pub fn open(&self) -> Client {
        let mut client = Client::spawn(&self.command, COLUMNS, ROWS);
        client.wait_for(actor::signature(0));
        client
    }
}

pub struct Stage {
    /// tmux ends by itself when these are dropped.
    pub actors: Vec<Actor>,
    pub views: Vec<View>,
    pub usage: Usage,
    _sandbox: Sandbox,
}

/// Where actors report, and the command that starts one.
fn casting(root: &Path, name: &str) -> (UnixListener, [String; 3]) {
    let (program, socket) = (std::env::current_exe().unwrap(), root.join(name));
    let text = |path: PathBuf| path.into_os_string().into_string().unwrap();
    (UnixListener::bind(&socket).unwrap(), [text(program), actor::ROLE.into(), text(socket)])
}

/// Starts each pane in turn, and fills its history.
fn cast(listener: &UnixListener, start: impl Fn(usize)) -> Vec<Actor> {
    let fill = |pane| {
        start(pane);
        let mut actor = Actor::accept(listener);
        actor.order(&format!("lines {LINES} {pane}"));
        actor.wait();
        actor
    };
    (0..PANES).map(fill).collect()
}

pub fn spinney(root: &Path) -> Stage {
    let (usage, (listener, actor)) = (Usage::from_now(SPINNEY.as_ref()), casting(root, "spinney"));
    let sandbox = Sandbox::new(&root.join("shop"), &root.join("home"));
    sandbox.git(&["init", "-q", "-b", "main"]);
    sandbox.git(&["commit", "-q", "--allow-empty", "-m", "First commit"]);
    let command = [&actor[..], &["{prompt}".into()]].concat();
    // With `quiet`, hosts also watch their screens, as they do for real agents.
    sandbox.configure(&format!(
        "agent = 'actor'\nmax_running = {PANES}\n[agents.actor]\ncommand = {command:?}\nquiet = '1s'\n"
    ));
    let view = |label, args: &[&str], enter, switch| {
        let mut command = sandbox.command(SPINNEY);
        command.args(args);
        View { label, command, enter, switch }
    };
    let views = vec![
        view("attach", &["attach", "pane-00"], b"", None),
        view("TUI", &[], b"\r", Some([b"j", b"k"])),
    ];
    let actors = cast(&listener, |pane| {
        sandbox.spinney(&["new", "--name", &format!("pane-{pane:02}"), "--prompt", "Print"]);
    });
    Stage { actors, views, usage, _sandbox: sandbox }
}

pub fn tmux(root: &Path, program: &Path) -> Stage {
    let (usage, (listener, actor)) = (Usage::from_now(program), casting(root, "tmux"));
    let sandbox = Sandbox::new(root, &root.join("tmux-home"));
    let config = format!("set -g history-limit {LINES}\nset -g status off\n");
    write(&root.join("tmux.conf"), config + "bind -n C-n next\nbind -n C-p prev\n");
    let tmux = |args: &[&str]| {
        let mut command = sandbox.command(program);
        command.args(["-u", "-f", "tmux.conf", "-S"]).arg(root.join("tmux-server")).args(args);
        command
    };
    let (columns, rows) = (COLUMNS.to_string(), ROWS.to_string());
    let first = ["new-session", "-d", "-x", &columns, "-y", &rows];
    let actors = cast(&listener, |pane| {
        run(tmux(if pane == 0 { &first } else { &["new-window", "-d"] }).args(&actor));
    });
    let switch = Some([&b"\x0e"[..], b"\x10"]);
    let views = vec![View { label: "tmux", command: tmux(&["attach"]), enter: b"", switch }];
    Stage { actors, views, usage, _sandbox: sandbox }
}

/// One actor with nothing between it and the terminal.
pub fn bare(root: &Path) -> (Client, Actor) {
    let (listener, [program, args @ ..]) = casting(root, "bare");
    let client = Client::spawn(Command::new(program).args(args).current_dir(root), COLUMNS, ROWS);
    (client, Actor::accept(&listener))
}
