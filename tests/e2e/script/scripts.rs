//! The supervised runner for users' commands.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use spinney::config::Config;
use spinney::process::{self, Cancel, Env};
use spinney::project::Project;
use spinney::script::{self, Ending, Progress, Script};

use crate::locks::{User, repo, status};
use crate::support::{Repo, SPINNEY, assert_contains, eventually};

pub fn config() -> Config {
    Config { resources: [("db".into(), Default::default())].into(), ..Config::default() }
}

pub fn script(repo: &Repo, command: &str, locks: &[&str]) -> Script {
    script_in(&repo.main, repo.env(), command, locks)
}

fn script_in(dir: &Path, variables: Vec<(&str, String)>, command: &str, locks: &[&str]) -> Script {
    process::set_own_path(SPINNEY);
    let mut env = Env::default();
    variables.into_iter().for_each(|(name, value)| env.set(name, value));
    env.set("SPINNEY_SESSION", "42-login");
    let locks = locks.iter().map(|&name| name.to_owned()).collect();
    let (dir, log) = (dir.to_owned(), dir.join("log"));
    Script {
        command: command.into(),
        is_strict: false,
        args: vec![],
        dir,
        env,
        locks,
        timeout: None,
        log,
        view: None,
    }
}

fn run(repo: &Repo, script: &Script, on_progress: impl FnMut(Progress)) -> Ending {
    script::run(&repo.project(), &config(), script, &Cancel::default(), on_progress).unwrap()
}

#[track_caller]
fn assert_gone(repo: &Repo, pid_file: &str) {
    let pid = rustix::process::Pid::from_raw(repo.read(pid_file).trim().parse().unwrap()).unwrap();
    eventually("the process is gone", || rustix::process::test_kill_process(pid).is_err());
}

#[test]
fn arguments_stay_text_and_both_streams_reach_the_log() {
    let repo = repo();
    let mut script =
        script(&repo, r#"cat; echo "$@"; echo slot $SPINNEY_SLOT >&2; exit 3"#, &["db"]);
    script.args = vec!["$(date)".into(), "a  b".into()];
    assert_eq!(run(&repo, &script, drop), Ending::Code(3));
    assert_eq!(script::tail(&script.log, 5), "$(date) a  b\nslot 0");
    script.command = "kill 0".into();
    assert_eq!(run(&repo, &script, drop), Ending::Signal(libc::SIGTERM));
}

#[test]
fn leftovers_are_ended_even_with_an_empty_environment() {
    let repo = repo();
    let script = script(&repo, "env -i sleep 600 & echo $! > pid", &[]);
    assert_eq!(run(&repo, &script, drop), Ending::Code(0));
    assert_gone(&repo, "pid");
}

#[test]
fn a_run_that_waits_for_its_own_holder_times_out() {
    let repo = repo();
    let hang = "spinney lock db -- sleep 600";
    let mut script = script(&repo, &format!("{hang} & {hang}"), &[]);
    script.timeout = Some(Duration::from_millis(500));
    assert_eq!(run(&repo, &script, drop), Ending::TimedOut);
    eventually("the lock is free", || status(&repo, "db").holders.is_empty());
}

#[test]
fn waiting_for_a_lock_is_reported_and_does_not_count_toward_the_time_out() {
    const TIMEOUT: Duration = Duration::from_secs(3);
    for (command, locks) in [("true", &["db"][..]), ("spinney lock db -- true", &[])] {
        let repo = repo();
        let mut holder = Some(User::join(&repo, "a", "db", "cat"));
        let script = Script { timeout: Some(TIMEOUT), ..script(&repo, command, locks) };
        let ending = run(&repo, &script, |progress| {
            if progress == (Progress::Waiting { resource: "db".into() }) {
                let waiter = status(&repo, "db").waiting.remove(0);
                assert_eq!((&*waiter.command, waiter.session), ("true", Some("42-login".into())));
                std::thread::sleep(TIMEOUT + Duration::from_millis(200));
                holder.take().unwrap().finish();
            }
        });
        assert_eq!((ending, holder.is_none()), (Ending::Code(0), true));
    }
}

#[test]
fn cancelling_ends_a_wait_and_kills_a_command_that_ignores_term() {
    let repo = repo();
    let script = script(&repo, "trap '' TERM; echo $$ > new; mv new pid; sleep 600", &["db"]);
    let cancel_on_progress = || {
        let cancel = Cancel::default();
        let on_progress = |progress| {
            let has_started = || progress != Progress::Running || repo.main.join("pid").exists();
            eventually("the command has started", has_started);
            cancel.cancel();
        };
        script::run(&repo.project(), &config(), &script, &cancel, on_progress).unwrap()
    };
    let holder = User::join(&repo, "a", "db", "cat");
    assert_eq!(cancel_on_progress(), Ending::Cancelled);
    eventually("the queue is empty", || status(&repo, "db").waiting.is_empty());
    assert!(!repo.main.join("pid").exists());
    holder.finish();
    eventually("the lock is free", || status(&repo, "db").holders.is_empty());
    assert_eq!(cancel_on_progress(), Ending::Cancelled);
    assert_gone(&repo, "pid");
}

#[test]
fn a_killed_caller_keeps_its_locks_until_the_command_is_gone() {
    const NAME: &str = "script::scripts::a_killed_caller_keeps_its_locks_until_the_command_is_gone";
    // The caller is this same test, run again in a process that can be killed.
    if std::env::var_os("IS_CALLER").is_some() {
        let project = Project::of_current_dir().unwrap();
        let command =
            "trap 'sleep 0.3; echo old >> order; exit' TERM; touch up; while :; do sleep 1; done";
        let path = vec![("PATH", std::env::var("PATH").unwrap())];
        let script = script_in(&project.main, path, command, &["db"]);
        script::run(&project, &config(), &script, &Cancel::default(), drop).unwrap();
        return;
    }
    let repo = repo();
    let mut caller: Command = repo.command(std::env::current_exe().unwrap().to_str().unwrap());
    caller.args(["--exact", NAME]).env("IS_CALLER", "1").stdout(Stdio::null());
    let mut caller = caller.spawn().unwrap();
    eventually("the command runs", || repo.main.join("up").exists());
    let next = User::join(&repo, "b", "db", "echo new >> order");
    caller.kill().unwrap();
    caller.wait().unwrap();
    assert_eq!(next.finish(), Some(0));
    assert_eq!(repo.read("order"), "old\nnew\n");
}

#[test]
fn a_long_log_keeps_its_head_and_tail_and_says_what_was_cut() {
    let repo = repo();
    let script = script(&repo, "echo first; yes | head -c 20000000; echo last", &[]);
    assert_eq!(run(&repo, &script, drop), Ending::Code(0));
    let log = repo.read("log");
    assert!(log.len() <= 8 << 20 && log.starts_with("first\n") && log.ends_with("y\nlast\n"));
    let (head, rest) = log.split_once("\n[spinney: ").unwrap();
    let (cut, tail) = rest.split_once(" bytes of output were cut here]\n").unwrap();
    assert_eq!(head.len() + cut.parse::<usize>().unwrap() + tail.len(), 20_000_011);
}

#[test]
fn a_missing_folder_is_an_error_that_names_it() {
    let repo = repo();
    let script = Script { dir: repo.root.join("lost"), ..script(&repo, "true", &[]) };
    let outcome = script::run(&repo.project(), &config(), &script, &Cancel::default(), drop);
    assert_contains(&outcome.unwrap_err().to_string(), "lost is gone");
}
