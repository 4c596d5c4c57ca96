//! Issues and pull requests, with a fake GitHub behind the real `gh`.

mod gh;
mod github_issues;
mod pull_api;
mod pull_following;
mod pull_requests;
