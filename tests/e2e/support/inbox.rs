//! Reading and answering the inbox, and an agent whose dialogs a test opens.

use serde_json::Value;

use super::{Repo, eventually, write};

/// `ask TOOL INPUT` opens a dialog as Claude Code does, and logs the hook's answer.
const ASKER_SCRIPT: &str = r#"
status() { printf '\033]7501;state=%s\033\\' "$1"; }
ask() {
    status blocked:kind=permission
    printf '{"hook_event_name":"PermissionRequest","session_id":"a","tool_name":"%s","tool_input":%s}' "$1" "$2" |
        spinney hook --wait shown >> "$TEST_ROOT/$SPINNEY_SESSION.log"
    status working
}
run() { ask Bash "{\"command\":\"$1\"}"; }
turn() { status working; eval "$(printf '%s\n' "$1" | sed -n 's/.*do: //p' | tail -n 1)"; status done; }
turn "$1"
while IFS= read -r message; do echo "$message" >> "$TEST_ROOT/$SPINNEY_SESSION.log"; turn "$message"; done
"#;

const ASKER: &str = r#"
agent = "asker"
[agents.asker]
command = ["sh", "-c", '. "$TEST_ROOT/asker.sh"', "sh", "{prompt}"]
reports_status = true
"#;

impl Repo {
    pub fn with_asker(tables: &str) -> Self {
        let repo = Self::with_agent(ASKER, "max_fix_rounds = 0", tables);
        write(&repo.root.join("asker.sh"), ASKER_SCRIPT);
        repo
    }

    pub fn inbox(&self) -> Vec<Value> {
        serde_json::from_str(&self.ok(&["inbox", "--json"])).unwrap()
    }

    /// Waits for an item whose text has `part`.
    #[track_caller]
    pub fn item_with(&self, part: &str) -> Value {
        let mut found = None;
        eventually(&format!("an item has {part:?}"), || {
            found = self.inbox().into_iter().find(|it| it["text"].as_str().unwrap().contains(part));
            found.is_some()
        });
        found.unwrap()
    }

    #[track_caller]
    pub fn answer(&self, item: &Value, text: &str) -> String {
        self.ok(&["answer", item["id"].as_str().unwrap(), text])
    }

    #[track_caller]
    pub fn refused_answer(&self, item: &Value, text: &str) -> String {
        self.refused(&["answer", item["id"].as_str().unwrap(), text])
    }
}
