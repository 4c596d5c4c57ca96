//! Tells the core when files change: in worktrees, inboxes and the config. It only makes updates
//! prompt; every decision takes a snapshot of its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use notify::ErrorKind::{MaxFilesWatch, WatchStartFailed};
use notify::event::ModifyKind;
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::handle::Handle;
use crate::files;
use crate::session::event::Event;
use crate::worktree::{MAX_QUICK_PATHS, Visible};

/// How often things are looked at when the system gives no more watches.
const POLL: Duration = Duration::from_secs(2);
const POLL_NOTICE: &str = "The system's limit on watched folders is used up, so changes show within \
    2 s instead of at once";
const WATCH_LIMIT: &str = if cfg!(target_os = "macos") {
    "`ulimit -Hn`"
} else {
    "fs.inotify.max_user_watches and max_user_instances"
};

pub struct Watcher {
    orders: Sender<Order>,
    watched: HashSet<u64>,
    /// What has changed since each session's last snapshot started.
    named: HashMap<u64, Named>,
    is_polling: bool,
}

/// Changed paths, relative to a worktree. `None` if there are too many, or some may be missing.
struct Named(Option<BTreeSet<PathBuf>>);

impl Default for Named {
    fn default() -> Self {
        Self(Some(BTreeSet::new()))
    }
}

impl Named {
    const UNKNOWN: Self = Self(None);

    fn one(path: &Path, worktree: &Path) -> Self {
        let inside = path.strip_prefix(worktree).ok().filter(|_| path != worktree);
        Self(inside.map(|path| [path.into()].into()))
    }

    fn add(&mut self, more: Self) {
        self.0 = self.0.take().zip(more.0).and_then(|(mut paths, more)| {
            paths.extend(more);
            (paths.len() <= MAX_QUICK_PATHS).then_some(paths)
        });
    }
}

enum Order {
    Watch { id: u64, worktree: PathBuf, inbox: PathBuf },
    Forget(u64),
    Changed(notify::Result<notify::Event>),
}

impl Watcher {
    pub fn start(handle: Handle, config_files: &[PathBuf]) -> Self {
        let (orders, received) = mpsc::channel();
        let events = orders.clone();
        let config_files = config_files.to_vec();
        std::thread::spawn(move || {
            // Reads are not changes.
            let options = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            let notify = RecommendedWatcher::new(
                move |event| drop(events.send(Order::Changed(event))),
                options,
            );
            let watches = Watches {
                notify: notify.ok(),
                handle,
                config_files,
                sessions: HashMap::new(),
                next_poll: None,
            };
            watches.run(&received);
        });
        Self { orders, watched: HashSet::new(), named: HashMap::new(), is_polling: false }
    }

    pub fn notice(&self) -> Option<String> {
        self.is_polling.then(|| format!("{POLL_NOTICE}. Raise {WATCH_LIMIT}"))
    }

    /// The paths that changed since the last call, if all of them are known.
    pub fn take_named(&mut self, id: u64) -> Option<BTreeSet<PathBuf>> {
        self.named.remove(&id).unwrap_or_default().0
    }

    /// Watches a session while it has a worktree.
    pub fn set(&mut self, id: u64, worktree: Option<&Path>, inbox: PathBuf) {
        let order = match worktree {
            Some(worktree) if self.watched.insert(id) => {
                Order::Watch { id, worktree: worktree.into(), inbox }
            }
            None if self.watched.remove(&id) => {
                self.named.remove(&id);
                Order::Forget(id)
            }
            _ => return,
        };
        let _ = self.orders.send(order);
    }
}

struct Watches {
    notify: Option<RecommendedWatcher>,
    handle: Handle,
    config_files: Vec<PathBuf>,
    sessions: HashMap<u64, Watched>,
    next_poll: Option<Instant>,
}

struct Watched {
    worktree: PathBuf,
    inbox: PathBuf,
    visible: Visible,
    folders: HashSet<PathBuf>,
}

/// What one burst of events came to.
#[derive(Default)]
struct News {
    touched: HashMap<u64, Named>,
    letters: HashSet<u64>,
    config: bool,
}

