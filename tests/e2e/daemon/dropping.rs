//! Dropping files and hunks from a session's changes, and what is too large to show.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use spinney::repo::diff;
use spinney::repo::dropping::tree_without;
use spinney::session::changes::{Content, Part, Snapshot};
use spinney::worktree::create::create;
use spinney::worktree::snapshot;

use crate::support::sessions::{ONE_SHOT, RESIDENT, held_until};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually};

const TWO_HUNKS: &str = "seq 40 | sed 's/^5$/five/; s/^30$/thirty/' > list";

/// With what `script` makes on main.
fn shop(agent: &str, tables: &str, script: &str) -> Repo {
    let repo = Repo::with_agent(agent, "", tables);
    assert!(repo.command("sh").args(["-ec", script]).status().unwrap().success());
    repo.git(&["add", "."]);
    repo.git(&["commit", "-m", "Add files"]);
    repo
}

fn file(repo: &Repo, path: &str) -> String {
    fs::read_to_string(repo.worktree("a").join(path)).unwrap()
}

#[test]
fn every_kind_of_change_can_be_dropped_and_is_kept() {
    let base = r"seq 9 > gone; seq 100 150 > old; printf 'a\0b' > blob; echo x > mode; ln -s mode link
        printf 'a\r\nb' > crlf; echo x > place; echo x > emptied; echo x > turned";
    let repo = shop(ONE_SHOT, "", base);
    let edits = r"rm gone place turned; mv old moved; printf 'c\0' > blob; chmod +x mode; ln -sf blob link; printf 'a\r\nc\r\n' > crlf; mkdir place; echo y > place/in; echo new > 'a b:1'; : > emptied; ln -s blob turned";
    repo.start("a", edits);
    let before = repo.wait("a", "ready")["tree"].clone();
    assert_contains(&repo.refused(&["drop", "a", "blob:1"]), "not shown line by line");
    assert_contains(&repo.refused(&["drop", "a", "crlf:9"]), "no hunk of crlf has line 9");
    assert_contains(&repo.refused(&["drop", "a", "gone", "nope"]), "nope is not among");
    assert_contains(&repo.refused(&["drop", "a", "place"]), "place/in is in the way");
    let all = "drop a gone moved blob mode link:1 crlf:2 place place/ emptied:1 turned:1";
    let said = repo.ok(&all.split(' ').chain(["a b:1"]).collect::<Vec<_>>());
    assert_eq!(repo.ok(&["diff", "a"]), "");
    assert_eq!(repo.git_in(&repo.worktree("a"), &["status", "--porcelain"]), "");
    assert_eq!(file(&repo, "crlf"), "a\r\nb");
    let number = said.split(['`', ' ']).skip_while(|word| *word != "rewind").nth(2).unwrap();
    let kept = format!("refs/spinney/{}/turns/{number}/", repo.show("a")["id"]);
    assert_eq!(
        repo.git(&["for-each-ref", "--format=%(tree)", &kept]).trim(),
        before.as_str().unwrap()
    );
}

#[test]
fn gates_run_again_and_the_agent_is_told_with_its_next_message() {
    let gate = "[[gates]]\nname = 'test'\nrun = 'grep [a-z] list > \"$TEST_ROOT/checked\"'";
    let repo = shop(RESIDENT, gate, "seq 40 > list");
    repo.start("a", &format!("{TWO_HUNKS}; {}", held_until("go")));
    eventually("it is edited", || file(&repo, "list").contains("thirty"));
    repo.refused(&["drop", "a", "list:5"]);
    assert_eq!(repo.git(&["for-each-ref", "refs/spinney/*/dropped/**"]).trim(), "");
    repo.release("go");
    let tree = repo.wait("a", "ready")["tree"].clone();
    let tree = tree.as_str().unwrap();
    repo.ok(&["drop", "a", "list:5", "--tree", tree]);
    eventually("the gate has run again", || repo.root_file("checked") == "thirty\n");
    assert_contains(&repo.refused(&["drop", "a", "list", "--tree", tree]), "has changed since");
    repo.ok(&["send", "a", "Go on"]);
    eventually("the agent is told", || repo.agent_log("a").contains("the hunk at list:5"));
}

#[test]
fn what_was_dropped_can_be_applied_after_landing() {
    let repo = shop(RESIDENT, "", "seq 40 > list");
    repo.start("a", &format!(r"{TWO_HUNKS}; printf 'a\0b' > blob"));
    repo.wait("a", "ready");
    repo.ok(&["drop", "a", "blob"]);
    repo.wait("a", "ready");
    repo.ok(&["drop", "a", "list:5"]);
    repo.wait("a", "ready");
    repo.ok(&["send", "a", "do: sed -i s/^7$/seven/ list"]);
    eventually("it is edited", || file(&repo, "list").contains("seven"));
    repo.wait("a", "ready");
    repo.ok(&["approve", "a"]);
    assert_contains(&repo.wait("a", "landed")["notes"].to_string(), "spinney diff a --dropped");
    assert!(!repo.main.join("blob").exists() && !repo.read("list").contains("five"));

    repo.git(&["gc", "--prune=now"]);
    fs::write(repo.root.join("patch"), repo.ok(&["diff", "a", "--dropped"])).unwrap();
    repo.git(&["apply", repo.root.join("patch").to_str().unwrap()]);
    assert_eq!(repo.read("blob"), "a\0b");
    let list = repo.read("list");
    let words: Vec<_> = list.lines().filter(|line| line.parse::<u8>().is_err()).collect();
    assert_eq!(words, ["five", "seven", "thirty"]);
}

