//! Finds the assertions of a test file, by patterns that are common to many languages.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::regex;

/// An assertion whose brackets seem not to close ends after this many lines.
const MOST_LINES: usize = 60;

pub static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x-u) \b(prop_)?[Aa]ssert | \bexpect\s*\{ | (^|\s|>)expect\( | \.should\b
        | \bt\.(Error|Fatal)f?\( | \brequire\.[A-Z]",
    )
});

/// Imports and the titles of tests, which may have `assert` in them.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x) ^\s* (import|from|use|using|def|fn|func|function)\s | \brequire\(
        | ^\s* (it|test|describe|context) \s* [("'] .* (\{|\sdo) \s*$"#,
    )
});

pub fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    ["//", "/*", "* ", "#"].iter().any(|start| line.starts_with(start)) && !line.starts_with("#[")
}

/// How many assertions of `old` were replaced by others in `new`. Moving or reformatting one does
/// not count.
pub fn changed(old: &str, new: &str) -> usize {
    if !ASSERTION.is_match(old) {
        return 0;
    }
    let mut surplus = HashMap::<String, isize>::new();
    for (text, step) in [(old, 1), (new, -1)] {
        assertions(text).into_iter().for_each(|it| *surplus.entry(it).or_default() += step);
    }
    let total = |sign: isize| surplus.values().map(|it| (it * sign).max(0) as usize).sum::<usize>();
    total(1).min(total(-1))
}

/// The assertions in `text`, each with all of its lines, since the expected value is often on a
/// later one.
fn assertions(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !is_comment(line)).collect();
    let (mut found, mut next) = (Vec::new(), 0);
    while let Some(line) = lines.get(next) {
        if !ASSERTION.is_match(line) || DECLARATION.is_match(line) {
            next += 1;
            continue;
        }
        let mut assertion = Code::default();
        // In Go, the assertion is the `if` on the line above `t.Fatal` or `t.Error`.
        if line.starts_with("t.") && next > 0 && lines[next - 1].starts_with("if ") {
            assertion.push(lines[next - 1].trim_end_matches('{'));
        }
        for line in lines[next..].iter().take(MOST_LINES) {
            assertion.push(line);
            next += 1;
            let is_chained = lines.get(next).is_some_and(|line| line.starts_with('.'));
            if assertion.depth <= 0 && !is_chained && !line.ends_with(['\\', ',']) {
                break;
            }
        }
        found.push(assertion.text);
    }
    found
}

/// Source text without what formatters change: spaces, the kind of quotes, and closing commas.
#[derive(Default)]
struct Code {
    text: String,
    /// How many brackets are open.
    depth: isize,
}

impl Code {
    fn push(&mut self, line: &str) {
        let (mut quote, mut rest) = (None, line.chars());
        while let Some(c) = rest.next() {
            match (quote, c) {
                (Some(_), '\\') => self.text.extend([c].into_iter().chain(rest.next())),
                (Some(open), _) if c == open => {
                    quote = None;
                    self.text.push('"');
                }
                (Some(_), _) => self.text.push(c),
                (None, '"' | '\'' | '`') => {
                    quote = Some(c);
                    self.text.push('"');
                }
                (None, ' ')
                    if rest.as_str().starts_with("// ") || rest.as_str().starts_with("# ") =>
                {
                    break;
                }
                (None, ' ' | '\t' | ';' | '\\') => {}
                (None, '(' | '[' | '{') => {
                    self.depth += 1;
                    self.text.push(c);
                }
                (None, ')' | ']' | '}') => {
                    self.depth -= 1;
                    self.text.truncate(self.text.trim_end_matches(',').len());
                    self.text.push(c);
                }
                (None, _) => self.text.push(c),
            }
        }
    }
}
