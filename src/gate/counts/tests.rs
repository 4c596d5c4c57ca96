//! Test counts from what real runners print and write, and the runs that they fail.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::Config;

use super::{Judged, judge};
use crate::config::Gate;

/// Passed, failed, skipped.
type Counts = [u64; 3];

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[track_caller]
fn assert_fault(judged: Judged, part: &str) {
    assert!(judged.fault.as_ref().is_some_and(|it| it.contains(part)), "no {part:?} in {judged:?}");
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runners")
}

fn fixture(name: &str) -> String {
    fs::read_to_string(fixtures().join(name)).unwrap()
}

/// Every log, with the counts of the suite that it ran.
fn logs() -> Vec<(String, Counts)> {
    let expected = |name: &str| match name.trim_end_matches(".log").split_once('-').unwrap() {
        ("cargo", "pass") => [3, 0, 1],
        ("phpunit", "ok") | ("go", "bench") => [1, 0, 0],
        ("node", hollow) if hollow.starts_with("hollow") => [0, 0, 3],
        ("node", mixed) if mixed.starts_with("mixed") => [2, 0, 0],
        ("cargo", "compiled") => [0, 0, 0],
        ("go", "json") => [0, 0, 1],
        ("go", "quiet-fail") => [0, 1, 0],
        ("nextest", "empty") => [0, 0, 3],
        ("deno", "steps-skipped") => [0, 0, 1],
        (_, "pass" | "uncaptured" | "disabled" | "steps") => [2, 0, 1],
        (_, "fail" | "verbose" | "terminal" | "platform") => [1, 1, 1],
        (_, "unloadable") => [2, 1, 1],
        (_, "skipped") => [0, 0, 1],
        (_, "empty" | "deselected" | "collected" | "no-files" | "filtered" | "no-methods") => {
            [0, 0, 0]
        }
        _ => panic!("no counts for {name}"),
    };
    let files = ignore::Walk::new(fixtures()).flatten().map(|entry| entry.into_path());
    let mut logs: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
        .map(|path| {
            let name = path.file_name().unwrap().to_str().unwrap();
            (fs::read_to_string(&path).unwrap(), expected(name))
        })
        .collect();
    assert!(logs.len() > 40);
    logs.sort();
    logs
}

fn gate(keys: &str) -> Gate {
    toml::from_str(keys).unwrap()
}

fn judge_log(keys: &str, log: impl AsRef<[u8]>) -> Judged {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    judge(&gate(keys), Path::new("."), file.path(), SystemTime::now(), true)
}

fn counts(judged: &Judged) -> Option<Counts> {
    judged.tests.map(|tests| [tests.passed, tests.failed, tests.skipped])
}

