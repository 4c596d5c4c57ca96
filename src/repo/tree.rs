//! Writes a tree that differs from another in a few paths, at a cost that follows those paths.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{ObjectType, Oid, Repository};

use super::{Repo, oid};
use crate::git::TreeId;
use crate::git::listing::{as_path, records};

const FOLDER: u32 = 0o40000;

/// What a tree has at a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub id: Oid,
}

/// What each path is to hold. `None` removes a file there, and leaves a folder alone.
pub type Updates = BTreeMap<PathBuf, Option<Entry>>;

impl Entry {
    /// From git's words for the two. Mode 0 stands for no entry.
    pub fn parse(mode: &str, id: &str) -> Result<Option<Self>> {
        let mode = u32::from_str_radix(mode, 8)?;
        Ok((mode != 0).then_some(Self { mode, id: oid(id)? }))
    }

    /// The file, link or submodule at `path`.
    pub fn at(tree: &git2::Tree, path: &Path) -> Option<Self> {
        let entry = tree.get_path(path).ok()?;
        Some(Self { mode: entry.filemode() as u32, id: entry.id() }).filter(|it| it.mode != FOLDER)
    }
}

/// The later side of each path in git's raw diff with `-z` and without renames.
pub fn updates_in(diff: &[u8]) -> Result<Updates> {
    let (mut records, mut updates) = (records(diff), Updates::new());
    while let (Some(header), Some(path)) = (records.next(), records.next()) {
        if let [_, mode, _, id, _] = str::from_utf8(header)?.split(' ').collect::<Vec<_>>()[..] {
            updates.insert(as_path(path).into(), Entry::parse(mode, id)?);
        }
    }
    Ok(updates)
}

/// The entries in the output of `git ls-files -z --stage`.
pub fn staged_in(listing: &[u8]) -> Result<Updates> {
    let parse = |line: &[u8]| {
        let tab = memchr::memchr(b'\t', line)?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some((as_path(&line[tab + 1..]).into(), Entry::parse(fields.next()?, fields.next()?).ok()?))
    };
    records(listing).map(parse).collect::<Option<_>>().context("cannot read git's listing")
}

/// Input for `git update-index -z --index-info`. `like` is any id of the repository.
pub fn index_info(updates: &Updates, like: &str) -> Vec<u8> {
    let removal = format!("0 {}", "0".repeat(like.len()));
    let line = |(path, entry): (&PathBuf, &Option<Entry>)| {
        let entry = entry.map_or(removal.clone(), |it| format!("{:o} {}", it.mode, it.id));
        [entry.as_bytes(), b"\t", path.as_os_str().as_encoded_bytes(), b"\0"].concat()
    };
    updates.iter().flat_map(line).collect()
}

/// `tree`, or else the empty one, with `updates`. A new file takes the place of a folder of its
/// name, and the other way round.
pub fn with_updates(repo: Repo, tree: Option<&TreeId>, updates: &Updates) -> Result<TreeId> {
    let objects = repo.objects()?;
    let updates = updates.iter().map(|(path, entry)| (&**path, *entry)).collect();
    let id = match write(&objects, tree.map(|it| oid(it.as_str())).transpose()?, updates)? {
        Some(id) => id,
        None => objects.odb()?.write(ObjectType::Tree, &[])?,
    };
    Ok(TreeId::new(id.to_string()))
}

/// `None` if the folder ends up empty. git2's own builder would refuse the blobs that a partial
/// clone lacks.
fn write(
    objects: &Repository,
    folder: Option<Oid>,
    updates: Vec<(&Path, Option<Entry>)>,
) -> Result<Option<Oid>> {
    let mut entries = BTreeMap::new();
    for entry in folder.map(|id| objects.find_tree(id)).transpose()?.iter().flatten() {
        entries.insert(
            entry.name_bytes().to_vec(),
            Entry { mode: entry.filemode() as u32, id: entry.id() },
        );
    }
    let (mut here, mut below) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (path, entry) in updates {
        let mut parts = path.iter();
        let name = parts.next().context("a path is empty")?.as_bytes();
        match parts.as_path() {
            rest if rest.as_os_str().is_empty() => here.push((name, entry)),
            rest => below.entry(name).or_default().push((rest, entry)),
        }
    }
    for (name, updates) in below {
        let old = entries.get(name).filter(|it| it.mode == FOLDER).map(|it| it.id);
        match write(objects, old, updates)? {
            Some(id) => entries.insert(name.into(), Entry { mode: FOLDER, id }),
            None => old.and_then(|_| entries.remove(name)),
        };
    }
    for (name, entry) in here {
        match entry {
            Some(entry) => _ = entries.insert(name.into(), entry),
            None if entries.get(name).is_some_and(|it| it.mode != FOLDER) => {
                _ = entries.remove(name)
            }
            None => {}
        }
    }
    let mut entries = Vec::from_iter(entries);
    // Git sorts a folder as if its name ended in a slash.
    entries.sort_by_cached_key(|(name, it)| {
        [&name[..], if it.mode == FOLDER { &b"/"[..] } else { b"" }].concat()
    });
    let record = |(name, it): &(Vec<u8>, Entry)| {
        [format!("{:o} ", it.mode).as_bytes(), name, b"\0", it.id.as_bytes()].concat()
    };
    let content: Vec<u8> = entries.iter().flat_map(record).collect();
    Ok((!content.is_empty())
        .then(|| objects.odb()?.write(ObjectType::Tree, &content))
        .transpose()?)
}
