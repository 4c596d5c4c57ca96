//! The daemon's services. Each owns its state, reads the sessions, and acts by typed messages.

mod admission;
mod alarms;
pub mod auto;
mod conflicts;
pub mod dialogs;
mod disk;
mod harness_watcher;
pub mod hosts;
pub mod inbox;
mod issue_sync;
mod jobs;
mod launch;
mod merge_queue;
mod notifier;
mod outside_edits;
mod packs;
pub mod pools;
mod pull_poller;
mod servers;
mod snapshots;
mod transcripts;
mod upstream;
mod watching;

use super::bus::Bus;
use super::core::{Core, Step};
use crate::protocol::host::ToHost;
use crate::session::event::{Effect, Job};

/// Declares the messages of all services as one type.
macro_rules! messages {
    ($($name:ident($module:ident)),+ $(,)?) => {
        pub enum Message { $($name($module::Message)),+ }

        $(impl From<$module::Message> for Message {
            fn from(message: $module::Message) -> Self {
                Self::$name(message)
            }
        })+
    };
}

messages! {
    Admission(admission),
    Conflicts(conflicts),
    Dialogs(dialogs),
    Disk(disk),
    Hosts(hosts),
    Inbox(inbox),
    IssueSync(issue_sync),
    Jobs(jobs),
    MergeQueue(merge_queue),
    Notifier(notifier),
    OutsideEdits(outside_edits),
    Packs(packs),
    Pools(pools),
    PullPoller(pull_poller),
    Servers(servers),
    Snapshots(snapshots),
    Upstream(upstream),
    Watching(watching),
}

pub struct Services {
    alarms: alarms::Alarms,
    pub auto: auto::AutoStart,
    pub conflicts: conflicts::Conflicts,
    pub dialogs: dialogs::Dialogs,
    pub disk: disk::Disk,
    pub hosts: hosts::Hosts,
    pub inbox: inbox::Inbox,
    pub issue_sync: issue_sync::IssueSync,
    pub jobs: jobs::Jobs,
    merge_queues: merge_queue::MergeQueues,
    pub notifier: notifier::Notifier,
    pub outside_edits: outside_edits::OutsideEdits,
    packs: packs::Packs,
    pub pools: pools::Pools,
    pub pull_poller: pull_poller::PullPoller,
    pub servers: servers::Servers,
    snapshots: snapshots::Snapshots,
    pub upstream: upstream::Upstream,
    watching: watching::Watching,
}

impl Services {
    /// `repairs` says what was put right at the start.
    pub fn start(core: &Core, bus: &Bus, repairs: Option<String>) -> Self {
        Self {
            conflicts: conflicts::Conflicts::start(&core.project, bus.mailbox.clone()),
            disk: disk::Disk::new(repairs),
            watching: watching::Watching::start(core, bus.mailbox.clone()),
            alarms: Default::default(),
            auto: Default::default(),
            dialogs: Default::default(),
            hosts: Default::default(),
            inbox: Default::default(),
            issue_sync: Default::default(),
            jobs: Default::default(),
            merge_queues: Default::default(),
            notifier: Default::default(),
            outside_edits: Default::default(),
            packs: Default::default(),
            pools: Default::default(),
            pull_poller: Default::default(),
            servers: Default::default(),
            snapshots: Default::default(),
            upstream: Default::default(),
        }
    }

    pub fn recover(&mut self, core: &mut Core, bus: &mut Bus) {
        self.outside_edits.recover(core, bus);
        self.disk.announce_repairs(bus);
        for id in core.ids() {
            self.hosts.adopt(core, bus, id);
            self.inbox.recover(core, bus, id);
            self.pull_poller.follow(core, bus, id);
        }
        self.issue_sync.wake();
        pools::empty_trash(core, bus);
        self.pools.request(bus, pools::Upkeep::Tidy);
        upstream::find_default_base(core, bus);
    }

