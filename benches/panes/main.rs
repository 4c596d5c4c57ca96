//! Runs the same programs in spinney's panes and in tmux's. See docs/benchmarks.md.

mod actor;
mod stage;
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use actor::Actor;
use stage::{Stage, View};
use support::client::Client;
use support::figures::{Table, quantile, time};
use support::usage::Usage;
use support::{Choices, peer, run};

const MEASUREMENTS: [&str; 5] = ["memory", "idle", "paint", "flood", "load"];
const BUSY_PANES: usize = 16;
/// Of each half of `load`: without keys, and with them.
const LOAD_TIME: Duration = Duration::from_millis(1500);
/// Long enough for every turn to end and every screen to be saved.
const REST: Duration = Duration::from_millis(2500);
const PAUSE: Duration = Duration::from_millis(50);

fn main() {
    if let [_, role, socket, ..] = &std::env::args().collect::<Vec<_>>()[..]
        && role == actor::ROLE
    {
        return actor::act(socket);
    }
    let choices = Choices::parse(&MEASUREMENTS);
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let tmux = peer("tmux", "micromamba install -c conda-forge tmux=3.6");
    let version = tmux.iter().map(|tmux| run(std::process::Command::new(tmux).arg("-V")));
    let mut table =
        Table::new(version.fold("Panes".into(), |all: String, it| all + ", " + it.trim()));
    let mut stages: Vec<_> = tmux.iter().map(|tmux| stage::tmux(&root, tmux)).collect();
    stages.push(stage::spinney(&root));
    // The TUI gives every pane its size.
    stages.iter().flat_map(|stage| &stage.views).for_each(|view| view.open().drain(PAUSE));
    std::thread::sleep(REST);

    let (mut bare_client, mut bare_actor) = stage::bare(&root);
    for measurement in choices.among(&MEASUREMENTS) {
        let is_steady = ["memory", "idle"].contains(&measurement);
        for _ in 0..if is_steady { 1 } else { choices.rounds().unwrap_or(3) } {
            let mut record = |row: &str, value| table.add(row, "bare PTY", value);
            match measurement {
                "flood" => flood(&mut bare_client, &mut bare_actor, None, &mut record),
                "load" => type_keys(&mut bare_client, LOAD_TIME / 3, &mut record),
                _ => {}
            }
            for Stage { actors, views, usage, .. } in &mut stages {
                for view in views {
                    let mut record = |row: &str, value| table.add(row, view.label, value);
                    measure(measurement, view, actors, usage, &mut record);
                }
            }
        }
    }
    println!("{table}");
}

type Record<'a> = &'a mut dyn FnMut(&str, f64);

fn measure(measurement: &str, view: &View, actors: &mut [Actor], usage: &Usage, record: Record) {
    let started = Instant::now();
    let mut client = view.open();
    let opening = started.elapsed();
    client.drain(PAUSE);
    if measurement != "paint" {
        client.press(view.enter);
        client.drain(PAUSE);
    }
    match measurement {
        "memory" => record("memory, MB", usage.memory_mb()),
        "idle" => {
            client.drain(REST);
            record("idle CPU, %", cpu_share(&mut client, usage, LOAD_TIME));
        }
        "paint" => {
            record("open, ms", opening.as_secs_f64() * 1e3);
            return switch(&mut client, view, record);
        }
        "flood" => flood(&mut client, &mut actors[0], Some(usage), record),
        _ => load(&mut client, &mut actors[1..=BUSY_PANES], usage, record),
    }
    // The next client knows the pane by its signature.
    actors[0].order("lines 50 0");
    client.drain(PAUSE);
    actors[0].wait();
}

fn switch(client: &mut Client, view: &View, record: Record) {
    let Some([next, back]) = view.switch else { return };
    for (keys, pane) in [(next, 1), (next, 2), (back, 1), (back, 0)] {
        let taken = time(|| {
            client.press(keys);
            client.wait_for(actor::signature(pane));
        });
        record("switch, ms", taken);
        client.drain(PAUSE);
    }
}

fn flood(client: &mut Client, actor: &mut Actor, usage: Option<&Usage>, record: Record) {
    actor.order("load");
    actor.wait();
    let before = usage.map_or(0.0, Usage::cpu_ms);
    let taken = time(|| {
        actor.order("flood");
        client.wait_for(actor::FLOOD_END);
    });
    record("flood, MB/s", actor::FLOOD_BYTES as f64 / 1e3 / taken);
    usage.inspect(|usage| record("flood CPU, ms", usage.cpu_ms() - before));
    actor.wait();
}

fn load(client: &mut Client, busy: &mut [Actor], usage: &Usage, record: Record) {
    let warm_up = PAUSE * 6;
    let frames = ((warm_up + LOAD_TIME * 2).as_secs_f64() * 30.0) as usize;
    for (pane, actor) in busy.iter_mut().enumerate() {
        actor.order(&format!("redraw {frames} {pane}"));
    }
    client.drain(warm_up);
    record("hidden panes CPU, %", cpu_share(client, usage, LOAD_TIME));
    type_keys(client, LOAD_TIME, record);
    busy.iter_mut().for_each(Actor::wait);
}

/// In percent of one core.
fn cpu_share(client: &mut Client, usage: &Usage, length: Duration) -> f64 {
    let before = usage.cpu_ms();
    let taken = time(|| client.drain(length));
    (usage.cpu_ms() - before) / taken * 100.0
}

fn type_keys(client: &mut Client, length: Duration, record: Record) {
    let started = Instant::now();
    let keys = (b'a'..=b'z').cycle().take_while(|_| started.elapsed() < length);
    let press = |key| {
        client.drain(Duration::from_millis(5));
        time(|| {
            client.press(&[key]);
            client.wait_for(actor::echo_of(key));
        })
    };
    let delays: Vec<_> = keys.map(press).collect();
    for (row, share) in [("key p50, µs", 0.5), ("key p99, µs", 0.99)] {
        record(row, quantile(&delays, share).unwrap() * 1e3);
    }
}
