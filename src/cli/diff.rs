//! `spinney diff`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Which, output};
use crate::checkpoint::Since;
use crate::glyph::ARROW;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{GetChangesSince, GetCheckpoints, GetPatch, GetPatchSince};
use crate::protocol::daemon::{GetDropped, GetReview, Review, Target};
use crate::session::changes::{ChangeKind, Content, FileChange, Hunk, Line};
use crate::{columns, text};

#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    which: Which,
    /// Only these files or folders, from the top of the worktree
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    /// Only what changed since this checkpoint, or since your last look in the review screen
    #[arg(long, value_name = "NUMBER|look")]
    since: Option<Since>,
    /// Print each file with its added and removed lines
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Print what was dropped, as a patch that puts it back; also after landing
    #[arg(long, conflicts_with_all = ["paths", "since", "stat", "json"])]
    dropped: bool,
    /// Print the tree id, and the files with their hunks, as JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, project: &Project) -> Result<()> {
        let target = self.which.clone().target()?;
        if self.json {
            let Review { tree, files, .. } = self.changes(project, target)?;
            let files: Vec<_> = files.iter().map(file).collect();
            return output::json(&json!({ "tree": tree, "files": files }));
        }
        if self.stat {
            return output::line(&stat(&self.changes(project, target)?.files));
        }
        let mut paths: Vec<_> = self.paths.iter().map(|path| from_top(path)).collect();
        if !paths.is_empty() {
            // Git shows a rename only if it is given both names.
            let files = self.changes(project, target.clone())?.files;
            let renamed = files.iter().filter(|it| matches!(it.kind, ChangeKind::Renamed { .. }));
            paths.extend(renamed.flat_map(names).map(PathBuf::from));
        }
        let patch = match self.since {
            Some(since) => client::ask(project, GetPatchSince(target, since, paths))?,
            None if self.dropped => client::ask(project, GetDropped(target))?,
            None => client::ask(project, GetPatch(target, paths))?,
        };
        if std::io::stdout().is_terminal() {
            output::diff(&String::from_utf8_lossy(&patch))
        } else {
            output::bytes(&patch)
        }
    }

    /// The review, with only the files that were asked for.
    fn changes(&self, project: &Project, target: Target) -> Result<Review> {
        let mut review = client::ask(project, GetReview(target))?;
        if let Some(since) = self.since {
            let (id, snapshot) = (review.session.id, review.snapshot());
            // Answered once the checkpoint of a turn that has just ended is saved.
            client::ask(project, GetCheckpoints(Target::Id(id)))?;
            review.files = client::ask(project, GetChangesSince { id, snapshot, since })?;
        }
        let is_under = |file: &FileChange, path: &str| {
            names(file).any(|name| Path::new(".").join(name).starts_with(from_top(path)))
        };
        for path in &self.paths {
            let name = &review.session.name;
            ensure!(
                review.files.iter().any(|file| is_under(file, path)),
                "{name} has no change in `{path}`. `spinney diff {name} --stat` lists the files"
            );
        }
        if !self.paths.is_empty() {
            review.files.retain(|file| self.paths.iter().any(|path| is_under(file, path)));
        }
        Ok(review)
    }
}

/// One spelling for `src`, `src/` and `./src`, under which `.` holds every file.
fn from_top(typed: &str) -> PathBuf {
    Path::new(".").join(typed).components().collect()
}

/// Its path, and its earlier one if it was renamed.
fn names(file: &FileChange) -> impl Iterator<Item = &String> {
    let earlier = match &file.kind {
        ChangeKind::Renamed { from } => Some(from),
        _ => None,
    };
    earlier.into_iter().chain([&file.path])
}

fn stat(files: &[FileChange]) -> String {
    let row = |file: &FileChange| {
        let kind = match file.kind {
            ChangeKind::Added => "A",
            ChangeKind::Modified => "M",
            ChangeKind::Deleted => "D",
            ChangeKind::Renamed { .. } => "R",
        };
        let size = match file.content {
            Content::Binary { .. } => "binary".into(),
            Content::TooLarge { .. } if file.added + file.removed == 0 => "large".into(),
            _ => format!("+{} -{}", file.added, file.removed),
        };
        let names: Vec<_> = names(file).map(|name| columns::flat(name)).collect();
        [kind.into(), size, names.join(&format!(" {ARROW} "))]
    };
    let added: usize = files.iter().map(|file| file.added).sum();
    let removed: usize = files.iter().map(|file| file.removed).sum();
    let (table, count) = (output::table(files.iter().map(row)), text::count(files.len(), "file"));
    format!("{table}{count} changed, +{added} -{removed}")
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
