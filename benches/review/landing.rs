//! Lands the same commit with spinney, worktrunk and git, on a base that has not moved.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::support::figures::Table;
use super::support::{SPINNEY, Sandbox, peer, run, wait_until, write};
use super::{commit_all, inside, let_files_age, start, wait_until_ready};

const BY_HAND: &str =
    r#"git merge -q --squash "$0" && git commit -q -m 'feat: work' && git worktree remove "$1""#;

pub fn compare(sandbox: &Sandbox, files: usize, dependencies: usize, rounds: usize) {
    let mut contenders = vec!["spinney", "git"];
    contenders.extend(peer("wt", "cargo install --locked worktrunk@0.67.0").map(|_| "worktrunk"));
    sandbox.commit_sources(files);
    if dependencies > 0 {
        sandbox.install_packages(dependencies);
    }
    let mut table = Table::new(format!("Landing, {files} files and {dependencies} ignored, ms"));
    let tip = || fs::read(sandbox.repo.join(".git/refs/heads/main")).unwrap();
    for round in 0..rounds {
        // A different one goes first each time.
        for &contender in contenders.iter().cycle().skip(round).take(contenders.len()) {
            let name = format!("{contender}-{round}");
            let (worktree, mut command) = prepare(sandbox, contender, &name);
            rustix::fs::sync();
            let (before, started) = (tip(), Instant::now());
            let elapsed = || started.elapsed().as_secs_f64() * 1000.0;
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            wait_until("the base moves", || tip() != before || child.try_wait().unwrap().is_some());
            let moved = elapsed();
            let output = child.wait_with_output().unwrap();
            let ended = elapsed();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            assert!(sandbox.repo.join(format!("{name}.txt")).exists());
            table.add(contender, "the base has moved", moved);
            table.add(contender, "the command has ended", ended);
            wait_until("the trash is empty", || is_tidy(sandbox, &worktree));
        }
    }
    println!("{table}");
}

/// A worktree with one commit of six files, and the command that lands it.
fn prepare(sandbox: &Sandbox, contender: &str, name: &str) -> (Sandbox, Command) {
    let worktree =
        if contender == "spinney" { start(sandbox, name) } else { add_worktree(sandbox, name) };
    for n in 3..8 {
        write(&worktree.repo.join(format!("src/area0/part0/file{n}.js")), format!("// {name}\n"));
    }
    let_files_age();
    commit_all(&worktree);
    sandbox.git(&["status"]);
    let mut command;
    match contender {
        "spinney" => {
            sandbox.spinney(&["check", name]);
            wait_until_ready(sandbox, name);
            command = sandbox.command(SPINNEY);
            command.args(["approve", name]);
        }
        "worktrunk" => {
            command = worktree.command("wt");
            command.args(["merge", "main"]);
        }
        _ => {
            command = sandbox.command("sh");
            command.args(["-c", BY_HAND, name]).arg(&worktree.repo);
        }
    }
    std::thread::sleep(Duration::from_millis(200));
    (worktree, command)
}

fn add_worktree(sandbox: &Sandbox, name: &str) -> Sandbox {
    let path = sandbox.home.join(name);
    run(sandbox.command("git").args(["worktree", "add", "-q", "-b", name]).arg(&path));
    if sandbox.repo.join("node_modules").exists() {
        run(sandbox.command("cp").args(["-R", "node_modules"]).arg(&path));
    }
    write(&path.join(format!("{name}.txt")), "work\n");
    inside(sandbox, path)
}

/// Whether deleting in the background is over.
fn is_tidy(sandbox: &Sandbox, worktree: &Sandbox) -> bool {
    let entries = |dir| fs::read_dir(dir).into_iter().flatten().flatten();
    let is_trash =
        |it: fs::DirEntry| it.file_name().to_string_lossy().starts_with(".spinney-trash");
    !worktree.repo.exists()
        && !entries(worktree.repo.with_file_name("")).any(is_trash)
        && entries(sandbox.repo.join(".git/wt/trash")).next().is_none()
}
