//! Gives a session config files of its own. Only the shim tells git of them, so they count neither
//! for the developer nor for the commits that land.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::line::{Line, Options, is_among};
use super::own::{SessionGit, resolved};
use super::real::RealGit;
use super::{Where, elsewhere};
use crate::files;
use crate::git::Git;
use crate::guard::global_files;
use crate::process::{variable, vars};
use crate::project::Project;
use crate::worktree::Worktree;

const LOCAL: &str = "spinney-config";
/// The name of the session's global config file, which includes the developer's global files.
const GLOBAL: &str = "spinney-global-config";

const OPTIONS: &str = "global system local worktree file/f= blob= type/t= default= comment= \
    value= url= all add replace-all unset unset-all rename-section remove-section edit/e get \
    get-all get-regexp get-urlmatch get-color get-colorbool list/l";
const SCOPES: &str = "global system local worktree file";
const WRITES: &str = "set add replace-all unset unset-all rename-section remove-section edit";
const READS: &str = "get get-all get-regexp get-urlmatch get-color get-colorbool list";

/// The developer's global config files. Empty for a test suite that has given git another home.
fn developers_files() -> Vec<PathBuf> {
    let mut files = global_files(|name| std::env::var_os(name).map(Into::into));
    let known = std::env::var_os(vars::GIT_GLOBAL).map(PathBuf::from);
    if known.is_some() && known.as_ref() != files.last() {
        files.clear();
    }
    files
}

/// The variables that make git read the session's files.
pub fn variables(own: &SessionGit) -> Vec<(String, OsString)> {
    let (local, global) = (own.git_dir.join(LOCAL), own.git_dir.join(GLOBAL));
    let mut all = Vec::new();
    if global.exists() && !developers_files().is_empty() {
        all.push(("GIT_CONFIG_GLOBAL".into(), global.into()));
    }
    let mut count: usize = variable("GIT_CONFIG_COUNT").and_then(|it| it.parse().ok()).unwrap_or(0);
    for dir in if local.exists() { own.git_dirs() } else { Vec::new() } {
        let key = format!("includeIf.gitdir:{}.path", escaped(&dir, r"\*?["));
        all.push((format!("GIT_CONFIG_KEY_{count}"), key.into()));
        all.push((format!("GIT_CONFIG_VALUE_{count}"), local.clone().into()));
        count += 1;
        all.push(("GIT_CONFIG_COUNT".into(), count.to_string().into()));
    }
    all
}

fn escaped(path: &Path, special: &str) -> String {
    let escape = |c| special.contains(c).then_some('\\').into_iter().chain([c]);
    path.to_string_lossy().chars().flat_map(escape).collect()
}

fn own_global(own: Option<&SessionGit>) -> Result<PathBuf> {
    let own = own.context("the global git config is the developer's. Use `git -c NAME=VALUE`")?;
    let file = own.git_dir.join(GLOBAL);
    if !file.exists() {
        let include = |it: &PathBuf| format!("[include]\n\tpath = \"{}\"\n", escaped(it, "\\\""));
        files::write_atomic(&file, String::from_iter(developers_files().iter().map(include)))?;
    }
    Ok(file)
}

/// The words of `git config`.
struct Request<'a> {
    /// Git 2.46 has `set` and `get` as words of their own.
    action: Option<&'a str>,
    /// Where the options start.
    first: usize,
    options: Options,
}

impl<'a> Request<'a> {
    fn of(line: &'a Line) -> Self {
        let action = Some(line.action()).filter(|it| is_among(it, WRITES) || is_among(it, READS));
        let first = 1 + usize::from(action.is_some());
        Self { action, first, options: line.leading_options(first, OPTIONS) }
    }

    fn is(&self, kinds: &str) -> bool {
        self.action.is_some_and(|it| is_among(it, kinds)) || self.options.has(kinds)
    }
}

pub fn writes(line: &Line) -> bool {
    let request = Request::of(line);
    line.name() == "config"
        && (request.is(WRITES) || (!request.is(READS) && request.options.operands.len() > 1))
}

