//! How long each resource's holders have taken: a file of milliseconds, the newest last.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::record::Resource;
use super::table::Table;
use crate::{files, text};

const MAX_SAMPLES: usize = 20;
const MIN_SAMPLES: usize = 3;
/// The size in bytes past which a file is cut back to its newest entries.
const LONGEST_FILE: u64 = 2048;

fn path(table: &Table, resource: &Resource) -> PathBuf {
    let key = text::fingerprint(format!("{}/{}", resource.scope, resource.name));
    table.dir.join("times").join(key)
}

pub fn note(table: &Table, resource: &Resource, ms: u64) -> Result<()> {
    match File::options().append(true).open(path(table, resource)) {
        Ok(mut file) if file.metadata()?.len() < LONGEST_FILE => {
            Ok(file.write_all(format!("{ms}\n").as_bytes())?)
        }
        _ => {
            let times = recent(table, resource).into_iter().rev().chain([ms]);
            let lines: String = times.map(|ms| format!("{ms}\n")).collect();
            files::write_atomic(&path(table, resource), lines)
        }
    }
}

/// The time that three in four recent holders kept within. The median would let a few quick
/// commands make every run of a test suite look long.
pub fn usual_ms(table: &Table, resource: &Resource) -> Option<u64> {
    let mut times = recent(table, resource);
    times.sort_unstable();
    (times.len() >= MIN_SAMPLES).then(|| times[(times.len() * 3).div_ceil(4) - 1])
}

/// The newest first.
fn recent(table: &Table, resource: &Resource) -> Vec<u64> {
    let lines = fs::read_to_string(path(table, resource)).unwrap_or_default();
    lines.lines().rev().filter_map(|line| line.parse().ok()).take(MAX_SAMPLES).collect()
}
