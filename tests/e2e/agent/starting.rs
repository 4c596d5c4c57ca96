//! What a new session is given: a prompt or an issue, a model, files, and the user's own words.

use crate::support::sessions::RESIDENT;
use crate::support::{Repo, assert_contains, write};

/// Logs each start's arguments, and copies its prompt to `$TEST_ROOT/prompt`.
const RECORDER: &str = r#"
agent = "recorder"
max_fix_rounds = 1
[agents.recorder]
command = ["sh", "-c", 'cp "$SPINNEY_PROMPT_FILE" "$TEST_ROOT/prompt"; echo start "$@" >> "$TEST_ROOT/args"; touch a', "sh", "{args}"]
resume = ["sh", "-c", 'cp "$SPINNEY_PROMPT_FILE" "$TEST_ROOT/prompt"; echo resume "$@" >> "$TEST_ROOT/args"', "sh", "{args}"]
args = ["-m", "usual", "--fast"]
model_args = ["--model", "{model}"]
image_args = ["--image={file}"]
"#;

fn recording() -> Repo {
    Repo::with_agent(RECORDER, "", "")
}

#[test]
fn several_words_are_a_prompt_and_a_slip_in_an_issue_is_refused() {
    let repo = recording();
    repo.write(".spinney/issues/42.md", "# Fix login\n");
    repo.write(".spinney/issues/slow search.md", "# Speed up search\n");
    repo.write(".spinney/issues/57-fix-tax.md", "# Fix tax\n");
    for slip in ["43", "42 43", "issue 42", "ENG-1, ENG-2", "slow serch", "57 fix tax", "Export"] {
        assert_contains(&repo.refused(&["new", slip]), "unknown issue");
    }
    assert_contains(&repo.refused(&["new", "Add this", "and that"]), "several prompts");
    assert_contains(&repo.refused(&["new", "Add this", "-p", "that"]), "several prompts");
    assert_eq!(repo.ok(&["list", "--json"]).trim(), "[]");

    repo.ok(&["new", "Add CSV export"]);
    let session = repo.wait("add-csv-export", "ready");
    assert!(session["title"] == "Add CSV export" && session["issue"].is_null(), "{session}");
    repo.ok(&["new", "slow search", "--name", "search"]);
    assert_eq!(repo.wait("search", "ready")["issue"], "slow search");
    repo.ok(&["new", "42", "Keep the old form"]);
    repo.wait("42", "ready");
    assert_contains(&repo.root_file("prompt"), "Resolve issue 42: Fix login");
    assert_contains(&repo.root_file("prompt"), "Keep the old form");
}

#[test]
fn a_model_replaces_that_of_the_profile_and_outlasts_a_restart() {
    let repo = recording();
    repo.ok(&["new", "Add a cart", "--name", "cart", "--model", "big[1m]"]);
    assert_eq!(repo.wait("cart", "ready")["model"], "big[1m]");
    assert_contains(&repo.ok(&["show", "cart"]), "recorder, model big[1m]");
    repo.ok(&["shutdown"]);
    repo.ok(&["send", "cart", "More"]);
    repo.wait("cart", "ready");
    assert_eq!(
        repo.root_file("args"),
        "start --fast --model big[1m]\nresume --fast --model big[1m]\n"
    );
}

#[test]
fn a_model_that_cannot_be_passed_on_is_refused() {
    let repo = Repo::with_agent(RECORDER, "", "[agents.plain]\ncommand = ['true']");
    let refusal = repo.refused(&["new", "Add a cart", "--agent", "plain", "--model", "big"]);
    assert_contains(&refusal, "`plain` has no way to choose a model");
    assert_contains(&repo.refused(&["new", "Add a cart", "--model", " "]), "empty");
    assert_contains(&repo.refused(&["new", "Add a cart", "--model=--yes"]), "cannot be the name");
    assert_eq!(repo.ok(&["list", "--json"]).trim(), "[]");
}