#[test]
fn a_drop_that_was_rewound_is_not_offered_and_one_that_was_overwritten_is() {
    let repo = shop(RESIDENT, "", "seq 40 > list");
    repo.start("a", TWO_HUNKS);
    repo.wait("a", "ready");
    repo.ok(&["drop", "a", "list:5"]);
    repo.wait("a", "ready");
    repo.ok(&["rewind", "a", "1"]);
    repo.wait("a", "ready");
    assert_eq!(repo.ok(&["diff", "a", "--dropped"]), "");
    repo.ok(&["approve", "a"]);
    assert!(!repo.wait("a", "landed")["notes"].to_string().contains("dropped"));

    repo.start("b", "sed -i s/^9$/nine/ list");
    repo.wait("b", "ready");
    repo.ok(&["drop", "b", "list"]);
    fs::write(repo.worktree("b").join("list"), "other\n").unwrap();
    assert_contains(&repo.ok(&["diff", "b", "--dropped"]), "-9\n+nine\n");
}

fn review(repo: &Repo) -> Terminal {
    repo.wait("a", "ready,needs-you");
    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 45);
    ui.wait_for("Gates");
    ui.type_text("d");
    ui
}

#[test]
fn the_review_drops_what_the_cursor_is_on_and_stays_there() {
    let repo = shop(ONE_SHOT, "", "seq 40 > list");
    repo.start("a", &format!("{TWO_HUNKS}; echo extra > more"));
    let ui = review(&repo);
    ui.wait_for("+ thirty");
    ui.type_text("]x");
    ui.wait_for("Move into a hunk first");
    ui.type_text("}x");
    ui.wait_for("Dropped the hunk at list:27");
    ui.wait_until("only the first hunk is left", |screen| {
        screen.contains("+ five") && screen.contains("▌  2   2   2") && !screen.contains("+ thirty")
    });
    ui.type_text("]X");
    ui.wait_for("Dropped more;");
    ui.wait_until("the file is gone", |screen| {
        screen.contains("+ five") && !screen.contains("+ extra")
    });
    assert!(!repo.worktree("a").join("more").exists());
}

#[test]
fn a_huge_file_and_a_huge_line_are_summarised() {
    let repo = shop(ONE_SHOT, "", "echo small > huge");
    repo.start(
        "a",
        "yes line | head -c 100000000 > huge; yes | head -c 2000000 | tr -d '\\n' > wide",
    );
    let ui = review(&repo);
    ui.wait_for("too large to show, 95.37 MiB");
    ui.wait_for("too large to show, 976.56 KiB");
    let memory = repo.command("sh").arg("-c").arg(format!("ps -o rss= -p {}", ui.pid())).output();
    let kibibytes: u64 = String::from_utf8(memory.unwrap().stdout).unwrap().trim().parse().unwrap();
    assert!(kibibytes < 80_000, "the UI takes {kibibytes} KiB");
}

/// A file in stretches that are too far apart to share a hunk, each of them edited or not.
fn text(edits: &[u8], ending: &str, is_terminated: bool) -> String {
    let stretch = |(at, edit): (usize, &u8)| {
        let same = (0..if at == 0 { 0 } else { 8 }).map(move |line| format!("same {at} {line}"));
        let words: &[_] = [&["old"][..], &[], &["new"], &["old", "new", "more"]][*edit as usize];
        same.chain(words.iter().map(move |word| format!("{word} {at}")))
    };
    let lines: Vec<_> = edits.iter().enumerate().flat_map(stretch).collect();
    lines.join(ending) + if is_terminated && !lines.is_empty() { ending } else { "" }
}

#[test]
fn dropping_a_hunk_leaves_the_others_and_dropping_all_gives_the_base() {
    let repo = Repo::new();
    let worktree = crate::worktrees::planned(&repo, 1);
    create(&worktree, false, None, |_| {}).unwrap();
    fs::create_dir_all(worktree.project.session_dir(1).root()).unwrap();
    let start = snapshot::take(&worktree).unwrap();
    let tree_of = |text: String| {
        repo.write("file", &text);
        repo.git(&["add", "file"]);
        spinney::git::TreeId::new(repo.git(&["write-tree"]).trim())
    };
    let cases = (
        prop::collection::vec((1..4u8, any::<prop::sample::Index>()), 1..5),
        prop::sample::select(vec!["\n", "\r\n"]),
        any::<[bool; 2]>(),
    );
    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let check =
        |(steps, ending, [old_end, new_end]): (Vec<(u8, prop::sample::Index)>, &str, [bool; 2])| {
            let mut edits: Vec<_> = steps.iter().map(|(edit, _)| *edit).collect();
            let base_tree = tree_of(text(&vec![0; edits.len()], ending, old_end));
            let tree = tree_of(text(&edits, ending, new_end));
            let mut snapshot = Snapshot { tree, base_tree, ..start.clone() };
            for (_, choice) in steps {
                let changes = diff::changes(worktree.repo(), &snapshot).unwrap().0;
                let Content::Text(hunks) = &changes[0].content else { panic!("it is text") };
                let left: Vec<_> = (0..edits.len()).filter(|at| edits[*at] != 0).collect();
                prop_assert_eq!(hunks.len(), left.len());
                let at = choice.index(left.len());
                let part = Part { path: "file".into(), line: Some(hunks[at].new_start.max(1)) };
                snapshot.tree = tree_without(worktree.repo(), &snapshot, &[part]).unwrap();
                edits[left[at]] = 0;
                let end = if edits.last() == Some(&0) { old_end } else { new_end };
                prop_assert_eq!(&snapshot.tree, &tree_of(text(&edits, ending, end)));
            }
            prop_assert_eq!(snapshot.tree, snapshot.base_tree);
            Ok(())
        };
    TestRunner::new(config).run(&cases, check).unwrap();
}
