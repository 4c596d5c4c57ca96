//! What the agent and the user are told about gates that failed.

use super::GateResult;
use crate::session::event::Verdict;
use crate::session::view::{Cause, Reason};
use crate::text::listed;

const FINDINGS_SENT: usize = 30;
const UNSEEN_SENT: usize = 30;

/// Why a result is no business of the agent's, if it is not.
pub fn for_the_user(result: &GateResult, base: &str) -> Option<(Reason, String)> {
    let name = &result.name;
    Some(match &result.run.verdict {
        Verdict::NeedsHuman(why) => (Reason::NeedsHuman, format!("{name}: {why}")),
        Verdict::Rejected(why) => (Reason::GatesFailed, format!("{name}: {why}")),
        Verdict::Failed(failure) => match failure.cause {
            Cause::Code => return None,
            Cause::Base => {
                (Reason::GatesFailed, format!("{name} fails on {base} too, without these changes"))
            }
            Cause::Timeout | Cause::Infra => {
                (Reason::GatesFailed, format!("{name} {}", failure.detail))
            }
        },
        Verdict::Passed | Verdict::Skipped => return None,
    })
}

/// `detail`, and the files of the worktree that the failed runs lacked.
pub fn with_unseen(detail: String, results: &[&GateResult]) -> String {
    match &unseen(results)[..] {
        [] => detail,
        paths => format!("{detail}\nThe gates ran without what would not land: {}", listed(paths)),
    }
}

pub fn message_to_agent(results: &[&GateResult]) -> String {
    let mut parts = Vec::new();
    for GateResult { name, run, .. } in results {
        let Verdict::Failed(failure) = &run.verdict else { continue };
        parts.push(format!("The gate `{name}` {}.", failure.detail));
        let findings: Vec<_> =
            run.findings.iter().take(FINDINGS_SENT).map(|finding| format!("- {finding}")).collect();
        // A scan's excerpt lists its findings already.
        if !failure.excerpt.is_empty() {
            parts.push(format!("```\n{}\n```", failure.excerpt.trim_end()));
        } else if !findings.is_empty() {
            parts.push(findings.join("\n"));
        }
        parts.extend(run.log.as_ref().map(|log| format!("Full log: {}", log.display())));
    }
    parts.extend(unseen_advice(&unseen(results)));
    parts.push(
        "Fix the cause, without weakening the checks. They run again when your turn ends.".into(),
    );
    parts.join("\n\n")
}

fn unseen<'a>(results: &[&'a GateResult]) -> Vec<&'a String> {
    crate::text::distinct(results.iter().flat_map(|result| &result.run.unseen))
}

fn unseen_advice(paths: &[&String]) -> Option<String> {
    let mut list: Vec<_> = paths.iter().take(UNSEEN_SENT).map(|path| format!("- {path}")).collect();
    if paths.len() > UNSEEN_SENT {
        list.push(format!("- and {} more", paths.len() - UNSEEN_SENT));
    }
    (!list.is_empty()).then(|| {
        format!(
            "The gates run on a clean checkout of what would land. These files in your worktree \
             are ignored by git or are edits inside dependency folders, so they were not there:\n\n\
             {}\n\n\
             If the change needs an ignored file, fix the ignore rule or commit the file with \
             `git add -f`. If it needs an edit to a dependency, make that a patch which the \
             package manager applies. Leave out secrets and build output.",
            list.join("\n")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::{CommitId, TreeId};
    use crate::session::changes::Snapshot;
    use crate::session::event::{Failure, GateRun};

    #[test]
    fn a_file_that_several_runs_lacked_is_named_once_to_the_agent_and_the_user() {
        let (tree, base_tree) = (TreeId::new("1"), TreeId::new("0"));
        let snapshot = Snapshot { tree, base_tree, from: CommitId::new("c") };
        let failure = Failure { cause: Cause::Code, ..Failure::infra("exited with 1".into()) };
        let unseen = vec!["lib/new.js".into()];
        let run = GateRun { unseen, ..GateRun::of(Verdict::Failed(failure)) };
        let result = GateResult::new("test", "1", &snapshot, run);
        let results = [&result, &result];
        for text in [message_to_agent(&results), with_unseen("test failed".into(), &results)] {
            assert_eq!(text.matches("lib/new.js").count(), 1, "{text}");
        }
    }
}
