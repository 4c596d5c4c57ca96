//! The launcher through which every program is started.

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use super::{Launcher, Limits, Stop, Stopped};
use crate::process::{Cancel, Env};

const LIMITS: Limits = Limits { time: Duration::from_secs(40), bytes: 1 << 20 };

fn sh(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    command
}

fn reason<T: std::fmt::Debug>(outcome: anyhow::Result<T>) -> Stop {
    outcome.unwrap_err().downcast::<Stopped>().unwrap().reason
}

#[test]
fn the_environment_is_the_given_one_with_the_commands_own_changes() {
    let mut env = Env::default();
    ["KEPT", "SET", "REMOVED"].into_iter().for_each(|name| env.set(name, "given"));
    let mut command = sh("echo $KEPT $SET $REMOVED $HOME");
    command.env("SET", "own").env_remove("REMOVED");
    assert_eq!(Launcher::new(&mut command).env(&env).capture(&[]).unwrap().stdout, b"given own\n");
}

#[test]
fn input_and_output_are_the_same_with_and_without_limits() {
    let (input, script) = (vec![b'x'; LIMITS.bytes as usize], "cat; echo said >&2; exit 3");
    let plain = Launcher::new(&mut sh(script)).capture(&input).unwrap();
    assert!(plain.stdout == input && plain.stderr == b"said\n" && plain.status.code() == Some(3));
    assert!(Launcher::new(&mut sh(script)).limits(LIMITS).capture(&input).unwrap() == plain);
}

#[test]
fn endless_output_is_stopped() {
    let outcome = Launcher::new(&mut sh("yes >&2; sleep 600")).limits(LIMITS).capture(&[]);
    assert_eq!(reason(outcome), Stop::TooMuchOutput(LIMITS.bytes));
}

#[test]
fn a_time_out_ends_an_orphan_that_holds_the_output_open() {
    let (mut held, holder) = std::io::pipe().unwrap();
    let limit = Duration::from_millis(300);
    let mut command = sh("sleep 600 &");
    command.stdout(std::process::Stdio::piped()).stderr(holder);
    assert_eq!(reason(Launcher::new(&mut command).timeout(limit).wait()), Stop::TimedOut(limit));
    drop(command);
    held.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn cancelling_ends_a_program_and_starts_no_further_one() {
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::default());
    let run = |script| {
        reason(Launcher::new(sh(script).current_dir(folder.path())).cancel(&cancel).capture(&[]))
    };
    Launcher::new(sh("mkfifo started").current_dir(folder.path())).wait().unwrap();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| run("echo > started; sleep 600"));
        std::fs::read(folder.path().join("started")).unwrap();
        cancel.cancel();
        assert_eq!(first.join().unwrap(), Stop::Cancelled);
    });
    assert_eq!(run("touch second"), Stop::Cancelled);
    assert!(!folder.path().join("second").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_is_stopped_where_the_session_and_the_group_have_the_id_0() {
    let mut command = Command::new("unshare");
    command.args(["-Urpf", "--mount-proc"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", "exec::tests::endless_output_is_stopped"]);
    let printed = Launcher::new(&mut command).capture(&[]).unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    assert!(printed.contains(" 1 passed"), "{printed}");
}
