//! Drives the real binary against real git and PTYs. One test program, so that it links once.

mod locks;
mod pane;
mod scripts;
mod landing;
mod support;
mod worktrees;
