//! A session's life as a pure state machine, and the plain data that describes it.

pub mod changes;
