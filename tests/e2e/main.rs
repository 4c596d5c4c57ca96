//! Drives the real binary against real git and PTYs. One test program, so that it links once.

mod agent;
mod cli;
mod codebase;
mod daemon;
mod gate;
mod github;
mod history;
mod landing;
mod locks;
mod pane;
mod recovery;
mod script;
mod support;
mod tracker;
mod tui;
mod worktrees;
