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

    /// Names the issue, unless the last line of a body does.
    pub(super) fn with_reference(&self, message: String) -> String {
        let last = message.rsplit_once('\n').map_or("", |(_, last)| last);
        // GitHub links `#42`.
        let sign = if self.github_issue().is_some() { "#" } else { "" };
        match &self.issue {
            Some(issue) if !last.ends_with(issue) => format!("{message}\n\nRefs: {sign}{issue}"),
            _ => message,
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
