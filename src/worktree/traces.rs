//! What sessions leave in their folders and in the repository, by which they are found without
//! the database.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::create::created_from;
use super::kept::entries;
use super::record::{Claim, MARKER, own_git_dir};
use super::remove::{Removal, Step};
use super::{Provided, Worktree, normalize, paths};
use crate::git::{self, Git};
use crate::process::Env;
use crate::project::Project;
use crate::session::{Origin, RecoveredState, SessionName, Spec};
use crate::worktree::record;
use crate::worktree::snapshot::rules;
use crate::{files, text};

/// In the session's folder, and in git's record of the worktree.
const SPEC_COPY: &str = "spinney-session.json";

#[derive(Serialize, Deserialize)]
struct SpecCopy {
    state: PathBuf,
    spec: Spec,
    provided: Provided,
}

impl SpecCopy {
    fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.join(SPEC_COPY)).ok()?).ok()
    }
}

/// The sessions that a project's folders and refs show.
pub struct Traces<'a> {
    project: &'a Project,
    /// Git's records of the worktrees that spinney made, by token.
    records: HashMap<String, PathBuf>,
}

/// Not flushed, since it is only a second copy, and less will do without it.
pub fn write_spec_copy(worktree: &Worktree, spec: &Spec) {
    let write = || -> Result<()> {
        let (state, provided) = (worktree.project.state.clone(), worktree.provided()?);
        let copy = serde_json::to_vec(&SpecCopy { state, spec: spec.clone(), provided })?;
        let record = own_git_dir(&worktree.path).filter(|_| record::is_ours(worktree));
        let mut dirs = [worktree.dir().root().to_owned()].into_iter().chain(record);
        dirs.try_for_each(|dir| files::write_atomic(&dir.join(SPEC_COPY), &copy))
    };
    write().unwrap_or_else(|error| tracing::warn!("{error:#}"));
}

pub fn remains(worktree: &Worktree) -> RecoveredState {
    match worktree.dir().read::<Removal>() {
        Ok(Some(removal)) if removal.step == Step::Removed => {
            let written = worktree.dir().removal().metadata().and_then(|it| it.modified());
            let time = written.ok().and_then(|time| Timestamp::try_from(time).ok());
            RecoveredState::Removed(time.unwrap_or(Timestamp::UNIX_EPOCH))
        }
        _ if rules::are_remembered(worktree) => RecoveredState::Worktree,
        _ => RecoveredState::Unstarted,
    }
}

impl<'a> Traces<'a> {
    pub fn of(project: &'a Project) -> Self {
        let marked = |dir: PathBuf| Some((fs::read_to_string(dir.join(MARKER)).ok()?, dir));
        let records = entries(&project.git_dir.join("worktrees")).filter_map(marked).collect();
        Self { project, records }
    }

    /// Whether a session of the project's state has a worktree in its repository.
    pub fn has_worktree(&self) -> bool {
        !self.records.is_empty() && self.claims().values().any(|it| self.record(it).is_some())
    }

    /// Whether the state has sessions that have left no trace in the repository.
    pub fn are_of_another_repository(&self) -> Result<bool> {
        let claims = self.claims();
        Ok(!claims.is_empty()
            && !self.has_worktree()
            && !self.ids_in_refs()?.iter().any(|id| claims.contains_key(id)))
    }

    /// The sessions that have a folder.
    pub fn ids(&self) -> BTreeSet<u64> {
        let folders = entries(&self.project.state.join("sessions"));
        let ids = folders.filter_map(|dir| paths::name(&dir).parse().ok());
        ids.filter(|&id| self.project.session_dir(id).task().exists()).collect()
    }

    pub fn ids_in_refs(&self) -> Result<BTreeSet<u64>> {
        let list = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/spinney/"];
        let refs = Git::new(&self.project.git_dir).args(list).text()?;
        // Clean checkouts have numbers from the far end.
        let id = |name: &str| name.split('/').next()?.parse::<u32>().ok().map(u64::from);
        Ok(refs.lines().filter_map(id).collect())
    }

    /// The newest ref with the work of a removed worktree whose branch ended in `name`.
    pub fn saved_work_of(&self, name: &str) -> Result<Option<String>> {
        let list = ["for-each-ref", "--sort=-committerdate", "--format=%(refname) %(subject)"];
        let refs = Git::new(&self.project.git_dir).args(list).arg("refs/spinney/*/removed/*");
        let refs = refs.text()?;
        let is_meant =
            |(_, subject): &(&str, &str)| subject.rsplit([' ', '/']).next() == Some(name);
        let found = refs.lines().filter_map(|line| line.split_once(' ')).find(is_meant);
        Ok(found.map(|(saved, _)| saved.into()))
    }

