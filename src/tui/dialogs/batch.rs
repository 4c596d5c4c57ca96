//! One action on all marked sessions: one confirmation, then one summary.

use anyhow::{Result, anyhow};
use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::approval;
use crate::glyph::{ELLIPSIS, MINUS};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{self, Act};
use crate::session::view::SessionView;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::commands::{self, report, report_or_keep};
use crate::tui::field::Field;
use crate::tui::keymap::key_for;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain, spread, wrap};
use crate::tui::model::{DraftKey, Model, Tone};
use crate::tui::scope::Scope;
use crate::tui::scroll::Page;
use crate::tui::ui::{Ui, dialog_width};
use crate::tui::{marks, refusals};
use crate::user_env;

const WIDTH: u16 = 100;
const FIELD_ROWS: usize = 5;
const TREE_DIGITS: usize = 8;

pub struct Batch {
    action: Action,
    /// The sessions as they were when the dialog opened. An approval names these trees only.
    taken: Vec<SessionView>,
    left_out: Vec<String>,
    message: Option<Field>,
    /// Keys can arrive before the list has been drawn.
    was_seen: bool,
    page: Page,
}

impl Batch {
    pub fn new(action: Action, model: &Model) -> Self {
        let (mut taken, mut left_out) = (Vec::new(), Vec::new());
        for session in model.marked_sessions() {
            match marks::why_left_out(action, session) {
                Some(why) => left_out.push(why),
                None => taken.push(session.clone()),
            }
        }
        let message = (action == Action::Reply).then(|| {
            Field::paragraph(model.draft(DraftKey::ReplyToMarked), "Your message to each")
        });
        Self { action, taken, left_out, message, was_seen: false, page: Page::default() }
    }

    fn request(&self, session: &SessionView, text: String, cx: &Context) -> Option<Act> {
        let (model, env) = (&cx.model, user_env::of(&cx.jobs.project));
        let action = match self.action {
            Action::Approve => daemon::Action::Approve {
                tree: session.tree.clone(),
                force: false,
                message: model.drafts.get(&DraftKey::CommitMessage(session.id)).cloned(),
                revision: Some(session.revision),
                extent: Default::default(),
            },
            Action::Reply if session.is_sent_back_by_reply() => {
                daemon::Action::Reject { text, env }
            }
            Action::Reply => daemon::Action::Send { text, env },
            Action::Check => daemon::Action::Check { again: true },
            Action::Sync => daemon::Action::Sync { env },
            Action::Stop => daemon::Action::Stop,
            Action::Resume => daemon::Action::Resume { env },
            Action::Discard => daemon::Action::Discard,
            _ => return None,
        };
        let wait = matches!(self.action, Action::Approve | Action::Sync | Action::Discard);
        Some(Act { wait, ..commands::act(session.id, action) })
    }

    fn carry_out(&mut self, cx: &mut Context) -> Option<Flow> {
        let text = self.message.as_ref().map(Field::text);
        let request = |session| self.request(session, text.clone().unwrap_or_default(), cx);
        let requests = self.taken.iter().map(request).collect::<Option<Vec<_>>>()?;
        let (action, taken, left_out) = (self.action, self.taken.clone(), self.left_out.clone());
        cx.model.marked.clear();
        if text.is_some() {
            cx.model.drafts.remove(&DraftKey::ReplyToMarked);
        }
        cx.model.say(
            Tone::Plain,
            format!("Waiting for {}{ELLIPSIS}", text::count(taken.len(), "session")),
        );
        let conclude = move |model: &mut Model, answers: Vec<Result<SessionView>>| {
            let outcome = summary(action, &taken, &answers, left_out);
            let Some(text) = text else { return report(model, outcome) };
            let refused = taken.iter().zip(&answers).filter(|(_, answer)| answer.is_err());
            model.marked.extend(refused.map(|(session, _)| session.id));
            report_or_keep(model, outcome, DraftKey::ReplyToMarked, text);
        };
        cx.jobs.run(move |project| ask_all(project, action, requests), conclude);
        Some(Flow::Close)
    }