#[test]
fn every_runner_is_counted_once() {
    let wrong = logs().into_iter().filter_map(|(log, expected)| {
        let judged = judge_log("", &log);
        let passes = expected[0] > 0 && expected[1] == 0;
        (counts(&judged) != Some(expected) || judged.fault.is_none() != passes)
            .then(|| format!("{log}\n{judged:?}, not {expected:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn each_fault_says_what_is_wrong() {
    for (keys, log, fault) in [
        ("", "jest-empty.log", Some("ran no tests")),
        ("", "go-skipped.log", Some("skipped every test (1)")),
        ("", "pytest-fail.log", Some("exited with 0, but 1 test failed")),
        ("min_tests = 3", "node-pass.log", Some("ran 2 tests, and `min_tests` is 3")),
        ("max_skipped = 0", "node-pass.log", Some("skipped 1 test, and `max_skipped` is 0")),
        ("min_tests = 2\nmax_skipped = 1", "node-pass.log", None),
    ] {
        assert_eq!(judge_log(keys, fixture(log)).fault.as_deref(), fault);
    }
}

#[test]
fn a_node_test_beside_a_skipped_suite_counts_where_the_reporter_names_suites() {
    let log = "ok 1 - adds\n    ok 1 - a # SKIP\nok 2 - cart\n  type: 'suite'\n\
               # tests 2\n# suites 1\n# pass 1\n# fail 0\n# skipped 1\n";
    assert_eq!(counts(&judge_log("", log)), Some([1, 0, 1]));
}

#[test]
fn a_go_package_line_is_no_proof() {
    let judged = judge_log("", fixture("go-quiet.txt"));
    assert_eq!(judged.tests, None);
    assert_fault(judged, "named no Go test that ran");
}

#[test]
fn reports_count_no_empty_file_suite_or_class() {
    for (report, expected) in [
        ("node-hollow.xml", [0; 3]),
        ("node-hollow-suite.xml", [0, 0, 3]),
        ("node-mixed.xml", [2, 0, 0]),
        ("phpunit-no-methods.xml", [0; 3]),
    ] {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("out.xml"), &fixture(report));
        let (gate, log) = (gate("junit = 'out.xml'"), Path::new("none"));
        let judged = judge(&gate, dir.path(), log, SystemTime::UNIX_EPOCH, true);
        assert_eq!(counts(&judged), Some(expected), "{report}");
    }
}

#[test]
fn a_linter_has_no_count_and_fails_only_a_limit() {
    let log = "OK\nFound 2 errors in 1 file\n3 warnings\n  failed: 2\nAll checks passed!\n";
    assert_eq!(judge_log("", log), Judged::default());
    for keys in ["min_tests = 1", "max_skipped = 1"] {
        assert_fault(judge_log(keys, log), "printed no test count");
    }
}

#[test]
fn only_whole_reports_of_this_run_count() {
    let dir = tempfile::tempdir().unwrap();
    let started = SystemTime::now() - Duration::from_secs(60);
    let run = |pattern: &str| {
        let gate = gate(&format!("junit = '{pattern}'"));
        judge(&gate, dir.path(), &fixtures().join("cargo-pass.log"), started, true)
    };
    assert_eq!(run("out").fault.unwrap(), "wrote no JUnit report at `out`");

    let old = dir.path().join("out/old.xml");
    write(&old, &fixture("pytest.xml"));
    File::open(&old).unwrap().set_modified(started - Duration::from_secs(1)).unwrap();
    assert_fault(run("out"), "older than this run");

    write(&dir.path().join(".gitignore"), "out\n");
    write(&dir.path().join("out/notes.txt"), "not a report");
    for name in ["pytest.xml", "phpunit.xml", "vitest.xml", "node.xml"] {
        write(&dir.path().join("out").join(name), &format!("\u{feff}{}", fixture(name)));
        assert_eq!(counts(&run(name)), Some([1, 1, 1]), "{name}");
    }
    for pattern in ["out", "./out/", "/out/*.xml", "**/out/*", "*.xml"] {
        assert_eq!(counts(&run(pattern)), Some([4, 4, 4]), "{pattern}");
    }
    for (report, fault) in [
        ("<testsuites/>", "ran no tests"),
        ("<testsuite errors='1'/>", "1 test failed"),
        ("<testsuite><testcase/>", "broken JUnit report, new.xml"),
        ("<coverage/>", "its root is <coverage>"),
    ] {
        write(&dir.path().join("new.xml"), report);
        assert_fault(run("new.xml"), fault);
    }
}

#[test]
fn an_old_report_that_is_dated_in_the_future_does_not_count() {
    let (dir, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
    let (report, started) = (dir.path().join("out.xml"), SystemTime::now() + hour);
    write(&report, "<testsuite><testcase/></testsuite>");
    File::open(&report).unwrap().set_modified(started + hour).unwrap();
    let judged = judge(&gate("junit = 'out.xml'"), dir.path(), Path::new("none"), started, true);
    assert_fault(judged, "older than this run");
}

proptest! {
    #![proptest_config(Config { cases: 48, ..crate::seeded() })]

    #[test]
    fn summaries_add_up_whatever_surrounds_them(
        parts in prop::collection::vec((
            prop::sample::select(logs()),
            prop::sample::select(&["", "web:test: ", "packages/a test: ", "[0] ", "app-1  | "][..]),
            prop::sample::select(&["\n", "\r\n", "\x1b[0m\r\n"][..]),
            prop::collection::vec(any::<u8>(), 0..40),
        ), 1..5),
    ) {
        let (mut whole, mut total) = (Vec::new(), [0; 3]);
        for ((log, counts), label, end, noise) in parts {
            whole.extend(log.lines().flat_map(|line| format!("{label}{line}{end}").into_bytes()));
            whole.extend(noise.into_iter().chain(*b"\n"));
            total = std::array::from_fn(|index| total[index] + counts[index]);
        }
        prop_assert_eq!(counts(&judge_log("", whole)), Some(total));
    }
}

#[test]
fn a_report_with_too_many_names_is_refused_and_text_that_looks_like_them_is_not() {
    let dir = tempfile::tempdir().unwrap();
    let run = |inside: String| {
        write(&dir.path().join("out.xml"), &format!("<testsuite>{inside}</testsuite>"));
        judge(
            &gate("junit = 'out.xml'"),
            dir.path(),
            Path::new("none"),
            SystemTime::UNIX_EPOCH,
            true,
        )
    };
    let case = |count| {
        format!("<testcase{}/>", String::from_iter((0..count).map(|n| format!(" a{n}='>\"'"))))
    };
    assert_fault(run(case(50_000)), "an element has over 256 attributes");
    let nested: String = (0..20_000).map(|n| format!("<testsuite xmlns:p{n}='u'>")).collect();
    assert_fault(run(nested), "over 256 namespace prefixes");
    let (many, most) = (case(300), case(256));
    let judged = run(format!("<![CDATA[{many}]]><!--{many}--><?note {many}?>{most}"));
    assert_eq!((judged.fault, judged.tests.map(|it| it.passed)), (None, Some(1)));
}

#[test]
fn one_runner_does_not_cover_for_another() {
    for (logs, fault) in [
        (["pytest-pass", "mocha-empty"], Some("ran no tests with Mocha")),
        (["go-skipped", "bun-pass"], Some("skipped every test of go (1)")),
        (["node-pass", "bats-empty"], Some("ran no tests with bats")),
        (["jest-empty", "jest-pass"], None),
        (["nextest-pass", "cargo-empty"], None),
        (["vitest-pass", "playwright-pass"], None),
    ] {
        let log = logs.map(|name| fixture(&format!("{name}.log"))).concat();
        assert_eq!(judge_log("", log).fault.as_deref(), fault, "{logs:?}");
    }
    let quiet_go = fixture("go-quiet.txt") + &fixture("jest-pass.log");
    assert_fault(judge_log("", quiet_go), "named no Go test");
}

#[test]
fn gradle_and_quiet_maven_are_counted_from_their_reports() {
    for (run, log, report, place) in [
        ("make", fixture("gradle-pass.txt"), "gradle-pass.xml", "a/build/test-results/test"),
        ("./gradlew -q test", String::new(), "gradle-pass.xml", "build/test-results/test"),
        ("mvn -q test", String::new(), "maven-pass.xml", "target/surefire-reports"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let (gate, file) = (gate(&format!("run = '{run}'")), dir.path().join("log"));
        write(&file, &log);
        let judged = || judge(&gate, dir.path(), &file, SystemTime::UNIX_EPOCH, true);
        assert_eq!(judged(), Judged::default());
        write(&dir.path().join(place).join("TEST-ShopTest.xml"), &fixture(report));
        assert_eq!(counts(&judged()), Some([2, 0, 1]), "{run}");
    }
}

fn judge_report(report: impl AsRef<[u8]>) -> Judged {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("out.xml"), report).unwrap();
    judge(&gate("junit = 'out.xml'"), dir.path(), Path::new("none"), SystemTime::UNIX_EPOCH, true)
}

#[test]
fn a_suites_totals_and_a_cases_status_count() {
    for (report, expected) in [
        ("<testsuite failures='2'><testcase/></testsuite>", [1, 2, 0]),
        ("<testsuites errors='1'><testsuite><testcase/></testsuite></testsuites>", [1, 1, 0]),
        ("<testsuite><testcase status='FAILED'/><testcase status='run'/></testsuite>", [1, 1, 0]),
        ("<testsuite><testcase status='skipped'/></testsuite>", [0, 0, 1]),
        ("<testsuite failures='1'><testcase><flakyFailure/></testcase></testsuite>", [1, 0, 0]),
        (&fixture("ctest-fail.xml"), [1, 1, 1]),
    ] {
        assert_eq!(counts(&judge_report(report)), Some(expected), "{report}");
    }
}

#[test]
fn a_report_is_read_in_the_encoding_that_it_declares() {
    let report = |encoding: &str, name: &[u8]| {
        let head =
            format!("<?xml version='1.0' encoding='{encoding}'?><testsuite><testcase name='");
        [head.as_bytes(), name, b"'/></testsuite>"].concat()
    };
    let plain = String::from_utf8(report("UTF-16", "é".as_bytes())).unwrap();
    for bytes in [
        report("ISO-8859-1", b"caf\xe9"),
        report("Shift_JIS", b"\x83\x65"),
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        plain.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        plain.clone().into(),
    ] {
        assert_eq!(counts(&judge_report(&bytes)), Some([1, 0, 0]), "{bytes:?}");
    }
    assert_fault(judge_report(report("UTF-8", b"\xe9")), "not UTF-8 text");
    assert_fault(judge_report(report("runes", b"a")), "\"runes\", is unknown");
}
