//! The files that an agent's tool writes, and the refusal of an edit in the main checkout.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::process::vars;
use crate::worktree::record::own_git_dir;
use crate::{shell, text};

/// The lines of Codex's patches that name a file.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// One call of a tool.
pub struct ToolCall<'a> {
    pub name: &'a str,
    pub input: &'a Value,
    /// Where a relative path starts.
    pub dir: &'a Path,
}

impl ToolCall<'_> {
    /// The reason to give the model for refusing the call, if it would edit the main checkout.
    pub fn refusal(&self) -> Option<String> {
        let (main, worktree) = (folder(vars::MAIN)?, folder(vars::WORKTREE)?);
        let (path, inside) = self.edited().into_iter().find_map(|named| {
            let path = real(&self.dir.join(named));
            let inside = path.strip_prefix(&main).ok()?.to_owned();
            let is_own = path.starts_with(&worktree)
                || own_git_dir(&worktree).is_some_and(|dir| path.starts_with(real(&dir)));
            // The worktree's file of that name is the same one if it is linked, as the harness is.
            let is_shared = real(&worktree.join(&inside)) == path;
            (!is_own && !is_shared).then_some((path, inside))
        })?;
        let instead = match inside.starts_with(".git") {
            true => String::new(),
            false => format!(" Edit {} instead.", worktree.join(inside).display()),
        };
        Some(format!(
            "Nothing was edited: {} is in the developer's checkout. Change files only in your \
             worktree, {}.{instead}",
            path.display(),
            worktree.display()
        ))
    }

    /// The real paths outside the worktree that the call has written, as far as its input shows.
    pub fn written_outside(&self) -> Vec<PathBuf> {
        let Some(worktree) = folder(vars::WORKTREE) else { return Vec::new() };
        let mut named = self.edited();
        named.extend(self.script().map(written_by).unwrap_or_default());
        let paths = named.into_iter().map(|path| self.dir.join(path));
        let is_shared = |named: &Path, real: &Path| {
            let is_in_main = folder(vars::MAIN).is_some_and(|main| real.starts_with(main));
            !real.starts_with(&worktree) && (is_in_main || named.starts_with(self.dir))
        };
        paths.filter_map(|named| Some(real(&named)).filter(|it| is_shared(&named, it))).collect()
    }

    /// The call in a few words.
    pub fn headline(&self) -> String {
        let relative = |path: &String| self.relative(path).to_owned();
        text::title(&match &self.edited().iter().map(relative).collect::<Vec<_>>()[..] {
            [] => self.input["command"].as_str().unwrap_or(self.name).into(),
            paths => format!("editing {}", text::listed(paths)),
        })
    }

    /// `path` from the agent's folder, if it lies in there.
    pub fn relative<'p>(&self, path: &'p str) -> &'p str {
        Path::new(path).strip_prefix(self.dir).ok().and_then(Path::to_str).unwrap_or(path)
    }

    fn script(&self) -> Option<&str> {
        self.input["command"].as_str().filter(|_| self.name == "Bash")
    }

    /// The paths that the call names, if it is to an editing tool.
    fn edited(&self) -> Vec<String> {
        let field = |name: &str| self.input[name].as_str();
        let applies_patch = |script: &&str| {
            let is_tool =
                |call: &shell::Call| call.words.first().is_some_and(|it| it == "apply_patch");
            script.contains("*** Begin Patch") && shell::calls(script).iter().any(is_tool)
        };
        let paths = match self.name {
            "Edit" | "MultiEdit" | "Write" => Vec::from_iter(field("file_path")),
            "NotebookEdit" => Vec::from_iter(field("notebook_path")),
            "apply_patch" => patched(field("command")),
            // Codex also accepts `apply_patch` as a shell command.
            _ => patched(self.script().filter(applies_patch)),
        };
        paths.into_iter().map(String::from).collect()
    }
}

fn patched(patch: Option<&str>) -> Vec<&str> {
    let lines = patch.unwrap_or_default().lines();
    let named = lines.filter_map(|line| PATCH_HEADERS.iter().find_map(|it| line.strip_prefix(it)));
    named.map(str::trim).collect()
}

/// The files that a script redirects to, or gives to a program that changes them.
fn written_by(script: &str) -> Vec<String> {
    let ends_word = |c: char| c.is_whitespace() || ";|&()<".contains(c);
    let targets =
        script.split('>').skip(1).filter_map(|rest| rest.trim_start().split(ends_word).next());
    let mut paths: Vec<_> = targets.map(|word| word.trim_matches(['"', '\'']).to_owned()).collect();
    for call in shell::calls(script) {
        let Some((program, arguments)) = call.words.split_first() else { continue };
        match shell::file_name(program) {
            "rm" | "mv" | "tee" | "truncate" => paths.extend_from_slice(arguments),
            "cp" => paths.extend(arguments.last().cloned()),
            _ => {}
        }
    }
    paths.retain(|path| !path.is_empty());
    paths
}

fn folder(variable: &str) -> Option<PathBuf> {
    Some(real(Path::new(&std::env::var_os(variable)?)))
}

/// `path` without links, `.` and `..`, whether or not all of it exists.
fn real(path: &Path) -> PathBuf {
    let resolved =
        |above: &Path| Some((above.canonicalize().ok()?, path.strip_prefix(above).ok()?));
    let Some((mut real, rest)) = path.ancestors().find_map(resolved) else { return path.into() };
    for part in rest.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
    }
    real
}
