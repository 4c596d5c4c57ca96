//! Watches worktrees, inboxes and config files on one thread, and keeps each worktree's [`ChangeLog`].

mod change_log;
mod visible;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use notify::ErrorKind::{MaxFilesWatch, WatchStartFailed};
use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

pub use change_log::ChangeLog;
pub(super) use change_log::{Changes, MOST_PATHS};

use super::paths;
use crate::files;
use crate::project::Project;
use visible::Visible;

/// How often things are looked at when the system gives no more watches.
const POLL: Duration = Duration::from_secs(2);
/// One recursive watch is cheap on macOS. On Linux it would take one for each ignored folder too.
const IS_RECURSIVE: bool = cfg!(target_os = "macos");

pub struct Watcher {
    project: Project,
    requests: Sender<Request>,
}

/// What one burst of events came to, by session.
#[derive(Default)]
pub struct EventBatch {
    /// Those in which a file that may be a part of the changes has changed.
    pub worktrees: HashSet<u64>,
    pub inboxes: HashSet<u64>,
    pub config: bool,
    /// The system has no watches left, so everything is reported every few seconds.
    pub is_polling: bool,
}

enum Request {
    Watch(u64, Arc<ChangeLog>),
    Forget(u64),
    Event(notify::Result<notify::Event>),
    Quit,
}

fn barriers(project: &Project) -> PathBuf {
    project.state.join("barriers")
}

impl Watcher {
    pub fn start(
        project: &Project,
        config_files: &[PathBuf],
        on_news: impl Fn(EventBatch) + Send + 'static,
    ) -> Self {
        let (requests, received) = mpsc::channel();
        let (events, own_project, config_files) =
            (requests.clone(), project.clone(), config_files.to_vec());
        std::thread::spawn(move || {
            // A write through `mmap` shows only when its file is closed.
            let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
            let on_event = move |event| drop(events.send(Request::Event(event)));
            let notify = RecommendedWatcher::new(
                on_event,
                notify::Config::default().with_event_kinds(kinds),
            );
            let barriers = barriers(&own_project);
            let _ = paths::remove_all(&barriers);
            let _ = files::create_private_dir(&barriers);
            let watches = Watches {
                notify: notify.ok(),
                barriers: barriers.canonicalize().unwrap_or(barriers),
                project: own_project,
                config_files,
                sessions: HashMap::new(),
                next_poll: None,
            };
            watches.run(&received, on_news);
        });
        Self { project: project.clone(), requests }
    }

    /// Watches the session's worktree and its inbox.
    pub fn watch(&self, id: u64, worktree: &Path) -> Arc<ChangeLog> {
        let barrier =
            reports_every_edit(worktree).then(|| barriers(&self.project).join(id.to_string()));
        let log = Arc::new(ChangeLog::new(worktree, barrier));
        let _ = self.requests.send(Request::Watch(id, log.clone()));
        log
    }

    pub fn forget(&self, id: u64) {
        let _ = self.requests.send(Request::Forget(id));
    }

    /// As when the system's queue of events has overflowed.
    pub fn lose_events(&self) {
        let _ = self.requests.send(Request::Event(Err(notify::Error::generic("events were lost"))));
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.requests.send(Request::Quit);
    }
}

/// FSEvents may report an edit after a later one. On a network or FUSE disk, inotify misses what is
/// written from the other side.
fn reports_every_edit(folder: &Path) -> bool {
    /// The magic numbers of ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlayfs.
    const LOCAL: [u32; 8] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0x2fc1_2fc1,
        0xf2f5_2010,
        0xca45_1a4e,
        0x0102_1994,
        0x794c_7630,
    ];
    let is_local = |disk: rustix::fs::StatFs| LOCAL.map(i128::from).contains(&disk.f_type.into());
    cfg!(target_os = "linux") && rustix::fs::statfs(folder).is_ok_and(is_local)
}

