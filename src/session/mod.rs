//! A session's life as a pure state machine, and the plain data that describes it.
//!
//! A [`Session`] is made of smaller machines, which [`transitions`] joins.
//! [`Session::step`] records an event, then compares what the state calls for with what is under
//! way and returns the difference as effects. A restart forgets what was under way and does the same.

mod agent;
mod agent_text;
mod alarm;
pub mod changes;
pub mod checkpoints;
mod checks;
pub mod comment;
mod commit_message;
pub mod conflict;
pub mod credit;
mod describe;
pub mod dialog;
pub mod digest;
pub mod event;
mod files;
pub mod flags;
pub mod host_event;
pub mod inbox;
mod job;
mod landing;
pub mod name;
pub mod outcome;
mod own_lock;
mod phase;
pub mod plan;
#[cfg(test)]
mod properties;
pub mod pull;
mod pull_request;
pub mod queue;
mod rebuilt;
pub mod repository;
mod retention;
pub mod review;
mod spec;
pub mod stack;
mod summaries;
pub mod texts;
mod transitions;
pub mod usage_by;
pub mod view;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use agent::{Conversation, GO_ON, Reporting};
pub use agent_text::AgentText;
pub use commit_message::SubjectStyle;
pub use describe::{detail, view};
pub use name::SessionName;
pub use rebuilt::{RecoveredState, rebuilt};
pub use retention::Retention;
pub use spec::{Origin, Spec};
pub use transitions::gates::tree_being_checked;
pub use transitions::handoff::check_handoff;
pub use transitions::landing::place_in_queue;
pub use transitions::stack::{as_parent, builds_on_pushed};

use crate::error::Error;
use agent::Agent;
use changes::Snapshot;
use checkpoints::Turns;
use checks::Checks;
use event::{Effect, Event, Rules};
use files::Files;
use job::RunningJob;
use landing::LandingRecord;
use own_lock::OwnLock;
use phase::{Lifecycle, Next, Phase};
use plan::Plan;
use pull::PullRef;
use pull_request::PullRequest;
use review::ReviewState;
use texts::DraftKind;
use usage_by::UsageBy;
use view::{PlanView, PullView, Reason, State};

/// The flattened parts share one JSON object, which is the stored form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub spec: Spec,
    #[serde(flatten)]
    lifecycle: Lifecycle,
    #[serde(flatten)]
    files: Files,
    #[serde(flatten)]
    agent: Agent,
    #[serde(flatten)]
    checks: Checks,
    #[serde(flatten)]
    own_lock: OwnLock,
    #[serde(flatten)]
    landing: LandingRecord,
    #[serde(default, rename = "published")]
    pull_request: Option<PullRequest>,
    #[serde(default)]
    turns: Turns,
    #[serde(default)]
    plan: Option<Plan>,
    #[serde(default, rename = "desk")]
    review: ReviewState,
    notes: Vec<String>,
    #[serde(default, rename = "keeping")]
    pub retention: Retention,
    #[serde(skip)]
    job: Option<RunningJob>,
}

impl Session {
    pub fn new(spec: Spec, conversation: String, now: Timestamp) -> Self {
        let taken_up = spec.remote.as_ref().and_then(|remote| remote.taken_up.clone());
        Self {
            spec,
            lifecycle: Lifecycle::new(Phase::Queued, now),
            files: Files::default(),
            agent: Agent::new(conversation, 0),
            checks: Checks::default(),
            own_lock: OwnLock::default(),
            landing: LandingRecord::default(),
            pull_request: taken_up.map(|it| PullRequest::new(it.pull, it.head)),
            turns: Turns::default(),
            plan: None,
            review: ReviewState::default(),
            notes: Vec::new(),
            retention: Retention::Undated,
            job: None,
        }
    }

    pub fn planning_first(self, plans: bool) -> Self {
        Self { plan: plans.then(Plan::default), ..self }
    }

    /// An `Err` refuses a user's command, and leaves the session as it was.
    pub fn step(&mut self, event: Event, rules: &Rules) -> Result<Vec<Effect>, Error> {
        let before = (self.state(), self.reason());
        transitions::record(self, event, rules)?;
        let effects = transitions::advance(self, rules);
        if before != (self.state(), self.reason()) {
            self.lifecycle.since = rules.now;
        }
        Ok(effects)
    }

    /// When it next wants [`Event::Reconsider`].
    pub fn next_alarm(&self) -> Option<Duration> {
        let outage = self.landing.outage.as_ref().and_then(|outage| outage.retry_at);
        let parts = [self.agent.next_alarm(), self.files.next_alarm(), self.turns.next_alarm()];
        parts.into_iter().chain([self.own_lock.alarm.time(), outage]).flatten().min()
    }

    pub fn phase(&self) -> &Phase {
        self.lifecycle.phase()
    }

    pub fn state(&self) -> State {
        self.phase().state()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.phase().reason()
    }

    pub fn since(&self) -> Timestamp {
        self.lifecycle.since
    }

    /// Nothing is left to do for it, so the daemon can forget it.
    pub fn is_closed(&self) -> bool {
        matches!(self.phase(), Phase::Closed(_))
    }

    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    pub fn usage(&self) -> UsageBy {
        UsageBy { agent: self.agent.usage(), reviewers: self.checks.reviewer_usage() }
    }

    pub fn review(&self) -> &ReviewState {
        &self.review
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.files.snapshot()
    }

    pub fn has_worktree(&self) -> bool {
        self.files.is_prepared() && !self.phase().is_over()
    }

    /// Why it has no files to show or to check.
    pub fn lack_of_files(&self) -> Error {
        match (self.phase(), self.files.error()) {
            (Phase::NeedsYou { detail, next: Next::Restore, .. }, _) => Error::refused(detail),
            (_, Some(why)) => Error::refused(why),
            _ => self.refusal("has no worktree yet"),
        }
    }

