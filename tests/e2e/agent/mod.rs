//! What agents are given, what they report, and what keeps them inside their session.

mod contract;
mod git_guard;
mod handover;
mod outside_edits;
mod status;
