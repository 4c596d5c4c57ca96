//! The developer's comments on a change: where each belongs, and how they read as one message.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::AgentText;
use crate::text;

pub const MOST_LINES: usize = 200;
const LONGEST_QUOTED_LINE: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    /// Never reused within a session.
    pub id: u32,
    pub path: String,
    /// `None` for the whole file.
    pub lines: Option<Quote>,
    pub text: String,
    /// What it is about was gone when that was last looked for.
    pub outdated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Version {
    Old,
    New,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub side: Version,
    pub first: u32,
    pub code: Vec<String>,
    /// The neighbouring lines, which tell equal lines apart.
    above: Option<String>,
    below: Option<String>,
}

fn clipped(line: &str) -> &str {
    &line[..line.floor_char_boundary(LONGEST_QUOTED_LINE)]
}

fn is_same(quoted: &str, line: &str) -> bool {
    quoted.trim() == clipped(line).trim()
}

impl Quote {
    /// Lines `first..=last` out of `lines`, which begin at number `start`.
    pub fn of(
        side: Version,
        (first, last): (u32, u32),
        start: u32,
        lines: &[&str],
    ) -> Option<Self> {
        let (from, to) = (first.checked_sub(start)? as usize, last.checked_sub(start)? as usize);
        let own = |line: &&str| clipped(line).to_owned();
        Some(Self {
            side,
            first,
            code: lines.get(from..=to).filter(|code| !code.is_empty())?.iter().map(own).collect(),
            above: lines[..from].last().map(own),
            below: lines.get(to + 1).map(own),
        })
    }

    pub fn last(&self) -> u32 {
        self.first.saturating_add(self.code.len().saturating_sub(1) as u32)
    }

    pub fn ends_with(&self, line: &str) -> bool {
        self.code.last().is_some_and(|quoted| is_same(quoted, line))
    }

    /// The same lines in `file`, however they are indented. Of several, only one that has kept a
    /// neighbour will do, since a comment on the wrong lines is worse than an outdated one.
    pub fn find_in(&self, file: &[&str]) -> Option<Self> {
        let length = self.code.len().max(1);
        let is_match = |lines: &[&str]| self.code.iter().zip(lines).all(|(a, b)| is_same(a, b));
        let places = file.windows(length).enumerate().filter(|(_, lines)| is_match(lines));
        let places: Vec<_> = places.map(|(at, _)| at).collect();
        let kept = |quoted: &Option<String>, line: Option<&&str>| match (quoted, line) {
            (Some(quoted), Some(line)) => u8::from(is_same(quoted, line)),
            (quoted, line) => u8::from(quoted.is_none() && line.is_none()),
        };
        let neighbours = |at: usize| {
            kept(&self.above, file[..at].last()) + kept(&self.below, file.get(at + length))
        };
        let likely = places.iter().copied().filter(|at| places.len() == 1 || neighbours(*at) > 0);
        let at =
            likely.min_by_key(|at| (2 - neighbours(*at), self.first.abs_diff(*at as u32 + 1)))?;
        Self::of(self.side, (at as u32 + 1, (at + length) as u32), 1, file)
    }
}

/// `line 7`, `old lines 7-9`.
impl fmt::Display for Quote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = if self.side == Version::Old { "old " } else { "" };
        match (self.first, self.last()) {
            (first, last) if first == last => write!(f, "{side}line {first}"),
            (first, last) => write!(f, "{side}lines {first}-{last}"),
        }
    }
}

/// `src/a.rs, lines 7-9`.
pub fn place(path: &str, lines: Option<&Quote>) -> String {
    let lines = lines.map_or("whole file".into(), ToString::to_string);
    format!("{}, {lines}", text::one_line(path))
}

impl Comment {
    pub fn place(&self) -> String {
        place(&self.path, self.lines.as_ref())
    }

    pub(super) fn bytes(&self) -> usize {
        let code = self.lines.iter().flat_map(|quote| &quote.code);
        self.path.len() + self.text.len() + code.map(|line| line.len() + 1).sum::<usize>()
    }

    fn for_agent(&self, number: usize) -> AgentText {
        let note = match &self.lines {
            None if self.outdated => " (no longer among your changes)",
            Some(_) if self.outdated => " (as it was; this code has changed since)",
            Some(quote) if quote.side == Version::Old => " (before your changes)",
            _ => "",
        };
        let code = self.lines.as_ref().map(|quote| {
            let code = quote.code.join("\n");
            let ticks = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            format!("{0}\n{code}\n{0}\n", "`".repeat(ticks.max(2) + 1))
        });
        let place = format!("{number}. {}{note}\n{}", self.place(), code.unwrap_or_default());
        let mut comment = AgentText::from(text::printable(&place));
        comment.push(AgentText::typed(&text::printable(&self.text)));
        comment
    }
}

/// What the agent is told when its work is sent back. Empty if there is nothing to say.
pub fn rejection(comments: &[Comment], remark: &str) -> AgentText {
    const OPENING: &str = "The developer reviewed your changes and sent them back";
    let has_remark = !remark.trim().is_empty();
    let with_remark = |before: &str| {
        has_remark.then(|| AgentText::ending_in_typed(format!("{before}{remark}"), remark))
    };
    if comments.is_empty() {
        return with_remark(&format!("{OPENING}:\n\n")).unwrap_or_default();
    }
    let opening = format!("{OPENING} with {}:", text::count(comments.len(), "comment"));
    let each = comments.iter().zip(1..).map(|(comment, number)| comment.for_agent(number));
    let parts = [opening.into()].into_iter().chain(each).chain(with_remark("On the whole:\n"));
    AgentText::paragraphs(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_quote_stays_put_among_equal_lines(file in prop::collection::vec("[ab]?", 1..12), at in 0..12u32) {
            let file: Vec<_> = file.iter().map(String::as_str).collect();
            let line = at % file.len() as u32 + 1;
            let quote = Quote::of(Version::New, (line, line), 1, &file).unwrap();
            prop_assert_eq!(quote.find_in(&file), Some(quote));
        }
    }
}
