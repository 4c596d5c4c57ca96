//! `spinney clean`.

use anyhow::Result;
use indicatif::DecimalBytes;
use jiff::tz::TimeZone;

use super::{output, refuse_agents};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Free, GetKept, Kept, Target};
use crate::text;

#[derive(clap::Args)]
pub struct Clean {
    /// The finished sessions to free. Without any, nothing is freed
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Free everything that would expire
    #[arg(long, conflicts_with = "sessions")]
    all: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Print what is kept as JSON
    #[arg(long, conflicts_with_all = ["sessions", "all", "yes"])]
    json: bool,
}

impl Clean {
    pub fn run(self, project: &Project) -> Result<()> {
        let frees = self.all || !self.sessions.is_empty();
        if frees {
            refuse_agents("clean")?;
        }
        let targets = self.sessions.into_iter().map(Target::Named).collect();
        let mut kept = client::ask(project, GetKept(targets))?;
        if self.json {
            return output::json(&kept);
        }
        if kept.is_empty() {
            return output::line("Nothing is kept.");
        }
        let shown = output::line(&output::table(kept.iter().map(row)));
        if !frees {
            let hint = "`spinney clean SESSION` or `spinney clean --all` frees it now";
            return output::line(&format!("{} in all. {hint}", total(&kept)));
        }
        kept.retain(|it| !self.all || it.kept_because.is_none());
        let count = text::count(kept.len(), "session");
        if !self.yes && !kept.is_empty() {
            shown?;
            let question = format!("Free {count}? `restore` and `undo` will no longer work.");
            output::confirm(&question, "nothing was freed")?;
        }
        kept.iter().try_for_each(|it| client::ask(project, Free(it.id)))?;
        output::line(&format!("Freed {count}, {}.", total(&kept)))
    }
}

fn row(kept: &Kept) -> [String; 4] {
    let until = match (&kept.kept_because, kept.expires) {
        (Some(why), _) => format!("does not expire: {why}"),
        (None, Some(time)) => format!("until {}", TimeZone::system().to_datetime(time).date()),
        (None, None) => "partly freed".into(),
    };
    [kept.name.to_string(), kept.state.to_string(), DecimalBytes(kept.bytes).to_string(), until]
}

fn total(kept: &[Kept]) -> DecimalBytes {
    DecimalBytes(kept.iter().map(|it| it.bytes).sum())
}
