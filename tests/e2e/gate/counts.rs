//! Test counts in a session. `gate::counts` has the tests for each runner's logs and reports.

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, write};

const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/runners");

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
fn a_session_whose_gate_ran_no_tests_is_not_ready() {
    let gate = "[[gates]]\nname = 'test'\nrun = 'cat output'\n";
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", gate);
    let copy = |name| format!("cp '{LOGS}/{name}' output");
    repo.start("none", &copy("cargo-empty.log"));
    assert_contains(&repo.wait("none", "needs-you").to_string(), "ran no tests");
    repo.start("some", &copy("cargo-pass.log"));
    assert_eq!(repo.wait("some", "ready")["gates"][0]["tests"]["passed"], 3);
}
