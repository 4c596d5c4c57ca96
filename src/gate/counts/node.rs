//! Finds what node:test counts as passed although no test ran: a file in which none did, and a
//! test whose subtests were all skipped.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::regex;

/// The results that a reporter listed before its summary. A parent's comes after its subtests'.
#[derive(Default)]
pub struct Results {
    /// The number of suites that the summary gives.
    pub suites: u64,
    /// Passed results of files in which no test ran.
    files: u64,
    /// Other passed results without subtests: tests, and empty suites that are not known as such.
    leaves: u64,
    /// Passed results none of whose subtests passed, less those that are known to be suites.
    all_skipped: u64,
    /// The indent of the last result, and which of the two counts it went into.
    last: Option<(usize, Option<Kind>)>,
    /// The indents of the results that are or hold a leaf, and whose parent is yet to come.
    holding: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Kind {
    Leaf,
    AllSkipped,
}

impl Results {
    /// The results of a JUnit report, whose nesting gives these counts directly.
    pub fn of_tree(suites: u64, files: u64, leaves: u64, all_skipped: u64) -> Self {
        Self { suites, files, leaves, all_skipped, ..Self::default() }
    }

    pub fn read(&mut self, line: &str) {
        static PASSED: LazyLock<Regex> =
            LazyLock::new(|| regex(r"^(?:✔ (.*) \([0-9.]+ms\)|ok [0-9]+ - ((?:[^#\\]|\\.)*))$"));
        let result = line.trim_start();
        let indent = line.len() - result.len();
        let is_parent = self.last.is_some_and(|(last, _)| last > indent);
        let outer = self.holding.partition_point(|held| *held <= indent);
        let holds_leaf = self.holding.drain(outer..).next().is_some();
        let kind = match PASSED.captures(result).map(|found| found.extract()) {
            Some(_) if is_parent => (!holds_leaf).then_some(Kind::AllSkipped),
            Some((_, [name])) if indent == 0 && is_file(name) => {
                self.files += 1;
                None
            }
            Some(_) => Some(Kind::Leaf),
            None => None,
        };
        match kind {
            Some(Kind::Leaf) => self.leaves += 1,
            Some(Kind::AllSkipped) => self.all_skipped += 1,
            None => {}
        }
        if holds_leaf || matches!(kind, Some(Kind::Leaf)) {
            self.holding.push(indent);
        }
        self.last = Some((indent, kind));
    }

    pub fn last_was_a_suite(&mut self) {
        match self.last.as_mut().and_then(|(_, kind)| kind.take()) {
            Some(Kind::Leaf) => self.leaves -= 1,
            Some(Kind::AllSkipped) => self.all_skipped -= 1,
            None => {}
        }
    }

    /// How many tests passed, of those that the summary claims. Where the reporter does not tell
    /// suites from tests, none did if empty suites and `all_skipped` can account for everything.
    pub fn passed(self, claimed: u64) -> u64 {
        let claimed = claimed.saturating_sub(self.files);
        let has_no_leaf = self.last.is_some() && self.leaves == 0;
        let may_have_none = self.leaves <= self.suites && claimed <= self.all_skipped;
        if has_no_leaf || may_have_none { 0 } else { claimed }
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
