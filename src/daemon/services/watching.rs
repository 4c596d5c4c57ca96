//! Has each session's worktree and inbox watched, and passes on what changes there.

use super::hosts;
use crate::daemon::bus::{Bus, Mailbox};
use crate::daemon::core::Core;
use crate::session::event::Event;
use crate::worktree::watcher::{EventBatch, Watcher};

const POLL_NOTICE: &str = "The system's limit on watched folders is used up, so changes show within \
    2 s instead of at once";
const WATCH_LIMIT: &str = if cfg!(target_os = "macos") {
    "`ulimit -Hn`"
} else {
    "fs.inotify.max_user_watches and max_user_instances"
};

pub struct Message(EventBatch);

pub struct Watching {
    watcher: Watcher,
    is_polling: bool,
}

impl Watching {
    pub fn start(core: &Core, mailbox: Mailbox) -> Self {
        // A change of the config needs no handler, since it is read again before every message.
        let on_news = move |news| mailbox.send(Message(news));
        let watcher = Watcher::start(&core.project, &core.settings.files, on_news);
        Self { watcher, is_polling: false }
    }

    pub fn notice(&self) -> Option<String> {
        self.is_polling.then(|| format!("{POLL_NOTICE}. Raise {WATCH_LIMIT}"))
    }

    /// Watches a session while it has a worktree.
    pub fn follow(&mut self, core: &mut Core, id: u64) {
        let Some(entry) = core.entry_mut(id) else { return };
        if !entry.session.has_worktree() && entry.change_log.take().is_some() {
            self.watcher.forget(id);
        } else if entry.session.has_worktree() && entry.change_log.is_none() {
            entry.change_log = Some(self.watcher.watch(id, &entry.session.spec.worktree));
        }
    }

    pub fn handle(&mut self, core: &Core, bus: &mut Bus, Message(news): Message) {
        self.is_polling = news.is_polling;
        news.inboxes.into_iter().for_each(|id| bus.then(hosts::Message::InboxChanged(id)));
        for id in core.caught_up(|session| news.worktrees.contains(&session.spec.id)) {
            bus.tell(id, Event::FilesChanged);
        }
    }
}
