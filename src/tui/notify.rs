//! The bell and the terminal's own notification, which also reach the user over ssh.

use crate::process::Env;
use crate::text;

/// What to write to the terminal that `env` describes.
pub fn sequence(text: &str, env: &Env) -> String {
    // A semicolon would start another field.
    let text = text::one_line(text).replace(';', ",");
    let term = env.get("TERM").unwrap_or_default().to_string_lossy();
    let is_called = |names: &[&str]| names.iter().any(|name| term.contains(name));
    // Inside tmux, only such variables still tell which terminal is outside.
    let sets = |names: &[&str]| names.iter().any(|name| env.get(name).is_some());
    let notification = if is_called(&["kitty"]) || sets(&["KITTY_WINDOW_ID"]) {
        format!("\x1b]99;;{text}\x1b\\")
    } else if is_called(&["foot", "rxvt"]) || sets(&["VTE_VERSION", "KONSOLE_VERSION"]) {
        format!("\x1b]777;notify;spinney;{text}\x1b\\")
    } else {
        // Text that starts with a number can be taken for a command, such as a progress bar.
        format!("\x1b]9;spinney: {text}\x1b\\")
    };
    if sets(&["TMUX"]) {
        format!("\x07\x1bPtmux;{}\x1b\\", notification.replace('\x1b', "\x1b\x1b"))
    } else {
        format!("\x07{notification}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_terminal_gets_its_own_sequence_and_text_stays_text() {
        let sent = |vars: &[(&str, &str)]| {
            let mut env = Env::default();
            vars.iter().for_each(|(name, value)| env.set(name, value));
            sequence("a;b\x07\nc", &env)
        };
        assert_eq!(sent(&[]), "\x07\x1b]9;spinney: a,b␇ c\x1b\\");
        assert_eq!(sent(&[("TERM", "foot")]), "\x07\x1b]777;notify;spinney;a,b␇ c\x1b\\");
        assert_eq!(
            sent(&[("TMUX", "x"), ("KITTY_WINDOW_ID", "1")]),
            "\x07\x1bPtmux;\x1b\x1b]99;;a,b␇ c\x1b\x1b\\\x1b\\"
        );
    }
}
