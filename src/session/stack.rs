//! A session that starts on the work of another, its parent: it follows the parent's edits, lands
//! after it, and moves to the base when the parent has landed.

use serde::{Deserialize, Serialize};

use super::event::Rules;
use super::landing::{Route, Withdrawal};
use super::phase::{End, Next, Phase, PullStage};
use super::view::Reason;
use super::{Session, SessionName};
use crate::git::{CommitId, TreeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub id: u64,
    pub name: SessionName,
}

/// What a session needs to know of its parent.
#[derive(Clone, Debug, PartialEq)]
pub enum ParentState {
    Open(Work),
    Landed,
    Discarded,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Its files, unless they are changing or in conflict.
    tree: Option<TreeId>,
    /// The base has all of them.
    has_no_changes: bool,
    /// It is approved, or its files have yet to be read, as just after a landing that kept it.
    may_be_landing: bool,
    /// The tip of its open pull request, if that has its files.
    pushed: Option<CommitId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stack {
    /// It has no parent any more, and the base has yet to be merged in.
    is_leaving: bool,
    /// The user has been told that the parent was discarded.
    is_orphaned: bool,
    /// Its own tree and the parent's at the last merge, so that one that fails is not repeated.
    #[serde(skip)]
    tried: Option<(TreeId, Option<TreeId>)>,
}

impl Stack {
    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub fn on_merged(&mut self) {
        self.is_leaving = false;
    }
}

impl Session {
    pub fn as_parent(&self) -> ParentState {
        match &self.phase {
            Phase::Closing(end) | Phase::Closed(end) | Phase::Undoing(end) => match end {
                End::Landed { .. } => ParentState::Landed,
                End::Discarded => ParentState::Discarded,
            },
            phase => {
                let is_still = self.has_worktree()
                    && !phase.is_in_turn()
                    && !self.is_rewriting_files()
                    && !self.is_unverified()
                    && self.conflict.is_none();
                let snapshot = self.snapshot.as_ref().filter(|_| is_still);
                ParentState::Open(Work {
                    tree: snapshot.filter(|_| !self.is_settling()).map(|it| it.tree.clone()),
                    has_no_changes: self.spec.on.is_none()
                        && snapshot.is_some_and(|it| !it.has_changes()),
                    may_be_landing: self.approval().is_some() || self.is_unverified(),
                    pushed: self
                        .pushed_head()
                        .filter(|head| Some(&head.tree) == self.tree())
                        .map(|head| head.commit.clone()),
                })
            }
        }
    }

    /// The parent's commit that the session must build on in place of its files. Only that may be
    /// pushed with it.
    pub fn builds_on_pushed(&self, parent: &Session) -> Option<CommitId> {
        let head = parent.pushed_head()?;
        (self.approval().is_some() || parent.tree() == Some(&head.tree))
            .then(|| head.commit.clone())
    }

    /// What `sync` merges in, for messages.
    pub(super) fn base_name(&self) -> String {
        self.spec.on.as_ref().map_or_else(|| self.spec.base.clone(), |it| it.name.to_string())
    }

    fn parent<'a>(&'a self, rules: &'a Rules) -> Option<(&'a SessionName, &'a ParentState)> {
        Some((&self.spec.on.as_ref()?.name, rules.parent.as_ref()?))
    }

    /// GitHub stacks a pull request only on a branch of the repository itself.
    fn stacks_pull_requests(&self) -> bool {
        self.spec.remote.as_ref().is_some_and(|it| !it.repository.pushes_to_fork())
    }

    /// The parent, while an approval has to wait for it.
    pub(super) fn awaited_parent<'a>(&'a self, rules: &'a Rules) -> Option<&'a SessionName> {
        let (name, state) = self.parent(rules)?;
        let is_pushed = matches!(state, ParentState::Open(Work { pushed: Some(_), .. }));
        let is_queued = self.approval().is_none_or(|it| it.is_queued());
        (is_queued && !(is_pushed && self.stacks_pull_requests())).then_some(name)
    }

