//! spinney runs many coding agents at once. `docs/architecture.md` explains how the parts fit.

#![deny(clippy::disallowed_methods)]

pub mod agent;
mod built_in;
mod checkpoint;
pub mod cli;
mod columns;
pub mod config;
mod daemon;
mod demo;
mod diff;
mod doctor;
pub mod error;
mod exec;
pub mod fail_point;
pub mod files;
pub mod gate;
pub mod git;
pub mod github;
pub mod glyph;
mod guard;
pub mod host;
mod known;
pub mod landing;
pub mod lock;
pub mod pane;
pub mod process;
pub mod project;
pub mod protocol;
pub mod repo;
pub mod script;
pub mod session;
pub mod setup;
pub mod shell;
pub mod store;
pub mod text;
pub mod tracker;
pub mod tui;
mod user_env;
pub mod workspace;
pub mod worktree;
mod yaml;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
