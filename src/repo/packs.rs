//! Merges the packs that make saved work durable. There is one for each checkpoint. Hundreds slow
//! every git command down, and fifty make git's automatic `gc` repack the whole repository.
//! Only packs that spinney wrote are touched, and no object is ever dropped.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::Result;

use crate::files;
use crate::git::{DURABLY, Git};
use crate::project::Project;

const MERGE_FROM: usize = 16;
/// A larger pack is left alone, so that a merge stays quick.
const LARGEST: u64 = 4 << 20;

/// Has an empty file for each of our packs, named for its hash.
fn notes(project: &Project) -> PathBuf {
    project.state.join("packs")
}

fn folder(project: &Project) -> PathBuf {
    project.git_dir.join("objects/pack")
}

/// `printed` is what `git pack-objects` printed: a line for each pack that it wrote.
pub fn note(project: &Project, printed: &str) -> Result<()> {
    printed.lines().try_for_each(|hash| files::write_atomic(&notes(project).join(hash), ""))
}

/// Safe to cut short at any point, and while git reads or writes objects.
pub fn merge(project: &Project) -> Result<()> {
    let folder = folder(project);
    let file = |hash: &str, ending: &str| folder.join(format!("pack-{hash}.{ending}"));
    let mut small = Vec::new();
    for note in notes(project).read_dir().into_iter().flatten().flatten() {
        let hash = note.file_name().to_string_lossy().into_owned();
        let is_small = file(&hash, "pack").metadata().is_ok_and(|it| it.len() <= LARGEST);
        if is_small && file(&hash, "idx").exists() && !file(&hash, "keep").exists() {
            small.push(hash);
        } else if !hash.starts_with('.') {
            fs::remove_file(note.path())?;
        }
    }
    if small.len() < MERGE_FROM || does_git_see_to_them(project) {
        return Ok(());
    }

    let git = || Git::new(&project.git_dir).args(DURABLY);
    let mut objects = String::new();
    for hash in &small {
        let index = git().arg("show-index").input(fs::read(file(hash, "idx"))?).text()?;
        let ids = index.lines().filter_map(|line| line.split(' ').nth(1));
        objects.extend(ids.flat_map(|id| [id, "\n"]));
    }
    let pack = git().args(["pack-objects", "-q", "--window=0"]).arg(folder.join("pack"));
    let merged = pack.input(objects).text()?;
    note(project, &merged)?;
    // The new pack has its name on the disk before the old ones lose theirs.
    File::open(&folder)?.sync_all()?;
    if does_git_see_to_them(project) {
        return Ok(());
    }
    for hash in small.iter().filter(|hash| !merged.contains(*hash)) {
        // `git gc` clears away an index without its pack, but not the reverse.
        for ending in ["pack", "rev", "idx"] {
            files::unless_missing(fs::remove_file(file(hash, ending)))?;
        }
    }
    Ok(())
}

/// A `gc` that is under way, and an index over several packs, expect each pack to stay.
fn does_git_see_to_them(project: &Project) -> bool {
    let indexes = ["multi-pack-index", "multi-pack-index.d"].map(|it| folder(project).join(it));
    project.git_dir.join("gc.pid").exists() || indexes.iter().any(|index| index.exists())
}