impl Watches {
    fn run(mut self, orders: &Receiver<Order>) {
        for folder in self.config_files.clone().iter().filter_map(|file| file.parent()) {
            self.watch(folder);
        }
        loop {
            let wait = self
                .next_poll
                .map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            let mut news = News::default();
            match orders.recv_timeout(wait) {
                Ok(first) => {
                    for order in std::iter::once(first).chain(orders.try_iter().take(4096)) {
                        self.obey(order, &mut news);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.next_poll.is_some_and(|at| at <= Instant::now()) {
                self.next_poll = Some(Instant::now() + POLL);
                self.suspect_everything(&mut news);
            }
            if news.config || !news.touched.is_empty() || !news.letters.is_empty() {
                // The core looks at the config before any work.
                self.handle.post(move |core| {
                    news.letters.into_iter().for_each(|id| core.collect_letters(id));
                    news.touched.into_iter().for_each(|(id, named)| core.touch(id, named));
                });
            }
        }
    }

    fn obey(&mut self, order: Order, news: &mut News) {
        match order {
            Order::Watch { id, worktree, inbox } => {
                let _ = files::create_private_dir(&inbox);
                // Some systems report real paths only.
                let [worktree, inbox] =
                    [worktree, inbox].map(|path| path.canonicalize().unwrap_or(path));
                self.watch(&inbox);
                let visible = Visible::of(&worktree);
                let watched =
                    Watched { worktree: worktree.clone(), inbox, visible, folders: HashSet::new() };
                self.sessions.insert(id, watched);
                self.watch_below(id, &worktree);
                news.letters.insert(id);
                news.touched.insert(id, Named::UNKNOWN);
            }
            Order::Forget(id) => {
                let (Some(watched), Some(notify)) = (self.sessions.remove(&id), &mut self.notify)
                else {
                    return;
                };
                for folder in watched.folders.iter().chain([&watched.inbox]) {
                    let _ = notify.unwatch(folder);
                }
            }
            Order::Changed(Ok(event)) if !event.need_rescan() => {
                let may_be_new = matches!(
                    event.kind,
                    EventKind::Create(_) | EventKind::Modify(ModifyKind::Name(_))
                );
                event.paths.iter().for_each(|path| self.consider(path, may_be_new, news));
            }
            Order::Changed(_) => {
                let roots: Vec<_> = self
                    .sessions
                    .iter()
                    .map(|(id, watched)| (*id, watched.worktree.clone()))
                    .collect();
                roots.iter().for_each(|(id, root)| self.watch_below(*id, root));
                self.suspect_everything(news);
            }
        }
    }

    fn suspect_everything(&self, news: &mut News) {
        news.touched.extend(self.sessions.keys().map(|id| (*id, Named::UNKNOWN)));
        news.letters.extend(self.sessions.keys());
        news.config = true;
    }

    fn consider(&mut self, path: &Path, may_be_new: bool, news: &mut News) {
        news.config |= self.config_files.iter().any(|file| file.file_name() == path.file_name());
        let is_about = |watched: &Watched| {
            path.starts_with(&watched.worktree) || path.starts_with(&watched.inbox)
        };
        let Some((&id, watched)) = self.sessions.iter_mut().find(|(_, watched)| is_about(watched))
        else {
            return;
        };
        if path.starts_with(&watched.inbox) {
            news.letters.insert(id);
            return;
        }
        let named = Named::one(path, &watched.worktree);
        let is_folder = path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
        if path.ends_with(".gitignore") {
            watched.visible = Visible::of(&watched.worktree);
            self.watch_below(id, path.parent().unwrap_or(path));
        } else if !watched.visible.contains(path, is_folder) {
            return;
        } else if is_folder && may_be_new {
            self.watch_below(id, path);
        } else if !is_folder {
            watched.folders.remove(path);
        }
        news.touched.entry(id).or_default().add(named);
    }

    fn watch_below(&mut self, id: u64, top: &Path) {
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            let Some(watched) = self.sessions.get_mut(&id) else { return };
            // One recursive watch is cheap on macOS. On Linux it would take one per ignored folder too.
            if cfg!(target_os = "macos") && folder != watched.worktree {
                return;
            }
            watched.folders.insert(folder.clone());
            // Watch first, so that no subfolder appears unnoticed after the listing.
            if !self.watch(&folder) {
                return;
            }
            let Some(watched) = self.sessions.get_mut(&id) else { return };
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(
                folders
                    .map(|entry| entry.path())
                    .filter(|path| watched.visible.contains(path, true)),
            );
        }
    }

    /// `false` if the system has no watches left.
    fn watch(&mut self, folder: &Path) -> bool {
        let mode = if cfg!(target_os = "macos") {
            RecursiveMode::Recursive
        } else {
            RecursiveMode::NonRecursive
        };
        let is_refused = self.notify.as_mut().is_none_or(|notify| {
            notify
                .watch(folder, mode)
                .is_err_and(|error| matches!(error.kind, MaxFilesWatch | WatchStartFailed))
        });
        if is_refused && self.next_poll.is_none() {
            self.next_poll = Some(Instant::now() + POLL);
            self.handle.post(|core| core.watcher.is_polling = true);
        }
        !is_refused
    }
}

impl super::core::Core {
    fn touch(&mut self, id: u64, named: Named) {
        if self.watcher.watched.contains(&id) {
            self.watcher.named.entry(id).or_default().add(named);
        }
        if self.sessions.get(&id).is_some_and(|entry| !entry.catching_up) {
            self.tell(id, Event::FilesChanged);
        }
    }
}
