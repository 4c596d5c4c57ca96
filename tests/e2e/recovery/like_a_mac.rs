//! What macOS does differently, brought about on Linux.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::postgres::Postgres;
use crate::support::sessions::{ONE_SHOT, held_until, is_alive, kill, listener_of};
use crate::support::terminal::Terminal;
use crate::support::volume::Volume;
use crate::support::{Repo, assert_contains, eventually, stdout_of};

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";
/// Notes the names that it finds on disk.
const GATE: &str = r#"
[[gates]]
name = "names"
run = 'find src -type f > "$TEST_ROOT/checked"'
"#;

/// A repository and its worktrees on a disk that ignores case and normalisation.
struct Mac {
    _disk: Volume,
    repo: Repo,
}

/// The daemon goes first, then the disk, then the folder that it is mounted in.
impl Drop for Mac {
    fn drop(&mut self) {
        let _ = self.repo.spinney(&["shutdown"]).output();
    }
}

impl Mac {
    /// Each file holds its own path.
    fn with(files: &[&str]) -> Self {
        let mut repo = Repo::init(&[]);
        let disk = Volume::folding(&repo.root.join("disk"));
        repo.main = disk.path.join("shop");
        repo.write(".gitignore", "*.log\n");
        repo.git(&["init", "-q", "-b", "main", "--template="]);
        assert_eq!(repo.git(&["config", "core.ignorecase"]), "true");
        files.iter().for_each(|file| repo.write(&format!("src/{file}"), file));
        repo.commit("First commit");
        repo.configure(&format!("{ONE_SHOT}\n[worktree]\nspare = false\n{GATE}"));
        Self { repo, _disk: disk }
    }

    fn work(&self, name: &str, script: &str) {
        self.repo.start(name, &format!("cd src && {script}"));
        self.repo.wait(name, "ready");
    }

    fn land(&self, name: &str) {
        self.repo.ok(&["approve", name]);
        self.repo.wait(name, "landed");
    }

    /// `files` are all that the base has in `src`, and the main checkout agrees.
    #[track_caller]
    fn assert_has(&self, files: &[&str]) {
        let listing = self.repo.git(&["ls-tree", "-rz", "--name-only", "main:src"]);
        assert_eq!(listing.split_terminator('\0').collect::<Vec<_>>(), files);
        assert_eq!(self.repo.git(&["status", "--porcelain"]), "");
    }
}

#[test]
#[ignore = "needs root and python3-fusepy"]
fn a_rename_of_case_lands_one_name_and_can_be_undone() {
    let before = ["Lib/c", "Util/d", "a", "b"];
    let mac = Mac::with(&before);
    let folders = "git mv Lib x && git mv x lib && mv Util x && mv x util";
    mac.work("case", &format!("git mv a x && git mv x A && mv b x && mv x B && {folders}"));
    let mut checked: Vec<_> = mac.repo.root_file("checked").lines().map(String::from).collect();
    checked.sort();
    assert_eq!(checked, ["src/A", "src/B", "src/lib/c", "src/util/d"]);

    mac.land("case");
    mac.assert_has(&["A", "B", "lib/c", "util/d"]);

    mac.repo.ok(&["undo", "case"]);
    mac.assert_has(&before);
    before.iter().for_each(|file| assert_eq!(mac.repo.read(&format!("src/{file}")), *file));
}

#[test]
#[ignore = "needs root and python3-fusepy"]
fn another_normalisation_is_the_same_file() {
    let mac = Mac::with(&[COMPOSED, &format!("{DECOMPOSED}s/a")]);
    let file = format!("rm {COMPOSED} && echo edited > {DECOMPOSED}");
    let folder = format!("mv {DECOMPOSED}s x && mv x {COMPOSED}s && touch {COMPOSED}s/b");
    mac.work("unicode", &format!("{file} && {folder} && git add -A"));
    mac.land("unicode");
    mac.assert_has(&[&format!("{DECOMPOSED}s/a"), &format!("{DECOMPOSED}s/b"), COMPOSED]);
    assert_eq!(mac.repo.read(&format!("src/{COMPOSED}")), "edited\n");
}

#[test]
#[ignore = "needs root and python3-fusepy"]
fn a_session_takes_in_a_rename_of_case_and_does_not_turn_it_back() {
    let mac = Mac::with(&["Lib/a", "b"]);
    mac.work("behind", "touch Lib/keeps-the-folder.log new");
    for (from, to) in [("Lib", "x"), ("x", "lib"), ("b", "x"), ("x", "B")] {
        mac.repo.git(&["mv", &format!("src/{from}"), &format!("src/{to}")]);
    }
    mac.repo.commit("Rename");
    mac.repo.ok(&["sync", "behind"]);
    mac.repo.wait("behind", "ready");
    mac.land("behind");
    mac.assert_has(&["B", "lib/a", "new"]);
}

