//! Text measured in the columns of a terminal.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text;

/// `text` with nothing left that could move the cursor.
pub fn flat(text: &str) -> String {
    text::printable(text).replace('\t', "    ").replace('\n', " ")
}

/// Splits `text` after as many whole characters as fit in `width` columns.
pub fn split(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let first_beyond = text.grapheme_indices(true).find(|(_, grapheme)| {
        used += grapheme.width();
        used > width
    });
    text.split_at(first_beyond.map_or(text.len(), |(at, _)| at))
}

/// As many whole characters from the end of `text` as fit in `width` columns.
pub fn end(text: &str, width: usize) -> &str {
    let mut used = 0;
    let fitting = text.grapheme_indices(true).rev().take_while(|(_, grapheme)| {
        used += grapheme.width();
        used <= width
    });
    fitting.last().map_or("", |(at, _)| &text[at..])
}

/// Breaks `text` into [`flat`] rows of `width` columns, at spaces where it can.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in text.lines().map(flat) {
        let mut rest = line.trim_end();
        loop {
            let (head, tail) = split(rest, width.max(2));
            let space = head.rfind(' ').filter(|at| !head[..*at].trim().is_empty());
            let end = match space {
                Some(at) if !tail.is_empty() && !tail.starts_with(' ') => at,
                _ => head.len().max(rest.ceil_char_boundary(1)),
            };
            rows.push(rest[..end].to_owned());
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    rows
}

/// Like [`wrap`], with each row after the first indented by `indent` columns.
pub fn wrap_hanging(text: &str, width: usize, indent: usize) -> Vec<String> {
    let mut rows = wrap(text, width.saturating_sub(indent));
    rows.iter_mut().skip(1).for_each(|row| row.insert_str(0, &" ".repeat(indent)));
    rows
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn wrapping_fits_and_loses_nothing(text in "[a-c 界é\t\n\x1b]{0,80}", width in 2..20usize) {
            let rows = wrap(&text, width);
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            let ink = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(ink(&rows.concat()), ink(&text::printable(&text)));
        }
    }
}
