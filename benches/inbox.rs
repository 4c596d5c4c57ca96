//! Ten real agents that wait for a permission, and the keys that answer them.

#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../tests/e2e/support/mod.rs"]
mod fixtures;
mod support;

use std::time::{Duration, Instant};

use fixtures::real_agents::{Program, RealAgent};
use support::figures::{Table, quantile, time};
use support::terminal::{Terminal, milliseconds};
use support::{Choices, wait_until};

const AGENTS: usize = 10;
/// Ten agents have just started, and a user comes later.
const REST: Duration = Duration::from_secs(3);
/// A quick reader's time for one command.
const READING: Duration = Duration::from_millis(400);

fn main() {
    let programs = [Program::Claude, Program::Codex];
    let names = programs.map(Program::name);
    let choices = Choices::parse(&names);
    let mut table = Table::new("Median of rounds, ms");
    for _ in 0..choices.rounds().unwrap_or(3) {
        let chosen = programs.into_iter().filter(|it| choices.among(&names).contains(&it.name()));
        chosen.for_each(|program| round(program, &mut table));
    }
    println!("{table}");
}

fn round(program: Program, table: &mut Table) {
    let agent = RealAgent::new(program, "");
    let names: Vec<_> = (0..AGENTS).map(|number| format!("s{number}")).collect();
    let command = |name: &str| format!("cp README.md {name}");
    for name in &names {
        agent.begin(name, [program.asking_to_run(&command(name))]);
        agent.item_with(&command(name));
    }
    let mut terminal = Terminal::open(&agent.spinney(&[]));
    terminal.wait(|screen| screen.contents().contains("10 need you"));
    terminal.rest(REST);
    let listing = time(|| agent.ok(&["inbox"]));

    let shows = |name: &str| format!("{name} · permission · Add {name}");
    let mut keys = vec![terminal.time("y", |it| it.contents().contains(&shows(&names[0])))];
    let mut runs = Vec::new();
    for (at, name) in names.iter().enumerate() {
        terminal.rest(READING);
        let (next, pressed) =
            (names.get(at + 1).map_or("s0 · ready".into(), |it| shows(it)), Instant::now());
        keys.push(terminal.time("y", |screen| screen.contents().contains(&next)));
        wait_until("the command has run", || agent.worktree(name).join(name).exists());
        runs.push(milliseconds(pressed.elapsed()));
    }
    for (row, samples, share) in [
        ("Key until the next item, median of 11", &keys, 0.5),
        ("The slowest of the 11 keys", &keys, 1.0),
        ("Key until the command has run", &runs, 0.5),
        ("`spinney inbox`", &vec![listing], 0.5),
    ] {
        table.add(row, program.name(), quantile(samples, share).unwrap());
    }
}
