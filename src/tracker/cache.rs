//! The last list that the tracker gave, on disk: to show at once, and while it cannot be reached.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::{Listing, Tracker};
use crate::project::Project;
use crate::{config, files, text};

pub struct Cache {
    file: PathBuf,
    /// Stands for the source, so that one's issues never show as another's.
    source: String,
}

impl Cache {
    pub fn of(project: &Project, config: &config::Issues) -> Self {
        let source = text::fingerprint(format!("{:?} {:?}", config.source, config.command));
        Self { file: project.state.join("issues.cache"), source }
    }

    /// The list, and when it was read. A damaged cache is as good as none.
    pub fn load(&self) -> Option<(Listing, Timestamp)> {
        let stored = rmp_serde::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        let (source, time, listing): (String, _, _) = stored;
        (source == self.source).then_some((listing, time))
    }

    /// Asks the tracker, and keeps its answer.
    pub fn refresh(&self, tracker: &dyn Tracker) -> Result<Listing> {
        let listing = tracker.list()?;
        let stored = rmp_serde::to_vec_named(&(&self.source, Timestamp::now(), &listing))?;
        files::write_atomic(&self.file, stored).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(listing)
    }
}
