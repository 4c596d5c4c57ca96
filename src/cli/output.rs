//! How commands print. Text from outside never reaches the terminal as escape sequences.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::glyph::SPINNER;
use crate::{columns, text};

/// The spaces between two columns of a [`table`].
pub const GAP: usize = 2;

/// The reader has what it wanted, as with `| head`.
#[derive(Debug, thiserror::Error)]
#[error("stdout is closed")]
pub struct ClosedPipe;

pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        written => Ok(written?),
    }
}

pub fn line(line: &str) -> Result<()> {
    bytes(format!("{}\n", text::printable(line.trim_end())).as_bytes())
}

/// The columns of the terminal, if stdout is one.
pub fn width() -> Option<usize> {
    let (columns, _) = io::stdout().is_terminal().then(crossterm::terminal::size)?.ok()?;
    (columns > 0).then_some(columns.into())
}

/// Indents all but the first line of `text`. On a terminal, long lines break between words.
pub fn hanging(text: &str, indent: usize) -> String {
    match width() {
        Some(width) => columns::wrap_hanging(text, width, indent).join("\n"),
        None => text.replace('\n', &format!("\n{:indent$}", "")),
    }
}

/// A line from a command that has more to do, or to fail for, even if nobody reads on.
pub fn aside(text: &str) -> Result<()> {
    even_if_unread(line(text))
}

pub fn even_if_unread(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<ClosedPipe>() { Ok(()) } else { Err(error) })
}

pub fn json(value: &impl Serialize) -> Result<()> {
    json_text(&serde_json::to_string_pretty(value)?)
}

/// One line of JSON for each of `values`.
pub fn json_lines(values: &[impl Serialize]) -> Result<()> {
    let lines: Vec<_> = values.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
    if lines.is_empty() { Ok(()) } else { json_text(&lines.join("\n")) }
}

/// JSON may carry DEL, the C1 controls and the marks of direction as they are, and a terminal
/// would obey them. They can only be inside strings, where an escape means the same.
fn json_text(json: &str) -> Result<()> {
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars().chain(['\n']) {
        match text::is_unprintable(c) {
            true => escaped += &format!("\\u{:04x}", u32::from(c)),
            false => escaped.push(c),
        }
    }
    bytes(escaped.as_bytes())
}

/// Fails with `otherwise` unless the user answers yes.
pub fn confirm(question: &str, otherwise: &str) -> Result<()> {
    ensure!(io::stdin().is_terminal(), "{otherwise}: there is no terminal to ask on. Pass --yes");
    ensure!(ask(question)?, "{otherwise}");
    Ok(())
}

/// Whether the user answers yes.
pub fn ask(question: &str) -> Result<bool> {
    bytes(format!("{question} [y/N] ").as_bytes())?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

/// A message on stderr. One that is closed must not stop the command.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("spinney: {}\n", text::printable(message)).as_bytes());
}

/// It turns only on a terminal, and leaves nothing behind.
pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::default_spinner().tick_chars(SPINNER.text());
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Prints lines that begin with `+` or `-` in colour, where colour is wanted.
pub fn diff(lines: &str) -> Result<()> {
    let is_plain = !io::stdout().is_terminal() || crate::glyph::is_colourless();
    let paint = |line: &str| {
        let line = text::printable(line);
        let style = match line.as_bytes() {
            _ if is_plain => return format!("{line}\n"),
            [b'd', b'i', b'f', b'f', ..] => "1",
            [b'+', ..] => "32",
            [b'-', ..] => "31",
            [b'@', ..] => "36",
            _ => "0",
        };
        format!("\x1b[{style}m{line}\x1b[0m\n")
    };
    bytes(lines.lines().map(paint).collect::<String>().as_bytes())
}

/// What each column of a [`table`] takes.
pub fn widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0))
}

/// Rows with their columns aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths = widths(&rows);
    let pad =
        |(cell, width): (&String, usize)| format!("{cell}{:1$}", "", width - cell.width() + GAP);
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(pad).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
