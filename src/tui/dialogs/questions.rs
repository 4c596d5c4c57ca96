//! Dialogs that say what is about to happen, and do it once the user agrees.

use ratatui::style::Style;
use ratatui::text::Line;

use super::text_dialog::TextDialog;
use crate::columns;
use crate::lock::status::LockUser;
use crate::protocol::daemon::{self, Trust};
use crate::protocol::overview::Hold;
use crate::protocol::repository::EndLockHolder;
use crate::session::view::SessionView;
use crate::tui::actions::Action;
use crate::tui::commands::{act, act_and_wait, report};
use crate::tui::keymap::key_for;
use crate::tui::layer::Context;
use crate::tui::lines::{plain, wrap};
use crate::tui::model::Model;
use crate::tui::scope::Scope;
use crate::tui::{gates, pulls};
use crate::user_env;

pub fn discard(session: &SessionView) -> TextDialog {
    let (id, name, key) = (session.id, &session.name, key_for(Action::Restore));
    let text = format!(
        "Its agent stops and its worktree is removed.\nThe work is kept: {key} brings it back."
    );
    let done = format!("Discarded {name}; {key} brings it back");
    let on_confirm = move |cx: &mut Context| {
        let request = act_and_wait(id, daemon::Action::Discard);
        cx.jobs.ask(request, |model, answer| report(model, answer.map(|_| done)));
    };
    let text_dialog = TextDialog::of_text(format!("Discard {name}?"), 50, &text);
    text_dialog.about(id).confirming(&[Scope::Discard, Scope::Dialog], on_confirm)
}

/// The dialog that accepts the plan that it shows, and no later one.
pub fn plan(session: &SessionView) -> TextDialog {
    let (id, name) = (session.id, &session.name);
    let plan = session.plan.as_ref().map(|plan| plan.text.clone()).unwrap_or_default();
    let warning = gates::early_changes(session);
    let text_dialog =
        TextDialog::new(format!("Accept the plan of {name}?"), 76, move |ui, width| {
            let warning = warning.iter().flat_map(|text| wrap(text, width, ui.theme.attention));
            warning.chain(wrap(&plan, width, Style::new())).collect()
        });
    let (tree, revision) = (session.tree.clone(), Some(session.revision));
    let done = format!("Accepted the plan of {name}");
    let on_confirm = move |cx: &mut Context| {
        let action = daemon::Action::Approve {
            tree,
            force: false,
            message: None,
            revision,
            extent: Default::default(),
        };
        cx.jobs.ask(act(id, action), |model, answer| report(model, answer.map(|_| done)));
    };
    text_dialog
        .about(id)
        .not_for_agents()
        .confirming(&[Scope::Plan, Scope::Moving, Scope::Dialog], on_confirm)
}

pub fn publish(session: &SessionView) -> TextDialog {
    let (id, name, branch) = (session.id, &session.name, &session.branch);
    let title = match pulls::open_number(session) {
        Some(number) => format!("Push {name} to #{number} without approving it?"),
        None => format!("Publish {name} as a draft pull request?"),
    };
    let text = format!(
        "The changes are pushed to {branch}, so that CI runs. Whoever can read the repository \
         sees them, and a push cannot be taken back.\nThis approves nothing."
    );
    let action = daemon::Action::Publish { tree: session.tree.clone(), force: false };
    let on_confirm = move |cx: &mut Context| {
        cx.jobs.ask(act_and_wait(id, action), |model, answer| {
            report(model, answer.and_then(|session| pulls::push_report(&session)))
        });
    };
    let text_dialog = TextDialog::of_text(title, 64, &text).about(id);
    text_dialog.not_for_agents().confirming(&[Scope::Publish, Scope::Dialog], on_confirm)
}

pub fn undo(session: &SessionView) -> TextDialog {
    let (id, name, base) = (session.id, &session.name, &session.base);
    let text = format!(
        "{base} is moved back, or gets a revert if the commit was pushed or built on.\n\
         The session comes back with its changes."
    );
    let done = format!("Took back the landing of {name}");
    let on_confirm = move |cx: &mut Context| {
        let action = daemon::Action::Undo { force: false, env: user_env::of(&cx.jobs.project) };
        cx.jobs.ask(act_and_wait(id, action), move |model, answer| {
            answer.iter().for_each(|_| model.select_when_listed(id));
            report(model, answer.map(|_| done));
        });
    };
    let text_dialog = TextDialog::of_text(format!("Undo the landing of {name}?"), 60, &text);
    text_dialog.not_for_agents().confirming(&[Scope::Undo, Scope::Dialog], on_confirm)
}

pub fn end_holder(resource: &str, holder: &LockUser) -> TextDialog {
    let (who, command, holder) = (holder.who(), &holder.command, holder.clone());
    let text = format!(
        "{command}\n\nThis command and all that it started are ended, and the next in line goes on."
    );
    let done = format!("Ended `{command}` of {who}");
    let text_dialog = TextDialog::of_text(format!("End {who}'s hold on {resource}?"), 60, &text);
    text_dialog.confirming(&[Scope::EndHolder, Scope::Dialog], move |cx| {
        cx.jobs.ask(EndLockHolder(holder), |model, outcome| report(model, outcome.map(|()| done)));
    })
}

/// `None` if there is nothing to trust.
pub fn trust(model: &Model) -> Option<TextDialog> {
    let Some(Hold::Untrusted { changes, fingerprint }) = model.overview.hold.clone() else {
        return None;
    };
    let text_dialog = TextDialog::new("Trust spinney.toml?".into(), 110, move |ui, width| {
        let about = "This repository's config is new or has changed. Its commands will run as you. \
            Nothing starts or lands until you trust it.\n\n";
        let mut rows = wrap(about, width, Style::new());
        for (at, section) in changes.sections().iter().enumerate() {
            rows.extend((at > 0).then(Line::default));
            rows.push(ui.strong(section.heading).into());
            for line in section.lines {
                let style = match line.starts_with('+') {
                    _ if !section.has_commands => ui.theme.muted,
                    true => ui.theme.added,
                    false => ui.theme.removed,
                };
                // Only the start of a setting is at the margin, where its `+` or `-` is.
                let wrapped = columns::wrap_hanging(line, width, 2);
                rows.extend(wrapped.iter().map(|row| Line::from(plain(row, style))));
            }
        }
        rows
    });
    let on_confirm = |cx: &mut Context| {
        cx.jobs.ask(Trust { fingerprint }, |model, answer| {
            report(model, answer.map(|()| "Trusted spinney.toml".into()));
        });
    };
    Some(
        text_dialog
            .not_for_agents()
            .confirming(&[Scope::Trust, Scope::Moving, Scope::Reading], on_confirm),
    )
}
