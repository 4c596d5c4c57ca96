//! The layers that float over a screen.

mod agent_choice;
mod answer;
mod approval;
mod batch;
mod database;
mod dropped;
mod handoff;
mod help;
mod issues;
mod locks;
mod matching;
mod new;
pub mod questions;
pub mod reference;
mod reply;
mod search;
mod start;
mod text_dialog;
mod timeline;

pub use answer::answer;
pub use approval::Approval;
pub use batch::Batch;
pub use database::DatabaseQuestion;
pub use handoff::Handoff;
pub use help::Help;
pub use locks::Locks;
pub use new::NewSessions;
pub use reply::Reply;
pub use search::{Filter, Palette};
pub use timeline::Timeline;
