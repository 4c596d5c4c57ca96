//! `spinney inbox` and `answer`, over all repositories that have something under way.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{output, refuse_agents};
use crate::project::{self, Project};
use crate::protocol::client;
use crate::protocol::daemon::{Find, Target};
use crate::protocol::inbox::{AnswerItem, GetInbox};
use crate::session::inbox::{self, Item, Kind, Response};
use crate::{known, text, user_env};

#[derive(clap::Args)]
pub struct Inbox {
    /// Also what is dismissed or snoozed
    #[arg(long)]
    hidden: bool,
    /// Print the items as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    item: &'a Item,
    repository: &'a std::path::Path,
}

impl Inbox {
    pub fn run(self) -> Result<()> {
        let items = items(self.hidden)?;
        if self.json {
            let listed = items.iter().map(|(it, item)| Listed { item, repository: &it.main });
            return output::json(&listed.collect::<Vec<_>>());
        }
        if items.is_empty() {
            return output::line(&match self::items(true)?.len() {
                0 => "Nothing waits for you.".into(),
                count => {
                    format!("{count} dismissed or snoozed; `spinney inbox --hidden` lists them.")
                }
            });
        }
        let here = Project::of_current_dir().ok().map(|project| project.state);
        for (project, item) in &items {
            let Item { id, kind, session, .. } = item;
            let is_elsewhere = here.as_ref() != Some(&project.state);
            let place =
                if is_elsewhere { format!(" in {}", project.name()) } else { String::new() };
            let age = text::ago(item.since);
            output::line(&format!("{id}  {}  {session}{place}, {age}", kind.word()))?;
            // Set off by a bar, so that an agent's text cannot pass for another item.
            item.text.lines().try_for_each(|line| output::line(&format!("  | {line}")))?;
            output::line(&format!("  Answer {}", item.ways_to_answer()))?;
            output::line("")?;
        }
        output::line("`spinney answer ID TEXT` answers one.")
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("response").required(true))]
pub struct Answer {
    /// The item's id, from `spinney inbox`
    id: String,
    /// A choice, its number, or your own words
    #[arg(group = "response")]
    text: Vec<String>,
    /// Hide the item until its session has something new
    #[arg(long, group = "response")]
    dismiss: bool,
    /// Hide the item for a time, such as 30m or 2h
    #[arg(long, group = "response", value_name = "TIME", value_parser = humantime::parse_duration)]
    snooze: Option<Duration>,
}

impl Answer {
    pub fn run(self) -> Result<()> {
        refuse_agents("answer")?;
        let Self { id, text, dismiss, snooze } = self;
        let found = items(true)?.into_iter().find(|(_, item)| item.id == id);
        let gone = || inbox::gone(&id).hint("`spinney inbox` shows what waits now");
        let (project, item) = found.ok_or_else(gone)?;
        let response = match snooze {
            Some(time) => Response::Snooze(time),
            None if dismiss => Response::Dismiss,
            None => item.read(&text.join(" "))?,
        };
        give(&project, item, response)
    }
}

/// Gives `text` to the question that the session's agent has open, behind which a message would wait.
/// False if there is none.
pub fn answer_open_question(project: &Project, target: Target, text: &str) -> Result<bool> {
    let session = client::ask(project, Find(target))?;
    if !session.is_in_dialog() || crate::process::is_run_by_agent() {
        return Ok(false);
    }
    let is_it =
        |it: &Item| it.session_id == session.id && it.kind == Kind::Question && it.is_from_hook;
    let Some(item) = client::ask(project, GetInbox { hidden_too: true })?.into_iter().find(is_it)
    else {
        return Ok(false);
    };
    let response = item.read(text)?;
    give(project, item, response).map(|()| true)
}

fn give(project: &Project, Item { id, headline, .. }: Item, response: Response) -> Result<()> {
    let request = AnswerItem { id, response, wait: true, env: user_env::of(project) };
    output::line(&format!("{}: {headline}", client::ask(project, request)?))
}

/// Only this repository's daemon is started. Another has none while all its sessions are paused.
fn items(hidden_too: bool) -> Result<Vec<(Project, Item)>> {
    let here = project::is_in_repository(".".as_ref()).then(Project::of_current_dir).transpose()?;
    let mut others = known::list(&project::home()?).projects;
    others.retain(|other| here.as_ref().is_none_or(|here| here.state != other.state));
    let mut all = Vec::new();
    let mut add =
        |it: &Project, items: Vec<_>| all.extend(items.into_iter().map(|i| (it.clone(), i)));
    if let Some(here) = &here {
        add(here, client::ask(here, GetInbox { hidden_too })?);
    }
    for other in &others {
        match client::ask_if_running(other, GetInbox { hidden_too }) {
            Ok(items) => add(other, items.unwrap_or_default()),
            Err(error) => output::say(&format!("skipped {}: {error:#}", other.name())),
        }
    }
    all.sort_by_key(|(_, item): &(Project, Item)| item.rank());
    Ok(all)
}
