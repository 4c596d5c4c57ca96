//! `spinney issues` and `spinney issues new`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{output, refuse_agents};
use crate::config::{self, Config, Untrusted};
use crate::exec::Launcher;
use crate::process::{Env, editor};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Cached, GetIssues, OpenIssue};
use crate::tracker::{self, IssueDraft, Tracker};
use crate::user_env;
use crate::{agent, files, shell, text};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Issues {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have a read-only agent turn a rough request into an issue, which you edit and save
    New(NewIssue),
}

impl Issues {
    pub fn run(self, project: &Project) -> Result<()> {
        if let Some(Command::New(command)) = self.command {
            return command.run(project);
        }
        let request =
            GetIssues { env: user_env::of(project), is_fresh: true, with_bodies: self.json };
        let list = client::ask(project, request)?;
        let row = |issue: &OpenIssue| {
            let holder = issue.holder().unwrap_or_default();
            [issue.id.clone(), issue.title.clone(), issue.labels.join(", "), holder]
        };
        if self.json {
            output::json(&list.issues)?;
        } else if list.issues.is_empty() {
            output::line("No open issues. `spinney issues new TEXT` drafts one.")?;
        } else {
            output::line(&output::table(list.issues.iter().map(row)))?;
        }
        list.notice.iter().for_each(|notice| output::say(notice));
        if let Some(Cached { read_at, because }) = list.cached {
            let time = jiff::tz::TimeZone::system().to_datetime(read_at).strftime("%F %R");
            bail!("this is an old list, from {time}: {}", because.unwrap_or_default());
        }
        let count = text::count(list.problems.len(), "issue");
        ensure!(
            list.problems.is_empty(),
            "{count} could not be read:\n{}",
            list.problems.join("\n")
        );
        Ok(())
    }
}

#[derive(clap::Args)]
struct NewIssue {
    /// What you want, in a few words
    #[arg(value_name = "TEXT", required_unless_present = "from")]
    request: Vec<String>,
    /// Go on with this draft instead of asking an agent
    #[arg(long, value_name = "FILE", conflicts_with_all = ["request", "agent"])]
    from: Option<PathBuf>,
    /// The agent's profile; it needs a `review` command
    #[arg(long)]
    agent: Option<String>,
    /// Save or publish it as it is, without the editor and without asking
    #[arg(short, long)]
    yes: bool,
}

impl NewIssue {
    fn run(self, project: &Project) -> Result<()> {
        refuse_agents("issues new")?;
        ensure!(Untrusted::find(project)?.is_none(), config::NOT_TRUSTED);
        let (config, env) = (config::effective(project)?, user_env::of(project));
        let tracker = tracker::open(project, &config.issues, &env)?;
        let audience = tracker.audience()?;
        let drafts = project.state.join("drafts");
        let file = match &self.from {
            Some(file) => std::path::absolute(file)?,
            None => self.draft(project, &config, env, &drafts)?,
        };
        ensure!(file.is_file(), "there is no file {}", file.display());
        let created = self.edit_and_save(&file, &*tracker, audience).map_err(|error| {
            let path = shell::quoted(&file.to_string_lossy());
            anyhow::anyhow!(
                "{error:#}\nThe draft is kept. To go on: spinney issues new --from {path}"
            )
        })?;
        if file.starts_with(&drafts) {
            // The issue exists, so a draft that stays is no failure.
            let _ = std::fs::remove_file(&file);
        }
        output::line(&created)
    }

    fn draft(
        &self,
        project: &Project,
        config: &Config,
        env: Env,
        drafts: &Path,
    ) -> Result<PathBuf> {
        let request = self.request.join(" ");
        ensure!(!request.trim().is_empty(), "the request is empty; say what the issue is about");
        let agent = self
            .agent
            .clone()
            .map_or_else(|| agent::default_name(config, &env, &project.main), Ok)?;
        files::create_private_dir(drafts)?;
        let spinner = output::spinner();
        spinner.set_message(format!("{agent} reads the project and drafts the issue"));
        let markdown = tracker::write_draft(project, config, &agent, request.trim(), env);
        drop(spinner);
        let markdown = markdown?;
        let file = drafts.join(format!("issue-{}.md", Timestamp::now().as_microsecond()));
        files::write_durable(&file, &markdown)
            .map_err(|error| anyhow::anyhow!("{error:#}. This is the draft:\n\n{markdown}"))?;
        Ok(file)
    }

    /// Returns the words for what was made.
    fn edit_and_save(
        &self,
        file: &Path,
        tracker: &dyn Tracker,
        audience: Option<String>,
    ) -> Result<String> {
        if !self.yes {
            ensure!(
                std::io::stdin().is_terminal(),
                "there is no terminal to edit the issue on; --yes takes it as it is"
            );
            // An interrupt leaves no chance to say it later.
            output::say(&format!("editing {}", file.display()));
            let status = Launcher::new(editor::of_user()?.arg(file)).wait()?;
            ensure!(status.success(), "the editor failed ({status}), so no issue was made");
        }
        let draft = IssueDraft::read(file)?;
        if let Some(audience) = audience.filter(|_| !self.yes) {
            let question = format!("Publish \"{}\" on {audience}?", draft.issue.title);
            output::confirm(&text::one_line(&question), "nothing was published")?;
        }
        let (id, place) = tracker.create(&draft)?;
        Ok(format!("Created {place}. To start it: spinney new {id}"))
    }
}
