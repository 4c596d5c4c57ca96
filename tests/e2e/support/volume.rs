//! A filesystem of a chosen kind, in a loop-mounted image. Needs Linux and root.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The image is sparse, so only what is written takes room.
const SIZE: u64 = 64 << 30;

/// Unmounted when dropped.
pub struct Volume {
    pub path: PathBuf,
    _folder: Option<tempfile::TempDir>,
}

impl Volume {
    /// `kind` is `xfs` or `btrfs`.
    pub fn mount(kind: &str) -> Result<Self, String> {
        let folder = tempfile::Builder::new().prefix("sp").tempdir().unwrap();
        let (image, path) = (folder.path().join("image"), folder.path().join("m"));
        File::create(&image).unwrap().set_len(SIZE).unwrap();
        fs::create_dir(&path).unwrap();
        let options: &[&str] = if kind == "xfs" { &["-m", "reflink=1"] } else { &[] };
        run(Command::new(format!("mkfs.{kind}")).arg("-q").args(options).arg(&image))?;
        run(Command::new("mount").args(["-o", "loop"]).arg(&image).arg(&path))?;
        // The loop device keeps the image open, and frees its space on unmounting.
        let volume = Self { path, _folder: Some(folder) };
        fs::remove_file(image).unwrap();
        Ok(volume)
    }

    /// One that is quick to fill, in memory.
    pub fn small() -> Self {
        let folder = tempfile::Builder::new().prefix("sp").tempdir().unwrap();
        let path = folder.path().to_owned();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&path))
            .unwrap();
        Self { path, _folder: Some(folder) }
    }

    /// One at `path` that ignores case and Unicode normalisation. Its server ends when it is unmounted.
    pub fn folding(path: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("sp").tempdir().unwrap();
        fs::create_dir_all(path).unwrap();
        let server = ["-c", include_str!("folding_disk.py")];
        run(Command::new("/usr/bin/python3").args(server).args([folder.path(), path])).unwrap();
        Self { path: path.into(), _folder: Some(folder) }
    }

    /// The files in `path` as they are, read-only.
    pub fn read_only_over(path: &Path) -> Self {
        run(Command::new("mount").args(["-o", "bind,ro"]).args([path, path])).unwrap();
        Self { path: path.into(), _folder: None }
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // Lazily, so that it works while a process is still on its way out.
        if let Err(error) = run(Command::new("umount").arg("--lazy").arg(&self.path)) {
            eprintln!("{error}");
        }
    }
}

/// The bytes in use on the filesystem of `path`, once everything is written out.
pub fn used_bytes(path: &Path) -> u64 {
    rustix::fs::sync();
    let disk = rustix::fs::statvfs(path).unwrap();
    (disk.f_blocks - disk.f_bfree) * disk.f_frsize
}

fn run(command: &mut Command) -> Result<(), String> {
    match command.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!("{command:?}: {error}")),
    }
}
