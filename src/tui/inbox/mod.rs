//! The inbox: one item at a time, answered with one key.
//!
//! A key answers only the item that the last frame showed. When that one goes or changes, no other
//! takes its place until the user moves on.

mod draw;
mod order;

use std::time::Duration;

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

const SNOOZE: Duration = Duration::from_secs(60 * 60);

pub struct Inbox {
    /// The item on view, and its session, which has the cursor.
    shown: (ListPosition, Item),
    /// `shown` was in the last frame.
    is_drawn: bool,
    /// Answers on their way, by item. The task says whether one was taken.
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
        let item = cx.model.overview.inbox.iter().find(|item| item.session_id == session)?.clone();
        let mut inbox = Self::at((cx.position(), item), cx);
        inbox.begin_words(&cx.model);
        Some(Flow::open(inbox))
    }

    fn at(shown: (ListPosition, Item), cx: &mut Context) -> Self {
        cx.go_to(Some(shown.0));
        let (sent, field, list, text) = Default::default();
        Self { shown, is_drawn: false, sent, field, list, text }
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
            return Flow::Close;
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
        (self.shown, self.is_drawn, self.text) = (shown, false, Default::default());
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

    fn respond(&mut self, response: Response, cx: &mut Context) -> Flow {
        let item = &self.shown.1;
        let has_more =
            item.questions_left > 0 && matches!(response, Response::Choice(_) | Response::Words(_));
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
        if has_more {
            return Flow::Stay;
        }
        // An agent that has become blocked meanwhile comes before what was skipped.
        let has_blocked = self.waiting(&cx.models()).first().is_some_and(|it| it.1.blocks_agent);
        let goes_to_front = has_blocked && !self.shown.1.blocks_agent;
        self.go(cx, |(row, _), _| if goes_to_front { 0 } else { row })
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
                return Some(self.respond(Response::Words(words), cx));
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
                format!("That was answered or has changed; {next} goes on")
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
        let is_plain = cx.model.selected().is_some_and(|session| {
            session.why_approved_alone().is_none() && !session.lands_by_pull_request
        });
        // What is less than plain gets the dialog that says so.
        let response = self.response_to(action).filter(|_| action != Action::Approve || is_plain);
        if let Some(response) = response {
            if self.is_drawn {
                return Some(self.respond(response, cx));
            }
            cx.model.say(Tone::Plain, "That key came before this item was shown, and did nothing");
            return Some(Flow::Stay);
        }
        Some(match action {
            Action::Reply => {
                self.begin_words(&cx.model);
                Flow::Stay
            }
            Action::Type => Flow::HomeThen(Action::Type),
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
        self.sent.retain(|(_, task)| task.take() != Some(false));
        let (position, item) = &self.shown;
        let awaits_next_question = item.questions_left > 0 && self.is_sent(item);
        let next = cx.model.overview.inbox.iter().find(|it| it.session_id == item.session_id);
        let is_next = |it: &&Item| it.id != item.id && it.kind == Kind::Question;
        if let Some(next) = next.filter(is_next).filter(|_| awaits_next_question) {
            self.show((*position, next.clone()));
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.is_drawn = true;
        draw::inbox(self, frame, area, ui);
    }
}
