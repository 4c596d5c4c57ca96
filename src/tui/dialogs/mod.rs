//! The layers that float over a screen.

mod approval;
mod batch;
mod issues;
mod locks;
mod new;
mod reply;
mod search;
pub mod sheets;
mod timeline;

pub use approval::Approval;
pub use batch::Batch;
pub use locks::Locks;
pub use new::NewSessions;
pub use reply::Reply;
pub use search::{Filter, Palette};
pub use timeline::Timeline;
