//! direnv and mise load a folder's files only once the user has allowed them at that path. A
//! checkout's copies are allowed for as long as they equal files that the user has allowed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::deps::Rename;
use super::kept::entries;
use super::record::{MARKER, any_paths, own_git_dir};
use super::survey::linked_worktrees;
use super::{Worktree, paths};
use crate::exec::Launcher;
use crate::git::Git;
use crate::git::listing::paths_in;
use crate::project::Record;
use crate::project::SessionDir;
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Where mise looks for a folder's settings, besides the folder itself.
const MISE_FOLDERS: [&str; 7] = [
    ".config",
    ".config/mise",
    ".config/mise/conf.d",
    ".mise",
    ".mise/conf.d",
    "mise",
    "mise/conf.d",
];

#[derive(Clone, Copy, Debug)]
enum Tool {
    Direnv,
    Mise,
}

/// One tool's files for one folder, by their paths from there.
type Files = BTreeMap<PathBuf, Vec<u8>>;

/// What a session's worktree held when its files were last compared with the user's.
#[derive(Serialize, Deserialize)]
struct Compared {
    #[serde(with = "any_paths")]
    folders: Vec<PathBuf>,
    fingerprint: String,
}

impl Record for Compared {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::allowed_files;
}

/// For a checkout that is used once.
pub(crate) fn settle(checkout: &Worktree) -> Result<()> {
    compare(checkout, &folders(checkout)?);
    Ok(())
}

/// For a session's worktree, which is [followed](follow) from now on.
pub(crate) fn begin(worktree: &Worktree) -> Result<()> {
    match folders(worktree)? {
        folders if folders.is_empty() => Ok(()),
        folders => {
            renew(worktree, folders, worktree.dir().read()?.map(|it: Compared| it.fingerprint))
        }
    }
}

/// Compares again if the files have changed. mise trusts a folder whatever its files come to hold.
pub fn follow(worktree: &Worktree) -> Result<()> {
    let Some(Compared { folders, fingerprint }) = worktree.dir().read()? else { return Ok(()) };
    renew(worktree, folders, Some(fingerprint))
}

fn renew(worktree: &Worktree, folders: Vec<PathBuf>, last: Option<String>) -> Result<()> {
    let read = |folder| tools(worktree).map(move |tool| tool.files(&worktree.path.join(folder)));
    let files: Vec<_> = folders.iter().flat_map(read).collect();
    let fingerprint = text::fingerprint(format!("{:?}", (&worktree.path, files)));
    if last.as_ref() == Some(&fingerprint) || !compare(worktree, &folders) {
        return Ok(());
    }
    worktree.dir().write(&Compared { folders, fingerprint })
}

fn tools(checkout: &Worktree) -> impl Iterator<Item = Tool> {
    let is_installed = |it: &Tool| checkout.env.find_program(it.name(), &checkout.path).is_some();
    [Tool::Direnv, Tool::Mise].into_iter().filter(is_installed)
}

/// The top, and the folders that may have such files in git. None if neither tool is installed.
fn folders(checkout: &Worktree) -> Result<Vec<PathBuf>> {
    if tools(checkout).next().is_none() {
        return Ok(Vec::new());
    }
    let list = ["ls-files", "-z", "--", "*/.envrc", "*/.tool-versions", "*mise*.toml"];
    let listing = Git::with_env(&checkout.path, &checkout.env).args(list).bytes()?;
    let above = paths_in(&listing).flat_map(|path| path.ancestors().skip(1));
    let above = above.filter(|it| !MISE_FOLDERS.iter().any(|folder| it.ends_with(folder)));
    Ok(BTreeSet::from_iter(above.chain([Path::new("")])).into_iter().map(Into::into).collect())
}

