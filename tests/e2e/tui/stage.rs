//! A stand-in for the daemon that serves fixed data, so that any state can be put on screen.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};
use spinney::error::Error;
use spinney::git;
use spinney::project::Project;
use spinney::protocol::agents::InstalledAgent;
use spinney::protocol::daemon::{Answer, IssueList, Request, Review, VERSION};
use spinney::protocol::output::LogTail;
use spinney::protocol::overview::Overview;
use spinney::protocol::repository::SetupStatus;
use spinney::protocol::wire;
use spinney::session::SessionName;
use spinney::session::view::SessionView;

use crate::support::terminal::Terminal;
use crate::support::{Repo, eventually};

pub const REFUSAL: &str = "the disk is full";
const NO_AGENT: &str = "No coding agent is installed (looked on PATH for claude, codex, gemini, \
    opencode). Install one, or describe yours under [agents.NAME] in spinney.toml.";

pub struct Stage {
    pub repo: Repo,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    agents: Vec<InstalledAgent>,
    overview: Overview,
    watchers: Vec<UnixStream>,
    /// Requests to change something. All are refused.
    refused: Vec<Request>,
    is_stalled: bool,
    /// While there is one, those who ask for the whole review wait.
    opening: Option<Review>,
    reviewers: Vec<UnixStream>,
}

impl Stage {
    pub fn new(overview: Overview) -> Self {
        let repo = Repo::new();
        Self::serving(repo.project(), repo, overview)
    }

    /// Another repository of the same user, which lasts as long as both stages.
    pub fn neighbour(&self, name: &str, overview: Overview) -> Self {
        let repo = Repo::new();
        let (main, home) = (self.repo.root.join(name), self.repo.root.join("state"));
        std::fs::rename(&repo.main, &main).unwrap();
        Self::serving(Project::discover_with_home(&main, home).unwrap(), repo, overview)
    }

    fn serving(project: Project, repo: Repo, mut overview: Overview) -> Self {
        fill_inbox(&mut overview);
        let listener = wire::listen(&project.daemon_socket()).unwrap();
        let shared = Shared {
            agents: Vec::new(),
            overview,
            watchers: Vec::new(),
            refused: Vec::new(),
            is_stalled: false,
            opening: None,
            reviewers: Vec::new(),
        };
        let stage = Self { repo, shared: Arc::new(Mutex::new(shared)) };
        let shared = stage.shared.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|client| _ = serve(client.unwrap(), &project, &shared))
        });
        stage
    }

    pub fn open(&self, columns: u16, rows: u16) -> Terminal {
        let ui = Terminal::spawn(self.repo.spinney(&[]).env("TZ", "UTC"), columns, rows);
        ui.wait_for("shop · main");
        ui
    }

    pub fn change(&self, change: impl FnOnce(&mut Overview)) {
        let shared = &mut *self.shared.lock().unwrap();
        change(&mut shared.overview);
        fill_inbox(&mut shared.overview);
        shared.watchers.iter_mut().for_each(|watcher| _ = answer(watcher, &shared.overview));
    }

    /// Hangs up on the UI, and lets it wait when it comes back.
    pub fn stall(&self) {
        let mut shared = self.shared.lock().unwrap();
        shared.is_stalled = true;
        shared.watchers.clear();
    }

    /// Serves only the review's first file until [`Self::finish_review`].
    pub fn hold_review(&self) {
        let mut opening = review();
        opening.files.truncate(1);
        self.shared.lock().unwrap().opening = Some(opening);
    }

    pub fn finish_review(&self, change: impl FnOnce(&mut Review)) {
        let mut whole = review();
        change(&mut whole);
        let waiting = || self.shared.lock().unwrap();
        eventually("the whole is asked for", || !waiting().reviewers.is_empty());
        waiting().reviewers.iter_mut().for_each(|client| answer(client, &whole).unwrap());
    }

    pub fn install_agents(&self, names: &[&str]) {
        let installed = |name: &&str| InstalledAgent { name: name.to_string(), takes_model: true };
        self.shared.lock().unwrap().agents = names.iter().map(installed).collect();
    }

    pub fn take_refused(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.lock().unwrap().refused)
    }
}

