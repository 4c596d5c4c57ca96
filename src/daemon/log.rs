//! The daemon's log: stderr, which for a detached daemon is two files that take turns.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::process::vars;

const LARGEST: i64 = 4 << 20;

pub fn start(file: Option<PathBuf>) -> io::Result<()> {
    file.as_deref().map(send_stderr_to).transpose()?;
    let writer = move || {
        if let Some(file) = &file
            && rustix::fs::fstat(io::stderr()).is_ok_and(|log| log.st_size > LARGEST)
        {
            let _ = std::fs::rename(file, file.with_extension("log.old"));
            let _ = send_stderr_to(file);
        }
        io::stderr()
    };
    let level = std::env::var(vars::LOG).ok().and_then(|level| level.parse().ok());
    let log = tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::INFO));
    // On a full disk, its complaint about the log would go to the log, and panic.
    log.log_internal_errors(false).with_writer(writer).init();
    Ok(())
}

fn send_stderr_to(file: &Path) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().create(true).append(true).open(file)?)?)
}
