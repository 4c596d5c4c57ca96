//! A pane's folder: the lines that scrolled away, in two files that take turns, and the last
//! screen. The files' names carry the version of their format.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::line;
use crate::files;
use crate::protocol::pane::Frame;
use crate::protocol::wire;

const NEWER: &str = "lines.v1";
const OLDER: &str = "older-lines.v1";
const SCREEN: &str = "screen.v1";
/// History holds between one and two times this much.
pub const FILE_LIMIT: u64 = 4 << 20;
const BUFFER_LIMIT: usize = 32 << 10;
/// How much of the newest history a screen that grows can take back.
const RECALL_LIMIT: u64 = 256 << 10;

/// Every stored line, oldest first, as [`line`] writes them.
pub fn read_lines(dir: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    for path in [OLDER, NEWER].map(|name| dir.join(name)) {
        let content = files::unless_missing(fs::read(&path));
        let content = content.with_context(|| format!("cannot read {}", path.display()))?;
        bytes.append(&mut content.unwrap_or_default());
    }
    // The host may be in the middle of a line.
    bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last screen that was saved, if there is a whole one.
pub fn read_screen(dir: &Path) -> Option<Frame> {
    wire::receive(&mut File::open(dir.join(SCREEN)).ok()?).ok()?
}

/// Writes the folder. A full disk costs history, but never disturbs the program.
pub(super) struct History {
    dir: PathBuf,
    file: File,
    length: u64,
    buffer: String,
    /// How many lines this run has added.
    pub added: u64,
    /// How many of the newest lines may return to the screen when it grows.
    leading: usize,
    saving: Option<JoinHandle<()>>,
}

impl History {
    /// Goes on after an earlier run, whose last screen becomes history.
    pub fn open(dir: &Path) -> Result<Self> {
        let file = open_newer(dir).with_context(|| format!("cannot write in {}", dir.display()))?;
        let length = file.metadata()?.len();
        let mut last = [b'\n'];
        file.read_at(&mut last, length.saturating_sub(1))?;
        let buffer = if last == [b'\n'] { "" } else { "\n" }.to_owned();
        Ok(Self { dir: dir.to_owned(), file, length, buffer, added: 0, leading: 0, saving: None })
    }

    /// Moves the screen that an earlier run left into the lines.
    pub fn append_saved_screen(&mut self) {
        let rows = read_screen(&self.dir).unwrap_or_default().rows;
        let used = rows.iter().rposition(|(_, row)| !row.is_empty()).map_or(0, |last| last + 1);
        self.buffer.extend(rows[..used].iter().flat_map(|(_, row)| [row, "\n"]));
        self.flush();
        let _ = fs::remove_file(self.dir.join(SCREEN));
    }

    pub fn add(&mut self, cells: &[alacritty_terminal::term::cell::Cell]) {
        line::encode(cells, &mut self.buffer);
        self.buffer.push('\n');
        self.added += 1;
        self.leading += 1;
        if self.buffer.len() >= BUFFER_LIMIT {
            self.flush();
        }
    }

    /// Keeps the lines so far from returning to the screen, as after the screen was cleared.
    pub fn seal(&mut self) {
        self.leading = 0;
    }

    /// Removes up to `most` lines for the screen, the newest first, while `read` accepts them.
    pub fn recall<T>(&mut self, most: usize, read: impl Fn(&str) -> Option<T>) -> Vec<T> {
        self.flush();
        let start = self.length.saturating_sub(RECALL_LIMIT);
        let mut tail = vec![0; (self.length - start) as usize];
        if self.file.read_exact_at(&mut tail, start).is_err() {
            return Vec::new();
        }
        let mut lines = tail.split_inclusive(|byte| *byte == b'\n');
        if start > 0 {
            lines.next();
        }
        let read = |line: &[u8]| read(str::from_utf8(line).ok()?.trim_end_matches('\n'));
        let newest = lines.rev().take(most.min(self.leading));
        let (rows, lengths): (Vec<T>, Vec<u64>) =
            newest.map_while(|line| Some((read(line)?, line.len() as u64))).unzip();
        let length = self.length - lengths.iter().sum::<u64>();
        if self.file.set_len(length).is_err() {
            return Vec::new();
        }
        (self.length, self.leading) = (length, self.leading - rows.len());
        rows
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() && self.append().is_err() {
            let _ = self.file.set_len(self.length);
            self.seal();
        }
        self.buffer.clear();
    }

    fn append(&mut self) -> io::Result<()> {
        if self.length >= FILE_LIMIT {
            files::unless_missing(fs::remove_file(self.dir.join(OLDER)))?;
            files::unless_missing(fs::rename(self.dir.join(NEWER), self.dir.join(OLDER)))?;
            self.file = open_newer(&self.dir)?;
            self.length = 0;
        }
        self.file.write_all(self.buffer.as_bytes())?;
        self.length += self.buffer.len() as u64;
        Ok(())
    }

    /// Saves on a thread, since waiting for the disk would hold up the user's keys.
    /// False if the disk is still busy with the screen before.
    pub fn start_saving(&mut self, screen: Frame) -> bool {
        if self.saving.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return false;
        }
        self.flush();
        let dir = self.dir.clone();
        self.saving = std::thread::Builder::new().spawn(move || write_screen(&dir, &screen)).ok();
        self.saving.is_some()
    }

    pub fn save(&mut self, screen: &Frame) {
        if let Some(thread) = self.saving.take() {
            let _ = thread.join();
        }
        self.flush();
        write_screen(&self.dir, screen);
    }
}

fn open_newer(dir: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(dir.join(NEWER))
}

fn write_screen(dir: &Path, screen: &Frame) {
    // A folder that was removed with its session stays removed.
    if let (true, Ok(bytes)) = (dir.is_dir(), wire::encode(screen)) {
        let _ = files::write_durable(&dir.join(SCREEN), bytes);
    }
}