    /// `is_watched` says that a client shows the overview.
    pub fn handle(&mut self, core: &mut Core, bus: &mut Bus, message: Message, is_watched: bool) {
        match message {
            Message::Admission(it) => admission::handle(core, bus, it),
            Message::Conflicts(it) => self.conflicts.handle(core, bus, it),
            Message::Dialogs(it) => self.dialogs.handle(core, bus, it),
            Message::Disk(it) => self.disk.handle(core, bus, it),
            Message::Hosts(it) => {
                if let hosts::Message::Event(id, event) = &it {
                    self.dialogs.on_host_event(*id, event.moment);
                }
                self.hosts.handle(core, bus, it)
            }
            Message::Inbox(it) => self.inbox.handle(bus, it),
            Message::IssueSync(it) => self.issue_sync.handle(core, bus, it),
            Message::Jobs(it) => self.jobs.handle(core, bus, &mut self.disk, it),
            Message::MergeQueue(it) => self.merge_queues.handle(core, bus, it),
            Message::Notifier(it) => self.notifier.handle(core, it, is_watched),
            Message::OutsideEdits(it) => self.outside_edits.handle(core, bus, it),
            Message::Packs(it) => self.packs.handle(core, bus, it),
            Message::Pools(it) => self.pools.handle(core, bus, it),
            Message::PullPoller(it) => self.pull_poller.handle(core, bus, it),
            Message::Servers(it) => self.servers.handle(it),
            Message::Snapshots(it) => snapshots::handle(core, bus, &mut self.disk, it),
            Message::Upstream(it) => self.upstream.handle(it),
            Message::Watching(it) => self.watching.handle(core, bus, it),
        }
    }

    /// Carries out the effects of a session's step, and has each service follow the session.
    pub fn after_step(&mut self, core: &mut Core, bus: &mut Bus, id: u64, step: Step) {
        if let Some(left) = step.left {
            self.packs.merge_soon(bus);
            self.notifier.on_new_state(core, bus, id);
            self.issue_sync.on_new_state(core, id, Some(left));
        }
        self.watching.follow(core, id);
        // Before the effects, so that a turn is marked before its agent can act.
        self.outside_edits.follow(core, bus, id);
        step.effects.into_iter().for_each(|effect| self.apply(core, bus, id, effect));
        self.alarms.follow(core, bus, id);
        self.dialogs.follow(core, bus, id);
        self.snapshots.follow(core, id);
        self.jobs.follow(core, bus, id);
        self.conflicts.follow(core, bus, id);
        self.pull_poller.follow(core, bus, id);
    }

    fn apply(&mut self, core: &Core, bus: &mut Bus, id: u64, effect: Effect) {
        match effect {
            Effect::Launch { conversation, message } => {
                self.hosts.launch(core, bus, id, conversation, message)
            }
            Effect::Deliver { id: number, text, seen } => {
                self.hosts.deliver(core, id, (number, &text), seen)
            }
            Effect::Dialog(is_open) => self.hosts.send(id, ToHost::Dialog(is_open)),
            Effect::StopAgent => self.hosts.stop_agent(core, bus, id),
            Effect::ReadTranscript { conversation, transcript } => {
                transcripts::read(core, bus, id, conversation, transcript)
            }
            Effect::Snapshot(accuracy) => self.snapshots.take(core, bus, id, accuracy),
            Effect::Scan { snapshot, names } => snapshots::scan(core, bus, id, snapshot, names),
            Effect::Checkpoint { snapshot, label } => {
                snapshots::save_checkpoint(core, bus, id, snapshot, label)
            }
            Effect::Run(job) => {
                let server = (job == Job::Remove).then(|| self.servers.stop(id)).flatten();
                self.jobs.start(core, bus, id, job, server)
            }
            Effect::CancelJob => self.jobs.cancel(id),
        }
    }

    /// Looks at what depends on several sessions.
    pub fn after_message(&mut self, core: &Core, bus: &mut Bus, is_watched: bool) {
        admission::review_all(core, bus);
        bus.then(merge_queue::Message::ServeAll);
        bus.then(issue_sync::Message::Serve);
        if is_watched {
            self.upstream.follow(core, bus);
        }
    }

    /// For a session that has closed.
    pub fn forget(&mut self, core: &Core, bus: &mut Bus, id: u64) {
        self.alarms.forget(id);
        self.dialogs.forget(id);
        self.hosts.forget(id);
        self.inbox.forget(id);
        self.jobs.forget(id);
        self.servers.forget(id);
        self.snapshots.forget(id);
        pools::empty_trash(core, bus);
    }

    pub fn follows_github(&self, core: &Core) -> bool {
        auto::is_on(core) || self.issue_sync.is_retrying() || pull_poller::has_open_pull(core)
    }

    /// A host or a server is there.
    pub fn has_processes(&self) -> bool {
        self.hosts.has_links() || self.servers.have_processes()
    }

    /// What keeps sessions from going on, or was repaired.
    pub fn fault_notice(&self, core: &Core) -> Option<String> {
        self.disk.notice(core).or_else(|| self.hosts.notice())
    }

    /// The most pressing one.
    pub fn notice(&self, core: &Core) -> Option<String> {
        self.fault_notice(core)
            .or_else(|| self.watching.notice())
            .or_else(|| self.issue_sync.notice())
            .or_else(|| self.auto.notice.clone())
    }
}
