//! Plays random lives against the state machine, and checks its promises after every step.

mod answers;
mod promises;

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;

use super::event::*;
use super::host_event::{Exit, HostEvent};
use super::phase::{Phase, PullStage};
use super::pull::Remote;
use super::texts::DraftKind;
use super::view::State;
use super::{Session, SessionName, Spec};
use crate::config::{GateKind, When};
use crate::git::TreeId;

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
    Say(InboxMessage),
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
    let approve = |force| Command::Approve {
        tree: None,
        force,
        message: "m".into(),
        keeps: false,
        part: None,
    };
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
    let draft =
        |text: &str| InboxMessage::Draft { kind: DraftKind::IssueComment, text: text.into() };
    let said = vec![InboxMessage::Plan { text: "plan".into() }, draft("one"), draft("two")];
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

/// A command, and perhaps a second one and a reviewer.
fn gates() -> impl Strategy<Value = Vec<GateRule>> {
    let gate = |name: &str, kind, when| GateRule {
        name: name.into(),
        definition: name.into(),
        command: None,
        required: true,
        when,
        kind,
        reads_changes: kind != GateKind::Command,
        is_built_in: false,
    };
    let test = gate("test", GateKind::Command, When::Stop);
    let types = gate("types", GateKind::Command, When::Change);
    let review = gate("review", GateKind::Reviewer, When::Stop);
    prop_oneof![
        3 => Just(vec![test.clone()]),
        1 => Just(vec![test.clone(), types]),
        1 => Just(vec![test, review]),
    ]
}

struct World {
    session: Session,
    gates: Vec<GateRule>,
    clock: Duration,
    disk: u8,
    job: Option<Job>,
    /// The name of the job's gate, until its command starts.
    unstarted_gate: Option<String>,
    /// The trees that gates were started for since the last turn or command.
    rounds: Vec<TreeId>,
    /// The reviewer's runs since then.
    reviews: u32,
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
    fn new(plans: bool, by_pull_request: bool, gates: Vec<GateRule>) -> Self {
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
            model: None,
            is_question: false,
            agent: "agent".into(),
            branch: "one".into(),
            origin: super::Origin::NewBranch,
            base: "main".into(),
            worktree: "one".into(),
            port: 1,
            after: Vec::new(),
            on: None,
            remote: by_pull_request.then_some(Remote { repository, taken_up: None }),
            subject_style: Default::default(),
        };
        Self {
            session: Session::new(spec, "talk".into(), Timestamp::UNIX_EPOCH).planning_first(plans),
            awaits_plan: plans,
            approved_comment: None,
            gates,
            clock: Duration::ZERO,
            disk: 0,
            job: None,
            unstarted_gate: None,
            rounds: Vec::new(),
            reviews: 0,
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
        *self.session.phase() == Phase::Pull(PullStage::Open)
    }

    fn is_between_turns(&self) -> bool {
        !self.session.phase().is_in_turn() && !matches!(self.session.phase(), Phase::Landing(_))
    }

    /// A program that writes a new tree after every `pace` things that end.
    fn keep_editing(&mut self, pace: usize) {
        for tree in 10..250 {
            self.clock += Duration::from_millis(200);
            self.play(Move::Edit { tree, noticed: true });
            (0..pace).for_each(|_| _ = self.finish(255));
        }
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::User(command @ Command::Approve { .. }) if self.awaits_plan => {
                // The approval itself may start a gate for changes.
                self.awaits_plan = false;
                self.awaits_plan = !self.step(Event::Command(command));
                assert!(self.awaits_plan || self.session.plan().unwrap().text == "plan");
            }
            Move::Say(said) => _ = self.step(Event::Agent(AgentEvent::Inbox(said))),
            Move::User(command) => {
                let standing = (self.approval.clone(), self.is_draft);
                if let Command::Approve { force, .. } | Command::Publish { force, .. } = command {
                    self.is_draft = matches!(command, Command::Publish { .. });
                    let trees = self.session.files.tree().cloned().into_iter().collect();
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
            Move::Edit { tree, noticed } => {
                self.disk = tree;
                self.noticed = noticed.then(|| self::tree(tree)).or(self.noticed.take());
                self.step(if noticed { Event::FilesChanged } else { Event::Reconsider });
            }
            Move::Rewrite(to) => {
                let from = self.session.files.tree().cloned().unwrap_or(tree(0));
                let rewrite =
                    Rewrite { from, to: tree(to), label: "l".into(), note: format!("now {to}") };
                let is_busy = self.session.phase().is_in_turn()
                    || (self.session.state() == State::Landing && !self.is_open());
                let is_taken = self.step(Event::Command(Command::Rewrite(rewrite)));
                assert!(!(is_taken && is_busy), "files change under a turn or an approval");
            }
            Move::Poll(luck) => self.poll(luck),
            Move::Host(event) => self.host_says(event),
            Move::Report => {
                _ = self.step(Event::Agent(AgentEvent::Inbox(InboxMessage::Done { summary: None })))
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
                (self.saving, self.unstarted_gate) = (false, None);
                self.host = self.host.filter(|_| matches!(next, Move::RestartDaemon));
                self.connect();
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1200, ..crate::seeded() })]
    #[test]
    fn promises_hold_and_every_session_comes_to_rest(moves in moves(), plans in prop::bool::weighted(0.3), by_pull_request in any::<bool>(), gates in gates()) {
        let mut world = World::new(plans, by_pull_request, gates);
        moves.into_iter().for_each(|next| world.play(next));
        world.host_says(HostEvent::Drafting(false));
        prop_assert!((0..100).any(|_| !world.finish(255)), "it never comes to rest");
        let is_stuck = matches!(world.session.state(), State::Preparing | State::Checking | State::Landing);
        prop_assert!(!is_stuck || world.is_open(), "nothing is under way for {:?}", world.session);
        prop_assert!(!world.session.is_checkpoint_due(), "a checkpoint is never taken");
        prop_assert!(world.landings <= 1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::seeded() })]
    #[test]
    fn files_that_never_stop_changing_end_every_check(moves in moves(), gates in gates(), pace in 6..16usize, asks in any::<bool>()) {
        let mut world = World::new(false, false, gates);
        moves.into_iter().for_each(|next| world.play(next));
        world.host_says(HostEvent::Drafting(false));
        if asks {
            world.play(Move::User(Command::Check { again: true }));
        }
        world.keep_editing(pace);
        prop_assert!(!world.session.is_check_due(), "a check never ends");
        let is_unanswered = matches!(world.session.state(), State::Checking | State::Ready);
        prop_assert!(!is_unanswered, "the user is never told: {:?}", world.session);
    }
}
