//! Finished sessions and issues pile up. They are found, and cost nothing to whoever does not ask.

use crate::support::sessions::{ONE_SHOT, held_until};
use crate::support::{Repo, assert_contains, eventually, write};

fn finish(repo: &Repo, new: &[&str], name: &str, how: &str) {
    let prompt = format!("Add it\ndo: echo one > {name}.txt");
    repo.ok(&[&["new", "--name", name, "--prompt", &prompt], new].concat());
    repo.wait(name, "ready");
    repo.ok(&[how, name]);
}

#[test]
fn a_finished_session_is_found_by_its_name_its_issue_or_a_prefix_in_any_script() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    repo.write(".git/info/exclude", ".spinney\n");
    for id in ["042-tax", "PAY-7", "Éclair"] {
        repo.write(&format!(".spinney/issues/{id}.md"), "# Mend it\n");
    }
    finish(&repo, &["42"], "first-try", "discard");
    finish(&repo, &["42"], "first-again", "approve");
    finish(&repo, &["PAY-7"], "Überweisung", "approve");
    finish(&repo, &["Éclair"], "cake", "discard");
    repo.start("pay-7-open", "true");
    let meant = [
        ("#42", "first-again"),
        ("042-TAX.md", "first-again"),
        ("first-t", "first-try"),
        ("pay-7", "Überweisung"),
        ("Üb", "Überweisung"),
        ("éclair", "cake"),
        ("pay", "pay-7-open"),
    ];
    for (wanted, name) in meant {
        assert_eq!(repo.show(wanted)["name"], name, "{wanted}");
    }
    assert_contains(&repo.refused(&["show", "first"]), "first-again, first-try");
    for unknown in ["4", "0", ""] {
        assert_contains(&repo.refused(&["show", unknown]), "unknown session");
    }
    for taken in ["CAKE", "überweisung"] {
        assert_contains(&repo.refused(&["new", "--name", taken, "--prompt", "x"]), "is taken");
    }
    assert_contains(&repo.refused(&["new", "42"]), "has already landed");
    assert_contains(&repo.ok(&["undo"]), "Überweisung");
}

#[test]
fn the_packs_of_saved_work_are_merged_and_no_other_is_touched() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[worktree]\nspare = false");
    repo.git(&["repack", "-adq"]);
    let packs = || -> Vec<_> {
        let files = repo.main.join(".git/objects/pack").read_dir().unwrap().flatten();
        files.map(|it| it.path()).filter(|it| it.extension() == Some("pack".as_ref())).collect()
    };
    let users = packs().remove(0);
    let names: Vec<_> = (0..9).map(|number| format!("work-{number}")).collect();
    // Each makes two packs at least.
    names.iter().for_each(|name| finish(&repo, &[], name, "discard"));
    eventually("the packs are merged", || packs().len() < 16);
    repo.ok(&["shutdown"]);
    assert!(users.exists());

    repo.git(&["prune-packed"]);
    for name in &names {
        assert_contains(&repo.ok(&["diff", name]), &format!("+++ b/{name}.txt"));
    }
    repo.git(&["rev-list", "--objects", "--all", "--quiet"]);
}

#[test]
fn clean_counts_the_objects_that_only_each_session_needs() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let noise = |name: &str| format!("mkdir deep; head -c 2000000 /dev/urandom > deep/{name}");
    for (name, script) in
        [("large", noise("a")), ("small", "echo one > b".into()), ("other", noise("c"))]
    {
        repo.start(name, &script);
        repo.wait(name, "ready");
        repo.ok(&["discard", name]);
    }
    let kept: Vec<serde_json::Value> =
        serde_json::from_str(&repo.ok(&["clean", "--json"])).unwrap();
    let megabytes = kept.iter().map(|it| it["bytes"].as_u64().unwrap() / 1_000_000);
    assert_eq!(megabytes.collect::<Vec<_>>(), [2, 0, 2]);
}

#[cfg(target_os = "linux")]
mod reading {
    use super::*;
    use crate::support::sessions::listener_of;
    use crate::support::{SPINNEY, stdout_of};

