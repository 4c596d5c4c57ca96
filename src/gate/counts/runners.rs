//! The lines by which each test runner tells its results.

use std::sync::LazyLock;

use regex::RegexSet;

pub const GO: &str = "go";
pub const GRADLE: &str = "Gradle";
pub const MAVEN: &str = "Maven";

#[derive(Clone, Copy)]
pub enum Line {
    /// Names each outcome with its number.
    Outcomes,
    Nothing,
    Cargo,
    /// A doctest that was not run.
    OnlyCompiled,
    NextestStart,
    NextestEnd,
    FailedFiles,
    /// Jest's JSON report, the only one of its reports that distinguishes `test.failing` from a
    /// pass.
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
    /// The first row of a summary that has no heading.
    FirstRow,
    /// No more rows follow.
    LastRow,
    DenoResult,
    DenoEnd,
    CtestTotal,
    /// A skipped test, listed after ctest's total, which counts it as passed.
    CtestSkipped,
    CtestDisabled,
    /// Tests ran, and the log does not say how many.
    Uncounted,
    /// Opens the TAP of a runner other than bats.
    TapVersion,
    BatsPlan,
    BatsResult,
    /// Gives a total for each type of test.
    MixTotals,
    /// The result line of Elixir 1.20 and later.
    MixResult,
}

