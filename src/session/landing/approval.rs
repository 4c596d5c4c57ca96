//! One approval's way through the merge queue, or up to its push, as a state machine.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::git::{CommitId, TreeId};
use crate::session::SessionName;
use crate::session::changes::Snapshot;
use crate::session::event::Job;
use crate::session::outcome::{Assembled, Merged};
use crate::session::phase::Phase;
use crate::session::queue::{Batch, Member, Order, QueueView, Role};
use crate::text::listed;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    tree: TreeId,
    /// What the changes were shown against. It differs if the agent takes the base in.
    base_tree: TreeId,
    forced: bool,
    message: String,
    time: Timestamp,
    stage: Stage,
    /// It is only published as a draft, and then goes back to this.
    #[serde(default)]
    draft_from: Option<Box<Phase>>,
    /// The session goes on after the landing.
    #[serde(default)]
    keeps: bool,
    /// What lands, if not all of `tree`.
    #[serde(default)]
    part: Option<TreeId>,
    /// The gates have failed, and the base is being merged in for the agent to find out why.
    #[serde(default)]
    failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    Queued,
    /// Putting the batch that it leads on the base's tip.
    Assemble(Vec<Member>),
    Check(Batch),
    /// Until the queue has made sure that all of the batch is still approved.
    Passed(Batch),
    /// Until the queue has split the batch.
    Failed(Batch),
    /// Committing and moving the base.
    Commit(Batch),
    /// The leader of its batch is doing that.
    Carried,
    /// It has landed, and the base is being merged into its worktree.
    GoOn,
    /// Merging the base into the worktree: for a pull request, or for the agent to fix.
    Combine,
    /// Running the gates on what is to be pushed.
    Verify(Candidate),
    /// Committing and pushing.
    Publish(Candidate),
}

/// The approved changes on top of the base's tip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub tree: TreeId,
    pub onto: CommitId,
}

/// How an approved change reaches the base.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    MergeQueue,
    PullRequest,
}

/// Why an approval has ended without a landing.
pub enum Withdrawal {
    Edited,
    Stopped,
    /// The user has to look at the change again.
    ForUser(String),
    /// The agent has to fix it. `news` lists the commits that were merged in for that.
    ForAgent {
        why: String,
        news: Option<String>,
    },
    Conflict(Vec<String>),
    Blocked(String),
}

/// What the gates say of the files that an approval is being checked on.
pub struct Results {
    pub is_complete: bool,
    pub unpassed: Vec<String>,
    /// Nothing keeps the next stage from starting.
    pub may_go_on: bool,
}

impl Approval {
    pub fn new(snapshot: &Snapshot, message: String, forced: bool, time: Timestamp) -> Self {
        Self {
            tree: snapshot.tree.clone(),
            base_tree: snapshot.base_tree.clone(),
            forced,
            message,
            time,
            stage: Stage::Queued,
            draft_from: None,
            keeps: false,
            part: None,
            failure: None,
        }
    }

    /// A push that needs no gates, after which the session is in the phase `before` again.
    pub fn of_draft(snapshot: &Snapshot, message: String, time: Timestamp, before: Phase) -> Self {
        Self { draft_from: Some(Box::new(before)), ..Self::new(snapshot, message, true, time) }
    }

    pub fn keeping(self, keeps: bool, part: Option<TreeId>) -> Self {
        Self { keeps, part, ..self }
    }

    pub fn skips_gates(&self) -> bool {
        self.forced
    }

    /// The user has overridden the gates.
    pub fn is_forced(&self) -> bool {
        self.forced && self.draft_from.is_none()
    }

