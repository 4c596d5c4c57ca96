//! The jobs of the merge queue, and those that bring the base into a worktree.

use anyhow::{Context, Result};

use super::JobRunner;
use crate::git::{CommitId, TreeId};
use crate::landing::{self, BaseMove, Combined, Committer, Rewritten};
use crate::session::changes::Snapshot;
use crate::session::event::Progress;
use crate::session::outcome::{Assembled, Committed, Merged};
use crate::session::queue::{Batch, Member};
use crate::worktree::Worktree;
use crate::worktree::snapshot::start;

impl JobRunner<'_> {
    pub(super) fn assemble(&self, members: &[Member]) -> Result<Assembled> {
        let with_worktree = |member| Some((self.worktree_of(member).ok()?, member));
        let members: Vec<_> = members.iter().filter_map(with_worktree).collect();
        landing::assemble(&members, &self.config().gates)
    }

    pub(super) fn commit(&self, batch: &Batch) -> Result<Committed> {
        let worktrees =
            batch.members().map(|it| self.worktree_of(it)).collect::<Result<Vec<_>>>()?;
        let published = self.with_committer(&batch.snapshot, !batch.is_shared(), |committer| {
            landing::land(committer, batch, &worktrees)
        });
        // A step may fail after the base has moved.
        if let Ok(Some(commit)) = landing::landed(self.worktree) {
            return Ok(self.follow_up(commit));
        }
        match published {
            Ok(BaseMove::Landed { commit }) => Ok(self.follow_up(commit)),
            Ok(BaseMove::Outdated) => Ok(Committed::BaseMoved),
            Err(error) if batch.is_shared() => Err(error),
            Err(error) => Ok(Committed::HookRewrote(self.offer_rewrite(error.downcast()?))),
        }
    }

    /// `is_own` gives the hooks this session's `.env` files and git settings.
    pub(super) fn with_committer<T>(
        &self,
        snapshot: &Snapshot,
        is_own: bool,
        work: impl FnOnce(&mut Committer) -> T,
    ) -> T {
        let (logs, owner) = (self.check_logs(), is_own.then(|| self.owner()));
        work(&mut Committer::new(self.workspace, snapshot.clone(), owner, self.task(&logs)))
    }

    /// Puts what a hook made of the files into the worktree, where the user can review it. Returns
    /// what the user is told.
    pub(super) fn offer_rewrite(&self, rewritten: Rewritten) -> String {
        let advice = match crate::checkpoint::apply_hook(self.worktree, &rewritten) {
            Ok(()) => "Its result is in the worktree: review it and approve again".into(),
            Err(why) => format!("Its result is not in the worktree, because {why:#}"),
        };
        format!("{rewritten}. {advice}")
    }

    /// `merge` brings the base into a worktree that holds `approved`.
    pub(super) fn merge_base_in(
        &self,
        approved: &TreeId,
        merge: impl FnOnce() -> Result<Combined>,
    ) -> Result<Merged> {
        self.replenish()?;
        let before = start::taken_in(self.worktree)?.pop();
        let combined = merge();
        landing::displaced(self.worktree).map(Progress::Note).into_iter().for_each(self.report);
        Ok(match combined? {
            Combined::Ready { tree, onto } => {
                self.follow_lockfiles(approved, Some(&tree));
                let news = before.map(|it| landing::commits_between(self.worktree, &it, &onto));
                let snapshot =
                    Snapshot { tree, base_tree: self.worktree.repo().tree_of(&onto)?, from: onto };
                Merged::Clean { snapshot, news: news.transpose()?.unwrap_or_default() }
            }
            Combined::Conflict { files } => {
                self.follow_lockfiles(approved, None);
                Merged::Conflict(files)
            }
            Combined::Edited => Merged::Edited,
        })
    }

    pub(super) fn continue_after_landing(&self, approved: &TreeId) -> Result<Merged> {
        landing::notes(self.worktree)?.into_iter().map(Progress::Note).for_each(self.report);
        self.merge_base_in(approved, || {
            landing::continue_after_landing(self.worktree, approved, &self.config().gates)
        })
    }

    /// Part of the landing's job, so that the next in the queue does not move the base under it.
    pub(super) fn follow_up(&self, commit: CommitId) -> Committed {
        if let Some(command) = &self.config().landing.on_land {
            // The session's variables would point it at the session's port and database.
            let (main, logs) = (self.workspace.main(), self.dir().root().to_owned());
            let on_land = || self.workspace.run_step("on_land", command, &main, self.task(&logs));
            // It has landed even if the journal cannot be written.
            let _ = landing::follow_up(self.worktree, on_land);
        }
        Committed::Landed {
            commit,
            others: landing::landed_with(self.worktree).unwrap_or_default(),
        }
    }

    fn worktree_of(&self, member: &Member) -> Result<Worktree> {
        let mut all = std::iter::once(self.worktree).chain(self.others);
        let found = all.find(|it| it.id == member.id).cloned();
        found.with_context(|| format!("{} has gone", member.name))
    }
}
