//! Dialogs that are a page of text, perhaps with one thing to agree to.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::glyph::{DOT, DOWNWARD};
use crate::protocol::daemon::{self, Hold, Trust};
use crate::protocol::locks::LockUser;
use crate::session::view::SessionView;
use crate::tui::actions::{self, Action, Scope, key_for};
use crate::tui::commands::{self, NOT_FOR_AGENTS, report};
use crate::tui::layer::{Context, Flow, Layer};
use crate::tui::lines::{self, plain, spread, wrap};
use crate::tui::look::{Look, dialog_width};
use crate::tui::model::Model;
use crate::tui::{gates, pulls};

const WIDTH: u16 = 76;
const TRUST_WIDTH: u16 = 110;
/// For a group's keys, unless they need more.
const KEY_COLUMNS: usize = 10;
const LABEL_COLUMNS: usize = 10;

type Content = Box<dyn Fn(&Look, usize) -> Vec<Line<'static>>>;
type Agreed = Box<dyn FnOnce(&mut Context)>;

pub struct Sheet {
    title: String,
    width: u16,
    scopes: &'static [Scope],
    subject: Option<u64>,
    content: Content,
    agreed: Option<Agreed>,
    top: usize,
    page: usize,
    last_top: usize,
}

impl Sheet {
    fn new(title: String, content: impl Fn(&Look, usize) -> Vec<Line<'static>> + 'static) -> Self {
        Self {
            title,
            width: WIDTH,
            scopes: &[Scope::Moving, Scope::Reading],
            subject: None,
            content: Box::new(content),
            agreed: None,
            top: 0,
            page: 0,
            last_top: 0,
        }
    }
}

