//! What a lock costs, beside flock(1): taking a free one, passing a shim, and handing over.

mod support;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use support::figures::{Table, quantile, time};
use support::usage::Usage;
use support::{Choices, SPINNEY, Sandbox, peer, run, write};

const WAITERS: u8 = 50;
const HANDOVERS: u8 = 25;
/// Long enough for a new waiter to join, say so and fall asleep.
const SETTLE: Duration = Duration::from_millis(130);
const IDLE: Duration = Duration::from_secs(2);

/// A program, and the arguments that make it run a command under its lock.
struct Locker(&'static str, PathBuf, &'static [&'static str]);

impl Locker {
    fn command(&self, sandbox: &Sandbox, program: &str) -> Command {
        let mut command = sandbox.command(&self.1);
        command.args(self.2).arg(which::which(program).unwrap());
        command
    }
}

fn main() {
    let parts = ["free", "shim", "queue"];
    let choices = Choices::parse(&parts);
    let rounds = choices.rounds().unwrap_or(300);
    let folder = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(&folder.path().join("shop"), &folder.path().join("home"));
    sandbox.configure(
        "agent = 'idle'\nagents.idle.command = ['cat']\n[resources.db]\ncommands = ['sleep 1']\n",
    );
    sandbox.git(&["init", "-q", "-b", "main"]);
    write(&sandbox.repo.join("README.md"), "# shop\n");
    sandbox.git(&["add", "."]);
    sandbox.git(&["commit", "-qm", "First commit"]);

    let flock = peer("flock", "install util-linux").map(|it| Locker("flock", it, &["../lock"]));
    let ours = Locker("spinney", SPINNEY.into(), &["lock", "db", "--"]);
    let lockers: Vec<_> = flock.into_iter().chain([ours]).collect();
    let mut table = Table::new("Median, ms");
    let chosen = choices.among(&parts);
    if chosen.contains(&"free") {
        let commands = lockers.iter().map(|it| (it.0, it.command(&sandbox, "true"))).collect();
        race(&mut table, "`true` under a free lock", commands, rounds);
    }
    if chosen.contains(&"queue") {
        queues(&mut table, &sandbox, &lockers);
    }
    // Last, because its session starts the daemon.
    if chosen.contains(&"shim") {
        race(&mut table, "`sleep 0`, which no pattern matches", shimmed(&sandbox), rounds);
    }
    println!("{table}");
}

/// Runs the commands in turn.
fn race(table: &mut Table, row: &str, mut commands: Vec<(&str, Command)>, rounds: usize) {
    let mut samples = vec![Vec::new(); commands.len()];
    for _ in 0..rounds {
        for ((_, command), samples) in commands.iter_mut().zip(&mut samples) {
            samples.push(time(|| assert!(command.status().unwrap().success())));
            // A lock is freed just after its command ends, which must not slow the next one.
            sleep(Duration::from_millis(1));
        }
    }
    for ((column, _), samples) in commands.iter().zip(&samples) {
        table.add(row, column, quantile(samples, 0.5).unwrap());
    }
}

/// `sleep 0` as it is, and as a session finds it.
fn shimmed(sandbox: &Sandbox) -> Vec<(&'static str, Command)> {
    sandbox.spinney(&["new", "--name", "idle", "--prompt", "Wait"]);
    sandbox.spinney(&["wait", "idle", "--until", "working"]);
    let listing = run(sandbox.command(SPINNEY).args(["shell", "idle", "--", "env"]));
    let env: HashMap<_, _> = listing.lines().filter_map(|line| line.split_once('=')).collect();
    let real = which::which("sleep").unwrap();
    let shim = which::which_in("sleep", Some(env["PATH"]), &sandbox.repo).unwrap();
    assert_ne!(shim, real, "the session has no shim");
    let command = |program: &Path| {
        let mut command = sandbox.command(program);
        command.arg("0").envs(&env).current_dir(env["SPINNEY_WORKTREE"]);
        command
    };
    vec![("alone", command(&real)), ("spinney", command(&shim))]
}

/// Each command is a `cat` that prints its number once it runs, and ends with its input.
struct Queue<'a> {
    locker: &'a Locker,
    commands: Vec<Child>,
    numbers: (io::PipeReader, io::PipeWriter),
    holder: usize,
}

impl Queue<'_> {
    fn join(&mut self, sandbox: &Sandbox) {
        let mut cat = self.locker.command(sandbox, "cat");
        cat.stdin(Stdio::piped()).stdout(self.numbers.1.try_clone().unwrap()).stderr(Stdio::null());
        let number = self.commands.len();
        self.commands.push(cat.spawn().unwrap());
        self.commands[number].stdin.as_mut().unwrap().write_all(&[number as u8]).unwrap();
    }

    fn await_holder(&mut self) {
        let mut number = [0];
        self.numbers.0.read_exact(&mut number).unwrap();
        self.holder = number[0].into();
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        self.commands.iter_mut().for_each(|command| command.stdin = None);
        self.commands.iter_mut().for_each(|command| drop(command.wait()));
    }
}

fn queues(table: &mut Table, sandbox: &Sandbox, lockers: &[Locker]) {
    let usages: Vec<_> = lockers.iter().map(|locker| Usage::from_now(&locker.1)).collect();
    let fill = |locker| {
        let numbers = io::pipe().unwrap();
        let mut queue = Queue { locker, commands: Vec::new(), numbers, holder: 0 };
        (0..=WAITERS).for_each(|_| queue.join(sandbox));
        queue.await_holder();
        queue
    };
    let mut queues: Vec<_> = lockers.iter().map(fill).collect();
    sleep(SETTLE * 8);
    let before: Vec<_> = usages.iter().map(Usage::cpu_ms).collect();
    sleep(IDLE);
    for ((locker, usage), before) in lockers.iter().zip(&usages).zip(before) {
        table.add(
            &format!("CPU of {WAITERS} waiters in {IDLE:?}"),
            locker.0,
            usage.cpu_ms() - before,
        );
    }
    for _ in 0..HANDOVERS {
        for queue in &mut queues {
            let ms = time(|| {
                queue.commands[queue.holder].stdin = None;
                queue.await_holder();
            });
            let row = format!("One `cat` ends until the next prints, {WAITERS} waiting");
            table.add(&row, queue.locker.0, ms);
            queue.join(sandbox);
            sleep(SETTLE);
        }
    }
}
