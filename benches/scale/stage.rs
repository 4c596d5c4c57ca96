//! A repository with its sessions, all made by the real commands, and tmux beside it.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use spinney::project::Project;

use crate::support::usage::Usage;
use crate::support::{SPINNEY, Sandbox, peer, run, write};
use crate::{FILES, monorepo};

const MOST_OPEN: usize = 5;
const BATCH: usize = 10;
/// What an agent prints, before its session's name.
pub const GREETING: &str = "Hello from";
/// Is in every session's changes.
pub const ADDED: &str = "the-new-line";

/// The agent adds a file and stays. It ends each turn at once, unless turns are held.
fn config(has_pool: bool) -> String {
    format!(
        r#"agent = "script"
        max_running = {BATCH}
        [agents.script]
        command = ["sh", "-c", '''
            echo {ADDED} > "$SPINNEY_SESSION.txt"; echo {GREETING} $SPINNEY_SESSION
            while test -e "$HOME/hold" || spinney report done; read -r line; do :; done''', "{{prompt}}"]
        [worktree]
        spare = {has_pool}
        [resources.db]
        slots = 1
        [[gates]]
        name = "test"
        run = "echo all is well"
        [[gates]]
        name = "logging"
        forbid = 'System\.out'
        "#
    )
}

#[derive(Clone)]
pub struct Peers {
    pub worktrunk: Option<PathBuf>,
    tmux: Option<PathBuf>,
}

impl Peers {
    pub fn find() -> Self {
        Self {
            worktrunk: peer("wt", "cargo install --locked worktrunk@0.67.0"),
            tmux: peer("tmux", "micromamba install -c conda-forge tmux=3.6"),
        }
    }
}

pub struct Stage {
    pub sandbox: Sandbox,
    pub project: Project,
    pub peers: Peers,
    pub usage: Usage,
    /// The issues of the open sessions, which are all ready.
    pub open: Vec<String>,
    pub has_landed_last: bool,
    last_issue: usize,
    files: usize,
    _folder: tempfile::TempDir,
}

impl Stage {
    /// Sessions are finished while the repository is small, which is quick.
    pub fn new(sessions: usize, peers: &Peers) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (sandbox, files) = (Sandbox::new(&root.join("shop"), &root.join("home")), FILES[0].1);
        sandbox.configure(&config(false));
        monorepo::start(&sandbox, files);
        let mut stage = Self {
            project: Project::discover_with_home(&sandbox.repo, sandbox.home.join("state"))
                .unwrap(),
            sandbox,
            peers: peers.clone(),
            usage: Usage::from_now(SPINNEY.as_ref()),
            open: Vec::new(),
            has_landed_last: false,
            last_issue: 0,
            files,
            _folder: folder,
        };
        let open = sessions.min(MOST_OPEN);
        for first in (open..sessions).step_by(BATCH) {
            for (at, issue) in stage.start(BATCH.min(sessions - first)).iter().enumerate() {
                stage.sandbox.spinney(&[if at % 3 == 0 { "discard" } else { "approve" }, issue]);
            }
        }
        stage.open = stage.start(open);
        for (at, issue) in stage.open.iter().enumerate() {
            let command = if at == 0 { "new-session" } else { "new-window" };
            let script = format!("echo {GREETING} {issue}; exec cat");
            stage.tmux(&[command, "-d", &script]).as_mut().map(run);
        }
        stage
    }

    pub fn next_issue(&mut self) -> String {
        self.last_issue += 1;
        self.last_issue.to_string()
    }

    fn start(&mut self, count: usize) -> Vec<String> {
        let issues: Vec<_> = (0..count).map(|_| self.next_issue()).collect();
        run(self.spinney(&["new"]).args(&issues));
        issues.iter().for_each(|issue| self.wait(issue, "ready"));
        issues
    }

    /// Adds files to the base and merges it into the open sessions.
    pub fn grow(&mut self, files: usize) {
        if files > self.files {
            monorepo::add_files(&self.sandbox, self.files..files);
            std::thread::scope(|scope| {
                for issue in &self.open {
                    scope.spawn(|| self.sandbox.spinney(&["sync", issue]));
                }
            });
            // A merge stops the agent, and a message starts it again.
            for issue in &self.open {
                self.wait(issue, "ready");
                self.sandbox.spinney(&["send", issue, "Again"]);
                self.wait(issue, "ready");
            }
            self.files = files;
        }
        // Git reads files again until an index has been written in a later second than they were.
        std::thread::sleep(Duration::from_millis(1100));
        self.sandbox.git(&["status"]);
        for issue in &self.open {
            self.sandbox.git(&["-C", self.sandbox.spinney(&["path", issue]).trim(), "status"]);
            self.sandbox.spinney(&["check", issue]);
        }
        self.settle();
    }

    /// Waits for the sessions to be ready, and for spinney's work in the background to end.
    pub fn settle(&self) {
        self.open.iter().for_each(|issue| self.wait(issue, "ready"));
        let mut before = f64::MIN;
        while self.usage.cpu_ms() - before > 1.0 {
            before = self.usage.cpu_ms();
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    pub fn may_have_pool(&self) -> bool {
        self.files >= FILES[1].1
    }

    pub fn set_pool(&self, is_on: bool) {
        self.sandbox.configure(&config(is_on));
        self.settle();
    }

    /// Waits until the pool has folders, and no more are being made.
    pub fn wait_for_pool(&self) {
        let inside =
            |dir: PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|it| it.path());
        let root = spinney::worktree::root(&self.project, &Default::default());
        let started = std::time::Instant::now();
        loop {
            assert!(started.elapsed() < Duration::from_mins(3), "the pool does not fill");
            self.settle();
            let folders: Vec<_> = inside(root.clone())
                .flat_map(|it| inside(it.join("node_modules/pool")))
                .filter(|it| it.is_dir())
                .collect();
            if !folders.is_empty() && folders.iter().all(|it| it.join("ready").exists()) {
                return;
            }
        }
    }

    pub fn hold_turns(&self, holds: bool) {
        let sign = self.sandbox.home.join("hold");
        if holds { write(&sign, "") } else { _ = std::fs::remove_file(sign) }
    }

    pub fn wait(&self, session: &str, state: &str) {
        self.sandbox.spinney(&["wait", session, "--until", state, "--timeout", "3m"]);
    }

    pub fn show(&self, session: &str) -> serde_json::Value {
        serde_json::from_str(&self.sandbox.spinney(&["show", session, "--json"])).unwrap()
    }

    pub fn spinney(&self, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(SPINNEY);
        command.args(args);
        command
    }

    /// For a server with one window for each open session.
    pub fn tmux(&self, args: &[&str]) -> Option<Command> {
        let mut command = self.sandbox.command(self.peers.tmux.as_ref()?);
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.sandbox.home.join("tmux"));
        command.args(args);
        Some(command)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]).as_mut().map(Command::output);
    }
}
