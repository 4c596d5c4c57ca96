//! Session names: readable, and valid as a folder and as part of a branch.

use std::fmt;

use serde::{Deserialize, Serialize};

const LONGEST_MADE: usize = 32;
const LONGEST_GIVEN: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionName(String);

impl SessionName {
    /// A name that the user chose.
    pub fn parse(name: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
        let starts_well = name.starts_with(char::is_alphanumeric);
        if starts_well && name.chars().all(is_plain) && name.len() <= LONGEST_GIVEN {
            return Ok(Self(name.to_owned()));
        }
        Err(format!(
            "`{name}` cannot be a session's name; use up to {LONGEST_GIVEN} letters, digits, `-` and `_`"
        ))
    }

    /// Names for a task, best first and without end.
    pub fn candidates(issue: Option<&str>, title: &str) -> impl Iterator<Item = Self> + use<> {
        let (issue, title) = (slug::slugify(issue.unwrap_or_default()), slug::slugify(title));
        // An id such as `42-fix-login` already says what the title says.
        let is_descriptive =
            issue.split('-').filter(|word| word.parse::<u64>().is_err()).count() > 1;
        let words =
            if is_descriptive || title == issue { issue } else { format!("{issue}-{title}") };
        numbered(shorten(words.trim_matches('-'))).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// `stem`, `stem-2`, `stem-3` and so on.
pub fn numbered(stem: String) -> impl Iterator<Item = String> {
    (1..).map(move |n| if n == 1 { stem.clone() } else { format!("{stem}-{n}") })
}

/// A title as a few lower-case ASCII words.
pub fn slug(title: &str) -> String {
    shorten(&slug::slugify(title))
}

fn shorten(slug: &str) -> String {
    let short = match slug.get(..=LONGEST_MADE) {
        Some(head) => head.rsplit_once('-').map_or(&head[..LONGEST_MADE], |(words, _)| words),
        None => slug,
    };
    if short.is_empty() { "task" } else { short }.to_owned()
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn first(issue: Option<&str>, title: &str) -> String {
        SessionName::candidates(issue, title).next().unwrap().0
    }

    #[test]
    fn names_are_short_and_readable() {
        assert_eq!(first(Some("42"), "Fix login"), "42-fix-login");
        assert_eq!(first(Some("42-fix-login"), "Fix the login"), "42-fix-login");
        assert_eq!(first(Some("SHOP-7"), "Add tax"), "shop-7-add-tax");
        assert_eq!(first(None, "Исправить вход"), "ispravit-vkhod");
        assert_eq!(first(None, "?!"), "task");
        assert_eq!(first(None, &"seven ".repeat(50)), "seven-seven-seven-seven-seven");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_made_name_is_valid(issue in proptest::option::of(".{0,80}"), title in ".{0,300}") {
            for name in SessionName::candidates(issue.as_deref(), &title).take(2) {
                prop_assert_eq!(SessionName::parse(name.as_str()), Ok(name));
            }
        }
    }
}
