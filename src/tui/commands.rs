//! What each action does wherever it is offered.

use anyhow::Result;

use super::actions::Action;
use super::dialogs::{
    self, Approval, Filter, Handoff, Locks, NewSessions, Reply, Timeline, questions, reference,
};
use super::home::{Grid, Typing};
use super::inbox::Inbox;
use super::jobs::{Jobs, Message, Task};
use super::keymap::key_for;
use super::layer::{Context, Flow};
use super::logs::Logs;
use super::model::{DraftKey, Model, Shell, Tone};
use super::refusals::can_resume;
use super::review::ReviewScreen;
use super::{open_session, pulls};
use crate::pane::Viewer;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{self, Act, ActOnAll, Ask, Find, OpenShell, Target};
use crate::session::view::{SessionView, State};
use crate::text;
use crate::user_env;

pub fn perform(action: Action, cx: &mut Context) -> Flow {
    match action {
        Action::Close => return Flow::Close,
        Action::Quit => return Flow::Quit,
        Action::New => return Flow::open(NewSessions::new(cx)),
        Action::Grid => return Flow::open(Grid::default()),
        Action::Locks => return Flow::open(Locks::default()),
        Action::History => cx.pane.viewer().into_iter().for_each(Viewer::open_history),
        Action::Filter => return Flow::open(Filter::new(&cx.model)),
        Action::Trust => return questions::trust(&cx.model).map_or(Flow::Stay, Flow::open),
        Action::Init => super::first_run::init(&cx.jobs),
        Action::Mark => cx.model.mark(),
        Action::MarkAll => cx.model.mark_all(),
        Action::ClearFilter if cx.model.filter.is_empty() => cx.model.marked.clear(),
        Action::ClearFilter => cx.model.set_filter(String::new()),
        Action::Jump(number) => cx.go_to(cx.numbered(number)),
        Action::Finished => cx.model.toggle_finished(),
        Action::NextForYou => cx.go_to_next_for_you(),
        Action::Inbox => return Inbox::open(cx),
        Action::AllRepositories => cx.jobs.find_repositories(),
        Action::ResumeAll => resume_all(cx),
        Action::Restore => restore(cx),
        _ => {
            if let Some(session) = cx.model.selected().cloned() {
                return perform_on(&session, action, cx);
            }
        }
    }
    Flow::Stay
}

fn perform_on(session: &SessionView, action: Action, cx: &mut Context) -> Flow {
    let (id, name) = (session.id, &session.name);
    let (request, done) = match action {
        Action::Zoom => return Flow::open(Typing::zoomed(id)),
        Action::Shell => return switch_shell(id, cx),
        Action::Type if cx.pane.is_running() => return Flow::open(Typing::new(id)),
        Action::Type if can_resume(session) => return perform_on(session, Action::Resume, cx),
        Action::Reply if let Some(inbox) = Inbox::at_open_dialog(cx) => return inbox,
        Action::Type | Action::Reply => return Flow::open(Reply::new(session, &cx.model)),
        Action::Handoff => return Flow::open(Handoff::new(session, cx)),
        Action::Review if session.state == State::Answered => {
            return Flow::open(dialogs::answer(session));
        }
        Action::Review => return Flow::open(ReviewScreen::new(id, &cx.jobs)),
        Action::Approve if session.is_planning() => return Flow::open(questions::plan(session)),
        Action::Approve => return Flow::open(Approval::of_session(id, &cx.jobs)),
        Action::Serve => return open_session::serve(session, cx),
        Action::StopServing => return open_session::stop(session, cx),
        Action::EditWorktree => return open_session::edit(session, cx),
        Action::OpenPull => return pulls::open(session, cx),
        Action::Publish => return Flow::open(questions::publish(session)),
        Action::Log => return Flow::open(Logs::new(session)),
        Action::ShowLog(at) => return Flow::open(Logs::at(session, at)),
        Action::Timeline => return Flow::open(Timeline::new(id)),
        Action::Details => return Flow::open(reference::details(session)),
        Action::Discard => return Flow::open(questions::discard(session)),
        Action::Sync => {
            let request =
                act_and_wait(id, daemon::Action::Sync { env: user_env::of(&cx.jobs.project) });
            cx.jobs.ask(request, |model, synced| report(model, synced.map(|it| it.sync_report())));
            return Flow::Stay;
        }
        Action::Check => (daemon::Action::Check { again: true }, format!("Checking {name}")),
        Action::Stop => (daemon::Action::Stop, format!("Stopped {name}; its work is kept")),
        Action::Resume => (
            daemon::Action::Resume { env: user_env::of(&cx.jobs.project) },
            format!("Resumed {name}"),
        ),
        _ => return Flow::Stay,
    };
    cx.jobs.ask(act(id, request), |model, answer| report(model, answer.map(|_| done)));
    Flow::Stay
}

