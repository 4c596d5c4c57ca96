//! Tells that this process was started as a shim, and finds the program that it stands for.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::TABLE;
use crate::process::{is_program, vars};

/// A program that is nested in itself this often is taken for a wrapper that calls the shim back.
const DEEPEST: usize = 16;

pub struct Shim {
    pub dir: PathBuf,
    /// The program's name and its arguments.
    pub words: Vec<OsString>,
}

impl Shim {
    /// The shim that this process was started as, if any. It goes by the path that was run, since
    /// the environment may be cleared or another session's.
    pub fn of_this_process() -> Option<Self> {
        // As the interpreter of a script, the shim's path is only in the first argument.
        let first = std::env::args_os().next().map(PathBuf::from).filter(|it| it.is_absolute());
        let link = started_as().into_iter().chain(first).find_map(shim_behind)?;
        let name = link.file_name()?.to_owned();
        let words = std::iter::once(name).chain(std::env::args_os().skip(1)).collect();
        Some(Self { dir: link.parent()?.to_owned(), words })
    }

    /// The program that would run without shims, with no arguments. `None` if there is no such program.
    ///
    /// Version managers have shims too, which may look on `PATH` and find this one again. A variable
    /// counts such returns, and each moves on to the next program of the name.
    pub fn real_program(&self) -> Option<Command> {
        let name = &self.words[0];
        let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let programs = || {
            let all = std::env::split_paths(&path).map(|dir| Path::new(".").join(dir).join(name));
            all.filter(|file| is_program(file) && shim_behind(file.clone()).is_none())
        };
        let variable = format!("{}_{}", vars::VIA, hex::encode_upper(name.as_encoded_bytes()));
        let trail = std::env::var(&variable).unwrap_or_default();
        let trail: Vec<usize> = trail.split(',').filter_map(|part| part.parse().ok()).collect();
        let pid = std::process::id() as usize;
        let (depth, returns) = match trail[..] {
            [last, depth, returns] if last == pid => {
                let ran = programs().nth(depth / DEEPEST + returns);
                (depth + 1, returns + usize::from(ran.is_some_and(|file| is_script(&file))))
            }
            [_, depth, _] => (depth + 1, 0),
            _ => (0, 0),
        };
        let first = depth / DEEPEST;
        let mut command =
            Command::new(programs().nth(first + returns).or_else(|| programs().nth(first))?);
        command.env(variable, format!("{pid},{depth},{returns}"));
        Some(command)
    }
}

/// The shim that `path` is, or is a link to.
fn shim_behind(path: PathBuf) -> Option<PathBuf> {
    let follow = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
    let links = std::iter::successors(Some(path), follow).take(DEEPEST);
    links
        .take_while(|link| !link.ends_with("spinney"))
        .find(|link| link.with_file_name(TABLE).exists())
}

fn is_script(file: &Path) -> bool {
    let mut start = [0; 2];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

/// The path that was given to `exec`, with its links unresolved.
#[cfg(target_os = "linux")]
fn started_as() -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char};
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the kernel gives either null or a C string that lives as long as the process.
    let path = unsafe {
        let path = libc::getauxval(libc::AT_EXECFN) as *const c_char;
        (!path.is_null()).then(|| CStr::from_ptr(path))
    };
    Some(OsStr::from_bytes(path?.to_bytes()).into())
}

#[cfg(not(target_os = "linux"))]
fn started_as() -> Option<PathBuf> {
    std::env::current_exe().ok()
}
