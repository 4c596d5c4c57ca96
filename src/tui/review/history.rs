//! Reviewing only what changed since the last review or a checkpoint, and rewinding to one.

use anyhow::Result;
use ratatui::text::{Line, Span};

use super::turns::Turns;
use super::{Loaded, ReviewScreen};
use crate::glyph::ELLIPSIS;
use crate::protocol::client;
use crate::protocol::daemon::{NoteLook, Rewind, Target};
use crate::session::checkpoints::Since;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::{ask_and_report, report};
use crate::tui::jobs::Task;
use crate::tui::keymap::key_for;
use crate::tui::layer::{Context, Flow};
use crate::tui::lines::{plain, wrap};
use crate::tui::model::Tone;
use crate::tui::ui::Ui;
use crate::user_env;

#[derive(Default)]
pub struct History {
    /// Records that the user has seen these changes, and learns whether they saw earlier ones.
    noting: Option<Task<Result<bool>>>,
    has_earlier_look: bool,
    /// A rewind that is under way, which ends with whether it succeeded.
    rewinding: Option<Task<bool>>,
}

impl ReviewScreen {
    pub(super) fn history_refusal(&self, action: Action) -> Option<String> {
        let reason = match action {
            Action::SinceLook | Action::Turns if self.source.whole().is_none() => {
                "The changes are not on screen yet"
            }
            Action::SinceLook
                if self.source.since().is_none() && !self.history.has_earlier_look =>
            {
                "You have seen no earlier state of these changes"
            }
            // These hunks are not against the base, so a drop would remove more than is shown.
            Action::DropHunk | Action::DropFile if self.source.since().is_some() => {
                "Show all changes before dropping any"
            }
            _ => return None,
        };
        Some(reason.to_owned())
    }

    pub(super) fn act_on_history(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        let whole = self.source.whole()?;
        match action {
            Action::Turns => return Some(Flow::open(Turns::new(whole, &cx.jobs))),
            Action::SinceLook if self.source.since().is_some() => self.show(None, cx),
            Action::SinceLook => self.show(Some(Since::Look), cx),
            Action::Compare(number) => self.show(Some(Since::Checkpoint(number)), cx),
            Action::RewindTo(number) => {
                let (target, tree) = (Target::Id(self.source.id), Some(whole.review.tree.clone()));
                let request = Rewind { target, number, tree, env: user_env::of(&cx.jobs.project) };
                cx.model.say(Tone::Plain, format!("Going back to checkpoint {number}{ELLIPSIS}"));
                self.history.rewinding = Some(ask_and_report(request, &cx.jobs));
            }
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn show(&mut self, since: Option<Since>, cx: &Context) {
        self.resume_at = self.current_path();
        self.reader = None;
        self.source.narrow(since, &cx.jobs);
    }

    pub(super) fn refresh_history(&mut self, cx: &mut Context) {
        if self.history.rewinding.as_ref().and_then(Task::take) == Some(true) {
            *self = self.reloaded(&cx.jobs);
        }
        let History { noting, has_earlier_look, .. } = &mut self.history;
        match noting.as_ref().map(Task::take) {
            Some(Some(Ok(has_earlier))) => *has_earlier_look = has_earlier,
            Some(Some(Err(error))) => {
                report(&mut cx.model, Err(error.context("this look was not recorded")))
            }
            None if !cx.model.run_by_agent => {
                *noting = self.source.whole().map(|whole| {
                    let request =
                        NoteLook { id: self.source.id, snapshot: whole.review.snapshot() };
                    cx.jobs.spawn(|jobs| client::ask(&jobs.project, request))
                });
            }
            _ => {}
        }
    }

    /// Marks a partial view in the title, which stays in sight however far one scrolls.
    pub(super) fn partial_badge(&self, ui: &Ui) -> Option<Span<'static>> {
        Some(plain(format!("only {}", self.source.since()?), ui.theme.attention))
    }

    /// Says that the view is partial, or that a partial one is on offer.
    pub(super) fn history_rows(&self, shown: &Loaded, ui: &Ui, width: usize) -> Vec<Line<'static>> {
        let key = key_for(Action::SinceLook);
        let words = match self.source.since().zip(self.source.whole()) {
            Some((since, whole)) => {
                let what = match shown.review.files.len() {
                    0 => "Nothing has changed",
                    _ => "Only what changed",
                };
                let all = text::count(whole.review.files.len(), "file");
                format!("{what} {since}; {key} shows the whole, in {all}")
            }
            None if self.history.has_earlier_look => {
                format!("You have seen an earlier state; {key} shows only what changed since")
            }
            None => return Vec::new(),
        };
        wrap(&words, width, ui.theme.attention)
    }
}
