//! Reads the files behind the links, and keeps a copy of each under its hash.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::project::Project;
use crate::worktree::turn_start::{MILLISECOND, Time, change_time, changed_at, now};
use crate::worktree::{kept, paths, skills};
use crate::{files, text};

const LARGEST_FILE: u64 = 8 << 20;
/// Behind one link. A folder with more is a cache or an installation, and is not followed.
const MOST_FILES: usize = 5000;
const SKIPPED: [&str; 4] = [".git", "node_modules", ".venv", "__pycache__"];
/// Within one tick of its clock, a file can change again and keep its time.
const TICK: Time = 20 * MILLISECOND;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Version {
    Absent,
    Kept {
        hash: String,
        mode: u32,
    },
    /// Too large or unreadable.
    NotKept {
        changed_at: Time,
    },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub version: Version,
    changed_at: Time,
    /// It was read so soon after a change that its time proves nothing.
    is_fresh: bool,
    name: String,
    /// Those that lead to it.
    links: BTreeSet<String>,
}

#[derive(Default)]
pub struct Scan {
    pub files: BTreeMap<String, Known>,
    /// Those that were followed.
    pub links: BTreeSet<String>,
    pub targets: BTreeSet<PathBuf>,
}

pub struct Change {
    pub path: String,
    pub name: String,
    pub links: BTreeSet<String>,
    pub before: Version,
    pub after: Version,
    pub at: Time,
    /// When the file had changed before that.
    pub earlier_at: Time,
}

impl Scan {
    /// A file is new or gone only if both scans followed a link to it.
    pub fn changes_from(
        &self,
        project: &Project,
        files: &BTreeMap<String, Known>,
        links: &BTreeSet<String>,
    ) -> Vec<Change> {
        let version = |it: Option<&Known>| it.map_or(Version::Absent, |it| it.version.clone());
        let change = |path: &String| {
            let (old, new) = (files.get(path), self.files.get(path));
            let (known, real) = (new.or(old)?, project.main.join(path));
            let is_followed = |link| links.contains(link) && self.links.contains(link);
            // One that is only out of a link's reach has not been deleted.
            let is_change = version(old) != version(new)
                && known.links.iter().any(is_followed)
                && (new.is_some() || !real.exists());
            is_change.then(|| Change {
                path: path.clone(),
                name: known.name.clone(),
                links: known.links.clone(),
                before: version(old),
                after: version(new),
                at: new.map_or_else(|| changed_at(&real), |it| it.changed_at),
                earlier_at: old.map_or(0, |it| it.changed_at),
            })
        };
        let paths: BTreeSet<_> = files.keys().chain(self.files.keys()).collect();
        paths.into_iter().filter_map(change).collect()
    }
}

pub struct Contents<'a> {
    project: &'a Project,
    dir: PathBuf,
}

impl<'a> Contents<'a> {
    pub fn new(project: &'a Project, dir: PathBuf) -> Self {
        Self { project, dir }
    }

    /// It never passes through a link in a worktree, whose time of access is evidence.
    pub fn scan(&self, links: &BTreeSet<&String>, last: &BTreeMap<String, Known>) -> Result<Scan> {
        let mut scan = Scan::default();
        let homes = [self.project.main.clone(), skills::shared_folder(self.project)];
        for &link in links {
            let found = homes.iter().flat_map(|home| files_in(home, link));
            let found: Vec<_> = found.take(MOST_FILES + 1).collect();
            if found.len() > MOST_FILES {
                continue;
            }
            scan.links.insert(link.clone());
            scan.targets.extend(homes.iter().filter_map(|it| it.join(link).canonicalize().ok()));
            for (name, real, entry) in found {
                let path = real.strip_prefix(&self.project.main).unwrap_or(&real);
                let Some(path) = path.to_str() else { continue };
                let mut known = match scan.files.remove(path) {
                    Some(known) => known,
                    None => self.read(&real, &entry, name, last.get(path))?,
                };
                known.links.insert(link.clone());
                scan.files.insert(path.to_owned(), known);
            }
        }
        Ok(scan)
    }

