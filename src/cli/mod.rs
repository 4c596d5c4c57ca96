//! The command line.

mod lock;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::text;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command while holding shared resources
    Lock(lock::Lock),
    /// Show who holds each resource and who waits for it
    Locks(lock::Locks),
    #[command(name = crate::script::supervisor::ROLE, hide = true)]
    Supervise,
    #[command(hide = true)]
    Host,
}

pub fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("spinney: {}", text::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        Some(Command::Lock(lock)) => lock.run(),
        Some(Command::Locks(locks)) => locks.run(),
        Some(Command::Host) => crate::host::serve().map(|()| ExitCode::SUCCESS),
        Some(Command::Supervise) => crate::script::supervisor::main().map(|()| ExitCode::SUCCESS),
        None => anyhow::bail!("no command given"),
    }
}
