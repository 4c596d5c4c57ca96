//! Commands for several sessions. One that fails does not stop the others.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::output;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{Act, ActTogether, Action, Target};
use crate::session::view::SessionView;
use crate::text;

#[derive(Clone, clap::Args)]
pub struct Several {
    /// Each session's name, a unique prefix or its issue [default: the session you are in]
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
}

impl Several {
    pub fn is_one(&self) -> bool {
        self.sessions.len() <= 1
    }

    fn names(&self) -> Vec<&str> {
        text::distinct(self.sessions.iter().map(String::as_str))
    }

    pub fn targets(&self) -> Result<Vec<Target>> {
        if self.sessions.is_empty() {
            return Ok(vec![Target::Around(std::env::current_dir()?)]);
        }
        Ok(self.names().into_iter().map(|name| Target::Named(name.into())).collect())
    }

    /// Asks about all of them at once, so that none waits for another.
    pub fn ask<T: Send>(&self, ask: impl Fn(Target) -> Result<T> + Sync) -> Result<Vec<Result<T>>> {
        let (targets, ask) = (self.targets()?, &ask);
        Ok(std::thread::scope(|scope| {
            let asked: Vec<_> =
                targets.into_iter().map(|it| scope.spawn(move || ask(it))).collect();
            let answers = asked.into_iter().map(|thread| thread.join());
            answers.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        }))
    }

    /// Every name is looked up before any session changes, so a prefix keeps its meaning.
    pub fn act(&self, project: &Project, action: Action) -> Result<Vec<Result<SessionView>>> {
        let act = |target| Act { target, action: action.clone(), wait: true };
        let acts = self.targets()?.into_iter().map(act).collect();
        let answers = client::ask(project, ActTogether(acts))?;
        Ok(answers.into_iter().map(|answer| Ok(answer?)).collect())
    }

    /// Reports each answer, and fails at the end if any answer or report did.
    pub fn report<T>(
        &self,
        answers: Vec<Result<T>>,
        mut report: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut outcomes = answers.into_iter().map(|it| output::even_if_unread(report(it?)));
        if self.is_one() {
            return outcomes.try_for_each(|outcome| outcome);
        }
        let (names, mut failed) = (self.names(), Vec::new());
        for (name, outcome) in names.iter().zip(outcomes) {
            if let Err(why) = outcome {
                output::say(&format!("{why:#}"));
                failed.push(*name);
            }
        }
        let all = text::count(names.len(), "session");
        ensure!(failed.is_empty(), "{} of {all} failed: {}", failed.len(), failed.join(", "));
        Ok(())
    }

    /// Prints one session's answer as it is, and those of several as an array.
    pub fn json<T: Serialize>(&self, answers: &[Result<T>]) -> Result<()> {
        let values: Vec<_> = answers.iter().flatten().collect();
        output::even_if_unread(match self.is_one() {
            true => values.iter().try_for_each(output::json),
            false => output::json(&values),
        })
    }
}