    pub fn phase_before_draft(&self) -> Option<&Phase> {
        self.draft_from.as_deref()
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// The tree that a reviewer must have passed, and the one that it is read against.
    pub fn reviewed(&self) -> (&TreeId, &TreeId) {
        (self.part.as_ref().unwrap_or(&self.tree), &self.base_tree)
    }

    /// The changes that the gates judge in place of the session's own.
    pub fn batch(&self) -> Option<&Batch> {
        let (Stage::Check(batch) | Stage::Passed(batch) | Stage::Commit(batch)) = &self.stage
        else {
            return None;
        };
        Some(batch)
    }

    pub fn to_push(&self) -> Option<&Candidate> {
        if let Stage::Publish(candidate) = &self.stage { Some(candidate) } else { None }
    }

    pub fn is_queued(&self) -> bool {
        self.stage == Stage::Queued
    }

    pub fn is_being_checked(&self) -> bool {
        matches!(self.stage, Stage::Check(_) | Stage::Verify(_))
    }

    /// The gates that run only at landing count.
    pub fn is_on_base(&self) -> bool {
        self.batch().is_some() || matches!(self.stage, Stage::Verify(_) | Stage::Publish(_))
    }

    pub fn is_carried(&self) -> bool {
        self.stage == Stage::Carried
    }

    pub fn has_landed(&self) -> bool {
        self.stage == Stage::GoOn
    }

    /// It is too late to take it back at once.
    pub fn is_committing(&self) -> bool {
        matches!(self.stage, Stage::Publish(_) | Stage::Commit(_) | Stage::Carried | Stage::GoOn)
    }

    pub fn member(&self, id: u64, name: SessionName) -> Member {
        let Self { tree, base_tree, part, message, time, .. } = self.clone();
        Member { id, name, tree, base_tree, part, message, time }
    }

    /// In the merge queue.
    pub fn role(&self, is_reviewed: impl FnOnce() -> bool, is_stopping: bool) -> Option<Role<'_>> {
        Some(match &self.stage {
            Stage::Queued => Role::Waiting { goes_alone: self.forced || !is_reviewed() },
            Stage::Assemble(_) => Role::Assembling,
            Stage::Check(batch) => Role::Checking(batch),
            Stage::Passed(batch) => Role::Passed(batch),
            Stage::Failed(batch) => Role::Failed(batch),
            Stage::Commit(_) => Role::Committing,
            Stage::Carried if is_stopping => Role::Stopping,
            Stage::Carried => Role::Carried,
            Stage::GoOn | Stage::Combine | Stage::Verify(_) | Stage::Publish(_) => return None,
        })
    }

    pub fn on_order(&mut self, order: Order, is_stopping: bool) -> Option<Withdrawal> {
        match order {
            Order::Lead(members) => self.stage = Stage::Assemble(members),
            Order::Requeue if self.is_carried() && is_stopping => return Some(Withdrawal::Stopped),
            Order::Requeue => self.stage = Stage::Queued,
            Order::Carry => self.stage = Stage::Carried,
            Order::Commit => {
                if let Stage::Passed(batch) = &self.stage {
                    self.stage = Stage::Commit(batch.clone());
                }
            }
            Order::Wait(_) | Order::Interrupt => {}
        }
        None
    }

    /// The job that the stage calls for, other than a push or a gate.
    pub fn job(&self, route: Route, is_held: bool, is_stopping: bool) -> Option<Job> {
        let approved = self.tree.clone();
        let job = match &self.stage {
            Stage::Queued if route == Route::MergeQueue => return None,
            Stage::Queued | Stage::Combine => {
                Job::Combine { approved, is_asked: false, retarget: None }
            }
            Stage::Assemble(members) => Job::Assemble(members.clone()),
            // After a `stop` the job is cancelled at once, and settles what was cut short.
            Stage::Commit(batch) if is_stopping => return Some(Job::Commit(batch.clone())),
            Stage::Commit(batch) => Job::Commit(batch.clone()),
            Stage::GoOn => return Some(Job::GoOn { approved }),
            Stage::Check(_)
            | Stage::Passed(_)
            | Stage::Failed(_)
            | Stage::Carried
            | Stage::Verify(_)
            | Stage::Publish(_) => return None,
        };
        (!is_held).then_some(job)
    }

    pub fn merge_base_in(&mut self) {
        self.stage = Stage::Combine;
    }

    /// For when the base has moved, or the gates have changed, since it was checked.
    pub fn start_over(&mut self, route: Route) {
        self.stage = match route {
            Route::MergeQueue => Stage::Queued,
            Route::PullRequest => Stage::Combine,
        };
    }

    /// Starts over where a stored stage no longer holds.
    pub fn review_stage(&mut self, route: Route, lacks_passes: bool) {
        match self.stage {
            // Before format 5, a local landing was checked in its worktree too.
            Stage::Verify(_) | Stage::Publish(_) if route == Route::MergeQueue => {
                self.merge_base_in()
            }
            Stage::Publish(_) | Stage::Commit(_) if lacks_passes && !self.forced => {
                self.start_over(route)
            }
            _ => {}
        }
    }

    /// Whether `now` shows an edit, at a stage at which no job looks for one.
    pub fn is_revoked_by(&self, now: Option<&Snapshot>) -> bool {
        match &self.stage {
            Stage::Queued | Stage::Check(_) => {
                now.is_none_or(|now| now.tree != self.tree || now.base_tree != self.base_tree)
            }
            Stage::Verify(candidate) => now.is_none_or(|now| now.tree != candidate.tree),
            _ => false,
        }
    }

