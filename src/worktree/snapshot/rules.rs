//! The settings outside the tree that shape a snapshot, as they were when the session began.
//!
//! Anybody can change them, and no diff shows it. A change that makes no difference to this
//! worktree passes unremarked; any other stops the snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::git::listing::{path_list, paths_in, records};
use crate::project::Exclusive;
use crate::project::Record;
use crate::project::SessionDir;
use crate::worktree::snapshot::base_index;
use crate::worktree::{Worktree, harness, paths};
use crate::{files, text};

/// The settings that decide how a file is stored, each with its value when it is not set.
const CORE: [(&str, &str); 5] = [
    ("core.autocrlf", "false"),
    ("core.eol", "native"),
    ("core.filemode", "true"),
    ("core.ignorecase", "false"),
    ("core.symlinks", "true"),
];

/// Ends each message about a changed rule.
pub(super) const ACCEPT_RULES_HINT: &str =
    "The developer can accept the new rules with `spinney check --accept-git-rules`";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Rules {
    /// [`CORE`] and the filters.
    config: BTreeMap<String, String>,
    /// The content of the user's file, and of the repository's, which overrides it.
    attributes: [Vec<u8>; 2],
    excludes: [Vec<u8>; 2],
}

impl Record for Rules {
    const FILE: fn(&SessionDir) -> PathBuf = SessionDir::git_rules;
}

/// The rules of the session's start beside those of now.
pub(super) struct Drift<'a> {
    worktree: &'a Worktree,
    then: Rules,
    now: Rules,
    /// Holds the earlier rules as files, where git has to read them.
    dir: PathBuf,
}

/// Notes git's rules, and which files match the index, before an agent can change either.
pub fn remember(worktree: &Worktree) -> Result<()> {
    let _turn = worktree.dir().lock(Exclusive::Snapshot)?;
    if worktree.dir().read::<Rules>()?.is_none() {
        worktree.dir().write(&read(worktree)?)?;
    }
    base_index::borrow_index(worktree)
}

/// Whether the session has begun.
pub(in crate::worktree) fn are_remembered(worktree: &Worktree) -> bool {
    worktree.dir().git_rules().exists()
}

/// Takes the rules as they now are for those of the session's start.
pub fn accept(worktree: &Worktree) -> Result<()> {
    let _turn = worktree.dir().lock(Exclusive::Snapshot)?;
    // It says which files were unchanged under the earlier rules.
    crate::worktree::disk::delete(&worktree.dir().base_index())?;
    worktree.dir().write(&read(worktree)?)
}

