//! Finds the session that a user means.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::core::Core;
use crate::protocol::daemon::Target;
use crate::session::Session;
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
            Target::Around(dir) => self.session_around(dir),
            Target::Named(name) => self.session_called(name),
        }
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values().map(|entry| &entry.session)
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
        if let Some(session) = self.store.session_named(name)? {
            return Ok(session.spec.id);
        }
        let has_issue = |session: &&Session| {
            session.spec.issue.as_ref().is_some_and(|issue| tracker::is_named_by(issue, name))
        };
        let has_prefix =
            |session: &&Session| !name.is_empty() && session.spec.name.as_str().starts_with(name);
        if let Some(id) = only(name, self.open_sessions().filter(has_issue))? {
            return Ok(id);
        }
        // So that `4` never means `42-fix-login` while there is a session for issue 4.
        let closed = self.store.closed_sessions()?;
        if let Some(session) = closed.iter().rfind(has_issue) {
            return Ok(session.spec.id);
        }
        if let Some(id) = only(name, self.open_sessions().filter(has_prefix))? {
            return Ok(id);
        }
        only(name, closed.iter().filter(has_prefix))?.with_context(|| {
            text::unknown(
                "session",
                name,
                self.open_sessions().map(|session| session.spec.name.as_str()),
            )
        })
    }
}

fn only<'a>(name: &str, matches: impl Iterator<Item = &'a Session>) -> Result<Option<u64>> {
    match &matches.collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [session] => Ok(Some(session.spec.id)),
        several => {
            let names: Vec<_> = several.iter().map(|session| session.spec.name.as_str()).collect();
            bail!("`{name}` could mean several sessions: {}", names.join(", "))
        }
    }
}
