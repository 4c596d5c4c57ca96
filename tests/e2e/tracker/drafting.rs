//! `spinney issues new`.

use crate::support::github::GitHub;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, write};

/// Keeps what it was asked and what it saw, tries to write, and answers.
const AUTHOR: &str = r#"
agent = "author"
[agents.author]
command = ["true"]
review = ["sh", "-c", 'cat > "$TEST_ROOT/asked"; ls -A > "$TEST_ROOT/seen"; touch edited; cat "$TEST_ROOT/answer"']
"#;
const ANSWER: &str =
    r#"{"title": "Export orders", "description": "As a file.", "criteria": ["A CSV downloads"]}"#;
const ISSUE: &str =
    "# Export orders\n\nAs a file.\n\n## Acceptance criteria\n\n- A CSV downloads\n";

fn with_author(tables: &str) -> Repo {
    let repo = Repo::with_agent(AUTHOR, "", tables);
    write(&repo.root.join("answer"), ANSWER);
    repo
}

/// Runs `issues new` on a terminal, with an editor that runs `script` on the file `$0`.
fn edit(repo: &Repo, args: &[&str], script: &str) -> Terminal {
    let mut command = repo.spinney(&[&["issues", "new"], args].concat());
    command.env("VISUAL", shlex::try_join(["sh", "-c", script]).unwrap()).env("EDITOR", "false");
    Terminal::spawn(&command, 200, 24)
}

fn drafts(repo: &Repo) -> Vec<String> {
    let entries = repo.project().state.join("drafts").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path().to_str().unwrap().into()).collect()
}

#[test]
fn a_request_becomes_an_edited_file_under_the_next_number() {
    let repo = with_author("");
    repo.write(".env", "KEY=1");
    repo.write(".spinney/issues/41-old.md", "# Old");
    let mut terminal = edit(&repo, &["csv", "$(please)"], r#"echo '- It has a header' >> "$0""#);
    terminal.wait_for("Created .spinney/issues/42-export-orders.md");
    assert_eq!(terminal.wait_exit(), 0);
    assert_eq!(
        repo.read(".spinney/issues/42-export-orders.md"),
        format!("{ISSUE}- It has a header\n")
    );
    assert_contains(&repo.root_file("asked"), "csv $(please)");
    assert_contains(&repo.root_file("asked"), "no technical advice");
    assert_contains(&repo.root_file("seen"), "README.md");
    assert!(!repo.root_file("seen").contains(".env") && !repo.main.join("edited").exists());
    assert!(drafts(&repo).is_empty());

    repo.ok(&["issues", "new", "--yes", "again"]);
    assert_eq!(repo.read(".spinney/issues/43-export-orders.md"), ISSUE);
}

#[test]
fn the_draft_outlives_a_failed_editor_and_a_failed_save() {
    let repo = with_author("");
    let mut terminal = edit(&repo, &["csv"], r#"echo Mine >> "$0"; exit 1"#);
    terminal.wait_for("The draft is kept");
    assert_eq!(terminal.wait_exit(), 1);
    let draft = drafts(&repo).remove(0);
    let go_on = ["issues", "new", "--yes", "--from", &draft];

    repo.write(".spinney/issues", "a file in the folder's place");
    assert_contains(&repo.refused(&go_on), &draft);
    std::fs::remove_file(repo.main.join(".spinney/issues")).unwrap();
    repo.ok(&go_on);
    assert_eq!(repo.read(".spinney/issues/1-export-orders.md"), format!("{ISSUE}Mine\n"));
}

#[test]
fn what_cannot_become_an_issue_is_refused() {
    let repo = with_author("");
    let new = ["issues", "new", "--yes", "csv"];
    assert_contains(&repo.refused_to_agent(&new), "not for an agent");
    assert_contains(&repo.refused(&["issues", "new", "csv"]), "no terminal");
    edit(&repo, &["csv"], r#": > "$0""#).wait_for("the issue is empty");
    write(&repo.root.join("answer"), "Please log in");
    assert_contains(&repo.refused(&new), "does not end with a JSON object\nPlease log in");
    assert!(!repo.main.join(".spinney/issues").exists());

    let repo = with_author("[issues]\ncommand = ['true']");
    assert_contains(&repo.refused(&new), "only reads this source");
    repo.write("spinney.toml", AUTHOR);
    assert_contains(&repo.refused(&new), "spinney trust");
    assert_eq!(repo.root_file("asked"), "");
}

#[test]
#[ignore = "needs gh"]
fn it_is_published_on_github_only_after_a_yes() {
    let repo = with_author("");
    let github = GitHub::serve(&repo);
    github.add_issue(1, "Old", "");
    let terminal = edit(&repo, &["csv"], "true");
    terminal.wait_for("Publish \"Export orders\" on github.com/acme/shop?");
    terminal.type_text("n\r");
    terminal.wait_for("nothing was published");
    assert_eq!(github.state().issues.by_number.len(), 1);

    let terminal = edit(&repo, &["--from", &drafts(&repo)[0]], "true");
    terminal.wait_for("[y/N]");
    terminal.type_text("y\r");
    terminal.wait_for("Created https://github.com/acme/shop/issues/2");
    let issue = github.issue(2);
    assert_eq!(format!("# {}\n\n{}\n", issue.title, issue.opening.body), ISSUE);
}
