//! Works out which mounts and links make up a view, while the real folders can still be read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::View;

/// The mounts and links of a view. Its paths hold no symbolic links, so that nothing is made or
/// mounted through one.
pub struct Layout {
    pub checkout: PathBuf,
    pub main: Option<PathBuf>,
    /// What replaces the content of `main`, by relative path. A folder sorts before its entries.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The real folders that are mounted over afterwards.
    pub covers: BTreeMap<PathBuf, Cover>,
}

pub enum Entry {
    Folder,
    Link(PathBuf),
    /// Shows the real file or folder `source`.
    Bound {
        source: PathBuf,
        is_folder: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Cover {
    Checkout,
    Empty,
}

impl Layout {
    pub fn of(view: &View) -> Result<Self> {
        let resolve = |path: &Path| {
            path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
        };
        let checkout = resolve(&view.checkout)?;
        let main = view.main.as_deref().map(resolve).transpose()?;
        ensure!(
            !main.as_ref().is_some_and(|main| main.starts_with(&checkout)),
            "{} holds the main checkout",
            checkout.display()
        );
        let mut layout = Self { checkout, main, entries: BTreeMap::new(), covers: BTreeMap::new() };
        for path in &view.readable {
            if let Some(place) = layout.free_place(view, path) {
                layout.keep(place, path);
            }
        }
        for path in &view.aliases {
            layout.cover(view, path, Cover::Checkout);
        }
        for path in &view.hidden {
            layout.cover(view, path, Cover::Empty);
        }
        // The checkout is reached both by the path that the caller knows and by its real one.
        for path in [view.checkout.clone(), layout.checkout.clone()] {
            if let Some(place) = layout.place(view, &path) {
                layout.keep(place, &path);
            }
        }
        layout.remove_unreachable();
        if layout.main.is_some() {
            layout.link_to_checkout()?;
        }
        Ok(layout)
    }

    /// `path` relative to `main`, if it is inside.
    fn place(&self, view: &View, path: &Path) -> Option<PathBuf> {
        let mut names_of_main = self.main.iter().chain(&view.main);
        let place = names_of_main.find_map(|main| path.strip_prefix(main).ok())?;
        let is_plain = place.components().all(|part| matches!(part, Component::Normal(_)));
        (is_plain && place.file_name().is_some()).then(|| place.to_owned())
    }

    /// Like [`Self::place`], unless the checkout has something there or a file on the way.
    fn free_place(&self, view: &View, path: &Path) -> Option<PathBuf> {
        let is_taken = |place: &Path| {
            place.ancestors().any(|path| {
                let found = self.checkout.join(path).symlink_metadata();
                found.is_ok_and(|found| path == place || !found.is_dir())
            })
        };
        self.place(view, path).filter(|place| place.starts_with(".git") || !is_taken(place))
    }

    /// Shows the real `path` at `place`.
    fn keep(&mut self, place: PathBuf, path: &Path) {
        let entry = match fs::read_link(path) {
            Ok(target) => Entry::Link(target),
            Err(_) => match path.canonicalize() {
                Ok(source) => Entry::Bound { is_folder: source.is_dir(), source },
                Err(_) => return,
            },
        };
        self.entries.insert(place, entry);
    }

    fn cover(&mut self, view: &View, path: &Path, cover: Cover) {
        let Ok(real) = path.canonicalize() else { return };
        if self.main.iter().chain([&self.checkout]).any(|needed| needed.starts_with(&real)) {
            return;
        }
        for path in [path, &real] {
            if let Some(place) = self.free_place(view, path) {
                let entry = match cover {
                    Cover::Checkout => Entry::Link(self.checkout.clone()),
                    Cover::Empty => Entry::Folder,
                };
                self.entries.insert(place, entry);
            }
        }
        self.covers.entry(real).or_insert(cover);
    }

    /// Removes entries below a link or a bound folder, which would be written to the real disk, and
    /// covers whose path now leads into the checkout, which would hide a part of the tree under
    /// test.
    fn remove_unreachable(&mut self) {
        remove_nested(&mut self.entries);
        remove_nested(&mut self.covers);
        let Some(main) = &self.main else { return };
        let is_bound = |place: &Path| matches!(self.entries.get(place), Some(Entry::Bound { .. }));
        self.covers.retain(|path, _| {
            path.strip_prefix(main).ok().is_none_or(|place| place.ancestors().any(is_bound))
        });
    }

    /// Adds the folders on the way to each entry, and links to what else the checkout has in them.
    fn link_to_checkout(&mut self) -> Result<()> {
        let on_the_way = self.entries.keys().flat_map(|place| place.ancestors().skip(1));
        let folders: BTreeSet<PathBuf> =
            on_the_way.chain([Path::new("")]).map(Path::to_owned).collect();
        for folder in folders {
            let in_checkout = self.checkout.join(&folder);
            if in_checkout.is_dir() && !folder.starts_with(".git") {
                let unreadable = || format!("cannot read {}", in_checkout.display());
                for found in fs::read_dir(&in_checkout).with_context(unreadable)? {
                    let found = found.with_context(unreadable)?;
                    let place = folder.join(found.file_name());
                    if place != Path::new(".git") {
                        self.entries.entry(place).or_insert_with(|| Entry::Link(found.path()));
                    }
                }
            }
            if folder.file_name().is_some() {
                self.entries.insert(folder, Entry::Folder);
            }
        }
        Ok(())
    }
}

/// Removes each path that lies inside another. Paths sort by component, so those follow it directly.
fn remove_nested<T>(paths: &mut BTreeMap<PathBuf, T>) {
    let mut outer: Option<PathBuf> = None;
    paths.retain(|path, _| {
        let is_nested = outer.as_ref().is_some_and(|outer| path.starts_with(outer));
        if !is_nested {
            outer = Some(path.clone());
        }
        !is_nested
    });
}