/// Each runner with the patterns of its lines. The first pattern that matches a line decides.
#[rustfmt::skip]
const RUNNERS: &[(&str, &[(Line, &str)])] = &[
    ("cargo", &[
        (Line::Cargo, r"^test result: (ok|FAILED)\. \d+ passed; "),
        (Line::OnlyCompiled, r"^test .*\(line \d+\) - compile \.\.\. ok$"),
        (Line::NextestStart, r"^ *Starting \d+ tests? across \d+ binar"),
        (Line::NextestEnd, r"^ *Summary \[ *[\d.]+s\] +[\d/]+ tests? run: "),
    ]),
    ("pytest", &[
        (Line::Nothing, r"^(=+ )?(no tests ran|(no|[\d/]+) tests? collected[^,]*) in [\d.]+s"),
        (Line::Outcomes, r"^(=+ )?(\d+ [a-z ]+, )*\d+ (subtests )?(x?passed|x?failed|skipped|deselected|warnings?|errors?|rerun) in [\d.]+s( \([\d:]+\))?( =+)?$"),
    ]),
    ("unittest", &[
        (Line::UnittestRan, r"^Ran \d+ tests? in [\d.]+s$"),
        (Line::UnittestEnd, r"^(OK|FAILED|NO TESTS RAN)( \([a-z =,\d]+=\d+\))?$"),
    ]),
    ("Jest", &[
        (Line::JestJson, r#"^\{"numFailedTestSuites":"#),
        (Line::FailedFiles, r"^Test Suites: +\d+ failed"),
        (Line::Outcomes, r"^Tests: +(\d+ [a-z]+, )*\d+ total$"),
        (Line::Nothing, r"^(No tests found(, exiting with code \d|\.| related to .*)?)$"),
    ]),
    ("Pest", &[
        (Line::Outcomes, r"^ *Tests: +\d+ [a-z]+(, \d+ [a-z]+)*( \(\d+ assertions?\))?$"),
        (Line::Nothing, r"^ *INFO +No tests found\.$"),
    ]),
    ("Vitest", &[
        (Line::FailedFiles, r"^ *Test Files +\d+ failed"),
        (Line::Outcomes, r"^ *Tests  +\d+ [a-z ]+(\| \d+ [a-z ]+)*\(\d+\)$"),
        (Line::Outcomes, r"^ +Errors  \d+ errors?$"),
        (Line::Nothing, r"^( *Tests  +no tests$|No test files found)"),
    ]),
    ("node:test", &[
        (Line::NodeResult, r"^ *([✔✖﹣▶⚠] .* \([\d.]+ms\)( # .*)?$|(not )?ok \d+ - )"),
        (Line::NodeSuite, r"^ +type: 'suite'$"),
        (Line::Heading, r"^[#ℹ] tests \d+$"),
        (Line::Row, r"^[#ℹ] (suites|pass|fail|cancelled|skipped|todo) \d+$"),
    ]),
    (GO, &[
        (Line::GoTest, r"^ *--- (PASS|FAIL|SKIP): \S+ \([\d.]+s\)$"),
        (Line::GoTest, r"^Benchmark\S* *\t *\d+\t *[\d.]+ ns/op"),
        (Line::Nothing, r"^(\? +\t\S+\t\[no test files\]|ok +\t.*\[no tests to run\])"),
        (Line::Nothing, r"^\t\S+\t+coverage: 0\.0% of statements$"),
        (Line::GoPassed, r"^ok +\t\S+\t([\d.]+s|\(cached\))"),
        (Line::GoFailed, r"^FAIL\t\S+(\t[\d.]+s| \[(build|setup) failed\])"),
    ]),
    ("PHPUnit", &[
        (Line::Total, r"^(OK \(\d+ tests?, \d+ assertions?\)$|Tests: \d+, Assertions: \d+)"),
        (Line::Nothing, r"^No tests executed!$"),
    ]),
    ("Minitest or test-unit", &[
        (Line::Total, r"^\d+ (runs|tests), \d+ assertions, \d+ failures, \d+ errors, "),
    ]),
    ("RSpec", &[
        (Line::RspecFinished, r"^Finished in .* \(files took "),
        (Line::Rspec, r"^\d+ examples?, \d+ failures?"),
    ]),
    ("dotnet", &[
        (Line::Outcomes, r"^(Passed|Failed|Skipped)! +- Failed: +\d+, Passed: "),
        (Line::Outcomes, r"^Test summary: total: \d+, failed: "),
        (Line::Heading, r"^(Total tests: \d+$|Test run summary: )"),
        (Line::Row, r"^ +(?i-u:total|passed|succeeded|failed|skipped): \d+$"),
        (Line::Nothing, r"^No test (is available in|matches the given testcase filter) "),
    ]),
    ("Mocha", &[
        (Line::FirstRow, r"^ +\d+ passing \(\d+(ms|[smhd])\)$"),
        (Line::Row, r"^ +\d+ (pending|failing)$"),
    ]),
    ("Bun", &[
        (Line::FirstRow, r"^ +\d+ pass$"),
        (Line::Row, r"^ +\d+ (skip|todo|fail|errors?)$"),
        (Line::LastRow, r"^Ran \d+ tests? across \d+ files?\. "),
        (Line::Nothing, r"^(No tests found!$|error: regex .* matched 0 tests\. )"),
    ]),
    ("Deno", &[
        (Line::DenoEnd, r"^(ok|FAILED) \| \d+ passed.* \| \d+ failed"),
        (Line::DenoResult, r" \.\.\. (ok|ignored|FAILED) \(\d\S*s\)$"),
    ]),
    ("Playwright", &[
        (Line::Heading, r"^Running \d+ tests? using \d+ workers?"),
        (Line::Row, r"^  \d+ (passed \([\d.]+[a-z]+\)|failed|flaky|skipped|interrupted|did not run)$"),
        (Line::Nothing, r"^Error: No tests found\.?$"),
    ]),
    ("ctest", &[
        (Line::CtestTotal, r"^\d+% tests passed(, \d+ tests? failed)? out of \d+$"),
        (Line::CtestSkipped, r"^\t *\d+ - .* \(Skipped\)"),
        (Line::CtestDisabled, r"^\t *\d+ - .* \(Disabled\)"),
        (Line::Nothing, r"^No tests were found!!!$"),
    ]),
    (MAVEN, &[
        (Line::Total, r"^(\[[A-Z]+\] )?Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+(, Flakes: \d+)?$"),
        (Line::Nothing, r"^\[INFO\] No tests to run\.$"),
    ]),
    (GRADLE, &[
        (Line::Total, r"^\d+ tests? completed(, \d+ failed)?(, \d+ skipped)?$"),
        (Line::Nothing, r"^> Task \S*:test NO-SOURCE$"),
        (Line::Uncounted, r"^> Task \S*(:test|Test)( UP-TO-DATE| FROM-CACHE| FAILED)?$"),
    ]),
    ("bats", &[
        (Line::TapVersion, r"^TAP version \d+$"),
        (Line::BatsPlan, r"^1\.\.\d+$"),
        (Line::BatsResult, r"^(not )?ok \d+ "),
    ]),
    ("mix or bats", &[
        (Line::MixTotals, r"^(\d+ (tests?|doctests?|propert(y|ies)|features?), )+\d+ failures?(, \d+ [a-z ]+)*( \(\d+ excluded\))?$"),
        (Line::MixResult, r"^Result: (0 tests|(\d+/)?\d+ passed)( \(\d.*\))?(, \d+ (invalid|skipped|excluded))*$"),
        (Line::Nothing, r"^There are no tests to run$"),
    ]),
];

/// The runner that prints such a line, and what the line is.
pub fn recognise(line: &str) -> Option<(&'static str, Line)> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(rows().map(|(.., pattern)| pattern.replace(r"\d", "[0-9]")))
            .expect("the patterns are valid")
    });
    let (runner, kind, _) = rows().nth(PATTERNS.matches(line).into_iter().next()?)?;
    Some((runner, kind))
}

fn rows() -> impl Iterator<Item = (&'static str, Line, &'static str)> {
    RUNNERS.iter().flat_map(|(runner, lines)| lines.iter().map(move |it| (*runner, it.0, it.1)))
}
