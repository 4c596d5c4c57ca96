//! Points a fresh clone at the worktree: its links, and the few files that hold a path.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;

use super::layout::{self, Omit};
use super::rename::Rename;
use crate::files::unless_missing;
use crate::worktree::{normalize, paths};

const LARGEST_REWRITTEN: u64 = 64 << 20;
/// The most of a `#!` line that every kernel reads.
const LONGEST_SHEBANG: usize = 127;

pub struct Relocation<'a> {
    pub rename: Rename<'a>,
    /// What to delete, where copying has not left it out.
    pub omit: Omit,
    /// Otherwise only the places where package managers record paths are read.
    pub reads_every_file: bool,
    /// The latest time that a file may have, where copying has not seen to that.
    pub ceiling: Option<SystemTime>,
}

#[derive(Default)]
pub struct Relocated {
    /// The entries that now name the new checkout.
    pub rewritten: Vec<PathBuf>,
    /// The packages that are copies of the old checkout's code.
    pub copied_packages: Vec<String>,
}

impl std::iter::Sum for Relocated {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut all, part| {
            all.rewritten.extend(part.rewritten);
            all.copied_packages.extend(part.copied_packages);
            all
        })
    }
}

impl Relocation<'_> {
    /// Relocates the clone at `staged`, whose place in the checkout is `path`.
    pub fn apply(&self, staged: &Path, path: &Path) -> io::Result<Relocated> {
        self.entry(staged, path, staged.symlink_metadata()?.file_type())
    }

    /// As [`Self::apply`], for a clone of which only the entries in `folders` need a look.
    pub fn apply_to(
        &self,
        staged: &Path,
        path: &Path,
        folders: &[Vec<PathBuf>],
    ) -> io::Result<Relocated> {
        let visit = |entry: &PathBuf| {
            let (staged, path) = (staged.join(entry), path.join(entry));
            match unless_missing(staged.symlink_metadata())?.map(|it| it.file_type()) {
                Some(kind) if !kind.is_dir() => self.entry(&staged, &path, kind),
                _ => Ok(self.copied_package(&staged, &path)),
            }
        };
        let inside = folders.par_iter().flat_map_iter(|entries| entries.iter().map(visit));
        let inside = inside.collect::<io::Result<Vec<_>>>()?;
        Ok(inside.into_iter().chain([self.copied_package(staged, path)]).sum())
    }

    fn copied_package(&self, staged: &Path, path: &Path) -> Relocated {
        let is_local = |url: &str| self.rename.text(url.as_bytes()).is_some();
        let copied_packages = Vec::from_iter(layout::copied_package(path, staged, is_local));
        Relocated { copied_packages, rewritten: Vec::new() }
    }

    fn entry(&self, staged: &Path, path: &Path, kind: fs::FileType) -> io::Result<Relocated> {
        let mut done = self.copied_package(staged, path);
        if kind.is_dir() {
            return Ok([done, self.folder(staged, path)?].into_iter().sum());
        }
        let is_read = (self.reads_every_file || layout::may_name_checkout(path))
            && done.copied_packages.is_empty();
        let has_changed = match kind.is_symlink() {
            true => self.retarget(staged, path)?,
            false => kind.is_file() && is_read && self.rewrite(staged, path)?,
        };
        done.rewritten.extend(has_changed.then(|| path.into()));
        if let Some(ceiling) = self.ceiling.filter(|_| kind.is_file())
            && staged.metadata()?.modified()? > ceiling
        {
            File::open(staged)?.set_modified(ceiling)?;
        }
        Ok(done)
    }

    fn folder(&self, staged: &Path, path: &Path) -> io::Result<Relocated> {
        let describe = |entry: fs::DirEntry| Ok((entry.file_name(), entry.file_type()?));
        let entries: io::Result<Vec<_>> = fs::read_dir(staged)?.map(|it| describe(it?)).collect();
        let visit = |(name, kind): (_, fs::FileType)| {
            let (inner, path) = (staged.join(&name), path.join(&name));
            let is_special = !(kind.is_file() || kind.is_dir() || kind.is_symlink());
            if is_special || self.omit.covers(&path, kind.is_dir()) {
                return paths::remove_all(&inner).map(|()| Relocated::default());
            }
            self.entry(&inner, &path, kind)
        };
        // Making a read-only folder writable for a moment is not safe beside other threads.
        if staged.metadata()?.permissions().readonly() {
            entries?.into_iter().map(visit).sum()
        } else {
            entries?.into_par_iter().map(visit).collect::<Vec<_>>().into_iter().sum()
        }
    }

    fn retarget(&self, staged: &Path, path: &Path) -> io::Result<bool> {
        let Some(target) = self.new_target(path, &fs::read_link(staged)?) else { return Ok(false) };
        paths::while_writable(paths::parent(staged), || {
            fs::remove_file(staged)?;
            symlink(target, staged).map(|()| true)
        })
    }

    /// A link into the main checkout leads into the worktree; any other leads where it did.
    fn new_target(&self, link: &Path, target: &Path) -> Option<PathBuf> {
        let Rename { main, worktree } = self.rename;
        let dir = paths::parent(link);
        let old = normalize(&main.join(dir).join(target));
        let wanted = self.rename.within_main(&old).map_or(old.clone(), |it| worktree.join(it));
        (normalize(&worktree.join(dir).join(target)) != wanted).then_some(wanted)
    }

    fn rewrite(&self, staged: &Path, path: &Path) -> io::Result<bool> {
        let mut file = File::open(staged)?;
        let metadata = file.metadata()?;
        let mut text = Vec::new();
        (&file).take(1024).read_to_end(&mut text)?;
        if text.contains(&0) || metadata.len() > LARGEST_REWRITTEN {
            return Ok(false);
        }
        file.read_to_end(&mut text)?;
        let Some(renamed) = self.rename.file(path, &text) else { return Ok(false) };
        let mended = match paths::name(staged) {
            "activate" | "activate.fish" | "activate.csh" => self.rename.quote_in_script(&renamed),
            _ => self.with_working_shebang(&renamed),
        };
        let renamed = mended.unwrap_or(renamed);
        paths::while_writable(staged, || {
            let mut file = File::create(staged)?;
            file.write_all(&renamed)?;
            file.set_modified(metadata.modified()?).map(|()| true)
        })
    }

    /// Starts a Python launcher through `sh` if the worktree's path does not fit a `#!` line.
    fn with_working_shebang(&self, script: &[u8]) -> Option<Vec<u8>> {
        let (line, rest) = script.split_at(memchr::memchr(b'\n', script)?);
        let worktree = self.rename.worktree.to_str()?;
        let inner = str::from_utf8(line).ok()?.strip_prefix("#!")?.strip_prefix(worktree)?;
        let fits = line.len() <= LONGEST_SHEBANG && !worktree.contains(char::is_whitespace);
        if fits || !inner.contains("/python") {
            return None;
        }
        let worktree = shlex::try_quote(worktree).ok()?;
        let start = format!("#!/bin/sh\n'''exec' {worktree}{inner} \"$0\" \"$@\"\n' '''");
        Some([start.as_bytes(), rest].concat())
    }
}
