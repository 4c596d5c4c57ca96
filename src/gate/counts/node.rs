//! Finds what node:test counts as passed although no test ran: a file in which none did, and a
//! test whose subtests were all skipped.

use std::sync::LazyLock;

use regex::Regex;

/// The results that the spec or TAP reporter listed before its summary.
#[derive(Default)]
pub struct Results {
    /// Of the last result. A parent's comes after those of its subtests.
    indent: Option<usize>,
    files: u64,
    has_passed_test: bool,
}

impl Results {
    pub fn read(&mut self, line: &str) {
        static PASSED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:✔ (.*) \([0-9.]+ms\)|ok [0-9]+ - ((?:[^#\\]|\\.)*))$")
                .expect("the pattern is valid")
        });
        let result = line.trim_start();
        let indent = line.len() - result.len();
        let is_parent = self.indent.replace(indent).is_some_and(|last| last > indent);
        match PASSED.captures(result).filter(|_| !is_parent).map(|found| found.extract()) {
            Some((_, [name])) if indent == 0 && is_file(name) => self.files += 1,
            Some(_) => self.has_passed_test = true,
            None => {}
        }
    }

    /// How many tests passed, of those that the summary claims.
    pub fn passed(self, claimed: u64) -> u64 {
        match self.indent {
            Some(_) if !self.has_passed_test => 0,
            _ => claimed.saturating_sub(self.files),
        }
    }
}

/// Node 20 gives a file's whole path; later versions give it from where they run.
pub fn is_file(name: &str) -> bool {
    let Some((stem, extension)) = name.rsplit_once('.') else { return false };
    let is_path = name.starts_with('/')
        || !name.contains(' ')
        || name.starts_with("test/")
        || [".test", "-test", "_test", ".spec"].iter().any(|end| stem.ends_with(end));
    is_path && ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"].contains(&extension)
}
