//! The developer's data, secrets and variables stay out of a session's reach.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

const SERVER: &str = "DATABASE_URL=postgres://app:made-up-value@db.invalid/shop\n";
const QUESTION: &str = "Let agents and gates use this database?";
const NEW: [&str; 5] = ["new", "--name", "a", "--prompt", "do: echo 1 > a"];

fn project(agent: &str, settings: &str, tables: &str, env: &str) -> Repo {
    let repo = Repo::with_agent(agent, settings, tables);
    repo.write(".gitignore", ".env\n.env.*\n!.env.example\n");
    repo.commit("Ignore settings");
    repo.write(".env", env);
    repo
}

fn gate(run: &str) -> String {
    format!("[[gates]]\nname = 'check'\nrun = '''{run}'''\n")
}

fn has_sessions(repo: &Repo) -> bool {
    repo.ok(&["list", "--json"]).contains("\"name\"")
}

#[test]
fn paths_in_urls_lead_into_the_worktree_and_the_clean_checkout() {
    let run = r#"pwd -P > "$TEST_ROOT/checkout"; cp .env "$TEST_ROOT/checked""#;
    let repo = project(ONE_SHOT, "", &gate(run), "");
    let settings = |dir: &str| format!("A=sqlite:///{dir}/dev.db?mode=rw\nB=file://{dir}?x\n");
    let main = repo.main.to_str().unwrap();
    repo.write(".env", &settings(main));
    for name in [".env.live", ".env.staging", ".env.staging.local", ".env.test.local"] {
        repo.write(name, "A=1\n");
    }
    repo.start("a", "echo 1 > a");
    assert_eq!(repo.wait("a", "ready")["flags"], Value::Array(Vec::new()));
    let worktree = repo.worktree("a");
    let cloned = fs::read_to_string(worktree.join(".env")).unwrap();
    assert_eq!(cloned, settings(worktree.to_str().unwrap()));
    assert_eq!(repo.root_file("checked"), settings(repo.root_file("checkout").trim()));
    let names = fs::read_dir(worktree).unwrap().map(|it| it.unwrap().file_name());
    let others: Vec<_> = names.filter(|it| it.to_string_lossy().starts_with(".env.")).collect();
    assert_eq!(others, [".env.test.local"]);
}

#[test]
fn nothing_starts_until_the_user_has_decided_on_each_database_server() {
    let repo = project(ONE_SHOT, "", "[resources.gpu]\ncommands = ['train']", SERVER);
    let refusal = repo.refused(&NEW);
    assert_contains(
        &refusal,
        "DATABASE_URL in .env names the database postgres://db.invalid/shop.",
    );
    for choice in ["`spinney trust --database`", "under [env]", "[resources.db]", "!/.env to"] {
        assert_contains(&refusal, choice);
    }
    assert!(!refusal.contains("made-up-value") && !has_sessions(&repo));
    repo.refused_to_agent(&["trust", "--database"]);
    repo.ok(&["trust", "--yes"]);
    repo.refused(&NEW);

    repo.ok(&["trust", "--database"]);
    repo.ok(&NEW);
    repo.write(".env", &SERVER.replace("made-up", "other"));
    repo.start("b", "true");
    repo.write(".env", &SERVER.replace("db.invalid", "live.invalid"));
    assert_contains(&repo.refused(&["new", "--prompt", "More"]), "live.invalid");
}

#[test]
fn a_lock_a_replacement_or_a_withheld_file_is_a_decision() {
    for tables in ["[resources.db]\ncommands = ['migrate']", "[env]\nDATABASE_URL = 'x_{port}'"] {
        project(ONE_SHOT, "", tables, SERVER).ok(&NEW);
    }
    let repo = project(ONE_SHOT, "", "", SERVER);
    repo.write(".worktreeinclude", "!/.env\n");
    let (name, value) = SERVER.trim().split_once('=').unwrap();
    let exported = repo.spinney(&NEW).env(name, value).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&exported.stderr), "names the database");
    repo.start("a", "echo 1 > a");
    assert!(repo.worktree("a").exists() && !repo.worktree("a").join(".env").exists());
}

#[test]
fn new_asks_about_the_database_in_a_terminal() {
    let repo = project(ONE_SHOT, "", "", SERVER);
    for (answer, status) in [("\r", 1), ("y\r", 0)] {
        let mut terminal = Terminal::spawn(&repo.spinney(&NEW), 120, 30);
        terminal.wait_for(QUESTION);
        terminal.type_text(answer);
        assert_eq!(terminal.wait_exit(), status);
        assert_eq!(has_sessions(&repo), status == 0);
    }
}

