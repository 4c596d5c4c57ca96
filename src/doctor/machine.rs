//! What the disk and the system give worktrees: room, copy-on-write, and watches on folders.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::DecimalBytes;

use super::{Finding, Installation, Topic};
use crate::git::Git;
use crate::script;
use crate::workspace::{self, Workspace};
use crate::worktree::{self, tracked::Tracked};
use crate::{files, text};

pub fn disk(installation: &Installation) -> Result<Vec<Finding>> {
    let Some((project, config)) = installation.configured() else { return Ok(Vec::new()) };
    let root = worktree::root(project, &config.worktree);
    let dirs = [&*project.state, &*project.git_dir, &*root];
    let fix = "Free some space on that disk, or make the folder writable";
    let obstacle = dirs.into_iter().find_map(files::obstacle_to_writing);
    Ok(Vec::from_iter(obstacle.map(|obstacle| Topic("disk").failure(obstacle, fix))))
}

pub fn copy_on_write(installation: &Installation) -> Result<Vec<Finding>> {
    let Some((project, config)) = installation.configured() else { return Ok(Vec::new()) };
    let (topic, root) = (Topic("copy-on-write"), worktree::root(project, &config.worktree));
    let nearest = root.ancestors().find(|dir| dir.exists()).context("there is no root folder")?;
    // The trial clone writes files, which must not appear in the user's checkout.
    let is_in_checkout = nearest != root && nearest.starts_with(&project.main);
    let place = if is_in_checkout { &project.git_dir } else { nearest };
    let trial = match tempfile::Builder::new().prefix(".spinney-doctor").tempdir_in(place) {
        Ok(trial) => trial,
        Err(error) => {
            return Ok(vec![Topic("worktree root").failure(
                format!("cannot make worktrees in {}: {}", root.display(), error.kind()),
                "Set `root` under [worktree] to a folder that you can write to",
            )]);
        }
    };
    Ok(vec![match worktree::obstacle_to_sharing(&project.main, &trial.path().join("clone")) {
        None => topic.ok(format!("dependencies share their blocks in {}", root.display())),
        Some(obstacle) => {
            let workspace = Workspace {
                project: project.clone(),
                config: config.clone().into(),
                env: installation.env.clone(),
            };
            let cost = DecimalBytes(workspace::session_cost(&workspace)?);
            topic.warning(
format!("each session gets a full copy of the dependencies, about {cost}: {obstacle}"),
"To save time and space, keep the checkout and `root` under [worktree] on one Btrfs, \
 XFS or APFS volume. With uv, Bun or pnpm, which link packages from their own cache, set \
 `clone = [\".env\"]` there, so that `setup` runs in each worktree instead",
)
        }
    }])
}

pub fn isolation(_: &Installation) -> Result<Vec<Finding>> {
    let topic = Topic("isolation");
    Ok(vec![match script::isolation::is_available() {
        true => topic.ok("gates cannot reach the code of other checkouts"),
        false => topic.skipped(
            "this system gives gates no mount namespace, so each test gate is proven once instead",
        ),
    }])
}

/// Only Linux needs a watch for each folder, and has a limit on them.
pub fn watches(installation: &Installation) -> Result<Vec<Finding>> {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
    let limit = limit.and_then(|limit| limit.trim().parse::<usize>().ok());
    let (Some(limit), Some((project, config))) = (limit, installation.configured()) else {
        return Ok(Vec::new());
    };
    let tracked = Tracked::by(Git::new(&project.main))?;
    let folders = tracked.iter().flat_map(|file| file.ancestors().skip(1));
    let folders = folders.chain([Path::new("")]).collect::<HashSet<_>>().len();
    let needed = folders.saturating_mul(config.max_running.get());
    let detail = format!(
        "{} of {} need {needed} of the system's {limit}",
        text::count(config.max_running.get(), "session"),
        text::count(folders, "folder"),
    );
    // Editors and dev servers draw on the same limit.
    let wanted = needed.saturating_mul(2);
    let fix = format!(
        "Run `sudo sysctl fs.inotify.max_user_watches={wanted}`, and add that to /etc/sysctl.conf. \
         Past the limit, changes show up to 2 s late"
    );
    let topic = Topic("watches");
    Ok(vec![if wanted <= limit { topic.ok(detail) } else { topic.warning(detail, fix) }])
}
