//! Starts sessions, from issues or from a prompt.

use anyhow::Result;
use crossterm::event::Event;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;

use super::agent_choice::AgentChoice;
use super::database;
use super::dropped::{self, DroppedFiles};
use super::issues::IssuePicker;
use super::start::{StartOption, StartPicker};
use crate::protocol::client;
use crate::protocol::daemon::{GetIssues, IssueList, New};
use crate::protocol::repository::GetBranches;
use crate::tui::actions::Action;
use crate::tui::field::Field;
use crate::tui::jobs::Task;
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain};
use crate::tui::model::{DraftKey, Model};
use crate::tui::scope::Scope;
use crate::tui::ui::Ui;
use crate::user_env;

pub struct NewSessions {
    loading: Task<Result<IssueList>>,
    picker: IssuePicker,
    prompt: Field,
    is_writing: bool,
    plans: bool,
    asks: bool,
    files: DroppedFiles,
    start: StartPicker,
    is_choosing_start: bool,
    reading_branches: Task<Result<Vec<String>>>,
    branches: Vec<String>,
    choice: AgentChoice,
}

impl NewSessions {
    pub fn new(cx: &Context) -> Self {
        let mut files = DroppedFiles::default();
        let draft = files.take_from_draft(cx.model.draft(DraftKey::Prompt), &cx.jobs);
        let prompt = Field::paragraph(draft, "What should the agent do?");
        Self {
            loading: cx.jobs.stream(|jobs, deliver| {
                let list = |is_fresh| {
                    let request = GetIssues {
                        env: user_env::of(&jobs.project),
                        is_fresh,
                        with_bodies: false,
                    };
                    client::ask(&jobs.project, request)
                };
                let cached = list(false).ok().filter(|list| !list.issues.is_empty());
                if cached.is_none_or(|list| deliver(Ok(list))) {
                    deliver(list(true));
                }
            }),
            picker: IssuePicker::new(),
            is_writing: !prompt.is_blank(),
            plans: false,
            asks: false,
            files,
            start: StartPicker::new(),
            is_choosing_start: false,
            reading_branches: cx.jobs.spawn(|jobs| client::ask(&jobs.project, GetBranches)),
            branches: Vec::new(),
            prompt,
            choice: AgentChoice::new(&cx.jobs, None),
        }
    }

    fn load(&mut self, answer: Result<IssueList>) {
        let failed =
            |error| IssueList { problems: vec![format!("{error:#}")], ..IssueList::default() };
        let list = answer.unwrap_or_else(failed);
        let has_nothing =
            list.issues.is_empty() && list.problems.is_empty() && list.cached.is_none();
        if has_nothing && !self.is_writing {
            self.write_prompt();
        }
        self.picker.load(list);
    }

    /// Switches to the prompt, and starts it with the search text, which often was meant as one.
    fn write_prompt(&mut self) {
        if self.prompt.is_blank() {
            self.prompt.insert(&self.picker.query.text());
        }
        self.is_writing = true;
    }

    fn start(&self, issues: Vec<String>, prompt: Option<String>, cx: &mut Context) -> Flow {
        let unused = if prompt.is_some() { String::new() } else { self.prompt.text() };
        cx.model.drafts.insert(DraftKey::Prompt, unused);
        let env = user_env::of(&cx.jobs.project);
        let request = New {
            issues,
            is_question: self.asks && prompt.is_some(),
            is_typed: !cx.model.run_by_agent,
            prompt,
            attachments: self.files.paths(),
            // With none, the daemon takes the default or says that none is installed.
            agent: self.choice.agent(),
            model: self.choice.model(),
            plan: self.plans,
            on: self.start.chosen(StartOption::On).next(),
            after: self.start.chosen(StartOption::After).collect(),
            base: self.start.chosen(StartOption::Base).next(),
            env,
            folder: std::env::current_dir().ok(),
            ..New::default()
        };
        database::start_sessions(&cx.jobs, request, None);
        Flow::Close
    }

    /// Draws the rows of options at the foot of `area`, and returns the rest.
    fn draw_options(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) -> Rect {
        let area = self.start.draw_summary(frame, area, ui);
        let paths = self.files.paths();
        let mut offers = Line::default();
        if self.is_writing {
            let outcome = if self.asks { "make it a task" } else { "only ask" };
            offers.extend(ui.offer(Action::Ask, outcome).into_iter().chain([ui.text("  ")]));
        }
        offers.extend(paths.is_empty().then(|| ui.muted("Drop a file here to attach it")));
        let area = self.choice.draw(frame, area, offers, ui);
        if paths.is_empty() {
            return area;
        }
        let [rest, row] = area.layout(&Layout::vertical([Fill(1), Length(1)]));
        let names: Vec<_> = paths.iter().filter_map(|it| it.file_name()?.to_str()).collect();
        let attached = plain(format!("Attached: {}", names.join(", ")), ui.theme.accent);
        let offer = ui.offer(Action::Detach, "remove");
        let attached =
            lines::cut(attached.into(), usize::from(row.width).saturating_sub(offer.width() + 2));
        lines::draw(
            frame,
            row,
            [attached.into_iter().chain([ui.text("  ")]).chain(offer).collect()],
        );
        rest
    }
}

