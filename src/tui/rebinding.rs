//! Turns the `[keys]` of the user's config into a keymap, or says what is wrong with them.

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyModifiers};

use super::actions::{Action, BINDINGS, Binding};
use super::key_names::{self, label};
use super::scope::Scope;
use crate::config::{Fault, KeyTables};
use crate::text;

/// The bindings that the user has changed.
pub struct Keymap(Vec<(&'static Binding, Vec<KeyCombination>)>);

impl Keymap {
    pub const BUILT_IN: Self = Self(Vec::new());

    pub fn new(tables: &KeyTables) -> Result<Self, Fault> {
        let mut keymap = Self::BUILT_IN;
        for (scope, table) in tables {
            let group = group_called(scope).map_err(|why| fault(&[scope], why))?;
            for (name, keys) in table {
                let changed = rebind(group, name, keys.as_slice());
                keymap.0.push(changed.map_err(|why| fault(&[scope, name], why))?);
            }
        }
        for (binding, keys) in &keymap.0 {
            if let Some(why) = keys.iter().find_map(|key| keymap.clash(binding, *key)) {
                return Err(fault(&[&binding.scope.name(), &binding.name()], why));
            }
        }
        Ok(keymap)
    }

    pub fn keys(&self, binding: &Binding) -> &[KeyCombination] {
        let changed = self.0.iter().find(|(changed, _)| *changed == binding);
        changed.map_or(binding.keys, |(_, keys)| keys)
    }

    /// Where the table itself gives a key two meanings, the first is meant to win.
    fn clash(&self, binding: &Binding, key: KeyCombination) -> Option<String> {
        let other = BINDINGS.iter().find(|other| {
            *other != binding
                && binding.scope.overlaps(other.scope)
                && self.keys(other).contains(&key)
                && !(binding.keys.contains(&key) && other.keys.contains(&key))
        })?;
        let (key, name, scope) = (label(key), other.name(), other.scope.name());
        Some(format!("{key} is taken by `{name}` in [keys.{scope}]; give that another key, or []"))
    }
}

fn fault(path: &[&String], message: String) -> Fault {
    let path = path.iter().map(|key| key.to_string());
    Fault { keys: std::iter::once("keys".to_owned()).chain(path).collect(), message }
}

fn group_called(name: &str) -> Result<&'static [Binding], String> {
    let groups = || BINDINGS.chunk_by(|a, b| a.scope == b.scope);
    groups().find(|group| group[0].scope.name() == name).ok_or_else(|| {
        let names: Vec<_> = groups().map(|group| group[0].scope.name()).collect();
        text::unknown("scope", name, names.iter().map(String::as_str))
    })
}

fn rebind(
    group: &'static [Binding],
    name: &str,
    keys: &[String],
) -> Result<(&'static Binding, Vec<KeyCombination>), String> {
    let binding = group.iter().find(|binding| binding.name() == name).ok_or_else(|| {
        let names: Vec<_> = group.iter().map(Binding::name).collect();
        text::unknown("action", name, names.iter().map(String::as_str))
    })?;
    let is_way_out = matches!(
        (binding.scope, binding.action),
        (Scope::Editor, Action::Edit) | (_, Action::Close | Action::Quit)
    );
    if keys.is_empty() && is_way_out {
        return Err(format!("`{name}` is the way out, so it needs a key"));
    }
    let parse = |text: &String| match key_names::parse(text)? {
        key if is_needed_for_typing(key, binding.scope) => Err(format!(
            "`{text}` is needed for typing there; add `ctrl-` or `alt-`, or use a function key"
        )),
        key => Ok(key),
    };
    Ok((binding, keys.iter().map(parse).collect::<Result<_, _>>()?))
}

fn is_needed_for_typing(key: KeyCombination, scope: Scope) -> bool {
    use KeyCode::{Backspace, Char, Delete, End, F, Home, Left, Right};
    let is_plain = (key.modifiers - KeyModifiers::SHIFT).is_empty();
    match *key.codes.first() {
        F(_) => false,
        _ if matches!(scope, Scope::Pane | Scope::History) => is_plain,
        Char(_) | Backspace | Delete | Left | Right | Home | End => is_plain && scope.has_field(),
        _ => false,
    }
}
