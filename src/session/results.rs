//! Gate results, each of which belongs to one tree and one definition, and which gates are due.

use serde::{Deserialize, Serialize};

use super::Session;
use super::changes::Snapshot;
use super::event::{Effect, Failure, GateRule, GateRun, Inspection, Rules, Verdict};
use super::phase::{Phase, Stage};
use super::view::{Cause, Flag, FlagKind};
use crate::config::{GateKind, When};
use crate::git::TreeId;
use crate::text::listed;

/// Enough to go back and forth between a few trees without running the gates again.
const RESULTS_KEPT_PER_GATE: usize = 6;
/// After this many void runs in a row, the files are not going to hold still.
const MOST_VOID_RUNS: u32 = 3;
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

    pub fn is_final(&self) -> bool {
        !matches!(self.cause(), Some(Cause::Timeout | Cause::Infra))
            || self.attempts >= MOST_ATTEMPTS
    }

    pub fn lets_through(&self) -> bool {
        matches!(self.run.verdict, Verdict::Passed | Verdict::Skipped)
    }
}

/// What reading the changes found, besides the scans' results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inspected {
    snapshot: Snapshot,
    rules: String,
    pub flags: Vec<Flag>,
    pub added: usize,
    pub removed: usize,
}

impl Session {
    pub(super) fn result(&self, gate: &GateRule) -> Option<&GateResult> {
        let snapshot = self.snapshot.as_ref()?;
        self.results.iter().find(|result| {
            result.name == gate.name
                && result.definition == gate.definition
                && result.tree == snapshot.tree
                && (result.base_tree == snapshot.base_tree || !gate.reads_changes)
        })
    }

    pub(super) fn is_verifying(&self) -> bool {
        matches!(&self.phase, Phase::Landing(approval) if matches!(approval.stage, Stage::Verify(_) | Stage::Publish(_)))
    }

    /// A gate for landing counts earlier only if it has been asked for, or has already failed.
    fn counts(&self, gate: &GateRule) -> bool {
        gate.when != When::Land
            || self.is_verifying()
            || self.live.check_requested
            || self.result(gate).is_some()
    }

