//! Makes and removes worktrees with spinney, worktrunk and a bare clone. See docs/benchmarks.md.

mod support;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::fs::{Dir, FileType, Mode, OFlags, openat};

use support::figures::{Table, time};
use support::sample::{SETUP, wait_until_ready};
use support::volume::{Volume, used_bytes};
use support::{Choices, Sandbox, peer, run, wait_until};

/// `disk` is whatever holds the temporary folder.
const FILESYSTEMS: [&str; 3] = ["disk", "xfs", "btrfs"];
const SIZES: [&str; 2] = ["small", "large"];

const BURST: usize = 4;

trait Contender {
    fn label(&self) -> &'static str;
    /// Returns when work can start in the worktree, and gives its path.
    fn make(&self, name: &str) -> PathBuf;
    fn time_removal(&self, _name: &str) -> Option<f64> {
        None
    }
    /// Waits for what it does in the background.
    fn settle(&self) {}

    fn time_burst(&self) -> Option<f64> {
        None
    }
}

fn main() {
    let choices = Choices::parse(&[&FILESYSTEMS[..], &SIZES].concat());
    let worktrunk = peer("wt", "cargo install --locked worktrunk@0.67.0");
    for size in choices.among(&SIZES) {
        let titles = ["make, ms", "remove, ms", "disk used, MB"];
        let mut tables = titles.map(|title| Table::new(format!("{size}: {title}")));
        for filesystem in choices.among(&FILESYSTEMS) {
            match (filesystem != "disk").then(|| Volume::mount(filesystem)).transpose() {
                Ok(volume) => {
                    let parent = volume.as_ref().map_or(std::env::temp_dir(), |it| it.path.clone());
                    let mut folder = tempfile::tempdir_in(parent).unwrap();
                    // Unmounting is far quicker.
                    folder.disable_cleanup(volume.is_some());
                    let root = folder.path().canonicalize().unwrap();
                    let (rounds, peer) = (choices.rounds().unwrap_or(3), worktrunk.as_deref());
                    compare(&root, filesystem, size, rounds, peer, &mut tables);
                }
                Err(why) => eprintln!("Leaving out {filesystem}, which needs root and mkfs: {why}"),
            }
        }
        tables.iter().for_each(|table| println!("{table}"));
    }
}

fn compare(
    root: &Path,
    column: &str,
    size: &str,
    rounds: usize,
    worktrunk: Option<&Path>,
    [making, removing, space]: &mut [Table; 3],
) {
    let sandbox = |home: &str| Sandbox::new(&root.join("shop"), &root.join(home));
    let (sources, dependencies) = if size == "large" { (6_900, 97_500) } else { (200, 1_950) };
    let plain = sandbox("plain");
    plain.commit_sources(sources);
    plain.install_packages(dependencies);

    let mut contenders: Vec<Box<dyn Contender>> = Vec::new();
    if let Some(program) = worktrunk {
        contenders.push(Box::new(Worktrunk { sandbox: sandbox("wt"), program: program.into() }));
    }
    contenders.push(Box::new(Bare(plain)));
    contenders.push(Box::new(Spinney::new(sandbox("cold"), false)));
    contenders.push(Box::new(Spinney::new(sandbox("warm"), true)));

    // Nothing is deleted until all are made: ext4 can be slow to reuse the inodes.
    let mut made = Vec::new();
    for round in 0..rounds {
        // A different one goes first each time.
        for place in (0..contenders.len()).map(|place| (place + round) % contenders.len()) {
            let (contender, name) = (&contenders[place], format!("task-{round}-{place}"));
            let label = contender.label();
            let settled_use = || {
                contender.settle();
                used_bytes(root) as f64 / 1e6
            };
            let before = settled_use();
            let mut worktree = PathBuf::new();
            making.add(label, column, time(|| worktree = contender.make(&name)));
            space.add(label, column, settled_use() - before);
            assert_eq!(count_files(&worktree.join("node_modules")), dependencies, "{label}");
            made.push((contender, name, worktree));
        }
    }
    for contender in &contenders {
        rustix::fs::sync();
        contender
            .time_burst()
            .inspect(|it| making.add("spinney, slowest of four in a row", column, *it));
    }
    // Emptying the trash of a large worktree takes many seconds, so one round must do.
    made.truncate(if size == "large" { contenders.len() } else { usize::MAX });
    for (contender, name, worktree) in made {
        rustix::fs::sync();
        if let Some(elapsed) = contender.time_removal(&name) {
            removing.add(contender.label(), column, elapsed);
            contender.settle();
            assert!(!worktree.exists(), "{} left its worktree", contender.label());
        }
    }
}

fn count_files(dir: &Path) -> usize {
    let walk = ignore::WalkBuilder::new(dir).standard_filters(false).build().flatten();
    walk.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).count()
}

fn has_entry(dir: &Path, prefix: &str) -> bool {
    let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
}

struct Spinney {
    sandbox: Sandbox,
    root: PathBuf,
    has_pool: bool,
}

