//! What an agent is told.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use crate::config::{Agent, Config};
use crate::git::Git;
use crate::project::Project;
use crate::session::Spec;
use crate::{files, text};

pub use crate::session::GO_ON;

/// Stands in for text that is too long to hand over directly.
pub fn pointer(file: &Path) -> String {
    format!("Read {} and do what it says.", file.display())
}

/// A file of the main checkout, or else of `base`: never a copy that a session can edit.
pub fn developers_file(project: &Project, base: &str, path: &str) -> Result<Option<String>> {
    const LONGEST: u64 = 1 << 20;
    if let Some(content) = files::read_text(&project.main.join(path), LONGEST)? {
        return Ok(Some(content));
    }
    let git = Git::new(&project.git_dir).args(["cat-file", "blob"]);
    let found = git.arg(format!("refs/heads/{base}:{path}")).output()?;
    Ok(found.status.success().then(|| String::from_utf8_lossy(&found.stdout).into_owned()))
}

/// The developer's own instructions for an `engineer` or a `reviewer`.
pub fn role(project: &Project, base: &str, name: &str) -> Result<Option<String>> {
    let role = developers_file(project, base, &format!(".spinney/roles/{name}.md"))?;
    Ok(role.map(|role| role.trim().to_owned()).filter(|role| !role.is_empty()))
}

/// The first prompt of a session whose issue or request is `task`.
pub fn first(
    spec: &Spec,
    task: &str,
    role: Option<&str>,
    config: &Config,
    profile: &Agent,
) -> String {
    // A template that is made for issues would drop a typed request.
    let fits = |template: &&String| spec.issue.is_some() || template.contains("{task}");
    if let Some(template) = config.prompt.as_ref().filter(fits) {
        let issue = spec.issue.as_deref().unwrap_or_default();
        let values = [
            ("issue", issue),
            ("title", &spec.title),
            ("name", spec.name.as_str()),
            ("task", task),
        ];
        return text::fill(template, &values);
    }
    format!("{}\n\n---\n\n{}", task.trim(), contract(spec, role, config, profile))
}

fn contract(spec: &Spec, role: Option<&str>, config: &Config, profile: &Agent) -> String {
    let usual = format!(
        "You are in a git worktree of your own, on the branch {}. Change files only here. You need \
         not commit, and you must not push or merge: the developer reviews and lands what is on disk.\n",
        spec.branch
    );
    let mut rules = role.map_or(usual, |role| format!("{role}\n"));
    let gates: Vec<_> =
        config.gates.iter().filter(|gate| gate.name != crate::config::BUILT_IN_GATE).collect();
    if !gates.is_empty() {
        rules += "\nWhen your turn ends these checks run, and failures come back to you \
                  (`spinney check` runs them now):\n";
        for gate in gates {
            let what = match (&gate.run, &gate.forbid) {
                (Some(command), _) => format!("`{}`", command.trim()),
                (_, Some(pattern)) => format!(
                    "no added line may match `{pattern}`. {}",
                    gate.message.as_deref().unwrap_or_default()
                ),
                _ => "an independent review against the task".into(),
            };
            let _ = writeln!(rules, "- {}: {}", gate.name, what.trim_end());
        }
    }
    if !config.resources.is_empty() {
        let names: Vec<_> = config.resources.keys().map(String::as_str).collect();
        let _ = writeln!(
            rules,
            "\nOther agents share these resources: {}. Run a command that uses one as \
             `spinney lock {} -- COMMAND`.",
            names.join(", "),
            names[0]
        );
    }
    rules += if super::reporting(profile) == crate::session::Reporting::Status {
        "\nWhen you are done, end your turn with a short summary for the developer."
    } else {
        "\nWhen you are done, run `spinney report done \"SUMMARY\"`."
    };
    rules + " If you cannot go on without an answer, run `spinney report blocked \"QUESTION\"`."
}
