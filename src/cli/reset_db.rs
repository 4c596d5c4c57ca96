//! `spinney reset-db`.

use anyhow::{Result, ensure};

use super::heartbeat::Heartbeat;
use super::output;
use super::several::Several;
use crate::process::{self, vars};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Find, Target};
use crate::protocol::database::ResetDatabase;
use crate::user_env;

#[derive(clap::Args)]
pub struct ResetDb {
    #[command(flatten)]
    sessions: Several,
}

impl ResetDb {
    pub fn run(self, project: &Project) -> Result<()> {
        let waiting = (Heartbeat::start("the database"), output::spinner());
        waiting.1.set_message("running on_remove and on_create");
        let answers = self.sessions.ask(|target| {
            let session = client::ask(project, Find(target))?;
            let is_own =
                process::variable(vars::SESSION).is_some_and(|it| it == session.name.as_str());
            ensure!(
                is_own || !process::is_run_by_agent(),
                "an agent may make only its own database anew, and not that of {}",
                session.name
            );
            let (target, env) = (Target::Id(session.id), user_env::of(project));
            client::ask(project, ResetDatabase { target, env })
        })?;
        drop(waiting);
        self.sessions.report(answers, |reset| {
            reset.notes.iter().for_each(|note| output::say(&format!("{}: {note}", reset.session)));
            output::line(&format!("{}: its database is new", reset.session))
        })
    }
}