    /// The gates that have yet to give their verdict on the current tree, in the order to run them.
    pub(super) fn due_gates<'a>(&self, rules: &Rules<'a>) -> Vec<&'a GateRule> {
        let is_due = |gate: &&GateRule| {
            self.counts(gate) && !self.result(gate).is_some_and(GateResult::is_final)
        };
        let (reviewers, others): (Vec<_>, Vec<_>) =
            rules.gates.iter().filter(is_due).partition(|gate| gate.kind == GateKind::Reviewer);
        // Reviews cost money, so they are for work that has passed everything else.
        let has_failure =
            self.unpassed(rules).iter().any(|(_, result)| result.is_some_and(GateResult::is_final));
        if others.is_empty() && !has_failure { reviewers } else { others }
    }

    /// The required gates that have not passed on the current tree, with their results if any.
    pub(super) fn unpassed<'a>(
        &self,
        rules: &Rules<'a>,
    ) -> Vec<(&'a GateRule, Option<&GateResult>)> {
        let required = rules.gates.iter().filter(|gate| gate.required && self.counts(gate));
        required
            .map(|gate| (gate, self.result(gate)))
            .filter(|(_, result)| !result.is_some_and(GateResult::lets_through))
            .collect()
    }

    /// A command that a fix round has not mended, and that may fail without the changes too.
    pub(super) fn gate_to_try_on_base<'a>(&self, rules: &Rules<'a>) -> Option<&'a GateRule> {
        let is_suspect = |(gate, result): &(&GateRule, Option<&GateResult>)| {
            gate.kind == GateKind::Command
                && !gate.reads_changes
                && self.sent_back.as_ref().is_some_and(|sent| sent.gates.contains(&gate.name))
                && result.is_some_and(|result| {
                    result.cause() == Some(Cause::Code) && !result.base_was_tried
                })
        };
        let is_time = self.phase == Phase::Checking && self.due_gates(rules).is_empty();
        self.unpassed(rules).into_iter().find(is_suspect).map(|(gate, _)| gate).filter(|_| is_time)
    }

    pub(super) fn note_base(&mut self, name: &str, tree: &TreeId, fails: bool) {
        for result in
            self.results.iter_mut().filter(|result| result.name == name && result.tree == *tree)
        {
            result.base_was_tried = true;
            if let (Verdict::Failed(failure), true) = (&mut result.run.verdict, fails) {
                failure.cause = Cause::Base;
            }
        }
    }

    /// Failures that say nothing about the code are not held against another try.
    pub(super) fn forget_accidents(&mut self) {
        self.results
            .retain(|result| !matches!(result.cause(), Some(Cause::Timeout | Cause::Infra)));
        self.live.void_runs.clear();
    }

    /// Merging the base in cleanly leaves the patch as it was reviewed.
    pub(super) fn carry_reviews_over(&mut self, approved: &TreeId, base: &TreeId, rules: &Rules) {
        let Some(snapshot) = self.snapshot.clone() else { return };
        for gate in rules.gates.iter().filter(|gate| gate.kind == GateKind::Reviewer) {
            let is_it = |result: &&GateResult| {
                result.definition == gate.definition
                    && result.tree == *approved
                    && result.base_tree == *base
                    && result.lets_through()
            };
            if let Some(review) =
                self.results.iter().find(is_it).filter(|_| self.result(gate).is_none())
            {
                self.record(GateResult::new(
                    &gate.name,
                    &gate.definition,
                    &snapshot,
                    review.run.clone(),
                ));
            }
        }
    }

    /// Keeps the result of a run if the files held still for it.
    pub(super) fn confirm(
        &mut self,
        mut result: GateResult,
        changed: Vec<String>,
        written: Vec<String>,
    ) {
        let mut spoilt_by = std::mem::take(&mut self.live.spoilt_by);
        let Some(Snapshot { tree, base_tree, .. }) = self.snapshot.clone() else { return };
        if result.tree == tree && spoilt_by.is_empty() {
            let earlier = self.live.written.entry(result.name.clone()).or_default();
            spoilt_by = earlier.unexplained(&tree, written);
        }
        if result.tree == tree && spoilt_by.is_empty() {
            self.live.void_runs.remove(&result.name);
            return self.record(result);
        }
        if self.phase.is_in_turn() && !self.live.check_requested {
            return;
        }
        let changed = listed(if changed.is_empty() { &spoilt_by } else { &changed });
        let note = format!("Files changed while `{}` ran: ", result.name);
        self.notes.retain(|old| !old.starts_with(&note));
        self.notes.push(note + &changed);
        self.carry_void_failures_over(&result.tree, &tree);
        let void_runs = self.live.void_runs.entry(result.name.clone()).or_default();
        *void_runs += 1;
        if *void_runs >= MOST_VOID_RUNS {
            let detail = format!(
                "saw files change each time it ran ({changed}); if it writes them, add them to .gitignore"
            );
            result.run.verdict = Verdict::Failed(Failure::infra(detail));
            self.record(GateResult { tree, base_tree, attempts: MOST_VOID_RUNS, ..result });
        }
    }

    /// Or two gates that write files would each make the other due again, without end.
    fn carry_void_failures_over(&mut self, from: &TreeId, to: &TreeId) {
        let is_given_up = |result: &&GateResult| {
            result.tree == *from
                && self.live.void_runs.get(&result.name).is_some_and(|&runs| runs >= MOST_VOID_RUNS)
                && result.cause() == Some(Cause::Infra)
        };
        let failures: Vec<_> = self.results.iter().filter(is_given_up).cloned().collect();
        for failure in failures {
            self.record(GateResult { tree: to.clone(), ..failure });
        }
    }

    fn record(&mut self, mut result: GateResult) {
        let is_same = |old: &GateResult| old.name == result.name;
        if let Some(place) =
            self.results.iter().position(|old| is_same(old) && old.tree == result.tree)
        {
            let old = self.results.remove(place);
            if old.definition == result.definition && !old.is_final() {
                result.attempts += old.attempts;
            }
        }
        let is_same = |old: &GateResult| old.name == result.name;
        if self.results.iter().filter(|old| is_same(old)).count() >= RESULTS_KEPT_PER_GATE
            && let Some(oldest) = self.results.iter().position(is_same)
        {
            self.results.remove(oldest);
        }
        self.results.push(result);
    }

    pub(super) fn inspected(&self, rules: &Rules) -> Option<&Inspected> {
        let is_current = |it: &&Inspected| {
            Some(&it.snapshot) == self.snapshot.as_ref() && it.rules == rules.inspection
        };
        self.inspected.as_ref().filter(is_current)
    }

    /// Scans read git's objects and not the disk, so they run beside any job and are never void.
    pub(super) fn scan_effect(&mut self, rules: &Rules) -> Option<Effect> {
        if self.live.scanning.is_some() || !self.has_worktree() || rules.closing_down {
            return None;
        }
        let snapshot = self.snapshot.clone()?;
        let is_wanted = |gate: &&GateRule| {
            let follows_edits = gate.when == When::Change && !self.is_planning();
            gate.kind == GateKind::Scan && (follows_edits || self.wants_gates())
        };
        let gates: Vec<_> = self.due_gates(rules).into_iter().filter(is_wanted).cloned().collect();
        if gates.is_empty() && self.inspected(rules).is_some() {
            return None;
        }
        let names = gates.iter().map(|gate| gate.name.clone()).collect();
        self.live.scanning = Some((snapshot.clone(), gates, rules.inspection.to_owned()));
        Some(Effect::Scan { snapshot, names })
    }

    pub(super) fn note_scans(&mut self, outcome: Result<Inspection, String>) {
        let Some((snapshot, gates, rules)) = self.live.scanning.take() else { return };
        let why = outcome.as_ref().err().cloned().unwrap_or_default();
        let unread = |why| {
            let flag = Flag {
                kind: FlagKind::Protected,
                path: ".".into(),
                why: format!("could not be read for flags: {why}"),
            };
            Inspection { flags: vec![flag], ..Inspection::default() }
        };
        let Inspection { mut runs, flags, added, removed } = outcome.unwrap_or_else(unread);
        for gate in gates {
            let run = runs.remove(&gate.name).unwrap_or_else(|| GateRun::could_not_run(&why));
            self.record(GateResult::new(&gate.name, &gate.definition, &snapshot, run));
        }
        self.inspected = Some(Inspected { snapshot, rules, flags, added, removed });
    }
}
