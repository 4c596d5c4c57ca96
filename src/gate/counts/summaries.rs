//! Adds up the summaries that test runners print.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::mem::take;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};
use serde_json::Value;

use super::{NONE, go, node, sum};
use crate::session::view::TestCounts;
use crate::text::regex;

#[derive(Clone, Copy)]
enum Line {
    /// Names each outcome with its number.
    Outcomes,
    Nothing,
    Cargo,
    /// A doctest that was not run.
    OnlyCompiled,
    NextestStart,
    NextestEnd,
    FailedFiles,
    /// Alone among Jest's reports, it tells `test.failing` from a pass.
    JestJson,
    UnittestRan,
    UnittestEnd,
    /// Opens a summary with one outcome per line.
    Heading,
    Row,
    NodeResult,
    /// In TAP, after the result of a `describe`.
    NodeSuite,
    GoTest,
    GoPassed,
    GoFailed,
    /// Gives a total, of which the tests that are not named passed.
    Total,
    RspecFinished,
    Rspec,
}

/// The first match decides.
const LINES: &[(Line, &str)] = &[
    (Line::Cargo, r"^test result: (ok|FAILED)\. \d+ passed; "),
    (Line::OnlyCompiled, r"^test .*\(line \d+\) - compile \.\.\. ok$"),
    (Line::NextestStart, r"^ *Starting \d+ tests? across \d+ binar"),
    (Line::NextestEnd, r"^ *Summary \[ *[\d.]+s\] +[\d/]+ tests? run: "),
    // pytest
    (Line::Nothing, r"^(=+ )?(no tests ran|(no|[\d/]+) tests? collected[^,]*) in [\d.]+s"),
    (
        Line::Outcomes,
        r"^(=+ )?(\d+ [a-z ]+, )*\d+ (subtests )?(x?passed|x?failed|skipped|deselected|warnings?|errors?|rerun) in [\d.]+s( \([\d:]+\))?( =+)?$",
    ),
    (Line::UnittestRan, r"^Ran \d+ tests? in [\d.]+s$"),
    (Line::UnittestEnd, r"^(OK|FAILED|NO TESTS RAN)( \([a-z =,\d]+=\d+\))?$"),
    // Jest and Pest, then Vitest
    (Line::JestJson, r#"^\{"numFailedTestSuites":"#),
    (Line::FailedFiles, r"^(Test Suites:| *Test Files) +\d+ failed"),
    (Line::Outcomes, r"^ *Tests: +\d+ [a-z]+(, \d+ [a-z]+)*( \(\d+ assertions?\))?$"),
    (Line::Nothing, r"^(No tests found(, exiting with code \d|\.| related to .*)?)$"),
    (Line::Nothing, r"^ *INFO +No tests found\.$"),
    (Line::Outcomes, r"^ *Tests  +\d+ [a-z ]+(\| \d+ [a-z ]+)*\(\d+\)$"),
    (Line::Outcomes, r"^ +Errors  \d+ errors?$"),
    (Line::Nothing, r"^( *Tests  +no tests$|No test files found)"),
    // node:test
    (Line::NodeResult, r"^ *([✔✖﹣▶⚠] .* \([\d.]+ms\)( # .*)?$|(not )?ok \d+ - )"),
    (Line::NodeSuite, r"^ +type: 'suite'$"),
    (Line::Heading, r"^[#ℹ] tests \d+$"),
    (Line::Row, r"^[#ℹ] (suites|pass|fail|cancelled|skipped|todo) \d+$"),
    (Line::GoTest, r"^ *--- (PASS|FAIL|SKIP): \S+ \([\d.]+s\)$"),
    (Line::GoTest, r"^Benchmark\S* *\t *\d+\t *[\d.]+ ns/op"),
    (Line::Nothing, r"^(\? +\t\S+\t\[no test files\]|ok +\t.*\[no tests to run\])"),
    (Line::Nothing, r"^\t\S+\t+coverage: 0\.0% of statements$"),
    (Line::GoPassed, r"^ok +\t\S+\t([\d.]+s|\(cached\))"),
    (Line::GoFailed, r"^FAIL\t\S+(\t[\d.]+s| \[(build|setup) failed\])"),
    // PHPUnit
    (Line::Total, r"^(OK \(\d+ tests?, \d+ assertions?\)$|Tests: \d+, Assertions: \d+)"),
    (Line::Nothing, r"^No tests executed!$"),
    // Minitest and test-unit
    (Line::Total, r"^\d+ (runs|tests), \d+ assertions, \d+ failures, \d+ errors, "),
    (Line::RspecFinished, r"^Finished in .* \(files took "),
    (Line::Rspec, r"^\d+ examples?, \d+ failures?"),
    // dotnet
    (Line::Outcomes, r"^(Passed|Failed|Skipped)! +- Failed: +\d+, Passed: "),
    (Line::Outcomes, r"^Test summary: total: \d+, failed: "),
    (Line::Heading, r"^(Total tests: \d+$|Test run summary: )"),
    (Line::Row, r"^ +(?i-u:total|passed|succeeded|failed|skipped): \d+$"),
    (Line::Nothing, r"^No test (is available in|matches the given testcase filter) "),
];

static KINDS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(LINES.iter().map(|(_, pattern)| pattern.replace(r"\d", "[0-9]")))
        .expect("the patterns are valid")
});
static STYLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b(\[[0-?]*[ -/]*[@-~]|\(B)|\x0f"));
/// What Turborepo, Lerna, pnpm, concurrently and Docker Compose put before a package's output.
static LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\[\S+\]:?|\S+ +\||\S+:|\S+ \S+:) "));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex("[0-9]+"));

pub struct Summary {
    /// `None` if no runner spoke.
    pub tests: Option<TestCounts>,
    /// A Go package passed without naming a test.
    pub has_silent_package: bool,
}

pub fn count(log: impl BufRead) -> io::Result<Summary> {
    // Packages run side by side, so each label's lines are read apart from the others'.
    let mut readers = HashMap::<String, Reader>::new();
    for line in log.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let line = STYLE.replace_all(&line, "");
        // A progress line is overwritten by what follows its carriage return.
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let event = go::json_output(line);
        let (package, line) = event.as_ref().map_or(("", line), |it| (&it.0, it.1.trim_end()));
        let read_from = |start: usize| {
            let index = KINDS.matches(&line[start..]).into_iter().next()?;
            Some((LINES[index].0, line.split_at(start)))
        };
        let known = read_from(0).or_else(|| read_from(LABEL.find(line)?.end()));
        if let Some((kind, (label, line))) = known {
            readers.entry([package, label].concat()).or_default().read(kind, line);
        }
    }
    let has_silent_package = readers.values().any(|reader| reader.has_silent_package);
    let tests = readers.into_values().filter_map(Reader::finish).reduce(sum);
    Ok(Summary { tests, has_silent_package })
}

