//! The confirmation before landing. It approves the tree that it shows, and no other.

use anyhow::{Result, bail};
use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::{ELLIPSIS, FLAG, PENCIL};
use crate::protocol::daemon::{self, Extent};
use crate::session::view::{SessionView, State};
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::{act_and_wait, report, report_or_keep};
use crate::tui::field::Field;
use crate::tui::jobs::Jobs;
use crate::tui::keymap::key_for;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, first_rows, wrap};
use crate::tui::model::{DraftKey, Model, Tone};
use crate::tui::review::{Loaded, Source, files};
use crate::tui::review_state;
use crate::tui::scope::Scope;
use crate::tui::ui::{Ui, dialog_width};
use crate::tui::{gates, pulls, refusals};

const WIDTH: u16 = 74;
const CONFLICT_ROWS: usize = 2;
const HEADING_COLUMNS: usize = 16;
const MESSAGE_ROWS: usize = 5;

pub struct Approval {
    source: Source,
    over_review: bool,
    /// Keys can arrive before the changes have been drawn.
    was_seen: bool,
    editor: Option<Field>,
}

impl Approval {
    pub fn of_session(id: u64, jobs: &Jobs) -> Self {
        Self { source: Source::load(id, jobs), over_review: false, was_seen: false, editor: None }
    }

    pub fn of_review(source: Source) -> Self {
        Self { source, over_review: true, was_seen: true, editor: None }
    }

    fn pushes(&self) -> bool {
        self.source.loaded().is_some_and(|loaded| loaded.review.session.lands_by_pull_request)
    }

    fn draft(&self) -> DraftKey {
        DraftKey::CommitMessage(self.source.id)
    }

    fn edit(&mut self, cx: &mut Context) -> Option<()> {
        let review = &self.source.loaded()?.review;
        match self.editor.take() {
            Some(field) => review_state::save_commit_message(review, field.text(), cx),
            None => {
                let message = cx.model.commit_message(review);
                self.editor = Some(Field::paragraph(message.trim_end(), "Commit message"));
            }
        }
        Some(())
    }

    fn land(&self, action: Action, cx: &mut Context) -> Option<Flow> {
        let extent = match action {
            Action::Keep => Extent::Keep,
            Action::OnlyViewed => Extent::Only(viewed_paths(self.source.loaded()?, &cx.model)),
            _ => Extent::Whole,
        };
        let force = action == Action::Force;
        let outcome = if extent == Extent::Whole { outcome } else { kept_outcome };
        let (review, draft) = (&self.source.loaded()?.review, self.draft());
        let message = Some(cx.model.commit_message(review).to_owned());
        let edited = cx.model.drafts.remove(&draft);
        let (tree, revision) = (Some(review.tree.clone()), Some(review.session.revision));
        let action = daemon::Action::Approve { tree, force, message, revision, extent };
        let doing = if self.pushes() { "Pushing" } else { "Landing" };
        cx.model.say(Tone::Plain, format!("{doing} {}{ELLIPSIS}", review.session.name));
        cx.jobs.ask(act_and_wait(self.source.id, action), move |model, answer| match edited {
            Some(text) => report_or_keep(model, answer.and_then(outcome), draft, text),
            None => report(model, answer.and_then(outcome)),
        });
        let next = cx.model.next(|state| state == State::Ready);
        next.into_iter().for_each(|id| cx.model.select(id));
        let reviews_next = self.over_review && next.is_some();
        Some(if reviews_next { Flow::HomeThen(Action::Review) } else { Flow::Home })
    }

    /// What lands and how it was checked, in about `height` rows.
    fn case(&self, loaded: &Loaded, ui: &Ui, width: usize, height: usize) -> Vec<Line<'static>> {
        let (session, changed) = (loaded.session(ui.model), &loaded.review.files);
        let mut checks = gates::lines(&session, ui, width);
        let warning = match self.refusal(Action::Confirm, ui.model) {
            None if session.unchecked => Some("Nothing has checked this work.".to_owned()),
            refusal => refusal,
        };
        let warning = wrap(&warning.unwrap_or_default(), width, ui.theme.attention);
        checks.extend(gates::caveats(&session, ui, width));
        checks = first_rows(checks, height / 2);
        checks.extend(warning);
        checks.extend(first_rows(gates::conflicts(&session, ui), CONFLICT_ROWS));
        if let count @ 1.. = ui.model.comments(session.id).len() {
            let unsent = text::count(count, "unsent comment");
            let warning = format!("{PENCIL} {unsent} will not reach the agent if this lands.");
            checks.extend(wrap(&warning, width, ui.theme.attention));
        }
        // Flags come before the list of files, and those that still do not fit are counted.
        let mut flags = gates::flags(&session, ui);
        let room = height.saturating_sub(checks.len() + 5).max(2);
        if flags.len() > room {
            let more =
                format!("{FLAG} and {} more; the review lists them all", flags.len() + 1 - room);
            flags.truncate(room - 1);
            flags.push(lines::plain(more, ui.theme.attention).into());
        }
        checks.extend(flags);
        let room = height.saturating_sub(checks.len() + changed.len().min(3) + 4);
        checks.extend(further_texts(&session, ui, width, room));

        let room = height.saturating_sub(checks.len() + 4).clamp(1, 12);
        let shown = if changed.len() > room { room - 1 } else { room };
        let mut rows = vec![files::totals(changed, ui)];
        rows.extend(changed.iter().take(shown).map(|file| files::line(file, ui, width)));
        if changed.len() > shown {
            rows.push(ui.muted(format!("  and {} more", changed.len() - shown)).into());
        }
        rows.push(Line::default());
        rows.extend(checks);
        rows.extend([Line::default(), ui.strong("Commit message").into()]);
        rows
    }
}

