//! Remembers what the snapshot's index was made from, so that the same files are not stored again.
//!
//! Landing takes one snapshot after another. Each still asks git what has changed, and still reads
//! every changed file.

use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::Worktree;
use super::objects::oid;
use crate::files;
use crate::git::{CommitId, TreeId};

/// Past these, reading the files a second time could cost more than the processes that it saves.
const MOST_FILES: usize = 256;
const MOST_BYTES: u64 = 2 << 20;

/// All that decides what storing gives, as one hash.
pub(super) struct Inputs(String);

impl Inputs {
    /// Of entering `entries` and the files `present` in a copy of the index `base`.
    /// `None` if they are many, one is no regular file, or one could be written again without a trace.
    pub fn of(
        (base, from): (&Path, &CommitId),
        entries: &[u8],
        root: &Path,
        present: &[&Path],
    ) -> Option<Self> {
        if present.len() > MOST_FILES {
            return None;
        }
        let (mut hash, mut room) = (Sha256::new(), MOST_BYTES);
        let mut add = |part: &[u8]| {
            hash.update(part.len().to_le_bytes());
            hash.update(part);
        };
        // Linking it changes its ctime. Git replaces an index, and dates it when it does.
        let base = base.metadata().ok()?;
        add(format!("{from} {} {:?}", base.ino(), base.modified().ok()?).as_bytes());
        add(entries);
        for path in present.iter().map(|path| root.join(path)) {
            let file = path.symlink_metadata().ok().filter(|it| it.is_file() && is_settled(it))?;
            room = room.checked_sub(file.len())?;
            add(path.as_os_str().as_bytes());
            add(version(&file).as_bytes());
            add(&fs::read(&path).ok()?);
        }
        Some(Self(hex::encode(hash.finalize())))
    }
}

impl Worktree {
    /// The tree in `index`, which `store` makes unless it has already done so from these `inputs`.
    pub(super) fn store_once(
        &self,
        index: &Path,
        inputs: Option<Inputs>,
        store: impl FnOnce() -> Result<TreeId>,
    ) -> Result<TreeId> {
        let Some(Inputs(inputs)) = inputs else { return store() };
        let note = index.with_extension("stamp");
        let stamp = || index.metadata().map(|index| format!("{inputs} {} ", version(&index)));
        let earlier = || {
            let tree = fs::read_to_string(&note).ok()?.strip_prefix(&stamp().ok()?)?.to_owned();
            // No ref keeps it from `git gc`.
            self.objects().ok()?.find_tree(oid(&tree).ok()?).ok()?;
            Some(TreeId::new(tree))
        };
        if let Some(tree) = earlier() {
            return Ok(tree);
        }
        let tree = store()?;
        files::write_atomic(&note, stamp()? + tree.as_str())?;
        Ok(tree)
    }
}

/// Differs after any write to the file, and for another file in its place.
fn version(file: &Metadata) -> String {
    let (inode, size, mode) = (file.ino(), file.len(), file.mode());
    format!("{inode}:{size}:{mode}:{}.{}", file.ctime(), file.ctime_nsec())
}

/// Whether the clock that stamps files has moved on since this one was written.
fn is_settled(file: &Metadata) -> bool {
    let tick = SignedDuration::from_millis(if file.ctime_nsec() == 0 { 2020 } else { 20 });
    Timestamp::new(file.ctime(), file.ctime_nsec() as i32)
        .is_ok_and(|written| Timestamp::now().duration_since(written) > tick)
}
