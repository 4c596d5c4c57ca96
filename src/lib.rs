//! spinney runs many coding agents at once. `docs/architecture.md` explains how the parts fit.

#![deny(clippy::disallowed_methods)]

pub mod agent;
mod built_in;
pub mod checkpoint;
pub mod cli;
mod columns;
pub mod config;
pub mod daemon;
pub mod demo;
mod diff;
pub mod doctor;
pub mod exec;
pub mod fail_point;
pub mod files;
pub mod gate;
pub mod git;
pub mod github;
pub mod glyph;
pub mod guard;
pub mod host;
pub mod known;
pub mod landing;
pub mod lock;
pub mod pane;
pub mod process;
pub mod project;
pub mod protocol;
pub mod script;
pub mod session;
pub mod setup;
pub mod shell;
pub mod store;
pub mod text;
pub mod tracker;
pub mod tui;
pub mod user_env;
pub mod workspace;
pub mod worktree;
pub mod yaml;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
