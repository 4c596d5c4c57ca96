//! The inbox: one item at a time, answered with one key.
//!
//! A key answers only an item that the user has had time to see. When that one goes or changes, no other
//! takes its place until the user moves on.

mod draw;
mod order;

use std::time::{Duration, Instant};

use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Rect;

pub use order::{LastTab, items};

use super::actions::Action;
use super::commands::{report, report_or_keep};
use super::field::Field;
use super::jobs::{Message, Task};
use super::keymap::key_for;
use super::layer::{Context, Flow, Layer, Shape};
use super::model::{DraftKey, Model, Tone};
use super::repositories::ListPosition;
use super::scope::Scope;
use super::scroll::{Cursor, Motion};
use super::ui::Ui;
use crate::protocol::client;
use crate::protocol::inbox::AnswerItem;
use crate::session::inbox::{APPROVE, Item, Kind, Response};
use crate::user_env;

/// A key that comes sooner after an item was drawn was pressed twice, or is being held.
const GLANCE: Duration = Duration::from_millis(200);
const SNOOZE: Duration = Duration::from_secs(60 * 60);

pub struct Inbox {
    /// The item on view, and its session, which has the cursor.
    shown: (ListPosition, Item),
    /// When the text on view was first drawn.
    drawn: Option<Instant>,
    /// The user is done with `shown`, so the next item may take its place.
    is_answered: bool,
    /// The items that are answered and still listed. The task says whether the answer was taken.
    sent: Vec<(String, Task<bool>)>,
    /// The user's own words, while they are being typed.
    field: Option<Field>,
    list: Cursor,
    text: draw::Scroll,
}

impl Inbox {
    /// Opens at the first item.
    pub fn open(cx: &mut Context) -> Flow {
        let first =
            items(&cx.models()).first().map(|(position, item)| (*position, (*item).clone()));
        first.map_or(Flow::Stay, |first| Flow::open(Self::at(first, cx)))
    }

    /// Opens at the selected session's dialog, if its agent has one open. A message would wait
    /// behind that.
    pub fn at_open_dialog(cx: &mut Context) -> Option<Flow> {
        let session = cx.model.selected().filter(|session| session.is_in_dialog())?.id;
        let item = cx.model.overview.inbox.iter().find(|item| item.session_id == session);
        let item = item.filter(|item| !item.only_in_pane)?.clone();
        let mut inbox = Self::at((cx.position(), item), cx);
        inbox.begin_words(&cx.model);
        Some(Flow::open(inbox))
    }

    fn at(shown: (ListPosition, Item), cx: &mut Context) -> Self {
        cx.go_to(Some(shown.0));
        let (sent, field, list, text) = Default::default();
        Self { shown, drawn: None, is_answered: false, sent, field, list, text }
    }

    fn is_sent(&self, item: &Item) -> bool {
        self.sent.iter().any(|(id, _)| *id == item.id)
    }

