//! Failed checks and comments on a pull request, in words for the agent and for the user.

use crate::session::pull::{Check, Remark};
use crate::session::view::Reason;
use crate::text::{count, listed};

/// What the agent has yet to fix or answer.
pub struct News {
    pub failures: Vec<Check>,
    pub comments: Vec<Remark>,
    /// All of it has been sent before.
    pub is_old: bool,
}

impl News {
    pub fn summary(&self, number: u64) -> (Reason, String) {
        let names: Vec<_> = self.failures.iter().map(|check| &check.name).collect();
        if names.is_empty() {
            let comments = count(self.comments.len(), "new comment");
            return (Reason::NeedsHuman, format!("#{number} has {comments}"));
        }
        (Reason::GatesFailed, format!("{} failed on #{number}", listed(&names)))
    }

    pub fn message(&self, number: u64) -> String {
        let mut parts = Vec::new();
        for Check { name, url, log, excerpt, .. } in &self.failures {
            parts.push(format!("The check `{name}` failed on pull request #{number}."));
            parts.extend(excerpt.iter().map(|text| format!("```\n{}\n```", text.trim_end())));
            let log = log.as_ref().map(|log| log.display().to_string()).or(url.clone());
            parts.extend(log.map(|log| format!("Full log: {log}")));
        }
        for Remark { author, path, line, text, .. } in &self.comments {
            let place = match (path, line) {
                (Some(path), Some(line)) => format!("{path}:{line}"),
                (Some(path), None) => path.clone(),
                _ => format!("pull request #{number}"),
            };
            parts.push(format!("{author} comments on {place}:\n\n{}", text.trim_end()));
        }
        parts.push(
            "Deal with this without weakening the checks. Do not push: the developer approves \
             your changes first. Draft the message of their commit with \
             `spinney draft --commit -m \"TEXT\"`."
                .into(),
        );
        parts.join("\n\n")
    }
}
