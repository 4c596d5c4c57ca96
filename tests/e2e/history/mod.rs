//! Looking back: transcripts, cost and the digest.

mod digest;
mod transcripts;

use serde_json::{Value, json};

use crate::support::sessions::ONE_SHOT;
use crate::support::{Repo, write};

/// Keeps transcripts as Claude Code does, with the cost written only when it is told to exit.
/// A message that starts with `clear` begins another conversation.
const DIARIST: &str = r#"
id=$SPINNEY_SESSION
hook() {
    printf '{"hook_event_name":"%s","session_id":"%s","transcript_path":"%s"%s}' \
        "$1" "$id" "$TEST_ROOT/$id.jsonl" "$2" | spinney hook
}
record() { printf '%s\n' "$1" >> "$TEST_ROOT/$id.jsonl"; }
turn() {
    hook UserPromptSubmit
    record '{"type":"user","message":{"content":"'"$1"'"}}'
    echo "$1" >> "$SPINNEY_SESSION.txt"
    record '{"type":"assistant","message":{"id":"'"$1"'","content":"Did \u001b[31mit","usage":{"input_tokens":100,"output_tokens":10}}}'
    hook Stop ',"last_assistant_message":"'"$1"'"'
}
trap 'record "{\"totalCostUSD\":0.5}"; exit' HUP
hook SessionStart
turn "Add $id"
while read -r message; do
    case $message in clear*) id=$id-2; hook SessionStart ',"source":"clear"';; esac
    turn "$message"
done
"#;

/// The default agent runs the `do: ` line of its prompt; [`with_diarist`] starts the other.
fn repository(tables: &str) -> Repo {
    let diarist = r#"[agents.diarist]
command = ["sh", "-c", '. "$TEST_ROOT/diarist.sh"']
reports_status = true"#;
    let repo = Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &format!("{diarist}\n{tables}"));
    write(&repo.root.join("diarist.sh"), DIARIST);
    repo
}

fn with_diarist(repo: &Repo, name: &str) -> Value {
    repo.ok(&["new", "--agent", "diarist", "--name", name, "--prompt", &format!("Add {name}")]);
    repo.wait(name, "ready,needs-you")
}

fn usage(input: u64, output: u64, cost: impl Into<Value>) -> Value {
    json!({"input_tokens": input, "output_tokens": output, "cost_usd": cost.into()})
}
