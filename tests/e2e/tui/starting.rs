//! Choosing in the `n` dialog where and when a session starts.

use spinney::protocol::daemon::Request;

use super::stage::{REFUSAL, Stage, busy_day};
use super::{ENTER, WRITER, open, press, start};
use crate::support::{Repo, assert_contains, eventually, write};

const CHOOSE_START: &str = "\x0f";

#[test]
fn a_session_starts_from_the_chosen_branch_after_the_chosen_session() {
    let repo = Repo::with_agent(WRITER, "", "");
    repo.git(&["branch", "release"]);
    start(&repo, "login", "ready");
    let ui = open(&repo);
    press(&ui, "n", "What should the agent do?");
    press(&ui, "Search", "Starts from main");
    press(&ui, CHOOSE_START, "base  release");
    assert!(!ui.screen().contains("base  spinney/login"));
    press(&ui, "after log\t", "starts from main, after login");
    press(&ui, "\x15rele\r", "Starts from release, after login");
    press(&ui, ENTER, "Started search");
    let search = repo.wait("search", "queued");
    assert_eq!(search["base"], "release");
    assert_contains(search["detail"].as_str().unwrap(), "login");
    repo.ok(&["approve", "login"]);
    repo.wait("search", "ready");
}

#[test]
fn starting_on_a_session_takes_the_place_of_a_base_and_of_waiting_for_it() {
    let stage = Stage::new(busy_day());
    let ui = stage.open(80, 24);
    press(&ui, "n", "Show tax on receipts");
    press(&ui, &format!("{CHOOSE_START}base main\t"), "● base  main");
    press(&ui, "\x15after 60\t\x15after 61\t\r", "from main, after 60-search");
    press(&ui, &format!("{CHOOSE_START}on 60\r"), "Starts on 60-search, after 61-invoices");
    press(&ui, ENTER, REFUSAL);
    let [Request::New(new)] = &stage.take_refused()[..] else { panic!("nothing was started") };
    assert_eq!((new.on.as_deref(), new.base.as_deref()), (Some("60-search"), None));
    assert_eq!(new.after, ["61-invoices"]);
    assert_eq!(new.issues, ["70"]);
}

const NEXT_AGENT: &str = "\x07";
const MODEL: &str = "\x12";
const ASK: &str = "\x11";

const TWO_AGENTS: &str = r#"
agent = "first"
[agents.first]
command = ["sh", "-c", "echo Looked around; spinney report done 'Taxes are rounded twice.'"]
resume = ["sh", "-c", "spinney report done 'In tax.js'"]
[agents.absent]
command = ["not-installed"]
[agents.second]
command = ["sh", "-c", 'cp "$SPINNEY_PROMPT_FILE" "$TEST_ROOT/prompt"; touch a', "sh", "{args}"]
model_args = ["--model", "{model}"]
"#;

fn paste(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

#[test]
fn an_installed_agent_its_model_and_a_dropped_file_are_chosen_in_the_dialog() {
    let repo = Repo::with_agent(TWO_AGENTS, "", "");
    for (file, content) in [("my log.txt", "No route"), ("wrong.txt", "Unrelated")] {
        write(&repo.root.join(file), content);
    }
    let dropped = |name: &str| paste(&format!("'{}/{name}' ", repo.root.display()));
    let ui = open(&repo);
    press(&ui, "n", "What should the agent do?");
    ui.wait_for("New session · first");
    press(&ui, &format!("Fix {}", paste("/api/users")), "Fix /api/users");
    press(&ui, &(dropped("my log.txt") + &dropped("wrong.txt")), "my log.txt, wrong.txt");
    press(&ui, "\x18", "Attached: my log.txt  ");
    ui.type_text("\x03");
    eventually("the dialog closes", || !ui.screen().contains("Attached"));
    press(&ui, "n", "Attached: my log.txt  ");
    ui.wait_for("New session · first");
    for agent in ["second", "first", "second"] {
        press(&ui, NEXT_AGENT, &format!("New session · {agent}"));
    }
    press(&ui, &format!("{MODEL}big\r"), "second · big");
    press(&ui, ENTER, "Started fix-api-users");
    let session = repo.wait("fix-api-users", "ready");
    assert!(session["agent"] == "second" && session["model"] == "big", "{session}");
    let prompt = repo.root_file("prompt");
    assert!(prompt.contains("No route") && !prompt.contains("Unrelated"), "{prompt}");
}

#[test]
fn a_question_is_asked_read_asked_on_and_handed_over_from_the_keyboard() {
    let repo = Repo::with_agent(TWO_AGENTS, "", "");
    let ui = open(&repo);
    press(&ui, "n", "What should the agent do?");
    press(&ui, &format!("Why{ASK}"), "· question");
    press(&ui, ENTER, "answered");
    assert!(!ui.screen().contains("needs you"));
    press(&ui, "d", "ask more");
    ui.wait_for("Taxes are rounded twice.");
    press(&ui, "r", "Reply to why");
    press(&ui, "Where?\r", "Sent to why");
    repo.wait_for("why", "/summary", "In tax.js");
    press(&ui, "H", "Hand why over · second");
    press(&ui, "Fix it\r", "Handed why to second");
    repo.wait("why", "ready");
    for part in ["Looked around", "In tax.js", "Fix it"] {
        assert_contains(&repo.root_file("prompt"), part);
    }
}
