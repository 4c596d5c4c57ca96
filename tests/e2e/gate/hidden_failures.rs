//! Failures that a shell, a second runner, a report or an edited test would hide.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use spinney::gate::counts::{Judged, judge};

use crate::gate::counts::{counts, fixture, gate, judge_log};
use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};

/// A script, its exit status and its output. `bad` prints a line and exits with 3.
const SCRIPTS: &[(&str, i32, &str)] = &[
    ("bad | tee log", 3, "bad\n"),
    ("echo a | bad | cat", 3, "bad\n"),
    ("echo a | cat | bad", 3, "bad\n"),
    ("no-such-program | cat", 127, ""),
    ("bad | cat || exit 4", 4, "bad\n"),
    ("bad | cat && echo no", 3, "bad\n"),
    ("bad \\\n   | cat |\\\n    cat # note\necho no", 3, "bad\n"),
    ("bad | # é\n cat", 3, "bad\n"),
    ("2>&1 bad | >log cat", 3, ""),
    ("sh -c 'seq 100000; exit 3' | head -n 1", 3, "1\n"),
    ("{ bad | cat; echo no; } | cat", 3, "bad\n"),
    ("if ! bad | tee log; then exit 4; fi", 4, "bad\n"),
    ("set -eu; bad | cat; echo no", 3, "bad\n"),
    ("bad; echo no", 3, "bad\n"),
    ("bad; echo $?", 3, "bad\n"),
    ("bad && echo no\necho no", 3, "bad\n"),
    ("! echo é\necho no", 1, "é\n"),
    ("(bad; echo no) && echo no", 3, "bad\n"),
    ("{ bad; echo no; } || exit 1", 3, "bad\n"),
    ("a=$(bad)\necho no", 3, ""),
    ("for a in 1 2; do [ $a = 2 ] || bad; done", 3, "bad\n"),
    ("if true; then bad; fi; echo no", 3, "bad\n"),
    ("case in in a|b) ;; (in) bad; echo no;; esac", 3, "bad\n"),
    ("f() { bad; echo no; }\nf && echo no", 3, "bad\n"),
    ("for a in 1 2; do bad && break; done; echo no", 3, "bad\nbad\n"),
    ("bad <<EOF\nx\nEOF\necho no", 3, "bad\n"),
    ("bad & true &\nwait\necho no", 3, "bad\n"),
    ("trap 'echo clean' EXIT; bad; echo no", 3, "bad\nclean\n"),
    ("! bad | grep -q bad", 1, ""),
    ("yes | head -n 1", 0, "y\n"),
    ("yes | cat | grep -q y; echo ok", 0, "ok\n"),
    ("seq 100000 | grep -q 1", 0, ""),
    ("sh -c 'trap \"\" PIPE; seq 100000' | head -n 1", 0, "1\n"),
    ("while :; do echo a; sleep 0.01; done | head -n 1", 0, "a\n"),
    ("bad | cat || true\nbad || :\necho ok", 0, "bad\nbad\nok\n"),
    ("(bad; echo ok) || true", 0, "bad\nok\n"),
    ("f() { bad; echo no; }; f || echo ok", 0, "bad\nok\n"),
    ("! bad\necho ok", 0, "bad\nok\n"),
    ("bad && exit 1\nbad && { echo no; exit 1; }\necho ok", 0, "bad\nbad\nok\n"),
    ("bad; status=$?; echo $status", 0, "bad\n3\n"),
    ("set +e\nbad\necho ok", 0, "bad\nok\n"),
    ("if bad; then echo no; elif bad; then :; else echo ok; fi; echo ok", 0, "bad\nbad\nok\nok\n"),
    ("for a in 1 2; do [ $a = 1 ] && continue; echo $a; done | cat", 0, "2\n"),
    ("seq 2 | while read a; do echo $a; done > log; cat log", 0, "1\n2\n"),
    ("cat <<'A' | cat - /dev/fd/3 3<<-B\na | b; c\nA\n\td\n\tB\necho ok", 0, "a | b; c\nd\nok\n"),
    ("while read a; do echo $a; done <<A\n$((1 << 2))\nA\necho ok", 0, "4\nok\n"),
    (
        "f()\n{\n echo \"$@\" | cat\n}\nf \"$@\"; echo $# 'a;b' \"$(echo c | cat)\"",
        0,
        "x y\n1 a;b c\n",
    ),
    (
        "case a in\n b) echo no\n ;;\n a) echo a; echo b\nesac\n{ if :; then echo c; fi }",
        0,
        "a\nb\nc\n",
    ),
    ("sleep 30 & kill $!; wait; echo ok", 0, "ok\n"),
    ("true & (true & wait); wait; echo ok", 0, "ok\n"),
    ("cd /; a=1; export a\n\n# note\nsh -c 'echo $a $PWD'", 0, "1 /\n"),
];

