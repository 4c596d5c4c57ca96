//! Keeps a command in a clean checkout from reaching the source of any other checkout. In a mount
//! namespace, every path that names one of them shows the tree under test instead.

#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod mounts;

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::supervisor::Request;
use crate::exec::Launcher;
use crate::process;

/// What a command sees of the repository's folders. All paths are absolute, and those that have
/// gone are passed over. Building it writes nothing to disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// The clean checkout, which stays writable at its own path. It may lie inside `main`.
    pub checkout: PathBuf,
    /// Shows links to the checkout's entries in place of its own, but never to the checkout's `.git`.
    pub main: Option<PathBuf>,
    /// Files and folders at any depth inside `main` that stay as they are. What the checkout has at
    /// the same path wins, except for `.git`.
    pub readable: Vec<PathBuf>,
    /// Other checkouts, each of which shows `checkout`. One that contains `checkout` or `main` is
    /// passed over.
    pub aliases: Vec<PathBuf>,
    /// Folders that appear empty. One that contains `checkout` or `main` is passed over, and inside
    /// `main` what the checkout has at the same path wins.
    pub hidden: Vec<PathBuf>,
}

impl View {
    /// Moves this process, which must have only one thread, into the view for good.
    pub(super) fn enter(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        let entered = layout::Layout::of(self).and_then(|layout| mounts::enter(&layout));
        #[cfg(not(target_os = "linux"))]
        let entered = Err(anyhow::anyhow!("only Linux has mount namespaces"));
        entered.context("cannot isolate the command from other checkouts, so it was not run")
    }
}

/// Whether a [`View`] can be entered here. The first call tries one in a child process, because
/// some systems grant a namespace and then refuse the mounts in it.
pub fn is_available() -> bool {
    static IS_AVAILABLE: OnceLock<bool> = OnceLock::new();
    let is_granted = || probe().inspect_err(|error| tracing::info!("{error:#}")).is_ok();
    cfg!(target_os = "linux") && *IS_AVAILABLE.get_or_init(is_granted)
}

fn probe() -> Result<()> {
    let root = tempfile::tempdir()?;
    let folder = |name: &str| {
        let path = root.path().join(name);
        fs::create_dir(&path).map(|()| path)
    };
    let view = View {
        checkout: folder("checkout")?,
        main: Some(folder("main")?),
        readable: vec![folder("main/.git")?],
        aliases: vec![folder("alias")?],
        hidden: vec![folder("hidden")?],
    };
    let request = rmp_serde::to_vec_named(&Request::Probe(view))?;
    let mut supervisor = process::own_command(process::SUPERVISOR_ROLE);
    let output = Launcher::new(&mut supervisor).capture(&request)?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
