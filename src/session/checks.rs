//! Snapshots, and gate results that each belong to one tree and one definition.

use serde::{Deserialize, Serialize};

use super::Session;
use super::changes::Snapshot;
use super::event::{Failure, GateRule, GateRun, Rules, Sighting};
use super::phase::{Next, Phase, Stage};
use super::view::{Cause, Reason};
use crate::git::TreeId;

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
    pub attempts: u32,
    pub run: GateRun,
}

impl GateResult {
    fn cause(&self) -> Option<Cause> {
        self.run.failure.as_ref().map(|failure| failure.cause)
    }

    pub fn is_final(&self) -> bool {
        !matches!(self.cause(), Some(Cause::Timeout | Cause::Infra))
            || self.attempts >= MOST_ATTEMPTS
    }
}

/// How current the snapshot is. Each reason to look takes the next stamp.
#[derive(Clone, Debug, PartialEq)]
pub struct Sight {
    latest: u64,
    /// Decisions wait until a snapshot with this stamp has come.
    needed: u64,
    looking: Option<u64>,
    seen: u64,
    pub error: Option<String>,
}

/// Anything may have happened while no daemon watched.
impl Default for Sight {
    fn default() -> Self {
        Self { latest: 1, needed: 1, looking: None, seen: 0, error: None }
    }
}

impl Sight {
    pub fn touch(&mut self) {
        self.latest += 1;
    }

    pub fn demand(&mut self) {
        self.touch();
        self.needed = self.latest;
    }

    pub fn is_current(&self) -> bool {
        self.seen >= self.needed
    }

    pub fn has_ever_seen(&self) -> bool {
        self.seen > 0
    }

    pub fn is_looking(&self) -> bool {
        self.looking.is_some()
    }

    /// Whether a snapshot should start now; if so, it counts as started.
    pub fn begin(&mut self) -> bool {
        let is_due = self.looking.is_none() && self.seen < self.latest;
        if is_due {
            self.looking = Some(self.latest);
        }
        is_due
    }
}

impl Session {
    /// A mark for [`Self::has_seen`]: every change that is known by now.
    pub fn sight_mark(&self) -> u64 {
        self.live.sight.latest
    }

    pub fn has_seen(&self, mark: u64) -> bool {
        self.live.sight.seen >= mark || !self.has_worktree() || self.is_rewriting_files()
    }

    /// Why the last snapshot failed.
    pub fn snapshot_error(&self) -> Option<&str> {
        self.live.sight.error.as_deref()
    }

