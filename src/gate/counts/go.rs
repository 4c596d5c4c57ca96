//! Makes `go test` name its tests, and counts them. A package's `ok` line proves nothing.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{FAILED, PASSED, SKIPPED, sum};
use crate::files;
use crate::process::Env;
use crate::session::view::TestCounts;

const LONGEST_SETTINGS: u64 = 1 << 20;

/// Adds a flag to the user's Go flags that makes `go test` name each test. The returned file must
/// be kept while the command runs.
pub fn ask_for_names(env: &mut Env, dir: &Path) -> Result<Option<NamedTempFile>> {
    if let Some(own) = env.get("GOFLAGS").filter(|flags| !flags.is_empty()) {
        // Makefiles pass this variable to `go build`, which would refuse `-test.v`.
        let flags = ["-v".as_ref(), own].join(std::ffi::OsStr::new(" "));
        env.set("GOFLAGS", flags);
        return Ok(None);
    }
    // A copy of Go's settings file is used, since setting `GOFLAGS` would hide what `go env -w`
    // stored, and a Makefile's `GOFLAGS ?=`. An unreadable file is ignored, as Go ignores it.
    let stored =
        settings_file(env).and_then(|file| files::read_text(&file, LONGEST_SETTINGS).ok()?);
    let stored = stored.unwrap_or_default();
    let own = stored.lines().rev().find_map(|line| line.strip_prefix("GOFLAGS="));
    files::create_private_dir(dir)?;
    let mut settings = NamedTempFile::new_in(dir)?;
    // The last line wins. Unlike `-v`, this flag leaves `go build`, `vet` and `run` quiet.
    writeln!(settings, "{stored}\nGOFLAGS=-test.v {}", own.unwrap_or_default())?;
    env.set("GOENV", settings.path());
    Ok(Some(settings))
}

fn settings_file(env: &Env) -> Option<PathBuf> {
    let path = |name| env.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(file) = path("GOENV") {
        return (file != Path::new("off")).then_some(file);
    }
    let folder = if cfg!(target_os = "macos") {
        path("HOME")?.join("Library/Application Support")
    } else {
        path("XDG_CONFIG_HOME").or_else(|| Some(path("HOME")?.join(".config")))?
    };
    Some(folder.join("go/env"))
}

/// The package, after any label, and the text of a line of `go test -json`.
pub fn json_output(line: &str) -> Option<(String, String)> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Event {
        package: String,
        output: String,
    }
    let (label, json) = line.split_at(line.find(r#"{"Time":"#)?);
    let event: Event = serde_json::from_str(json).ok()?;
    Some((format!("{label}{}", event.package), event.output))
}

/// The names and outcomes of one package's tests.
#[derive(Default)]
pub struct Package(Vec<(String, TestCounts)>);

impl Package {
    /// Reads `--- PASS: TestName (0.00s)`, or a benchmark's result.
    pub fn read(&mut self, line: &str) {
        let (name, outcome) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["---", "PASS:", name, ..] => (name, PASSED),
            ["---", "SKIP:", name, ..] => (name, SKIPPED),
            ["---", _, name, ..] => (name, FAILED),
            _ => ("", PASSED),
        };
        self.0.push((name.into(), outcome));
    }

    /// Takes the counts. Subtests count in place of their parent, which passes even if it skips
    /// them all.
    pub fn take(&mut self) -> Option<TestCounts> {
        let tests = std::mem::take(&mut self.0);
        let names: BTreeSet<_> = tests.iter().map(|(name, _)| name.clone()).collect();
        // Subtests sort between `NAME/` and `NAME0`, since `0` is the character after `/`.
        let is_parent =
            |name: &str| names.range(format!("{name}/")..format!("{name}0")).next().is_some();
        let leaves = tests.iter().filter(|(name, _)| !is_parent(name));
        let counts = leaves.map(|(_, outcome)| *outcome).reduce(sum)?;
        let any_failed = tests.iter().any(|(_, outcome)| *outcome == FAILED);
        Some(TestCounts { failed: counts.failed.max(any_failed.into()), ..counts })
    }
}