#[test]
fn the_lock_that_init_writes_is_not_the_users_decision() {
    for is_asked in [true, false] {
        let repo = Repo::new();
        write(&repo.root.join("home/.config/spinney/config.toml"), ONE_SHOT);
        repo.write(".gitignore", ".env\n");
        repo.write("compose.yaml", "services:\n  db: { image: postgres }\n");
        repo.write("Makefile", "test:\n\t./run-tests\n");
        repo.commit("Add a project");
        repo.write(".env", SERVER);
        if is_asked {
            let mut terminal = Terminal::spawn(&repo.spinney(&["init"]), 120, 60);
            for (question, answer) in
                [("Trust spinney", "y\r"), (QUESTION, "y\r"), ("Run the", "\r")]
            {
                terminal.wait_for(question);
                terminal.type_text(answer);
            }
            assert_eq!(terminal.wait_exit(), 0);
            repo.ok(&NEW);
        } else {
            assert_contains(&repo.ok(&["init"]), "spinney trust --database");
            repo.ok(&["trust", "--yes"]);
            assert_contains(&repo.refused(&NEW), "names the database");
        }
        assert_contains(&repo.read("spinney.toml"), "[resources.db]\ncommands = [\"make test\"]");
    }
}

#[test]
fn the_tui_asks_about_the_database_and_then_starts_the_session() {
    let repo = project(ONE_SHOT, "", "", SERVER);
    let ui = Terminal::spawn(&repo.spinney(&[]), 120, 30);
    ui.wait_for("shop · main");
    ui.type_text("n");
    ui.wait_for("What should the agent do?");
    ui.type_text("Add a cart\r");
    ui.wait_for(QUESTION);
    ui.wait_for("under [env]");
    assert!(!has_sessions(&repo));
    ui.type_text("\x19");
    ui.wait_for("Started add-a-cart");
}

#[test]
fn labelled_issues_wait_for_the_decision_and_start_once_it_is_made() {
    let repo = project(ONE_SHOT, "", "[issues]\nauto = 'agent'", SERVER);
    repo.write(".spinney/issues/1.md", "---\nlabels: [agent]\n---\n# Add a cart\n");
    eventually("the issues say why they wait", || {
        let said = repo.spinney(&["issues"]).output().unwrap();
        String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).contains("trust --database")
    });
    assert!(!has_sessions(&repo));
    repo.ok(&["trust", "--database"]);
    eventually("the issue has started", || has_sessions(&repo));
}

#[test]
fn a_secret_from_env_fails_the_scan_and_ordinary_values_do_not() {
    let env = "HOST=localhost\nDEBUG=true\nDB_PASSWORD=postgres\nAPP_SECRET=sample-value\n";
    let repo = project(ONE_SHOT, "max_fix_rounds = 0", &gate("true"), env);
    repo.write(".env.example", "APP_SECRET=sample-value\n");
    repo.write("api/main.py", "");
    repo.commit("Add a sample");
    repo.write("api/.env.staging", "API_KEY=made-up-value\n");
    repo.start("a", "cp .env settings.txt");
    repo.wait("a", "ready");
    repo.start("b", r#"(echo; cat "$SPINNEY_MAIN/api/.env.staging") > settings.txt"#);
    let shown = repo.wait("b", "needs-you").to_string();
    assert_contains(&shown, "found secrets in settings.txt");
    assert_contains(&shown, "the value of API_KEY");
    assert!(!shown.contains("made-up-value"), "{shown}");
    repo.refused(&["approve", "b"]);
}

#[test]
fn a_failed_gates_secrets_are_masked_for_the_agent() {
    let env = "HOST=localhost\nAPI_KEY=made-up-value\n";
    let repo = project(RESIDENT, "max_fix_rounds = 1", &gate("test ! -e a || ! cat .env"), env);
    repo.start("a", "echo 1 > a");
    let shown = repo.wait("a", "needs-you");
    let log = fs::read_to_string(shown["gates"][0]["log"].as_str().unwrap()).unwrap();
    for text in [repo.agent_log("a"), log] {
        assert_contains(&text, "HOST=localhost");
        assert_contains(&text, "API_KEY=[.env value of API_KEY]");
        assert!(!text.contains("made-up-value"), "{text}");
    }
}

#[test]
fn whoever_cannot_enter_the_checkout_can_enter_no_copy_of_it() {
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    let repo = project(ONE_SHOT, "", &gate("true"), "A=1\n");
    for (name, wanted) in [("private", 0o700), ("group", 0o750), ("open", 0o755)] {
        fs::set_permissions(&repo.main, Permissions::from_mode(wanted)).unwrap();
        repo.start(name, "echo 1 > a");
        repo.wait(name, "ready");
        assert_eq!(mode(&repo.worktree(name)), wanted & mode(&repo.worktree("")));
    }
    // It holds the store, the pool and the clean checkouts.
    let all = fs::read_dir(repo.worktree("")).unwrap().map(|it| it.unwrap().path());
    let kept: Vec<_> = all.filter(|it| it.to_string_lossy().contains("/.spinney-")).collect();
    assert_eq!(kept.iter().map(|it| mode(it)).collect::<Vec<_>>(), [0o700]);
}

#[test]
fn a_private_folder_above_the_checkout_counts_for_a_root_outside_it() {
    let outside = tempfile::tempdir().unwrap();
    let repo = project(ONE_SHOT, "", &format!("[worktree]\nroot = {:?}", outside.path()), "");
    fs::set_permissions(&repo.root, Permissions::from_mode(0o700)).unwrap();
    repo.start("a", "true");
    assert_eq!(outside.path().join("a").metadata().unwrap().mode() & 0o077, 0);
}

/// A second repository, whose agents and `[env]` are its own.
struct Other<'a>(&'a Repo, PathBuf);

