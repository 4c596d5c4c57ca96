//! Plays random lives against the state machine, and checks its promises after every step.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;

use super::changes::Snapshot;
use super::event::*;
use super::phase::{Phase, PullStage};
use super::publishing::{PullJob, PullOutcome, Pushed, Remote};
use super::pull::{Check, PullRef, PullState, PullStatus, Remark};
use super::texts::DraftKind;
use super::view::{Cause, GateStatus, State};
use super::{Reporting, Session, SessionName, Spec};
use crate::config::{GateKind, When};
use crate::git::{CommitId, TreeId};
use crate::process::tree::Marker;
use crate::protocol::host::{Exit, HostEvent, Numbered};

#[derive(Clone, Debug)]
enum Move {
    User(Command),
    /// The files become this tree; 0 is the base's. The watcher may miss it.
    Edit {
        tree: u8,
        noticed: bool,
    },
    Host(HostEvent),
    Report,
    Say(Said),
    /// The user has the files on screen made this tree.
    Rewrite(u8),
    /// Whatever is under way ends, with luck that picks among its outcomes.
    Finish(u8),
    /// GitHub is asked, with luck that picks its answer.
    Poll(u8),
    RestartDaemon,
    PowerCut,
    RedefineGate,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let approve = |force| Command::Approve { tree: None, force, message: "m".into() };
    let commands = vec![
        Command::Send("hello".into()),
        Command::Check { again: true },
        approve(false),
        approve(false),
        approve(false),
        approve(true),
        Command::Stop,
        Command::Resume,
        Command::Resume,
        Command::Discard,
        Command::Restore,
        Command::Undo { force: false },
        Command::Sync,
        Command::Publish { tree: None, force: false },
    ];
    let exit =
        |code| HostEvent::Exited(Exit { code, message_unread: false, last_lines: String::new() });
    let statuses = ["working", "done", "done", "idle", "blocked", "error"];
    let mut host: Vec<_> = statuses.map(|state| HostEvent::Status(format!("state={state}"))).into();
    host.extend([exit(0), exit(1), HostEvent::Drafting(true), HostEvent::Drafting(false)]);
    let draft = |text: &str| Said::Draft { kind: DraftKind::IssueComment, text: text.into() };
    let said = vec![Said::Plan { text: "plan".into() }, draft("one"), draft("two")];
    let one = prop_oneof![
        3 => prop::sample::select(said).prop_map(Move::Say),
        5 => prop::sample::select(commands).prop_map(Move::User),
        3 => (0..5u8, any::<bool>()).prop_map(|(tree, noticed)| Move::Edit { tree, noticed }),
        4 => prop::sample::select(host).prop_map(Move::Host),
        2 => Just(Move::Report),
        3 => any::<u8>().prop_map(Move::Poll),
        1 => (0..5u8).prop_map(Move::Rewrite),
        24 => any::<u8>().prop_map(Move::Finish),
        1 => prop::sample::select(vec![Move::RestartDaemon, Move::PowerCut, Move::RedefineGate]),
    ];
    prop::collection::vec(one, 0..200)
}

fn tree(number: u8) -> TreeId {
    TreeId::new(number.to_string())
}

struct World {
    session: Session,
    gates: [GateRule; 1],
    clock: Duration,
    disk: u8,
    job: Option<Job>,
    looking: bool,
    /// What the snapshot under way finds, if it is a quick one.
    quick: Option<TreeId>,
    /// The last edit that the watcher saw since a snapshot started.
    noticed: Option<TreeId>,
    saw_quickly: bool,
    scanning: bool,
    saving: bool,
    /// Notes of rewrites that no message has carried yet.
    untold: Vec<String>,
    /// The number of the host's last event, while there is a host.
    host: Option<u64>,
    for_host: Vec<Effect>,
    passed: HashSet<(String, TreeId)>,
    /// The trees that the standing approval covers, and whether it was forced.
    approval: Option<(Vec<TreeId>, bool)>,
    landings: u32,
    /// The user has yet to approve a plan.
    awaits_plan: bool,
    /// The issue comment at the first approval.
    approved_comment: Option<Option<String>>,
    /// The standing approval is only a `publish`.
    is_draft: bool,
    /// The tip of the pull request's branch. A commit is named after its tree.
    on_remote: Option<TreeId>,
    comments_sent: usize,
}

