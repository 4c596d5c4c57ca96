//! Supervising and isolating the user's commands.

#[cfg(target_os = "linux")]
mod isolation;
pub mod scripts;
