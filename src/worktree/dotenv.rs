//! Finds `.env` files and reads their settings.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::deps::{self, layout::is_env_file};
use super::kept::entries;
use crate::process::Env;
use crate::project::Project;

pub struct Setting {
    pub name: String,
    /// Without its quotes or a comment. It may have several lines.
    pub value: String,
}

/// None if `file` cannot be read. A password manager's pipe is not opened, since that would prompt.
pub fn read(file: &Path) -> Vec<Setting> {
    let content = file.is_file().then(|| fs::read(file).ok()).flatten();
    parse(&String::from_utf8_lossy(&content.unwrap_or_default()))
}

pub fn parse(content: &str) -> Vec<Setting> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        crate::text::regex(
            r#"(?m)^[\s\u{feff}]*(?:export\s+)?([A-Za-z0-9_.-]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*?)(?:[ \t]+#.*)?$)"#,
        )
    });
    let setting = |found: regex::Captures| Setting {
        name: found[1].to_owned(),
        value: found.iter().skip(2).flatten().map(|it| it.as_str().trim()).collect(),
    };
    ASSIGNMENT.captures_iter(content).map(setting).collect()
}

/// The names of those that lie directly in `folder`.
pub fn in_folder(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = entries(folder).filter_map(|it| Some(PathBuf::from(it.file_name()?)));
    names.filter(|name| is_env_file(name))
}

/// Those that git ignores in the main checkout, outside ignored folders.
pub fn ignored(project: &Project, env: &Env) -> Result<Vec<PathBuf>> {
    if project.main == project.git_dir {
        return Ok(Vec::new());
    }
    let mut paths = deps::ignored(&project.main, env)?;
    paths.retain(|path| is_env_file(path));
    Ok(paths)
}
