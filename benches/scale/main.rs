//! Every command, key and hook, as sessions pile up and the repository grows. See docs/benchmarks.md.

mod changes;
mod keys;
mod monorepo;
mod queries;
mod stage;
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use stage::{Peers, Stage};
use support::Choices;
use support::figures::Table;

const SESSIONS: [(&str, usize); 3] = [("one", 1), ("some", 30), ("many", 300)];
const FILES: [(&str, usize); 3] = [("small", 100), ("medium", 7_000), ("large", 70_000)];
const PARTS: [&str; 5] = ["changes", "queries", "keys", "cold", "pool"];
/// A probe that has used this much time in one cell sits out the remaining rounds.
const TIME_PER_PROBE: Duration = Duration::from_millis(500);

fn main() {
    let names = |sizes: [(&'static str, usize); 3]| sizes.map(|(name, _)| name);
    let choices = Choices::parse(&[&names(SESSIONS)[..], &names(FILES), &PARTS].concat());
    let chosen = |sizes| {
        let named = choices.among(&names(sizes));
        sizes.into_iter().filter(move |(name, _)| named.contains(name)).map(|(_, size)| size)
    };
    let (peers, rounds) = (Peers::find(), choices.rounds().unwrap_or(9));
    let table = |part| (part, Table::new(format!("{}; sessions / files", title(part))));
    let mut tables: Vec<_> = choices.among(&PARTS).into_iter().map(table).collect();
    for sessions in chosen(SESSIONS) {
        let mut stage = Stage::new(sessions, &peers);
        for files in chosen(FILES) {
            stage.grow(files);
            let thousands = format!("{}k", files / 1000);
            let files = if files < 1000 { files.to_string() } else { thousands };
            for (part, table) in &mut tables {
                let cell = &mut Cell { table, column: format!("{sessions} / {files}"), rounds };
                match *part {
                    "changes" => changes::measure(&mut stage, cell),
                    "queries" => queries::measure(&stage, cell),
                    "keys" => keys::measure(&stage, cell),
                    "pool" if stage.may_have_pool() => changes::measure_with_pool(&mut stage, cell),
                    "pool" => {}
                    _ => queries::measure_cold(&stage, cell),
                }
            }
        }
    }
    tables.iter().for_each(|(_, table)| println!("{table}"));
}

fn title(part: &str) -> &'static str {
    match part {
        "changes" => "Changes, ms",
        "queries" => "Queries and hooks, ms",
        "keys" => "Keys, ms",
        "pool" => "From the pool, ms",
        _ => "With no daemon running, ms",
    }
}

/// One column of a table.
struct Cell<'a> {
    table: &'a mut Table,
    column: String,
    rounds: usize,
}

impl Cell<'_> {
    fn add(&mut self, row: &str, value: f64) {
        self.table.add(row, &self.column, value);
    }

    /// Measures each of `probes` in turn, round after round.
    fn take_turns<P>(&mut self, probes: &mut [P], mut measure: impl FnMut(&mut P, &mut Self)) {
        let mut spent = vec![Duration::ZERO; probes.len()];
        for _ in 0..self.rounds {
            let due = probes.iter_mut().zip(&mut spent).filter(|it| *it.1 < TIME_PER_PROBE);
            for (probe, spent) in due {
                let started = Instant::now();
                measure(probe, self);
                *spent += started.elapsed();
            }
        }
    }
}