    pub(super) fn tree(&self) -> Option<&TreeId> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.tree)
    }

    pub(super) fn result_on(&self, gate: &GateRule, tree: &TreeId) -> Option<&GateResult> {
        let fits = |result: &&GateResult| {
            result.name == gate.name && result.definition == gate.definition && result.tree == *tree
        };
        self.results.iter().find(fits)
    }

    /// The first gate that has yet to give its verdict on the current tree.
    pub(super) fn next_gate<'a>(&self, rules: &Rules<'a>) -> Option<&'a GateRule> {
        let tree = self.tree()?;
        rules
            .gates
            .iter()
            .find(|gate| !self.result_on(gate, tree).is_some_and(GateResult::is_final))
    }

    /// The required gates that have not passed on the current tree, with their results if any.
    pub(super) fn unpassed<'a>(
        &self,
        rules: &Rules<'a>,
    ) -> Vec<(&'a GateRule, Option<&GateResult>)> {
        let with_result = |gate| (gate, self.tree().and_then(|tree| self.result_on(gate, tree)));
        let required = rules.gates.iter().filter(|gate| gate.required).map(with_result);
        required
            .filter(|(_, result)| result.is_none_or(|result| result.cause().is_some()))
            .collect()
    }

    pub(super) fn begin_check(&mut self) {
        self.phase = Phase::Checking;
        self.checks_for_user = false;
        self.live.sight.demand();
    }

    pub(super) fn check_for_user(&mut self) {
        self.phase = Phase::Checking;
        self.checks_for_user = true;
    }

    /// Failures that say nothing about the code are not held against another try.
    pub(super) fn forget_accidents(&mut self) {
        self.results.retain(|result| matches!(result.cause(), None | Some(Cause::Code)));
        self.live.void_runs = 0;
    }

    pub(super) fn see(&mut self, Sighting { snapshot, changed }: Sighting, rules: &Rules) {
        let sight = &mut self.live.sight;
        // The snapshot that a turn's end asks for is expected to differ. A later one is not.
        let is_late = sight.is_current() || self.live.unconfirmed.is_some();
        sight.seen = sight.looking.take().unwrap_or(sight.seen);
        let had_failed = std::mem::replace(&mut sight.error, snapshot.clone().err()).is_some();
        if !self.has_worktree() {
            return;
        }
        let before = std::mem::replace(&mut self.snapshot, snapshot.ok());
        if is_late && before != self.snapshot && !self.phase.is_in_turn() {
            self.let_files_settle(rules);
        }
        if self.live.sight.is_current()
            && let Some(result) = self.live.unconfirmed.take()
        {
            self.confirm(result, &changed);
        }
        let could_not_see = had_failed || before.is_none();
        let has_news = match self.phase {
            Phase::NeedsYou { reason: Reason::NoChanges, .. } => before != self.snapshot,
            Phase::NeedsYou { reason: Reason::Blocked, next: Next::Check, .. } => could_not_see,
            _ => false,
        };
        if has_news && self.snapshot.is_some() {
            self.phase = Phase::Checking;
        }
    }

    fn confirm(&mut self, mut result: GateResult, changed: &[String]) {
        let Some(tree) = self.tree().cloned() else { return };
        if result.tree == tree {
            self.live.void_runs = 0;
            return self.record(result);
        }
        self.live.void_runs += 1;
        if self.live.void_runs >= MOST_VOID_RUNS {
            self.live.void_runs = 0;
            let detail = format!(
                "saw files change each time it ran ({}); if it writes them, add them to .gitignore",
                listed(changed)
            );
            result.run.failure =
                Some(Failure { cause: Cause::Infra, detail, excerpt: String::new() });
            self.record(GateResult { tree, attempts: MOST_VOID_RUNS, ..result });
        }
    }

    fn record(&mut self, result: GateResult) {
        let is_same = |old: &GateResult| old.name == result.name;
        self.results.retain(|old| !(is_same(old) && old.tree == result.tree));
        if self.results.iter().filter(|old| is_same(old)).count() >= RESULTS_KEPT_PER_GATE
            && let Some(oldest) = self.results.iter().position(is_same)
        {
            self.results.remove(oldest);
        }
        self.results.push(result);
    }

    /// Moves on from `checking`, `ready` or a stage of landing as far as the results allow.
    pub(super) fn judge(&mut self, rules: &Rules) {
        // Taking `ready` away needs no current snapshot; only giving it does.
        let has_changes = self.snapshot.as_ref().is_some_and(Snapshot::has_changes);
        let has_passed = has_changes && self.unpassed(rules).is_empty();
        let was_mended = has_passed && self.phase.reason() == Some(Reason::GatesFailed);
        if (self.phase == Phase::Ready && !has_passed) || was_mended {
            self.check_for_user();
        }
        // A commit that was cut short starts over if the gates have changed since.
        if matches!(&self.phase, Phase::Landing(approval) if !approval.forced)
            && self.phase.is_publishing()
            && self.live.job.is_none()
            && !self.live.stop_requested
            && !self.unpassed(rules).is_empty()
        {
            self.set_stage(Stage::Combine);
        }
        if !self.live.sight.is_current() || self.is_rewriting_files() {
            return;
        }
        let is_complete = self.next_gate(rules).is_none() && self.live.job.is_none();
        self.live.check_requested &= !is_complete && self.snapshot.is_some();
        if let Phase::Landing(_) = self.phase {
            self.judge_landing(rules, is_complete);
        }
        if !matches!(self.phase, Phase::Checking | Phase::Ready) {
            return;
        }
        let Some(snapshot) = &self.snapshot else {
            let why = self.live.sight.error.clone().unwrap_or_default();
            self.phase = Phase::needs_you(Reason::Blocked, why, Next::Check);
            return;
        };
        if !snapshot.has_changes() {
            let detail = "the turn ended without changing any file";
            self.phase = Phase::needs_you(Reason::NoChanges, detail, Next::Turn);
        } else if !is_complete || self.is_settling() {
            self.phase = Phase::Checking;
        } else if self.unpassed(rules).is_empty() {
            self.phase = Phase::Ready;
            // Whatever kept it from landing has been worked on since.
            if std::mem::take(&mut self.fix_rounds) > 0 || self.conflict.is_some() {
                (self.setback, self.conflict) = (None, None);
            }
            self.sent_back = None;
        } else {
            self.send_back_or_give_up(rules);
        }
    }

    fn judge_landing(&mut self, rules: &Rules, is_complete: bool) {
        let Phase::Landing(approval) = &self.phase else { return };
        let is_as_approved = match &approval.stage {
            Stage::Queued => self.snapshot.as_ref().is_some_and(|now| {
                now.tree == approval.tree && now.base_tree == approval.base_tree
            }),
            Stage::Verify(candidate) => self.tree() == Some(&candidate.tree),
            Stage::Combine | Stage::Publish(_) => return,
        };
        if !is_as_approved {
            return self.revoke_for_edit();
        }
        let Stage::Verify(candidate) = approval.stage.clone() else { return };
        let failed: Vec<_> =
            self.unpassed(rules).iter().map(|(gate, _)| gate.name.clone()).collect();
        if approval.forced || (is_complete && failed.is_empty()) {
            if rules.hold.is_none() && self.live.job.is_none() {
                self.set_stage(Stage::Publish(candidate));
            }
        } else if is_complete {
            self.setback =
                Some(format!("{} failed once {} was merged in", listed(&failed), self.spec.base));
            (self.phase, self.checks_for_user) = (Phase::Checking, false);
        }
    }

    fn send_back_or_give_up(&mut self, rules: &Rules) {
        let unpassed = self.unpassed(rules);
        let failures: Vec<_> = unpassed
            .iter()
            .filter_map(|(_, result)| Some(((*result)?, (*result)?.run.failure.as_ref()?)))
            .collect();
        let names = listed(&failures.iter().map(|(result, _)| &result.name).collect::<Vec<_>>());
        let accident = failures.iter().find(|(_, failure)| failure.cause != Cause::Code);
        let detail = match accident {
            Some((result, failure)) => format!("{} {}", result.name, failure.detail),
            None if self.sent_back.as_ref() == self.tree() => {
                format!("{names} failed, and the agent changed nothing")
            }
            None if rules.max_fix_rounds == 0 => format!("{names} failed"),
            None if self.checks_for_user => {
                format!("{names} failed; resuming hands that to the agent")
            }
            None if self.fix_rounds >= rules.max_fix_rounds => {
                let rounds = crate::text::count(self.fix_rounds as usize, "fix round");
                format!("{names} failed after {rounds}")
            }
            None => {
                let reports: Vec<_> = failures.iter().map(|(r, f)| failure_report(r, f)).collect();
                self.sent_back = self.tree().cloned();
                return self.send_back(format!(
                    "{}\n\nFix the cause, without weakening the checks. They run again when your turn ends.",
                    reports.join("\n\n")
                ));
            }
        };
        self.phase = Phase::needs_you(Reason::GatesFailed, detail, Next::Check);
    }

    /// Starts a fix round.
    pub(super) fn send_back(&mut self, message: String) {
        let setback = self.setback.take();
        self.fix_rounds += 1;
        self.post(message);
        self.setback = setback;
    }
}

fn failure_report(result: &GateResult, failure: &Failure) -> String {
    let mut report = format!("The gate `{}` {}.", result.name, failure.detail);
    if !failure.excerpt.is_empty() {
        report += &format!("\n\n```\n{}\n```", failure.excerpt.trim_end());
    }
    if let Some(log) = &result.run.log {
        report += &format!("\n\nFull log: {}", log.display());
    }
    report
}

/// The first few of `names`, for a sentence.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