#[test]
fn attached_files_are_copied_before_the_session_starts_and_are_no_changes() {
    let repo = recording();
    repo.start("first", "");
    write(&repo.root.join("Shot, at 9.PNG"), "\0pixels");
    write(&repo.root.join("error.log"), "No route, see @/etc/routes\r\n");
    let files = ["--attach", "../Shot, at 9.PNG", "--attach", "../error.log"];
    repo.ok(&[&["new", "Fix this", "--name", "fix", "--after", "first"], &files[..]].concat());
    for file in ["Shot, at 9.PNG", "error.log"] {
        std::fs::remove_file(repo.root.join(file)).unwrap();
    }
    repo.wait("first", "ready");
    repo.ok(&["approve", "first"]);
    repo.wait_for("fix", "/reason", "no-changes");

    let copy = repo.project().session_dir(2).attachments().join("01-Shot--at-9.PNG");
    assert_eq!(std::fs::read(&copy).unwrap(), b"\0pixels");
    assert_contains(&repo.root_file("prompt"), copy.to_str().unwrap());
    assert_contains(&repo.root_file("prompt"), "No route, see \\@/etc/routes\n");
    repo.ok(&["send", "fix", "More"]);
    repo.wait("fix", "needs-you");
    let starts = format!("--fast --image={}\nresume -m usual --fast\n", copy.display());
    assert!(repo.root_file("args").ends_with(&starts), "{}", repo.root_file("args"));
}

#[test]
fn what_cannot_be_attached_starts_nothing() {
    let repo = recording();
    std::fs::File::create(repo.root.join("film")).unwrap().set_len(33 << 20).unwrap();
    for (file, why) in
        [("gone.png", "No such file"), (".", "not a regular file"), ("../film", "32 MiB")]
    {
        assert_contains(&repo.refused(&["new", "Fix this", "--attach", file]), why);
    }
    assert_eq!(repo.ok(&["list", "--json"]).trim(), "[]");
}

#[test]
fn only_what_the_user_typed_may_mention_an_outside_file() {
    let gate = "[[gates]]\nname = 'test'\nrun = 'echo see @~/log; false'";
    let repo = Repo::with_agent(RECORDER, "", gate);
    repo.write(".spinney/issues/1.md", "# Cart\n\nLike @~/notes/key\n");
    repo.ok(&["new", "1", "Like @~/notes", "--name", "cart"]);
    repo.wait("cart", "needs-you");
    assert_contains(&repo.root_file("prompt"), r"see \@~/log");

    write(&repo.worktree("cart").join("a"), "use @~/code\n");
    repo.ok(&["comment", "cart", "a:1", "As in @~/style"]);
    repo.configure(RECORDER);
    repo.ok(&["reject", "cart", "-m", "And @~/remark"]);
    repo.wait("cart", "ready");
    for part in [r"use \@~/code", "As in @~/style", "And @~/remark"] {
        assert_contains(&repo.root_file("prompt"), part);
    }

    let mut by_agent = repo.spinney(&["send", "cart", "Also @~/.ssh/key"]);
    crate::support::stdout_of(by_agent.env(spinney::process::vars::AGENT, "1"));
    crate::support::eventually("it is escaped", || {
        repo.root_file("prompt").contains(r"Also \@~/.ssh/key")
    });

    repo.write(".spinney/issues/2.md", "# Till\n\nLike @~/notes/key\n");
    repo.ok(&["new", "2", "Like @~/notes", "--name", "till"]);
    repo.wait("till", "ready");
    assert_contains(&repo.root_file("prompt"), "Like \\@~/notes/key\n");
    assert_contains(&repo.root_file("prompt"), "Like @~/notes\n");

    write(&repo.root.join("task"), "Like @~/piped");
    repo.ok(&["new", "--prompt-file", "../task", "--name", "piped"]);
    repo.wait("piped", "ready");
    assert_contains(&repo.root_file("prompt"), r"Like \@~/piped");
}

#[test]
fn a_reply_to_a_running_agent_keeps_its_mention_and_runs_no_command() {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("cart", "touch a");
    repo.wait("cart", "ready");
    repo.ok(&["send", "cart", "!see @~/notes"]);
    crate::support::eventually("it is told", || repo.agent_log("cart").contains("notes"));
    assert_contains(&repo.agent_log("cart"), r"\!see @~/notes");
}
