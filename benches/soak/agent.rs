//! An agent that never stops printing, and for each message edits, takes a lock and ends its turn.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::write;

pub const ROLE: &str = "agent";
/// In a message, this asks for a turn that prints enough to fill a pane's history soon.
pub const LOUD: &str = "loudly";
/// In a message, this asks for a change that fails the gate, so that a fix round follows.
pub const CARELESS: &str = "carelessly";

pub fn config(program: &Path) -> String {
    format!(
        r#"
agent = "busy"
max_running = 500
agents.busy.command = [{program:?}, "{ROLE}"]
resources.db = {{ slots = 2, commands = ["cksum"] }}

[[gates]]
name = "no-debugger"
forbid = "debugger"

[[gates]]
name = "lint"
run = "true"

[[gates]]
name = "test"
run = 'cat src/area0/part1/*; ! grep -r broken work'
locks = ["db"]
"#
    )
}

pub fn play() {
    std::thread::spawn(|| {
        for tick in 0u64.. {
            print!(
                "\r\x1b[K\x1b[2mThinking ({tick})\x1b[m{}",
                if tick % 4 == 0 { "\n" } else { "" }
            );
            let _ = std::io::stdout().flush();
            std::thread::sleep(Duration::from_secs(1));
        }
    });
    let messages = std::io::stdin().lines().map_while(Result::ok);
    for (turn, message) in [String::new()].into_iter().chain(messages).enumerate() {
        take_turn(turn, &message);
    }
}

fn take_turn(turn: usize, message: &str) {
    let session = std::env::var("SPINNEY_SESSION").unwrap();
    let lines = if message.contains(LOUD) { 1500 } else { 60 };
    let line = |n| format!("\x1b[32m+\x1b[m {n:5} {}\n", "export const value = 1; ".repeat(3));
    print!("{}", (0..lines).map(line).collect::<String>());
    // A session's successor edits the same file, so that landings do not grow the project.
    let seat = session.split('-').next().unwrap();
    let state = if message.contains(CARELESS) { "broken" } else { "fine" };
    write(Path::new(&format!("work/{seat}.txt")), format!("{session}, turn {turn}: {state}\n"));
    for words in [&["cksum", "package.json"][..], &["spinney", "report", "done", "Edited a file"]] {
        Command::new(words[0]).args(&words[1..]).stdin(Stdio::null()).status().unwrap();
    }
}
