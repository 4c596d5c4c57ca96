//! What a viewer and a host say to each other. Like the daemon's side, it only grows by optional
//! fields, and it shares that side's version.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::host::PaneSize;

/// What changed on the screen since the viewer's last frame; the first has every row.
/// The next one comes only after [`FromViewer::Next`], so a slow viewer has no backlog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub size: PaneSize,
    /// Row numbers from the top, and their content as `host::line` writes it.
    pub rows: Vec<(u16, String)>,
    /// `None` while hidden.
    pub cursor: Option<Cursor>,
    pub modes: Modes,
    /// Bells and clipboard writes, for the user's own terminal.
    pub terminal_output: String,
    /// This is the screen that the program left.
    pub ended: bool,
}

impl Frame {
    /// The two parts of `terminal_output`, either of which may be empty.
    pub fn copy_and_bell(&self) -> (&str, &str) {
        let output = &self.terminal_output;
        let end = output.find('\x07').filter(|_| output.starts_with('\x1b'));
        output.split_at(end.map_or(0, |at| at + 1))
    }
}

/// OSC 52. `target` is `c` for the clipboard, or `p` for the primary selection.
pub fn clipboard_sequence(target: char, text: &str) -> String {
    format!("\x1b]52;{target};{}\x07", BASE64_STANDARD.encode(text))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub column: u16,
    pub row: u16,
    /// As in DECSCUSR: 0 is the user's own.
    pub style: u8,
}

/// How the program wants its input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Modes {
    pub application_cursor: bool,
    pub bracketed_paste: bool,
    pub focus: bool,
    pub alternate_screen: bool,
    /// On the alternate screen, the wheel sends arrow keys.
    pub alternate_scroll: bool,
    pub mouse: Mouse,
    pub sgr_mouse: bool,
    /// The flags of the kitty keyboard protocol.
    pub kitty: u8,
}

/// Each level includes the ones before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mouse {
    #[default]
    Off,
    Clicks,
    Drags,
    Motion,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromViewer {
    Next,
    Input(Input),
    Resize(PaneSize),
    /// A size that lasts only as long as this viewer.
    Borrow(PaneSize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub intent: Intent,
}

/// What the user meant by some input, so that the host need not decode it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Other,
    Insert(String),
    Erase,
    EraseWord,
    /// Brings back an earlier entry, whose text only the program knows.
    Older,
    Newer,
    Clear,
    Submit,
    Suspend,
}
