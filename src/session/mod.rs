//! A session's life as a pure state machine, and the plain data that describes it.

pub mod changes;
pub mod name;
pub mod view;

pub use name::SessionName;
