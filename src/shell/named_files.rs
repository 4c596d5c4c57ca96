//! Guesses which files a shell command uses.

use std::path::{Path, PathBuf};

/// Each word of a shell command as a path, also from each folder that it changes to.
pub fn files_named_by(command: &str) -> Vec<PathBuf> {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()<>=\"'`".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let quoted = shlex::split(command).unwrap_or_default();
    let folders = words.windows(2).filter(|pair| ["cd", "-C"].contains(&pair[0])).map(|it| it[1]);
    let mut files = Vec::new();
    for folder in folders.chain([""]) {
        for word in words.iter().copied().chain(quoted.iter().map(String::as_str)) {
            let names = match word {
                "make" => &["Makefile", "makefile", "GNUmakefile"][..],
                "just" => &["justfile", "Justfile", ".justfile"],
                "rake" => &["Rakefile"],
                _ => &[word],
            };
            let path = |name| Path::new(folder).join(name).iter().filter(|it| *it != ".").collect();
            files.extend(names.iter().map(path));
        }
    }
    files
}
