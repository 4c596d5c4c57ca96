//! What earlier versions stored opens whole.

mod archive;
mod starts;

use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;
use spinney::store::Store;

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually};

/// Later versions may add fields, and nothing else.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or(&Value::Null);
                assert_holds(now, then, &format!("{place}/{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

/// Expects every stored field and entry to be read, and returns the sessions' states.
fn open_database(path: &Path) -> Vec<&'static str> {
    let old = Connection::open(path).unwrap();
    let documents = |query: &str| -> Vec<Value> {
        let mut query = old.prepare(query).unwrap();
        let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
    };
    let sessions = documents("SELECT data FROM sessions ORDER BY id");
    let timeline = documents("SELECT entry FROM timeline ORDER BY number");
    drop(old);

    let store = Store::open(path).unwrap();
    let ids = 1..=sessions.len() as u64;
    let opened: Vec<_> = ids.map(|id| store.session(id).unwrap().unwrap()).collect();
    assert_holds(&serde_json::to_value(&opened).unwrap(), &sessions.into(), "sessions");
    let entries = serde_json::to_value(store.timeline(None, 0).unwrap()).unwrap();
    assert_holds(&entries, &timeline.into(), "timeline");
    opened.iter().map(|session| session.state().word()).collect()
}

#[test]
fn a_database_of_format_1_keeps_every_session_and_its_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let old = include_str!("../../fixtures/state/1.sql");
    Connection::open(&path).unwrap().execute_batch(old).unwrap();
    let states = ["landed", "ready", "needs-you", "discarded", "paused", "paused"];
    assert_eq!(open_database(&path), states);
}

/// A session in each, named after it.
const STATES: [&str; 10] = [
    "landed",
    "discarded",
    "ready",
    "needs-you",
    "paused",
    "queued",
    "working",
    "checking",
    "landing",
    "preparing",
];

/// Leaves a session in every state, and cuts the power.
fn busy_repository() -> Repo {
    let hold = |name: &str| {
        format!(
            "[ ${{SPINNEY_CHECKED_SESSION:-$SPINNEY_SESSION}} != {name} ] || {}",
            held_until("go")
        )
    };
    let (preparing, checking, landing) = (hold("preparing"), hold("checking"), hold("landing"));
    let tables = format!(
        "[worktree]\non_create = '{preparing}'\n[resources.db]\ncommands = ['pytest']\n\
         [[gates]]\nname = 'test'\nrun = 'echo tested; {checking}; [ ! -e needs-you ]'\n\
         [[gates]]\nname = 'last'\nwhen = 'land'\nrun = '{landing}'"
    );
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &tables);
    repo.write(".gitignore", "*.secret\n");
    repo.commit("Ignore secrets");
    let edit = "echo edited; echo first > $SPINNEY_SESSION; echo key > my.secret";
    for name in STATES {
        match name {
            "queued" => drop(repo.ok(&[
                "new",
                "--name",
                name,
                "--after",
                "ready",
                "-p",
                &format!("do: {edit}"),
            ])),
            "paused" | "working" => repo.start(name, &format!("{edit}; {}", held_until("go"))),
            "preparing" => {
                let new = ["new", "--name", name, "-p", &format!("do: {edit}")];
                let mut waiting = repo.spinney(&new).spawn().unwrap();
                let log =
                    repo.project().session_dir(STATES.len() as u64).root().join("on_create.log");
                eventually("it is being set up", || log.exists());
                waiting.kill().and_then(|()| waiting.wait()).unwrap();
            }
            _ => repo.start(name, edit),
        }
        bring_to_its_state(&repo, name);
    }
    repo.kill_everything(&["working"]);
    repo
}

