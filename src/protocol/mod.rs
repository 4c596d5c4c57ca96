//! The messages between clients, the daemon and hosts.

pub mod client;
pub mod daemon;
pub mod host;
mod overview;
pub mod pane;
pub mod wire;
