//! Finds what a repository lacks before its first session, and writes its config.

use super::commands::report;
use super::jobs::Jobs;
use crate::setup::{self, Lacks};
use crate::user_env;

pub fn look_around(jobs: &Jobs) {
    jobs.run(
        |project| Lacks::of(project, &user_env::of(project)),
        |model, lacks| model.lacks = lacks,
    );
}

/// The daemon then finds the file, and its commands are shown for trust.
pub fn init(jobs: &Jobs) {
    jobs.run(
        |project| {
            let env = user_env::of(project);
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
