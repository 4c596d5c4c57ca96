//! What landed, failed and waited, on the command line and in the terminal UI.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{repository, usage, with_diarist};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

const GATE: &str = "[[gates]]\nname = 'test'\nrun = '[ ! -e broken ]'";

fn digest(repo: &Repo, since: &str) -> Value {
    serde_json::from_str(&repo.ok(&["digest", "--json", "--since", since])).unwrap()
}

/// `name: outcome` for each session.
fn outcomes(digest: &Value) -> Vec<String> {
    let sessions = digest["sessions"].as_array().unwrap().iter();
    sessions.map(|it| format!("{}: {}", it["name"], it["outcome"]).replace('"', "")).collect()
}

fn finish(repo: &Repo, name: &str, script: &str) {
    repo.start(name, script);
    repo.wait(name, "ready,needs-you");
}

/// Changes the stored past, while no daemon runs.
fn rewrite(repo: &Repo, statements: &str) {
    repo.ok(&["shutdown"]);
    let store = rusqlite::Connection::open(repo.project().store_file()).unwrap();
    store.execute_batch(statements).unwrap();
}

/// Moves the entries that `condition` picks into the past.
fn earlier(by: &str, condition: &str) -> String {
    format!(
        "UPDATE timeline SET entry = json_set(entry, '$.time',
             strftime('%Y-%m-%dT%H:%M:%fZ', entry ->> '$.time', '-{by}')) WHERE {condition};"
    )
}

#[test]
fn it_says_what_landed_failed_and_waited_with_commits_times_and_cost() {
    let repo = repository(GATE);
    assert_contains(&repo.ok(&["digest"]), "Nothing has happened since");
    finish(&repo, "old", "touch old");
    repo.ok(&["approve", "old"]);
    with_diarist(&repo, "cart");
    repo.ok(&["approve", "cart"]);
    finish(&repo, "tax", "touch broken");
    finish(&repo, "asks", r"spinney report blocked 'Which currency?'");
    finish(&repo, "dropped", "touch dropped");
    repo.ok(&["discard", "dropped"]);
    let until_ready = "session = 2 AND entry ->> '$.state' NOT IN ('landing', 'landed')";
    rewrite(
        &repo,
        &(earlier("2 days", "session IN (1, 4)") + &earlier("130 minutes", until_ready)),
    );

    let lately = digest(&repo, "1h");
    let expected = ["cart: landed", "tax: failed", "asks: waiting", "dropped: discarded"];
    assert_eq!(outcomes(&lately), expected);
    let (cart, head) = (&lately["sessions"][0], repo.git(&["rev-parse", "main"]));
    assert_eq!((&cart["commits"], &cart["usage"]), (&json!([head]), &usage(100, 10, 0.5)));
    assert_eq!(cart["waited_for"]["ready"].as_u64().unwrap() / 60, 130);
    assert_eq!(lately["total"]["usage"], cart["usage"]);
    assert_eq!(outcomes(&digest(&repo, "3d"))[..2], ["old: landed", "cart: landed"]);
    assert_eq!(outcomes(&digest(&repo, "100000years")).len(), 5);

    let text = repo.ok(&["digest"]);
    let commit = repo.show("cart")["commit"].as_str().unwrap()[..7].to_owned();
    for part in [
        ": 1 landed, 1 failed, 1 waiting, 1 discarded\nTotal: waited 2d 2h; 100 in, 10 out, $0.50",
        "(no cost from 3 agents)\n\nLanded\n",
        &format!("cart: Add cart\n                {commit}"),
        " · took 2h 10m · waited 2h 10m (ready) · $0.50\n\nFailed\n",
        "gates-failed: test failed",
        "blocked: Which currency?\n                took 2d 0h · waited 2d 0h (blocked)\n",
    ] {
        assert_contains(&text, part);
    }
    let refused = repo.spinney(&["digest", "--since", "lunch"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&refused.stderr), "'lunch' for '--since");
}

#[test]
fn it_has_each_landing_of_a_kept_session_and_none_that_was_undone() {
    let repo = repository("");
    finish(&repo, "cart", "touch one");
    repo.ok(&["approve", "cart", "--keep"]);
    repo.wait("cart", "paused");
    let first = repo.git(&["rev-parse", "main"]);
    let commits = || digest(&repo, "1h")["sessions"][0]["commits"].clone();
    assert_eq!(outcomes(&digest(&repo, "1h")), ["cart: landed"]);
    assert_eq!(commits(), json!([first]));

    repo.ok(&["send", "cart", "do: touch two"]);
    repo.wait("cart", "ready");
    repo.ok(&["approve", "cart"]);
    assert_eq!(commits(), json!([first, repo.git(&["rev-parse", "main"])]));
    repo.ok(&["undo", "cart"]);
    assert_eq!(commits(), json!([first]));
}