#[derive(Default)]
struct Reader {
    total: Option<TestCounts>,
    /// nextest passes on the libtest summary of each test that it runs.
    in_nextest: bool,
    in_rows: bool,
    /// parallel_tests repeats RSpec's summaries as a total, which no "Finished" precedes.
    rspec_finished: bool,
    /// A file that cannot load fails without a failed test.
    failed_files: u64,
    /// These two are in a summary as passed.
    only_compiled: u64,
    expected_failures: u64,
    unittest_ran: Option<u64>,
    go_tests: go::Package,
    has_silent_package: bool,
    node_results: node::Results,
}

impl Reader {
    fn read(&mut self, kind: Line, line: &str) {
        let in_rows = take(&mut self.in_rows);
        match kind {
            Line::Cargo if self.in_nextest => {}
            Line::Outcomes | Line::Cargo => self.add(outcomes(line)),
            Line::Nothing => self.add(NONE),
            Line::OnlyCompiled => self.only_compiled += 1,
            Line::JestJson => self.expected_failures += expected_failures(line),
            Line::NextestStart => self.in_nextest = true,
            Line::NextestEnd => {
                self.in_nextest = false;
                self.add(outcomes(line));
            }
            Line::FailedFiles => self.failed_files = first_number(line),
            Line::UnittestRan => self.unittest_ran = Some(first_number(line)),
            Line::UnittestEnd => {
                if let Some(total) = self.unittest_ran.take() {
                    self.add(out_of(total, line));
                }
            }
            Line::Heading => self.in_rows = true,
            Line::Row if in_rows => {
                self.in_rows = true;
                let mut counts = outcomes(line);
                if line.contains(" suites ") {
                    self.node_results.suites = first_number(line);
                } else if line.contains(" pass ") {
                    counts.passed = take(&mut self.node_results).passed(counts.passed);
                }
                self.add(counts);
            }
            Line::Row => {}
            Line::NodeResult => self.node_results.read(line),
            Line::NodeSuite => self.node_results.last_was_a_suite(),
            Line::GoTest => self.go_tests.read(line),
            Line::GoPassed => {
                let tests = self.go_tests.take();
                self.has_silent_package |= tests.is_none();
                self.add(tests.unwrap_or(NONE));
            }
            Line::GoFailed => {
                let tests = self.go_tests.take().unwrap_or(NONE);
                self.add(TestCounts { failed: tests.failed.max(1), ..tests });
            }
            // PHPUnit 9 reports a class without tests as a test with a warning.
            Line::Total if line.contains("Assertions: 0,") => {
                let warnings = line.split_once(", Warnings: ").map_or(0, |it| first_number(it.1));
                self.add(out_of(first_number(line).saturating_sub(warnings), line));
            }
            Line::Total => self.add(out_of(first_number(line), line)),
            Line::RspecFinished => self.rspec_finished = true,
            Line::Rspec if take(&mut self.rspec_finished) => {
                self.add(out_of(first_number(line), line));
            }
            Line::Rspec => {}
        }
    }

