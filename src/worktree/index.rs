//! An index file of our own that holds the merge base, and knows which files on disk still match it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Worktree;
use super::plumbing::{as_path, path_list, records};
use super::rules::Drift;
use super::tracked::Tracked;
use crate::files;
use crate::git::{CommitId, Git};
use crate::text;

pub(super) const INDEX: &str = "base.index";
const STAMP: &str = "base.stamp";
/// Its time of change is when git last began to compare the index with the disk.
const BEGAN: &str = "base.began";
const TRIES: usize = 20;
/// In bytes: some 5,000 files.
const LARGE_INDEX: u64 = 512 << 10;

pub(super) struct BaseIndex<'a> {
    worktree: &'a Worktree,
    from: &'a CommitId,
    drift: &'a Drift<'a>,
    pub file: PathBuf,
    /// Says what `file` was made for. Absent while it is being made.
    stamp: PathBuf,
    /// The rules of a sparse checkout.
    sparse: Option<Vec<u8>>,
}

/// A path that `git status` listed.
pub(super) struct Listed {
    pub path: PathBuf,
    /// In the merge base, and different on disk. Otherwise untracked, or changed in `HEAD`.
    pub tracked: bool,
    /// `HEAD` differs from the merge base here.
    pub committed: bool,
}

impl<'a> BaseIndex<'a> {
    /// The caller holds the snapshot lock.
    pub fn new(worktree: &'a Worktree, from: &'a CommitId, drift: &'a Drift) -> Result<Self> {
        let admin = worktree.admin_dir()?;
        let mut sparse = files::unless_missing(fs::read(admin.join("info/sparse-checkout")))?;
        if sparse.is_some() {
            let setting = ["config", "--type=bool", "core.sparseCheckout"];
            let is_on = worktree.plumbing().args(setting).optional()?.as_deref() == Some("true");
            sparse = sparse.filter(|_| is_on);
        }
        let dir = worktree.project.session_dir(worktree.id);
        let (file, stamp) = (dir.join(INDEX), dir.join(STAMP));
        files::unless_missing(fs::remove_file(file.with_added_extension("lock")))?;
        Ok(Self { worktree, from, drift, file, stamp, sparse })
    }

    /// Under a later rule, git could note an edited file as unchanged for good.
    fn git(&self) -> Git {
        self.drift.undo(self.worktree.git_on_index(&self.file, self.from))
    }

    /// Every path where the disk or `HEAD` differs from the merge base, less ignored new files.
    pub fn status(&self) -> Result<Vec<Listed>> {
        // An index that was just borrowed may have been shaped by the branch's own attributes.
        let borrowed = self.file.exists() && !self.stamp.exists();
        let trusted = |listed: &Vec<Listed>| {
            !borrowed || !listed.iter().any(|entry| entry.path.ends_with(".gitattributes"))
        };
        if let Some(listed) = self.list(!self.file.exists()).ok().filter(trusted) {
            return Ok(listed);
        }
        // Also the way out of an index that a power cut left damaged.
        files::unless_missing(fs::remove_file(&self.file))?;
        self.list(true)
    }

    /// Git keeps a file's times in whole seconds, and reads it again only if it is as new as the
    /// index. Were the index dated by the end of a comparison, an edit during it could hide for good.
    fn backdate(&self) -> Result<()> {
        let began = self.file.with_file_name(BEGAN);
        let index = files::unless_missing(File::open(&self.file))?;
        if let Some((index, began)) = index.zip(files::unless_missing(began.metadata())?) {
            index.set_modified(began.modified()?.min(index.metadata()?.modified()?))?;
        }
        files::write_atomic(&began, "")
    }

    fn list(&self, is_new: bool) -> Result<Vec<Listed>> {
        self.backdate()?;
        let rules = self.sparse.as_ref().map(text::fingerprint);
        let stamp = format!("{} {rules:?}", self.from);
        if is_new || fs::read(&self.stamp).ok().as_deref() != Some(stamp.as_bytes()) {
            files::unless_missing(fs::remove_file(&self.stamp))?;
            self.fill()?;
            files::write_atomic(&self.stamp, stamp)?;
        }
        let status = ["status", "--porcelain", "-z", "-uall", "--no-renames"];
        // The optional lock is on our own index, where git notes what it has compared.
        let git = self.git().env("GIT_OPTIONAL_LOCKS", "1");
        let output = git.args(status).arg("--ignore-submodules=dirty").bytes()?;
        let parse = |record: &[u8]| {
            let tracked = !matches!(record.get(1)?, b' ' | b'?');
            let committed = !matches!(record.first()?, b' ' | b'?');
            Some(Listed {
                path: as_path(record.get(3..)?).components().collect(),
                tracked,
                committed,
            })
        };
        Ok(records(&output).filter_map(parse).collect())
    }

