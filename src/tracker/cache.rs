//! The last list that the tracker gave, on disk: to show at once, and while it cannot be reached.
//! The file holds an index and then the bodies, so that a list is read without them.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Issue, Listing, Tracker};
use crate::project::Project;
use crate::{config, files, text};

pub struct Cache {
    file: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Index {
    /// Identifies the source of the issues, so that one source's are never shown as another's.
    source: String,
    read_at: Timestamp,
    listing: Listing,
    body_bytes: Vec<u64>,
    /// The tracker's stamp from just before the list was read.
    #[serde(default)]
    stamp: Option<u64>,
}

impl Index {
    fn into_listing(mut self, mut bodies: impl Read, with_bodies: bool) -> Option<Listing> {
        if with_bodies {
            for (issue, bytes) in self.listing.issues.iter_mut().zip(self.body_bytes) {
                issue.body = read_body(&mut bodies, bytes)?;
            }
        }
        Some(self.listing)
    }
}

impl Cache {
    pub fn of(project: &Project) -> Self {
        Self { file: project.state.join("issues.cache") }
    }

    /// The list, and when it was read.
    pub fn load(
        &self,
        tracker: &dyn Tracker,
        config: &config::Issues,
        with_bodies: bool,
    ) -> Option<(Listing, Timestamp)> {
        let (index, bodies) = self.open().filter(|it| it.0.source == source(tracker, config))?;
        let read_at = index.read_at;
        Some((index.into_listing(bodies, with_bodies)?, read_at))
    }

    /// The list, if the tracker had this stamp when it was read.
    pub(super) fn unchanged(&self, stamp: Option<u64>, with_bodies: bool) -> Option<Listing> {
        let stamp = stamp?;
        let (index, bodies) = self.open().filter(|it| it.0.stamp == Some(stamp))?;
        index.into_listing(bodies, with_bodies)
    }

    /// The last list, of whichever source.
    pub(super) fn last(&self) -> Option<Listing> {
        Some(self.open()?.0.listing)
    }

    pub fn body(&self, id: &str) -> Option<String> {
        let (index, mut bodies) = self.open()?;
        let at = index.listing.issues.iter().position(|issue| issue.id == id)?;
        let (&bytes, before) = index.body_bytes.get(..=at)?.split_last()?;
        let skipped = before.iter().copied().fold(0, u64::saturating_add);
        bodies.seek_relative(skipped.try_into().ok()?).ok()?;
        read_body(&mut bodies, bytes)
    }

    /// Asks the tracker unless nothing has changed, and keeps its answer.
    pub fn refresh(
        &self,
        tracker: &dyn Tracker,
        config: &config::Issues,
        with_bodies: bool,
    ) -> Result<Listing> {
        let stamp = tracker.stamp();
        if let Some(listing) = self.unchanged(stamp, with_bodies) {
            return Ok(listing);
        }
        let mut listing = tracker.list()?;
        let take = |issue: &mut Issue| std::mem::take(&mut issue.body);
        let bodies: Vec<_> = listing.issues.iter_mut().map(take).collect();
        let body_bytes = bodies.iter().map(|body| body.len() as u64).collect();
        let mut index = Index {
            source: source(tracker, config),
            read_at: Timestamp::now(),
            // A list with problems gets no stamp, so that it is read again next time.
            stamp: stamp.filter(|_| listing.problems.is_empty()),
            listing,
            body_bytes,
        };
        let mut stored = rmp_serde::to_vec(&index)?;
        for (issue, body) in index.listing.issues.iter_mut().zip(bodies) {
            stored.extend_from_slice(body.as_bytes());
            issue.body = body;
        }
        files::write_atomic(&self.file, stored).unwrap_or_else(|error| tracing::warn!("{error:#}"));
        Ok(index.listing)
    }

    /// The index, and the file at its first body. A damaged cache is as good as none.
    fn open(&self) -> Option<(Index, BufReader<File>)> {
        let mut file = BufReader::new(File::open(&self.file).ok()?);
        Some((rmp_serde::from_read(&mut file).ok()?, file))
    }
}

fn source(tracker: &dyn Tracker, config: &config::Issues) -> String {
    text::fingerprint(format!("{:?} {:?} {:?}", config.source, config.command, tracker.scope()))
}

fn read_body(bodies: &mut impl Read, bytes: u64) -> Option<String> {
    std::io::read_to_string(bodies.take(bytes)).ok()
}
