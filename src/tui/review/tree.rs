//! The changed files under their folders.

use std::collections::HashMap;

use ratatui::style::Style;
use ratatui::text::Line;

use super::files;
use crate::glyph::TICK;
use crate::session::changes::FileChange;
use crate::tui::lines::{keep_end, plain, spread};
use crate::tui::ui::Ui;

pub struct Tree {
    pub entries: Vec<Entry>,
    /// For each file, its index in `entries`.
    pub places: Vec<usize>,
}

pub struct Entry {
    /// The index of the entry's file, or of the first file in a folder.
    pub file: usize,
    depth: usize,
    name: String,
    folder: Option<Sum>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    files: usize,
    added: usize,
    removed: usize,
}

impl Tree {
    pub fn of(changed: &[FileChange]) -> Self {
        let mut sums = HashMap::<&str, Sum>::new();
        for file in changed {
            for folder in folders(&file.path) {
                let sum = sums.entry(folder).or_default();
                sum.files += 1;
                sum.added += file.added;
                sum.removed += file.removed;
            }
        }
        let (mut entries, mut places, mut open) = (Vec::new(), Vec::new(), Vec::new());
        for (file, change) in changed.iter().enumerate() {
            // A folder that holds only another shares its row.
            let mut above: Vec<_> = folders(&change.path).rev().collect();
            above.dedup_by_key(|folder| sums[folder].files);
            above.reverse();
            let mut parent = 0;
            for (depth, path) in above.iter().copied().chain([change.path.as_str()]).enumerate() {
                if open.get(depth) != Some(&path) {
                    let (name, folder) = (path[parent..].to_owned(), sums.get(path).copied());
                    entries.push(Entry { file, depth, name, folder });
                }
                parent = path.len();
            }
            places.push(entries.len() - 1);
            open = above;
        }
        Self { entries, places }
    }
}

/// The folders in `path`, outermost first, each with its closing slash.
fn folders(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..=at])
}

impl Entry {
    /// `change` and `is_viewed` are about [`Self::file`].
    pub fn line(
        &self,
        change: &FileChange,
        is_viewed: bool,
        style: Style,
        ui: &Ui,
        width: usize,
    ) -> Line<'static> {
        let mut line = Line::from(" ".repeat((self.depth * 2).min(width / 3)));
        let (size, style) = match self.folder {
            Some(sum) => {
                let counts = files::counts(sum.added, sum.removed, ui).into_iter();
                (counts.map(|count| count.patch_style(ui.theme.muted)).collect(), ui.theme.muted)
            }
            None => {
                line.push_span(if is_viewed {
                    plain(format!("{TICK} "), ui.theme.good)
                } else {
                    files::letter(change, ui)
                });
                (
                    files::size(change, ui),
                    if is_viewed { style.patch(ui.theme.muted) } else { style },
                )
            }
        };
        let room = width.saturating_sub(line.width() + size.width() + 1);
        line.push_span(keep_end(plain(&self.name, style), room));
        spread(line, size, width)
    }
}
