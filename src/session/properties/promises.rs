//! What must hold after every step, and whenever an effect begins.

use std::time::Duration;

use jiff::Timestamp;

use super::{World, tree};
use crate::git::TreeId;
use crate::session::checks::reruns::{MOST_REVIEWS, MOST_ROUNDS_IN_A_ROW};
use crate::session::event::{
    Accuracy, AgentEvent, Command, Effect, Event, InboxMessage, Job, Rules,
};
use crate::session::pull::PullJob;
use crate::session::texts::DraftKind;
use crate::session::transitions::gates;
use crate::session::view::{GateStatus, State};

impl World {
    fn has_passed(&self, tree: &TreeId) -> bool {
        self.passed.contains(&(self.gates[0].definition.clone(), tree.clone()))
    }

    /// The wall clock stands still here, so no pause ever allows more rounds.
    fn assert_reruns_are_bounded(&self) {
        assert!(self.rounds.len() <= MOST_ROUNDS_IN_A_ROW as usize, "rounds without end");
        assert!(self.rounds.len() <= 1 || self.reviews <= MOST_REVIEWS, "reviews without end");
    }

    pub(super) fn step(&mut self, event: Event) -> bool {
        let gates = self.gates.clone();
        let rules = Rules {
            now: Timestamp::UNIX_EPOCH,
            clock: self.clock,
            turn_timeout: Duration::from_secs(3600),
            agent: None,
            gates: &gates,
            inspection: "",
            max_fix_rounds: 2,
            hold: None,
            parent: None,
            locks: &[],
            closing_down: false,
        };
        let before = self.session.clone();
        let starts_afresh = match &event {
            Event::Command(command) => !matches!(command, Command::Stop),
            Event::Agent(AgentEvent::Inbox(said)) => !matches!(said, InboxMessage::Draft { .. }),
            _ => false,
        };
        let Ok(effects) = self.session.step(event, &rules) else {
            assert_eq!(self.session, before, "a refusal changes nothing");
            return false;
        };
        if starts_afresh || before.phase().is_in_turn() || self.session.phase().is_in_turn() {
            (self.rounds, self.reviews) = (Vec::new(), 0);
        }
        effects.into_iter().for_each(|effect| self.begin(effect));
        self.assert_reruns_are_bounded();
        if let Some(Job::Gate { name, snapshot, .. }) = &self.job {
            let checked = crate::session::tree_being_checked(&self.session, &rules);
            assert!(name == "review" || checked == Some(&snapshot.tree), "a checkout goes early");
        }
        let view = crate::session::view(&self.session, &rules);
        assert!(!(self.awaits_plan && matches!(view.state, State::Ready | State::Landing)));
        if let Some(approved) = &self.approved_comment {
            assert_eq!(
                self.session.draft(DraftKind::IssueComment),
                *approved,
                "a text has changed"
            );
        }
        let is_ci_green =
            view.gates.iter().any(|it| it.on_github && it.status == GateStatus::Passed);
        let judged = self.session.pull_request.as_ref().and_then(|it| it.status());
        assert!(
            !is_ci_green
                || judged.map(|it| it.head.as_str()) == view.tree.as_ref().map(TreeId::as_str),
            "a green from another commit"
        );
        let messages = self
            .session
            .agent()
            .unsent()
            .iter()
            .filter(|it| it.id > before.agent.last_message_id());
        self.comments_sent += messages.filter(|it| it.text.contains("Rename it")).count();
        self.comments_sent *= usize::from(self.session.pull_request.is_some());
        assert!(self.comments_sent <= 1, "a comment is sent twice");
        let became_ready = view.state == State::Ready && before.state() != State::Ready;
        assert!(!(became_ready && self.saw_quickly), "ready on the watcher's word");
        let is_green = view.gates[0].status == GateStatus::Passed;
        let judged = gates::current(&self.session, &rules).snapshot.map(|it| it.tree);
        assert!(!is_green || self.has_passed(&judged.unwrap()), "a false green");
        assert!(
            view.state != State::Ready || (is_green && view.tree != Some(tree(0))),
            "ready too soon"
        );
        let places = Vec::from_iter(crate::session::place_in_queue(&self.session, &rules));
        for (_, order) in crate::session::queue::MergeQueue::default().orders(&places, 1) {
            self.step(Event::Queue(order));
        }
        true
    }

    fn begin(&mut self, effect: Effect) {
        if let Effect::Launch { message: Some(text), .. } | Effect::Deliver { text, .. } = &effect {
            assert!(
                self.untold.drain(..).all(|note| text.contains(&note)),
                "the agent is not told"
            );
        }
        match effect {
            Effect::Run(job) => {
                if let Job::Gate { name, snapshot, .. } = &job {
                    self.unstarted_gate = Some(name.clone());
                    if self.is_between_turns() && self.rounds.last() != Some(&snapshot.tree) {
                        self.rounds.push(snapshot.tree.clone());
                    }
                }
                let judges = matches!(job, Job::Gate { .. } | Job::Commit(_));
                assert!(!(judges && self.awaits_plan), "a gate or a landing before the plan");
                if let Job::Commit(batch) = &job {
                    let tree = &batch.snapshot.tree;
                    let (trees, forced) = self.approval.as_ref().expect("landing without approval");
                    assert!(trees.contains(tree), "landing other changes than the approved ones");
                    assert!(*forced || self.has_passed(tree), "landing unchecked changes");
                }
                if let Job::Pull(PullJob::Push(push)) = &job {
                    let (trees, forced) = self.approval.as_ref().expect("a push nobody asked for");
                    assert!(
                        trees.contains(&push.tree),
                        "pushing other changes than were asked for"
                    );
                    assert_eq!(push.is_draft, self.is_draft, "ready for review without approval");
                    assert!(*forced || self.has_passed(&push.tree), "pushing unchecked changes");
                }
                let is_local = matches!(job, Job::Commit(_) | Job::Undo { .. });
                assert!(!is_local || self.session.spec.remote.is_none(), "the local base moves");
                let needs_quiet = matches!(
                    job,
                    Job::Combine { .. }
                        | Job::Rewrite { .. }
                        | Job::Commit(_)
                        | Job::Pull(_)
                        | Job::Remove
                );
                assert!(!needs_quiet || self.host.is_none(), "the agent still runs");
                assert!(self.job.replace(job).is_none(), "two jobs at once");
            }
            Effect::Snapshot(accuracy) => {
                assert!(!std::mem::replace(&mut self.looking, true));
                let noticed = self.noticed.take();
                let last = self.session.files.tree().filter(|_| accuracy == Accuracy::Provisional);
                self.quick = last.map(|last| noticed.unwrap_or(last.clone()));
            }
            Effect::Scan { .. } => assert!(!std::mem::replace(&mut self.scanning, true)),
            Effect::Checkpoint { .. } => assert!(!std::mem::replace(&mut self.saving, true)),
            Effect::Launch { .. } => {
                assert!(self.host.replace(0).is_none(), "two agents at once");
                self.for_host = vec![effect];
            }
            Effect::Deliver { .. } | Effect::StopAgent => self.for_host.push(effect),
            Effect::Dialog(_) | Effect::ReadTranscript { .. } => {}
            Effect::CancelJob => assert!(self.job.is_some()),
        }
    }
}
