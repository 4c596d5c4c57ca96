//! `spinney wait`.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::several::Several;
use super::{describe, output};
use crate::project::Project;
use crate::protocol::{client, daemon};
use crate::session::view::{SessionView, State};

#[derive(clap::Args)]
pub struct Wait {
    #[command(flatten)]
    sessions: Several,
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
        let answers = self.sessions.ask(|target| self.wait_for(project, target))?;
        if self.json {
            self.sessions.json(&answers)?;
            return self.sessions.report(answers, |_| Ok(()));
        }
        self.sessions.report(answers, |session| output::line(&describe::status(&session)))
    }

    fn wait_for(&self, project: &Project, target: daemon::Target) -> Result<SessionView> {
        let first = client::ask(project, daemon::Show(target))?;
        if self.until.contains(&first.state) && !first.state.is_finished() {
            return Ok(first);
        }
        let target = daemon::Target::Id(first.id);
        let request = daemon::Wait { target: target.clone(), until: self.until.clone() };
        let (sender, reached) = mpsc::channel();
        let asked = project.clone();
        std::thread::spawn(move || drop(sender.send(client::ask_until_answered(&asked, request))));
        reached.recv_timeout(self.timeout.unwrap_or(Duration::MAX)).unwrap_or_else(|_| {
            bail!("timed out; {}", describe::status(&client::ask(project, daemon::Show(target))?))
        })
    }
}
