//! One row of a screen as a line of text, the form in which rows are sent and stored.
//!
//! `ESC tag hex ;` sets the foreground (`F`), background (`B`), underline colour (`U`) or
//! attributes (`A`) for the rest of the line. A line that ends in `ESC W ;` wraps into the next.

use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{Color, Rgb};
use unicode_width::UnicodeWidthChar;

const ESC: char = '\x1b';
const WRAPS: &str = "\x1bW;";
/// A colour is 0 for the default, or one of these plus its value.
pub const INDEXED: u32 = 0x100;
pub const RGB: u32 = 0x100_0000;

pub const BOLD: u32 = 1;
pub const DIM: u32 = 2;
pub const ITALIC: u32 = 4;
pub const UNDERLINE: u32 = 8;
pub const INVERSE: u32 = 16;
pub const HIDDEN: u32 = 32;
pub const STRIKEOUT: u32 = 64;

const ATTRIBUTES: [(Flags, u32); 7] = [
    (Flags::BOLD, BOLD),
    (Flags::DIM, DIM),
    (Flags::ITALIC, ITALIC),
    (Flags::ALL_UNDERLINES, UNDERLINE),
    (Flags::INVERSE, INVERSE),
    (Flags::HIDDEN, HIDDEN),
    (Flags::STRIKEOUT, STRIKEOUT),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pen {
    pub foreground: u32,
    pub background: u32,
    pub underline: u32,
    pub attributes: u32,
}

impl Pen {
    fn of(cell: &Cell) -> Self {
        let set = ATTRIBUTES.iter().filter(|(flags, _)| cell.flags.intersects(*flags));
        Self {
            foreground: color(cell.fg),
            background: color(cell.bg),
            underline: cell.underline_color().map_or(0, color),
            attributes: set.map(|(_, bit)| bit).sum(),
        }
    }

    fn cell(self, c: char) -> Cell {
        let color = |value: u32| match (value, value.to_be_bytes()) {
            (RGB.., [_, r, g, b]) => Some(Color::Spec(Rgb { r, g, b })),
            (INDEXED.., [.., index]) => Some(Color::Indexed(index)),
            _ => None,
        };
        let set = ATTRIBUTES.iter().filter(|(_, bit)| self.attributes & bit != 0);
        let mut cell = Cell { c, flags: set.map(|(flags, _)| *flags).collect(), ..Cell::default() };
        cell.fg = color(self.foreground).unwrap_or(cell.fg);
        cell.bg = color(self.background).unwrap_or(cell.bg);
        cell.set_underline_color(color(self.underline));
        cell
    }

    fn change_to(&mut self, next: Self, out: &mut String) {
        for (tag, old, new) in [
            ('F', self.foreground, next.foreground),
            ('B', self.background, next.background),
            ('U', self.underline, next.underline),
            ('A', self.attributes, next.attributes),
        ] {
            if old != new {
                let digits = (0..(32 - new.leading_zeros()).div_ceil(4)).rev();
                out.push(ESC);
                out.push(tag);
                for at in digits {
                    out.push(char::from(b"0123456789abcdef"[(new >> (4 * at)) as usize & 15]));
                }
                out.push(';');
            }
        }
        *self = next;
    }
}

fn color(color: Color) -> u32 {
    match color {
        Color::Named(name) if (name as u32) < 16 => INDEXED | name as u32,
        Color::Named(_) => 0,
        Color::Indexed(index) => INDEXED | u32::from(index),
        Color::Spec(rgb) => RGB | u32::from_be_bytes([0, rgb.r, rgb.g, rgb.b]),
    }
}

/// Appends `cells` to `out`, without the blank ones at the end.
pub(super) fn encode(cells: &[Cell], out: &mut String) {
    encode_with::<true>(cells, out);
}

pub(super) fn encode_unstyled(cells: &[Cell], out: &mut String) {
    encode_with::<false>(cells, out);
}

fn encode_with<const STYLES: bool>(cells: &[Cell], out: &mut String) {
    let blank = Cell::default();
    let is_used = |cell: &Cell| {
        cell.c != ' ' || !cell.flags.is_empty() || cell.bg != blank.bg || cell.extra.is_some()
    };
    let used = cells.iter().rposition(is_used).map_or(0, |last| last + 1);
    let mut pen = Pen::default();
    let mut before = &blank;
    let mut column = 0;
    while column < used {
        let cell = &cells[column];
        let is_wide = cell.flags.contains(Flags::WIDE_CHAR);
        column += 1 + usize::from(is_wide);
        if column == cells.len() && cell.flags.contains(Flags::LEADING_WIDE_CHAR_SPACER) {
            break;
        }
        let looks_alike = cell.fg == before.fg
            && cell.bg == before.bg
            && cell.flags == before.flags
            && cell.extra.is_none()
            && before.extra.is_none();
        if STYLES && !looks_alike {
            pen.change_to(Pen::of(cell), out);
            before = cell;
        }
        out.push(if cell.c < ' ' || column > cells.len() { ' ' } else { cell.c });
        if let Some(marks) = cell.zerowidth() {
            out.extend(marks);
        }
    }
    if cells.last().is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE)) {
        out.push_str(WRAPS);
    }
}

/// The cells of `line`, if it could have been a row of `columns`.
pub(super) fn decode(line: &str, columns: usize) -> Option<Vec<Cell>> {
    let mut cells = Vec::<Cell>::new();
    for (pen, c) in runs(line).flat_map(|(pen, text)| text.chars().map(move |c| (pen, c))) {
        match c.width()? {
            0 => {
                let is_character = |cell: &&mut Cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER);
                cells.iter_mut().rfind(is_character)?.push_zerowidth(c);
            }
            1 => cells.push(pen.cell(c)),
            _ => cells.extend([(c, Flags::WIDE_CHAR), (' ', Flags::WIDE_CHAR_SPACER)].map(
                |(c, half)| {
                    let cell = pen.cell(c);
                    Cell { flags: cell.flags | half, ..cell }
                },
            )),
        }
    }
    if cells.len() > columns || wraps(line) && cells.len() < columns {
        return None;
    }
    cells.resize(columns, Cell::default());
    cells.last_mut()?.flags.set(Flags::WRAPLINE, wraps(line));
    Some(cells)
}

/// The pieces of text in `line`, each with its pen. Unknown tags are skipped.
pub fn runs(line: &str) -> impl Iterator<Item = (Pen, &str)> {
    let mut pieces = line.split(ESC);
    let first = pieces.next().map(|text| (Pen::default(), text));
    first.into_iter().chain(pieces.scan(Pen::default(), |pen, piece| {
        let (change, text) = piece.split_once(';')?;
        let (tag, digits) = change.split_at_checked(1)?;
        let value = u32::from_str_radix(digits, 16).unwrap_or(0);
        match tag {
            "F" => pen.foreground = value,
            "B" => pen.background = value,
            "U" => pen.underline = value,
            "A" => pen.attributes = value,
            _ => {}
        }
        Some((*pen, text))
    }))
}

/// Whether `line` goes on in the next one.
pub fn wraps(line: &str) -> bool {
    line.ends_with(WRAPS)
}

/// Plain text, with wrapped lines joined and no blank lines at the end.
pub fn plain<'a>(lines: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for line in lines {
        text.extend(runs(line).map(|(_, piece)| piece));
        if !wraps(line) {
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
    }
    text.truncate(text.trim_end().len());
    if !text.is_empty() {
        text.push('\n');
    }
    text
}
