//! One more session goes through every command that changes something, and ends as landed.

use crate::Cell;
use crate::stage::Stage;
use crate::support::figures::time;

/// Each command, and the state that the session then comes to. `N` is the session, `F` its file.
const LIFE: [(&str, &str); 18] = [
    ("new N", "ready"),
    ("send N Again", "ready"),
    ("check N --again", "ready"),
    ("comment N F Why", "ready"),
    ("reject N", "ready"),
    ("drop N F", "needs-you"),
    ("rewind N 1", "ready"),
    ("sync N", "ready"),
    ("send N Again", "working"),
    ("stop N", "paused"),
    ("resume N", "ready"),
    ("discard N", "discarded"),
    ("restore N", "paused"),
    ("resume N", "ready"),
    ("approve N", "landed"),
    ("undo", "paused"),
    ("resume N", "ready"),
    ("approve N", "landed"),
];

pub fn measure(stage: &mut Stage, cell: &mut Cell) {
    let (issue, mut file) = (stage.next_issue(), String::new());
    for (line, state) in LIFE {
        let fill = |word| match word {
            "N" => issue.as_str(),
            "F" => file.as_str(),
            word => word,
        };
        let words: Vec<_> = line.split(' ').map(fill).collect();
        stage.hold_turns(matches!(state, "working" | "paused"));
        cell.add(&format!("`{}`", words[0]), time(|| stage.sandbox.spinney(&words)));
        stage.wait(&issue, state);
        file = format!("{}.txt", stage.show(&issue)["name"].as_str().unwrap());
        if matches!(state, "discarded" | "landed") {
            stage.settle();
        }
    }
    stage.has_landed_last = true;
}

/// The commands that check a worktree out, each with a full pool.
pub fn measure_with_pool(stage: &mut Stage, cell: &mut Cell) {
    // The pool fills once a session has been made.
    let (first, issue) = (stage.next_issue(), stage.next_issue());
    stage.set_pool(true);
    stage.sandbox.spinney(&["new", &first]);
    stage.wait(&first, "ready");
    stage.sandbox.spinney(&["discard", &first]);
    for (command, state) in [
        ("new", "ready"),
        ("discard", "discarded"),
        ("restore", "paused"),
        ("resume", "ready"),
        ("approve", "landed"),
        ("undo", "paused"),
        ("discard", "discarded"),
    ] {
        let checks_out = matches!(command, "new" | "restore" | "undo");
        if checks_out {
            stage.wait_for_pool();
        }
        let took = time(|| stage.sandbox.spinney(&[command, &issue]));
        if checks_out {
            cell.add(&format!("`{command}`"), took);
        }
        stage.wait(&issue, state);
    }
    stage.set_pool(false);
}
