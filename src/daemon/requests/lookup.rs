//! Finds the session that a user means.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::daemon::core::Core;
use crate::error::{Error, ErrorKind};
use crate::protocol::daemon::Target;
use crate::session::view::State;
use crate::session::{Session, Spec};
use crate::store::Named;
use crate::{text, tracker};

pub fn resolve(core: &Core, target: &Target) -> Result<u64> {
    match target {
        Target::Id(id) => Ok(*id),
        Target::LastLanded => latest_in_states(core, &[State::Landed])?
            .context("no session has landed, so there is nothing to undo"),
        Target::LastFinished => latest_in_states(core, &[State::Landed, State::Discarded])?
            .context("No session was discarded or has landed"),
        Target::Around(dir) => session_around(core, dir),
        Target::Named(name) => session_called(core, name),
    }
}

/// One whose worktree is still being removed has moved the base, though it is not yet `landed`.
fn latest_in_states(core: &Core, states: &[State]) -> Result<Option<u64>> {
    match core.open_sessions().find(|session| session.phase().has_just_landed()) {
        Some(session) => Ok(Some(session.spec.id)),
        None => core.store.latest_in_states(states),
    }
}

fn session_around(core: &Core, dir: &Path) -> Result<u64> {
    let holds_dir = |session: &&Session| {
        session.spec.worktree.canonicalize().is_ok_and(|worktree| dir.starts_with(worktree))
    };
    let session = core.open_sessions().find(holds_dir);
    Ok(session.context("name a session; `spinney list` shows them")?.spec.id)
}

/// A whole name comes first, then an issue, then a prefix; open sessions before finished ones.
fn session_called(core: &Core, name: &str) -> Result<u64> {
    let open = |is_meant: &dyn Fn(&Spec) -> bool| -> Result<Vec<Named>> {
        let specs = core.open_sessions().map(|session| &session.spec);
        Ok(specs.filter(|it| is_meant(it)).map(|it| (it.id, it.name.to_string())).collect())
    };
    let has_issue =
        |it: &Spec| it.issue.as_ref().is_some_and(|issue| tracker::is_named_by(issue, name));
    let searches: [&dyn Fn() -> Result<Vec<Named>>; 6] = [
        &|| open(&|it| it.name.as_str() == name),
        &|| core.store.session_named(name),
        &|| open(&has_issue),
        &|| Ok(core.store.last_with_issue(name)?.into_iter().collect()),
        &|| open(&|it| !name.is_empty() && it.name.as_str().starts_with(name)),
        &|| core.store.names_starting(name),
    ];
    for search in searches {
        match &search()?[..] {
            [] => {}
            [(only, _)] => return Ok(*only),
            several => {
                let names: Vec<_> = several.iter().map(|(_, name)| name.as_str()).collect();
                bail!("`{name}` could mean several sessions: {}", text::listed(&names))
            }
        }
    }
    let names = core.open_sessions().map(|it| it.spec.name.as_str());
    bail!(Error::new(ErrorKind::NotFound, text::unknown("session", name, names)))
}
