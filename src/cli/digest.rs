//! `spinney digest`.

use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::output;
use crate::glyph::DOT;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::history::GetDigest;
use crate::session::digest::{self, Item, local_time};

/// Where the text beside a session's time begins.
const INDENT: usize = 16;

#[derive(clap::Args)]
pub struct Digest {
    /// How far to look back, such as 90m or 7d
    #[arg(long, value_name = "TIME", default_value = digest::Digest::USUAL_PERIOD)]
    since: humantime::Duration,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Digest {
    pub fn run(self, project: &Project) -> Result<()> {
        let since = digest::Digest::start_of(Duration::from(self.since));
        let digest = client::ask(project, GetDigest { since })?;
        if self.json {
            return output::json(&digest);
        }
        let zone = TimeZone::system();
        let summary = digest.total.summary(since, &zone);
        let mut lines: Vec<_> = summary.iter().map(|line| output::hanging(line, 0)).collect();
        for group in digest.sessions.chunk_by(|a, b| a.outcome == b.outcome) {
            lines.push(format!("\n{}", group[0].outcome.heading()));
            lines.extend(group.iter().map(|item| describe(item, &zone)));
        }
        output::line(&lines.join("\n"))
    }
}

fn describe(item: &Item, zone: &TimeZone) -> String {
    let name = Some(format!("{}: {}", item.name, item.title));
    let facts = Some(item.facts().join(&format!(" {DOT} ")));
    let lines: Vec<_> = [name, item.status(), facts].into_iter().flatten().collect();
    format!("  {}  {}", local_time(item.since, zone), output::hanging(&lines.join("\n"), INDENT))
}
