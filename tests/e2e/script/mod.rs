//! Starting programs, and supervising and isolating the user's commands.

mod exec;
#[cfg(target_os = "linux")]
mod isolation;
pub mod scripts;
