//! Keeps many sessions busy for a long time, and fails unless what they use levels off.

mod agent;
mod gauges;
#[path = "../support/mod.rs"]
mod support;
mod trend;
mod user;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;

use support::client::Client;
use support::{OTHER_BINARY, SPINNEY, Sandbox};
use trend::Trend;
use user::User;

/// Between two things that the user does.
const PACE: Duration = Duration::from_millis(700);
const STEPS_PER_READING: u32 = 5;

#[derive(Parser)]
struct Options {
    #[arg(default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    minutes: u64,
    #[arg(default_value_t = 50, value_parser = clap::value_parser!(u64).range(2..=400))]
    sessions: u64,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    if std::env::args().nth(1).is_some_and(|role| role == agent::ROLE) {
        agent::play();
        return ExitCode::SUCCESS;
    }
    let options = Options::parse();
    let folder = tempfile::Builder::new().prefix("soak").tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let sandbox = Sandbox::new(&root.join("shop"), &root.join("home"));
    // Their path tells this run's processes from all others, and a build cannot replace them.
    let binary = OTHER_BINARY.get_or_init(|| root.join("spinney"));
    std::fs::copy(SPINNEY, binary).expect("cannot copy the binary");
    std::fs::copy(std::env::current_exe().unwrap(), root.join("agent")).unwrap();
    sandbox.configure(&agent::config(&root.join("agent")));
    sandbox.commit_sources(200);

    let mut user = User::begin(&sandbox, options.sessions as usize);
    let mut screen = Client::spawn(&sandbox.command(binary), 160, 45);
    let (started, length) = (Instant::now(), Duration::from_secs(options.minutes * 60));
    let mut trend = Trend::new(length);
    while started.elapsed() < length {
        for _ in 0..STEPS_PER_READING {
            let next = Instant::now() + PACE;
            user.step();
            screen.press(user.key());
            screen.drain(next.saturating_duration_since(Instant::now()).max(PACE / 4));
        }
        trend.add(started.elapsed(), gauges::read(&sandbox, &root, user.sessions()));
    }
    println!("{trend}\n{user}");
    let rising = trend.rising();
    if rising.is_empty() {
        println!("Everything has levelled off.");
        return ExitCode::SUCCESS;
    }
    println!("Still rising: {}.", rising.join("; "));
    ExitCode::FAILURE
}
