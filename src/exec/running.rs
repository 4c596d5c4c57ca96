//! A program that has been started, and the way to end it with all that it started.

use std::process::Child;

use rustix::process::Signal;

use crate::process::tree::{self, Marker};

pub struct Running {
    pub child: Child,
    marker: Option<Marker>,
}

impl Running {
    pub(super) fn new(child: Child, marker: Option<Marker>) -> Self {
        Self { child, marker }
    }

    /// Returns when the run's processes are gone: those in the group or session that the program
    /// leads, those with its marker, and their descendants. The child must not have been waited for,
    /// or its id could be another's.
    pub fn end_tree(&self) {
        tree::end_run(self.marker.as_ref(), Some(self.child.id()), None, Signal::TERM, tree::GRACE);
    }
}