    fn waiting<'a>(&self, models: &[&'a Model]) -> Vec<(ListPosition, &'a Item)> {
        items(models).into_iter().filter(|(_, item)| !self.is_sent(item)).collect()
    }

    fn is_current(&self, model: &Model) -> bool {
        let item = &self.shown.1;
        model.is_online()
            && !self.is_sent(item)
            && model.overview.inbox.iter().any(|it| it.id == item.id)
    }

    /// Shows the item that `pick` chooses, given the row of the present one and how many there are.
    /// An item that has gone counts as the first of those after it, with `false`.
    fn go(&mut self, cx: &mut Context, pick: impl Fn((usize, bool), usize) -> usize) -> Flow {
        let waiting = self.waiting(&cx.models());
        if waiting.is_empty() {
            self.is_answered = true;
            return Flow::Stay;
        }
        let shown = &self.shown.1;
        let row = match waiting.iter().position(|(_, item)| item.id == shown.id) {
            Some(row) => (row, true),
            None => (waiting.partition_point(|(_, item)| item.rank() < shown.rank()), false),
        };
        let (position, item) = waiting[pick(row, waiting.len()) % waiting.len()];
        if item.id != shown.id {
            self.show((position, item.clone()));
            cx.go_to(Some(position));
        }
        Flow::Stay
    }

    fn show(&mut self, shown: (ListPosition, Item)) {
        self.shown = shown;
        (self.drawn, self.is_answered, self.text) = Default::default();
    }

    /// Goes on from an item that was answered, as soon as there is one to go to.
    fn move_on(&mut self, cx: &mut Context) {
        let (position, item) = &self.shown;
        let of_session = cx.model.overview.inbox.iter().find(|it| it.session_id == item.session_id);
        match of_session.filter(|_| item.questions_left > 0) {
            // The dialog's next question is about to come, or has.
            Some(same) if same.id == item.id => {}
            Some(next) => self.show((*position, next.clone())),
            None => {
                // An agent that has become blocked meanwhile comes before work that was skipped.
                let waiting = self.waiting(&cx.models());
                let to_front = !item.blocks_agent && waiting.iter().any(|it| it.1.blocks_agent);
                self.go(cx, |(row, _), _| if to_front { 0 } else { row });
            }
        }
    }

    /// Answers with one key, if the user can have read what that answers.
    fn respond_to_key(&mut self, action: Action, response: Response, cx: &mut Context) {
        if self.drawn.is_none_or(|drawn| drawn.elapsed() < GLANCE) {
            self.drawn = None;
            return cx
                .model
                .say(Tone::Plain, "That key came too soon after the last, and did nothing");
        }
        let allows = action == Action::Yes && self.shown.1.kind == Kind::Permission;
        if allows && !self.text.has_shown_end() {
            self.text.go(Motion::PageDown);
            self.drawn = None;
        } else {
            self.respond(response, cx);
        }
    }

    fn begin_words(&mut self, model: &Model) {
        let Item { kind, session_id, only_in_pane, .. } = self.shown.1;
        let hint = match kind {
            Kind::Permission => "Deny it, and say what to do instead",
            Kind::Question => "Your answer",
            Kind::Plan | Kind::Ready => "What should change?",
            Kind::Failed => "Your message",
        };
        let draft = model.draft(DraftKey::Reply(session_id));
        self.field = (!only_in_pane).then(|| Field::paragraph(draft, hint));
    }

    fn respond(&mut self, response: Response, cx: &mut Context) {
        let item = &self.shown.1;
        let (id, draft) = (item.id.clone(), DraftKey::Reply(item.session_id));
        let task = cx.jobs.spawn(move |jobs| {
            let env = user_env::of(&jobs.project);
            let request = AnswerItem { id, response: response.clone(), wait: false, env };
            let answer = client::ask(&jobs.project, request);
            let is_taken = answer.is_ok();
            jobs.post(Message::Apply(Box::new(move |model| match response {
                Response::Words(words) => report_or_keep(model, answer, draft, words),
                _ => report(model, answer),
            })));
            is_taken
        });
        self.sent.push((item.id.clone(), task));
        self.is_answered = true;
    }

    fn response_to(&self, action: Action) -> Option<Response> {
        let item = &self.shown.1;
        let choice = match action {
            Action::Dismiss => return Some(Response::Dismiss),
            Action::Snooze => return Some(Response::Snooze(SNOOZE)),
            Action::Yes => item.yes()?,
            Action::No => item.no()?,
            Action::Choose(number) if item.kind == Kind::Question => {
                item.choices.get(number - 1)?
            }
            Action::Approve if item.kind == Kind::Ready => APPROVE,
            _ => return None,
        };
        Some(Response::Choice(choice.into()))
    }

    fn act_on_words(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        let (field, draft) = (self.field.as_mut()?, DraftKey::Reply(self.shown.1.session_id));
        match action {
            Action::NewLine => field.insert("\n"),
            Action::Close => drop(cx.model.drafts.insert(draft, self.field.take()?.text())),
            Action::Confirm if !field.is_blank() => {
                cx.model.drafts.remove(&draft);
                let words = self.field.take()?.text();
                self.respond(Response::Words(words), cx);
            }
            _ => {}
        }
        Some(Flow::Stay)
    }
}

