//! Keeps GitHub's issues in step with their sessions, one errand at a time and in the background,
//! so that local work never waits for GitHub.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::core::Core;
use super::handle::Handle;
use crate::github::GithubError;
use crate::github::issue::Claim;
use crate::process::Env;
use crate::protocol::daemon::GetNotice;
use crate::session::Spec;
use crate::session::view::State;
use crate::store::DueClaim;
use crate::text;
use crate::tracker::Scope;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// How long the user is told of a step that GitHub refused.
const REMARKS_STAY: Duration = Duration::from_secs(10 * 60);
/// A command waits this long for what it caused to be posted.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Postbox {
    /// A session has changed since the last look at the store.
    has_news: bool,
    is_out: bool,
    setback: Option<Setback>,
    /// That of the latest client, which may have a gh or a login that the daemon's lacks.
    env: Option<Env>,
    /// By session.
    remarks: BTreeMap<u64, String>,
}

struct Setback {
    cause: String,
    pause: Duration,
    retry: Instant,
    is_rate_limit: bool,
}

impl Postbox {
    pub fn notice(&self) -> Option<String> {
        let Some(Setback { cause, .. }) = &self.setback else {
            return self.remarks.values().cloned().reduce(|all, next| format!("{all}\n{next}"));
        };
        Some(format!("{cause}. Work goes on, and the issues are updated once that is possible"))
    }

    pub fn is_empty(&self) -> bool {
        self.setback.is_none()
    }
}

pub async fn notice(core: &Handle, GetNotice { wait }: GetNotice) -> Result<Option<String>> {
    let is_over = move |core: &Core| !(wait && (core.postbox.is_out || core.postbox.has_news));
    let notice = core.until(move |core| {
        Ok(is_over(core).then(|| core.mishap_notice().or(core.postbox.notice())))
    });
    let slow = || Some("The issues on GitHub are being updated in the background".to_owned());
    tokio::time::timeout(PATIENCE, notice).await.unwrap_or_else(|_| Ok(slow()))
}

impl Core {
    /// For a session that is about to be stored for the first time.
    pub fn prepare_claim(&self, spec: &Spec) -> Result<()> {
        let Some((repository, number)) = spec.github_issue() else { return Ok(()) };
        let mut claim = Claim::new(repository.clone(), number, &self.settings.config.issues);
        claim.is_rework = self.store.owns_claim(&number.to_string())?;
        self.store.add_claim(spec.id, &claim)
    }

    /// For a session that is new, or that has been stored in another state than `before`.
    pub fn note_for_postbox(&mut self, id: u64, before: Option<State>, now: State) {
        let Some(entry) = self.sessions.get(&id) else { return };
        let standing = |state: State| state.is_finished().then_some(state);
        if entry.session.spec.github_issue().is_some()
            && before.map(standing) != Some(standing(now))
        {
            self.postbox.env = Some(entry.user_env.clone());
            self.postbox.remarks.remove(&id);
            self.wake_postbox();
        }
    }

    /// A push closes the issue of work that landed locally, and only a list of the `open` ones tells.
    pub fn let_go_of_closed_issues(
        &mut self,
        scope: &Scope,
        open: HashSet<String>,
        env: Env,
    ) -> Result<()> {
        let is_gone = |claim: &Claim| {
            Scope::of(Some(&claim.repository)) == *scope
                && !open.contains(&claim.number.to_string())
        };
        if self.store.revisit_claims(is_gone)? {
            self.postbox.env = Some(env);
            self.wake_postbox();
        }
        Ok(())
    }

    pub fn wake_postbox(&mut self) {
        self.postbox.has_news = true;
    }

    pub fn serve_postbox(&mut self) {
        let postbox = &mut self.postbox;
        if postbox.is_out {
            return;
        }
        let has_news = std::mem::take(&mut postbox.has_news);
        let is_due = postbox.setback.as_ref().map_or(has_news, |setback| {
            setback.retry <= Instant::now() || (has_news && !setback.is_rate_limit)
        });
        if is_due && !self.closing_down {
            match self.store.next_due_claim() {
                Ok(Some(errand)) => self.run_errand(errand),
                Ok(None) => self.postbox.setback = None,
                Err(error) => self.put_off(&error),
            }
        }
    }

    fn run_errand(&mut self, DueClaim { session, claim, standing }: DueClaim) {
        self.postbox.is_out = true;
        let gh = claim.repository.gh(self.postbox.env.get_or_insert_with(Env::of_user));
        let (handle, number) = (self.handle.clone(), claim.number);
        let post = move || {
            let store = |claim: &Claim| {
                let claim = claim.clone();
                let stored = handle.with(move |core| core.store.update_claim(session, &claim));
                tokio::runtime::Handle::current().block_on(stored)
            };
            Ok((claim.post(&standing, &gh, &store)?, standing))
        };
        self.in_background(post, move |core, posted| {
            core.postbox.is_out = false;
            let noted = posted.and_then(|(remarks, standing)| {
                core.store.note_posted(session, &standing).map(|()| remarks)
            });
            match noted {
                Ok(remarks) => {
                    core.postbox.setback = None;
                    core.wake_postbox();
                    core.remark(session, number, &remarks);
                }
                Err(error) => core.put_off(&error),
            }
        });
    }

    fn remark(&mut self, session: u64, issue: u32, remarks: &[String]) {
        if remarks.is_empty() {
            return;
        }
        let remark = text::one_line(&format!("Issue {issue}: {}", remarks.join("; ")));
        tracing::warn!("{remark}");
        self.postbox.remarks.insert(session, remark.clone());
        self.after(REMARKS_STAY, move |core| core.postbox.remarks.retain(|_, it| *it != remark));
    }

    fn put_off(&mut self, error: &anyhow::Error) {
        let longer = |last: &Setback| (last.pause * 2).min(LONGEST_PAUSE);
        let pause = self.postbox.setback.as_ref().map_or(FIRST_PAUSE, longer);
        let limited_for = error.downcast_ref().and_then(GithubError::time_left);
        let wait = pause.max(limited_for.unwrap_or_default());
        let (retry, is_rate_limit) = (Instant::now() + wait, limited_for.is_some());
        self.postbox.setback =
            Some(Setback { cause: format!("{error:#}"), pause, retry, is_rate_limit });
        self.after(wait, Self::serve_postbox);
    }
}
