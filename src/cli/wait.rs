//! `spinney wait`.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Which, describe, output};
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::session::view::{SessionView, State};

#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    which: Which,
    /// States, separated by commas
    #[arg(long, required = true, value_name = "STATE", value_delimiter = ',', value_parser = state_parser())]
    until: Vec<State>,
    /// Give up with exit status 1 after this long, such as 25s
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Print the session as JSON
    #[arg(long)]
    json: bool,
}

fn state_parser() -> impl TypedValueParser<Value = State> {
    let words = PossibleValuesParser::new(State::ALL.iter().map(|state| state.word()));
    words.try_map(|word| {
        State::ALL.iter().copied().find(|state| state.word() == word).ok_or("not a state")
    })
}

impl Wait {
    pub fn run(self, project: &Project) -> Result<()> {
        let json = self.json;
        let print = |session: &SessionView| {
            if json { output::json(session) } else { output::line(&describe::status(session)) }
        };
        let first = self.which.show(project)?;
        if self.until.contains(&first.state) && !first.state.is_finished() {
            return print(&first);
        }
        let target = daemon::Target::Id(first.id);
        let request = daemon::Wait { target: target.clone(), until: self.until };
        let (sender, reached) = mpsc::channel();
        let asked = project.clone();
        std::thread::spawn(move || drop(sender.send(client::ask_until_answered(&asked, request))));
        match reached.recv_timeout(self.timeout.unwrap_or(Duration::MAX)) {
            Ok(session) => print(&session?),
            Err(_) => {
                bail!(
                    "timed out; {}",
                    describe::status(&client::ask(project, daemon::Show(target))?)
                )
            }
        }
    }
}
