//! How well typed words fit an action, for the palette and the help.
//!
//! Only whole words and their starts count. Scattered letters would fit nearly any sentence.

use crate::tui::actions::{Action, Binding};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Name,
    StartOfName,
    /// Several words with which the description begins.
    StartOfDescription,
    /// The words occur somewhere, which is no proof that this action is meant.
    Loose,
}

/// What users of other tools would call an action.
fn other_names(action: Action) -> &'static [&'static str] {
    match action {
        Action::Review => &["diff", "changes"],
        Action::Approve => &["land"],
        Action::Reply => &["reject", "send"],
        Action::Check => &["tests", "gates"],
        Action::Sync => &["rebase"],
        Action::Log => &["logs", "output"],
        Action::Discard => &["delete", "remove"],
        Action::Restore => &["undo"],
        Action::Stop => &["pause"],
        Action::Filter | Action::Find => &["search", "find"],
        Action::Help => &["keys", "glyphs"],
        Action::Quit => &["exit"],
        _ => &[],
    }
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// Whether `typed` has words, and each of them starts a word of `text`.
pub fn occurs_in(typed: &str, text: &str) -> bool {
    let (typed, text) = (words(typed), words(text));
    !typed.is_empty() && typed.iter().all(|start| text.iter().any(|word| word.starts_with(start)))
}

pub fn fit(typed: &str, binding: &Binding) -> Option<Fit> {
    let own_name = binding.name();
    let names = [&[&own_name, binding.hint], other_names(binding.action)].concat();
    if !occurs_in(typed, &format!("{} {}", names.join(" "), binding.help)) {
        return None;
    }
    let typed = words(typed);
    let begins = |text: &str| {
        let text = words(text);
        typed.len() <= text.len() && typed.iter().zip(text).all(|(it, word)| word.starts_with(it))
    };
    Some(if names.iter().any(|name| words(name) == typed) {
        Fit::Name
    } else if names.iter().any(|name| begins(name)) {
        Fit::StartOfName
    } else if typed.len() > 1 && begins(binding.help) {
        Fit::StartOfDescription
    } else {
        Fit::Loose
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::actions::bindings;
    use crate::tui::scope::Scope::{Reading, Review, Screen, Sessions};

    /// Messages tell users to type an action's name when it has no key.
    #[test]
    fn a_name_fits_its_own_action_and_no_other_as_well() {
        for scopes in [&[Sessions, Screen][..], &[Review, Reading, Screen]] {
            for binding in bindings(scopes) {
                let name = binding.name();
                let named = bindings(scopes).filter(|it| fit(&name, it) == Some(Fit::Name));
                assert_eq!(named.map(Binding::name).collect::<Vec<_>>(), [name.as_str()]);
            }
        }
    }
}