    /// Why an approval would wait without end.
    pub(super) fn obstacle_from_parent(&self, rules: &Rules) -> Option<String> {
        let parent = self.awaited_parent(rules)?;
        match self.parent(rules)?.1 {
            ParentState::Landed => None,
            ParentState::Discarded => Some(self.orphan_advice(parent)),
            ParentState::Open(work) if work.has_no_changes => None,
            _ if self.route() == Route::PullRequest && !self.stacks_pull_requests() => {
                Some(format!("builds on {parent}, whose pull request has to be merged first"))
            }
            ParentState::Open(work) if work.may_be_landing => None,
            ParentState::Open(_) => Some(format!(
                "builds on {parent}, which has to go first: `spinney approve {parent} {}`",
                self.spec.name
            )),
        }
    }

    fn orphan_advice(&self, parent: &SessionName) -> String {
        let (name, base) = (&self.spec.name, &self.spec.base);
        format!(
            "builds on {parent}, which was discarded. `spinney restore {parent}` brings that back, \
             and `spinney sync {name}` moves this change to {base} without it"
        )
    }

    pub(super) fn leave_discarded_parent(&mut self, rules: &Rules) {
        if rules.parent == Some(ParentState::Discarded) {
            self.leave_parent();
        }
    }

    fn leave_parent(&mut self) {
        if self.spec.on.take().is_some() {
            self.stack =
                Stack { is_leaving: self.prepared || self.has_saved_work, ..Stack::default() };
        }
    }

    pub(super) fn follow_parent(&mut self, rules: &Rules) {
        if self.is_over() || self.is_rewriting_files() {
            return;
        }
        let waits_to_land = self.approval().is_some_and(|it| it.is_queued());
        match &rules.parent {
            Some(ParentState::Landed) => self.leave_parent(),
            Some(ParentState::Open(work)) if waits_to_land && work.has_no_changes => {
                self.leave_parent()
            }
            _ if self.phase == Phase::Preparing => self.leave_discarded_parent(rules),
            _ => {}
        }
        if let Some(why) = self.obstacle_from_parent(rules).filter(|_| waits_to_land) {
            self.withdraw(Withdrawal::ForUser(format!("it {why}")), rules);
        }
        match self.parent(rules) {
            Some((parent, ParentState::Discarded)) if self.phase == Phase::Ready => {
                let advice = format!("it {}", self.orphan_advice(parent));
                self.phase = Phase::needs_you(Reason::Blocked, advice, Next::Check);
                self.stack.is_orphaned = true;
            }
            Some((_, ParentState::Open(Work { tree, .. }))) => {
                let tree = tree.clone();
                if std::mem::take(&mut self.stack.is_orphaned)
                    && self.phase.reason() == Some(Reason::Blocked)
                {
                    self.check_for_user();
                }
                let is_new = |tree: &TreeId| {
                    self.snapshot.as_ref().is_some_and(|own| own.base_tree != *tree)
                };
                if tree.as_ref().is_some_and(is_new) {
                    self.merge_when_idle(tree, rules);
                }
            }
            None if self.stack.is_leaving => self.merge_when_idle(None, rules),
            _ => {}
        }
    }

    fn merge_when_idle(&mut self, parent_tree: Option<TreeId>, rules: &Rules) {
        let is_idle = matches!(self.phase, Phase::Ready | Phase::Pull(PullStage::Open))
            || matches!(self.phase.reason(), Some(Reason::GatesFailed | Reason::NeedsHuman));
        let is_due = is_idle && !self.is_drafting() && !self.is_unverified();
        let attempt = self.tree().cloned().map(|own| (own, parent_tree));
        if is_due && attempt != self.stack.tried && self.sync(false, rules).is_ok() {
            self.stack.tried = attempt;
        }
    }
}
