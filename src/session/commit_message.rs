//! The commit message that is offered for a session.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Spec;
use crate::text;

/// A log with fewer subjects says nothing about its style.
const FEWEST_SUBJECTS: usize = 5;

static CONVENTIONAL: LazyLock<Regex> = LazyLock::new(|| {
    text::regex(r"^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\(.+\))?!?: ")
});

/// The first words of a title that tell its Conventional Commit type.
const TYPES: [(&str, &[&str]); 5] = [
    ("fix", &["fix", "fixes", "repair", "correct"]),
    ("docs", &["document", "docs", "explain"]),
    ("refactor", &["refactor", "rename", "simplify", "split"]),
    ("test", &["test"]),
    ("chore", &["bump", "upgrade"]),
];

/// How a repository writes the subjects of its commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SubjectStyle {
    #[default]
    Conventional,
    Capitalised,
    Lowercase,
}

impl SubjectStyle {
    /// The style of most of `log`, which has one subject on each line.
    pub fn of(log: &str) -> Self {
        // Git words these, whatever the style.
        let subjects: Vec<_> = log.lines().filter(|it| !it.starts_with("Revert \"")).collect();
        let is_usual = |holds: fn(&str) -> bool| {
            subjects.iter().filter(|it| holds(it)).count() * 2 > subjects.len()
        };
        if subjects.len() < FEWEST_SUBJECTS || is_usual(|it| CONVENTIONAL.is_match(it)) {
            Self::Conventional
        } else if is_usual(|it| it.starts_with(char::is_lowercase)) {
            Self::Lowercase
        } else {
            Self::Capitalised
        }
    }
}

impl Spec {
    pub fn commit_message(&self) -> String {
        self.with_reference(subject(&self.title, self.subject_style))
    }

    /// Closes an issue on GitHub. Names any other, unless the last line of a body does.
    pub(super) fn with_reference(&self, message: String) -> String {
        let last = message.rsplit_once('\n').map_or("", |(_, last)| last);
        match &self.issue {
            Some(_) if self.github_issue().is_some() => self.closing_issue(&message),
            Some(issue) if !last.ends_with(issue) => format!("{message}\n\nRefs: {issue}"),
            _ => message,
        }
    }

    /// Adds the line by which GitHub closes the issue once the work is on the default branch.
    pub fn closing_issue(&self, text: &str) -> String {
        let closes = self.github_issue().map(|(_, number)| format!("Closes #{number}"));
        let is_said = |closes: &String| {
            text.lines().any(|line| line.trim_end_matches('.').eq_ignore_ascii_case(closes))
        };
        match closes.filter(|closes| !is_said(closes)) {
            Some(closes) => format!("{text}\n\n{closes}").trim_start().to_owned(),
            None => text.to_owned(),
        }
    }
}

fn subject(title: &str, style: SubjectStyle) -> String {
    let title = title.trim_end_matches('.');
    let (first, rest) = title.split_once(' ').unwrap_or((title, ""));
    if first.ends_with(':') && first.starts_with(char::is_lowercase) {
        return title.to_owned();
    }
    // A name such as `CSV`, `iOS` or `main.rs` keeps its case.
    let is_plain_word = first.chars().skip(1).all(char::is_lowercase);
    let (initial, tail) = title.split_at(title.chars().next().map_or(0, char::len_utf8));
    match style {
        SubjectStyle::Conventional => {}
        _ if !is_plain_word => return title.to_owned(),
        SubjectStyle::Capitalised => return initial.to_uppercase() + tail,
        SubjectStyle::Lowercase => return initial.to_lowercase() + tail,
    }
    let word = first.trim_end_matches(':').to_lowercase();
    let kind =
        TYPES.iter().find(|(_, words)| words.contains(&&*word)).map_or("feat", |(kind, _)| kind);
    match () {
        () if word == kind && !rest.is_empty() => format!("{kind}: {rest}"),
        () if is_plain_word => format!("{kind}: {word} {rest}").trim_end().to_owned(),
        () => format!("{kind}: {title}"),
    }
}

#[cfg(test)]
mod tests {
    use super::SubjectStyle::{self, Capitalised, Conventional, Lowercase};
    use super::subject;

    #[test]
    fn most_of_a_log_decides_its_style() {
        let style = |common: &str, count| SubjectStyle::of(&(common.repeat(count) + "fix: a\nB\n"));
        assert_eq!(style("Add a\n", 2), Conventional);
        assert_eq!(style("Add a\n", 3), Capitalised);
        assert_eq!(style("feat(db)!: add a\n", 3), Conventional);
        assert_eq!(style("net: add a\n", 3), Lowercase);
        assert_eq!(style("Revert \"feat: add a\"\n", 9), Conventional);
    }

    #[test]
    fn plain_subjects_change_only_the_case_of_a_plain_word() {
        assert_eq!(subject("écrire a form.", Capitalised), "Écrire a form");
        assert_eq!(subject("Add CSV export", Lowercase), "add CSV export");
        assert_eq!(subject("CSV export", Lowercase), "CSV export");
        assert_eq!(subject("iOS build", Capitalised), "iOS build");
        assert_eq!(subject("db: cache users", Capitalised), "db: cache users");
        assert_eq!(subject("", Capitalised), "");
    }

    #[test]
    fn titles_become_conventional_subjects() {
        let subject = |title| subject(title, Conventional);
        assert_eq!(subject("Fix the login form."), "fix: the login form");
        assert_eq!(subject("Add CSV export"), "feat: add CSV export");
        assert_eq!(subject("CSV export"), "feat: CSV export");
        assert_eq!(subject("perf(db): cache users"), "perf(db): cache users");
    }
}
