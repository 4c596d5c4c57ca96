//! Limits on new files that were never given to `git add`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};

pub const MAX_UNTRACKED_FILES: usize = 20_000;
pub const MAX_UNTRACKED_BYTES: u64 = 1 << 30;

/// `untracked` has each file with its size.
pub(in crate::worktree) fn check_limits(untracked: &[(&Path, u64)]) -> Result<()> {
    let too_many = untracked.len() > MAX_UNTRACKED_FILES;
    let weight = |bytes: u64| if too_many { 1 } else { bytes };
    let total: u64 = untracked.iter().map(|(_, bytes)| weight(*bytes)).sum();
    if !too_many && total <= MAX_UNTRACKED_BYTES {
        return Ok(());
    }
    let mut weights = BTreeMap::<&Path, u64>::new();
    for (path, bytes) in untracked {
        for above in path.ancestors().filter(|above| above.file_name().is_some()) {
            *weights.entry(above).or_default() += weight(*bytes);
        }
    }
    // The heaviest path; among equals the deepest.
    let heaviest = weights.into_iter().max_by_key(|(_, weight)| *weight);
    let place = heaviest.filter(|(_, weight)| *weight > 1).map_or(Path::new("."), |(path, _)| path);
    bail!(
        "the new files are over the limit of {MAX_UNTRACKED_FILES} files or {} GiB; the largest \
         part is in {}. Nothing is lost: add it to .gitignore, delete it, or `git add` it",
        MAX_UNTRACKED_BYTES >> 30,
        place.display()
    )
}
