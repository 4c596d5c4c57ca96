//! Gives a clean checkout the session's `.env` files, and tells how those differ from the main
//! checkout's.
//!
//! What `on_create` wrote in them is taken back first, since it runs again for the check. Otherwise
//! the check's `on_remove` could read the name of the session's own database there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Owner;
use crate::project::Record;
use crate::project::SessionDir;
use crate::session::view::{Flag, FlagKind};
use crate::text;
use crate::worktree::deps::layout::is_env_file;
use crate::worktree::deps::{Rename, Wanted};
use crate::worktree::survey::Survey;
use crate::worktree::{Worktree, disk, dotenv, paths};

/// For each file, the settings that `on_create` wrote, each with its earlier line if it had one.
#[derive(Default, Serialize, Deserialize)]
struct WrittenOnCreate(BTreeMap<String, BTreeMap<String, String>>);

impl Record for WrittenOnCreate {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::env_on_create;
}

/// For each file, the lines of those settings when `on_create` last succeeded.
#[derive(Default, Serialize, Deserialize)]
struct AsCreated(BTreeMap<String, BTreeMap<String, String>>);

impl Record for AsCreated {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::env_as_created;
}

/// Runs `on_create` for a session, and notes what it does to the `.env` files.
pub fn around(worktree: &Worktree, on_create: impl FnOnce() -> Result<()>) -> Result<()> {
    let before = read_all(worktree)?;
    let created = on_create();
    let mut written: WrittenOnCreate = worktree.dir().read()?.unwrap_or_default();
    let files = read_all(worktree)?;
    for (path, after) in &files {
        let before = before.get(path).map_or("", String::as_str);
        for line in after.lines().filter(|line| !before.lines().any(|old| old == *line)) {
            let Some(name) = key(line) else { continue };
            let earlier = last_line(before, name).unwrap_or_default();
            let of_file = written.0.entry(path.to_string_lossy().into()).or_default();
            of_file.entry(name.into()).or_insert(earlier.into());
        }
    }
    worktree.dir().write(&written)?;
    created?;
    let lines = |(path, names): (String, BTreeMap<String, String>)| {
        let content = files.get(Path::new(&path))?;
        let line = |name: String| Some((name.clone(), last_line(content, &name)?.to_owned()));
        Some((path, names.into_keys().filter_map(line).collect()))
    };
    worktree.dir().write(&AsCreated(written.0.into_iter().filter_map(lines).collect()))
}

/// Whether `on_create` was seen to succeed for this session.
pub fn was_created(worktree: &Worktree) -> Result<bool> {
    Ok(worktree.dir().read::<AsCreated>()?.is_some())
}

/// The session's files, with each setting that `on_create` wrote as it wrote it.
pub fn as_created(worktree: &Worktree) -> Result<BTreeMap<PathBuf, String>> {
    let mut files = read_all(worktree)?;
    for (path, mut lines) in worktree.dir().read::<AsCreated>()?.unwrap_or_default().0 {
        let content = files.entry(path.into()).or_default();
        lines.retain(|name, line| last_line(content, name) != Some(line));
        let mut text = taken_back(content, Some(&lines));
        for (_, line) in lines.iter().filter(|(name, _)| last_line(content, name).is_none()) {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{gap}{line}\n");
        }
        *content = text;
    }
    Ok(files)
}

/// The session's files, without what `on_create` wrote in them.
pub fn without_created(worktree: &Worktree) -> Result<BTreeMap<PathBuf, String>> {
    let written: WrittenOnCreate = worktree.dir().read()?.unwrap_or_default();
    let mut files = read_all(worktree)?;
    for (path, content) in &mut files {
        *content = taken_back(content, written.0.get(&*path.to_string_lossy()));
    }
    Ok(files)
}

/// Writes the files of [`as_created`] that differ, and returns their paths.
pub fn put_back(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let (present, mut files) = (read_all(worktree)?, as_created(worktree)?);
    files.retain(|path, content| present.get(path) != Some(content));
    for (path, content) in &files {
        let file = worktree.path.join(path);
        ensure!(
            present.contains_key(path) || !paths::exists(&file),
            "cannot read {}, in which `on_create` wrote",
            file.display()
        );
        crate::files::write_atomic(&file, content)?;
    }
    Ok(files.into_keys().collect())
}

fn last_line<'a>(content: &'a str, name: &str) -> Option<&'a str> {
    content.lines().rfind(|line| key(line) == Some(name))
}

