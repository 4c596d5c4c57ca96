//! A session's checks as a pure state machine: which gates are due on a tree, what they said, and
//! who hears of a failure. It knows nothing of phases, agents or jobs.

mod failures;
pub(super) mod reruns;
mod results;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::changes::Snapshot;
use super::event::{Effect, GateRule, GateRun, Inspection, Rules};
use super::view::{Cause, Flag, FlagKind, Reason, Usage};
use crate::config::{GateKind, When};
use crate::git::TreeId;
use crate::text::{self, listed};
use reruns::Reruns;
pub use results::GateResult;
use results::Results;

/// The files and the gates that a question is about.
pub struct Subject<'a> {
    /// `None` if the files could not be read.
    pub snapshot: Option<Snapshot>,
    pub gates: &'a [GateRule],
    /// The files are about to land, so the gates for landing count too.
    pub is_landing: bool,
    /// They have the changes of several sessions, each with its own reviews and flags.
    pub is_shared: bool,
}

/// Its stored fields are flattened into the session's, so their names must differ from those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checks {
    results: Results,
    /// Names each run's folder.
    last_run: u64,
    fix_rounds: u32,
    inspected: Option<Inspected>,
    sent_back: Option<SentBack>,
    /// The user, not a turn, caused this check, so failures are theirs and do not wake the agent.
    #[serde(rename = "checks_for_user")]
    is_for_user: bool,
    #[serde(default)]
    reruns: Reruns,
    #[serde(default)]
    reviewer_usage: Option<Usage>,
    #[serde(skip)]
    request: Option<Request>,
    #[serde(skip)]
    scanning: Option<Scanning>,
    /// The tree for which `setup` last failed, which leaves no result to keep a gate from being due.
    #[serde(skip)]
    failed_setup: Option<TreeId>,
}

/// A `spinney check`, which runs the gates in any state.
#[derive(Clone, Debug, PartialEq)]
enum Request {
    AwaitsSnapshot,
    /// It stays with these files, so that it ends even if the worktree never stops changing.
    For(Snapshot),
}

/// The failures that the agent was last sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SentBack {
    tree: TreeId,
    gates: Vec<String>,
}

/// The inspection under way.
#[derive(Clone, Debug, PartialEq)]
struct Scanning {
    snapshot: Snapshot,
    gates: Vec<GateRule>,
    rules: String,
    is_shared: bool,
}

/// What reading the changes found, besides the scans' results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Inspected {
    snapshot: Snapshot,
    rules: String,
    flags: Vec<Flag>,
    added: usize,
    removed: usize,
}

/// Who deals with a check that failed.
pub enum Handover {
    Agent { message: String },
    User { reason: Reason, detail: String },
}

/// What the gates have said, and which have yet to run.
impl Checks {
    pub fn result(&self, gate: &GateRule, subject: &Subject) -> Option<&GateResult> {
        let snapshot = subject.snapshot.as_ref()?;
        self.results.find(gate, &snapshot.tree, &snapshot.base_tree)
    }

    pub fn reviewer_usage(&self) -> Option<Usage> {
        self.reviewer_usage
    }

    pub fn add_reviewer_usage(&mut self, usage: Usage) {
        self.reviewer_usage = Usage::sum([self.reviewer_usage, Some(usage)]);
    }

    /// The gate's last result, for whichever tree.
    pub fn latest_result(&self, gate: &GateRule) -> Option<&GateResult> {
        self.results.latest(&gate.name)
    }

    /// A gate for landing counts earlier only if it has been asked for, or has already failed.
    fn counts(&self, gate: &GateRule, subject: &Subject) -> bool {
        if subject.is_shared && gate.kind == GateKind::Reviewer {
            return false;
        }
        gate.when != When::Land
            || subject.is_landing
            || self.is_requested()
            || self.result(gate, subject).is_some()
    }

