//! Says what a session waits for, if that is a decision.

use super::{ACCEPT, ALLOW, APPROVE, DENY, Item, Kind, RETRY};
use crate::glyph::{FLAG, MINUS};
use crate::session::dialog::Dialog;
use crate::session::event::{Rules, Verdict};
use crate::session::phase::{Next, Phase};
use crate::session::view::{GateStatus, GateView, Reason, SessionView, State};
use crate::session::{Session, flags};
use crate::text;

const ID_LENGTH: usize = 10;

/// The part of a hook's dialog that comes after `answered` questions.
pub fn of_dialog(view: &SessionView, dialog_id: &str, dialog: &Dialog, answered: usize) -> Item {
    let seen = format!("{dialog_id} {answered}");
    let item = |kind, text: String| Item { is_from_hook: true, ..new(view, &seen, kind, text) };
    match dialog {
        Dialog::Permission { headline, text } => Item {
            headline: headline.clone(),
            choices: vec![ALLOW.into(), DENY.into()],
            ..item(Kind::Permission, text.clone())
        },
        Dialog::Plan { text } => {
            Item { choices: vec![ACCEPT.into(), DENY.into()], ..item(Kind::Plan, text.clone()) }
        }
        Dialog::Questions(questions) => Item {
            choices: questions[answered].options.iter().map(|it| it.label.clone()).collect(),
            questions_left: questions.len() - answered - 1,
            ..item(Kind::Question, questions[answered].text())
        },
    }
}

/// What the session's state asks of the user.
pub fn of_state(session: &Session, view: &SessionView, rules: &Rules) -> Option<Item> {
    let item = |kind, text: String| {
        let seen = format!("{} {:?} {} {:?}", view.since, view.tree, view.revision, view.detail);
        new(view, &seen, kind, text)
    };
    let Phase::NeedsYou { reason, detail, next } = session.phase() else {
        return (view.state == State::Ready).then(|| Item {
            headline: view.title.clone(),
            choices: vec![APPROVE.into()],
            ..item(Kind::Ready, ready_text(view))
        });
    };
    let plan = view.plan.as_ref().map(|plan| &plan.text).filter(|text| !text.is_empty());
    Some(match (reason, plan) {
        (Reason::Permission | Reason::Question, _) if *next == Next::Answer => {
            let kind = if *reason == Reason::Question { Kind::Question } else { Kind::Permission };
            // Files may change behind an open dialog, which is still the same one.
            let seen = format!("{} {detail}", view.since);
            Item { only_in_pane: true, ..new(view, &seen, kind, detail.clone()) }
        }
        (Reason::Plan, Some(plan)) => {
            let has_changes = view.plan.as_ref().is_some_and(|plan| plan.has_early_changes);
            let warning = if has_changes { "Files have already changed.\n\n" } else { "" };
            Item {
                headline: view.title.clone(),
                choices: vec![ACCEPT.into()],
                ..item(Kind::Plan, format!("{warning}{plan}"))
            }
        }
        (Reason::Question | Reason::Plan, _) => item(Kind::Question, detail.clone()),
        (Reason::Blocked, _) if session.agent.question() == Some(detail) => {
            item(Kind::Question, detail.clone())
        }
        // With no changes there is nothing to decide, unless the agent's last words ask something.
        (Reason::NoChanges, _) => {
            item(Kind::Question, view.summary.clone().filter(|words| asks_something(words))?)
        }
        _ => {
            let can_retry = *reason != Reason::NeedsHuman;
            Item {
                choices: can_retry.then(|| RETRY.into()).into_iter().collect(),
                ..item(Kind::Failed, failure_text(detail, session, view, rules))
            }
        }
    })
}

fn new(view: &SessionView, seen: &str, kind: Kind, text: String) -> Item {
    let id = text::fingerprint(format!("{} {} {seen}", view.worktree.display(), kind.word()));
    Item {
        id: id[..ID_LENGTH].into(),
        session: view.name.clone(),
        session_id: view.id,
        kind,
        headline: text::title(text.trim_start_matches(['#', ' '])),
        text,
        choices: Vec::new(),
        only_in_pane: false,
        is_from_hook: false,
        questions_left: 0,
        blocks_agent: !matches!(kind, Kind::Failed | Kind::Ready),
        since: view.since,
    }
}

/// A question mark inside a word, as in an address, asks nothing.
fn asks_something(words: &str) -> bool {
    let ends_question = |word: &str| word.trim_end_matches(['*', '_', ')', '"']).ends_with('?');
    words.contains(['？', '؟']) || words.split_whitespace().any(ends_question)
}

fn ready_text(view: &SessionView) -> String {
    let size = view.lines.map(|(added, removed)| format!("Changes +{added} {MINUS}{removed}"));
    let mut facts = Vec::from_iter(size);
    facts.extend(view.gates.iter().map(gate_line));
    facts.extend(view.unchecked.then(|| "No gate has checked it".into()));
    facts.extend(view.caveats.iter().map(|caveat| format!("Caveat: {caveat}")));
    let flags = flags::folded(&view.flags);
    facts.extend(flags.iter().map(|flag| format!("{FLAG} {}: {}", flag.path, flag.why)));
    facts.extend(view.conflicts.iter().map(|other| format!("Conflicts with {other}")));
    facts.extend((view.comments > 0).then(|| text::count(view.comments, "unsent comment")));
    facts.extend(view.detail.clone());
    let mut parts = vec![view.title.clone(), facts.join("\n")];
    parts.extend_from_slice(view.summaries_of_change());
    // Approving uses all of these.
    let texts = view.texts.iter().filter(|(_, text)| !text.trim().is_empty());
    parts.extend(texts.map(|(kind, text)| format!("{}:\n{}", kind.heading(), text.trim())));
    parts.join("\n\n")
}

fn failure_text(detail: &str, session: &Session, view: &SessionView, rules: &Rules) -> String {
    let has_failed =
        |gate: &&GateView| matches!(gate.status, GateStatus::Failed | GateStatus::NeedsHuman);
    let mut parts = vec![detail.to_owned()];
    for gate in view.gates.iter().filter(has_failed) {
        let rule = rules.gates.iter().find(|rule| rule.name == gate.name && !gate.on_github);
        let output = match rule.and_then(|it| session.checks.latest_result(it)) {
            Some(result) if let Verdict::Failed(failure) = &result.run.verdict => &*failure.excerpt,
            _ => "",
        };
        let mut lines = vec![gate_line(gate)];
        match output.trim_end() {
            "" => lines.extend(gate.findings.iter().map(ToString::to_string)),
            output => lines.push(output.into()),
        }
        parts.push(lines.join("\n"));
    }
    parts.join("\n\n")
}

fn gate_line(gate: &GateView) -> String {
    let outcome = gate.tests.map(|tests| tests.to_string()).or(gate.detail.clone());
    let outcome = outcome.or(gate.at_landing.then(|| "runs as it lands".into()));
    format!("{} {}: {}", gate.status.glyph(), gate.name, outcome.unwrap_or(gate.status.to_string()))
}
