//! What earlier versions stored opens whole.

use rusqlite::Connection;
use serde_json::Value;
use spinney::store::Store;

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

#[test]
fn a_database_of_format_1_keeps_every_session_and_its_timeline() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let old = Connection::open(&path).unwrap();
    old.execute_batch(include_str!("../fixtures/state/1.sql")).unwrap();
    let documents = |query: &str| -> Vec<Value> {
        let mut query = old.prepare(query).unwrap();
        let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
        rows.map(|text| serde_json::from_str(&text.unwrap()).unwrap()).collect()
    };
    let sessions = documents("SELECT data FROM sessions ORDER BY id");
    let timeline = documents("SELECT entry FROM timeline ORDER BY number");
    drop(old);

    let store = Store::open(&path).unwrap();
    let opened: Vec<_> = (1..=6).map(|id| store.session(id).unwrap().unwrap()).collect();
    let states: Vec<_> = opened.iter().map(|session| session.state().word()).collect();
    assert_eq!(states, ["landed", "ready", "needs-you", "discarded", "paused", "paused"]);
    assert_holds(&serde_json::to_value(opened).unwrap(), &sessions.into(), "sessions");
    let entries = serde_json::to_value(store.timeline(None, 0).unwrap()).unwrap();
    assert_holds(&entries, &timeline.into(), "timeline");
}
