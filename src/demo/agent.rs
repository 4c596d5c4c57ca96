//! The demo's agent. It plays a fixed script for each sample issue, and says so.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use crossterm::cursor::MoveToPreviousLine;
use crossterm::style::{Color, StyledContent, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use unicode_width::UnicodeWidthStr;

use super::sample::sample;
use crate::agent::inbox;
use crate::glyph::FILLED;
use crate::process::vars;
use crate::session::event::InboxMessage;
use crate::{columns, text};

/// Slow enough to follow.
const BEAT: Duration = Duration::from_millis(600);

enum Step {
    Say(&'static str),
    Write(&'static str, &'static str),
    /// Asks for a whole number, which later files get as `{answer}`.
    Ask(&'static str),
    Done(&'static str),
}

use Step::{Ask, Done, Say, Write as Save};

/// The turns for the issue that a session's name begins with.
fn turns(session: &str) -> &'static [&'static [Step]] {
    match session.split('-').next() {
        Some("1") => &[&[
            Say("cart_total reads the quantity and never uses it."),
            Save("src/cart.sh", sample!("edits/cart.sh")),
            Save("tests/cart.sh", sample!("edits/cart.test.sh")),
            Done("The total is now price times quantity, with a test."),
        ]],
        Some("2") => &[
            &[
                Save("src/discount.sh", sample!("edits/discount.draft.sh")),
                Save("tests/discount.sh", sample!("edits/discount.test.sh")),
                Done("Added discounted, with tests."),
            ],
            &[
                Say("The test is right: I rounded the discount down, not the price."),
                Say("Multiplying first gives the customer the half cent."),
                Save("src/discount.sh", sample!("edits/discount.sh")),
                Done("Added discounted, with tests. Parts of a cent go to the customer."),
            ],
        ],
        Some("3") => &[&[
            Say("Orders are lines of \"customer cents\"."),
            Say("vendor/money already formats cents, so I will use that."),
            Save("src/export.sh", sample!("edits/export.sh")),
            Save("tests/export.sh", sample!("edits/export.test.sh")),
            Done("Added orders_csv, with a test."),
        ]],
        Some("4") => &[&[
            Say("The issue does not say what a large order is."),
            Ask("From how many whole euros is shipping free?"),
            Save("src/shipping.sh", sample!("edits/shipping.sh")),
            Save("tests/shipping.sh", sample!("edits/shipping.test.sh")),
            Done("Added shipping, with tests."),
        ]],
        _ => &[],
    }
}

pub fn play() -> Result<()> {
    let session = std::env::var(vars::SESSION)?;
    println!("{}", "Scripted agent".bold());
    print_wrapped("".dim(), "No model is involved: it plays fixed steps.\n\n", Color::Reset);
    let mut turns = turns(&session).iter();
    loop {
        let off_script =
            [Done("My script ends here. `spinney demo --agent claude` uses a real agent.")];
        status("working", "")?;
        play_turn(turns.next().map_or(&off_script[..], |turn| turn))?;
        status("done", "")?;
        if read_line()?.is_none() {
            return Ok(());
        }
        println!();
    }
}

fn play_turn(steps: &[Step]) -> Result<()> {
    let mut answer = String::new();
    for step in steps {
        std::thread::sleep(BEAT);
        match step {
            Say(words) => say(words, Color::DarkCyan),
            Save(path, content) => {
                save(Path::new(path), &text::fill(content, &[("answer", &answer)]))?
            }
            Ask(question) => {
                while !answer.parse().is_ok_and(|number: u16| number > 0) {
                    print_wrapped("? ".dark_yellow().bold(), question, Color::Reset);
                    status("blocked:kind=question", question)?;
                    let Some(line) = read_line()? else { return Ok(()) };
                    answer = line.trim().trim_start_matches('0').to_owned();
                }
                status("working", "")?;
            }
            Done(summary) => {
                say(summary, Color::DarkGreen);
                inbox::post(&InboxMessage::Done { summary: inbox::truncated(summary) })?;
            }
        }
    }
    Ok(())
}

fn save(path: &Path, content: &str) -> Result<()> {
    let old = std::fs::read_to_string(path).unwrap_or_default();
    println!("{} {} {}", FILLED.text().dark_cyan(), "Write".bold(), path.display());
    for (sign, color, one, other) in
        [("  - ", Color::DarkRed, &*old, content), ("  + ", Color::DarkGreen, content, &*old)]
    {
        for line in one.lines().filter(|line| !other.lines().any(|theirs| theirs == *line)) {
            print_wrapped(sign.with(color), line, color);
        }
    }
    println!();
    Ok(std::fs::write(path, content)?)
}

fn say(words: &str, color: Color) {
    print_wrapped(format!("{FILLED} ").as_str().with(color), words, Color::Reset);
    println!();
}

/// Breaks `words` at spaces, and keeps every row to the right of `mark`.
fn print_wrapped(mark: StyledContent<&str>, words: &str, color: Color) {
    let indent = mark.content().width();
    let mut margin = mark.to_string();
    for row in columns::wrap(words, width().saturating_sub(indent)) {
        println!("{margin}{}", row.with(color));
        margin = " ".repeat(indent);
    }
}

fn width() -> usize {
    terminal::size().map_or(80, |(columns, _)| columns.max(1).into())
}

/// Tells the terminal what it is doing, as real agents do.
fn status(state: &str, message: &str) -> io::Result<()> {
    let message = base64::engine::general_purpose::STANDARD.encode(message);
    print!("\x1b]7501;state={state}:app=scripted:msg={message}\x1b\\");
    io::stdout().flush()
}

fn read_line() -> io::Result<Option<String>> {
    const PROMPT: &str = "> ";
    print!("{}", PROMPT.bold());
    io::stdout().flush()?;
    let Some(line) = io::stdin().lines().next().transpose()? else { return Ok(None) };
    // The terminal's echo of a long message, such as a gate's, breaks words.
    if let rows @ 2.. = (PROMPT.len() + line.width()).div_ceil(width()) {
        print!("{}{}", MoveToPreviousLine(rows as u16), Clear(ClearType::FromCursorDown));
        print_wrapped(PROMPT.bold(), &line, Color::Reset);
    }
    Ok(Some(line))
}