/// `git config`, with the session's files in place of the developer's.
pub fn config(git: &RealGit, own: Option<&SessionGit>, project: &Project) -> Result<Command> {
    let (line, request) = (&git.line, Request::of(&git.line));
    let (first, options) = (request.first, &request.options);
    let on = |file: &Path| {
        let mut words = options.without(SCOPES, line);
        words.splice(first..first, ["--file".into(), file.into()]);
        words
    };
    let words = match (scope(options, git, project), writes(line)) {
        (Scope::System, true) => {
            bail!("the system's git config is not yours. Leave out `--system`")
        }
        (Scope::Global, true) => on(&own_global(own)?),
        (Scope::Global, false) if options.has("global") => {
            let mut words = line.words.clone();
            words.insert(first, "--includes".into());
            words
        }
        (Scope::Repository, true) => match (Where::of(git, own, project)?, options.has("file")) {
            (Where::Own(own, _), _) => {
                let words = on(&own.git_dir.join(LOCAL));
                if request.is("unset unset-all rename-section remove-section") {
                    require_own(git, own, options.operand(0).unwrap_or_default())?;
                }
                words
            }
            (Where::Unrelated, false) => line.words.clone(),
            _ => bail!(elsewhere(own)),
        },
        (Scope::Repository, false) if options.has(SCOPES) && !request.is("list") => {
            let file = own.map(|it| it.git_dir.join(LOCAL)).filter(|it| it.exists());
            match file.map(|it| on(&it)) {
                Some(words)
                    if matches!(Where::of(git, own, project)?, Where::Own(..))
                        && git.ask(&words)?.is_some() =>
                {
                    words
                }
                _ => line.words.clone(),
            }
        }
        _ => line.words.clone(),
    };
    Ok(git.with(words))
}

/// Refuses to remove a setting that only the developer's file has, for which git would fail without
/// a message.
fn require_own(git: &RealGit, own: &SessionGit, key: &str) -> Result<()> {
    let file = own.git_dir.join(LOCAL);
    let has = |file: &[&str]| {
        anyhow::Ok(git.ask([&["config"], file, &["--get", key]].concat())?.is_some())
    };
    ensure!(
        has(&["--file", &file.to_string_lossy()])? || !has(&["--local"])?,
        "{key} is the developer's setting. Give it another value, which counts only in this worktree"
    );
    Ok(())
}

enum Scope {
    System,
    Global,
    Repository,
    Other,
}

fn scope(options: &Options, git: &RealGit, project: &Project) -> Scope {
    let named = options.value("file").map(|it| resolved(&git.folder().join(it)));
    let known = std::env::var_os(vars::GIT_GLOBAL).map(PathBuf::from);
    let mut globals = developers_files().into_iter().chain(known);
    match named {
        Some(file) if file == project.git_dir.join("config") => Scope::Repository,
        Some(file) if globals.any(|it| resolved(&it) == file) => Scope::Global,
        Some(_) => Scope::Other,
        None if options.has("system") && variable("GIT_CONFIG_SYSTEM").is_none() => Scope::System,
        None if options.has("global") && !developers_files().is_empty() => Scope::Global,
        None if options.has("global system blob") => Scope::Other,
        None => Scope::Repository,
    }
}

/// `git lfs install`, which is common in `setup`. Its own git does not go through the shim.
pub fn install_lfs(git: &RealGit, own: Option<&SessionGit>, project: &Project) -> Result<Command> {
    let mut command = git.as_given();
    if !matches!(Where::of(git, own, project)?, Where::Unrelated) {
        let scopes = "local/l worktree/w system";
        command = git.with(git.line.options(scopes).without("local worktree system", &git.line));
        command.arg("--skip-repo");
    }
    if !developers_files().is_empty() {
        command.env("GIT_CONFIG_GLOBAL", own_global(own)?);
    }
    Ok(command)
}

/// The names and emails that the session has set for itself, as `Name <` and `<email>`.
pub fn own_identity(worktree: &Worktree) -> Result<Vec<String>> {
    let Ok(dir) = worktree.admin_dir() else { return Ok(Vec::new()) };
    let mut parts = Vec::new();
    for file in [LOCAL, GLOBAL].map(|name| dir.join(name)).iter().filter(|it| it.exists()) {
        let query = Git::new(&dir).args(["config", "--file"]).arg(file);
        let listing = query.args(["--get-regexp", r"^(user|author)\.(name|email)$"]).optional()?;
        let entries = listing.iter().flat_map(|it| it.lines()).filter_map(|it| it.split_once(' '));
        parts.extend(entries.map(|(key, value)| match key.ends_with("name") {
            true => format!("{value} <"),
            false => format!("<{value}>"),
        }));
    }
    Ok(parts)
}