/// Gives each session that waits an item, as the daemon would.
fn fill_inbox(overview: &mut Overview) {
    let item = |session: &SessionView| {
        let (kind, choices) = match session.word() {
            "permission" => ("permission", vec!["allow", "deny"]),
            "ready" | "unchecked" => ("ready", vec!["approve"]),
            _ => session.reason.map(|_| ("failed", vec!["retry"]))?,
        };
        let text = session.detail.as_ref().unwrap_or(&session.title);
        let item = json!({
            "id": format!("{} {kind} {text}", session.id), "session": session.name,
            "session_id": session.id, "kind": kind, "headline": text, "text": text,
            "choices": choices, "only_in_pane": false, "is_from_hook": kind == "permission", "questions_left": 0,
            "blocks_agent": kind == "permission", "since": session.since,
        });
        Some(serde_json::from_value(item).unwrap())
    };
    overview.inbox = overview.sessions.iter().filter_map(item).collect();
}

fn serve(mut client: UnixStream, project: &Project, shared: &Mutex<Shared>) -> anyhow::Result<()> {
    client.write_all(&wire::greeting(VERSION))?;
    client.read_exact(&mut [0; wire::GREETING_LEN])?;
    let Some(request) = wire::receive(&mut client)? else { return Ok(()) };
    let mut shared = shared.lock().unwrap();
    match request {
        Request::Watch(_) => {
            if !shared.is_stalled {
                answer(&mut client, &shared.overview)?;
            }
            shared.watchers.push(client);
            Ok(())
        }
        Request::SetPaneSize(_) | Request::RestorePaneSocket(_) => answer(&mut client, ()),
        Request::GetTheme(_) | Request::GetSavedScreen(_) => answer(&mut client, None::<()>),
        Request::GetPaneHistory(_) => answer(&mut client, ""),
        Request::GetLog(_) => answer(&mut client, LogTail::default()),
        Request::GetBranches(_) => answer(&mut client, git::branches(&project.git_dir)?),
        Request::GetSetupStatus(_) => {
            let agent_problem = Some(NO_AGENT.into());
            answer(
                &mut client,
                SetupStatus { needs_config: true, base_problem: None, agent_problem },
            )
        }
        Request::GetAgents(_) => answer(&mut client, &shared.agents),
        Request::GetUndecidedDatabases(_) | Request::NoteActivity(_) => {
            answer(&mut client, None::<()>)
        }
        Request::NoteLook(_) => answer(&mut client, false),
        Request::GetIssueBody(wanted) => {
            let issue = issues().issues.into_iter().find(|issue| issue.id == wanted.id);
            answer(&mut client, issue.unwrap().body)
        }
        Request::GetIssues(_) => answer(&mut client, issues()),
        Request::GetEvents(_) => answer(&mut client, timeline()),
        Request::GetFile(_) => answer(&mut client, serde_bytes::ByteBuf::from(picture())),
        Request::GetOpening(_) => answer(&mut client, &shared.opening),
        Request::GetReview(_) if shared.opening.is_some() => {
            shared.reviewers.push(client);
            Ok(())
        }
        Request::GetReview(_) => answer(&mut client, review()),
        Request::ChangeReview(request) => {
            let Shared { overview, watchers, .. } = &mut *shared;
            overview.reviews.entry(ready().id).or_default().change(request.change).unwrap();
            watchers.iter_mut().for_each(|watcher| _ = answer(watcher, &*overview));
            answer(&mut client, &overview.reviews[&ready().id])
        }
        other => {
            shared.refused.push(other);
            wire::send(&mut client, &Answer::<()>::Err(Error::refused(REFUSAL)))
        }
    }
}

fn answer(client: &mut UnixStream, reply: impl Serialize) -> anyhow::Result<()> {
    wire::send(client, &Answer::Ok(reply))
}

/// A time that has not come, so that clocks stand at zero however slow the test is.
fn soon() -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(1)
}