fn bring_to_its_state(repo: &Repo, name: &str) {
    let once_ready = |args: &[&str]| {
        repo.wait(name, "ready");
        repo.ok(args);
    };
    let holds = |text: &str| {
        std::fs::read(repo.worktree(name).join(name)).is_ok_and(|it| it == text.as_bytes())
    };
    match name {
        "landed" => once_ready(&["approve", name]),
        "landing" => {
            once_ready(&["approve", name, "--no-wait"]);
            repo.wait_for(name, "/gates/1/status", "running");
        }
        "discarded" => once_ready(&["discard", name]),
        "ready" => {
            once_ready(&["send", name, "do: echo second > ready"]);
            eventually("it has had a second turn", || holds("second\n"));
            once_ready(&["comment", name, "ready:1", "Say why"]);
            repo.ok(&["checkpoints", name]);
        }
        "paused" | "working" => {
            let id = repo.show(name)["id"].as_u64().unwrap();
            let pane = repo.project().session_dir(id).pane();
            eventually("it has edited", || {
                holds("first\n") && spinney::host::history::read_screen(&pane).is_some()
            });
            if name == "paused" {
                repo.ok(&["stop", name]);
            }
        }
        "checking" => repo.wait_for(name, "/gates/0/status", "running"),
        _ => {}
    }
    repo.wait(name, name);
    if matches!(name, "landed" | "discarded") {
        eventually("it is removed", || !repo.worktree(name).exists());
    }
}

/// Everything that [`busy_repository`] left is there, and every session goes on.
fn assert_goes_on(archive: &str) {
    let repo = archive::unpack(archive);
    assert_eq!(open_database(&repo.project().store_file()), STATES);
    let file =
        |name: &str, file: &str| std::fs::read_to_string(repo.worktree(name).join(file)).unwrap();
    repo.release("go");
    for (name, state) in [
        ("landing", "landed"),
        ("checking", "ready"),
        ("preparing", "ready"),
        ("working", "paused"),
    ] {
        repo.wait(name, state);
    }
    assert_eq!(repo.read("landing"), "first\n");
    let failed = repo.show("needs-you");
    assert_eq!(failed["reason"], "gates-failed");
    let log = std::fs::read_to_string(failed["gates"][0]["log"].as_str().unwrap()).unwrap();
    assert_eq!(log, "tested\n");
    assert_contains(&repo.ok(&["screen", "paused"]), "edited");
    repo.ok(&["resume", "paused"]);
    repo.wait("paused", "ready");

    repo.ok(&["restore", "discarded"]);
    repo.ok(&["undo", "landed"]);
    assert!(!repo.main.join("landed").exists());
    for name in ["discarded", "landed"] {
        repo.wait(name, "paused");
        assert_eq!([file(name, name), file(name, "my.secret")], ["first\n", "key\n"]);
    }

    assert_contains(&repo.ok(&["comments", "ready"]), "Say why");
    assert_eq!(file("ready", "ready"), "second\n");
    repo.ok(&["rewind", "ready", "1"]);
    repo.ok(&["check", "ready"]);
    repo.ok(&["approve", "ready"]);
    assert_eq!(repo.read("ready"), "first\n");
    repo.wait("queued", "ready");
}

#[test]
fn the_whole_state_folder_of_each_release_goes_on() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state").read_dir();
    let paths = fixtures.unwrap().flatten().map(|entry| entry.path());
    let archives: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == "json")).collect();
    assert!(!archives.is_empty());
    archives.iter().for_each(|path| assert_goes_on(&std::fs::read_to_string(path).unwrap()));
}

/// For a release, `SPINNEY_TEST_KEEP_STATE=tests/fixtures/state/NAME.json` keeps it as a fixture.
/// One that is kept is never written again.
#[test]
fn the_whole_state_folder_of_this_version_goes_on() {
    let archive = archive::pack(&busy_repository());
    if let Some(fixture) = std::env::var_os("SPINNEY_TEST_KEEP_STATE") {
        assert!(spinney::files::write_new(fixture.as_ref(), &archive).unwrap());
    }
    assert_goes_on(&archive);
}
