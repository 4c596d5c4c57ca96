//! Asks what a repository needs before its first session, and has its config written.

use super::commands::report;
use super::jobs::{Jobs, Message};
use crate::protocol::client;
use crate::protocol::repository::{GetSetupStatus, InitConfig};
use crate::user_env;

/// Blocks until the daemon has answered.
pub fn load_status(jobs: &Jobs) {
    let request = GetSetupStatus { env: user_env::of(&jobs.project) };
    if let Ok(Some(status)) = client::ask_if_running(&jobs.project, request) {
        jobs.post(Message::Apply(Box::new(|model| model.setup = status)));
    }
}

/// Writes `spinney.toml`. The daemon then finds the file, and the user is asked to trust it.
pub fn init(jobs: &Jobs) {
    jobs.run(
        |project| {
            let env = user_env::of(project);
            let notes = client::ask(project, InitConfig { env: env.clone() });
            (notes, client::ask(project, GetSetupStatus { env }))
        },
        |model, (notes, status)| {
            if let Ok(status) = status {
                model.setup = status;
            }
            model.setup_notes = notes.as_ref().cloned().unwrap_or_default();
            report(model, notes.map(|notes| format!("Wrote spinney.toml. {}", notes.join(" "))));
        },
    );
}