impl Layer for Sheet {
    fn scopes(&self) -> &'static [Scope] {
        self.scopes
    }

    fn subject(&self) -> Option<u64> {
        self.subject
    }

    fn refusal(&self, action: Action, model: &Model) -> Option<String> {
        let decides = self
            .scopes
            .iter()
            .any(|scope| matches!(scope, Scope::Trust | Scope::Undo | Scope::Publish));
        (action == Action::Confirm && decides && model.run_by_agent)
            .then(|| NOT_FOR_AGENTS.to_owned())
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> Option<Flow> {
        match action {
            Action::Move(motion) => {
                self.top = motion.apply(self.top, self.page, self.last_top);
                Some(Flow::Stay)
            }
            Action::Confirm => {
                self.agreed.take()?(cx);
                Some(Flow::Close)
            }
            _ => None,
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, look: &Look) {
        let rows = (self.content)(look, dialog_width(area, self.width));
        let mut title = Line::from(look.strong(&self.title));
        self.page = rows.len().min(usize::from(area.height).saturating_sub(2));
        self.last_top = rows.len() - self.page;
        self.top = self.top.min(self.last_top);
        if let below @ 1.. = self.last_top - self.top {
            title.push_span(look.muted(format!(" {DOT} {DOWNWARD} {below} more")));
        }
        let inside = look.dialog(frame, area, title, (self.width, rows.len()));
        look.scrollbar(frame, Rect { width: inside.width + 1, ..inside }, self.top, rows.len());
        lines::draw(frame, inside, rows.into_iter().skip(self.top));
    }
}

/// All keys, those of `first` first.
pub fn help(first: Scope) -> Sheet {
    Sheet::new("Keys".into(), move |look, _| {
        let mut groups: Vec<_> = actions::groups().collect();
        groups.sort_by_key(|(_, group)| group[0].scope != first);
        let mut rows = Vec::new();
        for (heading, group) in groups {
            rows.extend([Line::default(), look.strong(heading).into()]);
            let keys = group.iter().map(|it| plain(it.all_keys().join(" "), look.theme.key));
            let columns = keys.clone().map(|keys| keys.width() + 2).fold(KEY_COLUMNS, usize::max);
            for (binding, keys) in group.iter().zip(keys) {
                let mut row = spread(keys, "", columns);
                row.push_span(binding.help);
                if binding.action == Action::Quit {
                    let hint = look.model.options.quit_hint.as_deref().unwrap_or("agents go on");
                    row.push_span(look.text(format!("; {hint}")));
                }
                rows.push(row);
            }
        }
        rows.split_off(1)
    })
}

pub fn details(session: &SessionView) -> Sheet {
    let id = session.id;
    let content = move |look: &Look, width: usize| {
        let Some(session) = look.model.session(id) else { return Vec::new() };
        let files = |other: &crate::session::view::Conflict| {
            format!("{}: {}\n", other.with, other.files.join(", "))
        };
        let facts = [
            ("Task", session.title.clone()),
            (
                "State",
                format!("{}\n{}", look.status(session).1, session.detail.as_deref().unwrap_or("")),
            ),
            ("Summary", session.summary.clone().unwrap_or_default()),
            ("Agent", session.agent.clone()),
            ("Tokens", session.usage.map(|usage| usage.to_string()).unwrap_or_default()),
            ("Branch", format!("{}, from {}", session.branch, session.base)),
            ("Pull", session.pull_request.iter().map(|pull| pull.describe()).collect()),
            ("Worktree", session.worktree.display().to_string()),
            ("Ports", format!("from {}", session.port)),
            ("Conflicts", session.conflicts.iter().map(files).collect()),
            ("Overlaps", session.overlaps.iter().map(files).collect()),
            ("Notes", session.notes.join("\n")),
        ];
        let mut rows = Vec::new();
        for (label, value) in facts {
            let value = wrap(&value, width.saturating_sub(LABEL_COLUMNS), Style::new());
            for (at, mut row) in value.into_iter().enumerate() {
                let label = if at == 0 { label } else { "" };
                row.spans.insert(0, look.muted(format!("{label:LABEL_COLUMNS$}")));
                rows.push(row);
            }
        }
        rows.push(Line::default());
        rows.extend(gates::lines(session, look, width));
        rows.extend(gates::findings(session, look));
        rows
    };
    Sheet { subject: Some(id), ..Sheet::new(session.name.to_string(), content) }
}

pub fn discard(session: &SessionView) -> Sheet {
    let (id, name, key) = (session.id, session.name.clone(), key_for(Action::Restore));
    let text = format!(
        "\nIts agent stops and its worktree is removed.\nThe work is kept: {key} brings it back.\n\n"
    );
    let sheet =
        Sheet::new(format!("Discard {name}?"), move |_, width| wrap(&text, width, Style::new()));
    let done = format!("Discarded {name}; {key} brings it back");
    let agreed = move |cx: &mut Context| {
        let request = daemon::Act { wait: true, ..commands::act(id, daemon::Action::Discard) };
        cx.jobs.ask(request, |model, answer| report(model, answer.map(|_| done)));
    };
    let scopes = &[Scope::Discard, Scope::Dialog];
    Sheet { width: 50, scopes, subject: Some(id), agreed: Some(Box::new(agreed)), ..sheet }
}

/// It approves the plan that it shows, and no later one.
pub fn plan(session: &SessionView) -> Sheet {
    let (id, name) = (session.id, session.name.clone());
    let plan = session.plan.as_ref().map(|plan| plan.text.clone()).unwrap_or_default();
    let warning = gates::early_changes(session);
    let sheet = Sheet::new(format!("Approve the plan of {name}?"), move |look, width| {
        let warning = warning.iter().flat_map(|text| wrap(text, width, look.theme.attention));
        warning.chain(wrap(&plan, width, Style::new())).collect()
    });
    let (tree, revision) = (session.tree.clone(), Some(session.revision));
    let agreed = move |cx: &mut Context| {
        let action = daemon::Action::Approve { tree, force: false, message: None, revision };
        let done = format!("Approved the plan of {name}");
        cx.jobs.ask(commands::act(id, action), |model, answer| report(model, answer.map(|_| done)));
    };
    let scopes = &[Scope::Plan, Scope::Moving, Scope::Dialog];
    Sheet { scopes, subject: Some(id), agreed: Some(Box::new(agreed)), ..sheet }
}

pub fn publish(session: &SessionView) -> Sheet {
    let (id, name, branch) = (session.id, &session.name, &session.branch);
    let tree = session.tree.clone();
    let title = match pulls::open_number(session) {
        Some(number) => format!("Push {name} to #{number} without approving it?"),
        None => format!("Publish {name} as a draft pull request?"),
    };
    let text = format!(
        "\nThe changes are pushed to {branch}, so that CI runs. Whoever can read the repository \
         sees them, and a push cannot be taken back.\nThis approves nothing.\n\n"
    );
    let sheet = Sheet::new(title, move |_, width| wrap(&text, width, Style::new()));
    let agreed = move |cx: &mut Context| {
        let action = daemon::Action::Publish { tree, force: false };
        cx.jobs.ask(daemon::Act { wait: true, ..commands::act(id, action) }, |model, answer| {
            report(model, answer.and_then(|session| pulls::push_report(&session)))
        });
    };
    let scopes = &[Scope::Publish, Scope::Dialog];
    Sheet { width: 64, scopes, subject: Some(id), agreed: Some(Box::new(agreed)), ..sheet }
}

pub fn undo(session: &SessionView) -> Sheet {
    let (id, name, base) = (session.id, session.name.clone(), &session.base);
    let text = format!(
        "\n{base} is moved back, or gets a revert if the commit was pushed or built on.\n\
         The session comes back with its changes.\n\n"
    );
    let title = format!("Undo the landing of {name}?");
    let sheet = Sheet::new(title, move |_, width| wrap(&text, width, Style::new()));
    let agreed = move |cx: &mut Context| {
        let action = daemon::Action::Undo { force: false, env: crate::process::Env::of_user() };
        cx.jobs.ask(
            daemon::Act { wait: true, ..commands::act(id, action) },
            move |model, answer| {
                answer.iter().for_each(|_| model.select_when_listed(id));
                report(model, answer.map(|_| format!("Took back the landing of {name}")));
            },
        );
    };
    let scopes = &[Scope::Undo, Scope::Dialog];
    Sheet { width: 60, scopes, agreed: Some(Box::new(agreed)), ..sheet }
}

pub fn end_holder(resource: &str, holder: &LockUser) -> Sheet {
    let (who, command, holder) = (holder.who(), &holder.command, holder.clone());
    let text = format!(
        "\n{command}\n\nThis command and all that it started are ended, and the next in line goes on.\n\n"
    );
    let done = format!("Ended `{command}` of {who}");
    let title = format!("End {who}'s hold on {resource}?");
    let sheet = Sheet::new(title, move |_, width| wrap(&text, width, Style::new()));
    let agreed = move |cx: &mut Context| {
        cx.jobs.run(
            move |project| crate::lock::end(project, &holder),
            |model, outcome| report(model, outcome.map(|()| done)),
        );
    };
    let scopes = &[Scope::EndHolder, Scope::Dialog];
    Sheet { width: 60, scopes, agreed: Some(Box::new(agreed)), ..sheet }
}

/// `None` if there is nothing to trust.
pub fn trust(model: &Model) -> Option<Sheet> {
    let Some(Hold::Untrusted { changes, fingerprint }) = model.overview.hold.clone() else {
        return None;
    };
    let sheet = Sheet::new("Trust spinney.toml?".into(), move |look, width| {
        let about = "This repository's config is new or has changed. Its commands will run as you. \
            Nothing starts or lands until you trust it.\n\n";
        let mut rows = wrap(about, width, Style::new());
        for (at, section) in changes.sections().iter().enumerate() {
            rows.extend((at > 0).then(Line::default));
            rows.push(look.strong(section.heading).into());
            for line in section.lines {
                let style = match line.starts_with('+') {
                    _ if !section.has_commands => look.theme.muted,
                    true => look.theme.added,
                    false => look.theme.removed,
                };
                // Only the start of a setting is at the margin, where its `+` or `-` is.
                rows.extend(lines::wrap_hanging(line, width, 2, style));
            }
        }
        rows
    });
    let agreed = |cx: &mut Context| {
        cx.jobs.ask(Trust { fingerprint }, |model, answer| {
            report(model, answer.map(|()| "Trusted spinney.toml".into()));
        });
    };
    let scopes = &[Scope::Trust, Scope::Moving, Scope::Reading];
    Some(Sheet { width: TRUST_WIDTH, scopes, agreed: Some(Box::new(agreed)), ..sheet })
}
