//! Keeps a repository and its state together when the repository is moved, copied or replaced.
//!
//! The state's folder is named for the repository's path, so that commands find it at no cost.
//! A daemon that starts checks that the two belong together, and renames the folder if not.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::process::server_lock::ServerLock;
use crate::process::{Env, tree};
use crate::project::Project;
use crate::protocol::wire;
use crate::session::Session;
use crate::store::Store;
use crate::worktree::moved;
use crate::worktree::traces;
use crate::worktree::{self, Traces, Worktree};
use crate::{files, lock};

const RECORD: &str = "repository.json";

/// Whose a state folder is.
#[derive(PartialEq, Serialize, Deserialize)]
struct Owner {
    project: Project,
    stamp: Option<Stamp>,
}

/// Of a git folder. A move within a disk keeps it, and a copy has another.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    born: Option<SystemTime>,
}

impl Stamp {
    fn of(git_dir: &Path) -> Option<Self> {
        git_dir.metadata().ok().map(|dir| Self { inode: dir.ino(), born: dir.created().ok() })
    }
}

impl Owner {
    fn read(state: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(state.join(RECORD)).ok()?).ok()
    }

    /// Whether it has become `project`, as opposed to being copied there or having no tie to it.
    fn has_moved_to(&self, project: &Project, state: &Path) -> bool {
        let old = &self.project.git_dir;
        let is_back = *old == project.git_dir;
        if !is_back && Stamp::of(old) == self.stamp {
            return false;
        }
        let has_worktree_in = |git_dir: &Path| {
            let pair = Project { git_dir: git_dir.into(), state: state.into(), ..project.clone() };
            Traces::of(&pair).has_worktree()
        };
        // Inodes are reused, so one alone proves nothing.
        self.stamp.is_some_and(|it| it.born.is_some() && Stamp::of(&project.git_dir) == Some(it))
            || (has_worktree_in(&project.git_dir) && (is_back || !has_worktree_in(old)))
    }
}

/// Brings the project's state to its place, and moves another repository's out of it.
pub fn claim_state(project: &Project) -> Result<()> {
    let has_sessions = |state: &Path| state.join("sessions").exists();
    let is_settled = || {
        has_sessions(&project.state)
            && Owner::read(&project.state).is_none_or(|it| it.stamp == Stamp::of(&project.git_dir))
    };
    let repos = project.home.join("repos");
    if is_settled() || !repos.exists() {
        return Ok(());
    }
    let turn = File::open(&repos).with_context(|| format!("cannot read {}", repos.display()))?;
    turn.lock()?;
    if is_settled() {
        return Ok(());
    }
    let others = repos.read_dir()?.flatten().map(|entry| entry.path());
    let left_behind = others
        .filter(|state| *state != project.state && has_sessions(state))
        .filter_map(|state| Some((Owner::read(&state)?, state)))
        .find(|(owner, state)| owner.has_moved_to(project, state));
    let is_in_the_way = match left_behind {
        Some(_) => project.state.exists(),
        None => has_sessions(&project.state) && Traces::of(project).are_of_another_repository()?,
    };
    if is_in_the_way {
        let aside = files::aside(&project.state, "left");
        shift(project, &aside)?;
        lock::ports::transfer(project, &project.git_dir, &aside)?;
    }
    if let Some((Owner { project: before, .. }, state)) = left_behind {
        let holder_of_ports = if state == before.state { &before.git_dir } else { &state };
        lock::ports::transfer(project, holder_of_ports, &project.git_dir)?;
        shift(&Project { state, ..before }, &project.state)?;
    }
    Ok(())
}

/// Renames a state folder. Its daemon, agents and shells know the old paths, so they end first.
fn shift(project: &Project, to: &Path) -> Result<()> {
    let panes = Traces::of(project).ids().into_iter().flat_map(|id| {
        [
            (project.host_socket(id), project.session_dir(id).pane()),
            (project.shell_socket(id), project.session_dir(id).shell_pane()),
        ]
    });
    // The daemon goes first, or it would take its agents' end for a failure.
    end_servers([(project.daemon_socket(), project.state.clone())]);
    end_servers(panes);
    fs::rename(&project.state, to)
        .with_context(|| format!("cannot move {} to {}", project.state.display(), to.display()))
}

/// Each is given by its socket and its folder.
fn end_servers(servers: impl IntoIterator<Item = (PathBuf, PathBuf)>) {
    let pid = |(socket, dir): (PathBuf, PathBuf)| {
        let holder = ServerLock::in_dir(&dir).holder().map(|pid| pid.as_raw_pid() as u32);
        holder.or_else(|| wire::peer_pid(&UnixStream::connect(socket).ok()?))
    };
    let pids: Vec<u32> = servers.into_iter().filter_map(pid).collect();
    if !pids.is_empty() {
        tree::end_where(|process| pids.contains(&process.pid().as_u32()));
    }
}

/// Repairs the sessions if the repository has moved since the last start, and then says so.
pub fn follow(project: &Project, config: &Config, store: &mut Store) -> Result<Option<String>> {
    let now = Owner { project: project.clone(), stamp: Stamp::of(&project.git_dir) };
    let then = Owner::read(&project.state);
    if then.as_ref() == Some(&now) {
        return Ok(None);
    }
    let before = then.map(|it| it.project).filter(|it| it.git_dir != project.git_dir);
    if let Some(before) = &before {
        let root = worktree::root(project, &config.worktree);
        for session in [store.open_sessions()?, store.closed_sessions()?].concat() {
            store.save(&[(&repaired(&session, before, project, &root)?, None)])?;
        }
    }
    files::write_atomic(&project.state.join(RECORD), serde_json::to_vec(&now)?)?;
    Ok(before.map(|before| {
        format!(
            "The repository has moved from {}, and its sessions with it. Their agents were \
             stopped; `spinney resume --all` goes on",
            before.main.display()
        )
    }))
}

fn repaired(session: &Session, before: &Project, now: &Project, root: &Path) -> Result<Session> {
    // Its logs are in the state's folder.
    let in_json = |project: &Project| -> Result<String> {
        Ok(serde_json::to_string(&project.state.join("sessions"))?.trim_end_matches('"').into())
    };
    let text = serde_json::to_string(session)?.replace(&in_json(before)?, &in_json(now)?);
    let mut session: Session = serde_json::from_str(&text)?;
    let is_adopted = session.spec.is_adopted();
    let mut worktree = Worktree::of(now, &session.spec, Env::of_user());
    if !session.is_closed() && moved::follow_move(&mut worktree, before, root)? {
        session.spec.worktree = worktree.path.clone();
    } else if !is_adopted {
        session.spec.worktree = root.join(session.spec.name.as_str());
    }
    if !session.retention.is_freed() {
        traces::write_spec_copy(&worktree, &session.spec);
    }
    Ok(session)
}

/// The repository and the database that a daemon started with.
pub struct OpenedFiles {
    files: Vec<(PathBuf, Option<(u64, u64)>)>,
    /// While it is open, no other folder gets its inode.
    _git_dir: File,
}

impl OpenedFiles {
    pub fn of(project: &Project) -> Result<Self> {
        let _git_dir = File::open(&project.git_dir)?;
        let paths = [project.git_dir.clone(), project.store_file()];
        Ok(Self { files: paths.map(|path| (path.clone(), identity(&path))).into(), _git_dir })
    }

    pub fn are_in_place(&self) -> bool {
        self.files.iter().all(|(path, then)| identity(path) == *then)
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
