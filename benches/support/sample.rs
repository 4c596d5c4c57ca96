//! Generates a JavaScript project, the same on every run.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;

use super::{Sandbox, write};

/// A package's files by folder. Most folders of a real `node_modules` are this small.
const PACKAGE: [(&str, usize); 8] = [
    ("", 5),
    ("dist", 8),
    ("dist/cjs", 14),
    ("dist/esm", 14),
    ("dist/esm/internal", 3),
    ("dist/types", 16),
    ("lib", 4),
    ("lib/util", 1),
];
const FILES_PER_PACKAGE: usize = 65;

impl Sandbox {
    /// Makes the repository, with `files` tracked files in one commit on `main`.
    pub fn commit_sources(&self, files: usize) {
        let fixed = [
            (".gitignore", "node_modules/\n"),
            ("package.json", "{}\n"),
            ("package-lock.json", "{}\n"),
        ];
        fixed.iter().for_each(|(name, content)| write(&self.repo.join(name), content));
        (fixed.len()..files).into_par_iter().for_each(|n| {
            let path = self.repo.join(format!("src/area{}/part{}/file{n}.js", n / 200, n / 10));
            write(&path, code(n, 500 + n * 7919 % 7000));
            // Git reads a file again and again while it is as new as the index.
            let earlier = SystemTime::now() - Duration::from_secs(60);
            File::open(path).unwrap().set_modified(earlier).unwrap();
        });
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", "First commit"]);
        self.git(&["repack", "-adq", "--window=0"]);
    }

    /// Makes a `node_modules` of `files` files, 8 kB each on average and most far smaller.
    pub fn install_packages(&self, files: usize) {
        let modules = self.repo.join("node_modules");
        fs::create_dir_all(modules.join(".bin")).unwrap();
        (0..files / FILES_PER_PACKAGE).into_par_iter().for_each(|package| {
            let name = match package % 5 {
                0 => format!("@scope{}/package{package}", package % 35),
                _ => format!("package{package}"),
            };
            let folders = PACKAGE.iter().flat_map(|(dir, count)| std::iter::repeat_n(dir, *count));
            for (place, folder) in folders.enumerate() {
                let n = package * FILES_PER_PACKAGE + place;
                let path = modules.join(&name).join(folder).join(format!("file{place}.js"));
                write(&path, code(n, dependency_size(n)));
            }
            if package % 20 == 1 {
                symlink(format!("../{name}/file0.js"), modules.join(".bin").join(&name)).unwrap();
            }
        });
    }
}

fn dependency_size(n: usize) -> usize {
    match n * 7919 % 1000 {
        0..450 => 400,
        450..750 => 1_800,
        750..930 => 7_000,
        930..990 => 35_000,
        990..999 => 200_000,
        _ => 2_140_000,
    }
}

fn code(seed: usize, size: usize) -> Vec<u8> {
    let line = |n: usize| format!("export const value{n} = compute({seed}, {});\n", n * seed % 977);
    let mut text = (0..size.min(8000) / 30).map(line).collect::<String>().into_bytes();
    text = text.repeat(size.div_ceil(text.len()));
    text.truncate(size);
    text
}

/// Stands for a package manager. The store runs it once, outside any timing.
pub const SETUP: &str =
    r#"setup = 'test ! -d "$SPINNEY_MAIN/node_modules" || cp -R "$SPINNEY_MAIN/node_modules" .'"#;

/// The folders of one kind, such as `pool`, that spinney keeps under `root`.
pub fn kept(root: &Path, kind: &str) -> Vec<PathBuf> {
    let inside = |dir: &Path| dir.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let parents = inside(root).map(|dir| dir.join("node_modules").join(kind));
    parents.flat_map(|dir| inside(&dir)).filter(|it| it.is_dir()).collect()
}

/// Waits until `count` or more folders of that kind are ready, and nothing is left to do for them.
pub fn wait_until_ready(root: &Path, kind: &str, count: usize) {
    super::wait_until("the folders are ready", || {
        let folders = kept(root, kind);
        folders.len() >= count
            && folders.iter().all(|it| it.join("ready").exists())
            && kept(root, "store").iter().all(|it| it.join("synced").exists())
            && kept(root, "trash").is_empty()
    });
}
