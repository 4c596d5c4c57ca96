//! The first screen of a large diff, in spinney and in delta, and then keys in that review.

use std::time::{Duration, Instant};

use super::support::figures::{Table, quantile};
use super::support::terminal::{SIZE, Terminal, milliseconds};
use super::support::{SPINNEY, Sandbox, peer, write};
use super::{commit_all, let_files_age, start, wait_until_ready};

const FILES: usize = 5_000;
const PRESSES: usize = 30;
/// Only in added lines.
const ADDED: &str = "derive(";

pub fn compare(sandbox: &Sandbox, rounds: usize) {
    let delta = peer("delta", "cargo install --locked git-delta");
    write_files(sandbox, "compute(");
    sandbox.git(&["init", "-q", "-b", "main"]);
    commit_all(sandbox);
    sandbox.git(&["repack", "-adq", "--window=0"]);
    let worktree = start(sandbox, "work");
    write_files(&worktree, ADDED);
    let_files_age();
    commit_all(&worktree);
    sandbox.spinney(&["check", "work"]);
    wait_until_ready(sandbox, "work");

    let mut table = Table::new("First screen, ms");
    for _ in 0..rounds {
        let [first, whole] = open_review(sandbox).1;
        table.add("spinney, after `d`", "median", first);
        table.add("spinney, until every file is there", "median", whole);
        if delta.is_some() {
            let mut command = worktree.command("sh");
            command.args(["-c", "git diff main HEAD | delta --dark --paging=never"]);
            let started = Instant::now();
            let is_full = |screen: &vt100::Screen| screen.cursor_position().0 == SIZE.1 - 1;
            let shown = Terminal::open(&command).wait(is_full);
            table.add("`git diff` into delta", "median", milliseconds(shown - started));
        }
    }
    println!("{table}\n{}", keys(open_review(sandbox).0));
}

/// Each file has 60 lines, of which 20 call `call`: 40 lines of a diff.
fn write_files(sandbox: &Sandbox, call: &str) {
    for n in 0..FILES {
        let line = |at: usize| {
            let call = if (10..20).contains(&(at % 30)) { call } else { "keep(" };
            format!("export const value{at} = {call}{n}, {});\n", at * n % 977)
        };
        let path = format!("src/area{}/part{}/file{n}.js", n / 200, n / 10);
        write(&sandbox.repo.join(path), (0..60).map(line).collect::<String>());
    }
}

/// With the times until the first screen, and until the whole diff is there.
fn open_review(sandbox: &Sandbox) -> (Terminal, [f64; 2]) {
    let mut terminal = Terminal::open(&sandbox.command(SPINNEY));
    terminal.wait(|screen| screen.contents().contains("ready"));
    terminal.rest(Duration::from_millis(500));
    let pressed = Instant::now();
    let first = terminal.time("d", |screen| screen.contents().contains(ADDED));
    // The agent has written a file too.
    let total = format!("{} files", FILES + 1);
    let is_whole = |screen: &vt100::Screen| screen.contents().contains(&total);
    let whole = match is_whole(terminal.parser.screen()) {
        true => first,
        false => milliseconds(terminal.wait(is_whole) - pressed),
    };
    (terminal, [first, whole])
}

fn keys(mut terminal: Terminal) -> Table {
    let mut table = Table::new("Key to screen, ms");
    let mut record = |row: &str, samples: Vec<f64>| {
        for (column, share) in [("p50", 0.5), ("worst", 1.0)] {
            table.add(row, column, quantile(&samples, share).unwrap());
        }
    };
    let kinds: [(&str, &[&str]); 5] = [
        ("`j`", &["j"]),
        ("Page down", &["\x1b[6~"]),
        ("Next file", &["]"]),
        ("Split and unified", &["s"]),
        ("`G` and `g`", &["G", "g"]),
    ];
    for (row, keys) in kinds {
        let presses = keys.iter().cycle().take(PRESSES);
        record(row, presses.map(|key| terminal.time_change(key)).collect());
    }
    let search = |round: usize| {
        let text = format!("{ADDED}{},", 1000 + round * 130);
        terminal.client.press(format!("/{text}").as_bytes());
        terminal.wait(|screen| screen.contents().contains(&format!("/ {text}")));
        terminal.rest(Duration::from_millis(30));
        terminal.time("\r", |screen| screen.contents().contains(&format!("{text} · 1 of 20")))
    };
    record("Enter to a search's first match", (0..PRESSES).map(search).collect());
    table
}
