//! `spinney locks`: shows the queues and steers them. It does not need the daemon.

use anyhow::{Context, Result, bail};

use super::{output, refuse_agents};
use crate::config::{self, Untrusted};
use crate::lock::status::{LockStatus, LockUser};
use crate::project::Project;
use crate::{lock, text};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Locks {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    steer: Option<Steer>,
}

#[derive(clap::Subcommand)]
enum Steer {
    /// End the command that holds a resource, and all that it started
    End {
        /// The resource's name
        resource: String,
        /// A session, a unique prefix or a listed pid; needed if there are several holders
        who: Option<String>,
    },
    /// Move a session to the front of a resource's queue
    First {
        /// The resource's name
        resource: String,
        /// A session, a unique prefix or a listed pid
        who: String,
    },
}

impl Locks {
    pub fn run(self, project: &Project) -> Result<()> {
        let resources = lock::status(project, &config::effective(project)?)?;
        if let Some(steer) = self.steer {
            steer.run(project, &resources)
        } else if self.json {
            output::json(&resources)
        } else if !resources.is_empty() {
            output::line(&resources.iter().map(describe).collect::<String>())
        } else if Untrusted::find(project)?.is_some() {
            output::line(&format!("No resources. {}.", config::NOT_TRUSTED))
        } else {
            output::line("No resources. Declare one in spinney.toml, as [resources.db].")
        }
    }
}

impl Steer {
    fn run(self, project: &Project, resources: &[LockStatus]) -> Result<()> {
        let find = |name: &str| {
            let known = resources.iter().map(|status| status.resource.as_str());
            let found = resources.iter().find(|status| status.resource == name);
            found.with_context(|| text::unknown("resource", name, known))
        };
        match self {
            Self::End { resource, who } => {
                refuse_agents("locks end")?;
                let holders = &find(&resource)?.holders;
                let named = pick(holders, who.as_deref(), &format!("holds {resource}"))?;
                let [holder] = &named[..] else {
                    bail!(
                        "several commands hold {resource}. Name one by its pid: {}",
                        list(&named)
                    );
                };
                lock::end(project, holder)?;
                output::line(&format!("Ended `{}` of {}.", holder.command, holder.who()))
            }
            Self::First { resource, who } => {
                refuse_agents("locks first")?;
                let waiting = &find(&resource)?.waiting;
                let named = pick(waiting, Some(&who), &format!("waits for {resource}"))?;
                lock::put_first(project, &named)?;
                output::line(&format!("{} is next in line for {resource}.", named[0].who()))
            }
        }
    }
}

/// The commands of the one session or pid that `who` means; without `who`, of the only one.
fn pick(users: &[LockUser], who: Option<&str>, role: &str) -> Result<Vec<LockUser>> {
    let who = who.unwrap_or_default();
    let those = |is_meant: &dyn Fn(&LockUser) -> bool| {
        Some(users.iter().filter(|user| is_meant(user)).cloned().collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    };
    // Sessions come before pids, since a session's name often starts with its issue's number.
    let found = those(&|user| user.who() == who)
        .or_else(|| those(&|user| user.who().starts_with(&format!("{who}-"))))
        .or_else(|| those(&|user| user.pid.to_string() == who))
        .or_else(|| those(&|user| user.who().starts_with(who)));
    match found {
        Some(found) if found.iter().all(|user| user.who() == found[0].who()) => Ok(found),
        Some(found) => bail!("more than one {role}. Name one of: {}", list(&found)),
        None if users.is_empty() => bail!("nobody {role}"),
        None => bail!("no `{who}` {role}. Name one of: {}", list(users)),
    }
}

fn list(users: &[LockUser]) -> String {
    let one = |user: &LockUser| match &user.session {
        Some(session) => format!("{session} (pid {}, `{}`)", user.pid, user.command),
        None => format!("pid {} (`{}`)", user.pid, user.command),
    };
    users.iter().map(one).collect::<Vec<_>>().join(", ")
}

fn describe(status: &LockStatus) -> String {
    let now = jiff::Timestamp::now();
    let mut lines = format!("{}: {}\n", status.resource, status.occupancy());
    let width = status.users().map(|user| user.who().len()).max().unwrap_or(0);
    for (verb, users) in [("holds", &status.holders), ("waits", &status.waiting)] {
        for user in users {
            let time =
                text::duration(now.duration_since(user.since).try_into().unwrap_or_default());
            let remark = if status.is_overdue(user, now) { "  (unusually long)" } else { "" };
            let (who, command) = (user.who(), &user.command);
            lines += &format!("  {verb}  {who:width$}  {time:>7}  {command}{remark}\n");
        }
    }
    lines
}
