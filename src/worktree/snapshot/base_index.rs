//! An index file of our own that holds `from`, and knows which files on disk still match it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::rules::Drift;
use crate::files;
use crate::git::listing::{as_path, path_list, records};
use crate::git::{CommitId, Git};
use crate::repo::tree::Updates;
use crate::text;
use crate::worktree::Worktree;
use crate::worktree::tracked::Tracked;

const TRIES: usize = 20;
/// In bytes: some 5,000 files.
const LARGE_INDEX: u64 = 512 << 10;

pub(super) struct BaseIndex<'a> {
    worktree: &'a Worktree,
    pub from: &'a CommitId,
    pub drift: &'a Drift<'a>,
    pub file: PathBuf,
    /// Says what `file` was made for. Absent while it is being made.
    stamp: PathBuf,
    /// The rules of a sparse checkout.
    pub sparse: Option<Vec<u8>>,
}

/// A path that `git status` listed.
pub(super) struct Listed {
    pub path: PathBuf,
    /// It is in `from`. Otherwise it is a new file that no rule ignores.
    pub is_tracked: bool,
}

impl<'a> BaseIndex<'a> {
    /// The caller holds the snapshot lock.
    pub fn new(worktree: &'a Worktree, from: &'a CommitId, drift: &'a Drift) -> Result<Self> {
        let admin = worktree.admin_dir()?;
        let mut sparse = files::unless_missing(fs::read(admin.join("info/sparse-checkout")))?;
        if sparse.is_some() {
            let setting = ["config", "--type=bool", "core.sparseCheckout"];
            let is_on = worktree.git().args(setting).optional()?.as_deref() == Some("true");
            sparse = sparse.filter(|_| is_on);
        }
        let (file, stamp) = (worktree.dir().base_index(), worktree.dir().base_stamp());
        files::unless_missing(fs::remove_file(file.with_added_extension("lock")))?;
        Ok(Self { worktree, from, drift, file, stamp, sparse })
    }

    /// Under a later rule, git could note an edited file as unchanged for good.
    fn git(&self) -> Git {
        self.drift.undo(self.worktree.git_on_index(&self.file, self.from))
    }

    /// Every path where the disk differs from `from`, less ignored new files.
    pub fn status(&self, committed: &Updates) -> Result<Vec<Listed>> {
        // An index that was just borrowed may have been shaped by the branch's own attributes.
        let borrowed = self.file.exists() && !self.stamp.exists();
        let is_rule = |path: &PathBuf| path.ends_with(".gitattributes");
        let trusted = |listed: &Vec<Listed>| {
            !borrowed
                || !(committed.keys().any(is_rule) || listed.iter().any(|it| is_rule(&it.path)))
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
        let began = self.worktree.dir().base_began();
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
            let is_tracked = !record.starts_with(b"??");
            Some(Listed { path: as_path(record.get(3..)?).components().collect(), is_tracked })
        };
        // The first column compares `HEAD` with this index, and the second this index with the disk.
        let differs_on_disk = |record: &&[u8]| record.get(1).is_some_and(|it| *it != b' ');
        Ok(records(&output).filter(differs_on_disk).filter_map(parse).collect())
    }

    /// Makes the index hold `from`, with no flag that would stop git from looking at a file.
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
}

/// Whether a full snapshot takes a noticeable time.
pub fn has_many_files(worktree: &Worktree) -> bool {
    let index = worktree.dir().base_index();
    index.metadata().is_ok_and(|index| index.len() >= LARGE_INDEX)
}

/// Starts our index from the worktree's own, which saves hashing every file.
pub(super) fn borrow_index(worktree: &Worktree) -> Result<()> {
    let dir = worktree.dir();
    files::unless_missing(fs::remove_file(dir.base_stamp()))?;
    // Dated by the last comparison of the old index, this one would have git read every newer file.
    files::unless_missing(fs::remove_file(dir.base_began()))?;
    let own = worktree.admin_dir()?.join("index");
    if own.exists() { copy_index(&own, &dir.base_index()) } else { Ok(()) }
}

/// Repeats `work` until the repository's rules were not written meanwhile. Under a rule that
/// comes and goes, git could note an edited file as unchanged for good.
pub(super) fn under_steady_rules<T>(
    worktree: &Worktree,
    mut work: impl FnMut() -> Result<T>,
) -> Result<T> {
    let dir = worktree.dir();
    let (index, before) = (dir.base_index(), dir.base_before());
    let last_writes = || {
        ["config", "info", "info/attributes"].map(|name| {
            let entry = worktree.project.git_dir.join(name).metadata().ok()?;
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
        files::unless_missing(fs::remove_file(dir.base_stamp()))?;
        files::unless_missing(fs::remove_file(&index))?;
        if has_copy {
            fs::rename(&before, &index)?;
        }
    }
    bail!("the files cannot be read while .git/config or .git/info keeps changing")
}

/// Keeps the time of change, from which git tells the files that may have changed unnoticed.
pub(in crate::worktree) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from)?;
    let mut copy = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    std::io::copy(&mut source, copy.as_file_mut())?;
    copy.as_file().set_modified(source.metadata()?.modified()?)?;
    copy.persist(to)?;
    Ok(())
}
