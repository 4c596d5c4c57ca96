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
            Target::LastLanded => self.last_landed(),
            Target::Around(dir) => self.session_around(dir),
            Target::Named(name) => self.session_called(name),
        }
    }

    pub fn open_sessions(&self) -> impl Iterator<Item = &Session> {
        self.sessions.values().map(|entry| &entry.session)
    }

    fn last_landed(&self) -> Result<u64> {
        let closed = self.store.closed_sessions()?;
        let all = closed.iter().chain(self.open_sessions()).map(|session| self.view(session));
        let last = all.filter(|view| view.commit.is_some()).max_by_key(|view| view.since);
        Ok(last.context("no session has landed, so there is nothing to undo")?.id)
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
        let listed =
            |Session { spec, .. }: &Session| (spec.id, spec.name.to_string(), spec.issue.clone());
        let open: Vec<Listed> = self.open_sessions().map(listed).collect();
        let has_name = |session: &&Listed| session.1 == name;
        let has_issue = |session: &&Listed| {
            session.2.as_ref().is_some_and(|issue| tracker::is_named_by(issue, name))
        };
        let has_prefix = |session: &&Listed| !name.is_empty() && session.1.starts_with(name);
        if let Some(session) = open.iter().find(has_name) {
            return Ok(session.0);
        }
        let closed = self.store.closed_index()?;
        let searches = [
            closed.iter().filter(has_name).collect(),
            open.iter().filter(has_issue).collect(),
            closed.iter().rfind(has_issue).into_iter().collect(),
            open.iter().filter(has_prefix).collect(),
            closed.iter().filter(has_prefix).collect::<Vec<_>>(),
        ];
        match searches.iter().map(Vec::as_slice).find(|matches| !matches.is_empty()) {
            Some([only]) => Ok(only.0),
            Some(several) => {
                let names: Vec<_> = several.iter().map(|session| session.1.as_str()).collect();
                bail!("`{name}` could mean several sessions: {}", names.join(", "))
            }
            None => {
                bail!(text::unknown("session", name, open.iter().map(|session| session.1.as_str())))
            }
        }
    }
}

/// A session's id, name and issue.
type Listed = (u64, String, Option<String>);