/// What is posted or kept besides the commit message, in about `room` rows.
fn further_texts(
    session: &SessionView,
    ui: &Ui,
    width: usize,
    mut room: usize,
) -> Vec<Line<'static>> {
    let texts: Vec<_> = session.further_texts().collect();
    let mut rows = Vec::from_iter((!texts.is_empty()).then(Line::default));
    room = room.saturating_sub(1);
    for (at, (kind, text)) in texts.iter().enumerate() {
        let mut body = wrap(text, width.saturating_sub(HEADING_COLUMNS + 4), Style::new());
        body.retain(|row| row.width() > 0);
        let body = first_rows(body, (room / (texts.len() - at)).max(1));
        room = room.saturating_sub(body.len());
        rows.extend(lines::labelled(ui.strong(kind.heading()), HEADING_COLUMNS, body));
    }
    rows
}

fn lands(action: Action) -> bool {
    matches!(action, Action::Confirm | Action::Force | Action::Keep | Action::OnlyViewed)
}

/// A ready session's remaining gates run as it lands.
fn unmet_gates(session: &SessionView) -> Vec<&str> {
    let unmet = session.gates.iter().filter(|gate| gate.blocks() && session.state != State::Ready);
    unmet.map(|gate| gate.name.as_str()).collect()
}

fn viewed_paths(loaded: &Loaded, model: &Model) -> Vec<String> {
    let files = loaded.review.files.iter().enumerate();
    files.filter(|(at, _)| loaded.is_viewed(*at, model)).map(|(_, it)| it.path.clone()).collect()
}

/// The daemon answers with an error unless it landed.
fn kept_outcome(SessionView { name, base, .. }: SessionView) -> Result<String> {
    Ok(format!("Landed on {base}; {name} goes on"))
}

pub(super) fn outcome(session: SessionView) -> Result<String> {
    let SessionView { name, base, .. } = &session;
    if session.lands_by_pull_request && session.state != State::Landed {
        return pulls::push_report(&session);
    }
    if session.state != State::Landed {
        bail!("{name} did not land: {}", session.detail.as_deref().unwrap_or(session.word()));
    }
    let commit = session.commit.as_ref().map(|commit| format!(" as {}", commit.short()));
    Ok(format!("Landed {name} on {base}{}", commit.unwrap_or_default()))
}

impl Layer for Approval {
    fn scopes(&self) -> &'static [Scope] {
        match self.editor {
            Some(_) => &[Scope::Editor],
            None if self.pushes() => &[Scope::Push, Scope::Dialog],
            None => &[Scope::Approve, Scope::Dialog],
        }
    }

    fn subject(&self) -> Option<u64> {
        self.editor.is_none().then_some(self.source.id)
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        if action == Action::Reload {
            return self.source.refuse_reload(model);
        }
        if !lands(action) {
            return None;
        }
        let Some(loaded) = self.source.loaded() else {
            return Some("The changes are not on screen yet".into());
        };
        if let Some(reason) = refusals::refusal(Action::Approve, model) {
            return Some(reason);
        }
        if loaded.is_outdated(model) {
            return Some(Source::outdated());
        }
        let session = loaded.session(model);
        match (action, &unmet_gates(&session)[..]) {
            _ if loaded.review.files.is_empty() => Some("There are no changes to land".into()),
            (Action::OnlyViewed, _) if viewed_paths(loaded, model).is_empty() => {
                Some("No file is marked as viewed in the review".into())
            }
            (Action::Confirm | Action::Keep | Action::OnlyViewed, unmet @ [_, ..]) => {
                Some(format!(
                    "{} not passed: {}. {} {} it anyway, on record.",
                    text::count(unmet.len(), "gate"),
                    unmet.join(", "),
                    key_for(Action::Force),
                    if self.pushes() { "pushes" } else { "lands" }
                ))
            }
            (Action::Force, []) => Some("No gate stands in the way".into()),
            _ => None,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            _ if lands(action) && !self.was_seen => {}
            _ if lands(action) => return self.land(action, cx),
            Action::Reload if self.over_review => return Some(Flow::CloseThen(Action::Reload)),
            Action::Reload => *self = Self::of_session(self.source.id, &cx.jobs),
            Action::Edit => self.edit(cx)?,
            Action::NewLine => self.editor.as_mut()?.insert("\n"),
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Some(editor) = &mut self.editor {
            editor.input(event);
        }
        Flow::Stay
    }

    fn refresh(&mut self, _: &mut Context) {
        self.source.refresh();
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        let width = dialog_width(area, WIDTH);
        let session = ui.model.session(self.source.id);
        let title = session.map(pulls::question);
        let title = ui.strong(title.unwrap_or_default()).into();
        let Some(loaded) = self.source.loaded() else {
            let rows = self.source.placeholder(ui, width);
            let inside = ui.dialog(frame, area, title, (WIDTH, rows.len()));
            return lines::draw(frame, inside, rows);
        };
        self.was_seen = true;
        let message = wrap(ui.model.commit_message(&loaded.review).trim_end(), width, Style::new());
        let message = first_rows(message, MESSAGE_ROWS);
        let message_rows = if self.editor.is_some() { MESSAGE_ROWS } else { message.len() };
        let case =
            self.case(loaded, ui, width, usize::from(area.height).saturating_sub(message_rows + 2));
        let inside = ui.dialog(frame, area, title, (WIDTH, case.len() + message_rows));
        let [above, below] = inside.layout(&Layout::vertical([Length(case.len() as u16), Fill(1)]));
        lines::draw(frame, above, case);
        match &mut self.editor {
            Some(editor) => editor.draw(frame, below, ui),
            None => lines::draw(frame, below, message),
        }
    }
}
