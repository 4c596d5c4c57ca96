//! Decides what becomes of a git command in a session: it runs, runs on the session's own settings
//! or stash, or is refused. A command that only reads costs no other process.

mod effect;
mod hooks;
mod line;
mod own;
mod real;
mod settings;
mod stash;

use std::ffi::OsString;
use std::process::{Command, ExitStatus};

use anyhow::{Result, bail, ensure};

use self::effect::Effect;
use self::line::Line;
use self::own::SessionGit;
use self::real::{Place, RealGit};
use self::stash::Stash;
use crate::process::{self, vars};
use crate::project::Project;
use crate::shell;

pub use settings::own_identity;

/// How many aliases are expanded in a row. Git itself reports aliases that form a cycle.
const DEEPEST_ALIAS: usize = 16;

pub enum Answer {
    Run(Command),
    /// The shim has run the command itself, with this status.
    Ended(ExitStatus),
    Print(String),
}

/// Whether this git command is guarded. Those of the developer's shell are not, nor the daemon's if
/// a wrapper leads them here.
pub fn applies() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    process::is_run_by_agent() || !(is_set(vars::UNGUARDED) || is_set(vars::GIT_OWNER))
}

/// Decides what to do with a git command. `program` is the real git, without arguments. An error is
/// a refusal.
pub fn answer(program: &Command, words: &[OsString], project: &Project) -> Result<Answer> {
    let own = SessionGit::find();
    let variables = own.as_ref().map(settings::variables).unwrap_or_default();
    let mut git = RealGit { program, variables, line: Line::of(words) };
    let own = own.as_ref();
    let effect = expand_aliases(&mut git, own, project)?;
    match (git.line.name(), git.line.action()) {
        ("config", _) => return settings::config(&git, own, project).map(Answer::Run),
        ("lfs", "install") => return settings::install_lfs(&git, own, project).map(Answer::Run),
        _ => {}
    }
    let is_stash = git.line.name() == "stash";
    let asks_for_hooks = hooks::are_asked_for(&git.line);
    let needs_own = is_stash || asks_for_hooks || git.line.words.iter().any(stash::is_entry);
    if matches!(effect, Effect::Reads) && !needs_own {
        return Ok(Answer::Run(git.as_given()));
    }
    let Some(own) = permit(&git, &effect, own, project)? else {
        return Ok(Answer::Run(git.as_given()));
    };
    // `rebase.updateRefs` would move every branch that points at a rebased commit, other people's
    // too.
    git.line.globals.extend(["-c", "rebase.updateRefs=false"].map(Into::into));
    let stash = Stash::of(&git, own, project);
    if is_stash {
        return stash.run();
    }
    let mut command = git.with(stash.translated());
    // Where that folder cannot be made, the hooks cannot be written either.
    if asks_for_hooks && let Ok(dir) = hooks::substitute_git_dir(own, project) {
        command.env("GIT_COMMON_DIR", dir);
    }
    Ok(Answer::Run(command))
}

enum Where<'a> {
    Own(&'a SessionGit, Place),
    /// The main checkout, another session's worktree, or one of their submodules.
    Elsewhere,
    /// Another repository, one of the session's submodules, or none.
    Unrelated,
}

impl<'a> Where<'a> {
    fn of(git: &RealGit, own: Option<&'a SessionGit>, project: &Project) -> Result<Self> {
        let Some(place) = git.place()? else { return Ok(Self::Unrelated) };
        Ok(match own.filter(|it| it.has(&place, project)) {
            Some(own) if place.shared_dir == project.git_dir => Self::Own(own, place),
            None if place.shared_dir.starts_with(&project.git_dir) => Self::Elsewhere,
            _ => Self::Unrelated,
        })
    }
}

fn elsewhere(own: Option<&SessionGit>) -> String {
    let worktree = own.map_or("your worktree".into(), |it| it.worktree.display().to_string());
    format!(
        "git was not run: that checkout is not this session's, so it can only be read. Work in \
         {worktree}. The developer lands your changes when your turn ends"
    )
}

