//! What a daemon puts right before it serves: a crash, a moved repository and a lost store.

pub mod crash;
pub mod moves;
pub mod rebuild;