    /// The gates that have yet to give their verdict, in the order to run them.
    pub fn due<'a>(&self, subject: &Subject<'a>) -> Vec<&'a GateRule> {
        let is_due = |gate: &&GateRule| {
            self.counts(gate, subject)
                && !self.result(gate, subject).is_some_and(GateResult::is_final)
        };
        let (reviewers, others): (Vec<_>, Vec<_>) =
            subject.gates.iter().filter(is_due).partition(|gate| gate.kind == GateKind::Reviewer);
        // Reviews cost money, so they are for work that has passed everything else.
        let has_failure = self.failures(subject).iter().any(|result| result.is_final());
        if others.is_empty() && !has_failure { reviewers } else { others }
    }

    /// The required gates that have not passed.
    pub fn unpassed<'a>(&self, subject: &Subject<'a>) -> Vec<&'a GateRule> {
        let blocks = |gate: &&GateRule| {
            gate.required
                && self.counts(gate, subject)
                && !self.result(gate, subject).is_some_and(GateResult::lets_through)
        };
        subject.gates.iter().filter(blocks).collect()
    }

    fn failures(&self, subject: &Subject) -> Vec<&GateResult> {
        self.unpassed(subject).into_iter().filter_map(|gate| self.result(gate, subject)).collect()
    }

    /// A command that a fix round has not mended, and that may fail without the changes too.
    pub fn gate_to_try_on_base<'a>(&self, subject: &Subject<'a>) -> Option<&'a GateRule> {
        let is_suspect = |gate: &&GateRule| {
            gate.kind == GateKind::Command
                && !gate.reads_changes
                && self.sent_back.as_ref().is_some_and(|sent| sent.gates.contains(&gate.name))
                && self.result(gate, subject).is_some_and(|result| {
                    result.cause() == Some(Cause::Code) && !result.base_was_tried
                })
        };
        self.unpassed(subject).into_iter().find(is_suspect).filter(|_| self.due(subject).is_empty())
    }

    fn runs(&self, subject: &Subject) -> impl Iterator<Item = &GateRun> {
        subject.gates.iter().filter_map(|gate| self.result(gate, subject)).map(|it| &it.run)
    }

    pub fn flags(&self, subject: &Subject) -> Vec<Flag> {
        let mut flags = self.inspected.as_ref().map(|it| it.flags.clone()).unwrap_or_default();
        for flag in self.runs(subject).flat_map(|run| &run.flags) {
            if !flags.contains(flag) {
                flags.push(flag.clone());
            }
        }
        flags
    }

    pub fn caveats(&self, subject: &Subject) -> Vec<String> {
        text::distinct(self.runs(subject).flat_map(|run| run.caveats.iter().cloned()))
    }
}

/// Runs of commands and reviewers.
impl Checks {
    pub fn next_run(&self) -> u64 {
        self.last_run + 1
    }

    /// `is_rerun` says that it counts toward the limits on what changing files may cause.
    pub fn begin_run(&mut self, tree: &TreeId, is_rerun: bool) {
        self.last_run += 1;
        if is_rerun {
            self.reruns.note_run(tree);
        }
    }

    pub fn count_review(&mut self, name: &str) {
        self.reruns.note_review(name);
    }

    /// `current` is the tree that the worktree has by now.
    pub fn end_run(&mut self, result: GateResult, current: Option<&TreeId>, now: Timestamp) {
        if current == Some(&result.tree) {
            self.reruns.note_checked(now);
        }
        self.results.record(result);
    }

    pub fn note_base(&mut self, name: &str, tree: &TreeId, fails: bool) {
        self.results.note_base(name, tree, fails);
    }

    pub fn note_failed_setup(&mut self, tree: TreeId) {
        (self.failed_setup, self.request) = (Some(tree), None);
    }

    pub fn has_failed_setup(&self, tree: &TreeId) -> bool {
        self.failed_setup.as_ref() == Some(tree)
    }

    pub fn has_passed_reviews(&self, tree: &TreeId, base: &TreeId, rules: &Rules) -> bool {
        let mut reviewers =
            rules.gates.iter().filter(|it| it.kind == GateKind::Reviewer && it.required);
        reviewers.all(|it| self.results.find(it, tree, base).is_some_and(GateResult::lets_through))
    }

    pub fn forget_scans(&mut self, rules: &Rules) {
        rules
            .gates
            .iter()
            .filter(|it| it.kind == GateKind::Scan)
            .for_each(|it| self.results.forget(&it.name));
        // The one under way may have read the conflict.
        self.scanning.iter_mut().for_each(|it| it.gates.clear());
    }

    /// Merging the base in cleanly leaves the patch as it was reviewed.
    pub fn carry_reviews_over(&mut self, approved: &TreeId, base: &TreeId, subject: &Subject) {
        let Some(snapshot) = &subject.snapshot else { return };
        for gate in subject.gates.iter().filter(|gate| gate.kind == GateKind::Reviewer) {
            let review = self.results.find(gate, approved, base).filter(|it| it.lets_through());
            if let Some(review) = review.filter(|_| self.result(gate, subject).is_none()) {
                let run = review.run.clone();
                self.results.record(GateResult::new(&gate.name, &gate.definition, snapshot, run));
            }
        }
    }

    /// Failures that say nothing about the code are not held against another try.
    pub fn forget_infra_failures(&mut self) {
        self.results.forget_infra_failures();
        self.failed_setup = None;
    }

    pub fn forget_results(&mut self) {
        self.results = Results::default();
    }

    pub fn reruns(&self) -> &Reruns {
        &self.reruns
    }

    pub fn note_edit(&mut self, paths: Vec<String>, now: Timestamp) {
        self.reruns.note_edit(paths, now);
    }

