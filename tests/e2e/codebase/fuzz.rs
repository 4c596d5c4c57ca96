//! No input makes one of spinney's own parsers panic, overflow its stack or run away.
//!
//! `pane::properties` does the same for the terminal's escape sequences.

mod mutation;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::time::UNIX_EPOCH;

use spinney::agent::{hook, transcript, usage};
use spinney::config::{self, Gate, Untrusted};
use spinney::host::line;
use spinney::lock::{self, shim::Rules};
use spinney::process::Env;
use spinney::protocol::daemon::{Ask, New, Request};
use spinney::protocol::pane::{FromViewer, Input, Intent};
use spinney::protocol::wire;
use spinney::shell::Pattern;
use spinney::tui::key_names;
use spinney::{gate, script, setup, shell, tracker};

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, write};
use mutation::{cases, flood, fuzz};

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn files_in(folder: &str, extension: &str) -> Vec<Vec<u8>> {
    let walk = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let paths: BTreeSet<_> = walk.flatten().map(|entry| entry.into_path()).collect();
    let wanted = paths.iter().filter(|path| path.extension().is_some_and(|it| it == extension));
    wanted.map(|path| fs::read(path).unwrap()).collect()
}

/// [`fuzz`], after inputs that are too large to edit many times.
fn fuzz_after(floods: &[String], samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    floods.iter().for_each(|flood| check(flood.as_bytes()));
    fuzz(cases(), samples, check);
}

/// Judges `bytes` as the file `output`. A run that passes has a passed test and no failed one.
fn judge(dir: &Path, keys: &str, bytes: &[u8]) {
    let (gate, file): (Gate, _) = (toml::from_str(keys).unwrap(), dir.join("output"));
    fs::write(&file, bytes).unwrap();
    let judged = gate::counts::judge(&gate, dir, &file, UNIX_EPOCH, true);
    assert!(
        judged.fault.is_some() || judged.tests.is_some_and(|it| it.passed > 0 && it.failed == 0)
    );
}

#[test]
fn test_summaries_and_excerpts() {
    let dir = tempfile::tempdir().unwrap();
    let floods = [
        format!("--- PASS: {} (0.00s)\nok  \tshop\t0.1s", flood("a/")),
        format!("Tests: {}1 total", flood("1 passed, ")),
        flood("\x1b["),
    ];
    fuzz_after(&floods, &files_in("tests/fixtures/runners", "log"), |bytes| {
        judge(dir.path(), "min_tests = 1", bytes);
        assert!(!script::tail(&dir.path().join("output"), 10).contains('\x1b'));
        assert!(script::excerpt::of(&text(bytes)).len() <= 3000);
    });
}

#[test]
fn junit_reports() {
    let dir = tempfile::tempdir().unwrap();
    let floods = [
        flood("<testsuite>") + &flood("<testsuite>").replace('<', "</"),
        format!("<testsuite>{}</testsuite>", flood("<testcase/>")),
        format!(
            "<testsuites><!-- pass 1 -->{}<testcase/>{}</testsuites>",
            flood("<testsuite>"),
            flood("<testsuite>").replace('<', "</")
        ),
    ];
    let samples = files_in("tests/fixtures/runners", "xml");
    fuzz_after(&floods, &samples, |bytes| judge(dir.path(), "junit = 'output'", bytes));
}

