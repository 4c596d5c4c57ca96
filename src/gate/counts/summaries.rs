//! Adds up the summaries that test runners print.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};
use std::mem::{replace, take};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::runners::{self, Line};
use super::{FAILED, NONE, PASSED, SKIPPED, go, node, sum};
use crate::session::view::TestCounts;
use crate::text::regex;

static STYLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b(\[[0-?]*[ -/]*[@-~]|\(B)|\x0f"));
/// What Turborepo, Lerna, pnpm, concurrently and Docker Compose put before a package's output.
static LABEL: LazyLock<Regex> = LazyLock::new(|| regex(r"^(\[\S+\]:?|\S+ +\||\S+:|\S+ \S+:) "));
/// Deno's `1 passed (2 steps)`.
static STEPS: LazyLock<Regex> = LazyLock::new(|| regex(r"([a-z]+) \(([0-9]+) steps?\)"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex("[0-9]+"));

#[derive(Default)]
pub struct Summary {
    /// Each runner that appears in the log, with its counts if it gave any.
    pub runners: BTreeMap<&'static str, Option<TestCounts>>,
    /// A Go package passed without naming a test.
    pub has_silent_package: bool,
}

pub fn count(log: impl BufRead) -> io::Result<Summary> {
    // Packages run side by side, so each label's lines are read apart from the others'.
    let mut readers = HashMap::<(&str, String), Reader>::new();
    for line in log.split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let line = STYLE.replace_all(&line, "");
        // A progress line is overwritten by what follows its carriage return.
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let event = go::json_output(line);
        let (package, line) = event.as_ref().map_or(("", line), |it| (&it.0, it.1.trim_end()));
        let read_from =
            |start: usize| Some((runners::recognise(&line[start..])?, line.split_at(start)));
        let labelled = || read_from(LABEL.find(line)?.end());
        let known = match read_from(0) {
            // A Deno result starts with the test's name, which could be mistaken for a label.
            whole @ Some(((_, Line::DenoResult), _)) => labelled().or(whole),
            whole => whole.or_else(labelled),
        };
        if let Some(((runner, kind), (label, line))) = known {
            readers.entry((runner, [package, label].concat())).or_default().read(kind, line);
        }
    }
    let mut summary = Summary::default();
    for ((runner, _), reader) in readers {
        summary.has_silent_package |= reader.has_silent_package;
        let is_uncounted = reader.is_uncounted;
        match reader.finish() {
            None | Some(NONE) if is_uncounted => _ = summary.runners.entry(runner).or_default(),
            None => {}
            Some(counts) => {
                let total = summary.runners.entry(runner).or_default();
                *total = Some(sum(total.unwrap_or(NONE), counts));
            }
        }
    }
    Ok(summary)
}

/// Follows one runner under one label.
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
    /// This field and the next count tests that a summary reports as passed although they did not
    /// pass.
    only_compiled: u64,
    skipped_as_passed: u64,
    unittest_ran: Option<u64>,
    go_tests: go::Package,
    has_silent_package: bool,
    node_results: node::Results,
    is_uncounted: bool,
    in_other_tap: bool,
    /// The results that bats has announced and not yet given.
    planned: u64,
    /// Deno's steps count in place of their parent, which comes after them and further left.
    deno_indent: usize,
    deno_parents: u64,
}

impl Reader {
    fn read(&mut self, kind: Line, line: &str) {
        let in_rows = take(&mut self.in_rows);
        match kind {
            Line::Cargo if self.in_nextest => {}
            Line::Outcomes | Line::Cargo => self.add(outcomes(line)),
            Line::Nothing => self.add(NONE),
            Line::OnlyCompiled => self.only_compiled += 1,
            Line::JestJson => self.skipped_as_passed += expected_failures(line),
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
            Line::Rspec | Line::LastRow => {}
            Line::FirstRow => {
                self.in_rows = true;
                self.add(outcomes(line));
            }
            Line::DenoResult => {
                let indent = line.len() - line.trim_start().len();
                let is_parent = indent < replace(&mut self.deno_indent, indent);
                self.deno_parents += u64::from(is_parent && line.contains(" ... ok ("));
            }
            Line::DenoEnd => {
                let all = outcomes(&STEPS.replace_all(line, "$0, $2 $1"));
                self.deno_indent = 0;
                let passed = all.passed.saturating_sub(take(&mut self.deno_parents));
                self.add(TestCounts { passed, ..all });
            }
            Line::CtestTotal => {
                let (failed, total) = line.split_once(" out of ").unwrap_or_default();
                let failed = failed.split_once(", ").map_or(0, |it| first_number(it.1));
                let passed = first_number(total).saturating_sub(failed);
                self.add(TestCounts { passed, failed, skipped: 0 });
            }
            Line::CtestSkipped => self.skipped_as_passed += 1,
            Line::CtestDisabled => self.add(SKIPPED),
            Line::Uncounted => self.is_uncounted = true,
            Line::TapVersion => self.in_other_tap = true,
            Line::BatsPlan if take(&mut self.in_other_tap) => {}
            Line::BatsPlan => {
                self.planned = first_number(line.trim_start_matches("1.."));
                if self.planned == 0 {
                    self.add(NONE);
                }
            }
            Line::BatsResult if self.planned > 0 => {
                self.planned -= 1;
                self.add(match line.to_ascii_lowercase() {
                    line if line.contains(" # skip") || line.contains(" # todo") => SKIPPED,
                    line if line.starts_with("not ") => FAILED,
                    _ => PASSED,
                });
            }
            Line::BatsResult => {}
            Line::MixTotals => {
                // Excluded tests are in the totals, unless they are named in brackets.
                let line = line.split(" (").next().unwrap_or_default();
                let totals = line.split(", ").take_while(|part| !part.contains(" failure"));
                let total = totals.map(first_number).fold(0, u64::saturating_add);
                let left_out = line.split(", ").find(|part| part.ends_with(" excluded"));
                self.add(out_of(total.saturating_sub(left_out.map_or(0, first_number)), line));
            }
            Line::MixResult => {
                let (result, rest) = line.split_once([',', '(']).unwrap_or((line, ""));
                let passed = first_number(result);
                let ran = result.split_once('/').map_or(passed, |it| first_number(it.1));
                self.add(TestCounts { passed, failed: ran.saturating_sub(passed), skipped: 0 });
                self.add(outcomes(rest.rsplit(')').next().unwrap_or_default()));
            }
        }
    }

    fn add(&mut self, counts: TestCounts) {
        let failed = counts.failed.max(take(&mut self.failed_files));
        self.total = Some(sum(self.total.unwrap_or(NONE), TestCounts { failed, ..counts }));
    }

    /// A Go test binary that is run directly prints no line for its package.
    fn finish(mut self) -> Option<TestCounts> {
        let all = self.go_tests.take().into_iter().chain(self.total).reduce(sum)?;
        let passed = all.passed.saturating_sub(self.only_compiled + self.skipped_as_passed);
        Some(sum(
            TestCounts { passed, ..all },
            TestCounts { skipped: self.skipped_as_passed, ..NONE },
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
            r"([A-Za-z][A-Za-z ]*)(?:: +|=)([0-9]+)(?:[,.)]|$)|^[#ℹ] ([a-z]+) ([0-9]+)|([0-9]+) ((?:expected |subtests |exec |(?:did )?not )?[a-z]+)",
        )
    });
    let item = |found: regex::Captures| {
        let (_, [first, second]) = found.extract();
        let starts_with_number = first.starts_with(|letter: char| letter.is_ascii_digit());
        let (number, name) = if starts_with_number { (first, second) } else { (second, first) };
        let number = first_number(number);
        match name.to_ascii_lowercase().as_str() {
            "passed" | "pass" | "passing" | "succeeded" | "xpassed" | "flaky" => {
                TestCounts { passed: number, ..NONE }
            }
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
            | "failing"
            | "interrupted"
            | "invalid"
            | "cancelled"
            | "timed"
            | "exec failed"
            | "unexpected successes" => TestCounts { failed: number, ..NONE },
            "skipped" | "ignored" | "pending" | "todo" | "todos" | "incomplete" | "xfailed"
            | "skip" | "did not run" | "not run" | "skips" | "pendings" | "omissions"
            | "expected fail" | "expected failures" => TestCounts { skipped: number, ..NONE },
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
