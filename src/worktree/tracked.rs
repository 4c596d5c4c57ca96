//! The paths in a git index, searched in the order in which git lists them.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use crate::git::Git;
use crate::git::listing::as_path;

#[derive(Default)]
pub struct Tracked {
    listing: Vec<u8>,
    paths: Vec<Range<usize>>,
}

impl Tracked {
    /// Of the index that `git` is on.
    pub fn by(git: Git) -> Result<Self> {
        Ok(Self::from_sorted(git.args(["ls-files", "-z"]).bytes()?))
    }

    /// Each path in `listing` ends with a NUL.
    pub(super) fn from_sorted(listing: Vec<u8>) -> Self {
        let mut start = 0;
        let range = |end| std::mem::replace(&mut start, end + 1)..end;
        Self { paths: memchr::memchr_iter(0, &listing).map(range).collect(), listing }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.paths.iter().map(|range| as_path(&self.listing[range.clone()]))
    }

    pub fn has(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        self.first_from(path) == Some(path)
    }

    /// Whether anything inside `folder` is tracked. The empty path is the checkout itself.
    pub fn has_below(&self, folder: &Path) -> bool {
        let prefix = folder.join("");
        let prefix = prefix.as_os_str().as_bytes();
        self.first_from(prefix).is_some_and(|path| path.starts_with(prefix))
    }

    fn first_from(&self, path: &[u8]) -> Option<&[u8]> {
        let at = self.paths.partition_point(|range| self.listing[range.clone()] < *path);
        Some(&self.listing[self.paths.get(at)?.clone()])
    }
}
