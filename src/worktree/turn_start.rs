//! When a session's turn began, by the clock that stamps files, so that their changes can be
//! compared with it. It is a file in the session's folder, and so outlasts the daemon.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::project::Project;

/// Nanoseconds since 1970.
pub(super) type Time = i64;
pub(super) const MILLISECOND: Time = 1_000_000;
pub(super) const SECOND: Time = 1000 * MILLISECOND;

pub struct TurnStart(PathBuf);

impl TurnStart {
    pub fn of(project: &Project, id: u64) -> Self {
        Self(project.session_dir(id).turn_start())
    }

    /// An earlier start that was never cleared stands.
    pub fn mark(&self) {
        // Without the mark only a note is lost, which must not hold up the turn.
        let _ = File::create_new(&self.0);
    }

    pub fn is_marked(&self) -> bool {
        self.0.exists()
    }

    pub fn clear(&self) {
        let _ = fs::remove_file(&self.0);
    }

    pub(super) fn time(&self) -> Option<Time> {
        let mark = self.0.metadata().ok()?;
        Some(time(mark.mtime(), mark.mtime_nsec()))
    }
}

pub(super) fn time(seconds: i64, nanoseconds: i64) -> Time {
    seconds.saturating_mul(SECOND).saturating_add(nanoseconds)
}

pub(super) fn now() -> Time {
    jiff::Timestamp::now().as_nanosecond() as Time
}

/// Unlike the time of modification, no program can set it back.
pub(super) fn change_time(entry: &Metadata) -> Time {
    time(entry.ctime(), entry.ctime_nsec())
}

/// When `path` last changed. For a deleted one, when its nearest folder did.
pub(super) fn changed_at(path: &Path) -> Time {
    path.ancestors().find_map(|it| it.symlink_metadata().ok()).map_or(0, |it| change_time(&it))
}
