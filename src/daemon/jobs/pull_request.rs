//! The jobs of a session that lands through a pull request.

use anyhow::{Context, Result};

use super::JobRunner;
use crate::git::TreeId;
use crate::github::GithubError;
use crate::github::pull::{self, Proposal, Stage};
use crate::landing::{self, Combined, Unreachable, Upstream};
use crate::session::changes::Snapshot;
use crate::session::event::Progress;
use crate::session::outcome::{Concluded, Followed, JobError, Outcome, Sent};
use crate::session::pull::{PullJob, Push, Pushed};
use crate::session::{Origin, credit};
use crate::worktree::snapshot;

impl JobRunner<'_> {
    pub(super) fn upstream(&self) -> Option<Upstream<'_>> {
        let remote = self.spec.remote.as_ref()?;
        Some(Upstream {
            worktree: self.worktree,
            repository: &remote.repository,
            is_wary: remote.taken_up.as_ref().is_some_and(|it| it.is_strangers),
            is_branch_older: self.spec.origin != Origin::NewBranch,
            cancel: self.cancel,
        })
    }

    /// Returns a note if the last fetch has to do.
    pub(super) fn fetch_base(&self) -> Result<Option<String>> {
        let Some(upstream) = self.upstream() else { return Ok(None) };
        (self.report)(Progress::Doing(format!("fetching {}", self.spec.base)));
        match upstream.fetch_base() {
            Ok(()) => Ok(None),
            Err(error) if self.worktree.base_tip().is_ok() => Ok(Some(self.outage_note(&error))),
            Err(error) => Err(error),
        }
    }

    fn outage_note(&self, error: &anyhow::Error) -> String {
        format!("Used {} as it was last fetched: {error:#}", self.spec.base)
    }

    pub(super) fn combine(&self, approved: &TreeId, is_asked: bool) -> Result<Combined> {
        let gates = &self.config().gates;
        match self.upstream().map(|it| Upstream { is_wary: it.is_wary && !is_asked, ..it }) {
            Some(upstream) => upstream.combine(approved, gates, |error| {
                (self.report)(Progress::Note(self.outage_note(&error)))
            }),
            None => landing::combine(self.worktree, approved, gates),
        }
    }

    pub(super) fn run_pull_job(&self, job: PullJob) -> Result<Outcome> {
        let upstream = self.upstream().context("it has no remote")?;
        self.try_pull_job(&upstream, job).map_err(|error| {
            let until = match error.downcast_ref::<GithubError>() {
                Some(GithubError::RateLimited { until }) => Some(*until),
                Some(error) if error.is_transient() => None,
                None if error.is::<Unreachable>() => None,
                _ => return error,
            };
            JobError::Unreachable { why: error.root_cause().to_string(), until }.into()
        })
    }

    fn try_pull_job(&self, upstream: &Upstream, job: PullJob) -> Result<Outcome> {
        let gates = &self.config().gates;
        Ok(match job {
            PullJob::Push(push) => Outcome::Push(push.clone(), Ok(self.push(upstream, push)?)),
            PullJob::Follow { tree } => {
                Outcome::Follow(Ok(match upstream.follow(&tree, gates)? {
                    (Combined::Ready { .. }, head) => Followed::To(head),
                    (Combined::Conflict { files }, _) => Followed::Conflict(files),
                    (Combined::Edited, _) => Followed::Edited,
                }))
            }
            PullJob::Conclude { tree, pushed, head, commit, .. }
                if pushed.commit == head && pushed.tree == tree =>
            {
                // Only so that other sessions see the new base.
                let _ = upstream.fetch_base();
                Outcome::Conclude(Ok(match snapshot::take(self.worktree)?.tree == tree {
                    true => Concluded::Landed(commit),
                    false => Concluded::Edited,
                }))
            }
            PullJob::Conclude { tree, pull, pushed, head, commit } => {
                let commits = [&pushed.commit, &head, &commit];
                let combined = upstream.combine_merged(&tree, pull.number, commits, gates)?;
                Outcome::Conclude(Ok(match combined {
                    Combined::Edited => Concluded::Edited,
                    Combined::Ready { tree, onto }
                        if self.worktree.repo().tree_of(&onto)? == tree =>
                    {
                        Concluded::Landed(commit)
                    }
                    Combined::Ready { .. } | Combined::Conflict { .. } => Concluded::LeftOver,
                }))
            }
        })
    }

    /// Points a pull request that was stacked on another at the base.
    pub(super) fn retarget(&self, number: u64) -> Result<()> {
        let repository = self.upstream().context("it has no remote")?.repository;
        let gh = repository.gh(&self.workspace.env);
        Ok(pull::set_base(&gh, repository, number, &self.spec.base)?)
    }

    fn push(&self, upstream: &Upstream, push: Push) -> Result<Sent> {
        let repository = upstream.repository;
        let gh = &repository.gh(&self.workspace.env);
        if let Some(open) = &push.pull
            && pull::get(gh, repository, open.number)?.state != Stage::Open
        {
            return Ok(Sent::NoLongerOpen);
        }
        (self.report)(Progress::Doing("pushing".into()));
        let base_tree = self.worktree.repo().tree_of(&push.onto)?;
        let snapshot = Snapshot { tree: push.tree.clone(), from: push.onto.clone(), base_tree };
        let sent = self.with_committer(&snapshot, true, |committer| {
            upstream.push(committer, &push.tree, &push.onto, &push.message)
        });
        let sent = match sent {
            Ok(sent) => sent,
            Err(error) => return Ok(Sent::HookRewrote(self.offer_rewrite(error.downcast()?))),
        };
        let (branch, commit) = match sent {
            landing::Sent::Pushed { branch, commit } => (branch, commit),
            landing::Sent::Moved => return Ok(Sent::Outdated),
            landing::Sent::Edited => return Ok(Sent::Edited),
        };
        let (title, body) = &self.pull_text(&push.text);
        let is_draft = push.is_draft;
        let pull = match push.pull {
            Some(open) => open,
            None if self.cancel.is_cancelled() => return Err(JobError::Cancelled.into()),
            None => {
                let stacked_on = self.parent.map(|it| landing::pushed_branch(&it.worktree));
                let (base, head) =
                    (&stacked_on.transpose()?.unwrap_or(self.spec.base.clone()), &commit);
                let proposal = Proposal { base, branch: &branch, head, title, body, is_draft };
                pull::open(gh, repository, &proposal)
                    .with_context(|| format!("{branch} is pushed, but has no pull request"))?
            }
        };
        if push.is_text_new {
            pull::update_text(gh, repository, pull.number, title, body)?;
        }
        // Also one that was just found, which a `publish` that was cut short may have opened.
        if !is_draft {
            pull::mark_ready(gh, repository, pull.number)?;
        }
        Ok(Sent::Pushed { head: Pushed { commit, tree: push.tree }, pull })
    }

    /// The title and the body, which closes the session's issue.
    fn pull_text(&self, draft: &str) -> (String, String) {
        let draft = credit::removed_from(draft);
        let (title, body) = draft.trim().split_once('\n').unwrap_or((draft.trim(), ""));
        let title = title.trim_start_matches("# ").trim();
        let title = if title.is_empty() { &self.spec.title } else { title };
        (title.to_owned(), self.spec.closing_issue(body.trim()))
    }
}