struct Watches {
    notify: Option<RecommendedWatcher>,
    project: Project,
    barriers: PathBuf,
    config_files: Vec<PathBuf>,
    sessions: HashMap<u64, Watched>,
    next_poll: Option<Instant>,
}

struct Watched {
    /// Without links, since some systems report real paths only.
    worktree: PathBuf,
    inbox: PathBuf,
    visible: Visible,
    folders: HashSet<PathBuf>,
    log: Arc<ChangeLog>,
}

impl Watched {
    fn set_skipped(&self, folder: &Path, is_skipped: bool) {
        self.log.set_skipped(folder.strip_prefix(&self.worktree).unwrap_or(folder), is_skipped);
    }
}

impl Watches {
    fn run(mut self, requests: &Receiver<Request>, on_news: impl Fn(EventBatch)) {
        let (barriers, config_files) = (self.barriers.clone(), self.config_files.clone());
        for folder in config_files.iter().filter_map(|file| file.parent()).chain([&*barriers]) {
            self.watch(folder);
        }
        loop {
            let until_poll = self.next_poll.map(|at| at.saturating_duration_since(Instant::now()));
            let first = match requests.recv_timeout(until_poll.unwrap_or(Duration::MAX)) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let mut news = EventBatch::default();
            for request in first.into_iter().chain(requests.try_iter().take(4096)) {
                match request {
                    Request::Watch(id, log) => self.add(id, log, &mut news),
                    Request::Forget(id) => self.forget(id),
                    Request::Event(Ok(event)) if !event.need_rescan() => {
                        event.paths.iter().for_each(|it| self.on_event(it, &event.kind, &mut news))
                    }
                    Request::Event(_) => {
                        Vec::from_iter(self.sessions.keys().copied())
                            .into_iter()
                            .for_each(|id| self.watch_all(id));
                        self.mark_all_changed(&mut news);
                    }
                    Request::Quit => return,
                }
            }
            if self.next_poll.is_some_and(|at| at <= Instant::now()) {
                self.next_poll = Some(Instant::now() + POLL);
                self.mark_all_changed(&mut news);
            }
            if news.config || !news.worktrees.is_empty() || !news.inboxes.is_empty() {
                on_news(EventBatch { is_polling: self.next_poll.is_some(), ..news });
            }
        }
    }

    fn add(&mut self, id: u64, log: Arc<ChangeLog>, news: &mut EventBatch) {
        let inbox = self.project.session_dir(id).inbox();
        let _ = files::create_private_dir(&inbox);
        let [worktree, inbox] = [log.root.clone(), inbox].map(|it| it.canonicalize().unwrap_or(it));
        self.watch(&inbox);
        let (visible, folders) = (Visible::of(&worktree), HashSet::new());
        self.sessions.insert(id, Watched { worktree, inbox, visible, folders, log });
        self.watch_all(id);
        news.inboxes.insert(id);
        news.worktrees.insert(id);
    }

    fn forget(&mut self, id: u64) {
        let Some(watched) = self.sessions.remove(&id) else { return };
        watched.log.set_watched(false);
        let is_own =
            |folder: &&PathBuf| self.sessions.values().all(|it| !it.folders.contains(*folder));
        for folder in watched.folders.iter().filter(is_own).chain([&watched.inbox]) {
            let _ = self.notify.as_mut().map(|notify| notify.unwatch(folder));
        }
    }

    fn mark_all_changed(&self, news: &mut EventBatch) {
        news.worktrees.extend(self.sessions.keys());
        news.inboxes.extend(self.sessions.keys());
        news.config = true;
    }

