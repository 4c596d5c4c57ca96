//! A folder where an agent's hooks and reports wait for the daemon. It needs no socket, so it
//! works inside a sandbox and while the daemon is down.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::files;
use crate::process::vars;
use crate::session::event::InboxMessage;

const LARGEST_MESSAGE: u64 = 256 << 10;
/// Texts are cut to this many characters, so that a message always fits.
const LONGEST_TEXT: usize = 16_000;
/// How long a report waits for space on a full disk: less than the two minutes after which agents
/// give up on a command.
const DISK_FULL_TIMEOUT: Duration = Duration::from_secs(90);

/// Leaves a message for the session that this process runs in.
pub fn post(said: &InboxMessage) -> Result<()> {
    let inbox = std::env::var_os(vars::INBOX)
        .context("this command is for an agent in a spinney session")?;
    let name = format!("{:020}-{}.json", crate::process::monotonic_nanos(), std::process::id());
    files::write_atomic(&Path::new(&inbox).join(name), serde_json::to_vec(said)?)
}

/// [`post`] for the end of a turn, which waits a while for room on a full disk.
pub fn post_with_retries(said: &InboxMessage) -> Result<()> {
    let started = Instant::now();
    let is_full = |error: &anyhow::Error| {
        let kind = error.downcast_ref().map(std::io::Error::kind);
        matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    };
    loop {
        match post(said) {
            Err(error) if is_full(&error) && started.elapsed() < DISK_FULL_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(500));
            }
            posted => return posted,
        }
    }
}

/// `text` as it may go into a message; `None` if it is blank.
pub fn truncated(text: &str) -> Option<String> {
    Some(text.trim().chars().take(LONGEST_TEXT).collect::<String>()).filter(|text| !text.is_empty())
}

/// The messages that were written before `moment`, oldest first. The reader removes each when it
/// has stored what it says.
pub fn messages(inbox: &Path, moment: u64) -> Vec<PathBuf> {
    let paths = inbox.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut messages: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|e| e == "json")).collect();
    messages.retain(|message| *message < inbox.join(format!("{moment:020}")));
    messages.sort();
    messages
}

pub fn read(message: &Path) -> Result<InboxMessage> {
    Ok(serde_json::from_str(&files::read_text(message, LARGEST_MESSAGE)?.unwrap_or_default())?)
}
