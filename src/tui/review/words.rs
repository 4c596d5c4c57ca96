//! Which words of a changed line differ from the line that it replaces or that replaces it.

use std::ops::Range;

use super::outline::{blocks, code};
use super::syntax::LONGEST_LINE;
use crate::diff;
use crate::session::changes::Line;

/// How many lines from the opposite one a line's counterpart may be.
const MATCH_DISTANCE: usize = 4;
/// Lines that share less of their text are different lines, not an edit.
const LEAST_SIMILARITY: f32 = 0.55;
/// Where one line replaces one, there is no wrong partner to guard against.
const LEAST_SIMILARITY_ALONE: f32 = 0.4;

/// The changed bytes of each of the `wanted` lines.
pub fn changed(lines: &[Line], wanted: Range<usize>) -> Vec<Vec<Range<usize>>> {
    let mut all = vec![Vec::new(); wanted.len()];
    let blocks = blocks(lines).take_while(|(old, _)| old.start < wanted.end);
    for (old, new) in blocks.filter(|(old, new)| old != new) {
        for at in old.start.max(wanted.start)..new.end.min(wanted.end) {
            let (own, other) = if old.contains(&at) { (&old, &new) } else { (&new, &old) };
            let best = best_match(lines, at, own, other);
            // Lines pair only if each is the other's best match, so that none has two partners.
            let is_mutual = |partner| {
                best_match(lines, partner, other, own).is_some_and(|(back, _)| back == at)
            };
            if let Some((_, words)) = best.filter(|(partner, _)| is_mutual(*partner)) {
                all[at - wanted.start] = words;
            }
        }
    }
    all
}

/// The line of `other` that is most like the one `at`, and what the latter does not share with it.
fn best_match(
    lines: &[Line],
    at: usize,
    own: &Range<usize>,
    other: &Range<usize>,
) -> Option<(usize, Vec<Range<usize>>)> {
    let opposite = other.start + at - own.start;
    let near = opposite.saturating_sub(MATCH_DISTANCE).max(other.start)
        ..other.end.min(opposite + MATCH_DISTANCE + 1);
    let compared = near.filter_map(|to| Some((to, compare(code(&lines[at]), code(&lines[to]))?)));
    let is_alone = own.len() == 1 && other.len() == 1;
    let least = if is_alone { LEAST_SIMILARITY_ALONE } else { LEAST_SIMILARITY };
    let compared = compared.filter(|(_, (similarity, _))| *similarity >= least);
    let (partner, (_, words)) =
        compared.max_by(|(a, (similarity_a, _)), (b, (similarity_b, _))| {
            similarity_a
                .total_cmp(similarity_b)
                .then(b.abs_diff(opposite).cmp(&a.abs_diff(opposite)))
        })?;
    Some((partner, words))
}

/// How alike two lines are, and the bytes of `own` that `other` lacks.
fn compare(own: &str, other: &str) -> Option<(f32, Vec<Range<usize>>)> {
    if own.len().max(other.len()) > LONGEST_LINE {
        return None;
    }
    let own_words = words(own);
    let one_a_line =
        |words: &[&str]| words.iter().flat_map(|word| [word, "\n"]).collect::<String>();
    let edits = diff::lines(&one_a_line(&own_words), &one_a_line(&words(other))).ok()?;
    let offset = |word: usize| own_words[..word].iter().map(|word| word.len()).sum::<usize>();
    let (mut shared, mut changed) = (non_space_len(own), Vec::<Range<usize>>::new());
    for edit in edits.iter().filter(|edit| !edit.old.is_empty()) {
        let (start, end) = (offset(edit.old.start), offset(edit.old.end));
        shared -= non_space_len(&own[start..end]);
        match changed.last_mut() {
            Some(last) if non_space_len(&own[last.end..start]) == 0 => last.end = end,
            _ => changed.push(start..end),
        }
    }
    let similarity =
        (2 * shared + 1) as f32 / (non_space_len(own) + non_space_len(other) + 1) as f32;
    Some((similarity, changed))
}

fn non_space_len(text: &str) -> usize {
    text.split_whitespace().map(str::len).sum()
}

/// Runs of letters and digits, and every other character alone.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while !text.is_empty() {
        let run = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let (word, rest) = text.split_at(run.max(text.ceil_char_boundary(1)));
        words.push(word);
        text = rest;
    }
    words
}
