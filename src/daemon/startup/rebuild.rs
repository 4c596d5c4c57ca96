//! Opens the store, and rebuilds the sessions that it has lost from their folders and worktrees.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use crate::config::Config;
use crate::process::{Env, tree, vars};
use crate::project::Project;
use crate::protocol::daemon::TimelineEntry;
use crate::session::{RecoveredState, Session, SessionName, Spec};
use crate::store::Store;
use crate::worktree::traces;
use crate::worktree::{self, Traces, Worktree};
use crate::{agent, files, landing, lock, text};

/// Also returns what the user has to be told.
pub fn open_store(project: &Project, config: &Config) -> Result<(Store, Option<String>)> {
    let file = project.store_file();
    let (mut store, damage) = Store::salvage(&file)?;
    if damage.is_none() && store.last_id()? > 0 {
        return Ok((store, None));
    }
    let rebuilt = rebuild(project, config, &mut store)?;
    Store::mark_sound(&file)?;
    let sessions = text::count(rebuilt, "session");
    let outcome = format!("Rebuilt {sessions} from the worktrees, without results or approvals");
    let news = match damage.and_then(|damage| damage.kept_at) {
        Some(aside) => Some(format!("The state was damaged. {outcome}. Kept {}", aside.display())),
        None => (rebuilt > 0).then(|| format!("The state was missing. {outcome}")),
    };
    Ok((store, news))
}

/// The highest id that a session has had, whether or not the store knows it.
pub fn last_id(project: &Project, store: &Store) -> Result<u64> {
    let noted = files::read_text(&last_id_file(project), 1 << 10)?.and_then(|it| it.parse().ok());
    Ok(store.last_id()?.max(noted.unwrap_or(0)))
}

fn last_id_file(project: &Project) -> PathBuf {
    project.state.join("last-id")
}

/// Stores all that it finds or nothing, and can be repeated.
fn rebuild(project: &Project, config: &Config, store: &mut Store) -> Result<usize> {
    let traces = Traces::of(project);
    // If git cannot be run, whatever needs it next says so.
    let in_refs = traces.ids_in_refs().unwrap_or_default().pop_last().unwrap_or(0);
    if in_refs > last_id(project, store)? {
        files::write_durable(&last_id_file(project), in_refs.to_string())?;
    }
    for worktree in traces.renew_folders(last_id(project, store)?)? {
        end_agent_in(&worktree);
    }
    let root = worktree::root(project, &config.worktree);
    let mut sessions = Vec::<Session>::new();
    for id in traces.ids() {
        if store.session(id)?.is_some() {
            continue;
        }
        let agent = agent::default_name(config, &Env::of_user(), &project.main).unwrap_or_default();
        let Some(mut spec) = traces.spec(id, &root, &agent) else { continue };
        let wanted = spec.name.clone();
        let others = SessionName::candidates(None, wanted.as_str());
        for name in [wanted.clone()].into_iter().chain(others) {
            let is_rebuilt = sessions.iter().any(|other| other.spec.name == name);
            if !is_rebuilt && !store.has_name(name.as_str())? {
                spec.name = name;
                break;
            }
        }
        sessions.push(session_from(project, spec)?);
    }
    sessions.sort_by_key(|session| session.since());
    let with_entry = |session| Ok((session, lost_ending(store, session)?));
    let changes: Vec<_> = sessions.iter().map(with_entry).collect::<Result<_>>()?;
    if !changes.is_empty() {
        store.save(&changes)?;
    }
    Ok(sessions.len())
}

/// `undo` goes by the timeline, so a finished session that is missing there gets an entry.
fn lost_ending(store: &Store, session: &Session) -> Result<Option<TimelineEntry>> {
    let is_missing = session.is_closed() && store.timeline(Some(session.spec.id), 0)?.is_empty();
    Ok(is_missing.then(|| TimelineEntry {
        time: session.since(),
        session: session.spec.name.clone(),
        state: session.state(),
        reason: None,
        detail: None,
    }))
}

fn session_from(project: &Project, mut spec: Spec) -> Result<Session> {
    let worktree = Worktree::of(project, &spec, Env::of_user());
    let (remains, landed) = (traces::remains(&worktree), landing::landed(&worktree).ok().flatten());
    if !matches!(remains, RecoveredState::Removed(_)) {
        spec.port = lock::ports::claim(project, spec.id)?;
    }
    let conversation = uuid::Uuid::new_v4().to_string();
    Ok(crate::session::rebuilt(spec, &remains, landed, conversation, Timestamp::now()))
}

/// Its pane went with the session's folder, and a second agent must not join it.
fn end_agent_in(worktree: &Path) {
    let mut place = OsString::from(format!("{}=", vars::WORKTREE));
    place.push(worktree);
    let role = format!("{}=", vars::AGENT);
    let is_role = |entry: &OsString| entry.as_encoded_bytes().starts_with(role.as_bytes());
    tree::end_where(|it| it.environ().contains(&place) && it.environ().iter().any(is_role));
}
