//! How soon a change shows as conflicts, among 30 sessions that all edit one file.

use std::fs;
use std::time::Duration;

use spinney::project::Project;
use spinney::protocol::{client, daemon};
use spinney::session::view::SessionView;

use super::support::figures::{Table, time};
use super::support::{Sandbox, write};
use super::{commit_all, start};

const SESSIONS: usize = 30;
const SHARED: &str = "routes.txt";
/// Each session has a line of its own, this far from the next.
const SPACING: usize = 10;

pub fn measure(sandbox: &Sandbox, rounds: usize) {
    let lines: String = (0..SESSIONS * SPACING).map(|n| format!("route {n}\n")).collect();
    write(&sandbox.repo.join(SHARED), lines);
    sandbox.commit_sources(200);
    let worktrees: Vec<_> = (0..SESSIONS).map(|n| start(sandbox, &format!("s{n}"))).collect();
    for (n, worktree) in worktrees.iter().enumerate() {
        edit(worktree, n, &format!("session {n}"));
    }
    let project = Project::discover_with_home(&sandbox.repo, sandbox.home.join("state")).unwrap();
    let wait = |holds: &dyn Fn(&[SessionView]) -> bool| {
        let mut overviews = client::open(&project, daemon::Watch).unwrap().map(Result::unwrap);
        overviews.find(|overview| holds(&overview.sessions)).unwrap();
    };
    let wait_for_conflict = |name: &str, with: &str| {
        let has_it = |it: &SessionView| {
            it.name.as_str() == name && it.conflicts.iter().any(|it| it.with == with)
        };
        wait(&|sessions| sessions.iter().any(has_it));
    };
    wait(&|sessions| sessions.iter().all(|it| it.overlaps.len() == SESSIONS - 1));

    let mut table = Table::new("Conflict shown, ms");
    let rest = || std::thread::sleep(Duration::from_secs(1));
    for round in 0..rounds.min(SESSIONS / 3) {
        let [editor, edited, overtaken] = [0, 1, 2].map(|n| round * 3 + n);
        rest();
        let after_edit = time(|| {
            edit(&worktrees[editor], edited, "taken by a session");
            wait_for_conflict(&format!("s{editor}"), &format!("s{edited}"));
        });
        table.add("After an edit", "median", after_edit);
        rest();
        edit(sandbox, overtaken, "taken by the base");
        let after_commit = time(|| {
            commit_all(sandbox);
            wait_for_conflict(&format!("s{overtaken}"), "main");
        });
        table.add("After a commit on the base", "median", after_commit);
    }
    println!("{table}");
}

fn edit(sandbox: &Sandbox, session: usize, text: &str) {
    let path = sandbox.repo.join(SHARED);
    let content = fs::read_to_string(&path).unwrap();
    let mut lines: Vec<_> = content.lines().collect();
    lines[session * SPACING] = text;
    write(&path, lines.join("\n") + "\n");
}
