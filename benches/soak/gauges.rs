//! What spinney's processes and files take at one moment. Needs Linux's /proc.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::Sandbox;
use crate::support::usage::memory_mb;

pub struct Gauge {
    pub name: String,
    pub value: f64,
    /// By how much it may differ by chance. `None` for one that is shown and not judged.
    pub noise: Option<f64>,
}

struct Process {
    pid: i32,
    parent: i32,
    is_zombie: bool,
    /// Its first argument, if it is one of this run's.
    role: Option<String>,
}

/// `sessions` counts finished ones too.
pub fn read(sandbox: &Sandbox, root: &Path, sessions: usize) -> Vec<Gauge> {
    let mut gauges = Vec::new();
    let mut add = |name: &str, value, noise| gauges.push(Gauge { name: name.into(), value, noise });
    let all = processes(root);
    for (title, role) in [("Daemon", "daemon"), ("Hosts", "host"), ("TUI", "")] {
        let pids = all.iter().filter(|it| it.role.as_deref() == Some(role)).map(|it| it.pid);
        assert!(pids.clone().next().is_some(), "{title}: no longer running");
        let count = |folder| pids.clone().map(|pid| entries(pid, folder)).sum::<usize>() as f64;
        add(&format!("{title}: memory, MB"), pids.clone().map(memory_mb).sum(), Some(1.0));
        add(&format!("{title}: descriptors"), count("fd"), Some(6.0));
        add(&format!("{title}: threads"), count("task"), Some(4.0));
    }
    let ours: Vec<_> = all.iter().filter(|it| it.role.is_some()).map(|it| it.pid).collect();
    let zombies = all.iter().filter(|it| it.is_zombie && ours.contains(&it.parent));
    add("Processes", ours.len() as f64, Some(3.0));
    add("Zombies", zombies.count() as f64, Some(1.0));

    let state = files_under(&sandbox.home.join("state"));
    let megabytes = |is_counted: &dyn Fn(&str) -> bool| {
        state.iter().filter(|(name, _)| is_counted(name)).map(|(_, size)| size).sum::<f64>()
    };
    let is_history = |name: &str| name.ends_with("lines.v1");
    let is_database = |name: &str| name == "state.db";
    let is_other = |name: &str| !is_history(name) && !is_database(name) && name != "spinney";
    add("State: files", state.len() as f64, Some(20.0));
    // A full history swings between its two limits.
    add("State: pane history, MB", megabytes(&is_history), Some(4.2));
    // Each session's record stays for good, so what must level off is its size.
    let database = megabytes(&is_database);
    add("State: database, MB", database, None);
    add("State: database per session, kB", database * 1000.0 / sessions as f64, Some(0.5));
    add("State: the rest, MB", megabytes(&is_other), Some(0.2));
    let size = |dir: &Path| files_under(dir).iter().map(|(_, size)| size).sum::<f64>();
    add("Worktrees, MB", size(&root.join("shop.worktrees")), Some(2.0));

    // A ref may go while git reads it.
    let lines = |args: &[&str]| {
        let listing = sandbox.command("git").args(args).output().unwrap().stdout;
        memchr::memchr_iter(b'\n', &listing).count() as f64
    };
    add("Git: refs", lines(&["for-each-ref", "--format=%(refname)"]), Some(10.0));
    let held = lines(&["rev-list", "--objects", "--all", "--not", "main"]);
    add("Git: objects that sessions hold", held, Some(40.0));
    add("Git: all objects until `git gc`, MB", size(&sandbox.repo.join(".git/objects")), None);
    gauges
}

fn processes(root: &Path) -> Vec<Process> {
    let describe = |entry: fs::DirEntry| {
        let (pid, dir) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
        let stat = fs::read_to_string(dir.join("stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let (is_zombie, parent) = (fields.next()? == "Z", fields.next()?.parse().ok()?);
        let is_ours = fs::read_link(dir.join("exe")).is_ok_and(|it| it.starts_with(root));
        let words = is_ours.then(|| fs::read_to_string(dir.join("cmdline")).ok()).flatten();
        let role = words.and_then(|words| Some(words.split('\0').nth(1)?.to_owned()));
        Some(Process { pid, parent, is_zombie, role })
    };
    let entries = fs::read_dir("/proc").expect("this benchmark needs Linux").flatten();
    let mut all: Vec<_> = entries.filter_map(describe).collect();
    // Between fork and exec, a child looks like its parent.
    let roles: Vec<_> = all.iter().map(|it| (it.pid, it.role.clone())).collect();
    all.retain(|it| it.role.is_none() || !roles.contains(&(it.parent, it.role.clone())));
    all
}

fn entries(pid: i32, folder: &str) -> usize {
    fs::read_dir(format!("/proc/{pid}/{folder}")).map_or(0, Iterator::count)
}

/// The name of each file and folder, and the megabytes that it takes on the disk.
fn files_under(dir: &Path) -> Vec<(String, f64)> {
    let describe = |entry: ignore::DirEntry| {
        let bytes = entry.metadata().ok()?.blocks() * 512;
        Some((entry.file_name().to_string_lossy().into_owned(), bytes as f64 / 1e6))
    };
    let walk = ignore::WalkBuilder::new(dir).standard_filters(false).build();
    walk.flatten().filter_map(describe).collect()
}