/// Refuses what would reach beyond the session. Returns `own` if the command runs there.
fn permit<'a>(
    git: &RealGit,
    effect: &Effect,
    own: Option<&'a SessionGit>,
    project: &Project,
) -> Result<Option<&'a SessionGit>> {
    ensure!(
        !pushes_into(git, project)?,
        "git was not run: this push would move a branch of the developer's repository. The \
         developer lands your changes when your turn ends"
    );
    match (Where::of(git, own, project)?, effect) {
        (Where::Unrelated, _) | (Where::Elsewhere, Effect::Reads) => Ok(None),
        (Where::Elsewhere, _) => bail!(elsewhere(own)),
        (Where::Own(own, _), Effect::Reads) => Ok(Some(own)),
        (Where::Own(own, place), Effect::Changes(claims)) => {
            own.require(claims, &place, git).map(|()| Some(own))
        }
        (Where::Own(..), Effect::Shared(advice)) => bail!(
            "git was not run: this `git {}` would change what the developer and all sessions \
             share. {advice}",
            git.line.name()
        ),
    }
}

/// Whether the command pushes into this repository, as `git push . HEAD:main` or a push from a
/// clone of it does.
fn pushes_into(git: &RealGit, project: &Project) -> Result<bool> {
    if !matches!(git.line.name(), "push" | "send-pack") {
        return Ok(false);
    }
    let options = git.line.options("repo= push-option/o= receive-pack= exec=");
    let remote = options.operand(0).or(options.value("repo"));
    let url = git.ask(["ls-remote", "--get-url"].into_iter().chain(remote))?.unwrap_or_default();
    let start = git.place()?.and_then(|it| it.top).unwrap_or_else(|| git.folder());
    let target = git2::Repository::open(start.join(url.trim_start_matches("file://")));
    let shared = target.ok().and_then(|it| it.commondir().canonicalize().ok());
    Ok(!url.is_empty() && shared.as_ref() == Some(&project.git_dir))
}

/// Puts what an alias stands for in its place, and says what the command would change.
fn expand_aliases(
    git: &mut RealGit,
    own: Option<&SessionGit>,
    project: &Project,
) -> Result<Effect> {
    for _ in 0..DEEPEST_ALIAS {
        if let Some(effect) = effect::of(&git.line) {
            return Ok(effect);
        }
        let alias = git.ask(["config", "--get", &format!("alias.{}", git.line.name())])?;
        if let Some(script) = alias.as_ref().and_then(|it| it.strip_prefix('!')) {
            permit_script(script, git, own, project)?;
            break;
        }
        let Some(words) = alias.as_deref().and_then(shlex::split) else { break };
        git.line = git.line.expanded(words);
    }
    // With autocorrect, git would run its guess at a mistyped command without the shim checking it.
    git.line.globals.extend(["-c", "help.autocorrect=0"].map(Into::into));
    Ok(Effect::Changes(Vec::new()))
}

/// Checks the git commands in a shell alias beforehand. Git puts its own folder first on the
/// alias's `PATH`, so they bypass the shim.
fn permit_script(
    script: &str,
    git: &RealGit,
    own: Option<&SessionGit>,
    project: &Project,
) -> Result<()> {
    let arguments = git.line.words[1..].iter().map(|it| shell::quoted(&it.to_string_lossy()));
    let script = arguments.fold(script.to_owned(), |all, word| all + " " + &word);
    for call in shell::calls(&script) {
        let Some((_, words)) = call.words.split_first().filter(|(it, _)| *it == "git") else {
            continue;
        };
        let words = git.line.globals.iter().cloned().chain(words.iter().map(Into::into));
        let line = Line::of(&Vec::from_iter(words));
        let inner = RealGit { program: git.program, variables: git.variables.clone(), line };
        let effect = match effect::of(&inner.line) {
            Some(Effect::Changes(_))
                if inner.line.name() == "stash" || settings::writes(&inner.line) =>
            {
                Effect::Shared("Run the commands of the alias yourself")
            }
            effect => effect.unwrap_or(Effect::Changes(Vec::new())),
        };
        permit(&inner, &effect, own, project)?;
    }
    Ok(())
}
