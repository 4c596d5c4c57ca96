//! The default colours of the user's terminal. They are saved beside the hosts' sockets, so that
//! hidden panes and later hosts can answer a program that asks for them.

use std::fs;
use std::path::Path;

use alacritty_terminal::vte::ansi::{NamedColor, Rgb};

use crate::files;

const KINDS: [(&str, NamedColor, &str); 2] =
    [("10", NamedColor::Foreground, "foreground"), ("11", NamedColor::Background, "background")];

/// Saves a terminal's reply, such as `11;rgb:ffff/ffff/ffff`, for every host whose socket is in the
/// same folder as `socket`. `None` if the reply is not a colour or cannot be saved.
pub fn save(socket: &Path, reply: &str) -> Option<()> {
    let (code, color) = reply.split_once(';')?;
    let (.., name) = KINDS.iter().find(|kind| kind.0 == code)?;
    let mut channels = color.split_once(':')?.1.split('/').map(|digits| {
        let value = u32::from(u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() <= 4)?);
        Some((value * 255 / ((1 << (4 * digits.len())) - 1)) as u8)
    });
    let color = Rgb { r: channels.next()??, g: channels.next()??, b: channels.next()?? };
    files::write_atomic(&socket.with_file_name(name), color.to_string()).ok()
}

/// The saved value of the emulator's colour number `index`.
pub(super) fn load(socket_dir: &Path, index: usize) -> Option<Rgb> {
    let (.., name) = KINDS.iter().find(|kind| kind.1 as usize == index)?;
    fs::read_to_string(socket_dir.join(name)).ok()?.parse().ok()
}
