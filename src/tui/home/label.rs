//! What a session is called on screen, shortened so that similar ones can still be told apart.

use unicode_width::UnicodeWidthStr;

use crate::columns;
use crate::glyph::CUT;
use crate::session::SessionName;
use crate::session::view::SessionView;

/// A longer id says what the title says, as `42-fix-login` does.
const LONGEST_ISSUE: usize = 10;
/// A difference is noticed if so many columns from its start are on screen.
const NOTICED_WIDTH: usize = 4;
/// A label is shortened in at most this many places besides its end.
const MOST_GAPS: usize = 2;

/// The labels of the sessions that are shown together.
pub struct Labels(Vec<Label>);

#[derive(PartialEq)]
struct Label {
    /// Empty, or the issue's id and a space.
    issue: String,
    text: String,
}

impl Labels {
    pub fn of<'a>(sessions: impl Iterator<Item = &'a SessionView> + Clone) -> Self {
        let all: Vec<_> = sessions.clone().map(Label::of).collect();
        let distinct = sessions.zip(&all).map(|(session, label)| {
            let is_shared = all.iter().filter(|other| *other == label).count() > 1;
            if is_shared { Label::named(session) } else { Label::of(session) }
        });
        Self(distinct.collect())
    }

    /// The label of the session at position `at`, in at most `width` columns.
    pub fn fitted(&self, at: usize, width: usize) -> String {
        let Label { issue, text } = &self.0[at];
        let others = self.0.iter().map(|other| other.text.as_str());
        format!("{issue}{}", shorten(text, others, width.saturating_sub(issue.width())))
    }
}

impl Label {
    /// The title, unless the user has chosen a name.
    fn of(session: &SessionView) -> Self {
        let issue = session.issue.as_deref();
        let made = SessionName::candidates(issue, &session.title).next();
        let suffix = made.and_then(|made| session.name.as_str().strip_prefix(made.as_str()));
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        let is_made =
            suffix.is_some_and(|it| it.is_empty() || it.strip_prefix('-').is_some_and(is_number));
        if !is_made || session.title.trim().is_empty() {
            return Self::named(session);
        }
        let issue = issue.and_then(|id| match id.width() <= LONGEST_ISSUE {
            true => Some(id),
            false => id.split('-').next().filter(|start| is_number(start)),
        });
        let issue = issue.map(|id| format!("{} ", columns::flat(id))).unwrap_or_default();
        Self { issue, text: columns::flat(&session.title) }
    }

    fn named(session: &SessionView) -> Self {
        Self { issue: String::new(), text: session.name.to_string() }
    }
}

/// `text` in `width` columns. It keeps its start, and the places where it parts from `others`.
fn shorten<'a>(text: &str, others: impl Iterator<Item = &'a str>, width: usize) -> String {
    let shared = others.filter(|other| *other != text).map(|other| shared_start(text, other));
    let mut partings: Vec<_> = shared.collect();
    partings.sort_unstable();
    let is_hidden = |at: &usize| text[..*at].width() + NOTICED_WIDTH >= width;
    if text.width() <= width || !partings.last().is_some_and(is_hidden) {
        return cut(text, width);
    }
    let mut starts: Vec<_> = partings.iter().map(|at| word_start(text, *at, width / 4)).collect();
    starts.dedup();
    starts.retain(|at| text[..*at].width() > width / 4);
    starts.drain(..starts.len().saturating_sub(MOST_GAPS));
    let bounds = [&[0], &starts[..], &[text.len()]].concat();
    let parts: Vec<_> = bounds.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect();
    // The short parts go first, so that the long ones share what those leave.
    let mut order: Vec<_> = (0..parts.len()).collect();
    order.sort_by_key(|at| parts[*at].width());
    let (mut shown, mut room) = (vec![String::new(); parts.len()], width);
    for (done, at) in order.into_iter().enumerate() {
        shown[at] = cut(parts[at], room / (parts.len() - done));
        room -= shown[at].width();
    }
    shown.concat()
}

/// The length in bytes of what both start with.
fn shared_start(one: &str, other: &str) -> usize {
    let same = one.chars().zip(other.chars()).take_while(|(a, b)| a == b);
    same.map(|(c, _)| c.len_utf8()).sum()
}

/// The start of the word around `at`, or else the place `reach` columns before `at`.
fn word_start(text: &str, at: usize, reach: usize) -> usize {
    let before = columns::end(&text[..at], reach.saturating_sub(1));
    at - before.len() + before.rfind([' ', '-']).map_or(0, |space| space + 1)
}

fn cut(text: &str, width: usize) -> String {
    match width {
        _ if text.width() <= width => text.to_owned(),
        0 => String::new(),
        _ => format!("{}{CUT}", columns::split(text, width - 1).0.trim_end()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shortened(all: &[&str], width: usize) -> Vec<String> {
        all.iter().map(|text| shorten(text, all.iter().copied(), width)).collect()
    }

    #[test]
    fn every_place_where_titles_part_is_kept() {
        let all = [
            "On the page of orders, add a button for CSV export",
            "On the page of orders, add a button for CSV import",
            "On the page of people, add a button for CSV export",
            "Upgrade the payment library to version 9",
        ];
        let expected = [
            "On the…orders, a…export",
            "On the…orders, a…import",
            "On the page of people,…",
            "Upgrade the payment li…",
        ];
        assert_eq!(shortened(&all, 23), expected);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn two_titles_fit_and_differ(
            start in "[ab 界é-]{0,60}", one in "x[ab 界]{0,40}", other in "y[ab 界]{0,40}",
            width in 0..50usize,
        ) {
            let shown = shortened(&[&format!("{start}{one}"), &format!("{start}{other}")], width);
            prop_assert!(shown.iter().all(|text| text.width() <= width));
            prop_assert!(width < 16 || shown[0] != shown[1]);
        }
    }
}
