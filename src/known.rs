//! The repositories that have unfinished sessions. Each daemon keeps a signpost to its checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::files;
use crate::project::Project;

const SIGNPOST: &str = "checkout";
const LONGEST_PATH: u64 = 1 << 16;

#[derive(Default)]
pub struct Known {
    /// By name.
    pub projects: Vec<Project>,
    /// A sentence for each that cannot be opened.
    pub skipped: Vec<String>,
}

pub fn record(project: &Project, has_unfinished_sessions: bool) -> Result<()> {
    let signpost = project.state.join(SIGNPOST);
    if has_unfinished_sessions {
        return files::write_atomic(&signpost, project.main.as_os_str().as_encoded_bytes());
    }
    files::unless_missing(std::fs::remove_file(&signpost))
        .map(drop)
        .with_context(|| format!("cannot remove {}", signpost.display()))
}

/// Starts no daemon and writes nothing.
pub fn list(home: &Path) -> Known {
    let (mut known, repos) = (Known::default(), home.join("repos"));
    let states = files::unless_missing(repos.read_dir()).unwrap_or_else(|error| {
        known.skipped.push(format!("Cannot read {}: {error}", repos.display()));
        None
    });
    for state in states.into_iter().flatten().flatten().filter(|entry| entry.path().is_dir()) {
        match follow_signpost(&state.path(), home) {
            Ok(project) => known.projects.extend(project),
            Err(error) => known.skipped.push(format!("Skipped a repository: {error:#}")),
        }
    }
    known.projects.sort_by_cached_key(|project| (project.name(), project.main.clone()));
    known.skipped.sort();
    known
}

fn follow_signpost(state: &Path, home: &Path) -> Result<Option<Project>> {
    let signpost = state.join(SIGNPOST);
    let Some(checkout) = files::read_text(&signpost, LONGEST_PATH)?.map(PathBuf::from) else {
        return Ok(None);
    };
    // What is left at that path may lie inside some other repository.
    let project = Project::discover_with_home(&checkout, home.to_owned()).ok();
    ensure!(
        project.as_ref().is_some_and(|project| project.state == state),
        "{} has moved or is gone. Run spinney in its new place to get its sessions back; to forget it, delete {}",
        checkout.display(),
        signpost.display()
    );
    Ok(project)
}
