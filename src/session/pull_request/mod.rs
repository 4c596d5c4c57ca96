//! Landing through a pull request.

mod news;
mod outage;
mod state;

pub(super) use outage::Outage;
pub(super) use state::{Behind, Ending, Handover, PullRequest};
