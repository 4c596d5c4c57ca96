//! Follows the requests without polling: the folder tells of new and changed ones, and each
//! one's own lock tells of its end, however that comes. Only a system with no watch left is polled.

use std::collections::HashSet;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::Result;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use super::record::Record;
use super::table::Table;
use crate::files;

const POLL: Duration = Duration::from_millis(500);

/// Watches until it is dropped.
pub struct Watch {
    _folder: Option<RecommendedWatcher>,
    wake: Sender<Wake>,
}

#[derive(PartialEq)]
enum Wake {
    Changed,
    Stop,
}

impl Watch {
    /// After each change, calls `on_change` with the live requests that are `of_interest`.
    pub(super) fn start(
        table: Table,
        of_interest: impl Fn(&Record) -> bool + Send + 'static,
        on_change: impl Fn(&[Record]) + Send + 'static,
    ) -> Result<Self> {
        files::create_private_dir(&table.dir)?;
        let (wake, woken) = mpsc::channel();
        let changed = wake.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                let _ = changed.send(Wake::Changed);
            }
        };
        let folder = notify::recommended_watcher(on_event)
            .and_then(|mut folder| {
                folder.watch(&table.dir, RecursiveMode::NonRecursive).map(|()| folder)
            })
            .ok();
        let pause = if folder.is_some() { Duration::MAX } else { POLL };

        let ended = wake.clone();
        let mut followed = HashSet::new();
        let mut follow = move || -> Result<Vec<Record>> {
            let mut records = table.read()?;
            records.retain(&of_interest);
            for record in records.iter().filter(|record| !followed.contains(&record.id)) {
                let ended = ended.clone();
                table.when_ended(&record.id, move |_| drop(ended.send(Wake::Changed)))?;
            }
            followed = records.iter().map(|record| record.id.clone()).collect();
            Ok(records)
        };
        follow()?;
        std::thread::Builder::new().name("locks".into()).spawn(move || {
            let mut was_empty = false;
            while let wake @ (Ok(Wake::Changed) | Err(_)) = woken.recv_timeout(pause)
                && woken.try_iter().all(|wake| wake != Wake::Stop)
            {
                match follow() {
                    // Polls of an empty table are not reported, or an idle daemon would never exit.
                    Ok(records) if wake.is_err() && was_empty && records.is_empty() => {}
                    Ok(records) => {
                        was_empty = records.is_empty();
                        on_change(&records);
                    }
                    Err(error) => tracing::warn!("{error:#}"),
                }
            }
        })?;
        Ok(Self { _folder: folder, wake })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.wake.send(Wake::Stop);
    }
}
