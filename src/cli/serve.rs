//! `spinney serve`.

use anyhow::Result;

use super::{Which, output};
use crate::exec::browser;
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::user_env;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    which: Which,
    /// Open the address in your browser
    #[arg(long)]
    open: bool,
    /// Stop the server
    #[arg(long, conflicts_with = "open")]
    stop: bool,
}

impl Serve {
    pub fn run(self, project: &Project) -> Result<()> {
        let target = self.which.target()?;
        if self.stop {
            let session = client::ask(project, daemon::StopServing(target))?;
            return output::line(&format!("{}: its server is stopped", session.name));
        }
        let server = client::ask(project, daemon::Serve { target, env: user_env::of(project) })?;
        if server.parts.is_empty() {
            output::line(&server.url)?;
            output::say(&format!("its log is {}; `--stop` ends it", server.log.display()));
        } else {
            output::line(&output::table(server.parts.into_iter().map(|it| [it.name, it.url])))?;
            output::say("`spinney log SESSION NAME` prints a server's log; `--stop` ends them all");
        }
        if self.open
            && let Err(error) = browser::open(&server.url)
        {
            output::say(&format!("{error:#}. The server runs all the same"));
        }
        Ok(())
    }
}
