//! Issue files and `spinney.toml` as editors save them.

use std::fs;

use serde_json::json;

use super::column;
use crate::support::{Repo, assert_contains};

const ISSUE: &str = "---\nlabels: [bug, 緊急]\n---\n# Вход с плюсом\n\nThe form refuses it.\n";
const CONFIG: &str = "# Café\n[issues]\ncommand = ['echo', '[{\"id\": 1, \"title\": \"Read\"}]']\n";

fn harmless_forms(text: &str) -> Vec<String> {
    vec![
        text.into(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        format!("\n \n\t\n{text}\n\n"),
        text.replace('\n', "  \n"),
        text.trim_end().into(),
    ]
}

fn foreign_encodings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.bytes().filter(u8::is_ascii).flat_map(|byte| [byte, 0]).collect(),
        b"# Caf\xe9\n".to_vec(),
    ]
}

#[test]
fn an_issue_reads_the_same_however_it_was_saved() {
    let repo = Repo::new();
    let mut forms = harmless_forms(ISSUE);
    forms.push(ISSUE.replace('\n', "\r"));
    forms.push(ISSUE.replace("# ", ""));
    forms.push(ISSUE.replace("# ", "#\u{a0}"));
    forms.push(ISSUE.replace("labels: [bug, 緊急]", "Labels: bug, 緊急"));
    for (number, form) in forms.iter().enumerate() {
        repo.write(&format!(".spinney/issues/{number}.{}", ["md", "MD"][number % 2]), form);
    }
    let (issues, is_ok, said) = repo.listing();
    assert!(is_ok && issues.len() == forms.len(), "{said}");
    for issue in issues {
        assert_eq!(
            (&issue["title"], &issue["labels"]),
            (&json!("Вход с плюсом"), &json!(["bug", "緊急"]))
        );
        assert!(issue["body"].as_str().unwrap().ends_with("\nThe form refuses it."), "{issue}");
    }
}

#[test]
fn an_issue_in_another_encoding_is_named_and_hides_no_other() {
    let repo = Repo::new();
    repo.write(".spinney/issues/1.md", ISSUE);
    for bytes in foreign_encodings(ISSUE) {
        fs::write(repo.main.join(".spinney/issues/2.md"), bytes).unwrap();
        let (issues, _, said) = repo.listing();
        assert_eq!(column(&issues, "id"), ["1"]);
        assert!(said.contains("2.md") && said.contains("save it as UTF-8"), "{said}");
    }
}

#[test]
fn two_files_with_one_id_are_named() {
    let repo = Repo::new();
    for name in ["7.md", "7.MD", "8-one.md", "08-other.md"] {
        repo.write(&format!(".spinney/issues/{name}"), ISSUE);
    }
    assert_contains(&repo.refused(&["new", "8"]), "could mean several issues: 08-other, 8-one");
    let tells_case = repo.main.join(".spinney/issues").read_dir().unwrap().count() == 4;
    if tells_case {
        assert_contains(&repo.refused(&["new", "7"]), "have the id 7; rename one");
        assert_eq!(column(&repo.listing().0, "id"), ["08-other", "8-one"]);
    }
}

#[test]
fn the_config_reads_the_same_however_it_was_saved_or_names_the_cause() {
    let repo = Repo::new();
    for form in harmless_forms(CONFIG) {
        repo.write("spinney.toml", &form);
        repo.ok(&["trust", "--yes"]);
        assert_eq!(repo.ok(&["issues"]), "1  Read\n");
    }
    for bytes in foreign_encodings(CONFIG) {
        fs::write(repo.main.join("spinney.toml"), bytes).unwrap();
        let said = repo.refused(&["trust", "--yes"]);
        assert!(said.contains("spinney.toml") && said.contains("save it as UTF-8"), "{said}");
    }
    for (clean, typed, cause) in
        [("= ", "=\u{a0}", "no-break space"), ("\n", "\r", "carriage return")]
    {
        repo.write("spinney.toml", &CONFIG.replace(clean, typed));
        assert_contains(&repo.refused(&["trust", "--yes"]), &format!("the line has a {cause}"));
    }
    repo.write("spinney.toml", &format!("{CONFIG}source = 'local'"));
    assert_contains(&repo.refused(&["trust", "--yes"]), "line 4: `command` is a source of its own");
}