    /// A job is changing the worktree, so a snapshot would show a state that means nothing.
    fn is_job_changing_files(&self) -> bool {
        self.job.as_ref().is_some_and(|running| !running.is_gate())
    }

    /// Its files have changed, or may have while no daemon ran, and no snapshot has covered that.
    fn is_unverified(&self) -> bool {
        self.has_worktree() && self.files.freshness.is_stale() && !self.is_job_changing_files()
    }

    /// This daemon has taken a snapshot of it.
    pub fn was_ever_verified(&self) -> bool {
        self.files.freshness.covers(1)
    }

    /// No snapshot or scan is about to change its view. In a turn that is never worth the wait.
    pub fn is_settled(&self) -> bool {
        let is_held = self.files.churn.held_until().is_some();
        self.phase().is_in_turn() || is_held || !(self.is_unverified() || self.checks.is_scanning())
    }

    /// A stamp for [`Self::has_snapshot_since`] that stands for every change that is known by now.
    pub fn change_stamp(&self) -> u64 {
        self.files.freshness.stamp()
    }

    /// Also true if no such snapshot is to come.
    pub fn has_snapshot_since(&self, stamp: u64) -> bool {
        // In a turn the files may never hold still for long enough to be scanned.
        let is_final = !self.checks.is_scanning() && !self.files.freshness.is_provisional();
        (self.files.freshness.covers(stamp) && (is_final || self.phase().is_in_turn()))
            || !self.has_worktree()
            || self.is_job_changing_files()
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    /// No job, snapshot, scan or checkpoint is under way.
    pub fn is_at_rest(&self) -> bool {
        !(self.has_job()
            || self.files.freshness.is_under_way()
            || self.checks.is_scanning()
            || self.turns.is_saving())
    }

    /// A `stop` has taken effect, or has been overtaken.
    pub fn has_stopped(&self) -> bool {
        !self.lifecycle.is_stop_requested && self.job.as_ref().is_none_or(|job| !job.cancelled)
    }

    /// The user's check has not finished.
    pub fn is_check_due(&self) -> bool {
        self.checks.is_requested()
    }

    pub fn is_checkpoint_due(&self) -> bool {
        self.turns.is_checkpoint_due()
    }

    /// Whether a change among the locks could move it on.
    pub fn depends_on_locks(&self) -> bool {
        let is_waiting = self.job.as_ref().is_some_and(|job| job.awaited_resource().is_some());
        is_waiting || self.agent.has_gone_quiet() || self.own_lock.reported().is_some()
    }

    /// Why the last approval did not land.
    pub fn landing_failure(&self) -> Option<&str> {
        self.landing.failure.as_deref()
    }

    /// Why the last `sync` or rewrite did not happen.
    pub fn sync_failure(&self) -> Option<&str> {
        self.landing.sync_failure.as_deref()
    }

    /// It has landed, and a running git keeps its worktree from going.
    pub fn awaits_git(&self) -> bool {
        self.phase().has_just_landed() && self.landing.awaited_git.is_some()
    }

    /// The last approval or `publish` has reached GitHub, or waits until it can.
    pub fn has_pushed_or_waits(&self) -> bool {
        self.landing.has_pushed || self.landing.outage.is_some()
    }

    /// The pull request that has to be followed.
    pub fn pull(&self) -> Option<&PullRef> {
        self.pull_request.as_ref().filter(|_| !self.phase().is_over()).map(|it| it.reference())
    }

    pub fn pull_view(&self) -> Option<PullView> {
        self.pull_request.as_ref().map(|it| it.view(self.files.tree()))
    }

    pub fn is_planning(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| !plan.is_approved())
    }

    /// It is a question, and has changed no file.
    pub fn is_only_asking(&self) -> bool {
        self.spec.is_question && !self.files.has_changes()
    }

    pub fn plan(&self) -> Option<PlanView> {
        self.plan.as_ref().map(|plan| plan.view(self.files.has_changes()))
    }

    /// The user's text, else the agent's, else the default. Only an optional kind can be `None`.
    pub fn draft(&self, kind: DraftKind) -> Option<String> {
        self.review.draft(kind, &self.spec, self.phase())
    }

    /// What [`Self::draft`] will be after the next approval, if there can be one.
    pub fn draft_to_approve(&self, kind: DraftKind) -> Option<String> {
        self.review.late_draft(kind, self.phase()).or_else(|| self.draft(kind))
    }

    /// What [`Self::draft`] is without the user's edit.
    pub fn unedited(&self, kind: DraftKind) -> Option<String> {
        self.review.unedited(kind, &self.spec, self.phase())
    }

    /// The one that an approval uses unless it brings its own.
    pub fn commit_message(&self) -> String {
        self.draft(DraftKind::CommitMessage).unwrap_or_default()
    }

    pub fn require_kept(&self) -> Result<(), Error> {
        let gone = "finished, and what was kept of it has been freed, after 14 days or by \
                    `spinney clean`. It cannot be brought back";
        match self.retention.is_freed() {
            true => Err(self.refusal(gone).hint("`git revert` takes back a landing")),
            false => Ok(()),
        }
    }

    /// Why nothing of it may be freed, whoever asks.
    pub fn objection_to_freeing(&self) -> Option<&'static str> {
        if !self.is_closed() {
            return Some("it has not finished");
        }
        self.files.is_worktree_left.then_some("its worktree could not be removed")
    }

    fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// `what` completes a sentence about the session.
    fn refusal(&self, what: &str) -> Error {
        Error::refused(format!("{} {what}", self.spec.name))
    }

    fn busy(&self, what: &str) -> Error {
        Error::busy(format!("{} {what}", self.spec.name))
    }
}
