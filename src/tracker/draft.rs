//! A new issue: written by a read-only agent from a rough request, then edited by the user.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Issue, local};
use crate::config::Config;
use crate::gate::{Question, last_object, strict_object};
use crate::git;
use crate::process::{Cancel, Env};
use crate::project::Project;
use crate::script::{self, Ending};
use crate::session::changes::Snapshot;
use crate::text;
use crate::worktree::Worktree;

const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const COMPLAINT_LINES: usize = 10;

const INSTRUCTIONS: &str = "\
Turn the developer's request below into one issue for this project's tracker. The project's files \
are in the current folder: read what you need to learn how it behaves today and what it calls \
things. Change nothing.

Say what is wrong or missing, for whom, and what they should get instead. Give no technical advice: \
no files, functions, libraries, designs or steps, unless the request itself demands one. Add no \
wish that the request does not have. Where it leaves a decision open, put that as a question at the \
end of the description. Write in the language of the request.

End with one JSON object, and nothing after it. It has these keys:
- `title`: one line of at most 70 characters.
- `description`: a few short paragraphs of Markdown, without headings.
- `criteria`: a list of acceptance criteria. Each is one sentence on something that a user can \
observe, and is plainly met or not.

The request:";

/// An issue's file, and what it says.
pub struct IssueDraft {
    pub markdown: String,
    pub issue: Issue,
}

impl IssueDraft {
    pub fn read(path: &Path) -> Result<Self> {
        let markdown = local::read_file(path)?;
        Ok(Self { issue: local::parse("", &markdown)?, markdown })
    }

    /// For a tracker that keeps the title apart.
    pub fn body_without_title(&self) -> &str {
        let body = &self.issue.body;
        let (first, rest) = body.split_once('\n').unwrap_or((body, ""));
        let is_title = first.starts_with("# ") && !self.issue.title.ends_with(text::TITLE_CUT);
        if is_title { rest.trim() } else { body }
    }
}

#[derive(Deserialize)]
struct Answer {
    title: String,
    description: String,
    criteria: Vec<String>,
}

/// Has `agent` read a copy of the base and write the issue for `request`, as Markdown.
pub fn write(
    project: &Project,
    config: &Config,
    agent: &str,
    request: &str,
    env: Env,
) -> Result<String> {
    let base = config.base.clone().map_or_else(|| project.default_branch(), Ok)?;
    let tip = git::branch_tip(&project.git_dir, &base)?
        .with_context(|| format!("there is no branch {base}"))?;
    let checkout = Worktree { branch: base.clone(), base, ..Worktree::of_main(project, env) };
    let tree = checkout.repo().tree_of(&tip)?;
    let prompt = format!("{INSTRUCTIONS}\n\n{request}\n");
    let dir = crate::files::private_temp_dir("spinney-draft")?;
    let words = json!({"type": "string"});
    let question = Question {
        config,
        agent,
        worktree: &checkout,
        snapshot: &Snapshot { base_tree: tree.clone(), tree, from: tip },
        dir: dir.path(),
        prompt: &prompt,
        schema: strict_object(json!({
            "title": words, "description": words, "criteria": {"type": "array", "items": words},
        })),
    };
    let (mut script, _export) = question.prepare()?;
    script.timeout = Some(TIMEOUT);
    let why = match script::run(project, config, &script, &Cancel::default(), drop)? {
        Ending::Code(0) => match question.output().and_then(|output| render(&output, &prompt)) {
            Ok(markdown) => return Ok(markdown),
            Err(error) => format!("gave no issue: {}", text::title(&error.to_string())),
        },
        ending => ending.to_string(),
    };
    bail!(
        "{}",
        format!("the agent `{agent}` {why}\n{}", script::tail(&script.log, COMPLAINT_LINES))
            .trim_end()
    )
}

fn render(output: &str, prompt: &str) -> Result<String> {
    let Answer { title, description, criteria } =
        serde_json::from_value(last_object(output, prompt)?)?;
    let (title, description) = (text::one_line(&title), text::printable(description.trim()));
    let criteria = criteria.iter().map(|it| text::one_line(it)).filter(|it| !it.is_empty());
    let criteria: String = criteria.map(|it| format!("- {it}\n")).collect();
    ensure!(!title.is_empty(), "the title is empty");
    ensure!(!criteria.is_empty(), "it has no acceptance criteria");
    Ok(format!("# {title}\n\n{description}\n\n## Acceptance criteria\n\n{criteria}"))
}
