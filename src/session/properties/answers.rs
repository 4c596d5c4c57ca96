//! How hosts, jobs and GitHub answer what a session asks for.

use super::{World, tree};
use crate::git::{CommitId, TreeId};
use crate::process::tree::Marker;
use crate::session::Reporting;
use crate::session::changes::Snapshot;
use crate::session::event::*;
use crate::session::host_event::{Exit, HostEvent, Numbered};
use crate::session::outcome::*;
use crate::session::pull::{Check, PullJob, PullRef, PullState, PullStatus, Pushed, Remark};
use crate::session::queue::{Batch, Member};
use crate::session::view::{Cause, GateStatus, State};

impl World {
    pub(super) fn connect(&mut self) {
        let Some(last_event) = self.host else {
            self.step(Event::Agent(AgentEvent::Lost));
            return;
        };
        let (marker, reporting) = (Marker::unique(), Reporting::Nothing);
        self.step(Event::Agent(AgentEvent::Connected { pid: 1, marker, reporting, last_event }));
    }

    pub(super) fn host_says(&mut self, event: HostEvent) {
        let Some(last) = self.host.filter(|_| self.session.agent().marker().is_some()) else {
            return;
        };
        self.host = (!matches!(event, HostEvent::Exited(_))).then_some(last + 1);
        self.for_host.retain(|effect| *effect == Effect::StopAgent && self.host.is_some());
        self.step(Event::Agent(AgentEvent::Host(Numbered { number: last + 1, moment: 0, event })));
    }

    /// Ends one thing that is under way; `false` if there is none.
    pub(super) fn finish(&mut self, luck: u8) -> bool {
        if self.session.state() == State::Queued {
            self.step(Event::Admission(Admission::Start));
        } else if std::mem::take(&mut self.looking) {
            self.saw_quickly = self.quick.is_some();
            let snapshot = Snapshot {
                tree: self.quick.take().unwrap_or(tree(self.disk)),
                from: CommitId::new("c"),
                base_tree: tree(0),
            };
            self.step(Event::SnapshotEnded(SnapshotResult {
                snapshot: Ok(snapshot),
                edited: vec![Edited { path: "file".into(), bytes: 1 }],
                is_provisional: self.saw_quickly,
            }));
        } else if std::mem::take(&mut self.scanning) {
            self.step(Event::Scanned(Ok(Inspection::default())));
        } else if std::mem::take(&mut self.saving) {
            self.step(match luck {
                ..40 => Event::CheckpointFailed { why: "bad luck".into(), lacks_room: luck < 20 },
                _ => Event::Checkpointed,
            });
        } else if let Some(effect) = self.for_host.pop() {
            match effect {
                Effect::Deliver { id, .. } => self.host_says(HostEvent::Delivered { id }),
                Effect::StopAgent => {
                    let exit = Exit { code: 129, message_unread: false, last_lines: String::new() };
                    self.host_says(HostEvent::Exited(exit));
                }
                _ => self.connect(),
            }
        } else if let Some(name) = self.unstarted_gate.take() {
            self.reviews += u32::from(name == "review" && self.is_between_turns());
            self.step(Event::Progress(Progress::GateRunning { log: "log".into() }));
        } else if let Some(job) = self.job.take() {
            let outcome = self.outcome(job, luck);
            self.step(Event::JobEnded(outcome));
        } else if let Some(alarm) = self.session.next_alarm().filter(|_| luck > 200) {
            self.clock = alarm;
            self.step(Event::Reconsider);
        } else {
            return false;
        }
        true
    }

    fn outcome(&mut self, job: Job, luck: u8) -> Outcome {
        match job {
            _ if luck < 10 => job.ended_by(JobError::Failed("bad luck".into())),
            Job::Prepare => Outcome::Prepare(Ok(Vec::new())),
            Job::Restore { reopens } => {
                if reopens {
                    (self.landings, self.disk) = (0, 0);
                }
                Outcome::Restore(Ok(Restored::Ready { notes: Vec::new() }))
            }
            Job::GateOnBase { name, snapshot, .. } => {
                Outcome::GateOnBase { name, snapshot, fails: Ok(luck < 100) }
            }
            Job::Pull(_) if luck < 40 => {
                job.ended_by(JobError::Unreachable { why: "offline".into(), until: None })
            }
            Job::Pull(job) => self.pull_outcome(job, luck),
            Job::Remove => Outcome::Remove(Ok(Removed::Gone { notes: Vec::new() })),
            Job::Undo { .. } => {
                self.landings -= 1;
                Outcome::Undo(Ok(String::new()))
            }
            Job::Gate { name, definition, snapshot, .. } => {
                let passes = snapshot.tree != tree(4) && luck > 30;
                self.passed.extend(passes.then(|| (definition.clone(), snapshot.tree.clone())));
                let failure =
                    Failure { cause: Cause::Code, detail: "failed".into(), excerpt: String::new() };
                let verdict = if passes { Verdict::Passed } else { Verdict::Failed(failure) };
                let result = Ok(Checked::Ran(GateRun::of(verdict).into()));
                Outcome::Gate { name, definition, snapshot, result }
            }
            Job::Combine { approved, .. } => Outcome::Combine(Ok(self.merge(approved, luck))),
            Job::Rewrite { rewrite, .. } if rewrite.from != tree(self.disk) => {
                Outcome::Rewrite(rewrite, Ok(Rewritten::Edited))
            }
            Job::Rewrite { rewrite, .. } => {
                self.disk = rewrite.to.as_str().parse().unwrap();
                self.untold.push(rewrite.note.clone());
                Outcome::Rewrite(rewrite, Ok(Rewritten::Done))
            }
            Job::Assemble(members) => {
                let assembled = self.assemble(&members[0], luck);
                Outcome::Assemble(members, Ok(assembled))
            }
            Job::Commit(batch) if luck < 60 || batch.steps[0].0.tree != tree(self.disk) => {
                Outcome::Commit(Ok(Committed::BaseMoved))
            }
            Job::Commit(_) => {
                self.landings += 1;
                let commit = CommitId::new("d");
                Outcome::Commit(Ok(Committed::Landed { commit, others: Vec::new() }))
            }
            Job::GoOn { .. } => Outcome::GoOn(Ok(Merged::Edited)),
        }
    }

