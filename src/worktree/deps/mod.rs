//! Dependencies: finding them in the main checkout, cloning them, pointing the clones at the
//! worktree, and knowing when they are out of date.

mod cloner;
mod copy;
mod find;
mod layout;
mod lockfiles;
mod outside;
mod relocate;
mod rename;

pub use cloner::{Cloner, STAGING};
pub use find::{Item, find};
pub use lockfiles::is_lockfile;
pub use rename::Rename;
