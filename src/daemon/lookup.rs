//! Finds the session that a user means.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::core::Core;
use crate::protocol::daemon::Target;
use crate::session::view::State;
use crate::session::{Session, Spec};
use crate::store::Named;
use crate::{text, tracker};

impl Core {
    /// An open or a closed session.
    pub fn session(&self, id: u64) -> Result<Cow<'_, Session>> {
        match self.sessions.get(&id) {
            Some(entry) => Ok(Cow::Borrowed(&entry.session)),
            None => self.store.session(id)?.map(Cow::Owned).context("there is no such session"),
        }
    }

    pub fn resolve(&self, target: &Target) -> Result<u64> {
        match target {
            Target::Id(id) => Ok(*id),
            Target::LastLanded => self
                .last_to_become(&[State::Landed])?
                .context("no session has landed, so there is nothing to undo"),
            Target::LastFinished => self
                .last_to_become(&[State::Landed, State::Discarded])?
                .context("No session was discarded or has landed"),
            Target::Around(dir) => self.session_around(dir),
            Target::Named(name) => self.session_called(name),
        }
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values().map(|entry| &entry.session)
    }

    /// One whose worktree is still being removed has moved the base, though it is not yet `landed`.
    fn last_to_become(&self, states: &[State]) -> Result<Option<u64>> {
        match self.open_sessions().find(|session| session.has_just_landed()) {
            Some(session) => Ok(Some(session.spec.id)),
            None => self.store.last_to_become(states),
        }
    }

    fn session_around(&self, dir: &Path) -> Result<u64> {
        let holds_dir = |session: &&Session| {
            session.spec.worktree.canonicalize().is_ok_and(|worktree| dir.starts_with(worktree))
        };
        let session = self.open_sessions().find(holds_dir);
        Ok(session.context("name a session; `spinney list` shows them")?.spec.id)
    }

    /// A whole name comes first, then an issue, then a prefix; open sessions before finished ones.
    fn session_called(&self, name: &str) -> Result<u64> {
        let open = |is_meant: &dyn Fn(&Spec) -> bool| -> Result<Vec<Named>> {
            let specs = self.open_sessions().map(|session| &session.spec);
            Ok(specs.filter(|it| is_meant(it)).map(|it| (it.id, it.name.to_string())).collect())
        };
        let has_issue =
            |it: &Spec| it.issue.as_ref().is_some_and(|issue| tracker::is_named_by(issue, name));
        let searches: [&dyn Fn() -> Result<Vec<Named>>; 6] = [
            &|| open(&|it| it.name.as_str() == name),
            &|| self.store.session_named(name),
            &|| open(&has_issue),
            &|| Ok(self.store.last_with_issue(name)?.into_iter().collect()),
            &|| open(&|it| !name.is_empty() && it.name.as_str().starts_with(name)),
            &|| self.store.names_starting(name),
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
        bail!(text::unknown("session", name, self.open_sessions().map(|it| it.spec.name.as_str())))
    }
}