    fn row(&self, session: &SessionView, ui: &Ui, width: usize) -> Line<'static> {
        let longest = self.taken.iter().map(|it| it.name.as_str().len()).max().unwrap_or(0);
        let name = Line::from(vec![
            ui.strong(format!("{:longest$}", session.name.as_str())),
            ui.muted(format!("  {}", session.title)),
        ]);
        let mut facts = Vec::new();
        if self.action == Action::Approve {
            let how = if session.lands_by_pull_request { "pull request into" } else { "lands on" };
            facts.extend(
                session.lines.map(|(plus, minus)| ui.text(format!("+{plus} {MINUS}{minus}"))),
            );
            let tree =
                session.tree.iter().map(|tree| format!("{:.TREE_DIGITS$}", tree.to_string()));
            facts.extend(tree.map(|tree| ui.muted(tree)));
            facts.push(ui.text(format!("{how} {}", session.base)));
            let conflicts = !session.conflicts.is_empty();
            facts.extend(conflicts.then(|| plain("conflicts", ui.theme.attention)));
        } else if self.action == Action::Reply && session.is_sent_back_by_reply() {
            facts.push(ui.text(match session.comments {
                0 => "is sent back".into(),
                count => format!("is sent back with {}", text::count(count, "comment")),
            }));
        } else {
            let (_, word, style) = ui.status(session);
            facts.push(plain(word, style));
        }
        spread(name, lines::cut(ui.dotted(facts), width * 2 / 3), width)
    }

    fn rows(&self, ui: &Ui, width: usize) -> Vec<Line<'static>> {
        let mut rows: Vec<_> = self.taken.iter().map(|it| self.row(it, ui, width)).collect();
        if !self.left_out.is_empty() {
            rows.extend([Line::default(), ui.strong("Left out").into()]);
            rows.extend(wrap(&self.left_out.join("\n"), width, ui.theme.attention));
        }
        if self.action == Action::Discard {
            let key = key_for(Action::Restore);
            let promise = format!("\nThe work is kept: {key} brings back one session at a time.");
            rows.extend(wrap(&promise, width, Style::new()));
        }
        rows
    }
}

/// Sends all requests in one, so that a slow one holds up no other and quitting loses none.
fn ask_all(project: &Project, action: Action, requests: Vec<Act>) -> Vec<Result<SessionView>> {
    let count = requests.len();
    let answers = client::ask(project, daemon::ActTogether(requests))
        .unwrap_or_else(|error| vec![Err(error.into()); count]);
    let read = |answer: daemon::Answer<SessionView>| {
        let session = answer.map_err(|why| anyhow!(why))?;
        if action == Action::Approve {
            approval::outcome(session.clone())?;
        }
        Ok(session)
    };
    answers.into_iter().map(read).collect()
}

/// Sums up the answers. It is an error if the daemon refused any request.
fn summary(
    action: Action,
    taken: &[SessionView],
    answers: &[Result<SessionView>],
    left_out: Vec<String>,
) -> Result<String> {
    let done: Vec<_> = answers.iter().flatten().collect();
    let marked = text::count(taken.len() + left_out.len(), "session");
    let mut lines = vec![match marks::verbs(action).unwrap_or_default().1 {
        verb if done.len() == taken.len() && left_out.is_empty() => format!("{verb} {marked}"),
        verb => format!("{verb} {} of {marked}", done.len()),
    }];
    lines.extend(taken.iter().zip(answers).filter_map(|(session, answer)| {
        let (name, why) = (session.name.as_str(), format!("{:#}", answer.as_ref().err()?));
        Some(if why.starts_with(name) { why } else { format!("{name}: {why}") })
    }));
    let conflicts_with_base = |it: &&&SessionView| it.conflicts.iter().any(|c| c.with == it.base);
    if action == Action::Sync {
        lines.extend(done.iter().filter(conflicts_with_base).map(|it| it.sync_report()));
    }
    lines.extend(left_out);
    let text = lines.join("\n");
    if done.len() == taken.len() { Ok(text) } else { Err(anyhow!(text)) }
}

impl Layer for Batch {
    fn scopes(&self) -> &'static [Scope] {
        match self.message {
            Some(_) => &[Scope::Reply, Scope::Dialog],
            None => &[Scope::Marked, Scope::Moving, Scope::Dialog],
        }
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        refusals::general_refusal(self.action, model).filter(|_| action == Action::Confirm)
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match (action, &mut self.message) {
            (Action::Move(motion), _) => self.page.go(motion),
            (Action::NewLine, Some(field)) => field.insert("\n"),
            (Action::Confirm, Some(field)) if field.is_blank() => {}
            (Action::Confirm, None) if !self.was_seen => {}
            (Action::Confirm, _) => return self.carry_out(cx),
            (Action::Close, Some(field)) => {
                cx.model.drafts.insert(DraftKey::ReplyToMarked, field.text());
                return Some(Flow::Close);
            }
            _ => return None,
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, _: &mut Context) -> Flow {
        if let Some(field) = &mut self.message {
            field.input(event);
        }
        Flow::Stay
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        self.was_seen = true;
        let rows = self.rows(ui, dialog_width(area, WIDTH));
        let field_rows = if self.message.is_some() { FIELD_ROWS + 1 } else { 0 };
        let sessions = text::count(self.taken.len(), "session");
        let ending = if self.message.is_some() { "" } else { "?" };
        let (verb, _) = marks::verbs(self.action).unwrap_or_default();
        let title = ui.strong(format!("{verb} {sessions}{ending}"));
        let below = self.page.draw(frame, area, vec![title], (WIDTH, field_rows), rows, ui);
        if let Some(message) = &mut self.message {
            let [_gap, field] = below.layout(&Layout::vertical([Length(1), Fill(1)]));
            message.draw(frame, field, ui);
        }
    }
}
