//! Every character beyond ASCII that spinney itself draws or prints, with its stand-in for ASCII
//! mode. They are chosen where they are used, so text from users and agents is never rewritten.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::symbols::border;

static IS_ASCII: AtomicBool = AtomicBool::new(false);

/// Sets the mode of this process.
pub fn set_ascii(is_ascii: bool) {
    IS_ASCII.store(is_ascii, Ordering::Relaxed);
}

pub fn lacks_unicode() -> bool {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable).unwrap_or_default();
    let is_other_encoding = match locale.split_once('.') {
        Some((_, encoding)) => !encoding.to_lowercase().replace('-', "").starts_with("utf8"),
        None => matches!(&*locale, "C" | "POSIX"),
    };
    is_other_encoding || matches!(variable("TERM").as_deref(), Some("linux" | "dumb"))
}

/// Whether the user has asked for no colours, so that shapes and weights must do.
pub fn is_colourless() -> bool {
    std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}

pub fn is_ascii() -> bool {
    IS_ASCII.load(Ordering::Relaxed)
}

#[derive(Clone, Copy)]
pub struct Glyph(&'static str, &'static str);

impl Glyph {
    pub fn text(self) -> &'static str {
        if is_ascii() { self.1 } else { self.0 }
    }

    /// For those that are one character in both modes.
    pub fn char(self) -> char {
        self.text().chars().next().unwrap_or(' ')
    }
}

impl fmt::Display for Glyph {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.text())
    }
}

// States. They differ from each other, and from `!`, `~` and `-`, in both modes.
pub const PENDING: Glyph = Glyph("·", ".");
pub const WAITING: Glyph = Glyph("◌", ":");
pub const FILLED: Glyph = Glyph("●", "*");
pub const HALF: Glyph = Glyph("◐", "%");
pub const HOLLOW: Glyph = Glyph("○", "o");
pub const TICK: Glyph = Glyph("✔", "+");
pub const CROSS: Glyph = Glyph("✘", "x");
pub const DOWNWARD: Glyph = Glyph("↓", "v");
pub const PAUSE: Glyph = Glyph("‖", "=");

// Marks.
pub const FLAG: Glyph = Glyph("⚑", "^");
pub const PENCIL: Glyph = Glyph("✎", "#");
pub const MARKED: Glyph = Glyph("◆", "@");
pub const CURSOR: Glyph = Glyph("▌", ">");
pub const PROMPT: Glyph = Glyph("›", ">");
/// Where text was cut to fit. Unlike [`ELLIPSIS`], it is always one column wide.
pub const CUT: Glyph = Glyph("…", "~");
pub const GAP: Glyph = Glyph("⋯", ":");
/// The frames of a spinner, then what it ends on.
pub const SPINNER: Glyph = Glyph("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ", "|/-\\ ");

// Punctuation.
pub const DOT: Glyph = Glyph("·", "-");
pub const ELLIPSIS: Glyph = Glyph("…", "...");
pub const MINUS: Glyph = Glyph("−", "-");
pub const ARROW: Glyph = Glyph("→", "->");

// Keys.
pub const UP: Glyph = Glyph("↑", "Up");
pub const DOWN: Glyph = Glyph("↓", "Down");
pub const LEFT: Glyph = Glyph("←", "Left");
pub const RIGHT: Glyph = Glyph("→", "Right");
pub const UP_DOWN: Glyph = Glyph("↑↓", "up/down");

// Lines.
pub const RULE: Glyph = Glyph("─", "-");
pub const DASHED: Glyph = Glyph("┄", ".");
pub const BAR: Glyph = Glyph("│", "|");
pub const UPPER_HALF: Glyph = Glyph("▀", " ");
pub const THUMB: Glyph = Glyph("┃", "#");
pub const TOP_CORNER: Glyph = Glyph("╭", "+");
pub const BOTTOM_CORNER: Glyph = Glyph("╰", "+");

pub fn borders() -> border::Set<'static> {
    const ASCII: border::Set<'static> = border::Set {
        top_left: "+",
        top_right: "+",
        bottom_left: "+",
        bottom_right: "+",
        vertical_left: "|",
        vertical_right: "|",
        horizontal_top: "-",
        horizontal_bottom: "-",
    };
    if is_ascii() { ASCII } else { border::ROUNDED }
}
