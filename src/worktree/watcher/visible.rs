//! A quick guess at which paths can be part of the changes, so that others need no watching.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::{IncrementalIgnore, WalkBuilder};

use crate::git::Git;
use crate::git::listing::paths_in;

pub struct Visible {
    root: PathBuf,
    rules: Option<IncrementalIgnore>,
    /// Tracked files that match an ignore rule, and the folders above them.
    tracked: HashSet<PathBuf>,
}

impl Visible {
    pub fn of(root: &Path) -> Self {
        let rules = WalkBuilder::new(root)
            .hidden(false)
            .ignore(false)
            .parents(false)
            .build_matchers()
            .pop();
        let listing =
            Git::new(root).args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
        let listing = listing.bytes().unwrap_or_default();
        let tracked = paths_in(&listing).flat_map(Path::ancestors).map(Path::to_owned).collect();
        Self { root: root.to_owned(), rules, tracked }
    }

    pub fn contains(&mut self, path: &Path, is_folder: bool) -> bool {
        let Ok(path) = path.strip_prefix(&self.root) else { return false };
        let mut is_ignored =
            || self.rules.as_mut().is_some_and(|rules| rules.matched(path, is_folder).is_ignore());
        !path.iter().any(|part| part == ".git") && (!is_ignored() || self.tracked.contains(path))
    }
}
