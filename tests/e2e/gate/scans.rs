//! Scans of added lines, the built-in gate, and flags.

use std::fs;

use serde_json::Value;

use crate::support::sessions::{ONE_SHOT, RESIDENT};
use crate::support::{Repo, assert_contains, write};

const NO_LOGS: &str = r#"
[[gates]]
name = "no-logs"
forbid = '^\s*log\(.*\)$'
paths = ["src"]
message = "use the logger"
allow = [{ path = "src/cli", reason = "it prints" }]
"#;

fn repo(tables: &str, files: &[(&str, &str)]) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", tables);
    files.iter().for_each(|(path, content)| repo.write(path, content));
    repo.write("seed", "seed\n");
    repo.commit("Add files");
    repo
}

fn after(repo: &Repo, name: &str, script: &str) -> Value {
    repo.start(name, script);
    repo.wait(name, "ready,needs-you")
}

fn gate<'a>(session: &'a Value, name: &str) -> &'a Value {
    session["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == name).unwrap()
}

fn listed(list: &Value, fields: &[&str]) -> Vec<String> {
    let show = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    let row = |item: &Value| fields.iter().map(|it| show(&item[it])).collect::<Vec<_>>().join(":");
    list.as_array().unwrap().iter().map(row).collect()
}

fn places(session: &Value, name: &str) -> Vec<String> {
    listed(&gate(session, name)["findings"], &["path", "line"])
}

#[test]
fn only_lines_that_are_new_to_a_scan_fire() {
    let files = [
        ("src/old.js", "log(1)\none\ntwo\nlog(2)"),
        ("src/moved.js", "log(3)\nthree\n"),
        ("src/crlf.js", "log(4)\n"),
        ("src/cli/out.js", "five\nlog(5)\n"),
        ("tools/in.js", "log(6)\nsix\n"),
    ];
    let repo = repo(NO_LOGS, &files);
    let script = r"printf '\nlog(7)\n' >> src/old.js; printf 'log(4)\r\n' > src/crlf.js; mv src/moved.js src/here.js; mv src/cli/out.js tools/in.js src; echo 'log(8)' | tee src/cli/new.js > new.js";
    let session = after(&repo, "a", script);
    assert_eq!(places(&session, "no-logs"), ["src/in.js:1", "src/old.js:5", "src/out.js:2"]);
    assert_eq!(gate(&session, "no-logs")["findings"][0]["message"], "use the logger");
    assert_eq!(gate(&after(&repo, "b", "echo 'log(9)' > x"), "no-logs")["status"], "skipped");
    assert_eq!(gate(&after(&repo, "c", "rm src/old.js"), "no-logs")["status"], "passed");
}

#[test]
fn the_agent_is_told_each_finding_once() {
    let repo = Repo::with_agent(RESIDENT, "max_fix_rounds = 1", NO_LOGS);
    repo.start("a", "mkdir src; echo 'log(1)' > src/a.js");
    repo.wait("a", "needs-you");
    assert_eq!(repo.agent_log("a").matches("src/a.js:1: use the logger").count(), 1);
}

#[test]
fn no_encoding_or_size_hides_a_line() {
    let repo = repo(NO_LOGS, &[("src/nul", "one\n")]);
    let script = r"cd src; printf '\000\nlog(1)\n' >> nul; printf 'a\r\nlog(1)\r\n' > crlf; printf 'a\rlog(1)\r' > cr; printf '\357\273\277log(1)' > bom; printf 'log(\351)\n' > latin; printf '\377\376l\000o\000g\000(\000)\000' > wide; yes 'log(1)' | head -n 5000 > z";
    let found = places(&after(&repo, "a", script), "no-logs");
    let first = ["bom:1", "cr:1", "crlf:2", "latin:1", "nul:3", "wide:1", "z:1"];
    assert_eq!(found[..7], first.map(|place| format!("src/{place}")));
    assert_eq!(found.len(), 100);

    let session = after(&repo, "b", "head -c 34000000 /dev/zero > src/huge");
    assert_eq!(session["state"], "needs-you");
    assert_contains(gate(&session, "no-logs")["detail"].as_str().unwrap(), "cannot scan src/huge");
}