    /// Makes the index hold the merge base, with no flag that would stop git from looking at a file.
    fn fill(&self) -> Result<()> {
        self.git().args(["read-tree", "--reset", "-i"]).arg(self.from).run()?;
        let listing = self.git().args(["ls-files", "-v", "-z"]).bytes()?;
        let tagged = |wanted: fn(u8) -> bool| -> Vec<&Path> {
            let entries = records(&listing).filter(|record| wanted(record[0]));
            entries.filter_map(|record| record.get(2..)).map(as_path).collect()
        };
        let flag = |option: &str, paths: Vec<&Path>| match paths.is_empty() {
            true => Ok(()),
            false => {
                let update = ["update-index", option, "-z", "--stdin"];
                self.git().args(update).input(path_list(paths)).run()
            }
        };
        flag("--no-assume-unchanged", tagged(|tag| tag.is_ascii_lowercase()))?;
        flag("--no-skip-worktree", tagged(|tag| tag.eq_ignore_ascii_case(&b's')))?;
        flag("--skip-worktree", self.outside_sparse_checkout(tagged(|_| true))?)
    }

    /// Those of `paths` that the sparse checkout's rules leave off the disk.
    pub fn outside_sparse_checkout<'p>(&self, mut paths: Vec<&'p Path>) -> Result<Vec<&'p Path>> {
        if self.sparse.is_none() || paths.is_empty() {
            return Ok(Vec::new());
        }
        let check = self.git().args(["sparse-checkout", "check-rules", "-z"]);
        let inside = check.input(path_list(&paths)).bytes()?;
        let inside: std::collections::HashSet<_> = records(&inside).map(as_path).collect();
        paths.retain(|path| !inside.contains(path));
        Ok(paths)
    }

    pub fn tracked(&self) -> Result<Tracked> {
        Tracked::by(self.git())
    }

    pub fn copy_to(&self, file: &Path) -> Result<()> {
        files::unless_missing(fs::remove_file(file.with_added_extension("lock")))?;
        copy_index(&self.file, file)
    }
}

impl Worktree {
    /// Whether a full snapshot takes a noticeable time.
    pub fn has_many_files(&self) -> bool {
        let index = self.project.session_dir(self.id).join(INDEX);
        index.metadata().is_ok_and(|index| index.len() >= LARGE_INDEX)
    }

    /// Starts our index from the worktree's own, which saves hashing every file.
    pub(super) fn borrow_index(&self) -> Result<()> {
        let dir = self.project.session_dir(self.id);
        files::unless_missing(fs::remove_file(dir.join(STAMP)))?;
        let own = self.admin_dir()?.join("index");
        if own.exists() { copy_index(&own, &dir.join(INDEX)) } else { Ok(()) }
    }

    /// Repeats `work` until the repository's rules were not written meanwhile. Under a rule that
    /// comes and goes, git could note an edited file as unchanged for good.
    pub(super) fn under_steady_rules<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        let dir = self.project.session_dir(self.id);
        let (index, before) = (dir.join(INDEX), dir.join("base.before"));
        let last_writes = || {
            ["config", "info", "info/attributes"].map(|name| {
                let entry = self.project.git_dir.join(name).metadata().ok()?;
                Some((entry.ctime(), entry.ctime_nsec()))
            })
        };
        for _ in 0..TRIES {
            files::unless_missing(fs::remove_file(&before))?;
            // Git replaces an index and never edits it, so a link is as good as a copy.
            let has_copy = fs::hard_link(&index, &before).is_ok();
            let (writes, outcome) = (last_writes(), work());
            if writes == last_writes() {
                files::unless_missing(fs::remove_file(&before))?;
                return outcome;
            }
            files::unless_missing(fs::remove_file(dir.join(STAMP)))?;
            files::unless_missing(fs::remove_file(&index))?;
            if has_copy {
                fs::rename(&before, &index)?;
            }
        }
        bail!("the files cannot be read while .git/config or .git/info keeps changing")
    }

    /// Git on another index, with the attributes of `base` and not those that the agent wrote.
    pub(crate) fn git_on_index(&self, index: &Path, base: &CommitId) -> Git {
        self.plumbing().env("GIT_INDEX_FILE", index).env("GIT_ATTR_SOURCE", base)
    }
}

/// Keeps the time of change, from which git tells the files that may have changed unnoticed.
pub(super) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from)?;
    let mut copy = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    std::io::copy(&mut source, copy.as_file_mut())?;
    copy.as_file().set_modified(source.metadata()?.modified()?)?;
    copy.persist(to)?;
    Ok(())
}
