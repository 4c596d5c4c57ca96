//! Finds scripts whose interpreter is gone, as a virtualenv's are once the checkout has moved.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Finding, Installation, Topic};
use crate::worktree;

/// How much of a script is read: enough for two lines that hold the longest possible path.
const HEAD_BYTES: u64 = 8 << 10;

pub fn virtualenvs(installation: &Installation) -> Result<Vec<Finding>> {
    let Some(project) = installation.project.as_ref().filter(|it| it.main != it.git_dir) else {
        return Ok(Vec::new());
    };
    let check = |place: PathBuf| {
        let folder = project.main.join(&place);
        let bin = folder.join("bin").read_dir().ok().filter(|_| folder.join("pyvenv.cfg").exists());
        let dead = |file: PathBuf| Some((dead_interpreter(&file)?, file));
        let (interpreter, script) = bin?.flatten().filter_map(|it| dead(it.path())).min()?;
        let script = script.strip_prefix(&project.main).ok()?.display();
        Some(Topic("virtualenv").warning(
            format!("{script} starts {}, which is not there", interpreter.display()),
            format!("Make {} again in the main checkout; sessions clone it", place.display()),
        ))
    };
    let folders = worktree::package_folders(&project.main, &installation.env)?;
    Ok(folders.into_iter().filter_map(check).collect())
}

/// The program that the `#!` line of `script` names, if there is none at that path.
pub fn dead_interpreter(script: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    let file = File::open(Some(script).filter(|it| it.is_file())?).ok()?;
    file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    let head = String::from_utf8_lossy(head.strip_prefix(b"#!")?);
    let mut lines = head.lines();
    let first = lines.next()?.split_whitespace().next()?;
    // Installers go through `sh` for a path that is long or has a space.
    let program = match lines.next().and_then(|line| line.strip_prefix("'''exec' ")) {
        Some(command) => shlex::Shlex::new(command).next()?,
        None => first.into(),
    };
    Some(PathBuf::from(program)).filter(|path| path.is_absolute() && !path.exists())
}
