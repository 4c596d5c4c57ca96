//! Git's `-z` output and input, whose paths need not be UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The records of a git command's `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Those records as paths, without the slash that git puts after a folder.
pub(crate) fn paths_in(output: &[u8]) -> impl Iterator<Item = &Path> {
    records(output).map(|name| as_path(name.strip_suffix(b"/").unwrap_or(name)))
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Input for a git command's `-z --stdin`.
pub(crate) fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}
