//! The readable copy of each conversation in a session's folder, which outlasts the agent's own file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::project::SessionDir;
use crate::{files, text};

/// Brings the copy up to date.
pub fn update(dir: &SessionDir, conversation: &str, transcript: &Path) -> Result<()> {
    let (copy, text) = (path(dir, conversation), super::render(transcript)?);
    // A file that was deleted and begun again holds less than its copy.
    match text.len() as u64 > copy.metadata().map_or(0, |file| file.len()) {
        true => files::write_atomic(&copy, text),
        false => Ok(()),
    }
}

/// The conversation from the agent's file or from the copy, whichever has more of it.
pub fn fullest(dir: &SessionDir, conversation: &str, transcript: &Path) -> Result<String> {
    let copy = files::unless_missing(std::fs::read(path(dir, conversation)))?.unwrap_or_default();
    let copy = String::from_utf8_lossy(&copy);
    match super::render(transcript) {
        Ok(text) if text.len() >= copy.len() => Ok(text),
        Err(error) if copy.is_empty() && transcript.exists() => Err(error),
        _ => Ok(copy.into_owned()),
    }
}

/// The agent chooses the id, so it is not used as a file's name.
fn path(dir: &SessionDir, conversation: &str) -> PathBuf {
    dir.transcripts().join(format!("{}.txt", text::fingerprint(conversation)))
}
