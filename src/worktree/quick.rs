//! A snapshot made from the last one and the paths that the watcher named. Its cost does not grow
//! with the repository, but it misses what the watcher missed, so no decision may rest on it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{ObjectType, Repository, Tree, TreeEntry};

use super::Worktree;
use super::disk::entry_at;
use super::objects::oid;
use super::plumbing::{as_path, index_entry, records};
use super::snapshot::{check_limits, update_index};
use super::spelling::fold;
use crate::files;
use crate::git::TreeId;
use crate::process::both;
use crate::session::changes::Snapshot;

/// Each changed folder takes a git command, so with more paths a full snapshot is no slower.
pub const MAX_QUICK_PATHS: usize = 100;
/// These decide how other files are read.
const RULE_FILES: [&str; 3] = [".gitignore", ".gitattributes", ".gitmodules"];

/// `MODE TYPE ID` for each path, or `None` to remove it.
type Updates<'a> = BTreeMap<&'a Path, Option<String>>;

impl Worktree {
    /// `last`, with the relative paths in `named` read again. `None` if that takes a full snapshot.
    pub fn quick_snapshot(
        &self,
        last: &Snapshot,
        named: &BTreeSet<PathBuf>,
    ) -> Result<Option<Snapshot>> {
        let from = || self.start(&self.base_tip()?, &self.head()?);
        let (tree, from) = both(|| self.quick_tree(last, named), from);
        let has_same_base = from? == last.from;
        Ok(tree?.filter(|_| has_same_base).map(|tree| Snapshot { tree, ..last.clone() }))
    }

    fn quick_tree(&self, last: &Snapshot, named: &BTreeSet<PathBuf>) -> Result<Option<TreeId>> {
        if named.is_empty() {
            return Ok(Some(last.tree.clone()));
        }
        let repo = self.objects()?;
        let old = repo.find_tree(oid(last.tree.as_str())?)?;
        let base = repo.find_tree(oid(last.base_tree.as_str())?)?;
        // An index with only these paths: at 70,000 files, writing a whole one is too slow.
        let index = self.project.session_dir(self.id).join("quick.index");
        for file in [&index, &index.with_added_extension("lock")] {
            files::unless_missing(fs::remove_file(file))?;
        }
        let git = || self.git_on_index(&index, &last.from);
        let listing = ["ls-files", "-z", "--others", "--exclude-standard", "--"];
        let listing = git().args(listing).args(named).bytes()?;
        let not_ignored: BTreeSet<&Path> = records(&listing).map(as_path).collect();
        let paths: BTreeSet<&Path> =
            named.iter().map(PathBuf::as_path).chain(not_ignored.iter().copied()).collect();
        let has_repository = records(&listing).any(|path| path.ends_with(b"/"));
        if has_repository || !are_plain_files(&paths, [&old, &base]) {
            return Ok(None);
        }
        let is_respelled = |path: &&Path| [&old, &base].iter().any(|it| has_alias(&repo, it, path));
        if self.may_fold_names() && paths.iter().any(is_respelled) {
            return Ok(None);
        }

        let provided = self.provided()?;
        let is_own = |path: &Path| {
            !provided.cloned.iter().chain(&provided.linked).any(|top| path.starts_with(top))
        };
        let (mut updates, mut seeds) = (Updates::new(), Vec::new());
        let (mut present, mut untracked) = (Vec::new(), Vec::new());
        for path in paths {
            let (was_there, in_base) = (old.get_path(path).is_ok(), base.get_path(path).ok());
            let is_new = not_ignored.contains(path);
            // Whether a cloned or linked file counts depends on the agent's index and commits.
            if is_new && !was_there && !is_own(path) {
                return Ok(None);
            }
            match entry_at(&self.path, path)?.filter(|it| it.is_file() || it.is_symlink()) {
                Some(file) if was_there || in_base.is_some() || is_new => {
                    present.push(path);
                    match in_base {
                        // Git takes modes and line ends from the entry that it replaces.
                        Some(entry) => seeds.extend(index_entry(&describe(&entry), path)),
                        None => untracked.push((path, file.len())),
                    }
                }
                None if was_there => _ = updates.insert(path, None),
                _ => {}
            }
        }
        let may_be_sparse = self.admin_dir()?.join("info/sparse-checkout").exists();
        if check_limits(&untracked).is_err() || (may_be_sparse && !updates.is_empty()) {
            return Ok(None);
        }

        super::git_crypt::refuse_plain_text(self, &last.from, &present)?;
        update_index(git, &seeds, &present)?;
        let hashed = git().args(["ls-files", "-z", "--stage"]).bytes()?;
        for line in records(&hashed) {
            let (path, entry) = parse_staged(line).context("cannot read git's listing")?;
            updates.insert(path, Some(entry));
        }
        self.graft(&repo, Some(&old), updates)
    }