    /// Linux counts what a process and its children read.
    fn bytes_read(counts: &str) -> u64 {
        counts.split_once("rchar:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    fn read_by_daemon(repo: &Repo) -> u64 {
        let daemon = listener_of(&repo.project().daemon_socket()).unwrap();
        bytes_read(&std::fs::read_to_string(format!("/proc/{daemon}/io")).unwrap())
    }

    fn read_to_complete(repo: &Repo, command: &str, offer: &str) -> u64 {
        let script = r#"SPINNEY_COMPLETE=fish "$0" -- spinney "$1" ""; cat /proc/$$/io"#;
        let printed = stdout_of(repo.command("sh").args(["-c", script, SPINNEY, command]));
        assert_contains(&printed, offer);
        bytes_read(&printed)
    }

    #[test]
    fn no_command_reads_the_finished_sessions_that_it_is_not_about() {
        let repo = Repo::with_agent(ONE_SHOT, "", "[worktree]\nspare = false");
        repo.write(".git/info/exclude", ".spinney\n");
        repo.write(".spinney/issues/7.md", "# Add it\ndo: echo seven > seven.txt\n");
        finish(&repo, &[], "model", "approve");
        finish(&repo, &[], "half-freed", "discard");
        repo.ok(&["shutdown"]);
        let project = repo.project();
        let store = rusqlite::Connection::open(project.store_file()).unwrap();
        let pile_up = "
        WITH RECURSIVE ids(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM ids WHERE n < 20999)
        INSERT INTO sessions SELECT n, 'old-' || n, n, state, closed,
            json_set(data, '$.spec.id', n, '$.spec.name', 'old-' || n) FROM sessions, ids WHERE id = 1;
        UPDATE sessions SET data = json_set(data, '$.keeping', 'Freeing') WHERE id = 2";
        store.execute_batch(pile_up).unwrap();
        drop(store);
        let stored = project.store_file().metadata().unwrap().len();

        repo.start("keeps-the-daemon", "true");
        for line in
            ["new 7", "wait 7 --until ready", "list", "show 7-a", "show 1500", "show old-1500"]
        {
            repo.ok(&line.split(' ').collect::<Vec<_>>());
        }
        let completing = read_to_complete(&repo, "show", "7-add-it");
        for line in ["issues", "approve 7", "events 7", "undo", "discard 7", "clean 7 --yes"] {
            repo.ok(&line.split(' ').collect::<Vec<_>>());
        }
        eventually("the sweep has run", || {
            repo.ok(&["list"]);
            !project.session_dir(2).root().exists()
        });

        for read in [read_by_daemon(&repo), completing] {
            assert!(read < stored / 2, "{read} bytes were read, and {stored} are stored");
        }
    }

    #[test]
    fn local_issues_are_read_again_only_after_one_has_changed() {
        const LARGE: u64 = 900_000;
        let repo = Repo::with_agent(ONE_SHOT, "", "[worktree]\nspare = false");
        repo.write(".git/info/exclude", ".spinney\n");
        repo.write(".spinney/issues/1.md", "# Small\n");
        for id in 2..10 {
            let issue = format!("# Large\n```\n{}", "x".repeat(LARGE as usize));
            repo.write(&format!(".spinney/issues/{id}.md"), &issue);
        }
        repo.ok(&["new", "1"]);
        assert!(read_by_daemon(&repo) < 4 * LARGE);
        eventually("the files are old enough to go by their times", || {
            let before = read_by_daemon(&repo);
            assert_contains(&repo.ok(&["issues"]), "Small");
            read_by_daemon(&repo) - before < LARGE
        });
        assert!(read_to_complete(&repo, "new", "Small") < LARGE);
        assert_contains(&repo.ok(&["issues", "--json"]), "xxxx");

        repo.write(".spinney/issues/1.md", "# Short\n");
        read_to_complete(&repo, "new", "Short");
        assert_contains(&repo.ok(&["issues"]), "Short");
    }
}

fn objects(repo: &Repo) -> Vec<String> {
    let all = ["cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectsize)"];
    repo.git(&all).lines().map(Into::into).collect()
}

#[test]
fn a_large_file_that_keeps_changing_is_not_stored_again_and_again() {
    let repo = Repo::with_agent(ONE_SHOT, "", "[[gates]]\nname = 'test'\nrun = 'true'");
    let append = r#"while [ -d "$TEST_ROOT" ]; do echo >> dev.db; echo >> "$TEST_ROOT/writes"; sleep 0.05; done"#;
    let script = format!("head -c 17000000 /dev/zero > dev.db; ({append}) & {}", held_until("end"));
    repo.start("db", &script);
    let writes = || repo.root_file("writes").len();
    eventually("it is named", || repo.show("db")["detail"].to_string().contains("dev.db keeps"));
    let versions = || objects(&repo).iter().filter(|it| it.starts_with("blob 170")).count();
    let (stored, written) = (versions(), writes());
    eventually("it has been written often", || writes() > written + 40);
    assert!(versions() <= stored + 2, "{stored} versions, then {}", versions());
    // A decision still reads the files as they are.
    write(&repo.worktree("db").join("late"), "1");
    assert_contains(&repo.ok(&["diff", "db", "--json"]), "late");
}

#[test]
fn a_trial_merge_leaves_nothing_in_the_repository() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    for name in ["a", "b"] {
        repo.start(name, &format!("echo {name} > same"));
        repo.wait(name, "ready");
    }
    repo.wait_for("b", "/conflicts/0/with", "a");
    let all = repo.command("git").args(["cat-file", "--batch-all-objects", "--batch"]).output();
    let content = String::from_utf8_lossy(&all.unwrap().stdout).into_owned();
    assert_contains(&content, "blob 2\na\n");
    assert!(!content.contains("<<<<<<<") && !content.contains("Try a merge"));
}