impl Layer for NewSessions {
    fn scopes(&self) -> &'static [Scope] {
        if self.is_choosing_start {
            &[Scope::Start, Scope::Choosing]
        } else if self.choice.is_typing() {
            &[Scope::Model]
        } else if self.is_writing {
            &[Scope::Prompt, Scope::Dialog]
        } else {
            &[Scope::Issues, Scope::Choosing, Scope::Dialog]
        }
    }

    fn refusal(&self, action: Action, _: &Model) -> Option<String> {
        let takes_current = action == Action::Mark || self.picker.marked.is_empty();
        match action {
            _ if self.is_choosing_start || self.choice.is_typing() => None,
            Action::NextAgent | Action::ChooseModel => self.choice.refusal(action),
            Action::Confirm | Action::Mark if !self.is_writing && takes_current => {
                let issue = self.picker.current()?;
                Some(format!("{} already has issue {}", issue.session.as_ref()?, issue.id))
            }
            _ => None,
        }
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            _ if self.is_choosing_start => self.is_choosing_start = self.start.act(action),
            _ if self.choice.act(action) => {}
            Action::ChooseStart => {
                self.start.open(&cx.model.overview, &self.branches);
                self.is_choosing_start = true;
            }
            Action::Move(motion) => self.picker.go(motion),
            Action::Pick(row) => self.picker.pick(row),
            Action::Mark => self.picker.mark(),
            Action::NewLine => self.prompt.insert("\n"),
            Action::PlanFirst => (self.plans, self.asks) = (!self.plans, false),
            Action::Ask => (self.asks, self.plans) = (!self.asks, false),
            Action::Detach => self.files.remove_last(),
            Action::Switch if self.is_writing => self.is_writing = false,
            Action::Switch => self.write_prompt(),
            Action::Confirm if self.is_writing && self.prompt.is_blank() => {}
            Action::Confirm if self.is_writing => {
                return Some(self.start(Vec::new(), Some(self.prompt.text()), cx));
            }
            Action::Confirm if !self.picker.marked.is_empty() => {
                return Some(self.start(self.picker.marked.clone(), None, cx));
            }
            Action::Confirm if self.picker.list.is_some() => match self.picker.current() {
                Some(issue) => return Some(self.start(vec![issue.id.clone()], None, cx)),
                None => self.write_prompt(),
            },
            Action::Close => {
                let draft = dropped::draft(&self.prompt.text(), &self.files.paths());
                cx.model.drafts.insert(DraftKey::Prompt, draft);
                return Some(Flow::Close);
            }
            _ => {}
        }
        Some(Flow::Stay)
    }

    fn input(&mut self, event: Event, cx: &mut Context) -> Flow {
        match event {
            _ if self.is_choosing_start => self.start.input(event),
            _ if self.choice.is_typing() => self.choice.input(event),
            Event::Paste(ref text) if self.files.take(text, &cx.jobs) => {}
            _ if self.is_writing => self.prompt.input(event),
            Event::Paste(ref text) if text.trim().contains(['\n', '\r']) => {
                self.write_prompt();
                self.prompt.input(event);
            }
            _ => self.picker.input(event),
        }
        Flow::Stay
    }

    fn refresh(&mut self, cx: &mut Context) {
        if let Some(answer) = self.loading.take() {
            self.load(answer);
        }
        self.choice.refresh();
        let pasted = self.files.refresh();
        if !pasted.is_empty() {
            self.write_prompt();
            self.prompt.insert(&pasted);
        }
        if let Some(Ok(branches)) = self.reading_branches.take() {
            self.start.load(&cx.model.overview, &branches);
            self.branches = branches;
        }
        self.picker.fetch_body(&cx.jobs);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, ui: &Ui) {
        if self.is_choosing_start {
            return self.start.draw(frame, area, ui);
        }
        let mut title = vec![ui.strong("New session")];
        title.extend((ui.models.len() > 1).then(|| ui.strong(&ui.model.repository)));
        title.extend(self.choice.summary(ui));
        title.extend(self.plans.then(|| plain("plan first", ui.theme.accent)));
        if self.is_writing {
            title.extend(self.asks.then(|| plain("question", ui.theme.accent)));
            let inside = ui.dialog(frame, area, ui.dotted(title), (76, 12));
            let inside = self.draw_options(frame, inside, ui);
            return self.prompt.draw(frame, inside, ui);
        }
        title.extend(self.picker.summary(ui));
        if let count @ 1.. = self.picker.marked.len() {
            title.push(plain(format!("{count} marked"), ui.theme.accent));
        }
        let inside = ui.dialog(frame, area, ui.dotted(title), (140, 26));
        let inside = self.draw_options(frame, inside, ui);
        self.picker.draw(frame, inside, ui);
    }
}
