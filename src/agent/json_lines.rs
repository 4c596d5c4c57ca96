//! Reads the files of JSON Lines in which agents keep their conversations.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

/// A longer line is read in pieces, none of which counts.
const LONGEST_LINE: u64 = 16 << 20;

pub fn open(path: &Path) -> Result<BufReader<File>> {
    let cannot = || format!("cannot read {}", path.display());
    // The agent names the path, and opening a pipe would wait for ever.
    ensure!(path.metadata().with_context(cannot)?.is_file(), "{}: it is not a file", cannot());
    Ok(BufReader::new(File::open(path).with_context(cannot)?))
}

/// Passes over lines that are not a `T`, such as one that the agent is still writing.
pub fn for_each<T: DeserializeOwned>(
    mut from: impl BufRead,
    mut take: impl FnMut(T),
) -> Result<()> {
    let mut line = Vec::new();
    while from.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        serde_json::from_slice(json).into_iter().for_each(&mut take);
        line.clear();
    }
    Ok(())
}
