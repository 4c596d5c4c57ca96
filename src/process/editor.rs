//! The commands that open a file at a line, or a worktree, in the user's editor.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn at_line(worktree: &Path, path: &str, line: u32) -> Result<Command> {
    // An absolute path is never taken for an option.
    let file = std::path::absolute(worktree.join(path))?;
    ensure!(file.exists(), "{path} is not in the worktree, so there is nothing to open");
    let mut command = of_user()?;
    let program = command.get_program().to_string_lossy().into_owned();
    let mut place = file.clone().into_os_string();
    place.push(format!(":{line}"));
    match program.rsplit('/').next().unwrap_or_default() {
        "code" | "code-insiders" | "codium" | "cursor" | "windsurf" => {
            command.arg("--goto").arg(place)
        }
        "hx" | "helix" | "subl" | "zed" => command.arg(place),
        _ => command.arg(format!("+{line}")).arg(file),
    };
    Ok(command)
}

pub fn on_folder(worktree: &Path) -> Result<Command> {
    ensure!(worktree.is_dir(), "{} is not there, so there is nothing to open", worktree.display());
    let mut command = of_user()?;
    command.arg(worktree).current_dir(worktree);
    Ok(command)
}

/// The user's editor with its options.
pub fn of_user() -> Result<Command> {
    let is_set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let editor = ["VISUAL", "EDITOR"].into_iter().find_map(is_set).unwrap_or_else(|| "vi".into());
    let words = shlex::split(&editor).unwrap_or_default();
    let (program, options) = words
        .split_first()
        .with_context(|| format!("`{editor}` is not a command; correct VISUAL or EDITOR"))?;
    let mut command = Command::new(program);
    command.args(options);
    Ok(command)
}
