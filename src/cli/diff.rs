//! `spinney diff`.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Which, output};
use crate::checkpoint::Since;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{GetChangesSince, GetCheckpoints, GetPatch, GetPatchSince};
use crate::protocol::daemon::{GetDropped, GetReview, Target};
use crate::session::changes::{ChangeKind, Content, FileChange, Hunk, Line};

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    which: Which,
    /// Only what changed since this checkpoint, or since your last look in the review screen
    #[arg(long, value_name = "NUMBER|look")]
    since: Option<Since>,
    /// Print what was dropped, as a patch that puts it back; also after landing
    #[arg(long, conflicts_with_all = ["since", "json"])]
    dropped: bool,
    /// Print the tree id, and the files with their hunks, as JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, project: &Project) -> Result<()> {
        let target = self.which.target()?;
        if self.json {
            return output::json(&changes(project, target, self.since)?);
        }
        let patch = match self.since {
            Some(since) => client::ask(project, GetPatchSince(target, since))?,
            None if self.dropped => client::ask(project, GetDropped(target))?,
            None => client::ask(project, GetPatch(target))?,
        };
        if std::io::stdout().is_terminal() {
            output::diff(&String::from_utf8_lossy(&patch))
        } else {
            output::bytes(&patch)
        }
    }
}

fn changes(project: &Project, target: Target, since: Option<Since>) -> Result<Value> {
    let mut review = client::ask(project, GetReview(target))?;
    if let Some(since) = since {
        let (id, snapshot) = (review.session.id, review.snapshot());
        // Answered once the checkpoint of a turn that has just ended is saved.
        client::ask(project, GetCheckpoints(Target::Id(id)))?;
        review.files = client::ask(project, GetChangesSince { id, snapshot, since })?;
    }
    let files: Vec<_> = review.files.iter().map(file).collect();
    Ok(json!({ "tree": review.tree, "files": files }))
}

fn file(file: &FileChange) -> Value {
    let (change, from) = match &file.kind {
        ChangeKind::Added => ("added", None),
        ChangeKind::Modified => ("modified", None),
        ChangeKind::Deleted => ("deleted", None),
        ChangeKind::Renamed { from } => ("renamed", Some(from)),
    };
    let (content, hunks) = match &file.content {
        Content::Text(hunks) => ("text", hunks.iter().map(hunk).collect()),
        Content::Binary { .. } => ("binary", Vec::new()),
        Content::TooLarge { .. } => ("too-large", Vec::new()),
    };
    json!({
        "path": file.path, "change": change, "from": from,
        "modes": file.modes.map(|(old, new)| [format!("{old:o}"), format!("{new:o}")]),
        "added": file.added, "removed": file.removed, "content": content, "hunks": hunks,
    })
}

fn hunk(hunk: &Hunk) -> Value {
    let lines: Vec<_> = hunk.lines.iter().map(Line::with_sign).collect();
    json!({ "old_start": hunk.old_start, "new_start": hunk.new_start, "lines": lines })
}
