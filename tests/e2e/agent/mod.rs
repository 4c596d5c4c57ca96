//! What agents are given, what they report, and what keeps them inside their session.

mod asking;
mod contract;
mod git_guard;
mod handoff;
mod handover;
mod outside_edits;
mod starting;
mod status;
