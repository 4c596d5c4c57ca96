//! The job that a session has under way.

use std::path::PathBuf;

use jiff::Timestamp;

use super::event::Job;
use crate::config::GateKind;

#[derive(Clone, Debug, PartialEq)]
pub struct RunningJob {
    pub job: Job,
    /// The kind of gate that a [`Job::Gate`] runs.
    pub kind: Option<GateKind>,
    pub cancelled: bool,
    /// The merge queue wants its commit cancelled.
    pub is_interrupted: bool,
    pub step: Step,
    /// The gate's command has started.
    pub has_run: bool,
    /// It was started before the snapshot that confirms its files. If that snapshot differs, the
    /// run is for files that nobody asked to have checked.
    pub is_speculative: bool,
    pub since: Timestamp,
    pub log: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Starting,
    Doing(String),
    WaitingFor(String),
    Running,
}

impl RunningJob {
    pub fn new(job: Job, kind: Option<GateKind>, is_speculative: bool, since: Timestamp) -> Self {
        let (cancelled, is_interrupted, has_run, step) = (false, false, false, Step::Starting);
        Self {
            job,
            kind,
            cancelled,
            is_interrupted,
            step,
            has_run,
            is_speculative,
            since,
            log: None,
        }
    }

    pub fn is_gate(&self) -> bool {
        matches!(self.job, Job::Gate { .. } | Job::GateOnBase { .. })
    }

    pub fn awaited_resource(&self) -> Option<&str> {
        if let Step::WaitingFor(resource) = &self.step { Some(resource) } else { None }
    }
}
