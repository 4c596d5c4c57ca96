//! Shares the agents' untracked settings, skills and notes with a worktree, as relative links.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::survey::Survey;
use super::{Provided, Worktree, paths};
use crate::config;
use crate::files::{self, unless_missing};
use crate::git::Git;
use crate::git::listing::paths_in;
use crate::worktree::record;

pub const DEFAULT: [&str; 4] = [".claude", ".codex", ".agents", "CLAUDE.local.md"];
/// Git does not read these through a link.
const COPIED: [&str; 3] = [".gitignore", ".gitattributes", ".mailmap"];

/// The files and folders that make up the harness.
pub fn roots(config: &config::Worktree) -> Result<Vec<PathBuf>> {
    let Some(names) = &config.link else { return Ok(DEFAULT.map(PathBuf::from).into()) };
    let check = |name: &String| {
        paths::inside(name.as_ref())
            .with_context(|| format!("`link` has `{name}`, which is not a path in the checkout"))
    };
    names.iter().map(check).collect()
}

/// What the worktree still lacks of the harness. A harness folder is real and its entries are
/// links, since an ignore rule such as `.claude/` does not match a link.
pub fn plan(survey: &Survey, roots: &[PathBuf]) -> Result<Provided> {
    let mut entries = Vec::new();
    for root in roots {
        let is_folder = survey.main.join(root).is_dir();
        entries.extend(if is_folder {
            survey.free_entries(root)
        } else {
            survey.free_parts(root)
        }?);
    }
    let mut entries = paths::outermost(entries);
    entries.retain(|entry| paths::is_vacant(&survey.worktree, entry));
    let (cloned, linked) = entries.into_iter().partition(|it| COPIED.contains(&paths::name(it)));
    Ok(Provided { cloned, linked })
}

pub(crate) fn link_harness(worktree: &Worktree, survey: &Survey, plan: &Provided) -> Result<()> {
    let provided = record::provide(worktree, plan)?;
    place(survey, plan)?;
    let covers = covers(survey, &provided)?;
    record::provide(
        worktree,
        &Provided { cloned: covers.keys().cloned().collect(), linked: Vec::new() },
    )?;
    let write = |(path, rules)| files::write_atomic(&survey.worktree.join(path), rules);
    covers.into_iter().try_for_each(write)
}

fn place(survey: &Survey, plan: &Provided) -> Result<()> {
    for entry in plan.cloned.iter().chain(&plan.linked) {
        let (from, to) = (survey.main.join(entry), survey.worktree.join(entry));
        let dir = paths::parent(&to);
        fs::create_dir_all(dir)?;
        if !COPIED.contains(&paths::name(entry)) {
            symlink(paths::relative(dir, &from), &to)
                .with_context(|| format!("cannot link {}", to.display()))?;
        } else if let Some(content) = unless_missing(fs::read(from))? {
            files::write_atomic(&to, content)?;
        }
    }
    Ok(())
}

/// Ignore files that would hide the links that git still sees, each with its content.
/// `info/exclude` is no place for the rules: the main checkout shares it.
fn covers(survey: &Survey, provided: &Provided) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut covers = BTreeMap::new();
    let is_link = |path: &&PathBuf| survey.worktree.join(path).is_symlink();
    let copies = provided.cloned.iter().filter(|path| COPIED.contains(&paths::name(path)));
    let placed: Vec<_> = provided.linked.iter().filter(is_link).chain(copies).collect();
    if placed.is_empty() {
        return Ok(covers);
    }
    let others = ["--literal-pathspecs", "ls-files", "-z", "--others", "--exclude-standard", "--"];
    let visible = Git::new(&survey.worktree).args(others).args(placed).bytes()?;
    for link in paths_in(&visible) {
        let cover = link.with_file_name(".gitignore");
        let full = survey.worktree.join(&cover);
        let is_free = provided.cloned.contains(&cover) || !paths::exists(&full);
        // The project's own top-level ignore file is the agent's to write.
        if is_free && !survey.is_taken(&cover) && cover != Path::new(".gitignore") {
            let start = || [&fs::read(full).unwrap_or_default()[..], b"\n/.gitignore\n"].concat();
            covers.entry(cover).or_insert_with(start).extend(rule_for(link));
        }
    }
    Ok(covers)
}

fn rule_for(link: &Path) -> Vec<u8> {
    let mut rule = vec![b'/'];
    for &byte in link.file_name().unwrap_or_default().as_bytes() {
        match byte {
            b'\n' | b'\r' => rule.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => rule.extend([b'\\', byte]),
            _ => rule.push(byte),
        }
    }
    rule.push(b'\n');
    rule
}