impl Spinney {
    fn new(sandbox: Sandbox, has_pool: bool) -> Self {
        let root = sandbox.home.join("worktrees");
        sandbox.configure(&format!(
            r#"agent = "idle"
            max_running = 100
            [agents.idle]
            command = ["sh", "-c", ': > "$HOME/$SPINNEY_SESSION"; exec cat', "sh", "{{prompt}}"]
            [worktree]
            root = {root:?}
            spare = {has_pool}
            {SETUP}"#
        ));
        let spinney = Self { sandbox, root, has_pool };
        // The first session fills the store, and asks for the pool.
        spinney.make("first");
        spinney.settle();
        spinney
    }
}

impl Contender for Spinney {
    fn label(&self) -> &'static str {
        if self.has_pool { "spinney, from the pool" } else { "spinney, empty pool" }
    }

    fn make(&self, name: &str) -> PathBuf {
        self.sandbox.spinney(&["new", "--name", name, "--prompt", "Wait"]);
        wait_until("the agent runs", || self.sandbox.home.join(name).exists());
        self.root.join(name)
    }

    fn time_removal(&self, name: &str) -> Option<f64> {
        Some(time(|| self.sandbox.spinney(&["discard", name])))
    }

    /// The slowest of four sessions that are started one straight after the other.
    fn time_burst(&self) -> Option<f64> {
        let times =
            (0..BURST).filter(|_| self.has_pool).map(|n| time(|| self.make(&format!("burst-{n}"))));
        let slowest = times.reduce(f64::max);
        self.settle();
        slowest
    }

    fn settle(&self) {
        wait_until("the trash is empty", || !has_entry(&self.root, ".spinney-trash-"));
        wait_until_ready(&self.root, "pool", if self.has_pool { BURST } else { 0 });
    }
}

struct Worktrunk {
    sandbox: Sandbox,
    program: PathBuf,
}

impl Contender for Worktrunk {
    fn label(&self) -> &'static str {
        "worktrunk"
    }

    fn make(&self, name: &str) -> PathBuf {
        let worktree = self.sandbox.repo.with_added_extension(name);
        let wt = || self.sandbox.command(&self.program);
        run(wt().args(["switch", "--create", name]));
        run(wt().args(["step", "copy-ignored"]).current_dir(&worktree));
        worktree
    }

    fn time_removal(&self, name: &str) -> Option<f64> {
        Some(time(|| run(self.sandbox.command(&self.program).args(["remove", name]))))
    }

    fn settle(&self) {
        let repo = &self.sandbox.repo;
        wait_until("the trash is empty", || !has_entry(&repo.join(".git/wt/trash"), ""));
        // `wt remove` leaves an empty folder in the worktree's place for a moment.
        let is_empty = |entry: fs::DirEntry| {
            entry.file_name().to_string_lossy().starts_with("shop.")
                && !has_entry(&entry.path(), "")
        };
        let siblings = || fs::read_dir(repo.parent().unwrap()).unwrap().flatten();
        wait_until("the worktree is gone", || !siblings().any(is_empty));
    }
}

/// The least that gives the same files: it keeps no times, relocates nothing and saves nothing.
struct Bare(Sandbox);

impl Contender for Bare {
    fn label(&self) -> &'static str {
        "git and a bare clone"
    }

    fn make(&self, name: &str) -> PathBuf {
        let worktree = self.0.home.join(name);
        self.0.git(&["-c", "checkout.workers=0", "worktree", "add", worktree.to_str().unwrap()]);
        let [from, to] = [&self.0.repo, &worktree].map(|dir| dir.join("node_modules"));
        fs::create_dir(&to).unwrap();
        let sharing = reflink_copy::reflink(from.join("package1/file0.js"), to.join("probe"));
        let _ = fs::remove_file(to.join("probe"));
        clone(&File::open(from).unwrap(), &File::open(to).unwrap(), sharing.is_ok());
        worktree
    }
}

fn clone(from: &File, to: &File, share_blocks: bool) {
    let mut entries: Vec<_> = Dir::read_from(from).unwrap().map(Result::unwrap).collect();
    entries.retain(|entry| ![c".", c".."].contains(&entry.file_name()));
    let (folders, others): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.file_type().is_dir());
    let open = |dir, name: &_, flags| File::from(openat(dir, name, flags, Mode::RWXU).unwrap());
    for entry in &others {
        let name = entry.file_name();
        if entry.file_type() == FileType::Symlink {
            let target = rustix::fs::readlinkat(from, name, Vec::new()).unwrap();
            rustix::fs::symlinkat(target, to, name).unwrap();
            continue;
        }
        let mut source = open(from, name, OFlags::RDONLY);
        let mut copy = open(to, name, OFlags::WRONLY | OFlags::CREATE);
        if !(share_blocks && reflink_copy::reflink_file(&source, &copy).is_ok()) {
            std::io::copy(&mut source, &mut copy).unwrap();
        }
    }
    folders.par_iter().map(|entry| entry.file_name()).for_each(|name| {
        rustix::fs::mkdirat(to, name, Mode::RWXU).unwrap();
        clone(&open(from, name, OFlags::RDONLY), &open(to, name, OFlags::RDONLY), share_blocks);
    });
}
