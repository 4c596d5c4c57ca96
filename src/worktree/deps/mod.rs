//! Dependencies: finding them, cloning them, pointing the clones at their new place, and telling
//! what has changed in them.

mod cloner;
mod copy;
pub mod edited;
mod find;
pub mod layout;
mod listing;
mod lockfiles;
mod outcome;
pub mod outside;
mod records;
mod relocate;
pub mod rename;

pub use cloner::{Cloner, STAGING};
pub use copy::obstacle_to_sharing;
pub use find::{Item, Kind, Source, Wanted, find, ignored, kind, package_folders};
pub use listing::Listing;
pub use lockfiles::is_lockfile;
pub use outcome::Outcome;
pub use outside::EnvOverrides;
pub use records::{Cloned, Records};
pub use relocate::Relocation;
pub use rename::Rename;