    /// Writes `folder` with `updates`, and only the folders that they are in. `None` if it is empty.
    fn graft(
        &self,
        repo: &Repository,
        folder: Option<&Tree>,
        updates: Updates,
    ) -> Result<Option<TreeId>> {
        let named = |entry: TreeEntry| (as_path(entry.name_bytes()).into(), Some(describe(&entry)));
        let mut entries: BTreeMap<PathBuf, _> = folder.into_iter().flatten().map(named).collect();
        let mut below = BTreeMap::<&Path, Updates>::new();
        for (path, entry) in updates {
            let mut parts = path.iter();
            match (parts.next().map(Path::new), parts.as_path()) {
                (Some(name), rest) if rest != Path::new("") => {
                    below.entry(name).or_default().insert(rest, entry)
                }
                _ => entries.insert(path.into(), entry),
            };
        }
        for (name, updates) in below {
            let old = folder.and_then(|it| it.get_path(name).ok());
            let old = old.filter(|it| it.kind() == Some(ObjectType::Tree));
            let old = old.map(|it| repo.find_tree(it.id())).transpose()?;
            let new = self.graft(repo, old.as_ref(), updates)?;
            entries.insert(name.into(), new.map(|id| format!("40000 tree {id}")));
        }
        let kept =
            entries.iter().filter_map(|(name, entry)| Some(index_entry(entry.as_ref()?, name)));
        let input: Vec<u8> = kept.flatten().collect();
        if input.is_empty() {
            return Ok(None);
        }
        let write = self.plumbing().args(["mktree", "-z", "--missing"]);
        Ok(Some(TreeId::new(write.input(input).text()?)))
    }
}

/// Whether these few paths can be read without regard to any other.
fn are_plain_files(paths: &BTreeSet<&Path>, trees: [&Tree; 2]) -> bool {
    let is = |kind, path: &Path| {
        trees.iter().any(|tree| tree.get_path(path).is_ok_and(|entry| entry.kind() == Some(kind)))
    };
    let is_plain = |path: &&Path| {
        !RULE_FILES.iter().any(|name| path.ends_with(name))
            && !is(ObjectType::Tree, path)
            && !path.ancestors().any(|above| is(ObjectType::Commit, above))
    };
    // On a disk that ignores case, a file seems to keep both names after such a rename.
    let folded: HashSet<_> = paths.iter().map(fold).collect();
    paths.len() <= MAX_QUICK_PATHS && folded.len() == paths.len() && paths.iter().all(is_plain)
}

/// Whether `tree` spells `path`, or a folder above it, in another way.
fn has_alias(repo: &Repository, tree: &Tree, path: &Path) -> bool {
    let mut parts = path.iter();
    let Some(name) = parts.next() else { return false };
    let (name, folded) = (Path::new(name), fold(name));
    let is_alias = |other: &Path| other != name && fold(other) == folded;
    let below = tree.get_path(name).and_then(|it| repo.find_tree(it.id()));
    tree.iter().any(|entry| is_alias(as_path(entry.name_bytes())))
        || below.is_ok_and(|below| has_alias(repo, &below, parts.as_path()))
}

fn describe(entry: &TreeEntry) -> String {
    let kind = entry.kind().unwrap_or(ObjectType::Blob);
    format!("{:o} {kind} {}", entry.filemode(), entry.id())
}

fn parse_staged(line: &[u8]) -> Option<(&Path, String)> {
    let tab = memchr::memchr(b'\t', line)?;
    let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
    Some((as_path(&line[tab + 1..]), format!("{} blob {}", fields.next()?, fields.next()?)))
}
