//! The line that the user has begun in the pane, and how a message is typed when there is none.

use crate::protocol::pane::Intent;
use crate::text;

/// The longest draft that is tracked. Erasing cannot be expected to empty a longer one.
const LONGEST_DRAFT: usize = 64 << 10;
/// What a terminal in canonical mode holds of one line, without its end.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4094 } else { 1022 };

#[derive(Default)]
pub struct UnsentLine {
    line: String,
    /// How far back the user is among earlier entries.
    recalled: usize,
    pub is_behind_dialog: bool,
}

impl UnsentLine {
    pub fn is_begun(&self) -> bool {
        !self.line.is_empty() || self.recalled > 0
    }

    pub fn apply(&mut self, intent: &Intent) {
        let line = &mut self.line;
        match intent {
            _ if self.is_behind_dialog => {}
            Intent::Insert(text) => {
                line.extend(text.chars().take(LONGEST_DRAFT.saturating_sub(line.len())));
            }
            Intent::Erase => drop(line.pop()),
            Intent::EraseWord => {
                line.truncate(line.trim_end().trim_end_matches(char::is_alphanumeric).len());
            }
            Intent::Older => self.recalled += 1,
            Intent::Newer => self.recalled = self.recalled.saturating_sub(1),
            Intent::Clear | Intent::Submit => (*line, self.recalled) = Default::default(),
            Intent::Other | Intent::Suspend => {}
        }
    }
}

/// The keys that send `message`. Nothing in it can act as a key or end the paste.
pub fn keys_for(message: &str, pointer: &str, bracketed_paste: bool) -> String {
    if bracketed_paste {
        return format!("\x1b[200~{}\x1b[201~\r", text::printable(&message.replace("\r\n", "\n")));
    }
    let line = text::one_line(message);
    (if line.len() <= LONGEST_LINE { line } else { text::one_line(pointer) }) + "\r"
}
