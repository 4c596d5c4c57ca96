//! Which of the gates that are due the session wants to run in its present state.

use super::Session;
use super::changes::Snapshot;
use super::checks::Subject;
use super::event::{Effect, GateRule, Job, Rules};
use super::jobs::RunningJob;
use super::phase::Phase;
use crate::config::{GateKind, When};
use crate::git::TreeId;

impl Session {
    /// The files as they were last seen, or the batch that it leads.
    pub(super) fn current<'a>(&self, rules: &Rules<'a>) -> Subject<'a> {
        let batch = self.batch();
        Subject {
            snapshot: batch.map(|it| &it.snapshot).or(self.snapshot.as_ref()).cloned(),
            gates: rules.gates,
            is_landing: self.approval().is_some_and(|it| it.is_on_base()),
            is_shared: batch.is_some_and(|it| it.is_shared()),
        }
    }

    /// The files that gates are started for, which lag behind during a check that was asked for.
    pub(super) fn to_check<'a>(&self, rules: &Rules<'a>) -> Subject<'a> {
        Subject { snapshot: self.snapshot_to_check().cloned(), ..self.current(rules) }
    }

    pub(super) fn snapshot_to_check(&self) -> Option<&Snapshot> {
        let batch = self.batch().map(|it| &it.snapshot);
        self.checks.requested_snapshot().or(batch).or(self.snapshot.as_ref())
    }

    /// The tree whose clean checkout is needed: a command gate runs for it, or is about to.
    pub fn tree_being_checked(&self, rules: &Rules) -> Option<&TreeId> {
        if let Some(RunningJob { job: Job::Gate { snapshot, .. }, kind, .. }) = &self.live.job
            && *kind == Some(GateKind::Command)
        {
            return Some(&snapshot.tree);
        }
        let is_coming = self.has_worktree()
            && !rules.closing_down
            && self.wanted_gate(rules).is_some_and(|it| it.kind == GateKind::Command)
            && !self.is_out_of_reruns(rules);
        self.snapshot_to_check().map(|snapshot| &snapshot.tree).filter(|_| is_coming)
    }

    fn wants_all_gates(&self) -> bool {
        match &self.phase {
            _ if self.is_planning() => false,
            Phase::Landing(approval) => approval.is_being_checked() && !approval.skips_gates(),
            phase => {
                *phase == Phase::Checking || (self.checks.is_requested() && self.has_worktree())
            }
        }
    }

    fn wants(&self, gate: &GateRule) -> bool {
        let follows_edits =
            gate.when == When::Change && self.follows_agent() && !self.is_planning();
        let can_run = |it: &Snapshot| it.has_changes() && !self.checks.has_failed_setup(&it.tree);
        self.wants_all_gates() || (follows_edits && self.snapshot.as_ref().is_some_and(can_run))
    }

    /// The next command or reviewer that is due and wanted.
    fn wanted_gate<'a>(&self, rules: &Rules<'a>) -> Option<&'a GateRule> {
        let due = self.checks.due(&self.to_check(rules));
        due.into_iter().find(|gate| gate.kind != GateKind::Scan && self.wants(gate))
    }

    pub(super) fn gate_to_try_on_base<'a>(&self, rules: &Rules<'a>) -> Option<&'a GateRule> {
        let is_time = self.phase == Phase::Checking;
        self.checks.gate_to_try_on_base(&self.to_check(rules)).filter(|_| is_time)
    }

    /// A turn has its own time limit, and an edit ends a landing, so neither needs a limit on runs.
    pub(super) fn counts_reruns(&self) -> bool {
        !self.phase.is_in_turn() && !matches!(self.phase, Phase::Landing(_))
    }

    /// A gate would run now, but changing files have caused too many runs already.
    pub(super) fn is_out_of_reruns(&self, rules: &Rules) -> bool {
        let next = self.wanted_gate(rules).zip(self.tree());
        self.counts_reruns()
            && !self.checks.is_requested()
            && next.is_some_and(|(gate, tree)| !self.checks.reruns().allow(&gate.name, tree))
    }

    pub(super) fn gate_job(&self, rules: &Rules) -> Option<Job> {
        let must_wait = (self.is_drafting() || self.is_settling()) && !self.checks.is_requested();
        if must_wait || !self.has_worktree() || self.is_out_of_reruns(rules) {
            return None;
        }
        let snapshot = self.snapshot_to_check()?.clone();
        let due = self.wanted_gate(rules);
        let sight = &self.live.sight;
        // A result holds for its tree whatever is on disk, so a wrong guess costs only time.
        let may_start_early = due.is_some_and(|gate| gate.kind == GateKind::Command)
            && snapshot.has_changes()
            && !sight.is_in_doubt()
            && (self.phase == Phase::Checking || sight.has_met_demand());
        if !(sight.is_current() || may_start_early || self.checks.requested_snapshot().is_some()) {
            return None;
        }
        let GateRule { name, definition, .. } =
            due.or_else(|| self.gate_to_try_on_base(rules))?.clone();
        Some(match due {
            Some(_) => {
                let (run, is_shared) = (self.checks.next_run(), self.current(rules).is_shared);
                Job::Gate { name, definition, snapshot, run, is_shared }
            }
            None => Job::GateOnBase { name, definition, snapshot },
        })
    }

    /// Whether the job that runs `gate` on `tree` should go on.
    pub(super) fn still_wants_gate(
        &self,
        gate: &GateRule,
        tree: &TreeId,
        running: &RunningJob,
    ) -> bool {
        let is_outdated = self.snapshot_to_check().is_none_or(|it| it.tree != *tree);
        let outlives_edits = running.has_run && !running.is_hasty;
        self.wants(gate) && (!is_outdated || outlives_edits)
    }

    /// Scans read git's objects and not the disk, so they run beside any job.
    pub(super) fn scan_effect(&mut self, rules: &Rules) -> Option<Effect> {
        if self.checks.is_scanning() || !self.has_worktree() || rules.closing_down {
            return None;
        }
        let is_wanted = |gate: &&GateRule| {
            let follows_edits = gate.when == When::Change && !self.is_planning();
            gate.kind == GateKind::Scan && (follows_edits || self.wants_all_gates())
        };
        let scans = |subject: &Subject| -> Vec<GateRule> {
            self.checks.due(subject).into_iter().filter(is_wanted).cloned().collect()
        };
        let subject = Some(self.to_check(rules)).filter(|subject| !scans(subject).is_empty());
        let subject = subject.unwrap_or_else(|| self.current(rules));
        let gates = scans(&subject);
        if gates.is_empty() && self.checks.has_inspected(&subject, rules) {
            return None;
        }
        self.checks.begin_scan(subject, gates, rules)
    }
}
