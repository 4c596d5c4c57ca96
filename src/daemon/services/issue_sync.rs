//! Keeps GitHub's issues in step with their sessions, one issue at a time and in the background,
//! so that local work never waits for GitHub.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::github::GithubError;
use crate::github::issue::{Claim, ClaimState};
use crate::process::Env;
use crate::session::Spec;
use crate::session::view::State;
use crate::store::DueClaim;
use crate::text;
use crate::tracker::Scope;
use tokio::sync::oneshot;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// How long the user is told of a step that GitHub refused.
const REMARKS_STAY: Duration = Duration::from_secs(10 * 60);

pub enum Message {
    Serve,
    /// The claim of a session, which is stored before each step on GitHub.
    Store(u64, Box<Claim>, oneshot::Sender<Result<()>>),
    /// With the steps that GitHub refused.
    Posted {
        session: u64,
        issue: u32,
        result: Result<(Vec<String>, ClaimState)>,
    },
    ForgetRemark(String),
}

#[derive(Default)]
pub struct IssueSync {
    /// A session has changed since the store was last asked what is due.
    has_news: bool,
    is_posting: bool,
    retry: Option<Retry>,
    /// That of the latest client, which may have a gh or a login that the daemon's lacks.
    env: Option<Env>,
    /// By session.
    remarks: BTreeMap<u64, String>,
}

struct Retry {
    cause: String,
    pause: Duration,
    at: Instant,
    is_rate_limit: bool,
}

impl IssueSync {
    pub fn notice(&self) -> Option<String> {
        let Some(Retry { cause, .. }) = &self.retry else {
            return self.remarks.values().cloned().reduce(|all, next| format!("{all}\n{next}"));
        };
        Some(format!("{cause}. Work goes on, and the issues are updated once that is possible"))
    }

    pub fn is_retrying(&self) -> bool {
        self.retry.is_some()
    }

    /// Something is due that has not been tried yet.
    pub fn is_busy(&self) -> bool {
        self.is_posting || self.has_news
    }

    pub fn wake(&mut self) {
        self.has_news = true;
    }

    /// For a session that is about to be stored for the first time.
    pub fn prepare_claim(&self, core: &Core, spec: &Spec) -> Result<()> {
        let Some((repository, number)) = spec.github_issue() else { return Ok(()) };
        let mut claim = Claim::new(repository.clone(), number, &core.settings.config.issues);
        claim.is_rework = core.store.owns_claim(&number.to_string())?;
        core.store.add_claim(spec.id, &claim)
    }

    /// For a session that is new, or that has been stored in another state than `before`.
    pub fn on_new_state(&mut self, core: &Core, id: u64, before: Option<State>) {
        let Some(entry) = core.entry(id) else { return };
        let ending = |state: State| state.is_finished().then_some(state);
        let has_changed = before.map(ending) != Some(ending(entry.session.state()));
        if has_changed && entry.session.spec.github_issue().is_some() {
            self.env = Some(entry.user_env.clone());
            self.remarks.remove(&id);
            self.wake();
        }
    }

    /// A push closes the issue of work that landed locally, and only a list of the `open` ones tells.
    pub fn on_listed(
        &mut self,
        core: &Core,
        scope: &Scope,
        open: HashSet<String>,
        env: Env,
    ) -> Result<()> {
        let is_gone = |claim: &Claim| {
            Scope::of(Some(&claim.repository)) == *scope
                && !open.contains(&claim.number.to_string())
        };
        if core.store.revisit_claims(is_gone)? {
            self.env = Some(env);
            self.wake();
        }
        Ok(())
    }

    pub fn handle(&mut self, core: &Core, bus: &Bus, message: Message) {
        match message {
            Message::Serve => self.serve(core, bus),
            Message::Store(session, claim, reply) => {
                let _ = reply.send(core.store.update_claim(session, &claim));
            }
            Message::Posted { session, issue, result } => {
                self.is_posting = false;
                let noted = result.and_then(|(remarks, state)| {
                    core.store.note_posted(session, &state).map(|()| remarks)
                });
                match noted {
                    Ok(remarks) => {
                        (self.retry, self.has_news) = (None, true);
                        self.remark(bus, session, issue, &remarks);
                    }
                    Err(error) => self.retry_later(bus, &error),
                }
            }
            Message::ForgetRemark(remark) => self.remarks.retain(|_, it| *it != remark),
        }
    }

    fn serve(&mut self, core: &Core, bus: &Bus) {
        if self.is_posting {
            return;
        }
        let has_news = std::mem::take(&mut self.has_news);
        let is_due = self.retry.as_ref().map_or(has_news, |retry| {
            retry.at <= Instant::now() || (has_news && !retry.is_rate_limit)
        });
        if is_due && !core.closing_down {
            match core.store.next_due_claim() {
                Ok(Some(due)) => self.post(bus, due),
                Ok(None) => self.retry = None,
                Err(error) => self.retry_later(bus, &error),
            }
        }
    }

    fn post(&mut self, bus: &Bus, DueClaim { session, claim, state }: DueClaim) {
        self.is_posting = true;
        let gh = claim.repository.gh(self.env.get_or_insert_with(Env::of_user));
        let (mailbox, issue) = (bus.mailbox.clone(), claim.number);
        let post = move || {
            let store = |claim: &Claim| {
                let (reply, stored) = oneshot::channel();
                mailbox.send(Message::Store(session, claim.clone().into(), reply));
                stored.blocking_recv()?
            };
            Ok((claim.post(&state, &gh, &store)?, state))
        };
        bus.spawn(post, move |result| Message::Posted { session, issue, result });
    }

    fn remark(&mut self, bus: &Bus, session: u64, issue: u32, remarks: &[String]) {
        if remarks.is_empty() {
            return;
        }
        let remark = text::one_line(&format!("Issue {issue}: {}", remarks.join("; ")));
        tracing::warn!("{remark}");
        self.remarks.insert(session, remark.clone());
        bus.after(REMARKS_STAY, Message::ForgetRemark(remark));
    }

    fn retry_later(&mut self, bus: &Bus, error: &anyhow::Error) {
        let pause = self.retry.as_ref().map_or(FIRST_PAUSE, |it| (it.pause * 2).min(LONGEST_PAUSE));
        let limited_for = error.downcast_ref().and_then(GithubError::time_left);
        let wait = pause.max(limited_for.unwrap_or_default());
        let (at, is_rate_limit) = (Instant::now() + wait, limited_for.is_some());
        self.retry = Some(Retry { cause: format!("{error:#}"), pause, at, is_rate_limit });
        bus.after(wait, Message::Serve);
    }
}
