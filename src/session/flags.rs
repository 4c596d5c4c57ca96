//! Folds flags into few lines, so that a deleted test suite does not bury the others.

use std::collections::BTreeMap;

use super::view::{Flag, FlagKind};
use crate::text;

/// With more files than this, a kind of weakening gets one line for all of them.
const MOST_FILES: usize = 5;

/// One flag per file, after one per widespread kind. Each protected path is still named.
pub fn folded(flags: &[Flag]) -> Vec<Flag> {
    let mut by_kind = BTreeMap::<_, Vec<&Flag>>::new();
    for flag in flags.iter().filter(|flag| flag.kind == FlagKind::Weakened) {
        by_kind.entry(kind_of(flag)).or_default().push(flag);
    }
    by_kind.retain(|_, same| same.len() > MOST_FILES);

    let mut by_file = Vec::<Flag>::new();
    for flag in flags {
        match by_file.last_mut() {
            _ if flag.kind == FlagKind::Weakened && by_kind.contains_key(&kind_of(flag)) => {}
            Some(last) if last.path == flag.path => last.why += &format!(", {}", flag.why),
            _ => by_file.push(flag.clone()),
        }
    }
    let widespread = by_kind.iter().map(|((noun, words), same)| {
        let total = same.iter().filter_map(|flag| counted(&flag.why)).map(|it| it.0).sum();
        let what =
            noun.map_or(words.to_string(), |noun| format!("{} {words}", text::count(total, noun)));
        let paths: Vec<_> = same.iter().map(|flag| &flag.path).collect();
        Flag {
            kind: FlagKind::Weakened,
            path: text::count(same.len(), "file"),
            why: format!("{what} ({})", text::listed(&paths)),
        }
    });
    widespread.chain(by_file).collect()
}

/// What it counts, if anything, and its words without those that differ from file to file.
fn kind_of(flag: &Flag) -> (Option<&str>, &str) {
    match counted(&flag.why) {
        Some((_, noun, words)) => (Some(noun), words),
        None => (None, flag.why.split(" (").next().unwrap_or_default()),
    }
}

/// `2 tests deleted` as `(2, "test", "deleted")`.
fn counted(why: &str) -> Option<(usize, &str, &str)> {
    let (number, rest) = why.split_once(' ')?;
    let (noun, words) = rest.split_once(' ')?;
    Some((number.parse().ok()?, noun.trim_end_matches('s'), words))
}
