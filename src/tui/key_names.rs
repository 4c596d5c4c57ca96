//! Keys as a terminal reports them, as a config spells them and as the screen shows them.

use crokey::{KeyCombination, key};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::glyph::{DOWN, LEFT, RIGHT, UP};

/// One form for each key, however the terminal reports it.
pub fn pressed(mut event: KeyEvent) -> KeyCombination {
    event.code = crate::pane::true_code(&event);
    match event.code {
        // Some terminals report the Shift that it took to type `?` or `:`.
        KeyCode::Char(c) if !c.is_ascii_alphabetic() => event.modifiers -= KeyModifiers::SHIFT,
        KeyCode::Tab if event.modifiers.contains(KeyModifiers::SHIFT) => {
            event.code = KeyCode::BackTab;
        }
        _ => {}
    }
    event.into()
}

pub fn parse(text: &str) -> Result<KeyCombination, String> {
    if let Ok(character) = text.parse::<char>()
        && !character.is_control()
    {
        return Ok(pressed(KeyCode::Char(character).into()));
    }
    let mut key = crokey::parse(text).map_err(|_| {
        format!("`{text}` is not a key; write it like `x`, `X`, `ctrl-x`, `alt-enter` or `f5`")
    })?;
    if !key.is_ansi_compatible() {
        return Err(format!("`{text}` is several keys; for a choice of keys, write a list"));
    }
    let code = *key.codes.first();
    let is_shifted = key.modifiers.contains(KeyModifiers::SHIFT);
    if is_shifted && code.as_char().is_some_and(|c| !c.is_ascii_alphabetic()) {
        return Err(format!("`{text}` depends on the keyboard; write the character that it types"));
    }
    let twins = [(key!(ctrl - i), "tab"), (key!(ctrl - m), "enter"), (key!(ctrl - '['), "esc")];
    if let Some((_, twin)) = twins.iter().find(|(ambiguous, _)| *ambiguous == key) {
        return Err(format!("terminals send `{text}` as `{twin}`; choose another key"));
    }
    // The parser ignores case, but `alt-X` is not `alt-x`.
    let is_capital = code.as_char().is_some_and(|c| c.is_ascii_lowercase() && !text.ends_with(c));
    if is_capital && key.modifiers == KeyModifiers::ALT {
        key.modifiers |= KeyModifiers::SHIFT;
    }
    Ok(pressed(KeyEvent::new(code, key.modifiers)))
}

pub fn label(key: KeyCombination) -> String {
    let has = |modifier| key.modifiers.contains(modifier);
    let code = *key.codes.first();
    let name = match code {
        KeyCode::Char(' ') => "Space".to_owned(),
        KeyCode::Char(c) if has(KeyModifiers::CONTROL) => c.to_uppercase().to_string(),
        KeyCode::Char(c) => c.to_string(),
        KeyCode::BackTab => "Tab".to_owned(),
        KeyCode::Up => UP.to_string(),
        KeyCode::Down => DOWN.to_string(),
        KeyCode::Left => LEFT.to_string(),
        KeyCode::Right => RIGHT.to_string(),
        KeyCode::PageUp => "PgUp".to_owned(),
        KeyCode::PageDown => "PgDn".to_owned(),
        KeyCode::F(number) => format!("F{number}"),
        code => format!("{code:?}"),
    };
    let case_shows_shift = code.as_char().is_some() && !has(KeyModifiers::CONTROL);
    let prefixes = [
        (has(KeyModifiers::SUPER), "Cmd+"),
        (has(KeyModifiers::CONTROL), "Ctrl+"),
        (has(KeyModifiers::ALT), "Alt+"),
        (has(KeyModifiers::SHIFT) && !case_shows_shift, "Shift+"),
    ];
    prefixes.iter().filter(|(is_held, _)| *is_held).map(|it| it.1).collect::<String>() + &name
}
