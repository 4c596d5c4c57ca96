//! Waits for a screen to match its snapshot. Parts of a screen load in the background, so the
//! first frame that shows a key's effect may not be the last.

use std::time::{Duration, Instant};

use crate::support::terminal::Terminal;

/// Only a snapshot that is new or has changed waits this long.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Like `insta::assert_snapshot!`, but evaluates `$text` again until it matches.
macro_rules! await_snapshot {
    ($name:expr, $text:expr) => {{
        let name = $name.to_string();
        let shown = super::expected::read_until_match(module_path!(), &name, || $text);
        insta::assert_snapshot!(name, shown)
    }};
}
pub(super) use await_snapshot;

/// After the time-out, returns the last text that was read, for insta to show the difference.
pub fn read_until_match(module: &str, name: &str, read: impl Fn() -> String) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/tui/snapshots");
    let file = format!("{folder}/{}__{name}.snap", module.replace("::", "__"));
    let stored = std::fs::read_to_string(file).unwrap_or_default();
    let expected = stored.split_once("\n---\n").map(|(_header, text)| text.trim_end());
    let (started, mut shown) = (Instant::now(), String::new());
    crate::support::eventually("the screen matches its snapshot", || {
        shown = read();
        Some(shown.trim_end()) == expected || started.elapsed() > TIMEOUT
    });
    shown
}

/// The screen without spaces at the ends of its lines.
pub fn trimmed(ui: &Terminal) -> String {
    ui.screen().lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