impl World {
    fn new(plans: bool, by_pull_request: bool) -> Self {
        let repository = super::repository::Repository {
            host: "github.com".into(),
            owner: "acme".into(),
            name: "shop".into(),
            remote: "origin".into(),
            push_remote: "origin".into(),
            push_owner: "acme".into(),
            push_name: "shop".into(),
        };
        let spec = Spec {
            id: 1,
            name: SessionName::parse("one").unwrap(),
            title: "One".into(),
            issue: None,
            issue_repository: None,
            agent: "agent".into(),
            branch: "one".into(),
            origin: super::Origin::NewBranch,
            base: "main".into(),
            worktree: "one".into(),
            port: 1,
            after: Vec::new(),
            remote: by_pull_request.then_some(Remote { repository, taken_up: None }),
        };
        Self {
            session: Session::new(spec, "talk".into(), Timestamp::UNIX_EPOCH).planning_first(plans),
            awaits_plan: plans,
            approved_comment: None,
            gates: [GateRule {
                name: "test".into(),
                definition: "1".into(),
                command: None,
                required: true,
                when: When::Stop,
                kind: GateKind::Command,
                reads_changes: false,
                is_built_in: false,
            }],
            clock: Duration::ZERO,
            disk: 0,
            job: None,
            looking: false,
            quick: None,
            noticed: None,
            saw_quickly: false,
            scanning: false,
            saving: false,
            untold: Vec::new(),
            host: None,
            for_host: Vec::new(),
            passed: HashSet::new(),
            approval: None,
            landings: 0,
            is_draft: false,
            on_remote: None,
            comments_sent: 0,
        }
    }

    fn is_open(&self) -> bool {
        self.session.phase == Phase::Pull(PullStage::Open)
    }

    fn has_passed(&self, tree: &TreeId) -> bool {
        self.passed.contains(&(self.gates[0].definition.clone(), tree.clone()))
    }