fn session(id: u64, name: &str, title: &str, particular: Value) -> SessionView {
    let mut session = json!({
        "id": id, "name": name, "title": title, "agent": "claude", "state": "working",
        "branch": format!("spinney/{name}"), "base": "main", "tree": "9f2c",
        "worktree": format!("/code/shop.worktrees/{name}"), "port": 4100,
        "gates": [gate("lint", "pending", json!({})), gate("test", "pending", json!({}))],
        "conflicts": [], "unchecked": false, "fix_round": 0, "max_fix_rounds": 3, "unsent": 0,
        "notes": ["Cloned node_modules copy-on-write"], "forced": false,
        "since": Timestamp::now() - SignedDuration::from_mins(id as i64 * 60),
    });
    session.as_object_mut().unwrap().extend(particular.as_object().unwrap().clone());
    serde_json::from_value(session).unwrap()
}

fn gate(name: &str, status: &str, mut gate: Value) -> Value {
    let common =
        json!({"name": name, "status": status, "required": true, "attempts": 1, "findings": []});
    gate.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
    gate
}

fn lint() -> Value {
    gate("lint", "passed", json!({"duration_ms": 40}))
}

fn ready() -> SessionView {
    let tests = json!({
        "duration_ms": 8200, "tests": {"passed": 212, "failed": 0, "skipped": 0}, "command": "npm test",
    });
    session(
        2,
        "51-rate-limit",
        "Limit login attempts",
        json!({
            "state": "ready", "gates": [lint(), gate("test", "passed", tests)],
            "summary": "Five attempts a minute for each address, counted in the cache.",
        }),
    )
}

pub fn busy_day() -> Overview {
    let failure = json!({"duration_ms": 7900, "tests": {"passed": 211, "failed": 1, "skipped": 0}});
    let claim =
        |session| json!({"session": session, "pid": 1, "command": "npm test", "since": soon()});
    let lock = json!({
        "resource": "db", "slots": 1, "holders": [claim("60-search")], "waiting": [claim("42-fix-login")],
    });
    let sessions = vec![
        session(
            1,
            "57-csv-export",
            "Export orders as CSV",
            json!({
                "state": "needs-you", "reason": "gates-failed", "detail": "test failed after 3 fix rounds",
                "fix_round": 3, "gates": [lint(), gate("test", "failed", failure)],
            }),
        ),
        ready(),
        session(
            3,
            "42-fix-login",
            "Fix login \x1b[2J for 東京",
            json!({
                "state": "checking", "conflicts": [{"with": "57", "files": ["src/user.js"]}],
                "gates": [lint(), gate("test", "waiting", json!({"detail": "db", "since": soon()}))],
            }),
        ),
        session(4, "60-search", "Search by product code", json!({})),
        session(5, "61-invoices", "Number invoices by year", json!({"state": "paused"})),
        session(
            6,
            "64-upgrade-the-payment-library",
            "Upgrade the payment library",
            json!({
                "state": "queued", "detail": "waits for 60-search to land", "notes": [],
            }),
        ),
    ];
    Overview { sessions, locks: vec![serde_json::from_value(lock).unwrap()], ..quiet_day() }
}