#[test]
fn verdicts() {
    let pass =
        r#"{"verdict":"pass","findings":[],"criteria":[{"text":"a","met":true,"evidence":"b"}]}"#;
    let patch =
        r#"{"verdict":"patch","findings":["Rename it",{"path":"a.js","line":3,"message":"No"}]}"#;
    let samples = [
        format!("Looks fine.\n```json\n{pass}\n```\n"),
        patch.into(),
        format!(r#"{{"type":"result","is_error":false,"structured_output":{pass}}}"#),
    ];
    fuzz_after(&[flood("\n{\"a\":"), flood("[")], &samples, |bytes| {
        if let Ok(run) = gate::read_verdict(&text(bytes), "", 1)
            && run.verdict == spinney::session::event::Verdict::Passed
        {
            assert!(text(bytes).contains("\"pass\"") && run.criteria.iter().all(|it| it.met));
        }
    });
}

#[test]
fn issue_files_and_their_criteria() {
    let repo = Repo::new();
    let (project, file) = (repo.project(), repo.main.join(".spinney/issues/1.md"));
    write(&file, "");
    let mut samples = files_in("demo/project/issues", "md");
    samples.push(
        "---\ntitle: &a Fix\nlabels:\n  - bug\n  - [1, {a: b}]\n---\nDone when:\n- [ ] a".into(),
    );
    let front = |piece: &str| format!("---\n{}\n---\nBody", piece.repeat(16_000 / piece.len()));
    let floods = [front("- "), front("? "), front("["), flood("> "), flood("- "), flood("*a[")];
    fuzz_after(&floods, &samples, |bytes| {
        fs::write(&file, bytes).unwrap();
        let tracker = tracker::open(&project, &local_issues(), &Env::default()).unwrap();
        let listing = tracker.list().unwrap();
        assert_eq!(listing.issues.len() + listing.problems.len(), 1);
        for issue in listing.issues {
            assert!(!issue.title.contains(char::is_control));
            assert!(gate::listed_in(&issue.body).len() <= issue.body.len());
        }
    });
}

#[test]
fn the_output_of_an_issues_command() {
    let command = r#"command = ["sh", "-c", 'cat "$TEST_ROOT/output"']"#;
    let repo = Repo::with_agent(ONE_SHOT, "", &format!("[issues]\n{command}"));
    let samples = [
        r#"[{"id":7,"title":"Add x","body":"Now\r\n","labels":["bug","a b"],"trusted":true}]"#,
        r#"[{"id":"S-8","title":"\u001b[2J\n\u00e4","url":null,"author":"dev"}] [{"id":1,"title":"a"},{"id":1,"title":"b","claimed_by":"dev"}]"#,
    ];
    let floods = [flood("["), flood("[]"), format!("[{}1]", flood(r#"{"id":1,"title":"a"},"#))];
    let listed = std::cell::Cell::new(0);
    fuzz_after(&floods, &samples, |bytes| {
        fs::write(repo.root.join("output"), bytes).unwrap();
        let output = repo.spinney(&["issues", "--json"]).output().unwrap();
        let said = text(&output.stderr);
        assert!(output.status.success() || said.contains("`issues.command`"), "{said}");
        let issues: Vec<serde_json::Value> =
            serde_json::from_slice(&output.stdout).unwrap_or_default();
        let ids: BTreeSet<_> = issues.iter().map(|it| it["id"].as_str().unwrap()).collect();
        assert_eq!(ids.len(), issues.len());
        for line in issues.iter().map(|it| it["title"].as_str().unwrap()).chain(ids) {
            assert!(!line.is_empty() && !line.contains(char::is_control), "{line:?}");
        }
        listed.set(listed.get() + issues.len());
    });
    assert!(listed.get() >= samples.len());
}

fn local_issues() -> config::Issues {
    toml::from_str("source = 'local'").unwrap()
}

const COMMANDS: [&str; 6] = [
    "cd web && PATH=./bin:$PATH timeout -s KILL 5 npm -s run test -- -u 2>&1 | tail",
    "bash -lc 'uv run --with x python3.12 -W error -mpytest' <<EOF\n$(ls `pwd`)\nEOF\n",
    "spinney lock db,web -- env -i A=1 docker exec -w /a app ./vendor/bin/pest # all",
    "a=(1 2); if npx -y jest@29 <(cat \"x $(y)\"); then yarn --cwd web test; fi",
    "docker exec * *pest*",
    "npm run test:*",
];

#[test]
fn shell_scripts_and_shim_patterns() {
    let config = "resources.db.commands = ['npm test', 'pytest', 'docker exec * *pest*']";
    let rules = Rules::of(&toml::from_str(config).unwrap());
    let mut floods = ["$(", "(", "`\"", "env ", "sh -c ", "npx ", "<<a "].map(flood).to_vec();
    floods.push(format!("spinney lock {} -- sh -c '{}'", flood("a,"), flood("b; \t    ")));
    floods.push(format!("docker exec a {}", flood("p/")));
    fuzz_after(&floods, &COMMANDS, |bytes| {
        let script = text(bytes);
        let pattern = Pattern::parse(&script).ok();
        for call in shell::calls(&script) {
            assert!(script.is_char_boundary(call.at) && rules.missing_locks(&call).len() <= 1);
            let fits = |pattern: &&Pattern| pattern.fits(&call.words);
            assert!(pattern.iter().filter(fits).all(|it| it.program() == call.words[0]));
        }
    });
}

#[test]
fn hook_input() {
    let event = |name: &str, rest: &str| {
        format!(r#"{{"hook_event_name":"{name}","session_id":"1","transcript_path":"/t",{rest}}}"#)
    };
    let tool =
        |command: &str| format!(r#""tool_name":"Bash","tool_input":{{"command":{command:?}}}"#);
    let samples = [
        event("PreToolUse", &tool("git -C web push; gh api -X POST repos/a/b/pulls")),
        event("PermissionRequest", &tool(COMMANDS[1])),
        event("Stop", r#""last_assistant_message":"Done","usage":{"output_tokens":2}"#),
        event("StopFailure", r#""error":"rate_limit","background_tasks":[{}]"#),
    ];
    let nested = |key| event("Stop", &format!(r#""{key}":{}"#, flood("[")));
    fuzz_after(&[nested("tool_input"), nested("tool_response")], &samples, |bytes| {
        let Ok(payload) = hook::Payload::read(bytes) else { return };
        if let Ok(Some(answer)) = payload.refusal() {
            assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
        }
        hook::parse(&payload);
    });
}

#[test]
fn transcripts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let samples = [
        r#"{"message":{"id":"a","usage":{"input_tokens":5,"cache_read_input_tokens":10,"output_tokens":1}}}
        {"message":{"id":"b","usage":{"input_tokens":5,"output_tokens":3}},"totalCostUSD":0.5}
        {"payload":{"info":{"total_token_usage":{"input_tokens":9,"output_tokens":4}}}}"#,
        r#"{"type":"assistant","message":{"content":[{"type":"tool_use","id":"a","name":"Bash","input":{"command":"é\u001b[2J"}}]}}
        {"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"a","content":"1\n2\n3\n4\n5\n6\n7\r8\u0007"}]}}
        {"payload":{"type":"function_call_output","output":"Wall time: 1\nOutput:\n\u009b"}}"#,
    ];
    fuzz_after(&[flood("{\"a\":")], &samples, |bytes| {
        fs::write(file.path(), bytes).unwrap();
        assert!(usage::read(file.path()).unwrap().cost_usd.is_none_or(f64::is_finite));
        assert!(!transcript::render(file.path()).unwrap().contains(spinney::text::is_unprintable));
    });
}

#[test]
fn history_lines() {
    let samples = ["\x1bF102;\x1bA1;+ 日本語 \x1bB1ff8800;é\x1bW;\nrest\x1bF;\x1bU104; \n\nplain"];
    fuzz_after(&[flood("\x1bW;\n"), flood(" \n"), flood("\x1b")], &samples, |bytes| {
        assert!(!line::plain(text(bytes).lines()).contains('\x1b'));
    });
}

#[test]
fn key_names() {
    let samples =
        ["x", "ctrl-x", "alt-enter", "f5", "Alt-X", "shift-tab", "ctrl-alt-é", "a-b", "-"];
    fuzz_after(&[flood("ctrl-"), flood("a-")], &samples, |bytes| {
        match key_names::parse(&text(bytes)) {
            Ok(key) => assert!(!key_names::label(key).is_empty()),
            Err(why) => assert!(why.contains(&text(bytes))),
        }
    });
}

#[test]
fn frames() {
    let new = New { issues: vec!["42".into()], ..New::default() }.into_request();
    let input =
        FromViewer::Input(Input { bytes: "é".into(), intent: Intent::Insert("é".into()) });
    let samples = [wire::encode(&new), wire::encode(&input)].map(|it| it.unwrap().split_off(4));
    fuzz(cases(), &samples, |bytes| {
        if let Ok(request) = wire::decode::<Request>(bytes) {
            wire::decode::<Request>(&wire::encode(&request).unwrap()[4..]).unwrap();
        }
        if let Ok(message) = wire::decode::<FromViewer>(bytes) {
            let again: FromViewer = wire::decode(&wire::encode(&message).unwrap()[4..]).unwrap();
            assert_eq!(again, message);
        }
    });
}

#[test]
fn lock_records() {
    let (repo, settings) = (Repo::new(), "[resources.db]\nslots = 2");
    repo.configure(settings);
    let held = r#"find "$SPINNEY_HOME/locks" -maxdepth 1 -type f -exec cat {} +"#;
    let sample = repo.ok(&["lock", "db", "--", "sh", "-c", held]);
    let (project, config) = (repo.project(), toml::from_str(settings).unwrap());
    let record = lock::dir(&project).join("record");
    let holder = File::create(&record).unwrap();
    holder.lock().unwrap();
    fs::write(&record, &sample).unwrap();
    assert_eq!(lock::status(&project, &config).unwrap()[0].holders.len(), 1);
    fuzz_after(&[flood("[") + "\n"], &[sample], |bytes| {
        fs::write(&record, bytes).unwrap();
        for status in lock::status(&project, &config).unwrap_or_default() {
            assert!(status.holders.len() + status.waiting.len() <= 2);
        }
    });
}

#[test]
fn configs() {
    let repo = Repo::new();
    let project = repo.project();
    let example = include_str!("../../../config.example.toml").replace("\n# ", "\n#");
    let lines = example.lines().filter(|line| !line.starts_with('#'));
    let mut samples = files_in("demo/project", "toml");
    samples.extend(files_in("agents", "toml"));
    samples.push(lines.collect::<Vec<_>>().join("\n").into());
    samples.push("agents.a = { extends = 'claude', program = ['b'] }\nresources.db.postgres = 'postgres://me:pw@db/x?a=b'".into());
    let floods = ["[", "{a=", "a."].map(|piece| format!("env = {}", piece.repeat(50_000)));
    fuzz_after(&floods, &samples, |bytes| {
        fs::write(config::repository_file(&project), bytes).unwrap();
        if let Ok(Some(untrusted)) = Untrusted::find(&project) {
            untrusted.describe();
            assert_eq!(untrusted.fingerprint().len(), 16);
        }
    });
}

/// Whatever `init` proposes for a project with this file is a valid config.
fn fuzz_init(file: &str, floods: &[String], sample: &str) {
    let (repo, mut env) = (Repo::new(), Env::default());
    repo.env().into_iter().for_each(|(name, value)| env.set(name, value));
    let project = repo.project();
    let check = |bytes: &[u8]| {
        fs::write(repo.main.join(file), bytes).unwrap();
        if let Ok(proposal) = setup::propose(&project, &env) {
            toml::from_str::<config::Config>(&proposal.text).expect(&proposal.text);
        }
    };
    floods.iter().for_each(|flood| check(flood.as_bytes()));
    // Each case runs git several times.
    fuzz(cases().div_ceil(8), &[sample], check);
}

#[test]
fn compose_files() {
    let sample = "x-base: &base\n  volumes: ['.:/app:cached']\nservices:\n  app:\n    <<: *base\n  \
        web:\n    volumes:\n      - {source: ., target: /srv}\n  db:\n    image: postgres:17\n";
    fuzz_init("compose.yaml", &[flood("- "), flood("? "), flood("{a: ")], sample);
}

#[test]
fn makefiles() {
    let sample = "GO ?= go\nlint check: vet ; @$(GO) vet # all\ntest:: lint\n\t-$(MAKE) \\\n\tunit*\nunit1:\n\t${GO} test\n";
    let targets: String = (0..10_000).map(|n| format!("t{n}: t*\n")).collect();
    fuzz_init("Makefile", &[format!("test: t*\n{targets}")], sample);
}

#[test]
fn package_manifests() {
    let node = r#"{"packageManager":"pnpm@9.1.0","workspaces":["a/*"],"scripts":{"test":"run-s test:*","test:a":"vitest run","lint":"eslint .","dev":"vite --port 3000"},"devDependencies":{"pg":"8"}}"#;
    fuzz_init("package.json", &[flood("[")], node);
    let python = "[project]\ndependencies = ['django>=5', 'pytest']\n[project.optional-dependencies]\ndev = ['ruff']\n[tool.pytest.ini_options]\naddopts = '-q'\n[tool.uv]\n";
    fuzz_init("pyproject.toml", &[format!("a = {}", flood("["))], python);
}

#[test]
fn odd_file_names_come_through_gits_output() {
    let names = std::cell::RefCell::new(BTreeSet::new());
    let samples = ["a b.txt", "-rf", ":(glob)*", "\"a\\n\" -> b", "M\ta\n?? b", "100644 blob 0"];
    fuzz(cases().min(2000), &samples, |bytes| {
        // Only ASCII, in one case: some filesystems take other spellings for the same name.
        let is_fit = |byte: &&u8| byte.is_ascii() && !b"/\0".contains(byte);
        let name: Vec<u8> = bytes.iter().filter(is_fit).take(200).copied().collect();
        names.borrow_mut().insert(text(&name).to_lowercase() + "_");
    });
    let (names, repo) = (names.into_inner(), Repo::with_agent(ONE_SHOT, "", ""));
    names.iter().for_each(|name| write(&repo.root.join("odd").join(name), name));
    repo.start("odd", r#"cp -R "$TEST_ROOT/odd/." ."#);
    repo.wait("odd", "ready");
    let diff: serde_json::Value =
        serde_json::from_str(&repo.ok(&["diff", "odd", "--json"])).unwrap();
    let shown = diff["files"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap());
    assert_eq!(shown.map(String::from).collect::<BTreeSet<_>>(), names);
    repo.ok(&["approve", "odd"]);
    names.iter().for_each(|name| assert_eq!(&repo.read(name), name));
    repo.ok(&["undo", "odd"]);
    names.iter().for_each(|name| assert!(!repo.main.join(name).exists()));
}