    fn merge(&mut self, approved: TreeId, luck: u8) -> Merged {
        match &mut self.approval {
            _ if luck < 25 => return Merged::Conflict(vec!["file".into()]),
            // No approval covers what a sync makes.
            _ if self.session.phase().is_syncing() && approved != tree(self.disk) => {
                return Merged::Edited;
            }
            _ if self.session.phase().is_syncing() => self.disk = 7 + luck % 2,
            Some((trees, _)) if trees.contains(&tree(self.disk)) => {
                self.disk = if luck > 128 { self.disk } else { 5 + luck % 2 };
                trees.push(tree(self.disk));
            }
            _ => return Merged::Edited,
        }
        Merged::Clean { snapshot: snapshot_of(self.disk), news: String::new() }
    }

    fn assemble(&mut self, member: &Member, luck: u8) -> Assembled {
        if member.tree != tree(self.disk) {
            return Assembled::Edited;
        }
        if luck < 25 {
            return Assembled::Conflict;
        }
        let snapshot = snapshot_of(if luck > 128 { self.disk } else { 5 + luck % 2 });
        self.approval.iter_mut().for_each(|(trees, _)| trees.push(snapshot.tree.clone()));
        let steps = vec![(member.clone(), snapshot.tree.clone())];
        Assembled::Ready(Batch { snapshot, steps })
    }

    fn pull_outcome(&mut self, job: PullJob, luck: u8) -> Outcome {
        let head = |tree: TreeId| Pushed { commit: CommitId::new(tree.as_str()), tree };
        let disk = tree(self.disk);
        match job {
            PullJob::Push(push) if push.tree != disk => Outcome::Push(push, Ok(Sent::Edited)),
            PullJob::Push(push) if luck < 60 => Outcome::Push(push, Ok(Sent::Outdated)),
            PullJob::Push(push) => {
                // One approval is good for one push.
                (self.approval, self.on_remote) = (None, Some(push.tree.clone()));
                self.comments_sent *= usize::from(push.pull.is_some());
                let pull = PullRef { number: 1, url: String::new() };
                Outcome::Push(push, Ok(Sent::Pushed { head: head(disk), pull }))
            }
            PullJob::Follow { tree } if tree != disk => Outcome::Follow(Ok(Followed::Edited)),
            PullJob::Follow { .. } => {
                let theirs = self.on_remote.clone().unwrap();
                self.disk = theirs.as_str().parse().unwrap();
                Outcome::Follow(Ok(Followed::To(head(theirs))))
            }
            PullJob::Conclude { tree, head, commit, .. } => Outcome::Conclude(Ok(match () {
                () if tree != disk => Concluded::Edited,
                () if head.as_str() != tree.as_str() => Concluded::LeftOver,
                () => {
                    self.landings += 1;
                    Concluded::Landed(commit)
                }
            })),
        }
    }

    pub(super) fn poll(&mut self, luck: u8) {
        let Some(head) = self.on_remote.as_mut().filter(|_| self.session.pull().is_some()) else {
            return;
        };
        if luck.is_multiple_of(11) {
            *head = tree(9);
        }
        let (id, author, text) = ("c".into(), "a".into(), "Rename it".into());
        let comment = Remark { id, author, path: None, line: None, text };
        let status = if luck.is_multiple_of(2) { GateStatus::Passed } else { GateStatus::Failed };
        let (name, required) = ("ci".into(), luck.is_multiple_of(3));
        let status = PullStatus {
            state: match luck {
                220.. => PullState::Merged { commit: CommitId::new("d") },
                200.. => PullState::Closed,
                _ => PullState::Open,
            },
            is_draft: false,
            head: CommitId::new(head.as_str()),
            checks: vec![Check { name, status, required, url: None, log: None, excerpt: None }],
            comments: Vec::from_iter(luck.is_multiple_of(5).then_some(comment)),
            conflicts_with_base: luck.is_multiple_of(13),
        };
        self.step(Event::Pull(if luck < 20 { Err("offline".into()) } else { Ok(status) }));
    }
}

fn snapshot_of(number: u8) -> Snapshot {
    Snapshot { tree: tree(number), from: CommitId::new("c"), base_tree: tree(0) }
}
