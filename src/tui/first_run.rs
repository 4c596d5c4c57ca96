//! Finds what a repository lacks before its first session, and writes its config.

use super::commands::report;
use super::jobs::Jobs;
use crate::process::Env;
use crate::setup::{self, Lacks};

pub fn look_around(jobs: &Jobs) {
    jobs.run(|project| Lacks::of(project, &Env::of_user()), |model, lacks| model.lacks = lacks);
}

/// The daemon then finds the file, and its commands are shown for trust.
pub fn init(jobs: &Jobs) {
    jobs.run(
        |project| {
            let env = Env::of_user();
            (setup::init(project, &env), Lacks::of(project, &env))
        },
        |model, (written, lacks)| {
            let chores = written.as_ref().map(|it| it.notes.clone()).unwrap_or_default();
            let outcome = written.map(|_| format!("Wrote spinney.toml. {}", chores.join(" ")));
            model.lacks = Lacks { chores, ..lacks };
            report(model, outcome);
        },
    );
}
