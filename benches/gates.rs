//! How soon gates follow an edit, and what scans and idle sessions cost. See docs/benchmarks.md.

mod support;

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use spinney::config::Config;
use spinney::gate::inspect;
use spinney::process::Env;
use spinney::project::Project;
use spinney::protocol::{client, daemon};
use spinney::session::view::{GateStatus, SessionView, State};
use spinney::worktree::Worktree;

use support::figures::{Table, time};
use support::sample::{SETUP, wait_until_ready};
use support::usage::Usage;
use support::{Choices, SPINNEY, Sandbox, run, wait_until, write};

const PARTS: [&str; 4] = ["small", "large", "scan", "idle"];
const RULES: usize = 20;

/// Its turn lasts until a pipe is closed.
const HELD_AGENT: &str = r#"test ! -p "$HOME/turn" || cat "$HOME/turn""#;
const IDLE_AGENT: &str = "spinney report done; exec cat";

fn main() {
    let choices = Choices::parse(&PARTS);
    let rounds = choices.rounds().unwrap_or(7);
    let mut table = Table::new("Median, ms");
    for part in choices.among(&PARTS) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let sandbox = Sandbox::new(&root.join("shop"), &root.join("home"));
        sandbox.configure(&config(if part == "idle" { IDLE_AGENT } else { HELD_AGENT }));
        let (files, column) = match part {
            "small" => (7_000, "7,000 files"),
            "large" => (70_000, "70,000 files"),
            _ => (200, "200 files"),
        };
        sandbox.commit_sources(files);
        let mut record = |row: &str, value| table.add(row, column, value);
        match part {
            "idle" => idle(&sandbox, &mut record),
            "scan" => large_diff(&sandbox, rounds, &mut record),
            _ => turns(&sandbox, rounds, &mut record),
        }
    }
    println!("{table}");
}

fn pattern(rule: usize) -> String {
    match rule % 4 {
        0 => format!(r"console\.log{rule}\("),
        1 => format!(r"\b(TODO|FIXME){rule}\b"),
        2 => format!(r"secret{rule}[a-z_]* *= *[0-9]+"),
        _ => format!(r"import .* from .legacy{rule}"),
    }
}

fn scans() -> String {
    let gate = |rule| format!("[[gates]]\nname = 'rule{rule}'\nforbid = '{}'\n", pattern(rule));
    (0..RULES).map(gate).collect()
}

fn config(agent: &str) -> String {
    let tables = format!(
        r#"agent = "script"
        [agents.script]
        command = ["sh", "-c", 'echo work > $SPINNEY_SESSION.txt; {agent}', "{{prompt}}"]
        [worktree]
        spare = false
        {SETUP}
        [[gates]]
        name = "test"
        run = ': > "$HOME/started"'
        "#
    );
    tables + &scans()
}

fn project(sandbox: &Sandbox) -> Project {
    Project::discover_with_home(&sandbox.repo, sandbox.home.join("state")).unwrap()
}

fn start(sandbox: &Sandbox, name: &str) {
    sandbox.spinney(&["new", "--name", name, "--prompt", "work"]);
    sandbox.spinney(&["wait", name, "--until", "ready", "--timeout", "2m"]);
}

