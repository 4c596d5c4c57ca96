//! The end of a log as plain text, as a terminal would have left it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use alacritty_terminal::vte::{Params, Parser, Perform};

use crate::glyph::ELLIPSIS;
use crate::text;

const LONGEST: usize = 3000;
/// How many bytes are read from a log's end. It is far more than is shown, since colours and
/// progress bars leave little text.
const READ: u64 = 256 << 10;

/// The last `lines` lines, in at most 3 kB. Empty if there is no log.
pub fn tail(log: &Path, lines: usize) -> String {
    shortened(long_tail(log, lines))
}

/// The last `lines` lines, however long, for a reader who can scroll.
pub fn long_tail(log: &Path, lines: usize) -> String {
    last_lines(&read_end(log).unwrap_or_default(), lines)
}

/// The whole log as plain text.
pub fn plain_text(log: &Path) -> String {
    last_lines(&std::fs::read(log).unwrap_or_default(), usize::MAX)
}

fn read_end(log: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(READ)))?;
    let mut bytes = Vec::new();
    file.take(READ).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn last_lines(output: &[u8], count: usize) -> String {
    let mut page = Page::default();
    Parser::new().advance(&mut page, output);
    page.end_line();
    let lines: Vec<&str> = page.text.trim_end().lines().collect();
    let last = lines[lines.len().saturating_sub(count)..].join("\n");
    text::printable(&last).into_owned()
}

fn shortened(last: String) -> String {
    if last.len() <= LONGEST {
        return last;
    }
    format!(
        "{ELLIPSIS}{}",
        &last[last.ceil_char_boundary(last.len() - LONGEST + ELLIPSIS.text().len())..]
    )
}

#[derive(Default)]
struct Page {
    text: String,
    line: Vec<char>,
    column: usize,
}

impl Page {
    fn end_line(&mut self) {
        self.text += self.line.drain(..).collect::<String>().trim_end();
        self.text.push('\n');
        self.column = 0;
    }
}

impl Perform for Page {
    fn print(&mut self, c: char) {
        match self.line.get_mut(self.column) {
            Some(cell) => *cell = c,
            None => self.line.push(c),
        }
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.end_line(),
            b'\r' => self.column = 0,
            b'\t' => self.print('\t'),
            b'\x08' => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: char) {
        let first = params.iter().flatten().next().map_or(0, |&value| usize::from(value));
        match (action, first) {
            ('K', 0) => self.line.truncate(self.column),
            ('K', 2) => (self.line, self.column) = (Vec::new(), 0),
            ('G', column) => self.column = column.saturating_sub(1).min(self.line.len()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn colours_and_progress_bars_leave_what_a_terminal_shows() {
        let output =
            b"old\n\x1b]0;title\x07\x1b[31mFAIL\x1b[0m a\r\n 10%\r100%\nbusy...\r\x1b[Kok\n\n";
        assert_eq!(last_lines(output, 3), "FAIL a\n100%\nok");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_output_becomes_short_plain_text(
            output in prop::collection::vec(any::<u8>(), 0..6000),
            count in 0..50usize,
        ) {
            let shown = shortened(last_lines(&output, count));
            prop_assert!(shown.len() <= LONGEST && shown.lines().count() <= count);
            prop_assert!(!shown.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        }
    }
}
