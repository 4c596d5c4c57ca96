//! The keys in force: those of the action table, under the user's own.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crokey::KeyCombination;
use crossterm::event::KeyEvent;

use super::actions::{Action, BINDINGS, Binding, bindings};
use super::key_names::{label, pressed};
use super::rebinding::Keymap;
use super::scope::Scope;

struct Effective {
    keymap: Keymap,
    /// The scopes of the open layers, topmost first.
    scopes: Vec<Scope>,
}

/// The keymap is global, since messages that name a key are also written on other threads.
static EFFECTIVE: RwLock<Effective> =
    RwLock::new(Effective { keymap: Keymap::BUILT_IN, scopes: Vec::new() });

fn read() -> RwLockReadGuard<'static, Effective> {
    EFFECTIVE.read().unwrap_or_else(PoisonError::into_inner)
}

fn write() -> RwLockWriteGuard<'static, Effective> {
    EFFECTIVE.write().unwrap_or_else(PoisonError::into_inner)
}

pub fn set(keymap: Keymap) {
    write().keymap = keymap;
}

/// An action may have another key on each screen, so [`key_for`] must know which are open.
pub fn set_open_scopes(scopes: Vec<Scope>) {
    write().scopes = scopes;
}

pub fn for_key(scopes: &'static [Scope], event: KeyEvent) -> Option<Action> {
    let (key, effective) = (pressed(event), read());
    bindings(scopes).find_map(|binding| {
        let place = effective.keymap.keys(binding).iter().position(|bound| *bound == key)?;
        Some(match binding.action {
            Action::Jump(_) => Action::Jump(place + 1),
            Action::Choose(_) => Action::Choose(place + 1),
            action => action,
        })
    })
}

/// The key to name in a sentence about `action`.
pub fn key_for(action: Action) -> String {
    let open = read().scopes.clone();
    key_in(&open, action)
}

/// For an action without a key, it is what to type to find it in the palette.
pub fn key_in(scopes: &[Scope], action: Action) -> String {
    let all = BINDINGS.iter().filter(|binding| binding.action == action);
    let nearness = |binding: &&Binding| {
        scopes.iter().position(|scope| *scope == binding.scope).unwrap_or(usize::MAX)
    };
    match all.min_by_key(nearness) {
        Some(binding) if binding.has_key() || action == Action::Palette => binding.first_key(),
        Some(binding) => key_for(Action::Palette) + &binding.name(),
        None => String::new(),
    }
}

impl Binding {
    pub fn has_key(&self) -> bool {
        !read().keymap.keys(self).is_empty()
    }

    pub fn first_key(&self) -> String {
        self.all_keys().into_iter().next().unwrap_or_default()
    }

    pub fn all_keys(&self) -> Vec<String> {
        labels(self.action, read().keymap.keys(self))
    }
}

fn labels(action: Action, keys: &[KeyCombination]) -> Vec<String> {
    match (action, keys) {
        (Action::Jump(_) | Action::Choose(_), [first, .., last]) => {
            vec![format!("{}-{}", label(*first), label(*last))]
        }
        _ => keys.iter().copied().map(label).collect(),
    }
}

/// The key tables of the manual, as Markdown.
pub fn key_reference() -> String {
    let cells = |binding: &Binding| {
        let keys = labels(binding.action, binding.keys).join("`, `");
        format!("| `{keys}` | {} | `{}` |", binding.help, binding.name())
    };
    let mut tables = String::new();
    for (heading, group) in super::actions::groups() {
        let scope = group[0].scope.name();
        tables += &format!("## {heading}\n\n| Key | Does | In `[keys.{scope}]` |\n");
        tables += "| --- | --- | --- |\n";
        tables.extend(group.iter().map(|binding| cells(binding) + "\n"));
        tables += "\n";
    }
    tables += "## Dialogs\n\n| Key | Does | Action | Scope |\n| --- | --- | --- | --- |\n";
    let others = BINDINGS.iter().filter(|binding| binding.scope.heading().is_none());
    tables.extend(others.map(|it| format!("{} `{}` |\n", cells(it), it.scope.name())));
    tables
}
