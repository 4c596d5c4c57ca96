//! A resource's `postgres` setting, and keeping passwords out of what is shown.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A URL whose variables are not yet expanded. It holds no password, so it is safe to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PostgresUrl(String);

impl PostgresUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PostgresUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let is_variable = |text: &str| {
            let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            name.or(text.strip_prefix('$'))
                .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        };
        if !["postgres://", "postgresql://", "$"].iter().any(|start| url.starts_with(start)) {
            Err("`postgres` is a URL that starts with postgres://, or a variable such as $DB_URL")
        } else if passwords(&url).any(|place| !is_variable(&url[place])) {
            Err("a password does not belong in this file; write a variable, such as $DB_PASSWORD")
        } else {
            Ok(Self(url))
        }
    }
}

/// The ranges of `text` that hold a password, as in `://user:password@` and `password=…`. In doubt,
/// a range covers too much.
fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let in_address = || {
        let (user, end) = (text.find("://")? + 3, text.rfind('@')?);
        Some(user + text.get(user..end)?.find(':')? + 1..end)
    };
    let lower = text.to_ascii_lowercase();
    let starts: Vec<_> = lower.match_indices("password=").map(|(at, key)| at + key.len()).collect();
    let value = |start| start..text[start..].find(['&', ' ']).map_or(text.len(), |end| start + end);
    in_address().into_iter().chain(starts.into_iter().map(value))
}

pub fn hide_passwords(text: &str) -> String {
    let mut places: Vec<_> = passwords(text).collect();
    places.sort_by_key(|place| place.start);
    let (mut shown, mut done) = (String::new(), 0);
    for place in places {
        if place.start >= done {
            shown = shown + &text[done..place.start] + "***";
        }
        done = done.max(place.end);
    }
    shown + &text[done..]
}