#[cfg(target_os = "linux")]
#[test]
fn it_does_not_read_the_sessions_that_finished_earlier() {
    let repo = repository("[worktree]\nspare = false");
    finish(&repo, "model", "touch model");
    repo.ok(&["approve", "model"]);
    let pile_up = "
        WITH RECURSIVE ids(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM ids WHERE n < 5999)
        INSERT INTO sessions SELECT n, 'old-' || n, NULL, state, closed,
            json_set(data, '$.spec.id', n, '$.spec.name', 'old-' || n) FROM sessions, ids WHERE id = 1;
        INSERT INTO timeline (session, entry)
        SELECT id, entry FROM sessions, timeline WHERE id > 1 AND session = 1 ORDER BY id, number;";
    rewrite(&repo, &format!("{pile_up}{}", earlier("2 days", "session > 1")));
    repo.start("keeps-the-daemon", "true");
    repo.wait("keeps-the-daemon", "needs-you");
    let daemon = crate::support::sessions::listener_of(&repo.project().daemon_socket()).unwrap();
    let bytes_read = || -> u64 {
        let counts = std::fs::read_to_string(format!("/proc/{daemon}/io")).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    };

    let before = bytes_read();
    assert_eq!(outcomes(&digest(&repo, "12h")), ["model: landed", "keeps-the-daemon: waiting"]);
    let read = bytes_read() - before;
    assert!(read < 500_000, "{read} bytes were read");
    assert_eq!(digest(&repo, "7d")["total"]["outcomes"]["landed"], 5001);
}

fn leave(project: &spinney::project::Project, minutes_ago: i64) -> std::path::PathBuf {
    let file = project.state.join("seen-at");
    write(&file, &(Timestamp::now() - SignedDuration::from_mins(minutes_ago)).to_string());
    file
}

#[test]
fn the_ui_offers_it_after_an_absence_and_covers_every_open_repository() {
    let repo = repository(GATE);
    with_diarist(&repo, "cart");
    repo.ok(&["approve", "cart"]);
    finish(&repo, "tax", "touch broken");
    let blog = repo.root.join("blog");
    repo.git(&["clone", "-q", ".", blog.to_str().unwrap()]);
    let in_blog = |args: &[&str]| stdout_of(repo.spinney(args).current_dir(&blog));
    in_blog(&["trust", "--yes"]);
    in_blog(&["new", "--name", "feed", "--prompt", "Add a feed\ndo: touch feed"]);
    in_blog(&["wait", "feed", "--until", "ready"]);
    leave(&repo.project(), 480);
    leave(
        &spinney::project::Project::discover_with_home(&blog, repo.root.join("state")).unwrap(),
        480,
    );

    let ui = Terminal::spawn(&repo.spinney(&["--all"]), 80, 24);
    ui.wait_for("While you were away: 1 landed, 1 failed, 1 waiting. W shows the digest");
    assert!(!ui.screen().contains("Total:"));
    ui.type_text("W");
    for part in ["Digest · since you left", "shop/cart  Add cart", "$0.50", "blog/feed  Add a feed"]
    {
        ui.wait_for(part);
    }
    ui.type_text("\t");
    ui.wait_for("Digest · last 12h");
    ui.wait_for("gates-failed: test failed");
    in_blog(&["shutdown"]);
    ui.type_text("\t");
    ui.wait_for("blog is left out");
    ui.wait_for("shop/cart");
}

#[test]
fn the_ui_offers_it_on_a_return_to_the_window_and_only_if_something_has_happened() {
    let repo = repository(GATE);
    finish(&repo, "tax", "touch broken");
    let past = "UPDATE sessions SET data = json_set(data, '$.since', '2020-01-01T00:00:00Z');";
    rewrite(&repo, &(earlier("2 days", "true") + past));
    let file = leave(&repo.project(), 480);
    let left = std::fs::read_to_string(&file).unwrap();
    let ui = Terminal::spawn(&repo.spinney(&[]), 80, 24);
    eventually("the UI has been noted", || std::fs::read_to_string(&file).unwrap() != left);
    ui.type_text(":digest");
    ui.wait_for("Show the digest");
    ui.type_text("\r");
    ui.wait_for("1 failed");
    assert_contains(&ui.screen(), "Digest · last 12h");
    ui.type_text("q");
    ui.wait_until("it has closed", |screen| !screen.contains("Total:"));
    assert!(!ui.screen().contains("While you were away"));

    finish(&repo, "cart", "touch cart");
    leave(&repo.project(), 31);
    // The UI says that it is in use only every few seconds.
    eventually("the digest is offered", || {
        ui.type_text("\x1b[I");
        ui.screen().contains("While you were away: 1 failed, 1 waiting")
    });
}