    fn read(
        &self,
        real: &Path,
        entry: &Metadata,
        name: String,
        last: Option<&Known>,
    ) -> Result<Known> {
        let (changed_at, links) = (change_time(entry), BTreeSet::new());
        if let Some(last) = last.filter(|it| it.changed_at == changed_at && !it.is_fresh) {
            return Ok(Known { name, links, ..last.clone() });
        }
        let is_fresh = now() - changed_at < TICK;
        let (version, content) = version_of(real, entry);
        if let Some(copy) = self.copy_of(&version).filter(|copy| !copy.exists()) {
            files::write_atomic(&copy, content)?;
        }
        // It may have been written again since `entry` was taken.
        let latest = real.metadata().map_or(changed_at, |it| change_time(&it));
        Ok(Known {
            version,
            changed_at: latest,
            is_fresh: is_fresh || latest != changed_at,
            name,
            links,
        })
    }

    pub fn copy_of(&self, version: &Version) -> Option<PathBuf> {
        match version {
            Version::Kept { hash, .. } => Some(self.dir.join(hash)),
            _ => None,
        }
    }

    /// Makes the file at `path` that version, in one step.
    pub fn put(&self, path: &str, version: &Version) -> Result<()> {
        let real = self.project.main.join(path);
        let (hash, mode) = match version {
            Version::Absent => return Ok(fs::remove_file(real)?),
            Version::NotKept { .. } => {
                bail!("it was unreadable or over {}", text::limit(LARGEST_FILE))
            }
            Version::Kept { hash, mode } => (hash, *mode),
        };
        let content = fs::read(self.dir.join(hash)).context("its copy cannot be read")?;
        ensure!(text::fingerprint(&content) == *hash, "its copy is damaged");
        fs::create_dir_all(paths::parent(&real))?;
        let mut file = tempfile::NamedTempFile::new_in(paths::parent(&real))?;
        file.write_all(&content)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(real)?;
        Ok(())
    }

    /// Deletes the other copies, and spares the file named `ledger`.
    pub fn keep_only<'v>(&self, versions: impl Iterator<Item = &'v Version>, ledger: &str) {
        let copies = versions.filter_map(|version| self.copy_of(version));
        let needed: HashSet<_> = copies.chain([self.dir.join(ledger)]).collect();
        for copy in kept::entries(&self.dir).filter(|it| !needed.contains(it)) {
            let _ = fs::remove_file(copy);
        }
    }
}

/// The files at or below `link` in `home`: each one's name from there, real path and metadata.
fn files_in(home: &Path, link: &str) -> impl Iterator<Item = (String, PathBuf, Metadata)> {
    let mut walk = ignore::WalkBuilder::new(home.join(link));
    walk.standard_filters(false).follow_links(true);
    walk.filter_entry(|entry| !SKIPPED.contains(&paths::name(entry.path())));
    walk.build().flatten().filter_map(move |found| {
        let entry = found.path().metadata().ok().filter(Metadata::is_file)?;
        let name = found.path().strip_prefix(home).ok()?.to_string_lossy().into_owned();
        Some((name, found.path().canonicalize().ok()?, entry))
    })
}

pub fn version_at(real: &Path) -> Version {
    real.metadata().map_or(Version::Absent, |entry| version_of(real, &entry).0)
}

/// With the content, if that is to be kept.
fn version_of(real: &Path, entry: &Metadata) -> (Version, Vec<u8>) {
    let is_small = entry.is_file() && entry.len() <= LARGEST_FILE;
    let Some(content) = is_small.then(|| fs::read(real).ok()).flatten() else {
        return (Version::NotKept { changed_at: change_time(entry) }, Vec::new());
    };
    let (hash, mode) = (text::fingerprint(&content), entry.permissions().mode() & 0o777);
    (Version::Kept { hash, mode }, content)
}