/// Watches the session as the TUI does.
fn turns(sandbox: &Sandbox, rounds: usize, record: &mut impl FnMut(&str, f64)) {
    sandbox.install_packages(97_500);
    let root = sandbox.repo.with_added_extension("worktrees");
    for name in ["a", "other"] {
        start(sandbox, name);
        wait_until_ready(&root, "checks", 1);
    }
    let (turn, started) = (sandbox.home.join("turn"), sandbox.home.join("started"));
    run(sandbox.command("mkfifo").arg(&turn));
    let project = project(sandbox);
    let watch = || {
        client::open(&project, daemon::Watch)
            .unwrap()
            .map(|it| it.unwrap().sessions.into_iter().find(|it| it.name.as_str() == "a").unwrap())
    };
    let has = |session: &SessionView, name: &str, status| {
        session.gates.iter().any(|gate| gate.name == name && gate.status == status)
    };
    let worktree = watch().next().unwrap().worktree;
    let status = || run(sandbox.command("git").current_dir(&worktree).arg("status"));
    // Git reads files again until an index has been written in a later second than they were.
    std::thread::sleep(Duration::from_millis(1100));
    status();
    for round in 0..rounds {
        // So that the clean checkout has to change from another session's tree.
        sandbox.spinney(&["check", "other", "--again"]);
        wait_until_ready(&root, "checks", 1);
        sandbox.spinney(&["send", "a", "go on"]);
        let held = File::options().write(true).open(&turn).unwrap();
        // Lets the snapshots that the agent's start caused finish.
        std::thread::sleep(Duration::from_millis(1200));
        record("`git status`", time(status));

        let mut views = watch();
        let before = views.next().unwrap().tree;
        let edited = Instant::now();
        let since_edit = || edited.elapsed().as_secs_f64() * 1000.0;
        write(&worktree.join("src/area0/part0/file5.js"), format!("edit({round});\n"));
        views.find(|it| !has(it, "test", GateStatus::Passed)).unwrap();
        let stale = since_edit();
        views.find(|it| it.tree != before && has(it, "rule0", GateStatus::Passed)).unwrap();
        record("Edit to a fresh scan result", since_edit());
        record("Edit to stale", stale);

        std::thread::sleep(Duration::from_millis(400));
        fs::remove_file(&started).unwrap();
        let end_turn = || {
            drop(held);
            wait_until("the gate starts", || started.exists());
        };
        record("End of a turn to the first gate", time(end_turn));
        views.find(|it| it.state == State::Ready).unwrap();
        wait_until_ready(&root, "checks", 1);
    }
}

/// 100,000 lines are added to 200 files, half of which exist already.
fn large_diff(sandbox: &Sandbox, rounds: usize, record: &mut impl FnMut(&str, f64)) {
    let path = sandbox.home.join("work");
    sandbox.git(&["worktree", "add", "-q", "-b", "work", path.to_str().unwrap()]);
    let inside = Sandbox { repo: path, home: sandbox.home.clone() };
    let sandbox = &inside;
    for n in 100..300 {
        let path = sandbox.repo.join(format!("src/area{}/part{}/file{n}.js", n / 200, n / 10));
        let lines =
            (0..500).map(|line| format!("export const added{line} = derive({n}, {line});\n"));
        write(&path, lines.collect::<String>() + &fs::read_to_string(&path).unwrap_or_default());
    }
    sandbox.git(&["add", "-A"]);
    let (project, path, env) = (project(sandbox), sandbox.repo.clone(), Env::of_user());
    fs::create_dir_all(project.session_dir(1).root()).unwrap();
    let worktree = Worktree {
        branch: "work".into(),
        base: "main".into(),
        ..Worktree::at(project, 1, path, env)
    };
    let config: Config = toml::from_str(&scans()).unwrap();
    let names: Vec<_> = config.gates.iter().map(|gate| gate.name.clone()).collect();
    let grep = |rule| {
        format!("git diff HEAD | grep -E '^\\+.*{}'; test $? = 1 || exit 1\n", pattern(rule))
    };
    let script: String = (0..RULES).map(grep).collect();
    for _ in 0..rounds {
        let scan = || {
            let found = inspect(
                &worktree,
                &spinney::worktree::snapshot::take(&worktree).unwrap(),
                &config,
                &names,
            )
            .unwrap();
            assert_eq!((found.added, found.runs.len()), (100_000, RULES));
        };
        record("Snapshot and 20 scans of 100,000 lines", time(scan));
        record(
            "`git diff` into `grep`, 20 times",
            time(|| run(sandbox.command("sh").args(["-c", &script]))),
        );
    }
}

fn idle(sandbox: &Sandbox, record: &mut impl FnMut(&str, f64)) {
    let usage = Usage::from_now(Path::new(SPINNEY));
    (0..30).for_each(|number| start(sandbox, &format!("idle-{number}")));
    std::thread::sleep(Duration::from_secs(3));
    let before = usage.cpu_ms();
    std::thread::sleep(Duration::from_secs(3));
    record("CPU of 30 idle sessions in 3 seconds", usage.cpu_ms() - before);
}
