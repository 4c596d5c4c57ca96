//! The part of a failed run's output that is worth an agent's attention.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

/// The most bytes in the whole excerpt and, below, in the part of it that is the output's end.
const LONGEST: usize = 3000;
const LONGEST_END: usize = 800;
const LONGEST_LINE: usize = 400;
const END_LINES: usize = 10;
const LINES_BEFORE: usize = 2;
const LINES_AFTER: usize = 12;
const GAP: &str = "…\n";

/// Two patterns: lines where test runners and compilers begin to explain a failure, and lines that
/// only mention one.
static SIGNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"panicked at|^error(\[\w+\])?:|: (fatal )?error\b|^E {3}|^Traceback |^\s*(--- )?FAIL\b|^\s*not ok\b|^\s*[●✖] |^\s*\d+\) |AssertionError",
        r"(?i-u)\b(fail(ed|ure)?|error|fatal|exception)\b",
    ]
    .map(crate::text::regex)
});

/// The first failures with the lines around them, and the end, where the summary is.
pub fn of(output: &str) -> String {
    if output.len() <= LONGEST {
        return output.to_owned();
    }
    let lines: Vec<&str> = output.lines().collect();
    let mut choice = Selection { lines: &lines, chosen: BTreeSet::new(), length: 0 };
    let from_end = || (0..lines.len()).rev();
    choice.take(from_end().take(END_LINES), LONGEST_END);
    // `go test -v` prints what a test says under its name, long before its result.
    let failed: BTreeSet<_> = (lines.iter())
        .filter_map(|line| line.trim_start().strip_prefix("--- FAIL: ")?.split(' ').next())
        .collect();
    let opens_failure = |line: &str| {
        line.starts_with("=== ") && line.rsplit(' ').next().is_some_and(|it| failed.contains(it))
    };
    let with_sign = |sign: &Regex| -> Vec<usize> {
        (0..lines.len())
            .filter(|&at| sign.is_match(lines[at]) || opens_failure(lines[at]))
            .collect()
    };
    match SIGNS.iter().map(with_sign).find(|found| !found.is_empty()) {
        Some(found) => {
            let around =
                |at: usize| at.saturating_sub(LINES_BEFORE)..lines.len().min(at + LINES_AFTER + 1);
            choice.take(found.into_iter().flat_map(around), LONGEST);
        }
        None => choice.take(from_end(), LONGEST),
    }
    choice.text()
}

struct Selection<'a> {
    lines: &'a [&'a str],
    chosen: BTreeSet<usize>,
    length: usize,
}

impl Selection<'_> {
    /// Adds lines until the next would take the text past `limit`.
    fn take(&mut self, wanted: impl Iterator<Item = usize>, limit: usize) {
        for at in wanted {
            if self.chosen.contains(&at) {
                continue;
            }
            self.length += clipped(self.lines[at]).len() + GAP.len() + 1;
            if self.length > limit {
                self.length = limit;
                return;
            }
            self.chosen.insert(at);
        }
    }

    fn text(&self) -> String {
        let (mut text, mut next) = (String::new(), 0);
        for &at in &self.chosen {
            text += if at == next { "" } else { GAP };
            text += &clipped(self.lines[at]);
            text.push('\n');
            next = at + 1;
        }
        text.trim_end().to_owned()
    }
}

fn clipped(line: &str) -> String {
    let end = line.floor_char_boundary(LONGEST_LINE);
    format!("{}{}", &line[..end], if end < line.len() { "…" } else { "" })
}
