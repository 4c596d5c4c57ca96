//! Making a session's database anew. Folders under `db` stand for databases.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use super::trying::peer;
use crate::support::sessions::{ONE_SHOT, held_until, is_alive};
use crate::support::{Repo, assert_contains, eventually, write};

const BY_NAME: &str = r#"
[worktree]
on_create = 'mkdir "$TEST_ROOT/db/$SPINNEY_SESSION"'
on_remove = 'rm -r "$TEST_ROOT/db/$SPINNEY_SESSION"'
"#;

const BY_ENV_FILE: &str = r#"
[worktree]
on_create = 'echo "DB=$SPINNEY_SESSION" >> .env; . ./.env; mkdir "$TEST_ROOT/db/$DB"'
on_remove = '. ./.env; rm -r "$TEST_ROOT/db/$DB"'
"#;

/// With the sessions `a` and `b`, and a row in their databases and in the developer's.
fn shop(tables: &str) -> Repo {
    let repo = Repo::with_agent(ONE_SHOT, "", tables);
    repo.write(".gitignore", ".env\n");
    repo.commit("Ignore .env");
    repo.write(".env", "DB=dev\n");
    write(&row(&repo, "dev"), "");
    for name in ["a", "b"] {
        repo.start(name, "touch x");
        repo.wait(name, "ready");
        write(&row(&repo, name), "");
    }
    repo
}

fn row(repo: &Repo, database: &str) -> PathBuf {
    repo.root.join("db").join(database).join("row")
}

#[track_caller]
fn assert_only_a_is_new(repo: &Repo) {
    assert_eq!(["a", "b", "dev"].map(|it| row(repo, it).exists()), [false, true, true]);
    assert!(repo.root.join("db/a").is_dir());
}

#[test]
fn only_the_named_session_loses_its_data_and_its_server_comes_back() {
    let serve = format!("echo $$ > \"$TEST_ROOT/pid\"; export ROLE=server; exec {}", peer());
    let while_down = "! kill -0 $(cat \"$TEST_ROOT/pid\") && rm -r";
    let repo = shop(&format!("{}serve = '''{serve}'''", BY_NAME.replace("rm -r", while_down)));
    repo.ok(&["serve", "a"]);
    let pid = || repo.root_file("pid").trim().parse::<u32>().unwrap();
    let first = pid();
    // As from a shell of the other session.
    let output = repo.spinney(&["reset-db", "a"]).env("SPINNEY_SESSION", "b").output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), "serving again");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "a: its database is new\n");
    assert_only_a_is_new(&repo);
    assert!(pid() != first && is_alive(pid()));
    assert_eq!(repo.show("a")["state"], "ready");
}

#[test]
fn an_agent_may_reset_only_its_own() {
    let repo = shop(BY_NAME);
    let script = "spinney reset-db b 2> refused; spinney reset-db > done";
    repo.ok(&["send", "a", &format!("do: {script}")]);
    let file = |name| fs::read_to_string(repo.worktree("a").join(name)).unwrap_or_default();
    eventually("it is done", || file("done").contains("is new"));
    assert_contains(&file("refused"), "only its own database");
    assert_only_a_is_new(&repo);
}

#[test]
fn an_env_file_that_names_another_database_by_now_does_not_lead_there() {
    let repo = shop(BY_ENV_FILE);
    let file = repo.worktree("a").join(".env");
    for content in ["DB=dev\r\nMINE=1\n", "MINE=1\nDB=a\nexport DB=b\n", "MINE=1"] {
        write(&row(&repo, "a"), "");
        fs::write(&file, content).unwrap();
        repo.ok(&["reset-db", "a"]);
        assert_only_a_is_new(&repo);
        assert!(fs::read_to_string(&file).unwrap().lines().any(|line| line == "MINE=1"));
    }
    fs::remove_file(&file).unwrap();
    repo.ok(&["reset-db", "a"]);
    assert_only_a_is_new(&repo);
}

#[test]
fn on_remove_does_not_run_for_a_session_that_began_without_on_create() {
    let repo = shop("");
    assert_contains(&repo.refused(&["reset-db", "a"]), "Set `on_create` and `on_remove`");
    fs::remove_dir_all(repo.root.join("db/a")).unwrap();
    repo.configure(&format!("{ONE_SHOT}{}", BY_ENV_FILE.replace("'echo", "'false; echo")));
    assert_contains(&repo.refused(&["reset-db", "a"]), "`on_create` exited with 1");
    repo.configure(&format!("{ONE_SHOT}{BY_ENV_FILE}"));
    repo.ok(&["reset-db", "a"]);
    assert_only_a_is_new(&repo);
}