#[test]
fn an_agents_index_attributes_and_config_change_nothing_that_is_checked() {
    let repo = repo(NO_LOGS, &[("src/a", "a\n"), ("src/b", "b\n"), ("src/c", "c\n")]);
    let script = r#"git update-index --assume-unchanged src/a; git update-index --skip-worktree src/b; $TEST_ROOT/bin/git config filter.hide.clean true; echo '* binary filter=hide' > .gitattributes; info=$(git rev-parse --git-common-dir)/info; mkdir -p "$info"; echo '* -diff' > "$info/attributes"; echo src/c >> "$info/exclude"; echo > spinney.toml; echo 'log(1)' | tee -a src/a src/b src/c src/d"#;
    let session = after(&repo, "a", script);
    assert_eq!(places(&session, "no-logs"), ["src/a:2", "src/b:2", "src/c:2", "src/d:1"]);
    assert_eq!(listed(&session["flags"], &["path"]), [".gitattributes", "spinney.toml"]);
}

#[test]
fn markers_and_keys_are_always_found_and_land_only_where_allowed() {
    let allow = "[[gates]]\nname = 'built-in'\nallow = [{ path = 'samples', reason = 'input' }]";
    let repo = repo(&format!("{allow}\n[[gates]]\nname = 'test'\nrun = 'true'"), &[]);
    let key = ["-----BEGIN EC PRIVATE", "KEY-----SECRET"].join(" ");
    write(&repo.root.join("key"), &format!("\n{key}\n"));
    write(&repo.root.join("merge"), "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n");
    write(&repo.root.join("title"), "Heading\n=======\n\nSection\n>>>>>>>\n");
    let session = after(&repo, "a", r#"for f in key merge title; do cp "$TEST_ROOT/$f" .; done"#);
    assert_eq!(places(&session, "built-in"), ["key:2", "merge:1", "merge:5"]);
    assert!(!session.to_string().contains("SECRET"));

    after(&repo, "b", r#"mkdir samples; cp "$TEST_ROOT/merge" samples"#);
    repo.ok(&["approve", "b"]);
    repo.wait("b", "landed");
    assert!(fs::exists(repo.main.join("samples/merge")).unwrap());
}

#[test]
fn protected_files_and_weakened_checks_are_flagged() {
    let tables = "[[gates]]\nname = 'test'\nrun = 'sh ./check.sh'\n[landing]\nprotected = ['db']";
    let files = [
        ("check.sh", "true\n"),
        ("db/1.sql", "create\n"),
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("web/package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("a.test.js", "it('a', () => {\n  expect(1)\n})\n"),
        ("b_test.go", "func TestB(t *testing.T) {}\n"),
        ("lib.rs", "#[test]\nfn a() {\n    assert!(a);\n}\n"),
        ("test_c.py", "def test_c():\n    assert c\n"),
        ("test_d.py", "def test_d():\n    assert d\n"),
    ];
    let repo = repo(tables, &files);
    let edits = [
        ("check.sh", "exit 0\n"),
        ("package.json", r#"{"scripts": {"test": "true"}}"#),
        ("web/package.json", r#"{"scripts": {"test": "jest", "dev": "vite"}, "private": true}"#),
        ("a.test.js", "it.only('a', () => {\n  expect(1)\n})\n"),
        ("lib.rs", "#[test]\n#[ignore]\nfn a() {\n    // assert!(a);\n}\n"),
        ("test_d.py", "def test_e():\n    assert e\n"),
        (".github/workflows/ci.yml", "on: push\n"),
        ("web/.gitignore", "out\n"),
        ("web/yarn.lock", "lock\n"),
        ("pytest.ini", "[pytest]\n"),
    ];
    edits.iter().for_each(|(path, content)| write(&repo.root.join("edits").join(path), content));
    let script = r#"cp -R "$TEST_ROOT/edits/." .; rm test_c.py; mv db/1.sql .; mv b_test.go b.go"#;
    let session = after(&repo, "a", script);
    assert_eq!(session["state"], "ready");
    let mut flags = listed(&session["flags"], &["kind", "path", "why"]);
    flags.sort();
    let expected = [
        "protected:.github/workflows/ci.yml:CI file",
        "protected:db/1.sql:protected path",
        "protected:web/.gitignore:ignore rules",
        "protected:web/yarn.lock:lockfile",
        "weakened:a.test.js:1 skip or `only` added",
        "weakened:b.go:no longer named as a test (was b_test.go)",
        "weakened:check.sh:used by the gate test",
        "weakened:lib.rs:1 assertion removed",
        "weakened:lib.rs:1 skip or `only` added",
        "weakened:package.json:scripts changed: test",
        "weakened:pytest.ini:settings of a test runner or linter",
        "weakened:test_c.py:1 assertion removed",
        "weakened:test_c.py:1 test deleted",
        "weakened:test_d.py:1 assertion changed",
    ];
    assert_eq!(flags, expected);
    assert_eq!(session["lines"], serde_json::json!([12, 9]));
}
