//! Tells whose edit it was. A file does not say who wrote it, and a turn that was under way proves
//! nothing, since the developer and other sessions write at the same time. Two things do:
//!
//! - An agent's hook names the files that a tool has just written.
//! - Linux notes on a link when it was last followed. For a write through it, that is just before
//!   the file changed. An agent that has the hook is not judged so, since it also watches these
//!   files, and may follow a link in the very moment of the developer's edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};
use serde::{Deserialize, Serialize};

use super::Edit;
use super::contents::Change;
use crate::files;
use crate::git::listing::{as_path, path_list, records};
use crate::project::Project;
use crate::worktree::kept;
use crate::worktree::turn_start::{MILLISECOND, SECOND, Time, TurnStart, changed_at, now, time};

/// From opening a file to writing it. More would take a reader for the writer.
const WRITE_TIME: Time = 25 * MILLISECOND;
/// Writes this close together may be seen as one.
const WRITE_MERGE_WINDOW: Time = 250 * MILLISECOND;
/// A session that followed its link this long before an edit could have made it.
const SLOW_WRITE_TIME: Time = 5 * SECOND;
/// From a tool's write to its hook.
const HOOK_TIME: Time = 3 * SECOND;
/// How far ahead a link's time of modification is put.
const AHEAD: Time = 30 * 24 * 3600 * SECOND;
const WRITES: &str = "written";

#[derive(Clone, Serialize, Deserialize)]
pub struct Participant {
    pub worktree: PathBuf,
    pub links: BTreeSet<String>,
    pub has_hooks: bool,
}

#[derive(Clone, Copy)]
enum Followed {
    At(Time),
    /// This disk does not note it.
    Unknown,
}

impl Participant {
    /// Under `relatime`, an access is noted only while the last one is older than the modification.
    pub fn prepare_links(&self) {
        for link in self.links.iter().map(|link| self.worktree.join(link)) {
            let is_due =
                |it: fs::Metadata| it.is_symlink() && time(it.mtime(), 0) < now() + AHEAD / 2;
            if !link.symlink_metadata().is_ok_and(is_due) {
                continue;
            }
            let set = |accessed: i64| {
                let [last_access, last_modification] = [accessed, (now() + AHEAD) / SECOND]
                    .map(|tv_sec| Timespec { tv_sec, tv_nsec: 0 });
                let times = Timestamps { last_access, last_modification };
                let _ = utimensat(CWD, &link, &times, AtFlags::SYMLINK_NOFOLLOW);
            };
            // A time of 0 stays on a disk that notes nothing, and 1 stands for "never".
            set(0);
            let _ = link.metadata();
            if link.symlink_metadata().is_ok_and(|it| it.atime() != 0) {
                set(1);
            }
        }
    }

    /// `None` if the worktree has no such link.
    fn followed(&self, link: &String) -> Option<Followed> {
        let found = self.worktree.join(self.links.get(link)?).symlink_metadata().ok()?;
        let is_noted = found.atime() != 0 && time(found.mtime(), 0) > now();
        let at = Followed::At(time(found.atime(), found.atime_nsec()));
        found.is_symlink().then_some(if is_noted { at } else { Followed::Unknown })
    }
}

/// Without `was_watching`, any number of edits may lie behind each change.
pub fn edits(
    project: &Project,
    parties: &BTreeMap<u64, Participant>,
    changes: Vec<Change>,
    was_watching: bool,
) -> Vec<Edit> {
    let edit = |change: &Change| {
        let (mut authors, mut suspects, mut readers) =
            <(BTreeSet<_>, BTreeSet<_>, BTreeSet<_>)>::default();
        for (&id, party) in parties {
            if TurnStart::of(project, id).time().is_none_or(|start| change.at < start) {
                continue;
            }
            for link in &change.links {
                let Some(followed) = party.followed(link) else { continue };
                let Followed::At(followed) = followed else {
                    suspects.insert(id);
                    continue;
                };
                suspects.extend((followed >= change.at - SLOW_WRITE_TIME).then_some(id));
                // Of several files that were written in a row, the link tells only of the last.
                let is_written = |last: &Change| {
                    last.links.contains(link)
                        && (change.at..=change.at + WRITE_MERGE_WINDOW).contains(&last.at)
                        && (last.at - WRITE_TIME..=last.at).contains(&followed)
                };
                if !party.has_hooks && changes.iter().any(is_written) {
                    authors.insert(id);
                } else if followed > change.earlier_at
                    && (change.at - WRITE_MERGE_WINDOW..change.at).contains(&followed)
                {
                    readers.insert(id);
                }
            }
        }
        // Another session's write may hide behind this one.
        let is_contested = !authors.is_empty() && !readers.is_subset(&authors);
        Edit {
            path: change.path.clone(),
            name: change.name.clone(),
            at: change.at,
            before: change.before.clone(),
            after: change.after.clone(),
            authors,
            suspects,
            is_blurred: is_contested || !was_watching,
            is_taken_back: false,
            landed: BTreeSet::new(),
        }
    };
    changes.iter().map(edit).collect()
}

/// For a hook: a tool of the session with this inbox has just written these real paths.
pub fn report_writes(inbox: &Path, paths: &[PathBuf]) -> Result<()> {
    let name = uuid::Uuid::new_v4().simple().to_string();
    files::write_atomic(&inbox.join(name).with_extension(WRITES), path_list(paths))
}

pub struct Write {
    session: u64,
    file: PathBuf,
    at: Time,
    /// Files or folders.
    paths: Vec<PathBuf>,
}

pub fn reported_writes(project: &Project, sessions: impl Iterator<Item = u64>) -> Vec<Write> {
    let of = |session| {
        let files = kept::entries(&project.session_dir(session).inbox());
        files.filter(|file| file.extension().is_some_and(|it| it == WRITES)).map(move |file| {
            let listed = fs::read(&file).unwrap_or_default();
            let paths = records(&listed).map(|path| as_path(path).to_owned()).collect();
            Write { session, at: changed_at(&file), file, paths }
        })
    };
    sessions.flat_map(of).collect()
}

impl Write {
    /// Of each file that it names, the last edit before it is the tool's. A look may have cut that
    /// in two, as when the file was emptied and then filled.
    pub fn credit(&self, project: &Project, edits: &mut [Edit]) {
        let mut last_edits = BTreeMap::new();
        for edit in edits.iter_mut().rev() {
            let real = project.main.join(&edit.path);
            if (self.at - HOOK_TIME..=self.at).contains(&edit.at)
                && self.paths.iter().any(|path| real.starts_with(path))
                && *last_edits.entry(real).or_insert(edit.at) - edit.at <= WRITE_TIME
            {
                edit.authors.insert(self.session);
            }
        }
    }

    pub fn forget(self) {
        let _ = fs::remove_file(self.file);
    }
}
