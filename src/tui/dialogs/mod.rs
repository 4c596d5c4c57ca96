//! The layers that float over a screen.

mod approval;
mod issues;
mod locks;
mod new;
mod reply;
mod search;
pub mod sheets;

pub use approval::Approval;
pub use locks::Locks;
pub use new::NewSessions;
pub use reply::Reply;
pub use search::{Filter, Palette};
