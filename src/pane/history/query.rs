//! The one-line search field of history mode.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui_textarea::{CursorMove, TextArea};
use unicode_width::UnicodeWidthStr;

#[derive(Default)]
pub struct Query(TextArea<'static>);

impl Query {
    pub fn text(&self) -> &str {
        &self.0.lines()[0]
    }

    pub fn cursor_column(&self) -> usize {
        self.text().chars().take(self.0.cursor().1).collect::<String>().width()
    }

    /// `text` must have no line ends.
    pub fn insert(&mut self, text: &str) {
        self.0.insert_str(text);
    }

    /// True if the text changed. Keys that would select, undo or add a line do nothing.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
        let area = &mut self.0;
        match (key.code, key.modifiers - KeyModifiers::SHIFT) {
            // Some terminals report AltGr as Ctrl+Alt.
            (Char(c), held) if held.is_empty() || held == CONTROL | KeyModifiers::ALT => {
                area.insert_char(c);
                true
            }
            (Char('u'), CONTROL) => {
                area.move_cursor(CursorMove::End);
                area.delete_line_by_head()
            }
            (Delete, CONTROL) => area.delete_next_word(),
            (Char('a' | 'b' | 'e' | 'f' | 'h' | 'k' | 'w' | 'y'), held @ CONTROL)
            | (Backspace | Delete | Left | Right | Home | End, held) => {
                area.input(KeyEvent::new(key.code, held))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use crokey::key;

    use super::*;

    #[test]
    fn a_query_is_edited_like_a_shell_line_and_stays_one_line() {
        let mut query = Query::default();
        query.insert("日本 old");
        for key in [key!(ctrl - w), key!(tab), key!(ctrl - m), key!(x), key!(shift - left), key!(y)]
        {
            query.key(key.into());
        }
        assert_eq!((query.text(), query.cursor_column()), ("日本 yx", 6));
        assert!(query.key(key!(ctrl - u).into()));
        assert_eq!(query.text(), "");
    }
}