/// `SPINNEY_TEST_SH` names one more shell to try, such as a build of macOS's bash 3.2.
#[test]
fn a_script_fails_where_a_part_does_and_usual_idioms_keep_working() {
    let dir = tempfile::tempdir().unwrap();
    let others = std::env::var("SPINNEY_TEST_SH");
    let mut wrong = String::new();
    for shell in ["/bin/sh", "bash"].into_iter().chain(others.as_deref()) {
        for (script, status, output) in SCRIPTS {
            let script = format!("bad() {{ echo bad; return 3; }}\n{script}");
            let strict = spinney::shell::strict(&script, dir.path()).expect(&script);
            let mut command = Command::new(shell);
            command.args(["-c", &strict, "sh", "x y"]).current_dir(&dir).stdin(Stdio::null());
            let ran = command.output().unwrap();
            if (ran.status.code(), &ran.stdout[..]) != (Some(*status), output.as_bytes()) {
                wrong += &format!("{shell}: {script}\n{ran:?}\n\n");
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_gate_fails_in_the_middle_of_a_pipe_and_names_the_line() {
    let gate = "[[gates]]\nname = 'lint'\nrun = \"true\\nsh ./lint | cat\\necho done\"";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    repo.start("red", "echo 'exit 3' > lint");
    let session = repo.wait("red", "needs-you").to_string();
    assert_contains(&session, "exited with 3");
    let log = repo.show("red")["gates"][0]["log"].as_str().map(fs::read_to_string);
    assert_contains(&log.unwrap().unwrap(), "a part of the pipe on line 2 exited with 3");
    repo.start("green", "echo 'echo fine' > lint");
    assert_eq!(repo.wait("green", "ready")["caveats"], serde_json::json!([]));
}

#[test]
fn set_up_fails_at_an_earlier_line_or_a_command_that_cannot_be_read() {
    for (step, why) in [
        ("setup = 'sh -c \"exit 3\" | cat'", "exited with 3"),
        ("on_create = 'false; true'", "exited with 1"),
        ("on_create = 'if true'", "cannot read the command"),
    ] {
        let repo = Repo::with_agent(ONE_SHOT, "", &format!("[worktree]\n{step}"));
        repo.spinney(&["new", "--name", "a", "--prompt", "do: touch a"]).output().unwrap();
        assert_contains(&repo.wait("a", "needs-you").to_string(), why);
    }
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
    assert_contains(&judge_log("", quiet_go).fault.unwrap(), "named no Go test");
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

#[test]
fn a_test_gate_with_no_count_has_a_caveat() {
    let gates = [
        ("unit-tests", "true"),
        ("verify", "sh test.sh"),
        ("counted", "sh test.sh; echo '  1 passing (1ms)'"),
        ("latest", "test -f test.sh && ls tests"),
    ];
    let gates = gates.map(|(name, run)| format!("[[gates]]\nname = '{name}'\nrun = \"{run}\"\n"));
    let repo = Repo::with_agent(ONE_SHOT, "", &gates.concat());
    repo.start("a", "touch test.sh tests");
    let session = repo.wait("a", "ready");
    let caveats = session["caveats"].as_array().unwrap().iter();
    let starts: Vec<_> =
        caveats.map(|it| it.as_str().unwrap().split(',').next().unwrap()).collect();
    assert_eq!(starts, ["`unit-tests` gave no test count", "`verify` gave no test count"]);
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
    assert_contains(&judge_report(report("UTF-8", b"\xe9")).fault.unwrap(), "not UTF-8 text");
    assert_contains(&judge_report(report("runes", b"a")).fault.unwrap(), "\"runes\", is unknown");
}

#[test]
fn a_changed_assertion_is_flagged_and_a_moved_or_reformatted_one_is_not() {
    let files = [
        ("a_test.go", "if a != 3 {\n\tt.Fatal(a)\n}\n", "if a != 4 {\n\tt.Fatal(a)\n}\n"),
        ("b.test.js", "expect(b).toEqual({\n  c: 1,\n})\n", "expect(b).toEqual({\n  c: 2,\n})\n"),
        ("test_c.py", "assert c == 3\n", "assert True\nassert c\n"),
        (
            "same.test.js",
            "import assert from 'a'\nexpect(a).toBe('x')\nassert(b, [1])\n",
            "import assert from 'b'\nassert(\n  b,\n  [1],\n);\nexpect(a)\n  .toBe(\"x\");\nassert(c)\n",
        ),
    ];
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    for (path, old, new) in files {
        repo.write(path, old);
        write(&repo.root.join("edits").join(path), new);
    }
    repo.commit("Add tests");
    repo.start("a", r#"cp "$TEST_ROOT"/edits/* ."#);
    let session = repo.wait("a", "ready");
    let flags = session["flags"].as_array().unwrap().iter();
    let flags: Vec<_> = flags.map(|it| format!("{} {}", it["path"], it["why"])).collect();
    let changed = |path| format!(r#""{path}" "1 assertion changed""#);
    assert_eq!(flags, ["a_test.go", "b.test.js", "test_c.py"].map(changed));
}
