//! Which files were written during a gate's run, whatever they hold by now.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::plumbing::as_path;
use super::{Staged, Worktree, disk};
use crate::files;
use crate::session::changes::Snapshot;

/// The lines that `git ls-files --debug` prints after each path. The first has the ctime.
const DEBUG_LINES: usize = 5;

impl Worktree {
    /// The mark is a file, since files are stamped by a coarser clock than the one we can read.
    pub fn mark_start_of_run(&self) -> Result<()> {
        files::write_atomic(&self.run_mark(), "")
    }

    fn run_mark(&self) -> PathBuf {
        self.project.session_dir(self.id).join("run.mark")
    }

    /// A snapshot, and its files with a ctime, which no program can set back, after the last mark.
    pub fn snapshot_with_written(&self) -> Result<(Snapshot, Vec<PathBuf>)> {
        let staged = self.stage()?;
        let written = self.written_in_run(&staged)?;
        Ok((staged.snapshot, written))
    }

    fn written_in_run(&self, staged: &Staged) -> Result<Vec<PathBuf>> {
        let mark = files::unless_missing(fs::metadata(self.run_mark()))?;
        let ctime = |file: &fs::Metadata| (file.ctime(), file.ctime_nsec());
        let Some(start) = mark.as_ref().map(ctime) else { return Ok(Vec::new()) };
        // The index has just been refreshed, to the second. Only recent files need another look.
        let listing = staged.git().args(["ls-files", "-z", "--debug"]).bytes()?;
        let mut parts = listing.split(|byte| *byte == 0);
        let (mut path, mut written) = (as_path(parts.next().unwrap_or_default()), Vec::new());
        for part in parts {
            let mut lines = part.splitn(DEBUG_LINES + 1, |byte| *byte == b'\n');
            if lines.next().and_then(seconds).is_none_or(|seconds| seconds >= start.0) {
                let file = disk::entry_at(&self.path, path)?;
                if file.is_some_and(|file| !file.is_dir() && ctime(&file) > start) {
                    written.push(path.to_owned());
                }
            }
            path = lines.last().map_or(Path::new(""), as_path);
        }
        Ok(written)
    }
}

fn seconds(line: &[u8]) -> Option<i64> {
    str::from_utf8(line).ok()?.strip_prefix("  ctime: ")?.split(':').next()?.parse().ok()
}
