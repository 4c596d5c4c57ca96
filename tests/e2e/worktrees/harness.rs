//! The links to the agents' shared settings.

use std::path::PathBuf;

use super::*;
use crate::support::assert_contains;

#[test]
fn the_folder_is_real_and_its_entries_are_relative_links() {
    let repo = ignoring(".claude/\nCLAUDE.local.md\n");
    for path in [".claude/skills/a.md", ".claude/worktrees/old/a", "CLAUDE.local.md"] {
        repo.write(path, "shared");
    }
    let (worktree, _) = new_session(&repo);
    assert!(!worktree.path.join(".claude").is_symlink());
    let target = worktree.path.join(".claude/skills").read_link().unwrap();
    assert_eq!(target, Path::new("../../../shop/.claude/skills"));
    assert_eq!(read(&worktree, "CLAUDE.local.md"), "shared");
    let linked = worktree.provided().unwrap().linked;
    assert_eq!(linked, [".claude/skills", "CLAUDE.local.md"].map(PathBuf::from));
    assert_eq!(status(&repo, &worktree.path), "");
}

#[test]
fn a_partly_tracked_folder_shows_no_changes_in_either_checkout() {
    let repo = ignoring(".claude/cache/\n");
    repo.write(".claude/commands/team.md", "committed");
    repo.commit("Share a command");
    repo.write(".claude/commands/team.md", "edited");
    for path in ["commands/my [own].md", "cache/a", ".gitattributes"] {
        repo.write(&format!(".claude/{path}"), "# mine");
    }
    let before = status(&repo, &repo.main);
    let (worktree, _) = new_session(&repo);
    assert_eq!(read(&worktree, ".claude/commands/team.md"), "committed");
    assert!(worktree.path.join(".claude/commands/my [own].md").is_symlink());
    assert!(!worktree.path.join(".claude/.gitattributes").is_symlink());
    assert_eq!(status(&repo, &worktree.path), "");
    assert_eq!(status(&repo, &repo.main), before);
}

#[test]
fn a_link_replaced_by_a_file_is_kept() {
    let repo = ignoring(".claude/\n");
    repo.write(".claude/settings.json", "shared");
    let (worktree, _) = new_session(&repo);
    let settings = worktree.path.join(".claude/settings.json");
    fs::remove_file(&settings).unwrap();
    write(&settings, "edited");
    prepare(&worktree, &Default::default());
    assert_eq!(read(&worktree, ".claude/settings.json"), "edited");
    assert_eq!(repo.read(".claude/settings.json"), "shared");
}

#[test]
fn a_path_outside_the_checkout_is_refused() {
    let repo = Repo::new();
    let (worktree, _) = new_session(&repo);
    let config = config::Worktree { link: Some(vec!["../home".into()]), ..Default::default() };
    let error = provision(&worktree, &config, &Cancel::default(), &|_| {}).unwrap_err();
    assert_contains(&error.to_string(), "`../home`, which is not a path in the checkout");
}
