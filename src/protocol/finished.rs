//! Finished sessions, a page at a time.

use serde::{Deserialize, Serialize};

use crate::session::view::SessionView;

#[derive(Debug, Serialize, Deserialize)]
pub struct GetFinished {
    /// An earlier page's [`FinishedPage::older`], or `None` for the first page.
    pub before: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FinishedPage {
    /// The one that finished last comes first.
    pub sessions: Vec<SessionView>,
    /// Where the next page starts, if there may be one. It is smaller for each page.
    pub older: Option<u64>,
}
