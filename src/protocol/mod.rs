//! The messages between clients, the daemon and hosts.

pub mod agents;
pub mod client;
pub mod daemon;
pub mod database;
pub mod finished;
pub mod history;
pub mod host;
pub mod inbox;
pub mod output;
pub mod overview;
pub mod pane;
pub mod repository;
pub mod review;
pub mod wire;
