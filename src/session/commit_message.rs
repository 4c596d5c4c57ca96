//! The commit message that is offered for a session.

use super::Spec;

/// The first words of a title that tell its Conventional Commit type.
const TYPES: [(&str, &[&str]); 5] = [
    ("fix", &["fix", "fixes", "repair", "correct"]),
    ("docs", &["document", "docs", "explain"]),
    ("refactor", &["refactor", "rename", "simplify", "split"]),
    ("test", &["test"]),
    ("chore", &["bump", "upgrade"]),
];

impl Spec {
    pub fn commit_message(&self) -> String {
        self.with_reference(subject(&self.title))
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

fn subject(title: &str) -> String {
    let title = title.trim_end_matches('.');
    let (first, rest) = title.split_once(' ').unwrap_or((title, ""));
    if first.ends_with(':') && first.starts_with(char::is_lowercase) {
        return title.to_owned();
    }
    let word = first.trim_end_matches(':').to_lowercase();
    let kind =
        TYPES.iter().find(|(_, words)| words.contains(&&*word)).map_or("feat", |(kind, _)| kind);
    let is_plain_word = first.chars().skip(1).all(char::is_lowercase);
    match () {
        () if word == kind && !rest.is_empty() => format!("{kind}: {rest}"),
        () if is_plain_word => format!("{kind}: {word} {rest}").trim_end().to_owned(),
        () => format!("{kind}: {title}"),
    }
}

#[cfg(test)]
mod tests {
    use super::subject;

    #[test]
    fn titles_become_conventional_subjects() {
        assert_eq!(subject("Fix the login form."), "fix: the login form");
        assert_eq!(subject("Add CSV export"), "feat: add CSV export");
        assert_eq!(subject("CSV export"), "feat: CSV export");
        assert_eq!(subject("perf(db): cache users"), "perf(db): cache users");
    }
}
