//! Commands, scans and reviewers that judge a session's changes.

mod command_gates;
mod counts;
mod gate_rules;
mod gates;
mod hidden_failures;
mod reruns;
mod reviewer;
mod scans;
