//! Ends a program that has outlived its host, even if no daemon ever learnt of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;

use crate::process::tree::{self, Identity, Marker};

/// How long a program gets between SIGHUP and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

/// A file that holds a run's marker, from when its host listens until its processes have gone.
pub struct Run(PathBuf);

impl Run {
    pub fn in_dir(history: &Path) -> Self {
        Self(history.join("run"))
    }

    /// Records the marker if it can, since a full disk is no reason to refuse a pane.
    pub fn begin(&self, marker: &Marker) {
        let _ = serde_json::to_vec(marker).map(|text| fs::write(&self.0, text));
    }

    /// Records the program's pid too, in case its environment and so its marker cannot be read.
    pub fn note_program(&self, marker: &Marker, pid: u32) {
        let note = serde_json::to_vec(&(marker, Identity::of_pid(pid)));
        let _ = note.map(|text| fs::write(self.0.with_extension("program"), text));
    }

    fn program(&self, marker: &Marker) -> Option<Identity> {
        let note = fs::read(self.0.with_extension("program")).ok()?;
        let (run, program): (Marker, _) = serde_json::from_slice(&note).ok()?;
        (run == *marker).then_some(program)
    }

    pub fn marker(&self) -> Option<Marker> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    /// See [`Marker::end`] for `leader`.
    pub fn end(&self, marker: &Marker, leader: Option<u32>) {
        tree::end_run(Some(marker), leader, self.program(marker), Signal::HUP, GRACE);
        if self.marker().as_ref() == Some(marker) {
            let _ = fs::remove_file(&self.0);
        }
    }
}
