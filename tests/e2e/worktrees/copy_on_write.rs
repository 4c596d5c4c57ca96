//! Clones on a filesystem that can share blocks.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use crate::support::sessions::ONE_SHOT;
use crate::support::volume::{Volume, used_bytes};
use crate::support::{Repo, assert_contains, stdout_of};

const BUNDLE: &str = "node_modules/large/bundle.js";
const SIZE: usize = 64 << 20;

/// Where the file's blocks are on the disk.
fn extents(file: &Path) -> Vec<String> {
    let map = stdout_of(Command::new("xfs_bmap").arg(file));
    map.lines().skip(1).map(String::from).collect()
}

#[test]
#[ignore = "needs root, loop devices and xfsprogs"]
fn a_clone_shares_blocks_until_it_is_written_to() {
    let volume = Volume::mount("xfs").unwrap();
    let repo = Repo::init_in(&volume.path, &[]);
    repo.write(".gitignore", "node_modules/\n");
    repo.write("package.json", "{}\n");
    repo.commit("First commit");
    repo.configure(ONE_SHOT);
    let content = "x".repeat(SIZE);
    repo.write(BUNDLE, &content);
    // The daemon puts a copy of itself on this disk.
    repo.ok(&["list"]);
    let before = used_bytes(&repo.root);

    repo.start("shared", "true");

    let (source, clone) = (repo.main.join(BUNDLE), repo.worktree("shared").join(BUNDLE));
    let grown = used_bytes(&repo.root).saturating_sub(before);
    assert!(grown < SIZE as u64 / 2, "the worktree took {grown} bytes");
    let blocks = extents(&source);
    assert_contains(&blocks[0], "[0..");
    assert_eq!(extents(&clone), blocks);
    assert_contains(&repo.show("shared").to_string(), "Cloned node_modules copy-on-write");

    let file = File::options().write(true).open(&clone).unwrap();
    file.write_all_at(b"edited", 0).unwrap();
    file.sync_all().unwrap();

    assert!(fs::read_to_string(&clone).unwrap() == format!("edited{}", &content[6..]));
    assert!(repo.read(BUNDLE) == content, "the write reached the main checkout");
    assert_ne!(extents(&clone), blocks);
}
