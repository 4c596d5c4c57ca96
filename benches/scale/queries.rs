//! Commands that change nothing and hooks, with a daemon running; and the first command without one.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, Signal};
use spinney::process::vars;
use spinney::protocol::wire;

use crate::stage::Stage;
use crate::support::figures::time;
use crate::support::{run, wait_until, write};
use crate::{Cell, keys};

pub fn measure(stage: &Stage, cell: &mut Cell) {
    let issue = stage.open[0].as_str();
    let shown = stage.show(issue);
    let (name, worktree) = (shown["name"].as_str().unwrap(), shown["worktree"].as_str().unwrap());
    let ours = |line: &str| {
        let words: Vec<_> = line.split(' ').map(|it| if it == "N" { name } else { it }).collect();
        (format!("`{line}`"), Some(stage.spinney(&words)))
    };
    let git = |line: &str| {
        let mut command = stage.sandbox.command("git");
        command.current_dir(worktree).args(line.split(' '));
        (format!("*`git {line}`*"), Some(command))
    };
    let tmux =
        |line: &str| (format!("*`tmux {line}`*"), stage.tmux(&line.split(' ').collect::<Vec<_>>()));
    let worktrunk = stage.peers.worktrunk.as_ref().map(|program| {
        let mut command = stage.sandbox.command(program);
        command.arg("list");
        command
    });
    let completion = |row: &str, command| {
        let mut command = stage.spinney(&["--", "spinney", command, ""]);
        command.env("SPINNEY_COMPLETE", "fish");
        (row.to_owned(), Some(command))
    };
    let probes = [
        ours("list"),
        ("*`wt list`*".into(), worktrunk),
        git("worktree list"),
        tmux("list-windows"),
        ours("list --json"),
        ours("list --all"),
        ours("show N"),
        ("`show ISSUE`".into(), Some(stage.spinney(&["show", issue]))),
        ours("path N"),
        ours("wait N --until ready"),
        ours("screen N"),
        tmux("capture-pane -p"),
        ours("events N"),
        ours("events"),
        ours("checkpoints N"),
        ours("comments N"),
        ours("draft N"),
        ours("diff N"),
        ours("check N"),
        git("status"),
        ours("shell N -- true"),
        ours("locks"),
        ours("lock db -- true"),
        ours("issues"),
        ours("clean"),
        completion("Completing a session", "show"),
        completion("Completing an issue", "new"),
    ];
    let mut probes: Vec<_> = probes.into_iter().filter_map(|(row, it)| Some((row, it?))).collect();
    cell.take_turns(&mut probes, |(row, command), cell| cell.add(row, time(|| run(command))));
    hooks(stage, shown["id"].as_u64().unwrap(), cell);
}

/// As an agent runs them in a turn, with the daemon reading what they leave.
fn hooks(stage: &Stage, id: u64, cell: &mut Cell) {
    let as_agent = |args: &[&str]| {
        let mut command = stage.spinney(args);
        command.env(vars::INBOX, stage.project.session_dir(id).inbox());
        command
    };
    let payload = stage.sandbox.home.join("payload");
    stage.hold_turns(true);
    stage.sandbox.spinney(&["send", &stage.open[0], "Again"]);
    stage.wait(&stage.open[0], "working");
    cell.take_turns(&mut ["PreToolUse", "PostToolUse"], |event, cell| {
        let said = serde_json::json!({
            "hook_event_name": event,
            "session_id": "bench",
            "tool_name": "Bash",
            "tool_input": {"command": "git status && ./gradlew test | tail -n 20"},
        });
        write(&payload, said.to_string());
        let mut hook = as_agent(&["hook"]);
        hook.stdin(File::open(&payload).unwrap());
        cell.add(&format!("The hook {event}"), time(|| run(&mut hook)));
    });
    cell.add("`report done`, once", time(|| run(&mut as_agent(&["report", "done"]))));
    stage.settle();
    stage.hold_turns(false);
}

/// First the agents live on, as after a crash or an upgrade. Then they are stopped too.
pub fn measure_cold(stage: &Stage, cell: &mut Cell) {
    let command = |mut command: Command| time(|| run(&mut command));
    let probes: &mut [(&str, &dyn Fn() -> f64)] = &mut [
        ("`events N`", &|| command(stage.spinney(&["events", &stage.open[0]]))),
        ("`show N`", &|| command(stage.spinney(&["show", &stage.open[0]]))),
        ("`list`", &|| command(stage.spinney(&["list"]))),
        ("First frame", &|| keys::first_frame(&stage.spinney(&[])).1),
    ];
    cell.take_turns(probes, |(row, probe), cell| {
        end_daemon(stage);
        cell.add(row, probe());
        stage.settle();
    });
    cell.add("Memory of the daemon and hosts afterwards, MB", stage.usage.memory_mb());
    let probes: &mut [(&str, &dyn Fn() -> f64)] = &mut [
        ("After `shutdown`: `events N`", probes[0].1),
        ("After `shutdown`: first frame", probes[3].1),
    ];
    cell.take_turns(probes, |(row, probe), cell| {
        stage.sandbox.spinney(&["shutdown"]);
        cell.add(row, probe());
        stage.settle();
    });
}

fn end_daemon(stage: &Stage) {
    let socket = UnixStream::connect(stage.project.daemon_socket()).unwrap();
    let daemon = Pid::from_raw(wire::peer_pid(&socket).unwrap() as i32).unwrap();
    rustix::process::kill_process(daemon, Signal::TERM).unwrap();
    let lock = File::open(stage.project.state.join("daemon.lock")).unwrap();
    wait_until("the daemon has ended", || lock.try_lock().is_ok());
}
