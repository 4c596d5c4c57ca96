//! Gate results, each of which belongs to one tree and one definition.

use serde::{Deserialize, Serialize};

use crate::git::TreeId;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRule, GateRun, Verdict};
use crate::session::view::Cause;

/// Enough to go back and forth between a few trees without running the gates again.
const RESULTS_KEPT_PER_GATE: usize = 6;
/// A time-out or a fault of the machine gets one more try.
const MOST_ATTEMPTS: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub definition: String,
    pub tree: TreeId,
    pub base_tree: TreeId,
    pub attempts: u32,
    /// It failed, and the same gate was then run on the base.
    pub base_was_tried: bool,
    pub run: GateRun,
}

impl GateResult {
    pub fn new(name: &str, definition: &str, snapshot: &Snapshot, run: GateRun) -> Self {
        let (tree, base_tree) = (snapshot.tree.clone(), snapshot.base_tree.clone());
        Self {
            name: name.into(),
            definition: definition.into(),
            tree,
            base_tree,
            attempts: 1,
            base_was_tried: false,
            run,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        match &self.run.verdict {
            Verdict::Failed(failure) => Some(failure.cause),
            Verdict::Rejected(_) => Some(Cause::Code),
            _ => None,
        }
    }

    /// It failed in a way that says nothing about the code.
    fn is_infra_failure(&self) -> bool {
        matches!(self.cause(), Some(Cause::Timeout | Cause::Infra))
    }

    pub fn is_final(&self) -> bool {
        !self.is_infra_failure() || self.attempts >= MOST_ATTEMPTS
    }

    pub fn lets_through(&self) -> bool {
        matches!(self.run.verdict, Verdict::Passed | Verdict::Skipped)
    }
}

/// The latest results of each gate, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Results(Vec<GateResult>);

impl Results {
    pub fn find(&self, gate: &GateRule, tree: &TreeId, base_tree: &TreeId) -> Option<&GateResult> {
        self.0.iter().find(|result| {
            result.name == gate.name
                && result.definition == gate.definition
                && result.tree == *tree
                && (result.base_tree == *base_tree || !gate.reads_changes)
        })
    }

    pub fn latest(&self, name: &str) -> Option<&GateResult> {
        self.0.iter().rfind(|result| result.name == name)
    }

    pub fn record(&mut self, mut result: GateResult) {
        let is_same = |old: &GateResult| old.name == result.name;
        if let Some(place) = self.0.iter().position(|old| is_same(old) && old.tree == result.tree) {
            let old = self.0.remove(place);
            if old.definition == result.definition && !old.is_final() {
                result.attempts += old.attempts;
            }
        }
        if self.0.iter().filter(|old| is_same(old)).count() >= RESULTS_KEPT_PER_GATE
            && let Some(oldest) = self.0.iter().position(is_same)
        {
            self.0.remove(oldest);
        }
        self.0.push(result);
    }

    pub fn note_base(&mut self, name: &str, tree: &TreeId, fails: bool) {
        for result in self.0.iter_mut().filter(|it| it.name == name && it.tree == *tree) {
            result.base_was_tried = true;
            if let (Verdict::Failed(failure), true) = (&mut result.run.verdict, fails) {
                failure.cause = Cause::Base;
            }
        }
    }

    pub fn blame_code_for_base_failures(&mut self) {
        for result in &mut self.0 {
            if let Verdict::Failed(failure) = &mut result.run.verdict
                && failure.cause == Cause::Base
            {
                failure.cause = Cause::Code;
            }
        }
    }

    pub fn forget(&mut self, name: &str) {
        self.0.retain(|result| result.name != name);
    }

    pub fn forget_infra_failures(&mut self) {
        self.0.retain(|result| !result.is_infra_failure());
    }
}
