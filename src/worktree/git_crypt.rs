//! git-crypt looks for its keys in each checkout's own git folder, and must never be passed over.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::kept::entries;
use super::record::own_git_dir;
use super::{Worktree, paths};
use crate::git::listing::{as_path, path_list};
use crate::git::{CommitId, Git};
use crate::text;

const KEYS: &str = "git-crypt/keys";
const FILTER: &str = "git-crypt";

/// Lets the checkout with the git folder `own` use the keys with which the user has unlocked the
/// repository. Each key gets a link, since `git-crypt lock` deletes what it finds in that folder.
pub(crate) fn link_keys(shared: &Path, own: &Path) -> Result<()> {
    let git_dirs = [shared.to_owned()].into_iter().chain(entries(&shared.join("worktrees")));
    for key in git_dirs.flat_map(|dir| entries(&dir.join(KEYS))) {
        let link = own.join(KEYS).join(paths::name(&key));
        if !key.is_symlink() && !paths::exists(&link) {
            fs::create_dir_all(own.join(KEYS))?;
            symlink(paths::relative(&own.join(KEYS).canonicalize()?, &key), link)?;
        }
    }
    Ok(())
}

/// The filters for which the worktree at `path` was given keys.
fn filters(path: &Path) -> Vec<String> {
    let keys = own_git_dir(path).into_iter().flat_map(|dir| entries(&dir.join(KEYS)));
    let filter = |key: PathBuf| match paths::name(&key) {
        "default" => FILTER.into(),
        name => format!("{FILTER}-{name}"),
    };
    keys.map(filter).collect()
}

/// `git-crypt lock` in the main checkout takes the filter from every worktree, but leaves their
/// files readable. With these settings git then fails, instead of storing plain text.
pub(crate) fn settings(worktree: &Path) -> Vec<(String, String)> {
    let require = |filter| (format!("filter.{filter}.required"), "true".into());
    filters(worktree).into_iter().map(require).collect()
}

/// Files are stored under the attributes of `from`, so a rule of the session's would not hide them.
pub(super) fn refuse_plain_text(
    worktree: &Worktree,
    from: &CommitId,
    files: &[&Path],
) -> Result<()> {
    if files.is_empty() || filters(&worktree.path).is_empty() {
        return Ok(());
    }
    let encrypted = |git: Git| -> Result<BTreeSet<PathBuf>> {
        let check = git.args(["check-attr", "-z", "--stdin", "filter"]);
        let answer = check.input(path_list(files)).bytes()?;
        let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
        let rows = fields.as_chunks().0.iter();
        let rows = rows.filter(|[_, _, filter]| filter.starts_with(FILTER.as_bytes()));
        Ok(rows.map(|[path, ..]| as_path(path).into()).collect())
    };
    let now = encrypted(worktree.git())?;
    if now.is_empty() {
        return Ok(());
    }
    let in_base = encrypted(worktree.git().env("GIT_ATTR_SOURCE", from))?;
    let exposed: Vec<_> = now.difference(&in_base).map(|it| it.to_string_lossy()).collect();
    ensure!(
        exposed.is_empty(),
        "{} would be stored as plain text, since the base lacks its git-crypt rule. Nothing is \
         lost: keep it out of the changes until the rule in .gitattributes has landed",
        text::listed(&exposed)
    );
    Ok(())
}
