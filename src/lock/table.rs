//! The folder of requests, one for all repositories. A file in it counts while it is locked.
//!
//! A file gains a line of JSON for each change, so its last whole line can be read at any time.

use std::ffi::CString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};

use super::record::Record;
use super::times;
use crate::files::{self, unless_missing};
use crate::project::Project;

/// The extension of the named pipe through which a waiter can be woken.
const WAKE_PIPE: &str = "bell";

#[derive(Clone)]
pub struct Table {
    pub dir: PathBuf,
}

/// Creates `dir`, and keeps out other callers until the file returned is closed.
pub fn lock_dir(dir: &Path) -> Result<File> {
    files::create_private_dir(dir)?;
    let lock = || File::open(dir).and_then(|file| file.lock().map(|()| file));
    lock().with_context(|| format!("cannot lock {}", dir.display()))
}

impl Table {
    pub fn of(project: &Project) -> Self {
        Self { dir: project.home.join("locks") }
    }

    /// The live requests in the order of the queue. It changes nothing and waits for nobody.
    pub fn read(&self) -> Result<Vec<Record>> {
        self.scan(|_| ())
    }

    /// Like [`Self::read`], and nobody else adds or changes a request until the file is closed.
    pub fn edit(&self) -> Result<(File, Vec<Record>)> {
        let guard = lock_dir(&self.dir)?;
        Ok((guard, self.scan(|ended| self.delete(ended))?))
    }

    fn scan(&self, on_ended: impl Fn(&Path)) -> Result<Vec<Record>> {
        let scan = || -> io::Result<Vec<Record>> {
            let mut records = Vec::new();
            for entry in unless_missing(fs::read_dir(&self.dir))?.into_iter().flatten() {
                let entry = entry?;
                if !entry.file_type()?.is_file() {
                    continue;
                }
                let path = entry.path();
                let Some(file) = unless_missing(File::open(&path))? else { continue };
                match file.try_lock_shared() {
                    Ok(()) => on_ended(&path),
                    Err(TryLockError::WouldBlock) => records.extend(last_record(file)?),
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
            records.sort_by_key(|record| record.number);
            Ok(records)
        };
        scan().with_context(|| format!("cannot read the locks in {}", self.dir.display()))
    }

    /// Adds a request, which counts until every copy of the descriptor returned is closed.
    pub fn add(&self, record: &Record) -> Result<File> {
        let file = File::create_new(self.dir.join(&record.id))
            .and_then(|file| file.lock().map(|()| file))
            .with_context(|| self.cannot_write())?;
        self.update(record)?;
        Ok(file)
    }

    pub fn update(&self, record: &Record) -> Result<()> {
        let mut record = record.clone();
        record.claims.iter_mut().for_each(|claim| claim.env.clear());
        let line = serde_json::to_string(&record)? + "\n";
        // The file is opened again for each write, because macOS tells watchers of a write only
        // when the file is closed.
        let file = File::options().append(true).open(self.dir.join(&record.id));
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| self.cannot_write())
    }

    /// Takes out a request that has ended, and notes how long it held its resources.
    pub fn remove(&self, id: &str) {
        if let Some(record) = self.record(id).filter(|record| record.wanted().next().is_none()) {
            let held = jiff::Timestamp::now().duration_since(record.user.since);
            let outer: Vec<_> = record.within.iter().filter_map(|id| self.record(id)).collect();
            for resource in record.claims.iter().map(|claim| &claim.resource) {
                if outer.iter().all(|outer| outer.slot_of(resource).is_none()) {
                    let _ = times::note(self, resource, held.as_millis().try_into().unwrap_or(0));
                }
            }
        }
        self.delete(&self.dir.join(id));
    }

    fn record(&self, id: &str) -> Option<Record> {
        File::open(self.dir.join(id)).and_then(last_record).ok()?
    }

    /// Deletes a request's files. Errors are ignored, since a file that nobody has locked does not
    /// count.
    fn delete(&self, request: &Path) {
        let _ = fs::remove_file(request.with_extension(WAKE_PIPE));
        let _ = fs::remove_file(request);
    }

    /// Sends on `wake` after each [`Self::wake`], and once now in case one was missed.
    pub fn on_wake(&self, id: &str, wake: Sender<io::Result<()>>) -> Result<()> {
        let path = self.dir.join(id).with_extension(WAKE_PIPE);
        let name = CString::new(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: `name` is a C string that outlives the call.
        if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error()).with_context(|| self.cannot_write());
        }
        // Opening the pipe for writing too means that it opens at once and never reaches its end.
        let mut pipe = File::options().read(true).write(true).open(path)?;
        let listen =
            move || while wake.send(Ok(())).is_ok() && pipe.read_exact(&mut [0]).is_ok() {};
        std::thread::Builder::new().spawn(listen).context("cannot start a thread")?;
        Ok(())
    }

    /// Wakes a waiter to read the queue again. One that does not listen yet will read it anyway.
    pub fn wake(&self, id: &str) {
        let path = self.dir.join(id).with_extension(WAKE_PIPE);
        let pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path);
        let _ = pipe.and_then(|mut pipe| pipe.write_all(&[0]));
    }

    /// Calls `then` when the request has ended, from a thread that sleeps in the kernel until then.
    pub fn when_ended(
        &self,
        id: &str,
        then: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> Result<()> {
        let path = self.dir.join(id);
        let wait = move || {
            let Some(file) = unless_missing(File::open(path))? else { return Ok(()) };
            loop {
                match file.lock_shared() {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return result,
                }
            }
        };
        std::thread::Builder::new().spawn(move || then(wait())).context("cannot start a thread")?;
        Ok(())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}, where locks are kept", self.dir.display())
    }
}

fn last_record(file: File) -> io::Result<Option<Record>> {
    let mut bytes = Vec::with_capacity(2048);
    // Through `take`, reading does not first ask for the file's size and position.
    file.take(u64::MAX).read_to_end(&mut bytes)?;
    // What follows the last line break is empty, or still being written.
    let line = bytes.rsplit(|&byte| byte == b'\n').nth(1);
    Ok(line.map(serde_json::from_slice).transpose()?)
}