#[test]
#[ignore = "needs root and python3-fusepy"]
fn two_files_of_the_base_that_share_one_place_stay_as_they_are() {
    let mac = Mac::with(&["a", "b"]);
    let entry = format!("100644,{},src/A", mac.repo.git(&["rev-parse", "main:src/b"]));
    mac.repo.git(&["update-index", "--add", "--cacheinfo", &entry]);
    mac.repo.git(&["commit", "-qm", "Add a file on Linux"]);
    mac.work("other", "touch c");
    mac.land("other");
    assert_eq!(mac.repo.git(&["diff", "--name-only", "main~", "main"]), "src/c");
}

#[test]
#[ignore = "needs root and python3-fusepy"]
fn undo_spares_an_ignored_file_that_differs_only_in_case() {
    let mac = Mac::with(&["a", "notes"]);
    mac.work("remove", "rm notes");
    mac.land("remove");
    mac.repo.write(".git/info/exclude", "NOTES\n");
    mac.repo.write("src/NOTES", "mine");
    assert_contains(&mac.repo.refused(&["undo", "remove"]), "src/NOTES would be overwritten");
    assert_eq!(mac.repo.read("src/NOTES"), "mine");
}

/// The pid that a script has written under `$TEST_ROOT`.
fn noted_pid(repo: &Repo, name: &str) -> u32 {
    eventually("it has noted its pid", || repo.root_file(name).ends_with('\n'));
    repo.root_file(name).trim().parse().unwrap()
}

#[test]
fn processes_that_show_no_environment_end_with_their_lost_host() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let orphan = r#"(env -i sleep 60 & echo $! > "$TEST_ROOT/orphan")"#;
    let agent = r#"echo $$ > "$TEST_ROOT/agent"; exec env -i sleep 60"#;
    repo.start("a", &format!("trap '' HUP; {orphan}; {agent}"));
    let pids = ["orphan", "agent"].map(|name| noted_pid(&repo, name));
    let is_blank = |pid: &u32| fs::read(format!("/proc/{pid}/environ")).unwrap().is_empty();
    eventually("they show no environment", || pids.iter().all(is_blank));
    kill(listener_of(&repo.project().host_socket(1)).unwrap());
    repo.wait("a", "paused");
    assert_eq!(pids.map(is_alive), [false, false]);
}

#[test]
fn the_terminal_is_led_by_the_host_which_outlasts_the_agent() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let note = r#": < /dev/tty && ps -o sid= -p $$ > "$TEST_ROOT/leader""#;
    repo.start("a", &format!("{note}; {}", held_until("never")));
    assert_eq!(Some(noted_pid(&repo, "leader")), listener_of(&repo.project().host_socket(1)));
}

#[test]
fn the_daemon_raises_a_low_limit_on_open_files() {
    let repo = Repo::with_agent(ONE_SHOT, "", "");
    let script = r#"ulimit -Sn 256 && ulimit -Hn 1000 && exec "$0" list"#;
    stdout_of(repo.command("sh").args(["-c", script]).arg(repo.spinney(&[]).get_program()));
    let daemon = listener_of(&repo.project().daemon_socket()).unwrap();
    let limits = fs::read_to_string(format!("/proc/{daemon}/limits")).unwrap();
    let line = limits.lines().find(|line| line.starts_with("Max open files")).unwrap();
    assert_eq!(line.split_whitespace().nth(3), Some("1000"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_interrupt_arrives_once_under_a_postgres_lock() {
    let server = Postgres::start();
    let resource = format!("[resources.db]\npostgres = '{}'", server.url());
    let repo = Repo::with_agent(ONE_SHOT, "", &resource);
    // QUIT is passed on after any INT that came before it.
    let script = r#"n=0; trap 'n=$((n+1)); echo got $n; echo $n > "$TEST_ROOT/got"' INT
        trap 'exit $n' QUIT; echo ready; echo 0 > "$TEST_ROOT/got"
        while [ -d "$TEST_ROOT" ]; do :; done"#;
    let command = || repo.spinney(&["lock", "db", "--", "sh", "-c", script]);
    let wait_for = |count: &str| eventually(count, || repo.root_file("got").trim() == count);

    // As on macOS, a process is named as the sender of what the whole group gets.
    let mut front = command().process_group(0).stdout(Stdio::null()).spawn().unwrap();
    let pid = Pid::from_child(&front);
    wait_for("0");
    kill_process(pid, Signal::STOP).unwrap();
    kill_process_group(pid, Signal::INT).unwrap();
    wait_for("1");
    kill_process(pid, Signal::CONT).unwrap();
    kill_process(pid, Signal::QUIT).unwrap();
    assert_eq!(front.wait().unwrap().code(), Some(1));

    let mut terminal = Terminal::spawn(&command(), 80, 10);
    let pid = Pid::from_raw(terminal.pid() as i32).unwrap();
    terminal.wait_for("ready");
    kill_process(pid, Signal::INT).unwrap();
    terminal.wait_for("got 1");
    terminal.type_text("\x03");
    terminal.wait_for("got 2");
    kill_process(pid, Signal::QUIT).unwrap();
    assert_eq!(terminal.wait_exit(), 2);
}
