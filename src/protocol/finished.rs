//! Finished sessions, a page at a time.

use serde::{Deserialize, Serialize};

use crate::session::view::SessionView;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetFinished {
    /// An earlier page's [`FinishedPage::older`], or `None` for the first page.
    pub before: Option<u64>,
    /// Words that a session's name, title, agent and state must hold between them.
    pub filter: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FinishedPage {
    /// The one that finished last comes first. With a filter, any page may be empty.
    pub sessions: Vec<SessionView>,
    /// Where the next page starts, if there may be one. It is smaller for each page.
    pub older: Option<u64>,
}
