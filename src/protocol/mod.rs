//! The messages between clients, the daemon and hosts.

pub mod client;
pub mod daemon;
pub mod host;
pub mod locks;
mod overview;
pub mod pane;
pub mod wire;
