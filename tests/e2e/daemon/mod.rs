//! Sessions from start to end, and the daemon that serves them.

mod checkpoints;
mod clean;
mod dropping;
mod frames;
mod growth;
mod inbox;
mod privacy;
mod reset_db;
mod servers;
mod sessions;
mod trying;