    pub fn on_results(&mut self, results: Results, base: &str) -> Option<Withdrawal> {
        let (next, tree) = match &self.stage {
            Stage::Check(batch) => (Stage::Passed(batch.clone()), &batch.snapshot.tree),
            Stage::Verify(candidate) => (Stage::Publish(candidate.clone()), &candidate.tree),
            _ => return None,
        };
        let is_merged = *tree != self.tree;
        if self.forced || (results.is_complete && results.unpassed.is_empty()) {
            if results.may_go_on {
                self.stage = next;
            }
            return None;
        }
        if !results.is_complete || self.split_batch() {
            return None;
        }
        let failed = listed(&results.unpassed);
        if self.part.is_some() {
            return Some(Withdrawal::ForUser(format!("{failed} failed on that part alone")));
        }
        let when = if is_merged { format!(" once {base} was merged in") } else { String::new() };
        let why = format!("{failed} failed{when}");
        if is_merged && self.batch().is_some() {
            (self.stage, self.failure) = (Stage::Combine, Some(why));
            return None;
        }
        Some(Withdrawal::ForAgent { why, news: None })
    }

    /// If it leads several changes, has the queue find out which of them is at fault.
    pub fn split_batch(&mut self) -> bool {
        let batch = self.batch().filter(|batch| batch.is_shared()).cloned();
        batch.map(|batch| self.stage = Stage::Failed(batch)).is_some()
    }

    pub fn on_failure(&mut self, why: String) -> Option<Withdrawal> {
        (!self.split_batch()).then_some(Withdrawal::Blocked(why))
    }

    pub fn is_assembling(&self, members: &[Member]) -> bool {
        matches!(&self.stage, Stage::Assemble(wanted) if wanted == members)
    }

    pub fn on_assembled(&mut self, assembled: Assembled) -> Option<Withdrawal> {
        self.stage = match assembled {
            Assembled::Ready(batch) => Stage::Check(batch),
            Assembled::Conflict => Stage::Combine,
            Assembled::Edited => return Some(Withdrawal::Edited),
        };
        None
    }

    pub fn on_merged(&mut self, merged: Merged, route: Route, base: &str) -> Option<Withdrawal> {
        let (Snapshot { tree, from, base_tree }, news) = match merged {
            Merged::Clean { snapshot, news } => (snapshot, news),
            Merged::Conflict(files) => return Some(Withdrawal::Conflict(files)),
            Merged::Edited => return Some(Withdrawal::Edited),
        };
        if route == Route::PullRequest {
            self.stage = Stage::Verify(Candidate { tree, onto: from });
        } else if let Some(why) = self.failure.take() {
            return Some(Withdrawal::ForAgent { why, news: Some(news) });
        } else if self.part.is_some() {
            let why = format!("that part conflicts with {base}, which is now merged in");
            return Some(Withdrawal::ForUser(why));
        } else {
            (self.tree, self.base_tree, self.stage) = (tree, base_tree, Stage::Queued);
        }
        None
    }

    /// Says whether the session goes on.
    pub fn on_landed(&mut self) -> bool {
        if self.keeps {
            self.stage = Stage::GoOn;
        }
        self.keeps
    }

    /// What the list says of the session `id`.
    pub fn detail(&self, id: u64, route: Route, base: &str, place: Option<QueueView>) -> String {
        match &self.stage {
            Stage::Queued | Stage::Failed(_) if route == Route::MergeQueue => match place {
                Some(QueueView { place, checked_with }) if checked_with.is_empty() => {
                    format!("in the merge queue, place {place}")
                }
                Some(QueueView { checked_with, .. }) => {
                    let names: Vec<_> = checked_with.iter().map(|it| it.as_str()).collect();
                    format!("in the merge queue, checked with {}", listed(&names))
                }
                None => "in the merge queue".into(),
            },
            Stage::Queued | Stage::Failed(_) | Stage::Combine | Stage::GoOn => {
                format!("merging {base} in")
            }
            Stage::Assemble(_) => format!("putting it on {base}"),
            Stage::Check(batch) if batch.is_shared() => {
                format!("checking it on {base}, together with {}", batch.names_but(id))
            }
            Stage::Check(_) | Stage::Verify(_) => format!("checking it together with {base}"),
            Stage::Passed(_) | Stage::Commit(_) | Stage::Carried | Stage::Publish(_) => {
                "committing".into()
            }
        }
    }
}
