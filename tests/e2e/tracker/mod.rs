//! Issues from files and from a command: listing, picking, starting by label and drafting.

mod auto;
mod command;
mod drafting;
mod picker;
mod saved_files;

use serde_json::Value;

use crate::support::Repo;
use crate::support::sessions::{ONE_SHOT, held_until};

/// A repository whose tracker is the script `tracker` in the test's root. `issues` adds keys.
fn with_tracker(settings: &str, issues: &str) -> Repo {
    let command = r#"command = ["sh", "-c", '. "$TEST_ROOT/tracker"']"#;
    let repo = Repo::with_agent(ONE_SHOT, settings, &format!("[issues]\n{command}\n{issues}"));
    repo.track("echo []");
    repo
}

impl Repo {
    fn track(&self, script: &str) {
        spinney::files::write_atomic(&self.root.join("tracker"), script).unwrap();
    }

    fn track_issues(&self, issues: &Value) {
        self.track(&printing(issues));
    }

    /// The tracker answers only after [`Repo::release`] of `answer`.
    fn track_slowly(&self, issues: &Value) {
        self.track(&format!("{}\n{}", held_until("answer"), printing(issues)));
    }

    /// What `issues --json` prints, whether it succeeds, and what it says.
    fn listing(&self) -> (Vec<Value>, bool, String) {
        let output = self.spinney(&["issues", "--json"]).output().unwrap();
        let issues = serde_json::from_slice(&output.stdout).unwrap_or_default();
        (issues, output.status.success(), String::from_utf8(output.stderr).unwrap())
    }
}

fn printing(issues: &Value) -> String {
    format!("cat <<'END'\n{issues}\nEND\n")
}

fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[key].as_str().unwrap()).collect()
}