impl Layer for Inbox {
    fn shape(&self) -> Shape {
        Shape::Screen
    }

    fn scopes(&self) -> &'static [Scope] {
        match self.field {
            Some(_) => &[Scope::Reply, Scope::Dialog],
            None => &[Scope::Inbox, Scope::Moving, Scope::Reading, Scope::Screen],
        }
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        use Action::*;
        let (item, name) = (&self.shown.1, &self.shown.1.session);
        let answers = matches!(action, Yes | No | Choose(_) | Dismiss | Snooze);
        Some(match action {
            _ if (answers || matches!(action, Approve | Reply | Confirm | Review | Log | Type))
                && !self.is_current(model) =>
            {
                let next = key_for(if self.field.is_some() { Close } else { Next });
                match self.is_answered {
                    true => "There is nothing to answer".into(),
                    false => format!("That was answered or has changed; {next} goes on"),
                }
            }
            Yes | No | Choose(_) | Reply if item.only_in_pane => {
                format!("Only the pane of {name} can answer this: press {}", key_for(Type))
            }
            Approve if item.blocks_agent => format!("{name} has nothing to land yet"),
            Confirm if model.run_by_agent => super::refusals::NOT_FOR_AGENTS.into(),
            _ if answers && self.response_to(action).is_none() => "That is no answer here".into(),
            _ => return None,
        })
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        if self.field.is_some() {
            return self.act_on_words(action, cx);
        }
        self.is_answered &= !self.is_current(&cx.model);
        let is_plain = cx.model.selected().is_some_and(|session| {
            let has_draft = !cx.model.draft(DraftKey::CommitMessage(session.id)).is_empty();
            session.why_approved_alone().is_none() && !session.lands_by_pull_request && !has_draft
        });
        // What is less than plain gets the dialog that says so.
        let response = self.response_to(action).filter(|_| action != Action::Approve || is_plain);
        if let Some(response) = response {
            self.respond_to_key(action, response, cx);
            return Some(Flow::Stay);
        }
        Some(match action {
            Action::Reply => {
                self.begin_words(&cx.model);
                Flow::Stay
            }
            Action::Type => Flow::CloseThen(Action::Type),
            Action::Move(motion) if self.text.go(motion) => Flow::Stay,
            Action::Next => self.go(cx, |(row, is_there), _| row + usize::from(is_there)),
            Action::Previous => self.go(cx, |(row, _), count| row + count - 1),
            Action::Move(Motion::Down) => {
                self.go(cx, |(row, is_there), count| (row + usize::from(is_there)).min(count - 1))
            }
            Action::Move(Motion::Up) => self.go(cx, |(row, _), _| row.saturating_sub(1)),
            Action::Move(_) => Flow::Stay,
            Action::Pick(row) => self.go(cx, |_, _| row),
            _ => return None,
        })
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Some(field) = &mut self.field {
            field.input(event);
        }
        Flow::Stay
    }

    fn refresh(&mut self, cx: &mut Context) {
        let listed = items(&cx.models());
        let is_listed = |id: &str| listed.iter().any(|(_, item)| item.id == id);
        self.sent.retain(|(id, task)| is_listed(id) && task.take() != Some(false));
        if self.is_answered && !self.is_current(&cx.model) {
            self.move_on(cx);
        }
    }

    fn take_back_keyboard(&mut self, cx: &mut Context) -> bool {
        cx.go_to(Some(self.shown.0));
        (self.is_answered, self.drawn) = (true, None);
        true
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.drawn.get_or_insert_with(Instant::now);
        draw::inbox(self, frame, area, ui);
    }
}
