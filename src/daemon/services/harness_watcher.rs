//! Watches the files that harness links lead to. The sooner each edit is seen, the less likely it
//! is to be taken together with somebody else's.

use super::outside_edits::Message;
use crate::daemon::bus::Mailbox;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

#[derive(Default)]
pub struct HarnessWatcher {
    targets: BTreeSet<PathBuf>,
    /// Without one, edits are still seen when a turn ends.
    watcher: Option<RecommendedWatcher>,
}

impl HarnessWatcher {
    /// True if it has begun to watch anew.
    pub fn watch(&mut self, targets: BTreeSet<PathBuf>, mailbox: &Mailbox) -> bool {
        if targets == self.targets {
            return false;
        }
        self.watcher = (!targets.is_empty()).then(|| start(&targets, mailbox.clone())).flatten();
        self.targets = targets;
        self.watcher.is_some()
    }
}

fn start(targets: &BTreeSet<PathBuf>, mailbox: Mailbox) -> Option<RecommendedWatcher> {
    // A file is watched through its folder, since an editor may replace it.
    let parents = targets.iter().filter_map(|target| target.parent());
    let mut folders: BTreeMap<_, _> = parents.map(|it| (it, RecursiveMode::NonRecursive)).collect();
    let whole = targets.iter().filter(|target| target.is_dir());
    folders.extend(whole.map(|folder| (folder.as_path(), RecursiveMode::Recursive)));
    let targets = targets.clone();
    let on_event = move |event: notify::Result<notify::Event>| {
        let is_shared = |path: &Path| path.ancestors().any(|above| targets.contains(above));
        if event.is_ok_and(|it| it.need_rescan() || it.paths.iter().any(|path| is_shared(path))) {
            mailbox.send(Message::ScanHarness);
        }
    };
    let options = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, options).ok()?;
    for (folder, mode) in folders {
        let _ = watcher.watch(folder, mode);
    }
    Some(watcher)
}
