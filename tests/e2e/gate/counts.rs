//! Test counts from what real runners print and write, and the runs that they fail.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use spinney::config::Gate;
use spinney::gate::counts::{Judged, judge};

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};

/// Passed, failed, skipped.
type Counts = [u64; 3];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/runners")
}

pub fn fixture(name: &str) -> String {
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

pub fn gate(keys: &str) -> Gate {
    toml::from_str(keys).unwrap()
}

pub fn judge_log(keys: &str, log: impl AsRef<[u8]>) -> Judged {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, log).unwrap();
    judge(&gate(keys), Path::new("."), file.path(), SystemTime::now(), true)
}

pub fn counts(judged: &Judged) -> Option<Counts> {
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
    assert_contains(&judged.fault.unwrap(), "named no Go test that ran");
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
#[ignore = "needs Go"]
fn plain_go_test_is_counted_and_keeps_the_users_flags() {
    let cache = std::process::Command::new("go").args(["env", "GOCACHE"]).output().unwrap().stdout;
    let tables = format!(
        "[env]\nCGO_ENABLED = '0'\nGOCACHE = '{}'\n\
         [[gates]]\nname = 'test'\nrun = 'go test ./...'\nmatrix.GOFLAGS = ['', '-tags=mine']",
        String::from_utf8_lossy(&cache).trim()
    );
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &tables);
    repo.provide("go");
    let store = ["env", "-w", "GOFLAGS=-tags=mine"];
    let mut go = std::process::Command::new(repo.root.join("bin/go"));
    crate::support::stdout_of(go.env_clear().envs(repo.env()).args(store));
    repo.write("go.mod", "module sample\n");
    repo.commit("Add a module");
    let run = |name: &str, body: &str, state| {
        let head = "//go:build mine\n\npackage a\nimport \"testing\"\n";
        write(&repo.root.join(name), &format!("{head}func TestA(t *testing.T) {{ {body} }}"));
        repo.start(name, &format!("cp \"$TEST_ROOT/{name}\" a_test.go"));
        let session = repo.wait(name, "ready,needs-you");
        assert_eq!(session["state"], state, "{session}");
        session["gates"][0].clone()
    };
    assert_contains(&run("skips", "t.Skip()", "needs-you").to_string(), "skipped every test (1)");
    let three = r#"for i := 0; i < 3; i++ { t.Run("x", func(*testing.T) {}) }"#;
    assert_eq!(run("passes", three, "ready")["tests"]["passed"], 6);
}

#[test]
fn a_linter_has_no_count_and_fails_only_a_limit() {
    let log = "OK\nFound 2 errors in 1 file\n3 warnings\n  failed: 2\nAll checks passed!\n";
    assert_eq!(judge_log("", log), Judged::default());
    for keys in ["min_tests = 1", "max_skipped = 1"] {
        assert_contains(&judge_log(keys, log).fault.unwrap(), "printed no test count");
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
    assert_contains(&run("out").fault.unwrap(), "older than this run");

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
        assert_contains(&run("new.xml").fault.unwrap(), fault);
    }
}

#[test]
fn an_old_report_that_is_dated_in_the_future_does_not_count() {
    let (dir, hour) = (tempfile::tempdir().unwrap(), Duration::from_secs(3600));
    let (report, started) = (dir.path().join("out.xml"), SystemTime::now() + hour);
    write(&report, "<testsuite><testcase/></testsuite>");
    File::open(&report).unwrap().set_modified(started + hour).unwrap();
    let judged = judge(&gate("junit = 'out.xml'"), dir.path(), Path::new("none"), started, true);
    assert_contains(&judged.fault.unwrap(), "older than this run");
}

#[test]
fn a_session_whose_gate_ran_no_tests_is_not_ready() {
    let gate = "[[gates]]\nname = 'test'\nrun = 'cat output'\n";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    let copy = |name| format!("cp '{}' output", fixtures().join(name).display());
    repo.start("none", &copy("cargo-empty.log"));
    assert_contains(&repo.wait("none", "needs-you").to_string(), "ran no tests");
    repo.start("some", &copy("cargo-pass.log"));
    assert_eq!(repo.wait("some", "ready")["gates"][0]["tests"]["passed"], 3);
}

proptest! {
    #![proptest_config(Config {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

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
    assert_contains(&run(case(50_000)).fault.unwrap(), "an element has over 256 attributes");
    let nested: String = (0..20_000).map(|n| format!("<testsuite xmlns:p{n}='u'>")).collect();
    assert_contains(&run(nested).fault.unwrap(), "over 256 namespace prefixes");
    let (many, most) = (case(300), case(256));
    let judged = run(format!("<![CDATA[{many}]]><!--{many}--><?note {many}?>{most}"));
    assert_eq!((judged.fault, judged.tests.map(|it| it.passed)), (None, Some(1)));
}