impl<'a> Other<'a> {
    fn beside(repo: &'a Repo) -> Self {
        repo.git_in(&repo.root, &["clone", "-q", "shop", "api"]);
        let other = Self(repo, repo.root.join("api"));
        write(&other.1.join("spinney.toml"), ONE_SHOT);
        stdout_of(repo.spinney(&["trust", "--yes"]).current_dir(&other.1));
        other
    }

    /// A command line that starts a session there, whose agent writes down its variables.
    const START: &'static str = r#""${SPINNEY_BIN:-$0}" --repo "$TEST_ROOT/api" new --name b --prompt 'do: env > "$TEST_ROOT/partial"; mv "$TEST_ROOT/partial" "$TEST_ROOT/seen"'"#;

    fn variables(&self) -> String {
        eventually("the agent has run", || !self.0.root_file("seen").is_empty());
        self.0.root_file("seen")
    }
}

impl Drop for Other<'_> {
    fn drop(&mut self) {
        let _ = self.0.spinney(&["shutdown"]).current_dir(&self.1).output();
    }
}

#[test]
fn a_sessions_variables_do_not_reach_another_repository() {
    let repo = project(ONE_SHOT, "", "[env]\nSHOP_TOKEN = 'of-shop'", "");
    let other = Other::beside(&repo);
    repo.start("a", "true");
    let mut shell = repo.spinney(&["shell", "a", "--", "sh", "-c", Other::START]);
    let path = format!("{}/tools:{}/bin:/usr/bin:/bin", repo.main.display(), repo.root.display());
    stdout_of(shell.env("MINE", "kept").env("PATH", path));
    let seen = other.variables();
    assert!(seen.contains("MINE=kept") && !seen.contains("of-shop"), "{seen}");
    assert!(!seen.contains("/a/tools"), "{seen}");
}

#[test]
#[ignore = "needs direnv"]
fn direnvs_variables_reach_only_their_own_repository() {
    let repo = project(ONE_SHOT, "", "", "");
    let other = Other::beside(&repo);
    repo.provide("direnv");
    repo.write(".envrc", "export SHOP_TOKEN=of-shop MINE=of-shop\nPATH_add of-shop\n");
    stdout_of(repo.command("direnv").arg("allow"));
    let own = r#""$0" new --name a --prompt 'do: echo $SHOP_TOKEN > "$TEST_ROOT/own"'"#;
    let script = format!("{own} && {}", Other::START);
    let args = ["exec", ".", "sh", "-c", &script, crate::support::SPINNEY];
    stdout_of(repo.command("direnv").args(args).env("MINE", "kept"));
    let seen = other.variables();
    assert!(seen.contains("MINE=kept") && !seen.contains("of-shop"), "{seen}");
    eventually("its own agent has them", || repo.root_file("own") == "of-shop\n");
}

#[test]
fn only_the_pane_that_has_the_keyboard_writes_the_clipboard() {
    let repo = project(ONE_SHOT, "", "", "");
    let steps = ["Zm9v", "YmFy"].map(|step| {
        format!(r"{}; printf '\033]52;c;{step}\007'; echo did-{step}", held_until(step))
    });
    write(
        &repo.root.join("work"),
        &format!("stty -echo; echo listening; {}; cat", steps.join("; ")),
    );
    repo.start("a", r#". "$TEST_ROOT/work""#);
    let ui = Terminal::spawn(&repo.spinney(&[]), 120, 30);
    ui.wait_for("listening");
    ui.wait_for("? help");
    let step = |name| {
        repo.release(name);
        ui.wait_for(&format!("did-{name}"));
    };
    step("Zm9v");
    ui.type_text("\r");
    ui.wait_until("the pane has the keyboard", |screen| !screen.contains("? help"));
    step("YmFy");
    eventually("the typed pane has copied", || !ui.copies().is_empty());
    assert_eq!(ui.copies(), ["YmFy"]);
}
