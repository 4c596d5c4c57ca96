//! How far a branch is behind its upstream, as that was last fetched.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Git;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Behind {
    pub upstream: String,
    pub commits: usize,
}

impl Behind {
    /// `None` if the local `branch` lacks nothing, has no upstream, or cannot be read.
    pub fn of(git_dir: &Path, branch: &str) -> Option<Self> {
        let format = "--format=%(upstream:short) %(upstream:track,nobracket)";
        let query = Git::new(git_dir).args(["for-each-ref", format]);
        let answer = query.arg(format!("refs/heads/{branch}")).text().ok()?;
        let (upstream, track) = answer.split_once(' ')?;
        let commits = track.split_once("behind ")?.1.parse().ok()?;
        Some(Self { upstream: text::one_line(upstream), commits })
    }
}

/// `2 commits behind origin/main`.
impl fmt::Display for Behind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} behind {}", text::count(self.commits, "commit"), self.upstream)
    }
}
