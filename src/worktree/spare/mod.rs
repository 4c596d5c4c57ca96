//! The spare: sources and dependencies that are made ahead, for the next session to claim.
//!
//! `<root>/.spare` is always complete. Whoever changes or uses it first renames it to a scratch
//! name, so nobody waits, and what a crash leaves is only scratch to sweep away.

mod claim;
mod keeper;
mod priority;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::deps::Mirror;
use crate::project::Project;
use crate::text;

pub use claim::Claimed;
pub use keeper::Keeper;

const SPARE: &str = ".spare";
/// Names the repository, since several may share a root.
const READY: &str = "ready";

/// A spare's folder, under whichever name.
pub(super) struct Spare(PathBuf);

/// What a spare holds besides its sources.
#[derive(Serialize, Deserialize)]
struct Contents {
    /// Earlier than every source.
    born: SystemTime,
    mirrors: Vec<Mirror>,
}

impl Spare {
    fn ready(root: &Path, project: &Project) -> Option<Self> {
        let dir = root.join(SPARE);
        (fs::read(dir.join(READY)).ok()? == owner(project).as_bytes()).then_some(Self(dir))
    }

    fn scratch(root: &Path, project: &Project, name: &str) -> Self {
        Self(root.join(scratch_prefix(project) + name))
    }

    fn move_to(&self, other: Self) -> Result<Self> {
        fs::rename(&self.0, &other.0)?;
        Ok(other)
    }

    fn copy_of(&self, mirror: &Mirror) -> PathBuf {
        self.0.join(text::fingerprint(mirror.place().as_os_str().as_encoded_bytes()))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let bytes = fs::read(self.0.join(name))?;
        let body = bytes.strip_prefix(edition().as_bytes());
        ensure!(body.is_some(), "it is from before a restart or an upgrade");
        Ok(rmp_serde::from_slice(body.unwrap_or_default())?)
    }

    fn write(&self, name: &str, record: &impl Serialize) -> Result<()> {
        let mut bytes = edition().into_bytes();
        rmp_serde::encode::write(&mut bytes, record)?;
        Ok(fs::write(self.0.join(name), bytes)?)
    }
}

fn owner(project: &Project) -> String {
    format!("{}\n", project.state.display())
}

fn scratch_prefix(project: &Project) -> String {
    format!("{SPARE}-{:.8}-", text::fingerprint(owner(project)))
}

/// A spare is never flushed to disk, so it is not trusted once the machine has restarted.
fn edition() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let boot = boot.unwrap_or_else(|_| sysinfo::System::boot_time().unwrap_or(0).to_string());
    format!("{} {}\n", env!("CARGO_PKG_VERSION"), boot.trim_end())
}
