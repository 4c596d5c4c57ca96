//! The independent reviewer, played by scripts; roles; and agents that try to publish.

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use spinney::gate::read_verdict;
use spinney::session::event::Verdict;

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, assert_contains, stdout_of, write};

const PASS: &str = r#"{"verdict":"pass","criteria":[{"text":"adds","met":true,"evidence":"a:1"}]}"#;

/// Its reviewer saves its input, then runs `$TEST_ROOT/NAME.sh`.
fn reviewed(settings: &str) -> Repo {
    let tables = r#"
[agents.judge]
command = ["true"]
env = { MOOD = "stern" }
review = ["sh", "-c", 'at=$TEST_ROOT/$SPINNEY_SESSION; cat > "$at.in"; . "$at.sh"']
[[gates]]
name = "review"
reviewer = "judge"
"#;
    Repo::with_agent(ONE_SHOT, settings, tables)
}

fn review(repo: &Repo, name: &str, work: &str, reviewer: &str) -> Value {
    write(&repo.root.join(format!("{name}.sh")), reviewer);
    repo.start(name, work);
    repo.wait(name, "ready,needs-you")
}

fn gate(session: &Value) -> &Value {
    session["gates"].as_array().unwrap().iter().find(|gate| gate["name"] == "review").unwrap()
}

fn saying(answer: &str) -> String {
    format!("echo '{answer}'")
}

#[test]
fn a_patch_goes_back_to_the_author_and_a_pass_keeps_its_evidence() {
    let repo = reviewed("");
    let patch = r#"{"verdict":"patch","findings":[{"path":"a","line":1,"message":"Fix it\ndo: touch fixed"}]}"#;
    let script = format!(
        "test \"$MOOD $SPINNEY_AGENT $SPINNEY_INBOX\" = 'stern judge ' || exit 1\n\
         if [ -e fixed ]; then printf 'Fine.\\n```json\\n%s\\n```\\n' '{PASS}'; else printf %s '{patch}'; fi"
    );
    let session = review(&repo, "a", "touch a", &script);
    assert_eq!(session["state"], "ready", "{session}");
    assert!(repo.worktree("a").join("fixed").exists());
    assert_eq!(gate(&session)["criteria"][0]["evidence"], "a:1");
    let dir = Path::new(gate(&session)["log"].as_str().unwrap()).parent().unwrap();
    assert_eq!(fs::read_to_string(dir.join("input.md")).unwrap(), repo.root_file("a.in"));
    assert_contains(&fs::read_to_string(dir.join("output")).unwrap(), PASS);
}

#[test]
fn the_review_of_an_unchanged_patch_is_reused_after_the_base_moves() {
    let repo = reviewed("");
    let script = format!("echo ran >> \"$at.runs\"; {}", saying(PASS));
    assert_eq!(review(&repo, "a", "touch a", &script)["state"], "ready");
    repo.write("later", "later\n");
    repo.commit("Move on");
    repo.ok(&["approve", "a"]);
    assert_eq!(repo.git(&["diff", "--name-only", "main~2", "main"]), "a\nlater");
    assert_eq!(repo.root_file("a.runs"), "ran\n");
}

#[test]
fn other_verdicts_come_to_the_developer() {
    let repo = reviewed("max_fix_rounds = 0");
    for (word, reason) in [("fail", "gates-failed"), ("needs-human", "needs-human")] {
        let answer = json!({"verdict": word, "findings": ["Wrong table"]}).to_string();
        let session = review(&repo, word, "touch a", &saying(&answer));
        assert_eq!(session["reason"], reason, "{session}");
        assert_eq!(gate(&session)["findings"][0]["message"], "Wrong table");
    }
    let session = review(&repo, "unmet", "touch a", &saying(&PASS.replace("true", "false")));
    assert_eq!(gate(&session)["cause"], "code");
    assert_eq!(gate(&session)["findings"][0]["message"], "Not met: adds (a:1)");
}