    /// Gives a folder again to each worktree's session that has lost it. Returns those worktrees.
    pub fn renew_folders(&self, last_id: u64) -> Result<Vec<PathBuf>> {
        let claims = self.claims();
        let copies = self.records.values().filter_map(|dir| SpecCopy::read(dir));
        let mut last_id = copies.map(|copy| copy.spec.id).chain(self.ids()).fold(last_id, u64::max);
        let mut renewed = Vec::new();
        for (token, record) in &self.records {
            let is_claimed = claims.values().any(|claim| claim.token == *token);
            let Some(path) = worktree_of(record).filter(|_| !is_claimed) else { continue };
            let (id, branch, copy) = match SpecCopy::read(record) {
                Some(copy) if self.is_taken(&copy) => continue,
                Some(copy) => (copy.spec.id, copy.spec.branch.clone(), Some(copy)),
                None => {
                    let Some(branch) = self.branch_made_for(record, token) else { continue };
                    last_id += 1;
                    (last_id, branch, None)
                }
            };
            let made_branch = copy.as_ref().is_none_or(|it| it.spec.origin == Origin::NewBranch);
            let worktree = self.worktree(id, path.clone(), branch.clone());
            let title = copy.as_ref().map_or(paths::name(&path), |copy| &copy.spec.title);
            files::write_durable(&self.project.session_dir(id).task(), title)?;
            rules::accept(&worktree)?;
            if let Some(copy) = &copy {
                worktree.dir().write(&copy.provided)?;
                write_spec_copy(&worktree, &Spec { worktree: path.clone(), ..copy.spec.clone() });
            }
            worktree.dir().write(&Claim {
                from: None,
                token: token.clone(),
                branch,
                made_branch,
            })?;
            renewed.push(path);
        }
        Ok(renewed)
    }

    /// From the session's copy, or else from its claim, for which `root` and `agent` fill in.
    pub fn spec(&self, id: u64, root: &Path, agent: &str) -> Option<Spec> {
        if let Some(copy) = SpecCopy::read(self.project.session_dir(id).root()) {
            return Some(copy.spec);
        }
        let claim = self.claim(id)?;
        let usual = || root.join(paths::name(claim.branch.as_ref()));
        let worktree = self.record(&claim).and_then(|dir| worktree_of(dir)).unwrap_or_else(usual);
        let name = paths::name(&worktree);
        let task = fs::read_to_string(self.project.session_dir(id).task()).unwrap_or_default();
        let base = self.base_of(&claim.branch, &claim.token);
        Some(Spec {
            id,
            name: SessionName::parse(name).ok().or(SessionName::candidates(None, name).next())?,
            title: text::title(&task),
            issue: None,
            issue_repository: None,
            model: None,
            is_question: false,
            agent: agent.into(),
            origin: if claim.made_branch { Origin::NewBranch } else { Origin::ExistingBranch },
            base: base.or_else(|| self.project.default_branch().ok())?,
            branch: claim.branch,
            worktree,
            port: 0,
            after: Vec::new(),
            on: None,
            remote: None,
            subject_style: Default::default(),
        })
    }

    /// Another session has its number, or it is alive under another `SPINNEY_HOME`.
    fn is_taken(&self, copy: &SpecCopy) -> bool {
        let theirs = Project { state: copy.state.clone(), ..self.project.clone() };
        let is_elsewhere =
            theirs != *self.project && theirs.session_dir(copy.spec.id).task().exists();
        is_elsewhere || self.claim(copy.spec.id).is_some()
    }

    fn branch_made_for(&self, record: &Path, token: &str) -> Option<String> {
        let head = Git::new(record).args(["symbolic-ref", "--quiet", "HEAD"]).optional().ok()??;
        let branch = head.strip_prefix("refs/heads/")?;
        self.base_of(branch, token).map(|_| branch.into())
    }

    fn base_of(&self, branch: &str, token: &str) -> Option<String> {
        let (_, base) = created_from(Git::new(&self.project.git_dir), branch, token).ok()??;
        git::branch_tip(&self.project.git_dir, &base).ok()?.map(|_| base)
    }

    fn claims(&self) -> BTreeMap<u64, Claim> {
        self.ids().into_iter().filter_map(|id| Some((id, self.claim(id)?))).collect()
    }

    fn claim(&self, id: u64) -> Option<Claim> {
        self.project.session_dir(id).read().ok()?
    }

    fn record(&self, claim: &Claim) -> Option<&PathBuf> {
        self.records.get(&claim.token)
    }

    fn worktree(&self, id: u64, path: PathBuf, branch: String) -> Worktree {
        Worktree { branch, ..Worktree::at(self.project.clone(), id, path, Env::of_user()) }
    }
}

/// `None` if it links to another record, as the original's worktrees do for a repository's copy.
pub(super) fn worktree_of(record: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(record.join("gitdir")).ok()?;
    let path = normalize(record.join(link.trim_end_matches('\n')).parent()?);
    (own_git_dir(&path)?.canonicalize().ok()? == record).then_some(path)
}