    fn add(&mut self, counts: TestCounts) {
        let failed = counts.failed.max(take(&mut self.failed_files));
        self.total = Some(sum(self.total.unwrap_or(NONE), TestCounts { failed, ..counts }));
    }

    /// A Go test binary that is run directly prints no line for its package.
    fn finish(mut self) -> Option<TestCounts> {
        let all = self.go_tests.take().into_iter().chain(self.total).reduce(sum)?;
        let passed = all.passed.saturating_sub(self.only_compiled + self.expected_failures);
        Some(sum(
            TestCounts { passed, ..all },
            TestCounts { skipped: self.expected_failures, ..NONE },
        ))
    }
}

fn expected_failures(jest_report: &str) -> u64 {
    let report: Value = serde_json::from_str(jest_report).unwrap_or_default();
    let files = report["testResults"].as_array().into_iter().flatten();
    let tests = files.filter_map(|file| file["assertionResults"].as_array()).flatten();
    tests.filter(|test| test["failing"] == true && test["status"] == "passed").count() as u64
}

/// Reads `2 passed`, `Passed: 2`, `pass 2` and `skipped=2`, in a list with any usual separator.
fn outcomes(line: &str) -> TestCounts {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"([A-Za-z][A-Za-z ]*)(?:: +|=)([0-9]+)(?:[,.)]|$)|^[#ℹ] ([a-z]+) ([0-9]+)|([0-9]+) ((?:expected |subtests |exec )?[a-z]+)",
        )
    });
    let item = |found: regex::Captures| {
        let (_, [first, second]) = found.extract();
        let starts_with_number = first.starts_with(|letter: char| letter.is_ascii_digit());
        let (number, name) = if starts_with_number { (first, second) } else { (second, first) };
        let number = first_number(number);
        match name.to_ascii_lowercase().as_str() {
            "passed" | "pass" | "succeeded" | "xpassed" => TestCounts { passed: number, ..NONE },
            // Pest names these in place of "passed".
            "risky" | "deprecated" | "warning" | "warnings" | "notice" | "notices"
                if starts_with_number && line.trim_start().starts_with("Tests:") =>
            {
                TestCounts { passed: number, ..NONE }
            }
            "failed"
            | "fail"
            | "failure"
            | "failures"
            | "error"
            | "errors"
            | "cancelled"
            | "timed"
            | "exec failed"
            | "unexpected successes" => TestCounts { failed: number, ..NONE },
            "skipped" | "ignored" | "pending" | "todo" | "todos" | "incomplete" | "xfailed"
            | "skips" | "pendings" | "omissions" | "expected fail" | "expected failures" => {
                TestCounts { skipped: number, ..NONE }
            }
            _ => NONE,
        }
    };
    ITEM.captures_iter(line).map(item).fold(NONE, sum)
}

fn out_of(total: u64, line: &str) -> TestCounts {
    let named = outcomes(line);
    TestCounts { passed: total.saturating_sub(named.failed).saturating_sub(named.skipped), ..named }
}

fn first_number(text: &str) -> u64 {
    NUMBER.find(text).map_or(0, |number| number.as_str().parse().unwrap_or(u64::MAX))
}
