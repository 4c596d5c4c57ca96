//! Drives the real binary against real git and PTYs. One test program, so that it links once.

mod gates;
mod locks;
mod pane;
mod refusals;
mod restarts;
mod sessions;
mod scripts;
mod landing;
mod support;
mod worktrees;