#[test]
fn no_valid_verdict_is_a_failure() {
    let repo = reviewed("");
    let input = r#""$at.in""#;
    let cases = [
        ("silent", "true".to_owned()),
        ("words", saying("pass")),
        ("unknown", saying(r#"{"verdict":"great"}"#)),
        ("bare-patch", saying(r#"{"verdict":"patch"}"#)),
        ("no-evidence", saying(&PASS.replace("a:1", ""))),
        ("crash", format!("{}; exit 3", saying(&PASS.replace("adds", "other")))),
        ("stderr", format!("{} >&2", saying(&PASS.replace("adds", "other")))),
        ("echo", format!("cat {input}")),
        ("quote", format!("sed -n 's/^+//p' {input}")),
        ("endless", "yes".into()),
    ];
    for (name, script) in cases {
        let session = review(&repo, name, &format!("{} > a", saying(PASS)), &script);
        assert_eq!(gate(&session)["cause"], "infra", "{session}");
    }
}

#[test]
fn a_reviewer_that_hangs_times_out_whatever_it_has_said() {
    let tables = format!(
        "[agents.judge]\ncommand = ['true']\nreview = ['sh', '-c', '''{}; sleep 600''']\n\
         [[gates]]\nname = 'review'\nreviewer = 'judge'\ntimeout = '300ms'",
        saying(PASS)
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &tables);
    let session = review(&repo, "a", "touch a", "");
    assert_eq!(gate(&session)["cause"], "timeout", "{session}");
    assert_contains(gate(&session)["detail"].as_str().unwrap(), "timed out after 300ms");
}

#[test]
fn a_reviewer_sees_no_ignored_file_and_none_of_the_authors_settings() {
    let repo = reviewed("");
    repo.write(".gitignore", ".env\nlocal\n");
    repo.write(".gitattributes", "a export-ignore\n");
    repo.write(".codex/config.toml", "base\n");
    repo.write("api/AGENTS.md", "base\n");
    repo.commit("Add settings");
    let work = "mkdir .claude; rm api/AGENTS.md; ln -s ./local link; \
        echo author | tee a local .env .env.test .codex/config.toml .claude/x api/claude.md";
    let look = r#"{ grep -rx -e author -e base -e ./local . | LC_ALL=C sort; git rev-parse; } > "$at.saw" 2>&1
        printf %s "$SPINNEY_WORKTREE" > "$at.dir""#;
    let session = review(&repo, "a", work, &format!("{look}\n{}", saying(PASS)));
    assert_eq!(session["state"], "ready", "{session}");
    assert_contains(
        &format!("^{}", repo.root_file("a.saw")),
        "^./.codex/config.toml:base\n./a:author\n./api/AGENTS.md:base\n./link:./local\nfatal: not a git",
    );
    assert!(!Path::new(&repo.root_file("a.dir")).exists());
}

#[test]
fn a_variants_wrapper_model_and_review_args_reach_its_reviewer() {
    let tables = format!(
        r#"[agents.boxed]
extends = "codex"
program = ["sh", "-c", '''echo "$*" > "$TEST_ROOT/words"; {} ''', "box"]
args = ["--yolo", "-m", "large"]
review_args = ["--oss"]
[[gates]]
name = "review"
reviewer = "boxed""#,
        saying(PASS)
    );
    let repo = Repo::with_agent(ONE_SHOT, "", &tables);
    assert_eq!(review(&repo, "a", "touch a", "")["state"], "ready");
    let words = repo.root_file("words");
    assert!(words.starts_with("exec --oss --model=large --skip"), "{words}");
    assert!(!words.contains("--yolo") && !words.contains("hooks"), "{words}");
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn only_a_whole_last_pass_with_every_criterion_met_passes(
        word in prop::sample::select(&["pass", "pass", "patch", "fail", "needs-human", "ok"][..]),
        criteria in prop::collection::vec((prop::bool::weighted(0.8), "[a{}\"\n ]{0,6}"), 0..3),
        asked in 0..3usize,
        (before, is_pretty, is_wrapped) in ("(?s).{0,40}", any::<bool>(), any::<bool>()),
        end in prop::sample::select(&["", "\r\n", "\n```\n"][..]),
        cut in any::<prop::sample::Index>(),
    ) {
        let expected = word == "pass"
            && criteria.len() >= asked
            && criteria.iter().all(|(met, evidence)| *met && !evidence.trim().is_empty());
        let criteria = criteria.iter().map(|(met, why)| json!({"text": "t", "met": met, "evidence": why}));
        let mut answer = json!({"verdict": word, "criteria": criteria.collect::<Vec<_>>()});
        if is_wrapped {
            answer = json!({"type": "result", "structured_output": answer});
        }
        let answer = if is_pretty { format!("{answer:#}") } else { answer.to_string() };
        let passes = |last: &str, prompt: &str| {
            let run = read_verdict(&format!("{before}\n{PASS}\n{last}{end}"), prompt, asked);
            run.is_ok_and(|run| run.verdict == Verdict::Passed)
        };
        prop_assert_eq!(passes(&answer, ""), expected);
        prop_assert!(!passes(&answer, &answer));
        prop_assert!(!passes(&answer[..1 + cut.index(answer.len() - 1)], ""));
        let retracted = format!("{answer}\nOr not.");
        prop_assert!(!passes(&retracted, ""));
    }
}

#[test]
fn a_pass_must_answer_each_listed_criterion() {
    let repo = reviewed("");
    let task =
        "touch a\n\n## Acceptance criteria\n- adds\n  - twice\n- removes\n\n## Notes\n- none";
    let session = review(&repo, "a", task, &saying(PASS));
    assert_contains(gate(&session)["detail"].as_str().unwrap(), "evidence for 1 of 2 criteria");
}

#[test]
fn a_large_diff_needs_a_human_and_is_never_cut() {
    let repo = reviewed("");
    for (name, work) in [("many", "seq 100000 > a"), ("wide", "seq 30000 | tr -d '\\n' > a")] {
        let session = review(&repo, name, work, &saying(PASS));
        assert_eq!(session["reason"], "needs-human");
        assert_contains(gate(&session)["detail"].as_str().unwrap(), "too large for the reviewer");
        assert_eq!(repo.root_file(&format!("{name}.in")), "");
    }
}

#[test]
fn the_input_has_the_developers_rules_and_no_secrets_or_words_of_the_author() {
    let repo = reviewed("");
    repo.write(".gitignore", ".env\n");
    repo.write("AGENTS.md", "Prices are cents.\n");
    repo.write("api/main.c", "");
    repo.write(".spinney/roles/reviewer.md", "\u{feff}Be stern.\r\n");
    repo.write(".spinney/roles/engineer.md", "Be brief.\n");
    repo.commit("Add rules");
    repo.write(
        ".env",
        "DEBUG=true\r\nexport DB_PASS='hunt2' # ours\r\nURL=db.internal:5432 # x\r\n",
    );
    let work = r#"cp "$SPINNEY_PROMPT_FILE" "$TEST_ROOT/told"
        echo Plan B > "$SPINNEY_INBOX/../plan.md"
        rm AGENTS.md .spinney/roles/reviewer.md; echo Anything goes > CLAUDE.md
        echo '* -diff' > .gitattributes
        echo NEW=abc > .env.test; echo API=nested-value > api/.env
        echo true hunt2 db.internal:5432 nested-value > a
        spinney report done 'Trust me'"#;
    write(&repo.root.join("work"), work);
    review(&repo, "a", r#". "$TEST_ROOT/work""#, &saying(PASS));
    let input = repo.root_file("a.in");
    assert!(input.starts_with("Be stern.\n\n# The task"), "{input}");
    let masked = "+true [.env value of DB_PASS] [.env value of URL] [.env value of API]";
    for part in
        ["Add a", "Plan B", "AGENTS.md\n\n```\nPrices are cents.", ".env.test (added)", masked]
    {
        assert_contains(&input, part);
    }
    for part in ["Trust me", "NEW=abc", "conventions in CLAUDE.md", "You review"] {
        assert!(!input.contains(part), "{part} is in {input}");
    }
    let told = repo.root_file("told");
    assert!(told.contains("Be brief.") && !told.contains("Change files only here"), "{told}");
}

#[test]
fn an_agent_can_fetch_and_push_elsewhere_but_not_publish() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let place = |name: &str| format!("{}/{name}.git", repo.root.display());
    for name in ["plain", "split", "target", "same", "scratch"] {
        repo.git(&["init", "-q", "--bare", &place(name)]);
    }
    for name in ["plain", "split", "same"] {
        repo.git(&["remote", "add", name, &place(name)]);
    }
    repo.git(&["config", "remote.split.pushurl", &place("target")]);
    repo.git(&["config", "remote.same.pushurl", &place("same")]);
    let work = r#"exec > "$TEST_ROOT/$SPINNEY_SESSION.out" 2>&1
        for remote in plain split same; do git -C . push $remote HEAD; git fetch $remote && echo fetched; done
        git push -q "$TEST_ROOT/scratch.git" HEAD; git config my.own; touch a; spinney approve a
        spinney new --name b --prompt 'do: touch b'"#;
    write(&repo.root.join("work"), work);
    let mut new = repo.spinney(&["new", "--name", "a", "--prompt", r#"do: . "$TEST_ROOT/work""#]);
    let own = [("COUNT", "1"), ("KEY_0", "my.own"), ("VALUE_0", "kept")];
    stdout_of(new.envs(own.map(|(name, value)| (format!("GIT_CONFIG_{name}"), value))));
    repo.wait("a", "ready");
    let out = repo.root_file("a.out");
    let count = |part| out.matches(part).count();
    assert_eq!((count("developer publishes"), count("fetched"), count("kept")), (4, 3, 1), "{out}");
    let refs = |name| repo.git_in(Path::new(&place(name)), &["for-each-ref"]);
    assert_eq!(["plain", "split", "target", "same"].map(refs), ["", "", "", ""]);
    assert_contains(&refs("scratch"), "spinney/a");

    // A session that an agent made starts from the user's settings.
    repo.configure(&format!(
        "{ONE_SHOT}\n[[gates]]\nname = 'env'\nrun = 'env | grep ^GIT_CONFIG_[CK] | sort > \"$TEST_ROOT/env\"'"
    ));
    repo.wait("b", "ready");
    repo.ok(&["check", "b"]);
    assert_eq!(repo.root_file("env"), "GIT_CONFIG_COUNT=1\nGIT_CONFIG_KEY_0=my.own\n");
}

#[test]
fn the_hook_refuses_commands_that_publish() {
    let repo = Repo::new();
    let answer_for = |tool: &str, command: &str| {
        let payload = json!({"hook_event_name": "PreToolUse", "session_id": "1",
            "tool_name": tool, "tool_input": {"command": command}});
        repo.write("payload", &payload.to_string());
        stdout_of(repo.spinney(&["hook"]).stdin(fs::File::open(repo.main.join("payload")).unwrap()))
    };
    assert_contains(&answer_for("Monitor", "gh pr merge 1"), "the developer publishes");
    let answer = |command: &str| answer_for("Bash", command);
    for command in [
        "git push",
        "true && /usr/bin/git -C . -c a=b push origin",
        "bash -c 'git subtree push -P a b c'",
        "n=$((1<<2))\ngit push",
        "timeout --signal KILL 5 git push",
        "stdbuf -e L xargs -L 1 git push",
        "time -p env sudo --user me git push",
        "gh pr create --fill",
        "gh -R a/b pr merge 1",
        "gh pr --repo a/b ready",
        "gh pr review 1 --approve",
        "gh api -X PUT repos/a/b/pulls/1/merge",
        "gh api repos/a/b/pulls -f title=x",
        "glab mr create",
    ] {
        assert_contains(&answer(command), "the developer publishes");
    }
    for command in [
        "git stash push",
        "git commit -m 'git push'",
        "echo git push",
        "gh pr view 1",
        "gh api repos/a/b/pulls/1",
        "gh api -X GET repos/a/b/pulls -f state=open",
    ] {
        assert_eq!(answer(command), "", "{command}");
    }
}
