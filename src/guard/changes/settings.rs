//! Copies of the config files and hooks, and how today's differ from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Change, Subject, dir};
use crate::files;
use crate::git::Git;
use crate::guard::global_files;
use crate::guard::hook_files::{self, Hook};
use crate::process::Env;
use crate::project::Project;

/// The keys that git writes in the course of ordinary work, which are not reported.
const ROUTINE: [&str; 5] =
    ["branch.", "submodule.", "lfs.", "extensions.worktreeconfig", "core.repositoryformatversion"];

#[derive(Default, Serialize, Deserialize)]
pub struct Copies {
    /// The repository's config, and then the global ones.
    configs: Vec<PathBuf>,
    /// The folder that holds the worktrees.
    root: PathBuf,
}

/// A hook, or one key of a config file.
pub struct Setting {
    file: PathBuf,
    copy: PathBuf,
    key: Option<String>,
}

impl Copies {
    pub fn take(project: &Project, env: &Env, root: PathBuf) -> Result<Self> {
        let mut configs = vec![project.git_dir.join("config")];
        configs.extend(global_files(|name| env.get(name).map(Into::into)));
        for (file, copy) in with_copies(&configs, project) {
            let content = fs::read(file).unwrap_or_default();
            if fs::read(&copy).unwrap_or_default() != content {
                files::write_durable(&copy, content)?;
            }
        }
        for hook in hooks(project).filter(|it| Hook::read(&it.file) != Hook::read(&it.copy)) {
            hook.accept()?;
        }
        Ok(Self { configs, root })
    }

    pub fn changes(&self, project: &Project) -> Result<Vec<Change>> {
        let mut all = Vec::new();
        for (file, copy) in with_copies(&self.configs, project) {
            if fs::read(file).unwrap_or_default() == fs::read(&copy).unwrap_or_default() {
                continue;
            }
            let (then, now) = (entries(&copy)?, entries(file)?);
            let keys: BTreeSet<_> = then.keys().chain(now.keys()).collect();
            let is_routine = |key: &str| ROUTINE.iter().any(|it| key.starts_with(it));
            for key in
                keys.into_iter().filter(|it| then.get(*it) != now.get(*it) && !is_routine(it))
            {
                let setting =
                    Setting { file: file.clone(), copy: copy.clone(), key: Some(key.clone()) };
                let values = [&then, &now].map(|it| it.get(key).map(|values| values.join(", ")));
                all.push(self.of_key(key, values, setting, project));
            }
        }
        if !self.configs.is_empty() {
            all.extend(hooks(project).filter_map(|hook| self.of_hook(hook, project)));
        }
        Ok(all)
    }

    fn of_key(
        &self,
        key: &str,
        [then, now]: [Option<String>; 2],
        setting: Setting,
        project: &Project,
    ) -> Change {
        let is_on = |value: &Option<String>| {
            value.as_ref().is_some_and(|it| git2::Config::parse_bool(it).unwrap_or(false))
        };
        let is_dangerous = match key.split_once('.').unwrap_or_default() {
            // Setting an identity for the first time is not suspicious, since a landing without one
            // asks the developer to do so.
            ("user" | "author" | "committer", "name" | "email") => self.had_identity(project),
            ("commit", "gpgsign") => is_on(&then) && !is_on(&now),
            ("core", "bare") => is_on(&now),
            ("core", "hookspath") => {
                now.as_ref().is_some_and(|it| it.is_empty() || it == "/dev/null")
            }
            _ => false,
        };
        // `safe.directory` is exempt, since git and agents list trusted worktrees there.
        let is_attributed = key != "safe.directory"
            && now.as_ref().is_some_and(|it| self.names_a_worktree(it, project));
        let holds_landings = is_dangerous || is_attributed;
        // Only some values are shown, since the others may be secrets.
        let what = match (now, then) {
            (Some(now), _) if holds_landings => format!("was set to `{now}`"),
            (now, then) => verb(then.is_some(), now.is_some()).into(),
        };
        let text = format!("{key} {what} in {}", setting.file.display());
        Change { name: key.into(), text, holds_landings, subject: Subject::Setting(setting) }
    }