#[test]
fn a_database_that_is_shared_is_left_alone() {
    let steps = "[worktree]\non_create = 'echo >> \"$TEST_ROOT/ran\"'\non_remove = 'true'\n";
    let repo = Repo::with_agent(ONE_SHOT, "", steps);
    repo.write(".gitignore", ".env\n");
    repo.commit("Ignore .env");
    repo.write(".env", "DATABASE_URL=postgres:///shop\n");
    repo.ok(&["trust", "--database", "--yes"]);
    repo.start("a", "touch x");
    repo.wait("a", "ready");
    let with_url = |url| repo.configure(&format!("{ONE_SHOT}{steps}[env]\nDATABASE_URL = '{url}'"));
    assert_contains(&repo.refused(&["reset-db", "a"]), "postgres:///shop is not its own");
    with_url("postgres:///agents");
    assert_contains(&repo.refused(&["reset-db", "a"]), "postgres:///agents is not its own");
    assert_eq!(repo.root_file("ran"), "\n");
    with_url("postgres:///shop_{port}");
    repo.ok(&["reset-db", "a"]);
    assert_eq!(repo.root_file("ran"), "\n\n");

    repo.configure(&format!(
        "{ONE_SHOT}{steps}[env]\nTEST_DATABASE_URL = 'postgres:///t_{{port}}'"
    ));
    assert_contains(&repo.refused(&["reset-db", "a"]), "postgres:///shop is not its own");
    fs::write(repo.worktree("a").join(".env"), "DATABASE_URL=postgres:///staging\n").unwrap();
    assert_contains(&repo.refused(&["reset-db", "a"]), "postgres:///staging is not its own");
    fs::remove_file(repo.worktree("a").join(".env")).unwrap();
    let mut send = repo.spinney(&["send", "a", "do: true"]);
    crate::support::stdout_of(send.env("DATABASE_URL", "postgres:///exported"));
    assert_contains(&repo.refused(&["reset-db", "a"]), "postgres:///exported is not its own");
    assert_eq!(repo.root_file("ran"), "\n\n");
}

#[test]
fn a_failure_is_reported_and_a_missing_database_is_made() {
    let repo = shop(BY_NAME);
    fs::remove_dir_all(repo.root.join("db/a")).unwrap();
    let said = repo.refused(&["reset-db", "a", "b"]);
    assert_contains(&said, "`on_create` ran, but old data may be left: `on_remove` exited with 1");
    assert!(repo.root.join("db/a").is_dir() && !row(&repo, "b").exists());
    repo.ok(&["discard", "a"]);
    assert_contains(&repo.refused(&["reset-db", "a"]), "a is discarded, and has no database");
}

#[test]
fn it_waits_for_the_lock_runs_once_at_a_time_and_gives_way_to_a_discard() {
    let repo = shop(&format!("{BY_NAME}serve = 'true'\n[resources.db]\ncommands = ['rm -r']"));
    let hold = format!("touch \"$TEST_ROOT/held\"; {}", held_until("go"));
    let mut holder = repo.spinney(&["lock", "db", "--", "sh", "-c", &hold]).spawn().unwrap();
    eventually("it is held", || repo.root.join("held").exists());
    let resets = ["a", "b"]
        .map(|name| repo.spinney(&["reset-db", name]).stderr(Stdio::piped()).spawn().unwrap());
    eventually("both wait", || {
        let locks: serde_json::Value =
            serde_json::from_str(&repo.ok(&["locks", "--json"])).unwrap();
        locks[0]["waiting"].as_array().is_some_and(|waiting| waiting.len() == 2)
    });
    for command in ["reset-db", "serve"] {
        assert_contains(&repo.refused(&[command, "a"]), "is being made anew");
    }
    let mut discard = repo.spinney(&["discard", "b"]).spawn().unwrap();
    let [mut of_a, of_b] = resets;
    assert_contains(
        &String::from_utf8_lossy(&of_b.wait_with_output().unwrap().stderr),
        "cancelled",
    );
    assert!(row(&repo, "a").exists() && row(&repo, "b").exists());
    repo.release("go");
    for child in [&mut holder, &mut of_a, &mut discard] {
        assert!(child.wait().unwrap().success());
    }
    assert!(repo.root.join("db/a").is_dir() && !row(&repo, "a").exists());
    assert!(!repo.root.join("db/b").exists());
}
