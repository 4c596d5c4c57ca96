//! Gives the review a whole file of the changes, for context and for images.

use anyhow::{Context, Result};
use serde_bytes::ByteBuf;

use super::repository::in_worktree;
use crate::daemon::handle::Handle;
use crate::protocol::review::GetFile;
use crate::repo::diff;
use crate::session::comment::Version;

pub async fn read(daemon: &Handle, request: GetFile) -> Result<ByteBuf> {
    let GetFile { id, snapshot, since, side, path } = request;
    in_worktree(daemon, id, move |worktree| {
        let tree = match (side, since) {
            (Version::New, _) => snapshot.tree,
            (Version::Old, None) => snapshot.base_tree,
            (Version::Old, Some(since)) => since.narrow(worktree, &snapshot)?.base_tree,
        };
        let bytes = diff::bytes_in(worktree.repo(), &tree, &path)?;
        bytes.map(Into::into).with_context(|| format!("{path} is not in git, or too large to show"))
    })
    .await
}
