//! Approved lessons, in `.spinney/memory/ROLE/` of the main checkout. Each session has a file of
//! its own, so no two conflict.

use std::path::PathBuf;

use anyhow::Result;

use crate::project::Project;
use crate::session::SessionName;
use crate::session::texts::Role;
use crate::{files, text};

/// The most bytes of lessons in one prompt.
const BUDGET: usize = 8 << 10;
const LARGEST_FILE: u64 = 1 << 20;

fn folder(project: &Project, role: Role) -> PathBuf {
    project.main.join(".spinney/memory").join(role.word())
}

/// Saves a session's approved lessons. It can be repeated, and replaces no file.
pub fn keep(project: &Project, session: &SessionName, role: Role, lessons: &str) -> Result<()> {
    let file =
        folder(project, role).join(format!("{session}-{:.6}.md", text::fingerprint(lessons)));
    if file.exists() { Ok(()) } else { files::write_durable(&file, format!("{lessons}\n")) }
}

/// The newest lessons that fit in a prompt, and a note if some were left out.
pub fn recall(project: &Project, role: Role) -> String {
    let folder = folder(project, role);
    let dated = |entry: std::fs::DirEntry| {
        let path = entry.path();
        let is_markdown = path.extension()?.eq_ignore_ascii_case("md");
        let metadata = path.metadata().ok().filter(|it| it.is_file() && is_markdown)?;
        Some((metadata.modified().ok()?, path))
    };
    let mut notes: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(dated).collect();
    notes.sort();
    let mut all = String::new();
    for (_, path) in notes.iter().rev() {
        let content = files::read_text(path, LARGEST_FILE).unwrap_or_else(|error| {
            tracing::warn!("a lesson is left out: {error:#}");
            None
        });
        for line in content.unwrap_or_default().trim().lines() {
            if all.len() + line.len() >= BUDGET {
                return all + "(Older lessons are left out.)\n";
            }
            all.extend([line, "\n"]);
        }
    }
    all
}
