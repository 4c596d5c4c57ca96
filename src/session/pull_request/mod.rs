//! Landing through a pull request.

mod following;
mod jobs;
mod news;
mod outage;
mod state;

pub(super) use outage::Outage;
pub(super) use state::PullRequest;
