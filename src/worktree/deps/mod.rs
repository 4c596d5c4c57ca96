//! Dependencies: finding them in the main checkout, cloning them, pointing the clones at the
//! worktree, and knowing when they are out of date.

mod cloner;
mod copy;
mod find;
mod layout;
mod listing;
mod lockfiles;
mod mirror;
mod outside;
mod relocate;
mod rename;

pub use cloner::{Cloner, Outcome, STAGING};
pub use copy::obstacle_to_sharing;
pub use find::{Item, Kind, find, kind, package_folders};
pub use listing::{Listing, Tree};
pub use lockfiles::is_lockfile;
pub use mirror::Mirror;
pub use relocate::Relocation;
pub use rename::Rename;