    fn on_event(&mut self, path: &Path, kind: &EventKind, news: &mut EventBatch) {
        if path.parent() == Some(&self.barriers) {
            let barrier = paths::name(path).split_once('.');
            let barrier =
                barrier.and_then(|(id, number)| Some((id.parse().ok()?, number.parse().ok()?)));
            barrier.inspect(|(id, number)| {
                _ = self.sessions.get(id).map(|it| it.log.on_barrier(*number))
            });
            return;
        }
        news.config |= self.config_files.iter().any(|file| file.file_name() == path.file_name());
        let holds = |it: &Watched| path.starts_with(&it.worktree) || path.starts_with(&it.inbox);
        // An adopted worktree may lie inside another.
        let holders =
            Vec::from_iter(self.sessions.iter().filter(|(_, it)| holds(it)).map(|(id, _)| *id));
        holders.into_iter().for_each(|id| self.on_session_event(id, path, kind, news));
    }

    fn on_session_event(&mut self, id: u64, path: &Path, kind: &EventKind, news: &mut EventBatch) {
        let Some(watched) = self.sessions.get_mut(&id) else { return };
        let Ok(inside) = path.strip_prefix(&watched.worktree) else {
            news.inboxes.insert(id);
            return;
        };
        if path == watched.worktree {
            news.worktrees.insert(id);
            return self.watch_all(id);
        }
        let is_folder = path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
        let is_visible = watched.visible.contains(path, is_folder);
        // A recursive watch also reports what happens in ignored folders.
        let log = (is_visible || !IS_RECURSIVE).then(|| watched.log.clone());
        log.iter().for_each(|log| log.set_skipped(inside, is_folder && !is_visible));
        let may_be_new =
            matches!(kind, EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(_)));
        let is_rule = path.ends_with(".gitignore");
        if is_rule {
            watched.visible = Visible::of(&watched.worktree);
            self.watch_below(id, paths::parent(path));
        } else if is_visible && !is_folder {
            watched.folders.remove(path);
        } else if is_visible && (may_be_new || !watched.folders.contains(path)) {
            self.watch_below(id, path);
        }
        // Last, so that whatever is written after a snapshot has read the path raises an event.
        log.iter().for_each(|log| log.on_changed(inside));
        news.worktrees.extend((is_visible || is_rule).then_some(id));
    }

    fn watch_all(&mut self, id: u64) {
        let Some(Watched { log, worktree, .. }) = self.sessions.get(&id) else { return };
        let (log, worktree) = (log.clone(), worktree.clone());
        log.set_watched(false);
        self.watch_below(id, &worktree);
        let has_root = self.sessions.get(&id).is_some_and(|it| it.folders.contains(&worktree));
        log.set_watched(has_root && self.next_poll.is_none());
    }

    fn watch_below(&mut self, id: u64, top: &Path) {
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            if IS_RECURSIVE && self.sessions.get(&id).is_none_or(|it| it.worktree != folder) {
                return;
            }
            // Watch first, so that no subfolder appears unnoticed after the listing.
            let is_watched = self.watch(&folder);
            let Some(watched) = self.sessions.get_mut(&id) else { return };
            watched.set_skipped(&folder, !is_watched);
            if !is_watched {
                watched.folders.remove(&folder);
                continue;
            }
            let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
            watched.set_skipped(&folder, entries.is_err());
            for entry in entries
                .into_iter()
                .flatten()
                .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
            {
                match watched.visible.contains(&entry.path(), true) {
                    true => pending.push(entry.path()),
                    false => watched.set_skipped(&entry.path(), true),
                }
            }
            watched.folders.insert(folder);
        }
    }

    /// Says whether the folder is watched now. If the system has no watches left, polling begins.
    fn watch(&mut self, folder: &Path) -> bool {
        let mode =
            if IS_RECURSIVE { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        let outcome = self.notify.as_mut().map(|notify| notify.watch(folder, mode));
        let is_used_up =
            |error: &notify::Error| matches!(error.kind, MaxFilesWatch | WatchStartFailed);
        if outcome.as_ref().is_none_or(|it| it.as_ref().is_err_and(is_used_up)) {
            self.next_poll.get_or_insert(Instant::now());
            self.sessions.values().for_each(|watched| watched.log.set_watched(false));
        }
        outcome.is_some_and(|it| it.is_ok())
    }
}