/// Says whether every tool answered.
fn compare(checkout: &Worktree, folders: &[PathBuf]) -> bool {
    let is_users = |path: &PathBuf| {
        *path != checkout.path && own_git_dir(path).is_some_and(|it| !it.join(MARKER).exists())
    };
    let mut users = vec![checkout.project.main.clone()];
    users.extend(linked_worktrees(&checkout.project).filter(is_users));
    let mut has_answers = true;
    for tool in tools(checkout) {
        for folder in folders {
            // The tool itself tells whoever runs it that the file is not allowed.
            if let Err(why) = tool.pass_on(checkout, folder, &users) {
                tracing::warn!("{why:#}");
                has_answers = false;
            }
        }
    }
    has_answers
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Direnv => "direnv",
            Self::Mise => "mise",
        }
    }

    fn files(self, dir: &Path) -> Files {
        let is_mises = |path: &PathBuf| {
            let (name, folder) = (paths::name(path), paths::parent(path));
            let is_in_own = folder != dir && !folder.ends_with(".config");
            let is_named = name.trim_start_matches('.').starts_with("mise.");
            name == ".tool-versions" || (name.ends_with(".toml") && (is_named || is_in_own))
        };
        let all = match self {
            Self::Direnv => vec![dir.join(".envrc")],
            Self::Mise => {
                let inside = MISE_FOLDERS.iter().flat_map(|it| entries(&dir.join(it)));
                entries(dir).chain(inside).filter(is_mises).collect()
            }
        };
        let read = |it: PathBuf| Some((it.strip_prefix(dir).ok()?.into(), fs::read(&it).ok()?));
        all.into_iter().filter(|it| it.is_file()).filter_map(read).collect()
    }

    /// Gives `folder` of `checkout` the standing that it has in one of the `users` checkouts.
    fn pass_on(self, checkout: &Worktree, folder: &Path, users: &[PathBuf]) -> Result<()> {
        let place = |root: &Path| PathBuf::from_iter(root.iter().chain(folder));
        let (dir, mut is_allowed) = (place(&checkout.path), false);
        let files = self.files(&dir);
        for root in users.iter().filter(|_| !files.is_empty()) {
            let (theirs, rename) =
                (self.files(&place(root)), Rename { main: root, worktree: &checkout.path });
            // A clone has had its paths relocated.
            let is_same = |(path, content): (&PathBuf, &Vec<u8>)| {
                let original = theirs.get(path);
                original
                    .is_some_and(|it| it == content || rename.text(it).as_ref() == Some(content))
            };
            is_allowed =
                is_allowed || (files.iter().all(is_same) && self.allows(checkout, &place(root))?);
        }
        let args: &[&str] = match (self, is_allowed) {
            (Self::Direnv, true) => &["allow"],
            // Its permission is for one content.
            (Self::Direnv, false) => return Ok(()),
            (Self::Mise, true) => &["trust"],
            (Self::Mise, false) => &["trust", "--untrust"],
        };
        for file in files.keys() {
            self.run(checkout, &dir, &[args, &[&dir.join(file).to_string_lossy()]].concat())?;
        }
        Ok(())
    }

    fn allows(self, checkout: &Worktree, dir: &Path) -> Result<bool> {
        match self {
            // The word became a number in version 2.33.
            Self::Direnv => Ok(self
                .run(checkout, dir, &["status"])?
                .lines()
                .any(|line| matches!(line, "Found RC allowed true" | "Found RC allowed 0"))),
            Self::Mise => {
                let home = Path::new(checkout.env.get("HOME").unwrap_or_default());
                let said = self.run(checkout, dir, &["trust", "--show"])?;
                let is_here = |shown: &str| {
                    let path = Path::new(shown).strip_prefix("~").map(|it| home.join(it));
                    let path = path.unwrap_or(shown.into());
                    path.canonicalize().is_ok_and(|it| it.starts_with(dir))
                };
                let rows = said.lines().filter_map(|line| line.rsplit_once(": "));
                let here: Vec<_> = rows.filter(|(path, _)| is_here(path)).collect();
                Ok(!here.is_empty() && here.iter().all(|(_, word)| *word == "trusted"))
            }
        }
    }

    fn run(self, checkout: &Worktree, dir: &Path, args: &[&str]) -> Result<String> {
        let mut command = checkout.env.command(self.name());
        command.args(args).current_dir(dir).env("PWD", dir).env("NO_COLOR", "1");
        let output = Launcher::new(&mut command).without_terminal().timeout(TIMEOUT).capture(&[])?;
        let said = String::from_utf8_lossy(&output.stderr);
        anyhow::ensure!(output.status.success(), "{} {} failed: {said}", self.name(), args[0]);
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}
