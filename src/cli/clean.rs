//! `spinney clean`.

use anyhow::Result;
use indicatif::DecimalBytes;
use jiff::tz::TimeZone;

use super::{output, refuse_agents};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Cache, Free, FreeCaches, GetCaches, GetKept, Kept, Target};
use crate::text;

#[derive(clap::Args)]
pub struct Clean {
    /// The finished sessions to free. Without any, nothing is freed
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Free everything that would expire, the dependency store and the pool included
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
        let caches = if self.all || !frees { client::ask(project, GetCaches)? } else { Vec::new() };
        if kept.is_empty() && caches.is_empty() {
            return output::line("Nothing is kept.");
        }
        let shown =
            output::line(&output::table(kept.iter().map(row).chain(caches.iter().map(cache_row))));
        if !frees {
            let hint = "`spinney clean SESSION` or `spinney clean --all` frees it now";
            return output::line(&format!("{} in all. {hint}", total(&kept, &caches)));
        }
        kept.retain(|it| !self.all || it.kept_because.is_none());
        let count = text::count(kept.len(), "session");
        if !self.yes && !kept.is_empty() {
            shown?;
            let question = format!("Free {count}? `restore` and `undo` will no longer work.");
            output::confirm(&question, "nothing was freed")?;
        }
        kept.iter().try_for_each(|it| client::ask(project, Free(it.id)))?;
        if !caches.is_empty() {
            client::ask(project, FreeCaches)?;
        }
        let and_caches =
            if caches.is_empty() { "" } else { " and the caches that were not in use" };
        output::line(&format!("Freed {count}{and_caches}, {}.", total(&kept, &caches)))
    }
}

fn cache_row(Cache { what, count, bytes }: &Cache) -> [String; 4] {
    [
        what.clone(),
        text::count(*count, "folder"),
        DecimalBytes(*bytes).to_string(),
        "until unused for 7 days".into(),
    ]
}

fn row(kept: &Kept) -> [String; 4] {
    let until = match (&kept.kept_because, kept.expires) {
        (Some(why), _) => format!("does not expire: {why}"),
        (None, Some(time)) => format!("until {}", TimeZone::system().to_datetime(time).date()),
        (None, None) => "partly freed".into(),
    };
    [kept.name.to_string(), kept.state.to_string(), DecimalBytes(kept.bytes).to_string(), until]
}

fn total(kept: &[Kept], caches: &[Cache]) -> DecimalBytes {
    DecimalBytes(kept.iter().map(|it| it.bytes).chain(caches.iter().map(|it| it.bytes)).sum())
}
