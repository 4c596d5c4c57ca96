//! The jobs that make a session's worktree ready for its agent, and bring one back.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{JobRunner, ParentWork};
use crate::git::{Behind, TreeId};
use crate::process::both;
use crate::session::Origin;
use crate::session::event::Progress;
use crate::session::outcome::Restored;
use crate::workspace::{Pool, Provisioner, PythonLayer};
use crate::worktree::carry;
use crate::worktree::create;
use crate::worktree::deps::outside;
use crate::worktree::moved;
use crate::worktree::repair;
use crate::worktree::restore;
use crate::worktree::snapshot;
use crate::worktree::snapshot::rules;
use crate::worktree::traces;
use crate::worktree::{Worktree, harness_edits, is_lockfile, stack};
use crate::{agent, files, landing};

impl JobRunner<'_> {
    /// Returns notes for the user.
    pub(super) fn prepare(&self) -> Result<Vec<String>> {
        if self.spec.is_adopted() {
            return self.adopt();
        }
        let (worktree, outage) = (self.worktree, self.fetch_base()?);
        self.take_parents_work()?;
        (self.report)(Progress::Doing("checking out".into()));
        let taken_up = self.spec.remote.as_ref().and_then(|it| it.taken_up.as_ref());
        let mut is_from_pool = false;
        create::create(
            worktree,
            self.spec.origin == Origin::ExistingBranch,
            taken_up.map(|it| &it.head.commit),
            |tree| is_from_pool = self.fill_from_pool(tree, |_| true),
        )?;
        let carried = carry::apply_carried_changes(worktree)?;
        let set_up = || {
            self.set_up(|it| it.provision(&snapshot::of_new_checkout(worktree, carried.is_some())?))
        };
        let (notes, stale_base) = both(set_up, || self.stale_base_note());
        let mut notes = notes?;
        if let Some(first) = notes.first_mut().filter(|_| is_from_pool) {
            first.insert_str(0, "From the pool. ");
        }
        notes.extend([carried, outage, stale_base].into_iter().flatten());
        Ok(notes)
    }

    /// Says whether it did. After a failure, git writes the files itself.
    fn fill_from_pool(&self, tree: &TreeId, may_hold: impl Fn(&Path) -> bool) -> bool {
        if self.spec.is_question {
            return false;
        }
        let filled = Pool(self.workspace).fill(self.worktree, tree, may_hold);
        filled.inspect_err(|why| tracing::warn!("{why:#}")).unwrap_or(false)
    }

    /// Makes the parent's work as it is now the session's base.
    pub(super) fn take_parents_work(&self) -> Result<()> {
        let Some(on) = &self.spec.on else { return Ok(()) };
        let take = || match self.parent.context("it has gone")? {
            ParentWork { pushed: Some(commit), .. } => stack::on_commit(self.worktree, commit),
            ParentWork { worktree, .. } => {
                stack::on_files(self.worktree, &snapshot::take(worktree)?)
            }
        };
        take().with_context(|| format!("cannot read the work of {}", on.name))
    }

    fn stale_base_note(&self) -> Option<String> {
        let Worktree { project, base, tracking_ref: None, is_stacked: false, .. } = self.worktree
        else {
            return None;
        };
        let behind = Behind::of(&project.git_dir, base)?;
        let name = &self.spec.name;
        Some(format!("{base} was {behind} at the start. Pull it, then run `spinney sync {name}`"))
    }

    pub(super) fn restore(&self, reopens: bool) -> Result<Restored> {
        let worktree = self.worktree;
        if self.spec.is_adopted() {
            return Ok(Restored::Ready {
                notes: repair::repair(worktree).and_then(|()| self.adopt())?,
            });
        }
        (self.report)(Progress::Doing("restoring".into()));
        if let Some(path) = moved::follow_own_move(worktree)? {
            return Ok(Restored::Moved(path));
        }
        let recovered = restore::recover_records(worktree, &self.spec.title)?;
        if reopens {
            landing::remember_landed_files(worktree)?;
        }
        // Only clones that the session had before: any other could collide with its kept ignored files.
        let cloned = worktree.provided()?.cloned;
        restore::restore(worktree, |tree| {
            self.fill_from_pool(tree, |place| cloned.iter().any(|it| it == place));
        })?;
        landing::reopen(worktree)?;
        let carried = carry::apply_carried_changes(worktree)?;
        rules::remember(worktree)?;
        let mut outage = None;
        if reopens {
            outage = self.fetch_base()?;
            landing::restart_on_base(worktree, &self.config().gates)?;
        }
        // Files that make no snapshot are for the user to fix, in a worktree that has its packages.
        let snapshot =
            snapshot::take(worktree).or_else(|_| snapshot::of_new_checkout(worktree, false))?;
        // First, so that a file which comes back gets its link.
        let mut notes = harness_edits::bring_back(worktree)?;
        notes.splice(..0, self.set_up(|it| it.provision(&snapshot))?);
        harness_edits::join(worktree, agent::has_tool_hooks(self.config(), &self.spec.agent))?;
        Ok(Restored::Ready {
            notes: notes.into_iter().chain(carried).chain(recovered).chain(outage).collect(),
        })
    }

    fn adopt(&self) -> Result<Vec<String>> {
        let path = &self.worktree.path;
        ensure!(
            path.is_dir(),
            "{} is no longer there; make it again with `git worktree add`, and resume",
            path.display()
        );
        landing::reopen(self.worktree)?;
        let mut notes = vec![format!("Adopted {}; spinney will not remove it", path.display())];
        notes.extend(self.fetch_base()?);
        notes.extend(self.set_up(|it| it.adopt())?);
        Ok(notes)
    }

    fn set_up(
        &self,
        provide: impl FnOnce(&Provisioner) -> Result<Vec<String>>,
    ) -> Result<Vec<String>> {
        PythonLayer::make(&self.worktree.env)?;
        let root = crate::worktree::root(&self.worktree.project, &self.config().worktree);
        crate::guard::changes::begin(self.worktree, root)?;
        let overrides = outside::plan_overrides(self.worktree)?;
        let mut worktree = self.worktree.clone();
        outside::planned_overrides(self.worktree)?.apply(&self.worktree.path, &mut worktree.env)?;
        let mut notes = self.with_provisioner(&worktree, |provisioner| {
            if self.spec.is_question {
                let note = "A question: its worktree has no dependencies, .env files or database";
                return Ok([vec![note.into()], provisioner.provision_for_reading()?].concat());
            }
            let notes = provide(provisioner)?;
            if !self.dir().created_mark().exists() {
                provisioner.run_on_create()?;
                files::write_atomic(&self.dir().created_mark(), "")?;
            }
            anyhow::Ok(notes)
        })?;
        notes.extend(overrides.into_iter().chain(landing::displaced(self.worktree)));
        rules::remember(self.worktree)?;
        traces::write_spec_copy(self.worktree, self.spec);
        Ok(notes)
    }

    pub(super) fn replenish(&self) -> Result<()> {
        if self.spec.is_question {
            return Ok(());
        }
        let notes = self
            .with_provisioner(self.worktree, |it| it.replenish(|| snapshot::take(self.worktree)))?;
        notes.into_iter().map(Progress::Note).for_each(self.report);
        Ok(())
    }

    /// After the base was merged into the tree `before`. Gates do not depend on this, so a failure
    /// is only a note.
    pub(super) fn follow_lockfiles(&self, before: &TreeId, after: Option<&TreeId>) {
        let update = || {
            let after = after
                .cloned()
                .map_or_else(|| snapshot::take(self.worktree).map(|it| it.tree), Ok)?;
            if self.spec.is_adopted()
                || self.spec.is_question
                || *before == after
                || !self
                    .worktree
                    .repo()
                    .changed_paths(before, &after)?
                    .iter()
                    .any(|it| is_lockfile(it))
            {
                return Ok(Vec::new());
            }
            self.with_provisioner(self.worktree, |it| {
                it.update_packages(&snapshot::take(self.worktree)?)
            })
        };
        let notes = update().unwrap_or_else(|why: anyhow::Error| {
            vec![crate::text::title(&format!("The worktree's packages were not updated: {why:#}"))]
        });
        notes.into_iter().map(Progress::Note).for_each(self.report);
    }

    fn with_provisioner<T>(&self, worktree: &Worktree, work: impl FnOnce(&Provisioner) -> T) -> T {
        work(&Provisioner {
            workspace: self.workspace,
            worktree,
            task: self.task(self.dir().root()),
        })
    }
}
