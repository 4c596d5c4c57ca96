//! The default colours of the user's terminal. A client notes them beside the hosts' sockets, where
//! hidden panes and later hosts find them when a program asks.

use std::fs;
use std::path::Path;

use alacritty_terminal::vte::ansi::{NamedColor, Rgb};

use crate::files;

pub const QUERY: &str = "\x1b]10;?\x1b\\\x1b]11;?\x1b\\";
const KINDS: [(&str, NamedColor, &str); 2] =
    [("10", NamedColor::Foreground, "foreground"), ("11", NamedColor::Background, "background")];

/// Notes one answer to [`QUERY`], such as `11;rgb:ffff/ffff/ffff`.
pub fn note(socket_dir: &Path, answer: &str) -> Option<()> {
    let (code, color) = answer.split_once(';')?;
    let (.., name) = KINDS.iter().find(|kind| kind.0 == code)?;
    let mut channels = color.split_once(':')?.1.split('/').map(|digits| {
        let value = u32::from(u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4)?);
        Some((value * 255 / ((1 << (4 * digits.len())) - 1)) as u8)
    });
    let color = Rgb { r: channels.next()??, g: channels.next()??, b: channels.next()?? };
    files::write_atomic(&socket_dir.join(name), color.to_string()).ok()
}

/// What a client noted for the emulator's colour number `index`.
pub(super) fn noted(socket_dir: &Path, index: usize) -> Option<Rgb> {
    let (.., name) = KINDS.iter().find(|kind| kind.1 as usize == index)?;
    fs::read_to_string(socket_dir.join(name)).ok()?.parse().ok()
}
