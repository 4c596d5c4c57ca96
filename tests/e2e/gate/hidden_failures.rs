//! Failures that a shell, a second runner, a report or an edited test would hide.

use std::fs;

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};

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