/// Writes the session's files over those that the checkout of `survey` was given.
pub fn copy(
    owner: &Owner,
    survey: &Survey,
    wanted: &Wanted,
    has_on_create: bool,
) -> Result<Vec<Flag>> {
    let (session, checkout) = (&owner.worktree, &survey.worktree);
    // Where nobody saw what `on_create` wrote, the main checkout's files are the safe ones.
    let unwritten = (!has_on_create).then(WrittenOnCreate::default);
    let Some(written) = session.dir().read::<WrittenOnCreate>()?.or(unwritten) else {
        return Ok(Vec::new());
    };
    let mut flags = Vec::new();
    for (path, content) in read_all(session)? {
        let (to, name) = (checkout.join(&path), path.to_string_lossy());
        let (given, written) = (disk::entry_at(checkout, &path)?, written.0.get(&*name));
        let present = fs::read_to_string(&to).unwrap_or_default();
        if survey.is_taken(&path) {
            if given.is_some_and(|it| it.is_file()) && written.is_some() {
                fs::write(&to, taken_back(&present, written))?;
            }
            continue;
        }
        let is_wanted = given.is_some()
            || (wanted.matches(&survey.main, &path) && paths::is_vacant(checkout, &path));
        let content = taken_back(&content, written);
        let relocated =
            Rename { main: &session.path, worktree: checkout }.file(&path, content.as_bytes());
        let content = relocated.map_or(content, |it| String::from_utf8_lossy(&it).into_owned());
        let differing = differing_keys(&content, &present);
        if is_wanted && !differing.is_empty() {
            let why = format!(
                "differs from the main checkout's in {}, and does not land",
                text::listed(&differing)
            );
            flags.push(Flag { kind: FlagKind::Protected, path: name.into(), why });
            fs::create_dir_all(paths::parent(&to))?;
            crate::files::write_atomic(&to, content)?;
        }
    }
    Ok(flags)
}

/// The files that spinney put in the worktree, and others at its top.
fn read_all(worktree: &Worktree) -> Result<BTreeMap<PathBuf, String>> {
    let top = dotenv::in_folder(&worktree.path);
    let paths = worktree.provided()?.cloned.into_iter().chain(top).filter(|it| is_env_file(it));
    let read = |path: PathBuf| {
        let file = Some(worktree.path.join(&path)).filter(|it| it.is_file())?;
        Some((path, fs::read_to_string(file).ok()?))
    };
    Ok(paths.filter_map(read).collect())
}

fn taken_back(content: &str, written: Option<&BTreeMap<String, String>>) -> String {
    let (mut text, mut done) = (String::new(), BTreeSet::new());
    for line in content.split_inclusive('\n') {
        match key(line.trim_end()).and_then(|name| written?.get_key_value(name)) {
            Some((name, earlier)) if !earlier.is_empty() && done.insert(name) => {
                text += &format!("{earlier}\n")
            }
            Some(_) => {}
            None => text += line,
        }
    }
    text
}

/// Only names, since the values are secrets. A line without one belongs to the value above it.
fn differing_keys(one: &str, other: &str) -> Vec<String> {
    let settings = |text: &str| {
        let (mut settings, mut last) = (BTreeMap::<String, String>::new(), "a line");
        for line in text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'))
        {
            last = key(line).unwrap_or(last);
            *settings.entry(last.into()).or_default() += line;
        }
        BTreeSet::from_iter(settings)
    };
    let (one, other) = (settings(one), settings(other));
    let keys: BTreeSet<_> = one.symmetric_difference(&other).map(|(key, _)| key.clone()).collect();
    keys.into_iter().collect()
}

fn key(line: &str) -> Option<&str> {
    let (key, value) = line.trim_start_matches('\u{feff}').split_once('=')?;
    let key = key.trim().trim_start_matches("export ").trim();
    let is_name = key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    // The last line of a key in Base64 ends with one or two `=`.
    let is_padding = key.contains(|c: char| c.is_ascii_lowercase())
        && value.trim_matches(['=', '"', '\'']).is_empty();
    (is_name && !is_padding).then_some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_on_create_wrote_is_taken_back_however_it_was_edited_since() {
        let written = [("DB", "DB=dev"), ("PORT", "")].map(|(key, line)| (key.into(), line.into()));
        let content = "\u{feff}DB=dev\r\nKEY=1\r\nexport DB = \"own\"\r\nPORT=2";
        assert_eq!(taken_back(content, Some(&written.into())), "DB=dev\nKEY=1\r\n");
    }

    #[test]
    fn no_part_of_a_value_is_named() {
        let file = |end| format!("# Keys\nA=1\nPEM=\"start\nmiddle\n{end}==\"\n");
        assert_eq!(differing_keys(&file("secret"), &file("hidden")), ["PEM"]);
        assert!(differing_keys("A=1\r\n\r\nB=2", "B=2\n# New\nA=1\n").is_empty());
    }
}
