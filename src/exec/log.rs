//! A log that is written as output comes, and whose middle is cut out when it grows too long.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;

const LONGEST: u64 = 8 << 20;
const HEAD: u64 = 1 << 20;
const TAIL: u64 = 2 << 20;

pub struct Log {
    path: PathBuf,
    file: File,
    length: u64,
    /// All bytes ever written, kept or not.
    total: u64,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        files::create_private_dir(path.parent().context("a log needs a folder")?)?;
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.to_owned(), file, length: 0, total: 0 })
    }

    /// Reads `output` to its end even if the disk fills, so that the command is never held up.
    pub fn fill_from(mut self, mut output: impl Read) -> Result<()> {
        let copied = io::copy(&mut output, &mut self);
        io::copy(&mut output, &mut io::sink())?;
        copied.map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn cut_middle(&mut self) -> io::Result<()> {
        let mut tail = vec![0; TAIL as usize];
        self.file.read_exact_at(&mut tail, self.length - TAIL)?;
        let cut = self.total - HEAD - TAIL;
        let mut rest = format!("\n[spinney: {cut} bytes of output were cut here]\n").into_bytes();
        rest.append(&mut tail);
        self.file.write_all_at(&rest, HEAD)?;
        self.length = HEAD + rest.len() as u64;
        self.file.set_len(self.length)
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.length + bytes.len() as u64 > LONGEST {
            self.cut_middle()?;
        }
        let written = self.file.write_at(bytes, self.length)?;
        self.length += written as u64;
        self.total += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
