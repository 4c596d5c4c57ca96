//! Reads a git command line as git does.

use std::ffi::OsString;
use std::ops::Range;

/// Git's own options that take the next word.
const VALUED: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";

#[derive(Clone)]
pub struct Line {
    /// The options before the command.
    pub globals: Vec<OsString>,
    /// The command and its arguments. Empty for `git --version`.
    pub words: Vec<OsString>,
}

impl Line {
    pub fn of(words: &[OsString]) -> Self {
        let mut at = 0;
        while let Some(word) = words.get(at).map(|it| it.to_string_lossy()) {
            match &*word {
                word if is_among(word, VALUED) => at += 2,
                word if word.starts_with('-') => at += 1,
                _ => break,
            }
        }
        let (globals, words) = words.split_at(at.min(words.len()));
        Self { globals: globals.into(), words: words.into() }
    }

    pub fn name(&self) -> &str {
        self.word(0)
    }

    /// The first argument, which commands such as `stash` take for what to do.
    pub fn action(&self) -> &str {
        self.word(1)
    }

    fn word(&self, at: usize) -> &str {
        self.words.get(at).and_then(|it| it.to_str()).unwrap_or_default()
    }

    /// With the words of an alias in place of the command.
    pub fn expanded(&self, alias: Vec<String>) -> Self {
        let alias = alias.into_iter().map(OsString::from);
        let all = self.globals.iter().cloned().chain(alias).chain(self.words[1..].iter().cloned());
        Self::of(&Vec::from_iter(all))
    }

    /// `known` lists options as `long`, `long/s` or `/s`, with `=` after each that takes a value.
    /// It needs those that are asked for, and those whose value could pass for an operand.
    pub fn options(&self, known: &'static str) -> Options {
        Options::of(&self.words, 1, known, false)
    }

    /// For a command whose options start at the word `first` and end at the first operand.
    pub fn leading_options(&self, first: usize, known: &'static str) -> Options {
        Options::of(&self.words, first, known, true)
    }
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}

struct Known {
    long: &'static str,
    short: &'static str,
    has_value: bool,
}

impl Known {
    fn of(text: &'static str) -> Self {
        let names = text.trim_end_matches('=');
        let (long, short) = names.split_once('/').unwrap_or((names, ""));
        Self { long, short, has_value: text.ends_with('=') }
    }
}

struct Given {
    /// The long name, if it has one.
    name: &'static str,
    value: Option<String>,
    words: Range<usize>,
}

#[derive(Default)]
pub struct Options {
    given: Vec<Given>,
    pub operands: Vec<String>,
    /// How many of the operands follow `--`.
    pub paths: usize,
}

impl Options {
    fn of(words: &[OsString], mut at: usize, known: &'static str, are_leading: bool) -> Self {
        let known: Vec<_> = known.split_whitespace().map(Known::of).collect();
        let word = |at: usize| words.get(at).map(|it| it.to_string_lossy().into_owned());
        let (mut found, mut has_ended, mut has_dashes) = (Self::default(), false, false);
        while let Some(text) = word(at) {
            let start = at;
            at += 1;
            if text == "--" && !has_dashes {
                (has_ended, has_dashes) = (true, true);
            } else if has_ended || text == "-" || !text.starts_with('-') {
                found.operands.push(text);
                found.paths += usize::from(has_dashes);
                has_ended |= are_leading;
            } else {
                for (option, mut value) in named_by(&text, &known) {
                    if option.has_value && value.is_none() {
                        value = word(at);
                        at += 1;
                    }
                    let name = if option.long.is_empty() { option.short } else { option.long };
                    found.given.push(Given { name, value, words: start..at });
                }
            }
        }
        found
    }

    /// Whether any of `names` was given.
    pub fn has(&self, names: &str) -> bool {
        self.given.iter().any(|it| is_among(it.name, names))
    }

    pub fn value(&self, names: &str) -> Option<&str> {
        self.given.iter().rfind(|it| is_among(it.name, names))?.value.as_deref()
    }

    pub fn operand(&self, at: usize) -> Option<&str> {
        self.operands.get(at).map(String::as_str)
    }

    /// The words of `line` without the options `names`.
    pub fn without(&self, names: &str, line: &Line) -> Vec<OsString> {
        let is_kept =
            |at| !self.given.iter().any(|it| is_among(it.name, names) && it.words.contains(&at));
        line.words
            .iter()
            .enumerate()
            .filter(|(at, _)| is_kept(*at))
            .map(|it| it.1.clone())
            .collect()
    }
}

/// The options in one word, each with the value that the word gives it. A long name may be cut
/// short, and short ones may be joined.
fn named_by<'a>(word: &str, known: &'a [Known]) -> Vec<(&'a Known, Option<String>)> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |it| (it.0, Some(it.1)));
        let exact = known.iter().find(|it| it.long == name);
        let option = exact.or_else(|| known.iter().find(|it| it.long.starts_with(name)));
        return Vec::from_iter(option.map(|it| (it, value.map(Into::into))));
    }
    let mut all = Vec::new();
    for (at, letter) in word.char_indices().skip(1) {
        let Some(option) = known.iter().find(|it| it.short.starts_with(letter)) else { continue };
        let rest = &word[at + 1..];
        all.push((option, (option.has_value && !rest.is_empty()).then(|| rest.into())));
        if option.has_value {
            break;
        }
    }
    all
}