    pub fn reset_reruns(&mut self) {
        self.reruns = Reruns::default();
    }
}

/// A check that was asked for.
impl Checks {
    pub fn request(&mut self) {
        self.request = Some(Request::AwaitsSnapshot);
    }

    pub fn end_request(&mut self) {
        self.request = None;
    }

    pub fn is_requested(&self) -> bool {
        self.request.is_some()
    }

    pub fn requested_snapshot(&self) -> Option<&Snapshot> {
        match &self.request {
            Some(Request::For(snapshot)) => Some(snapshot),
            _ => None,
        }
    }

    /// Gives a request that has none its files. It ends if they could not be read.
    pub fn fix_request_to(&mut self, snapshot: Option<&Snapshot>) {
        if self.request == Some(Request::AwaitsSnapshot) {
            self.request = snapshot.cloned().map(Request::For);
        }
    }
}

/// Inspections, which run the scans and find the flags and the size of the changes.
impl Checks {
    pub fn is_scanning(&self) -> bool {
        self.scanning.is_some()
    }

    pub fn has_inspected(&self, subject: &Subject, rules: &Rules) -> bool {
        subject.is_shared
            || self.inspected.as_ref().is_some_and(|it| {
                Some(&it.snapshot) == subject.snapshot.as_ref() && it.rules == rules.inspection
            })
    }

    /// The lines that were added and removed, as of the last inspection.
    pub fn lines(&self) -> Option<(usize, usize)> {
        self.inspected.as_ref().map(|it| (it.added, it.removed))
    }

    pub fn begin_scan(
        &mut self,
        subject: Subject,
        gates: Vec<GateRule>,
        rules: &Rules,
    ) -> Option<Effect> {
        let (snapshot, is_shared) = (subject.snapshot?, subject.is_shared);
        let names = gates.iter().map(|gate| gate.name.clone()).collect();
        let rules = rules.inspection.to_owned();
        self.scanning = Some(Scanning { snapshot: snapshot.clone(), gates, rules, is_shared });
        Some(Effect::Scan { snapshot, names })
    }

    pub fn end_scan(&mut self, outcome: Result<Inspection, String>) {
        let Some(Scanning { snapshot, gates, rules, is_shared }) = self.scanning.take() else {
            return;
        };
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
            self.results.record(GateResult::new(&gate.name, &gate.definition, &snapshot, run));
        }
        if !is_shared {
            self.inspected = Some(Inspected { snapshot, rules, flags, added, removed });
        }
    }
}

/// Fix rounds, and who hears of a failure.
impl Checks {
    pub fn is_for_user(&self) -> bool {
        self.is_for_user
    }

    pub fn set_for_user(&mut self, is_for_user: bool) {
        self.is_for_user = is_for_user;
    }

    pub fn fix_rounds(&self) -> u32 {
        self.fix_rounds
    }

    pub fn begin_fix_round(&mut self) {
        self.fix_rounds += 1;
    }

    pub fn reset_fix_rounds(&mut self) {
        (self.fix_rounds, self.sent_back) = (0, None);
    }

    /// The user has heard that the base fails too, and wants it mended here.
    pub fn take_on_base_failures(&mut self) {
        self.results.blame_code_for_base_failures();
    }

    /// Decides who deals with a complete check that failed, and remembers what the agent is sent.
    pub fn hand_over(&mut self, subject: &Subject, base: &str, rules: &Rules) -> Handover {
        let failed = self.failures(subject);
        let gates: Vec<_> = failed.iter().map(|result| result.name.clone()).collect();
        let names = listed(&gates);
        let tree = subject.snapshot.as_ref().map(|snapshot| &snapshot.tree);
        let is_unchanged = self.sent_back.as_ref().map(|sent| &sent.tree) == tree;
        let (reason, detail) = match failed.iter().find_map(|it| failures::for_the_user(it, base)) {
            Some(news) => news,
            None if is_unchanged => {
                (Reason::GatesFailed, format!("{names} failed, and the agent changed nothing"))
            }
            None if rules.max_fix_rounds == 0 => (Reason::GatesFailed, format!("{names} failed")),
            None if self.is_for_user => {
                (Reason::GatesFailed, format!("{names} failed; resuming hands that to the agent"))
            }
            None if self.fix_rounds >= rules.max_fix_rounds => {
                let rounds = text::count(self.fix_rounds as usize, "fix round");
                (Reason::GatesFailed, format!("{names} failed after {rounds}"))
            }
            None => {
                let message = failures::message_to_agent(&failed);
                self.sent_back = tree.cloned().map(|tree| SentBack { tree, gates });
                return Handover::Agent { message };
            }
        };
        Handover::User { reason, detail: failures::with_unseen(detail, &failed) }
    }
}