/// Fourteen sessions whose names were made from their issues and titles.
pub fn crowded_day() -> Overview {
    let passed = [lint(), gate("test", "passed", json!({"duration_ms": 8200}))];
    let failed = [lint(), gate("test", "failed", json!({"duration_ms": 7900}))];
    let running = [lint(), gate("test", "running", json!({"since": soon()}))];
    let needs = |reason, detail| json!({"state": "needs-you", "reason": reason, "detail": detail});
    let doing = |what| json!({"doing": what, "lines": [48, 3]});
    let command = "Bash: npm install --save-exact csv-stringify@6.5.2 && npm run build -- --force";
    let all = [
        (None, "On the admin page of orders, add a CSV export", needs("permission", command)),
        (None, "On the admin page of orders, add a CSV import", doing("editing src/orders/csv.ts")),
        (
            Some("51"),
            "Limit login attempts",
            json!({"state": "ready", "gates": passed, "lines": [120, 45]}),
        ),
        (
            Some("57"),
            "Show tax on receipts",
            json!({
                "state": "needs-you", "reason": "gates-failed", "detail": "test failed after 3 fix rounds",
                "gates": failed, "lines": [31, 8],
            }),
        ),
        (Some("60"), "Search by product code", doing("npm test")),
        (Some("61"), "Number invoices by year", json!({"state": "checking", "gates": running})),
        (
            Some("64"),
            "Upgrade the payment library to version 9",
            needs("question", "Keep the old webhooks?"),
        ),
        (
            Some("70"),
            "The cart forgets items after a day",
            json!({
                "doing": "reading src/cart.ts", "conflicts": [{"with": "main", "files": ["src/cart.ts"]}],
            }),
        ),
        (Some("71"), "Send a mail when an order ships", json!({})),
        (None, "Translate the checkout into German", json!({"state": "ready", "gates": passed})),
        (None, "Translate the checkout into French", doing("npm run lint")),
        (
            Some("80"),
            "Remove the old theme",
            needs("no-changes", "the turn ended without changing any file"),
        ),
        (
            Some("81"),
            "Cache the product images",
            json!({"state": "preparing", "detail": "running setup"}),
        ),
        (
            Some("82"),
            "Resize the product images",
            json!({"state": "queued", "detail": "waits for 81 to land"}),
        ),
    ];
    let sessions = (1..).zip(all).map(|(id, (issue, title, particular))| {
        let name = SessionName::candidates(issue, title).nth(usize::from(id == 2 || id == 11));
        let session = session(id, name.unwrap().as_str(), title, particular);
        SessionView { issue: issue.map(Into::into), ..session }
    });
    Overview { sessions: sessions.collect(), ..quiet_day() }
}

pub fn quiet_day() -> Overview {
    Overview { base: Some("main".into()), ..Overview::default() }
}

/// Far ahead, for the reason of [`soon`].
fn timeline() -> Value {
    let entry = |time: &str, state: &str, reason: Option<&str>, detail: Option<&str>| {
        json!({
            "time": format!("2999-03-02T{time}Z"), "session": "57-csv-export", "state": state, "reason": reason, "detail": detail,
        })
    };
    json!([
        entry("09:14:02", "working", None, None),
        entry("09:21:40", "checking", None, None),
        entry(
            "09:21:48",
            "needs-you",
            Some("gates-failed"),
            Some("test failed after 3 fix rounds")
        ),
    ])
}

fn issues() -> IssueList {
    let issues = json!([
        {"id": "42", "title": "Fix login", "labels": ["bug"], "body": "", "session": "42-fix-login"},
        {"id": "70", "title": "Show tax on receipts", "labels": ["billing"],
         "body": "Receipts show only the total.\n\nAdd one line for each tax rate."},
        {"id": "71", "title": "The cart forgets items", "labels": ["bug", "cart"], "body": "After a day."},
    ]);
    IssueList { issues: serde_json::from_value(issues).unwrap(), ..IssueList::default() }
}

/// A small white PNG.
fn picture() -> Vec<u8> {
    let mut file = std::io::Cursor::new(Vec::new());
    let white = image::RgbImage::from_pixel(8, 4, image::Rgb([255; 3]));
    white.write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}

fn review() -> Review {
    let lines = json!([
        {"Context": "  const user = await find(request.email);"},
        {"Removed": "  if (!user) return deny();"},
        {"Added": "  if (await tooMany(request.address)) return deny(429);"},
        {"Added": "\tif (!user) return deny(401); // \x1b[31m"},
        {"Context": "  return admit(user);"},
    ]);
    let hunk = json!({"old_start": 98, "new_start": 98, "heading": "function login(request) {", "lines": lines});
    let review = json!({
        "session": ready(), "task": "Limit login attempts\n\nGuessing passwords must be slow.",
        "tree": "9f2c", "commit_message": "feat: limit login attempts\n",
        "default_message": "feat: limit login attempts\n",
        "from": "c0de", "base_tree": "ba5e",
        "files": [
            {"path": "src/login.js", "kind": "Modified", "added": 2, "removed": 1, "content": {"Text": [hunk]}},
            {"path": "static/wait.png", "kind": {"Renamed": {"from": "wait.png"}}, "added": 0, "removed": 0,
             "content": {"Binary": {"bytes": 2048}}},
        ],
    });
    serde_json::from_value(review).unwrap()
}
