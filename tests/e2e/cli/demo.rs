//! `spinney demo`, as a newcomer meets it in a terminal.

use std::path::PathBuf;

use crate::support::sessions::kill;
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually, stdout_of, write};

/// Settings for the user's own projects, each of which would break the demo if it applied there.
const USER_CONFIG: &str = r#"
base = "develop"
max_running = 1
max_fix_rounds = 0
worktree = { root = "../../elsewhere", clone = ["node_modules"] }
"#;

/// The demo, with a temporary folder of its own so that what it leaves can be seen.
struct Demo {
    terminal: Terminal,
    temporary: PathBuf,
    repo: Repo,
}

impl Demo {
    fn start(columns: u16, rows: u16) -> Self {
        let repo = Repo::new();
        let temporary = repo.root.join("t");
        std::fs::create_dir(&temporary).unwrap();
        write(&repo.root.join("home/.config/spinney/config.toml"), USER_CONFIG);
        let terminal =
            Terminal::spawn(repo.spinney(&["demo"]).env("TMPDIR", &temporary), columns, rows);
        terminal.wait_until("one session holds db and another waits", |screen| {
            screen.contains("│ db ● ") && screen.contains("│    ◌ ")
        });
        Self { terminal, temporary, repo }
    }

    fn folders(&self) -> Vec<PathBuf> {
        self.temporary.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Every process that the demo starts has the test's folder in its environment.
    fn processes(&self) -> usize {
        let all = stdout_of(std::process::Command::new("ps").arg("axeww"));
        all.matches(&format!("TMPDIR={}", self.temporary.display())).count()
    }

    #[track_caller]
    fn leaves_nothing_after(mut self, end: impl FnOnce(&mut Terminal)) {
        assert!(self.processes() > 3, "the agents should be running");
        end(&mut self.terminal);
        eventually("its folder is gone", || self.folders().is_empty());
        eventually("its processes are gone", || self.processes() == 0);
    }
}

#[test]
fn a_failed_gate_turns_green_and_the_fix_lands_from_the_keyboard() {
    let demo = Demo::start(80, 24);
    let terminal = &demo.terminal;
    terminal.type_text("2");
    terminal.wait_for("✘ test");
    terminal.wait_for("2-add-discounts · ready");
    terminal.wait_for("✔ test");
    terminal.wait_for("3 ready");
    terminal.type_text("d");
    terminal.wait_for("$ sh test.sh");
    terminal.type_text("a");
    terminal.wait_for("Land 2-add-discounts");
    terminal.type_text("\r");
    terminal.wait_for("Landed 2-add-discounts on main");

    let shop = demo.folders()[0].join("shop");
    assert_contains(&demo.repo.git_in(&shop, &["show", "main:src/discount.sh"]), "(100 - $2)");
    demo.leaves_nothing_after(|terminal| {
        // The first closes the review of the next ready session.
        terminal.type_text("qq");
        assert_eq!(terminal.wait_exit(), 0);
    });
}

#[test]
fn closing_the_terminal_leaves_nothing() {
    Demo::start(160, 45).leaves_nothing_after(Terminal::close);
}

#[test]
fn killing_the_demo_leaves_nothing() {
    Demo::start(80, 24).leaves_nothing_after(|terminal| kill(terminal.pid()));
}

#[test]
fn a_kept_sample_says_how_to_open_it_again() {
    let repo = Repo::new();
    let mut terminal = Terminal::spawn(&repo.spinney(&["demo", "../kept sample"]), 400, 24);
    terminal.wait_for("3-export-orders");
    terminal.type_text("q");
    assert_eq!(terminal.wait_exit(), 0);
    terminal.wait_for("/spinney");
    let screen = terminal.screen();
    let open = screen.lines().find(|line| line.starts_with("  cd ")).expect(&screen);
    let script = format!("{open} list && {open} shutdown");
    assert_contains(&stdout_of(repo.command("sh").args(["-c", &script])), "2-add-discounts");
}