    fn had_identity(&self, project: &Project) -> bool {
        let may_have = |key: &String| key == "user.email" || key.starts_with("include");
        with_copies(&self.configs, project)
            .any(|(_, copy)| entries(&copy).is_ok_and(|it| it.keys().any(may_have)))
    }

    fn of_hook(&self, setting: Setting, project: &Project) -> Option<Change> {
        let (then, now) = (Hook::read(&setting.copy), Hook::read(&setting.file));
        let name = format!("hooks/{}", setting.file.file_name()?.display());
        let holds_landings =
            now.as_ref().is_some_and(|it| self.names_a_worktree(&it.text(), project));
        let why = if holds_landings { ", and needs a session's worktree" } else { "" };
        let text = format!("{name} {}{why}", verb(then.is_some(), now.is_some()));
        (then != now).then_some(Change {
            name,
            text,
            holds_landings,
            subject: Subject::Setting(setting),
        })
    }

    fn names_a_worktree(&self, text: &str, project: &Project) -> bool {
        // The developer's own paths may be under a root that holds the main checkout.
        !project.main.starts_with(&self.root) && text.contains(&format!("{}/", self.root.display()))
    }
}

fn verb(was_there: bool, is_there: bool) -> &'static str {
    match (was_there, is_there) {
        (false, _) => "was added",
        (_, false) => "was removed",
        _ => "was changed",
    }
}

fn with_copies<'a>(
    configs: &'a [PathBuf],
    project: &'a Project,
) -> impl Iterator<Item = (&'a PathBuf, PathBuf)> {
    configs.iter().enumerate().map(|(at, file)| (file, dir(project).join(format!("config-{at}"))))
}

/// The hooks that exist now, and those that existed when the copies were made.
fn hooks(project: &Project) -> impl Iterator<Item = Setting> {
    let (real, copies) = (project.git_dir.join("hooks"), dir(project).join("hooks"));
    let names = &hook_files::names(&real) | &hook_files::names(&copies);
    names.into_iter().map(move |it| Setting {
        file: real.join(&it),
        copy: copies.join(it),
        key: None,
    })
}

/// `git config` on `file`, run outside any repository, since a change may have broken this one.
fn config(file: &Path) -> Git {
    Git::new("/".as_ref()).args(["config", "--file"]).arg(file)
}

fn entries(file: &Path) -> Result<BTreeMap<String, Vec<String>>> {
    let listing =
        if file.is_file() { config(file).args(["-z", "--list"]).text()? } else { "".into() };
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for entry in listing.split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        all.entry(key.to_owned()).or_default().push(value.to_owned());
    }
    Ok(all)
}

impl Setting {
    pub fn accept(&self) -> Result<()> {
        self.transfer(&self.file, &self.copy)
    }

    /// Restores the setting. The overwritten file is kept in `replaced`, in case the change was the
    /// developer's after all.
    pub fn put_back(&self, project: &Project) -> Result<()> {
        if let (Ok(content), Some(name)) = (fs::read(&self.file), self.file.file_name()) {
            let name = format!("{}-{}", name.display(), crate::text::fingerprint(&content));
            files::write_durable(&dir(project).join("replaced").join(name), content)?;
        }
        self.transfer(&self.copy, &self.file)
    }

    fn transfer(&self, from: &Path, to: &Path) -> Result<()> {
        let Some(key) = &self.key else { return hook_files::copy(from, to) };
        let values = entries(from)?.remove(key).unwrap_or_default();
        let Some((first, rest)) = values.split_first() else {
            return config(to).args(["--unset-all", key]).run();
        };
        config(to).args(["--replace-all", key, first]).run()?;
        rest.iter().try_for_each(|value| config(to).args(["--add", key, value]).run())
    }
}
