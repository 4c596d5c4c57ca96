//! A disk that is full or read-only.

use std::fs::{self, File};

use super::{GATE, agent_of, assert_lands, keep_busy, notice, ready, start_ready};
use crate::support::sessions::{RESIDENT, RESIDENT_SCRIPT, is_alive};
use crate::support::volume::Volume;
use crate::support::{Repo, assert_contains, eventually, write};

const FULL: &str = "is on a full disk. Nothing is lost";

/// The session `a`, ready, with `folder` on a small disk of its own.
fn ready_on_small_disk(folder: &str) -> (Volume, Repo) {
    let (volume, repo) = (Volume::small(), Repo::new());
    std::os::unix::fs::symlink(&volume.path, repo.root.join(folder)).unwrap();
    write(&repo.root.join("resident.sh"), RESIDENT_SCRIPT);
    let copies = GATE.replace("grep", "cp x scratch && rm scratch && grep");
    repo.configure(&format!("{RESIDENT}\n[worktree]\nspare = false\n{copies}"));
    start_ready(&repo, "a");
    (volume, repo)
}

fn fill(volume: &Volume) {
    let mut filler = File::options().create(true).append(true).open(volume.path.join("filler"));
    let error = std::io::copy(&mut std::io::repeat(1), filler.as_mut().unwrap()).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

fn make_room(volume: &Volume) {
    fs::remove_file(volume.path.join("filler")).unwrap();
}

#[test]
#[ignore = "needs root to mount"]
fn with_no_room_for_state_nothing_is_done_unrecorded_and_all_goes_on_afterwards() {
    let (volume, repo) = ready_on_small_disk("state");
    start_ready(&repo, "busy");
    keep_busy(&repo, "busy", "touch y");
    let (agents, tip) =
        (["a", "busy"].map(|it| agent_of(&repo, it)), repo.git(&["rev-parse", "main"]));
    fill(&volume);
    repo.release("go");
    assert_contains(&repo.refused(&["send", "a", "do: touch sent"]), FULL);
    assert_contains(&repo.refused(&["discard", "a"]), FULL);
    repo.refused(&["approve", "a"]);
    assert_contains(&repo.refused(&["new", "--name", "b", "--prompt", "do: true"]), FULL);
    let checked = repo.spinney(&["doctor"]).output().unwrap();
    assert_eq!(checked.status.code(), Some(1));
    assert_contains(&String::from_utf8(checked.stdout).unwrap(), FULL);
    assert_contains(&repo.ok(&["list"]), "busy");
    assert_eq!(repo.git(&["rev-parse", "main"]), tip);
    assert!(!repo.worktree("b").exists() && !repo.worktree("a").join("sent").exists());

    make_room(&volume);
    repo.wait("busy", "ready");
    repo.wait("a", "ready");
    assert_eq!(["a", "busy"].map(|it| agent_of(&repo, it)), agents);
    assert_lands(&repo, "a");
}

#[test]
#[ignore = "needs root to mount"]
fn a_daemon_that_cannot_start_for_lack_of_room_says_so() {
    let (volume, repo) = ready_on_small_disk("state");
    let agent = agent_of(&repo, "a");
    repo.kill_daemon();
    drop(rusqlite::Connection::open(repo.project().store_file()).unwrap().execute_batch("VACUUM"));
    fill(&volume);
    assert_contains(&repo.refused(&["list"]), FULL);
    make_room(&volume);
    assert_eq!(repo.wait("a", "ready")["pid"], agent);
    assert_eq!(notice(&repo), "");
}

#[test]
#[ignore = "needs root to mount"]
fn a_gate_that_fails_on_a_full_disk_is_not_the_agents_fault_and_runs_again() {
    let (volume, repo) = ready_on_small_disk("shop.worktrees");
    fill(&volume);
    repo.refused(&["check", "a", "--again"]);
    assert_contains(&notice(&repo), FULL);
    assert_eq!(repo.wait("a", "needs-you")["gates"][0]["cause"], "infra");
    // Cleaning the checkout frees some room, so the checkout goes first.
    eventually("no checkout is left", || {
        repo.spinney(&["clean", "--all"]).output().unwrap();
        volume
            .path
            .read_dir()
            .unwrap()
            .flatten()
            .all(|it| !it.file_name().to_string_lossy().starts_with("_check"))
    });
    fill(&volume);
    repo.spinney(&["new", "--name", "b", "--prompt", "do: echo good > x"]).output().unwrap();
    assert_eq!(repo.wait("b", "needs-you")["reason"], "setup-failed");

    make_room(&volume);
    repo.wait("a", "ready");
    eventually("the notice has gone", || notice(&repo).is_empty());
    assert!(!repo.agent_log("a").contains("The gate"));
    repo.ok(&["resume", "b"]);
    repo.wait("b", "ready");
    assert_lands(&repo, "a");
}

#[test]
#[ignore = "needs root to mount"]
fn a_read_only_state_folder_is_named_and_agents_go_on() {
    let repo = ready();
    let agent = agent_of(&repo, "a");
    repo.kill_daemon();
    let read_only = Volume::read_only_over(&repo.root.join("state"));
    let state = repo.project().state;
    assert_contains(&repo.refused(&["list"]), &format!("{} is read-only", state.display()));
    assert!(is_alive(agent));
    drop(read_only);
    assert_eq!(repo.wait("a", "ready")["pid"], agent);
    assert_lands(&repo, "a");
}
