//! spinney runs many coding agents at once. `docs/architecture.md` explains how the parts fit.

pub mod cli;
pub mod config;
pub mod files;
pub mod git;
pub mod host;
pub mod landing;
pub mod lock;
pub mod pane;
pub mod process;
pub mod project;
pub mod protocol;
pub mod script;
pub mod session;
pub mod text;
pub mod tui;
pub mod worktree;