    fn step(&mut self, event: Event) -> bool {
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
            may_land: true,
            locks: &[],
            closing_down: false,
        };
        let before = self.session.clone();
        let Ok(effects) = self.session.step(event, &rules) else {
            assert_eq!(self.session, before, "a refusal changes nothing");
            return false;
        };
        effects.into_iter().for_each(|effect| self.begin(effect));
        let view = self.session.view(&rules);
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
        let judged = self.session.published.as_ref().and_then(|it| it.status.as_ref());
        assert!(
            !is_ci_green
                || judged.map(|it| it.head.as_str()) == view.tree.as_ref().map(TreeId::as_str),
            "a green from another commit"
        );
        let messages = self.session.outbox.iter().filter(|it| it.id > before.last_message);
        self.comments_sent += messages.filter(|it| it.text.contains("Rename it")).count();
        self.comments_sent *= usize::from(self.session.published.is_some());
        assert!(self.comments_sent <= 1, "a comment is sent twice");
        let became_ready = view.state == State::Ready && before.state() != State::Ready;
        assert!(!(became_ready && self.saw_quickly), "ready on the watcher's word");
        let is_green = view.gates[0].status == GateStatus::Passed;
        assert!(!is_green || self.has_passed(view.tree.as_ref().unwrap()), "a false green");
        assert!(
            view.state != State::Ready || (is_green && view.tree != Some(tree(0))),
            "ready too soon"
        );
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
                let judges = matches!(job, Job::Gate { .. } | Job::Publish { .. });
                assert!(!(judges && self.awaits_plan), "a gate or a landing before the plan");
                if let Job::Publish { tree, .. } = &job {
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
                let is_local = matches!(job, Job::Publish { .. } | Job::Undo { .. });
                assert!(!is_local || self.session.spec.remote.is_none(), "the local base moves");
                let needs_quiet = matches!(
                    job,
                    Job::Combine { .. }
                        | Job::Rewrite { .. }
                        | Job::Publish { .. }
                        | Job::Pull(_)
                        | Job::Remove
                );
                assert!(!needs_quiet || self.host.is_none(), "the agent still runs");
                assert!(self.job.replace(job).is_none(), "two jobs at once");
            }
            Effect::Snapshot { quick_from, .. } => {
                assert!(!std::mem::replace(&mut self.looking, true));
                let noticed = self.noticed.take();
                self.quick = quick_from.map(|last| noticed.unwrap_or(last.tree));
            }
            Effect::Scan { .. } => assert!(!std::mem::replace(&mut self.scanning, true)),
            Effect::Checkpoint { .. } => assert!(!std::mem::replace(&mut self.saving, true)),
            Effect::Launch { .. } => {
                assert!(self.host.replace(0).is_none(), "two agents at once");
                self.for_host = vec![effect];
            }
            Effect::Deliver { .. } | Effect::StopAgent => self.for_host.push(effect),
            Effect::Dialog(_) | Effect::ReadUsage { .. } => {}
            Effect::CancelJob => assert!(self.job.is_some()),
        }
    }

    fn connect(&mut self) {
        let Some(last_event) = self.host else {
            self.step(Event::Agent(AgentEvent::Lost));
            return;
        };
        let (marker, reporting) = (Marker::unique(), Reporting::Nothing);
        self.step(Event::Agent(AgentEvent::Connected { pid: 1, marker, reporting, last_event }));
    }

    fn host_says(&mut self, event: HostEvent) {
        let Some(last) = self.host.filter(|_| self.session.marker().is_some()) else { return };
        self.host = (!matches!(event, HostEvent::Exited(_))).then_some(last + 1);
        self.for_host.retain(|effect| *effect == Effect::StopAgent && self.host.is_some());
        self.step(Event::Agent(AgentEvent::Host(Numbered { number: last + 1, moment: 0, event })));
    }

    /// Ends one thing that is under way; `false` if there is none.
    fn finish(&mut self, luck: u8) -> bool {
        if self.session.state() == State::Queued {
            self.step(Event::Admission(Admission::Start));
        } else if std::mem::take(&mut self.looking) {
            self.saw_quickly = self.quick.is_some();
            let snapshot = Snapshot {
                tree: self.quick.take().unwrap_or(tree(self.disk)),
                merge_base: CommitId::new("c"),
                base_tree: tree(0),
            };
            self.step(Event::Saw(Sighting {
                snapshot: Ok(snapshot),
                changed: Vec::new(),
                altered: Vec::new(),
                is_quick: self.saw_quickly,
                written: Vec::new(),
            }));
        } else if std::mem::take(&mut self.scanning) {
            self.step(Event::Scanned(Ok(Inspection::default())));
        } else if std::mem::take(&mut self.saving) {
            self.step(Event::Checkpointed);
        } else if let Some(effect) = self.for_host.pop() {
            match effect {
                Effect::Deliver { id, .. } => self.host_says(HostEvent::Delivered { id }),
                Effect::StopAgent => {
                    let exit = Exit { code: 129, message_unread: false, last_lines: String::new() };
                    self.host_says(HostEvent::Exited(exit));
                }
                _ => self.connect(),
            }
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
            _ if luck < 10 => Outcome::Failed("bad luck".into()),
            Job::Prepare | Job::Restore => Outcome::Prepared { notes: Vec::new() },
            Job::GateOnBase { .. } => Outcome::BaseTried { fails: luck < 100 },
            Job::Pull(job) => self.pull_outcome(job, luck),
            Job::Remove => Outcome::Removed { notes: Vec::new() },
            Job::Undo { .. } => {
                self.landings -= 1;
                Outcome::Undone(String::new())
            }
            Job::Gate { definition, .. } => {
                // It judges what is on disk, whatever it was started for.
                let passes = self.disk != 4 && luck > 30;
                self.passed.extend(passes.then(|| (definition, tree(self.disk))));
                let failure =
                    Failure { cause: Cause::Code, detail: "failed".into(), excerpt: String::new() };
                Outcome::GateRan(GateRun::of(if passes {
                    Verdict::Passed
                } else {
                    Verdict::Failed(failure)
                }))
            }
            Job::Combine { .. } if luck < 25 => Outcome::Conflict { files: vec!["file".into()] },
            // No approval covers what a sync makes.
            Job::Combine { approved, .. } if self.session.is_syncing() => {
                if approved != tree(self.disk) {
                    return Outcome::Edited;
                }
                self.disk = 7 + luck % 2;
                Outcome::Combined { tree: tree(self.disk), onto: CommitId::new("c") }
            }
            Job::Combine { .. } => match &mut self.approval {
                Some((trees, _)) if trees.contains(&tree(self.disk)) => {
                    self.disk = if luck > 128 { self.disk } else { 5 + luck % 2 };
                    trees.push(tree(self.disk));
                    Outcome::Combined { tree: tree(self.disk), onto: CommitId::new("c") }
                }
                _ => Outcome::Edited,
            },
            Job::Rewrite { rewrite, .. } if rewrite.from != tree(self.disk) => Outcome::Edited,
            Job::Rewrite { rewrite, .. } => {
                self.disk = rewrite.to.as_str().parse().unwrap();
                self.untold.push(rewrite.note);
                Outcome::Rewritten
            }
            Job::Publish { tree: wanted, .. } if wanted != tree(self.disk) => Outcome::Edited,
            Job::Publish { .. } if luck < 60 => Outcome::BaseMoved,
            Job::Publish { .. } => {
                self.landings += 1;
                Outcome::Landed(CommitId::new("d"))
            }
        }
    }

    fn pull_outcome(&mut self, job: PullJob, luck: u8) -> Outcome {
        let head = |tree: TreeId| Pushed { commit: CommitId::new(tree.as_str()), tree };
        let (PullJob::Push(super::publishing::Push { tree: wanted, .. })
        | PullJob::Follow { tree: wanted }
        | PullJob::Conclude { tree: wanted, .. }) = &job;
        if *wanted != tree(self.disk) {
            return Outcome::Edited;
        }
        Outcome::Pull(match job {
            _ if luck < 40 => PullOutcome::Wait { why: "offline".into(), until: None },
            PullJob::Push(_) if luck < 60 => return Outcome::BaseMoved,
            PullJob::Push(push) => {
                // One approval is good for one push.
                (self.approval, self.on_remote) = (None, Some(push.tree.clone()));
                self.comments_sent *= usize::from(push.pull.is_some());
                let pull = PullRef { number: 1, url: String::new() };
                PullOutcome::Pushed { head: head(push.tree), pull }
            }
            PullJob::Follow { .. } => {
                let theirs = self.on_remote.clone().unwrap();
                self.disk = theirs.as_str().parse().unwrap();
                PullOutcome::Followed(head(theirs))
            }
            PullJob::Conclude { tree, head, .. } if head.as_str() != tree.as_str() => {
                PullOutcome::LeftOver
            }
            PullJob::Conclude { commit, .. } => {
                self.landings += 1;
                return Outcome::Landed(commit);
            }
        })
    }

    fn poll(&mut self, luck: u8) {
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

    fn play(&mut self, next: Move) {
        match next {
            Move::User(command @ Command::Approve { .. }) if self.awaits_plan => {
                self.awaits_plan = !self.step(Event::Command(command));
                assert!(self.awaits_plan || self.session.plan().unwrap().text == "plan");
            }
            Move::Say(said) => _ = self.step(Event::Agent(AgentEvent::Said(said))),
            Move::User(command) => {
                let standing = (self.approval.clone(), self.is_draft);
                if let Command::Approve { force, .. } | Command::Publish { force, .. } = command {
                    self.is_draft = matches!(command, Command::Publish { .. });
                    let trees = self.session.tree().cloned().into_iter().collect();
                    self.approval = Some((trees, force || self.is_draft));
                }
                // Only an approval may change the text.
                let comment =
                    self.approved_comment.take_if(|_| matches!(command, Command::Approve { .. }));
                if !self.step(Event::Command(command)) {
                    (self.approval, self.is_draft) = standing;
                    self.approved_comment = self.approved_comment.take().or(comment);
                } else if self.approval.is_some() && !self.is_draft {
                    self.approved_comment
                        .get_or_insert(self.session.draft(DraftKind::IssueComment));
                }
            }
            // A run's files are known from before and after it, so it cannot see an edit that is
            // taken back just as it ends.
            Move::Edit { .. } if self.session.live.unconfirmed.is_some() => {}
            Move::Edit { tree, noticed } => {
                self.disk = tree;
                self.noticed = noticed.then(|| self::tree(tree)).or(self.noticed.take());
                self.step(if noticed { Event::Touched } else { Event::Reconsider });
            }
            Move::Rewrite(to) => {
                let from = self.session.tree().cloned().unwrap_or(tree(0));
                let rewrite =
                    Rewrite { from, to: tree(to), label: "l".into(), note: format!("now {to}") };
                let is_busy = self.session.phase.is_in_turn()
                    || (self.session.state() == State::Landing && !self.is_open());
                let is_taken = self.step(Event::Command(Command::Rewrite(rewrite)));
                assert!(!(is_taken && is_busy), "files change under a turn or an approval");
            }
            Move::Poll(luck) => self.poll(luck),
            Move::Host(event) => self.host_says(event),
            Move::Report => {
                _ = self.step(Event::Agent(AgentEvent::Said(Said::Done { summary: None })))
            }
            Move::Finish(luck) => _ = self.finish(luck),
            Move::RedefineGate => {
                self.gates[0].definition += "1";
                self.step(Event::Reconsider);
            }
            Move::RestartDaemon | Move::PowerCut => {
                self.session =
                    serde_json::from_str(&serde_json::to_string(&self.session).unwrap()).unwrap();
                (self.job, self.looking, self.scanning, self.for_host) =
                    (None, false, false, Vec::new());
                self.saving = false;
                self.host = self.host.filter(|_| matches!(next, Move::RestartDaemon));
                self.connect();
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1200, ..crate::seeded() })]
    #[test]
    fn promises_hold_and_every_session_comes_to_rest(moves in moves(), plans in prop::bool::weighted(0.3), by_pull_request in any::<bool>()) {
        let mut world = World::new(plans, by_pull_request);
        moves.into_iter().for_each(|next| world.play(next));
        world.host_says(HostEvent::Drafting(false));
        prop_assert!((0..100).any(|_| !world.finish(255)), "it never comes to rest");
        let is_stuck = matches!(world.session.state(), State::Preparing | State::Checking | State::Landing);
        prop_assert!(!is_stuck || world.is_open(), "nothing is under way for {:?}", world.session);
        prop_assert!(!world.session.is_checkpoint_due(), "a checkpoint is never taken");
        prop_assert!(world.landings <= 1);
    }
}