fn read(worktree: &Worktree) -> Result<Rules> {
    let listing = worktree.git().args(["config", "-z", "--list"]).text()?;
    let mut config: BTreeMap<_, _> = CORE.map(|(key, unset)| (key.into(), unset.into())).into();
    let mut named = BTreeSet::new();
    for entry in listing.split('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let is_filter = key.starts_with("filter.") && !key.ends_with(".smudge");
        if is_filter || config.contains_key(key) {
            config.insert(key.to_owned(), value.to_owned());
        }
        named.insert(key);
    }
    let variable = |name| worktree.env.get(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let home = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let read = |key: &str, usual: &str, shared: &str| -> Result<_> {
        let own = match named.contains(key) {
            true => Some(worktree.git().args(["config", "--type=path", key]).text()?.into()),
            false => home.as_ref().map(|home| home.join(usual)),
        };
        let places =
            [own.map(|it| worktree.path.join(it)), Some(worktree.project.git_dir.join(shared))];
        // As for git, a file that cannot be read has no rules.
        Ok(places.map(|place| place.and_then(|it| fs::read(it).ok()).unwrap_or_default()))
    };
    Ok(Rules {
        config,
        attributes: read("core.attributesfile", "git/attributes", "info/attributes")?,
        excludes: read("core.excludesfile", "git/ignore", "info/exclude")?,
    })
}

impl<'a> Drift<'a> {
    /// The caller holds the snapshot lock.
    pub fn of(worktree: &'a Worktree) -> Result<Self> {
        let now = read(worktree)?;
        let then = match worktree.dir().read()? {
            Some(then) => then,
            None => worktree.dir().write(&now).map(|()| now.clone())?,
        };
        let dir = worktree.dir().earlier_git_rules();
        let drift = Self { worktree, then, now, dir };
        if !drift.is_none() {
            drift.write_out()?;
        }
        Ok(drift)
    }

    pub fn now(&self) -> &Rules {
        &self.now
    }

    fn is_none(&self) -> bool {
        self.then == self.now
    }

    /// No setting moves `info/attributes`, so git gets a shared folder that is links to the real
    /// one but for that file.
    fn write_out(&self) -> Result<()> {
        let (real, stand_in) = (&self.worktree.project.git_dir, self.dir.join("shared"));
        let Rules { attributes, excludes, .. } = &self.then;
        let names = ["attributes", "shared/info/attributes", "ignore", "exclude"];
        for (name, content) in names.iter().zip(attributes.iter().chain(excludes)) {
            files::write_atomic(&self.dir.join(name), content)?;
        }
        files::write_atomic(&stand_in.join("info/exclude"), &self.now.excludes[1])?;
        for entry in fs::read_dir(real)? {
            let name = entry?.file_name();
            if !paths::exists(&stand_in.join(&name)) {
                symlink(real.join(&name), stand_in.join(&name))?;
            }
        }
        Ok(())
    }

    fn changed_keys(&self) -> BTreeSet<&str> {
        let (then, now) = (&self.then.config, &self.now.config);
        let keys = then.keys().chain(now.keys()).map(String::as_str);
        keys.filter(|key| then.get(*key) != now.get(*key)).collect()
    }

    /// Has `git` store files as it would have when the session began.
    pub fn undo(&self, mut git: Git) -> Git {
        for (number, key) in self.changed_keys().into_iter().enumerate() {
            // Empty turns a filter off. Unlike `-c`, this form takes a name with `=` in it.
            let value = self.then.config.get(key).map_or("", String::as_str);
            let variable = format!("SPINNEY_GIT_RULE_{number}");
            git = git.env(&variable, value).arg(format!("--config-env={key}={variable}"));
        }
        if self.then.attributes[0] != self.now.attributes[0] {
            git = git.env("SPINNEY_GIT_ATTRIBUTES", self.dir.join("attributes"));
            git = git.arg("--config-env=core.attributesFile=SPINNEY_GIT_ATTRIBUTES");
        }
        if self.then.attributes[1] != self.now.attributes[1] {
            git = git.env("GIT_COMMON_DIR", self.dir.join("shared"));
        }
        git
    }

    /// The names of what has changed about how files are stored.
    pub fn in_storing(&self) -> Vec<&str> {
        let files = ["core.attributesFile", ".git/info/attributes"].into_iter().enumerate();
        let files = files.filter(|(at, _)| self.then.attributes[*at] != self.now.attributes[*at]);
        files.map(|(_, name)| name).chain(self.changed_keys()).collect()
    }

    /// Refuses the files in `scope` that a later ignore rule keeps out of the snapshot, and those of
    /// its `untracked` files that an earlier rule kept private. `git` is on an index without them.
    pub fn check_ignored(
        &self,
        git: impl FnOnce() -> Result<Git>,
        scope: Option<&[PathBuf]>,
        untracked: &BTreeSet<&Path>,
        is_left_out: impl Fn(&&Path) -> bool,
    ) -> Result<()> {
        if self.then.excludes == self.now.excludes || scope.is_some_and(<[_]>::is_empty) {
            return Ok(());
        }
        let list =
            git()?.args(["ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]);
        let list = list.arg("--exclude-from").arg(self.dir.join("ignore"));
        let list = list.arg("--exclude-from").arg(self.dir.join("exclude"));
        let listing = list.arg("--").args(scope.unwrap_or_default()).bytes()?;
        let unignored_then: BTreeSet<_> = paths_in(&listing).collect();
        let is_there = |path: &&&Path| paths::exists(&self.worktree.path.join(path));
        let exposed = untracked.difference(&unignored_then).filter(is_there);
        let exposed: Vec<_> = exposed.map(|path| path.to_string_lossy()).collect();
        ensure!(
            exposed.is_empty(),
            "{} would land, but .git/info/exclude or core.excludesFile ignored it when the \
             session began. Put the rule back, or `git add` it. {ACCEPT_RULES_HINT}",
            text::listed(&exposed)
        );
        // Agents add rules for their own settings as they write them.
        let is_harness = |path: &Path| harness::DEFAULT.iter().any(|root| path.starts_with(root));
        self.refuse_if_ignored(
            unignored_then.into_iter().filter(is_left_out).filter(|it| !is_harness(it)),
        )
    }

    /// A path that no rule ignores was only made after the snapshot looked.
    fn refuse_if_ignored<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> Result<()> {
        // With `./`, a name that starts with a colon is still a name.
        let input = path_list(paths.map(|path| Path::new(".").join(path)));
        if input.is_empty() {
            return Ok(());
        }
        let check = ["--no-literal-pathspecs", "check-ignore", "--no-index", "-vz", "--stdin"];
        let answer = self.worktree.git().args(check).input(input).optional()?;
        let answer = answer.unwrap_or_default();
        let fields: Vec<_> = records(answer.as_bytes()).map(String::from_utf8_lossy).collect();
        let (mut hidden, mut rules) = (Vec::new(), BTreeSet::new());
        for [file, line, rule, path] in fields.as_chunks().0 {
            if !rule.starts_with('!') {
                hidden.push(path.trim_start_matches("./"));
                rules.insert(format!("`{rule}` in {file}:{line}"));
            }
        }
        if hidden.is_empty() {
            return Ok(());
        }
        bail!(
            "gates would see {}, which would not land: it is ignored by {}, unlike when the \
             session began. Nothing is lost: `git add -f` it, add it to .gitignore, or delete it. \
             {ACCEPT_RULES_HINT}",
            text::listed(&hidden),
            text::listed(&Vec::from_iter(rules))
        )
    }
}
