//! The manual keeps in step with the code, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Command;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, stdout_of};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<PathBuf> {
    let files = [Path::new(ROOT), &Path::new(ROOT).join("docs")].map(|it| it.read_dir().unwrap());
    let files = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

/// A page's links, and its anchors as GitHub makes them.
fn links_and_anchors(page: &Path) -> (Vec<String>, Vec<String>) {
    let (mut links, mut anchors, mut heading) = (Vec::new(), Vec::new(), String::new());
    for event in Parser::new_ext(&fs::read_to_string(page).unwrap(), Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.to_string());
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    (links, anchors)
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links_and_anchors(&page).0.iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_anchor = || links_and_anchors(&target).1.iter().any(|it| it == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let (links, _) = links_and_anchors(&Path::new(ROOT).join("README.md"));
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        let page = page.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(links.iter().any(|link| link == page), "the README has no link to {page}");
    }
}

#[test]
fn the_command_reference_is_up_to_date() {
    let written = fs::read_to_string(Path::new(ROOT).join("docs/cli.md")).unwrap();
    let is_current = written == Repo::new().ok(&["man", "--markdown"]);
    assert!(is_current, "run `cargo run -- man --markdown > docs/cli.md`");
}

fn commands(parent: &Command) -> Vec<&Command> {
    let shown = parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    shown.flat_map(|it| std::iter::once(it).chain(commands(it))).collect()
}

#[test]
fn every_command_has_examples_that_parse_and_help_for_each_argument() {
    let (repo, root) = (Repo::new(), spinney::cli::definition());
    for command in commands(&root) {
        let name = command.get_bin_name().unwrap();
        let help = repo.ok(&name.split(' ').skip(1).chain(["--help"]).collect::<Vec<_>>());
        let examples = help.split_once("Examples:\n").unwrap_or_default().1.trim();
        assert!(!examples.is_empty(), "add an example of `{name}` to src/cli/examples.txt");
        for example in examples.lines() {
            let line = example[example.find(name).unwrap()..].split(['|', '>', ')']).next();
            let words = shlex::split(line.unwrap()).unwrap();
            root.clone().try_get_matches_from(words).unwrap_or_else(|e| panic!("{example}: {e}"));
        }
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            assert!(arg.get_help().is_some(), "`{name}` has no help for {arg}");
        }
    }
}

#[test]
fn help_lists_each_command_once_in_a_group_and_fits_80_columns() {
    let (repo, root) = (Repo::new(), spinney::cli::definition());
    let help = stdout_of(repo.spinney(&["--help"]).env("COLUMNS", "80"));
    assert_contains(&help, "\nDecide:\n  approve ");
    assert_contains(&help, "Start a session for each issue");
    assert_eq!(help.lines().find(|line| line.chars().count() > 80), None);
    for command in root.get_subcommands().filter(|it| it.get_name() != "help") {
        let rows = help.matches(&format!("\n  {} ", command.get_name())).count();
        assert_eq!(rows, usize::from(!command.is_hide_set()), "{}", command.get_name());
    }
    assert_eq!(repo.ok(&["help", "new"]), repo.ok(&["new", "--help"]));
}

#[test]
#[ignore = "needs man"]
fn the_man_page_renders_without_warnings_and_opens_on_a_terminal() {
    let repo = Repo::new();
    repo.write("spinney.1", &repo.ok(&["man"]));
    let shown = repo.command("man").args(["--warnings", "./spinney.1"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&shown.stderr), "");
    let page = String::from_utf8(shown.stdout).unwrap();
    for command in commands(&spinney::cli::definition()) {
        assert_contains(&page, command.get_bin_name().unwrap());
    }
    assert_contains(&page, "$ spinney lock db -- npm test");

    let mut terminal = Terminal::spawn(repo.spinney(&["man"]).env("MANPAGER", "cat"), 100, 30);
    terminal.wait_for("EXIT STATUS");
    assert_eq!(terminal.wait_exit(), 0);
}
