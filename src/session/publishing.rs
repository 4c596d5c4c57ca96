//! Landing through a pull request: what is pushed, on whose word, and what follows a merge.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Session;
use super::checks::GateResult;
use super::commands::require_no_hold;
use super::event::{Job, Outcome, Rules};
use super::phase::{Approval, Next, Phase, PullStage, Stage};
use super::pull::{PullRef, PullStatus};
use super::repository::Repository;
use super::texts::DraftKind;
use super::view::Reason;
use crate::config::GateKind;
use crate::git::{CommitId, TreeId};
use crate::text::listed;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

/// Where a session that lands through a pull request comes from and goes to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub repository: Repository,
    pub taken_up: Option<TakenUp>,
}

/// A pull request that was there before the session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenUp {
    pub pull: PullRef,
    pub head: Pushed,
    /// Without one, no agent starts until there is something to tell it.
    pub has_task: bool,
    /// Its branch is in the fork of someone who is not trusted, so only `sync` takes new commits in.
    #[serde(default)]
    pub is_strangers: bool,
}

/// A commit of the pull request's branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pushed {
    pub commit: CommitId,
    pub tree: TreeId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PullJob {
    Push(Push),
    /// Merges what others have pushed into `tree`.
    Follow {
        tree: TreeId,
    },
    /// Finds out whether the merge of `head` as `commit` holds all of `tree`.
    Conclude {
        tree: TreeId,
        pull: PullRef,
        pushed: Pushed,
        head: CommitId,
        commit: CommitId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    pub tree: TreeId,
    pub onto: CommitId,
    pub message: String,
    pub is_draft: bool,
    /// The open one, if there is any.
    pub pull: Option<PullRef>,
    /// The title on the first line, then the body.
    pub text: String,
    /// The text replaces that of the open pull request.
    pub is_text_new: bool,
}

#[derive(Clone, Debug)]
pub enum PullOutcome {
    Pushed {
        head: Pushed,
        pull: PullRef,
    },
    Followed(Pushed),
    /// The pull request turned out to be merged or closed, so nothing was pushed.
    Ended,
    /// The worktree has changes that the merge lacks.
    LeftOver,
    /// The same job may succeed later.
    Wait {
        why: String,
        until: Option<Timestamp>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Published {
    pub pull: PullRef,
    pub head: Pushed,
    /// `head` was approved, and not only published as a draft.
    pub is_approved: bool,
    /// As it was opened; `status` knows better.
    pub is_draft: bool,
    pub forced: bool,
    /// As it was last posted, so that edits on GitHub stay until there is a new draft.
    pub text: String,
    pub status: Option<PullStatus>,
    /// Why `status` is old.
    pub poll_error: Option<String>,
    /// The heads, failures and comments that have been dealt with.
    pub handled: BTreeSet<String>,
    pub fix_rounds: u32,
    /// The files, as they were when the pull request was handed to the user.
    pub handed_over: Option<TreeId>,
    /// The user has answered that, so the agent gets one round whatever the limit.
    pub is_handed_back: bool,
}

impl Published {
    pub fn new(pull: PullRef, head: Pushed) -> Self {
        Self {
            pull,
            head,
            is_approved: false,
            is_draft: false,
            forced: false,
            text: String::new(),
            status: None,
            poll_error: None,
            handled: BTreeSet::new(),
            fix_rounds: 0,
            handed_over: None,
            is_handed_back: false,
        }
    }
}

/// The remote or GitHub did not answer.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Outage {
    pub why: String,
    pub retry_at: Option<Duration>,
    tries: u32,
}

impl Remote {
    /// Where fetches put `base`.
    pub fn tracking_ref(&self, base: &str) -> String {
        let Repository { remote, owner, name, .. } = &self.repository;
        match remote.contains(':') {
            true => format!("refs/remotes/{owner}-{name}/{base}"),
            false => format!("refs/remotes/{remote}/{base}"),
        }
    }
}

impl Session {
    /// The pull request to keep an eye on.
    pub fn pull(&self) -> Option<&PullRef> {
        self.published.as_ref().filter(|_| !self.is_over()).map(|it| &it.pull)
    }

    /// The last approval or `publish` has reached GitHub, or waits until it can.
    pub fn has_pushed_or_waits(&self) -> bool {
        self.live.has_pushed || self.live.outage.is_some()
    }

    pub(super) fn waits_to_push(&self) -> bool {
        self.phase.is_publishing() && self.live.outage.is_some() && self.live.job.is_none()
    }

    /// Has the files pushed as a draft. Only scans must pass, since a pushed secret is out for good.
    pub(super) fn publish(
        &mut self,
        seen: Option<TreeId>,
        force: bool,
        rules: &Rules,
    ) -> Result<(), String> {
        require_no_hold(rules)?;
        if self.spec.remote.is_none() {
            return Err(self.refusal(
                "lands on a local branch. Only a session that began with `strategy = \"pr\"` \
                 under [landing] has a pull request",
            ));
        }
        if self.is_planning() {
            return Err(self.refusal("is planning; nothing is pushed until the plan is approved"));
        }
        if matches!(self.phase, Phase::Landing(_) | Phase::Pull(_)) {
            return Err(self.refusal("is already approved or published"));
        }
        let snapshot = self.snapshot_between_turns()?;
        if !snapshot.has_changes() {
            return Err(self.refusal("has no changes to publish"));
        }
        self.require_as_seen(seen, snapshot)?;
        let current = self.current(rules);
        let scans = rules.gates.iter().filter(|gate| gate.required && gate.kind == GateKind::Scan);
        let unpassed: Vec<_> = scans
            .filter(|gate| {
                !self.checks.result(gate, &current).is_some_and(GateResult::lets_through)
            })
            .map(|gate| &gate.name)
            .collect();
        if !force && !unpassed.is_empty() {
            return Err(self.refusal(&format!(
                "has not passed {}, and a push cannot be taken back. `spinney check {}` shows why; --force overrides it",
                listed(&unpassed),
                self.spec.name
            )));
        }
        self.begin_landing(Approval {
            tree: snapshot.tree.clone(),
            base_tree: snapshot.base_tree.clone(),
            forced: true,
            message: self.commit_message(),
            time: rules.now,
            stage: Stage::Queued,
            draft_from: Some(Box::new(self.phase.clone())),
            keeps: false,
            part: None,
        });
        Ok(())
    }

    /// The job that the phase calls for, once nothing disturbs the worktree.
    pub(super) fn pull_job(&self, rules: &Rules) -> Option<Job> {
        let is_too_soon = self.live.outage.as_ref().is_some_and(|it| it.retry_at.is_some());
        let is_stopped = self.live.stop_requested && self.phase.is_publishing();
        if (is_too_soon || rules.hold.is_some()) && !is_stopped {
            return None;
        }
        Some(Job::Pull(match self.phase.clone() {
            Phase::Landing(Approval { stage: Stage::Publish(it), message, draft_from, .. }) => {
                let open = self.published.as_ref().filter(|it| !it.is_closed());
                let text = self.draft(DraftKind::PullRequest).unwrap_or_default();
                // The text of one that was taken up is its author's.
                let is_text_ours = |open: &Published| !open.text.is_empty();
                PullJob::Push(Push {
                    tree: it.tree,
                    onto: it.onto,
                    message,
                    is_draft: draft_from.is_some(),
                    pull: open.map(|it| it.pull.clone()),
                    is_text_new: open.is_some_and(|it| is_text_ours(it) && it.text != text),
                    text,
                })
            }
            Phase::Pull(PullStage::Following { tree }) => PullJob::Follow { tree },
            Phase::Pull(PullStage::Merged { tree, head, commit }) => {
                let Published { pull, head: pushed, .. } = self.published.clone()?;
                PullJob::Conclude { tree, pull, pushed, head, commit }
            }
            _ => return None,
        }))
    }

    pub(super) fn finish_pull_job(
        &mut self,
        job: PullJob,
        outcome: Outcome,
        cancelled: bool,
        rules: &Rules,
    ) {
        let outage = self.live.outage.take();
        match (job, outcome) {
            (PullJob::Push(push), Outcome::Pull(PullOutcome::Pushed { head, pull })) => {
                self.note_push(push, head, pull)
            }
            (PullJob::Push(_), _) if cancelled && !rules.closing_down => self.stop_landing(),
            _ if cancelled || self.is_over() => {}
            (_, Outcome::Pull(PullOutcome::Wait { why, until })) => {
                let tries = outage.map_or(0, |it| it.tries + 1);
                let backed_off = (FIRST_RETRY * (1 << tries.min(16))).min(LONGEST_RETRY);
                let asked = until.and_then(|it| it.duration_since(rules.now).try_into().ok());
                let retry_at = Some(rules.clock + backed_off.max(asked.unwrap_or_default()));
                self.live.outage = Some(Outage { why, retry_at, tries });
            }
            (_, Outcome::Pull(PullOutcome::Ended)) => {
                self.setback = Some("its pull request is no longer open".into());
                self.check_for_user();
            }
            (PullJob::Push(_), outcome) => self.finish_stage(outcome, rules),
            (_, Outcome::Pull(PullOutcome::Followed(head))) => {
                self.live.sight.touch();
                self.published.iter_mut().for_each(|it| it.head = head.clone());
                self.phase = Phase::Pull(PullStage::Open);
            }
            (_, Outcome::Pull(PullOutcome::LeftOver)) => self.keep_left_over(),
            (_, Outcome::Conflict { files }) => self.send_back_conflict(files, rules),
            (_, Outcome::Failed(why)) => self.hand_pull_to_user(Reason::Blocked, why),
            _ => self.check_for_user(),
        }
    }

    fn note_push(&mut self, push: Push, head: Pushed, pull: PullRef) {
        let Phase::Landing(approval) = self.phase.clone() else { return };
        let earlier = self.published.take().filter(|it| it.pull == pull && !it.is_closed());
        let is_text_posted = earlier.is_none() || push.is_text_new;
        let mut published = earlier.unwrap_or_else(|| Published::new(pull, head.clone()));
        if is_text_posted {
            published.text = push.text;
        }
        if published.head != head {
            // For a moment GitHub may still name it as the head.
            published.handled.insert(published.head.commit.to_string());
        }
        published.status.iter_mut().for_each(|status| status.is_draft &= push.is_draft);
        published.is_draft = push.is_draft && (published.is_draft || push.pull.is_none());
        let (is_approved, forced) = (!push.is_draft, approval.forced && !push.is_draft);
        self.published = Some(Published { head, is_approved, forced, ..published });
        self.desk.forget_commit_message();
        self.live.has_pushed = true;
        match approval.draft_from {
            Some(before) => self.go_on_with_new_files(*before, Outcome::Rewritten),
            None if self.live.stop_requested => self.phase = Phase::Paused(Next::Check),
            None => self.phase = Phase::Pull(PullStage::Open),
        }
    }

    fn keep_left_over(&mut self) {
        let Some(Published { pull, .. }) = self.published.take() else { return };
        self.live.sight.touch();
        let detail = format!(
            "#{} was merged, but the worktree has changes that are not in it. They are safe: \
             resuming checks them for a new pull request, and `spinney discard {}` gives them up",
            pull.number, self.spec.name
        );
        self.phase = Phase::needs_you(Reason::Blocked, detail, Next::Check);
    }

    /// Ends the wait after an outage when it is time, or when nothing waits any more.
    pub(super) fn mind_outage(&mut self, rules: &Rules) {
        let waits = self.phase.is_publishing() || self.phase.is_catching_up();
        self.live.outage.take_if(|_| !waits);
        if let Some(outage) = &mut self.live.outage {
            outage.retry_at.take_if(|due| *due <= rules.clock);
        }
    }
}
