//! A repository whose user gets on with their work through every kill, and what must be true of it.

use std::fs;
use std::process::Output;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::killer::{Blow, Killer, Plan, Victim};
use crate::support::sessions::RESIDENT;
use crate::support::{Repo, write};

pub const NAMES: [&str; 4] = ["a", "b", "c", "d"];
/// Long runs get little of the CPU.
const PATIENCE: Duration = Duration::from_secs(150);

const TABLES: &str = r#"
[worktree]
on_create = "true"
on_remove = "true"
[resources.db]
slots = 1
[[gates]]
name = "test"
run = "true"
locks = ["db"]
"#;

/// Edits, adds and deletes a file, and writes an ignored one. The receipt says that all is written.
const WORK: &str = r#"
me=$SPINNEY_SESSION
rm -f "$TEST_ROOT/$me.receipt" $me.gone
echo "version $1" | tee $me.txt > $me.secret
{ seq 3000; echo "version $1"; } > $me.big
echo $1 > "$TEST_ROOT/$me.receipt"
"#;

const USERS_FILES: [&str; 5] = ["staged", "unstaged", "untracked", ".env", "node_modules/dep"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Act {
    Create,
    /// Another turn of the agent's, and its check.
    Work,
    Land,
    /// It lands, and stays open.
    Keep,
    Undo,
    Discard,
    Restore,
    /// What is on disk is committed in the worktree.
    Commit,
    MoveBase,
    /// The user leaves the base, and the worktree goes on it.
    SwitchToBase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Life {
    #[default]
    Unborn,
    Open,
    Landed,
    Discarded,
}

#[derive(Default)]
pub struct Session {
    pub life: Life,
    pub version: u32,
    /// The last version that landed while the session stayed open.
    pub kept: u32,
}

pub struct World {
    pub killer: Killer,
    pub repo: Repo,
    pub sessions: [Session; NAMES.len()],
    pub base_version: u32,
    /// What git says of the user's uncommitted work.
    pub users_work: String,
    landings: u32,
    /// Shown when a check fails.
    story: Vec<String>,
}

impl World {
    pub fn new(strategy: &str, git_options: &[&str]) -> Self {
        let repo = Repo::init(git_options);
        write(&repo.root.join("resident.sh"), crate::support::sessions::RESIDENT_SCRIPT);
        write(&repo.root.join("work.sh"), WORK);
        repo.write(".gitignore", "*.secret\n.env\nnode_modules\n");
        let files = NAMES.iter().flat_map(|name| [format!("{name}.txt"), format!("{name}.gone")]);
        files.chain(["base.big".into()]).for_each(|file| repo.write(&file, "version 0\n"));
        ["staged", "unstaged"].iter().for_each(|file| repo.write(file, "old\n"));
        repo.commit("First commit");
        repo.configure(&format!("{RESIDENT}{TABLES}[landing]\nstrategy = '{strategy}'"));
        repo.write("staged", "staged\n");
        repo.git(&["add", "staged"]);
        USERS_FILES.iter().for_each(|file| repo.write(file, "mine\n"));
        Self {
            killer: Killer::new(&repo.root),
            users_work: super::checks::users_work(&repo),
            repo,
            sessions: Default::default(),
            base_version: 0,
            landings: 0,
            story: Vec::new(),
        }
    }

    /// Does `act` to a session, however often `plan` gets in the way, and checks what came of it.
    pub fn play(&mut self, act: Act, which: usize, plan: Plan) {
        self.story.push(format!("{act:?} {}", NAMES[which]));
        let worktree = self.repo.worktree(NAMES[which]);
        match act {
            Act::Commit => {
                self.repo.git_in(&worktree, &["add", "-A"]);
                self.repo.git_in(&worktree, &["commit", "-q", "--allow-empty", "-m", "Step"]);
            }
            Act::MoveBase => {
                self.base_version += 1;
                let version = self.base_version;
                self.repo.write("base.big", &format!("{}version {version}\n", "x\n".repeat(5000)));
                self.repo.git(&["commit", "-q", "-m", &format!("Base {version}"), "base.big"]);
            }
            Act::SwitchToBase => {
                self.repo.git(&["switch", "-q", "-c", "side"]);
                self.repo.git_in(&worktree, &["switch", "-q", "main"]);
            }
            _ => self.struggle(act, &[which], plan),
        }
    }

    /// As [`Self::play`] for `Land` or `Keep`, with one command for the whole `group`.
    pub fn approve(&mut self, act: Act, group: &[usize], plan: Plan) {
        self.story.push(format!("{act:?} {group:?}"));
        let before = self.repo.git(&["rev-parse", "main"]);
        self.struggle(act, group, plan);
        self.check_one_commit_each(group, &before);
    }

    fn struggle(&mut self, act: Act, group: &[usize], plan: Plan) {
        for which in group {
            self.sessions[*which].version += u32::from(matches!(act, Act::Create | Act::Work));
        }
        self.landings += u32::from(matches!(act, Act::Land | Act::Keep));
        let earlier = self.killer.kills().len();
        self.killer.follow(plan);
        for attempt in 0.. {
            let before = self.killer.kills().len();
            assert!(attempt < 4 + 3 * (before - earlier), "it gets nowhere");
            let views: Vec<_> = group.iter().map(|which| self.settled(NAMES[*which])).collect();
            // The first may have been unsettled again while the others were waited for.
            if group.len() > 1 && self.killer.kills().len() > before {
                continue;
            }
            let commands = group.iter().zip(&views);
            let commands = commands.filter_map(|(it, view)| self.next_command(act, *it, view));
            let Some(command) = as_one(commands.collect()) else {
                self.until("the last kill has come", || self.killer.stand_down());
                if self.killer.kills().len() == before {
                    break;
                }
                continue;
            };
            let states: Vec<_> = views.iter().map(|view| view["state"].to_string()).collect();
            self.story.push(format!("  {} -> {command:?}", states.join(" ")));
            let output = self.run(&command.iter().map(String::as_str).collect::<Vec<_>>());
            let kills = self.killer.kills();
            self.story.extend(kills[before..].iter().map(|kill| format!("  {kill:?}")));
            // The request of a client that died may still have been on its way.
            let was_overtaken = kills[earlier..].iter().any(|(_, blow)| {
                matches!(blow, Blow::Now(Victim::Client) | Blow::After(_, Victim::Client))
            });
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() || kills.len() > before || was_overtaken, "{said}");
            USERS_FILES.iter().for_each(|file| assert_eq!(self.repo.read(file), "mine\n"));
        }
        for which in group {
            let session = &mut self.sessions[*which];
            session.life = match act {
                Act::Land => Life::Landed,
                Act::Discard => Life::Discarded,
                _ => Life::Open,
            };
            if act == Act::Keep {
                session.kept = session.version;
            }
        }
        self.check();
    }

    /// What a user would type next. Any state that this does not know is a fault.
    fn next_command(&self, act: Act, which: usize, view: &Value) -> Option<Vec<String>> {
        let (name, version) = (NAMES[which], self.sessions[which].version);
        let work = format!("do: sh \"$TEST_ROOT/work.sh\" {version}");
        let has_worked = self.repo.root_file(&format!("{name}.receipt")) == format!("{version}\n");
        let message = format!("feat: landing {}", self.landings);
        let state = view["reason"].as_str().or(view["state"].as_str()).unwrap_or("missing");
        let is_on_base = || {
            self.repo.git(&["show", &format!("main:{name}.txt")]) == format!("version {version}")
        };
        let words = match (act, state) {
            (Act::Keep, "paused") if is_on_base() => return None,
            (Act::Keep, "ready") if !is_on_base() => {
                vec!["approve", name, "--keep", "--message", &message]
            }
            (Act::Create, "missing") => vec!["new", "--name", name, "--prompt", &work],
            (Act::Create | Act::Work, "ready") if has_worked => return None,
            (Act::Create | Act::Work, "ready" | "no-changes") => vec!["send", name, &work],
            // The host was killed as it started.
            (Act::Create | Act::Work | Act::Land | Act::Keep, "paused" | "agent-failed") => {
                vec!["resume", name]
            }
            (Act::Land, "ready") => vec!["approve", name, "--message", &message],
            (Act::Undo, "landed") => vec!["undo", name],
            (Act::Discard, "ready" | "paused") => vec!["discard", name],
            (Act::Restore, "discarded") => vec!["restore", name],
            (Act::Land, "landed") | (Act::Discard, "discarded") => return None,
            (Act::Undo | Act::Restore, "paused") => return None,
            _ => panic!("{name} is {state}: {}", view["detail"]),
        };
        Some(words.into_iter().map(Into::into).collect())
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let mut command = self.repo.spinney(args);
        command.env(spinney::fail_point::VARIABLE, &self.killer.socket).output().unwrap()
    }

    /// The session once nothing is under way for it, or null if there is none.
    pub fn settled(&self, name: &str) -> Value {
        let mut view = Value::Null;
        self.until("the session has settled", || {
            let kills = self.killer.kills().len();
            if self.stored(name).is_none() {
                return true;
            }
            let states = "ready,needs-you,paused,landed,discarded";
            self.run(&["wait", name, "--until", states, "--timeout", "60s"]);
            let (is_closed, setback) = self.stored(name).unwrap();
            view = serde_json::from_slice(&self.run(&["show", name, "--json"]).stdout)
                .unwrap_or_default();
            let Some(state) = view["state"].as_str() else { return false };
            assert_eq!(setback, None);
            states.contains(state)
                && is_closed == matches!(state, "landed" | "discarded")
                && self.killer.kills().len() == kills
        });
        view
    }

    /// Whether it is closed, and why a step of it failed. No command shows both.
    fn stored(&self, name: &str) -> Option<(bool, Option<String>)> {
        let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY;
        let file = self.repo.project().store_file();
        let store = rusqlite::Connection::open_with_flags(file, flags).ok()?;
        let query = "SELECT closed, data ->> 'setback' FROM sessions WHERE name = ?1";
        store.query_row(query, [name], |row| Ok((row.get(0)?, row.get(1)?))).ok()
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Lands every session, and sees that nothing is left. Returns the number of kills.
    pub fn finish(mut self) -> usize {
        for which in 0..NAMES.len() {
            if self.sessions[which].life == Life::Discarded {
                self.play(Act::Restore, which, Box::new(|_| None));
            }
            if self.sessions[which].life == Life::Open {
                if self.sessions[which].kept == self.sessions[which].version {
                    self.play(Act::Work, which, Box::new(|_| None));
                }
                self.play(Act::Land, which, Box::new(|_| None));
            }
        }
        self.check_nothing_is_left();
        self.killer.kills().len()
    }
}

/// The first of the commands. Approvals come last, and are given together.
fn as_one(mut commands: Vec<Vec<String>>) -> Option<Vec<String>> {
    commands.sort_by_key(|words| words[0] == "approve");
    let mut first = commands.first()?.clone();
    if first[0] == "approve" && commands.len() > 1 {
        // A message is for one session at a time.
        first.truncate(first.iter().position(|word| word == "--message").unwrap());
        first.extend(commands[1..].iter().map(|words| words[1].clone()));
    }
    Some(first)
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.repo.project().daemon_log()).unwrap_or_default();
            let (kills, locks) = (self.killer.kills(), self.git_locks());
            eprintln!(
                "{}\nlast kill: {:?}\nlocks: {locks:?}\n{log}",
                self.story.join("\n"),
                kills.last()
            );
            self.killer.processes().iter().for_each(|it| eprintln!("running: {:?}", it.command));
        }
        // Without a log, the repository does not start a daemon to shut it down.
        let _ = fs::remove_file(self.repo.project().daemon_log());
    }
}