fn switch_shell(id: u64, cx: &mut Context) -> Flow {
    if cx.model.shell.take().is_some() {
        return Flow::Stay;
    }
    let starting = Shell { session: id, pid: None };
    cx.model.shell = Some(starting);
    cx.jobs.ask(OpenShell { id, env: user_env::of(&cx.jobs.project) }, move |model, answer| {
        if model.shell == Some(starting) {
            model.shell = answer.as_ref().ok().map(|pid| Shell { pid: Some(*pid), ..starting });
        }
        if let Err(error) = answer {
            report(model, Err(error));
        }
    });
    Flow::open(Typing::in_shell(id))
}

fn resume_all(cx: &mut Context) {
    cx.jobs.ask(
        ActOnAll(daemon::Action::Resume { env: user_env::of(&cx.jobs.project) }),
        |model, resumed| {
            report(
                model,
                resumed.map(|all| format!("Resumed {}", text::count(all.len(), "session"))),
            );
        },
    );
}

/// Brings back the selected session if it has finished, and otherwise the one that finished last.
fn restore(cx: &mut Context) {
    let selected = cx.model.selected().filter(|session| session.state.is_finished());
    let target = selected.map_or(Target::LastFinished, |session| Target::Id(session.id));
    cx.jobs.run(
        |project| take_back(project, target),
        |model, taken| match taken {
            Ok(session) if session.state == State::Landed => model.undo_offer = Some(session),
            restored => {
                restored.iter().for_each(|session| model.select_when_listed(session.id));
                report(model, restored.map(|session| format!("Restored {}", session.name)));
            }
        },
    );
}

/// Restores a discarded session. A landed one is returned as it is, for the user to confirm.
fn take_back(project: &Project, target: Target) -> Result<SessionView> {
    match client::ask(project, Find(target))? {
        found if found.state == State::Landed => Ok(found),
        found => client::ask(
            project,
            act(found.id, daemon::Action::Restore { env: user_env::of(project) }),
        ),
    }
}

pub fn act(id: u64, action: daemon::Action) -> Act {
    Act { target: Target::Id(id), action, wait: false }
}

/// A request that the daemon answers only when the action has finished.
pub fn act_and_wait(id: u64, action: daemon::Action) -> Act {
    Act { wait: true, ..act(id, action) }
}

/// Reports the answer even if the asking layer has closed by then. The task says whether it was done.
pub fn ask_and_report(
    request: impl Ask<Reply = String> + Send + 'static,
    jobs: &Jobs,
) -> Task<bool> {
    jobs.spawn(|jobs| {
        let answer = client::ask(&jobs.project, request);
        let is_done = answer.is_ok();
        jobs.post(Message::Apply(Box::new(|model| report(model, answer))));
        is_done
    })
}

pub fn report(model: &mut Model, outcome: Result<String>) {
    match outcome {
        Ok(text) => model.say(Tone::Done, text),
        Err(error) => model.say(Tone::Failed, format!("{error:#}")),
    }
}

/// Like [`report`] for a request that carried `text`, which is put back if the request failed.
pub fn report_or_keep(model: &mut Model, outcome: Result<String>, draft: DraftKey, text: String) {
    let Err(error) = &outcome else { return report(model, outcome) };
    let key = key_for(match draft {
        DraftKey::Prompt => Action::New,
        DraftKey::Reply(_) | DraftKey::ReplyToMarked => Action::Reply,
        DraftKey::CommitMessage(_) => Action::Approve,
        DraftKey::Text(..) => Action::EditMessage,
        DraftKey::Comment(..) => Action::Comment,
    });
    model.say(Tone::Failed, format!("{error:#}\nYour text is kept; {key} shows it again."));
    let newer = model.draft(draft);
    let kept = if newer.is_empty() { text } else { format!("{text}\n{newer}") };
    model.drafts.insert(draft, kept);
}
