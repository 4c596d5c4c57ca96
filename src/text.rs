//! Small helpers for text that people read.

use std::borrow::Cow;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::glyph::{self, ELLIPSIS};

/// Makes outside text safe to print: control characters other than newline and tab become visible.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let picture = |c: char| match c {
        _ if glyph::is_ascii() => '?',
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or('\u{fffd}'),
        _ => '\u{fffd}',
    };
    text.chars().map(|c| if is_unprintable(c) { picture(c) } else { c }).collect()
}

/// Whether a terminal would take `c` for a command, or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || is_bidi_control
}

/// For text that other programs will print: drops escape sequences and control characters, and
/// makes a carriage return a new line.
pub fn without_controls(text: &str) -> String {
    let sequences = regex(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)");
    let lines = text.replace("\r\n", "\n").replace('\r', "\n");
    sequences.replace_all(&lines, "").replace(is_unprintable, "")
}

/// [`printable`] on one line.
pub fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

/// Ends a title that was cut. Titles are stored, and later shown in either mode, so it is ASCII.
pub const TITLE_CUT: &str = "...";

/// The first line of `text` that says something, cut to what a commit subject can hold.
pub fn title(text: &str) -> String {
    const LONGEST: usize = 100;
    let line = one_line(text.trim_start().lines().next().unwrap_or_default());
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => {
            format!("{}{TITLE_CUT}", line[..end].rsplit_once(' ').map_or(&line[..end], |cut| cut.0))
        }
        None => line,
    }
}

/// Whether `text` holds every word of `query`, in either case.
pub fn has_words(text: &str, query: &str) -> bool {
    let text = text.to_lowercase();
    query.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// For a pattern that is written in the source.
pub fn regex(pattern: &'static str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}

/// Finds `query` as it is written; without a capital letter, in either case.
pub fn search_pattern(query: &str) -> Result<regex::Regex, regex::Error> {
    let any_case = !query.chars().any(char::is_uppercase);
    regex::RegexBuilder::new(&regex::escape(query)).case_insensitive(any_case).build()
}

/// `1 file`, `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A round number of bytes: `256 KiB`, `1 MiB`.
pub fn limit(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    }
}

/// The first few of `names`, for a sentence.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// The first of each value, in their order.
pub fn distinct<T: Clone + Eq + std::hash::Hash>(values: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    values.filter(|value| seen.insert(value.clone())).collect()
}

/// `40 ms`, `3.2 s`, `4:07`, `1:04:07`.
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..60 => format!("{:.1} s", time.as_secs_f64()),
        s @ 60..3600 => format!("{}:{:02}", s / 60, s % 60),
        s => format!("{}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60),
    }
}

/// `just now`, `5 minutes ago`, `1 day ago`.
pub fn ago(time: jiff::Timestamp) -> String {
    let (number, unit) = match jiff::Timestamp::now().duration_since(time).as_secs() {
        ..60 => return "just now".into(),
        s @ 60..3600 => (s / 60, "minute"),
        s @ 3600..86400 => (s / 3600, "hour"),
        s => (s / 86400, "day"),
    };
    format!("{} ago", count(number as usize, unit))
}

/// `now`, `5m`, `2h`, `3d`.
pub fn age(seconds: i64) -> String {
    let (unit, suffix) = age_unit(seconds);
    match seconds.max(0) as u64 / unit {
        0 => "now".to_owned(),
        count => format!("{count}{suffix}"),
    }
}

/// The seconds in the unit that [`age`] counts, and its letter.
pub fn age_unit(seconds: i64) -> (u64, char) {
    match seconds {
        ..3600 => (60, 'm'),
        3600..86400 => (3600, 'h'),
        _ => (86400, 'd'),
    }
}

/// The valid name that `wrong` is most likely a slip for.
pub fn nearest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    valid
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// "unknown `kind` `name`", with the nearest valid name and the valid ones.
pub fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let valid: Vec<&str> = valid.into_iter().collect();
    let hint = nearest(name, valid.iter().copied())
        .map(|near| format!("; did you mean `{near}`?"))
        .unwrap_or_default();
    let known = match valid.len() {
        0 => "there are none".to_owned(),
        1..=LISTED => format!("known: {}", valid.join(", ")),
        _ => format!("known: {}, {ELLIPSIS}", valid[..LISTED].join(", ")),
    };
    format!("unknown {kind} `{name}`{hint} ({known})")
}

/// Replaces each `{key}` that `values` names, in one pass. Other braces stay as they are.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once('}').and_then(|(key, rest)| {
            let (_, value) = values.iter().find(|(name, _)| *name == key)?;
            Some([*value, rest])
        });
        filled.extend(known.unwrap_or(["{", piece]));
    }
    filled
}

/// `text` in a Markdown fence that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Sixteen hex digits that stand for `content`.
pub fn fingerprint(content: impl AsRef<[u8]>) -> String {
    format!("{:016x}", numeric_fingerprint(content))
}

/// Unlike the standard library's hashes, it is the same in every build.
pub fn numeric_fingerprint(content: impl AsRef<[u8]>) -> u64 {
    let digest = Sha256::digest(content);
    u64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(printable("a\x1b[2J\tb\u{9b}\n"), "a␛[2J\tb\u{fffd}\n");
    }

    #[test]
    fn filled_values_are_not_filled_again() {
        let values = [("prompt", "say {name}"), ("name", "x")];
        assert_eq!(fill(r#"{"a":{name}} {prompt} {"#, &values), r#"{"a":x} say {name} {"#);
    }
}
