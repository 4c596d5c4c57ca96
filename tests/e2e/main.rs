//! Drives the real binary against real git and PTYs. One test program, so that it links once.

mod command_gates;
mod conflicts;
mod contract;
mod copy_on_write;
mod counts;
mod demo;
mod gate_rules;
mod gates;
mod landing;
mod locks;
mod pane;
mod postgres;
mod refusals;
mod restarts;
mod reviewer;
mod scans;
mod scripts;
mod sessions;
mod shims;
mod spare;
mod status;
mod strategies;
mod support;
mod tui;
mod undo;
mod worktrees;
