//! The fake's pull requests. Their heads are the bare remote's branches, and a merge is a real one.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Call, GitHub, Reply, State, VIEWER};

const HOME: &str = "acme/shop";

#[derive(Default)]
pub struct Pulls {
    pub all: Vec<Pull>,
    /// The checks that the base's protection asks for.
    pub required: Vec<String>,
    /// The checks that a ruleset asks for.
    pub ruled: Vec<String>,
    /// The token may read neither any check, nor these pull requests.
    pub hides_checks: bool,
    pub hidden: Vec<u64>,
    /// A request for the status of any of these is over GitHub's resource limits.
    pub costly: Vec<u64>,
    /// Jobs are added to this run of their workflow.
    pub workflow_run: u64,
    /// By commit, as GraphQL nodes.
    pub checks: BTreeMap<String, Vec<Value>>,
    /// By job.
    pub logs: BTreeMap<u64, String>,
    last_id: u64,
}

#[derive(Clone, Default)]
pub struct Pull {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub base: String,
    pub branch: String,
    /// The repository that holds the branch. A fork is `OWNER.git` beside the remote, if that exists.
    pub source: String,
    pub author: String,
    pub association: String,
    pub maintainer_can_modify: bool,
    pub is_draft: bool,
    /// `OPEN`, `MERGED` or `CLOSED`.
    pub state: &'static str,
    pub head: String,
    pub base_tip: String,
    /// `None` if it conflicts.
    pub merged_tree: Option<String>,
    pub merge_commit: Option<String>,
    pub reviews: Vec<Value>,
    pub comments: Vec<Value>,
    pub threads: Vec<Value>,
}

pub fn answer(state: &mut State, call: &Call) -> Option<Reply> {
    let input = &call.input["input"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Some(match &*call.name {
        "PullsOfBranch" => {
            follow_branches(state);
            let namesakes = state.pulls.all.iter().filter(|it| call.input["branch"] == it.branch);
            let nodes: Vec<_> = namesakes.map(|pull| outline(state, pull)).collect();
            let pulls = page(&nodes, 100, &call.input["after"]);
            let (owner, name) = (text(&call.input["pushOwner"]), text(&call.input["pushName"]));
            let id = format!("R_{owner}/{name}").replace("/old", "/shop");
            Reply::data(json!({
                "source": {"id": id, "owner": {"login": owner}},
                "repository": {"id": format!("R_{HOME}"), "pullRequests": pulls},
            }))
        }
        "Pull" => {
            follow_branches(state);
            let pull = state.pulls.all.iter().find(|it| call.input["number"] == it.number);
            let found = pull.map(|pull| facts(state, pull));
            let data = json!({"repository": {"viewerPermission": "WRITE", "pullRequest": found}});
            with_absences(data, pull.is_none())
        }
        "PullStatuses" => {
            follow_branches(state);
            let alias = regex::Regex::new(r"(\w+): pullRequest\(number: (\d+)\)").unwrap();
            let read = |asked: regex::Captures| {
                let pull = state.pulls.all.iter().find(|it| it.number.to_string() == asked[2]);
                (asked[1].to_owned(), json!(pull.map(|it| standing(state, it, &call.input))))
            };
            let found: BTreeMap<_, _> = alias.captures_iter(&call.query).map(read).collect();
            if state.pulls.costly.iter().any(|it| found.contains_key(&format!("pull{it}"))) {
                let why = "Resource limits for this query exceeded.";
                return Some(Reply::error(Value::Null, "RESOURCE_LIMITS_EXCEEDED", why));
            }
            let reply =
                with_absences(json!({"repository": found}), found.values().any(Value::is_null));
            as_permitted(&state.pulls, reply)
        }
        "OpenPull" => {
            let (head, base) = (text(&input["headRefName"]), text(&input["baseRefName"]));
            let (owner, branch) = head.split_once(':').unwrap_or(("acme", &head));
            let named = input["headRepositoryId"].as_str().and_then(|id| id.strip_prefix("R_"));
            let source = named.map_or(format!("{owner}/shop"), Into::into);
            let is_twin = |it: &Pull| {
                it.state == "OPEN" && it.source == source && it.branch == branch && it.base == base
            };
            let refuse = |why: &str| {
                Some(Reply::error(json!({"createPullRequest": null}), "UNPROCESSABLE", why))
            };
            if state.pulls.all.iter().any(is_twin) {
                return refuse(&format!("A pull request already exists for {owner}:{branch}."));
            }
            let range =
                format!("refs/heads/{base}..{}", branch_ref(&state.remote, &source, branch));
            if git(&state.remote, &["rev-list", &range]).is_none_or(|it| it.is_empty()) {
                return refuse(&format!("No commits between {base} and {branch}"));
            }
            let (title, body) = (text(&input["title"]), text(&input["body"]));
            let is_draft = input["draft"] == true;
            let number =
                add(state, Pull { title, body, base, source, is_draft, ..Pull::of(branch) });
            let opened = json!({"number": number, "url": url(state, number)});
            Reply::data(json!({"createPullRequest": {"pullRequest": opened}}))
        }
        "UpdatePull" => {
            let pull = state.pulls.by_id(&input["pullRequestId"]);
            let fields = [
                ("title", &mut pull.title),
                ("body", &mut pull.body),
                ("baseRefName", &mut pull.base),
            ];
            for (name, field) in fields.into_iter().filter(|(name, _)| !input[name].is_null()) {
                *field = text(&input[name]);
            }
            Reply::data(json!({"updatePullRequest": {"pullRequest": {"number": pull.number}}}))
        }
        "MarkPullReady" => {
            let pull = state.pulls.by_id(&call.input["id"]);
            pull.is_draft = false;
            let marked = json!({"pullRequest": {"number": pull.number}});
            Reply::data(json!({"markPullRequestReadyForReview": marked}))
        }
        name => {
            let job =
                name.strip_prefix("GET repos/acme/shop/actions/jobs/")?.strip_suffix("/logs")?;
            Reply::rest(200, state.pulls.logs.get(&job.parse().ok()?)?.clone().into())
        }
    })
}

fn with_absences(data: Value, any: bool) -> Reply {
    match any {
        true => Reply::error(data, "NOT_FOUND", "Could not resolve to a PullRequest."),
        false => Reply::data(data),
    }
}

fn as_permitted(pulls: &Pulls, mut reply: Reply) -> Reply {
    let mut errors = reply.body["errors"].as_array().cloned().unwrap_or_default();
    let message = "Resource not accessible by personal access token";
    for (alias, pull) in reply.body["data"]["repository"].as_object_mut().unwrap() {
        let rollup = "/commits/nodes/0/commit/statusCheckRollup";
        let part = match pulls.hidden.iter().any(|number| *alias == format!("pull{number}")) {
            true => "",
            false if pulls.hides_checks => &format!("{rollup}/contexts/nodes/0"),
            false => continue,
        };
        if pull.pointer_mut(part).map(Value::take).is_some() {
            let path: Vec<_> =
                ["repository", alias].into_iter().chain(part.split('/').skip(1)).collect();
            errors.push(json!({"type": "FORBIDDEN", "path": path, "message": message}));
        }
    }
    if !errors.is_empty() {
        reply.body["errors"] = errors.into();
    }
    reply
}

/// Where the remote has `branch` of the repository `source`.
fn branch_ref(remote: &Path, source: &str, branch: &str) -> String {
    let fork = remote.with_file_name(source.replace("/shop", ".git"));
    if !fork.exists() {
        return format!("refs/heads/{branch}");
    }
    let copy = format!("refs/forks/{source}/{branch}");
    git(remote, &["fetch", fork.to_str().unwrap(), &format!("+refs/heads/{branch}:{copy}")]);
    copy
}

impl Pull {
    /// The user's own, from `branch` into `main`.
    pub fn of(branch: &str) -> Self {
        Self {
            title: format!("Add {branch}"),
            base: "main".into(),
            branch: branch.into(),
            source: HOME.into(),
            author: VIEWER.into(),
            association: "MEMBER".into(),
            state: "OPEN",
            ..Self::default()
        }
    }
}

impl Pulls {
    pub fn get(&mut self, number: u64) -> &mut Pull {
        self.all.iter_mut().find(|pull| pull.number == number).expect("no such pull request")
    }

    fn by_id(&mut self, id: &Value) -> &mut Pull {
        self.get(id.as_str().unwrap().strip_prefix("PR_").unwrap().parse().unwrap())
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        // Real ones are past 32 bits.
        self.last_id + 50_000_000_000
    }
}

fn add(state: &mut State, pull: Pull) -> u64 {
    let number = 101 + state.pulls.all.len() as u64;
    state.pulls.all.push(Pull { number, ..pull });
    follow_branches(state);
    number
}

fn follow_branches(state: &mut State) {
    let remote = &state.remote;
    let open: Vec<_> = state.pulls.all.iter_mut().filter(|pull| pull.state == "OPEN").collect();
    let refs: Vec<_> = open.iter().map(|it| branch_ref(remote, &it.source, &it.branch)).collect();
    let listing = git(remote, &["for-each-ref", "--format=%(refname) %(objectname)"]);
    let listing = listing.unwrap_or_default();
    let tips: BTreeMap<_, _> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    let tip = |name: &str| tips.get(name).map(|it| it.to_string());
    for (pull, branch) in open.into_iter().zip(refs) {
        let base = format!("refs/heads/{}", pull.base);
        let Some((head, base_tip)) = tip(&branch).zip(tip(&base)) else { continue };
        if (&head, &base_tip) != (&pull.head, &pull.base_tip) {
            git(remote, &["update-ref", &format!("refs/pull/{}/head", pull.number), &head]);
            pull.merged_tree = git(remote, &["merge-tree", "--write-tree", &base_tip, &head]);
            (pull.head, pull.base_tip) = (head, base_tip);
        }
    }
}

fn url(state: &State, number: u64) -> String {
    format!("https://{}/{HOME}/pull/{number}", state.host)
}

fn outline(state: &State, pull: &Pull) -> Value {
    json!({
        "number": pull.number,
        "url": url(state, pull.number),
        "state": pull.state,
        "baseRefName": pull.base,
        "headRefOid": pull.head,
        "headRepository": {"id": format!("R_{}", pull.source)},
    })
}

fn facts(state: &State, pull: &Pull) -> Value {
    let is_own = pull.source == HOME || pull.source.starts_with(&format!("{VIEWER}/"));
    json!({
        "id": format!("PR_{}", pull.number),
        "number": pull.number,
        "url": url(state, pull.number),
        "state": pull.state,
        "isDraft": pull.is_draft,
        "title": pull.title,
        "body": pull.body,
        "author": super::author(&pull.author),
        "authorAssociation": pull.association,
        "baseRefName": pull.base,
        "headRefName": pull.branch,
        "headRefOid": pull.head,
        "headRepository": {
            "nameWithOwner": pull.source,
            "viewerPermission": if is_own { "WRITE" } else { "READ" },
        },
        "maintainerCanModify": pull.maintainer_can_modify,
    })
}

fn standing(state: &State, pull: &Pull, cursors: &Value) -> Value {
    let Pulls { required, ruled, checks, .. } = &state.pulls;
    let rollup = checks.get(&pull.head).cloned().map(|mut checks| {
        for check in &mut checks {
            let is_named = |name: &String| check["name"] == *name || check["context"] == *name;
            check["isRequired"] = required.iter().any(is_named).into();
        }
        json!({"contexts": page(&checks, 100, &cursors["checks"])})
    });
    let mergeable = match pull.state {
        "OPEN" if pull.merged_tree.is_some() => "MERGEABLE",
        "OPEN" => "CONFLICTING",
        _ => "UNKNOWN",
    };
    let rule = (!required.is_empty()).then(|| json!({"requiredStatusCheckContexts": required}));
    let ruled: Vec<_> = ruled.iter().map(|name| json!({"context": name})).collect();
    let ruleset =
        json!({"__typename": "RequiredStatusChecksParameters", "requiredStatusChecks": ruled});
    json!({
        "state": pull.state,
        "isDraft": pull.is_draft,
        "headRefOid": pull.head,
        "mergeable": mergeable,
        "mergeCommit": pull.merge_commit.as_ref().map(|oid| json!({"oid": oid})),
        "baseRef": {"refUpdateRule": rule, "rules": {"nodes": [{"parameters": null}, {"parameters": ruleset}]}},
        "commits": {"nodes": [{"commit": {"oid": pull.head, "statusCheckRollup": rollup}}]},
        "reviews": page(&pull.reviews, 100, &cursors["reviews"]),
        "comments": page(&pull.comments, 100, &cursors["comments"]),
        "reviewThreads": page(&pull.threads, 20, &cursors["threads"]),
    })
}

fn page(all: &[Value], size: usize, after: &Value) -> Value {
    let start = after.as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let end = all.len().min(start + size);
    let cursor = (end > start).then(|| end.to_string());
    json!({"nodes": all[start..end], "pageInfo": {"hasNextPage": end < all.len(), "endCursor": cursor}})
}

fn git(remote: &Path, args: &[&str]) -> Option<String> {
    let mut git = Command::new(which::which("git").unwrap());
    git.env_clear().env("GIT_CONFIG_NOSYSTEM", "1").current_dir(remote);
    git.args(["-c", "user.name=GitHub", "-c", "user.email=github@example.com"]);
    let output = git.args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).unwrap().trim_end().to_owned())
}

/// A login, and an association such as `MEMBER` or `NONE`.
pub type Person = (&'static str, &'static str);

/// What people and CI do on GitHub.
impl GitHub {
    /// Returns its number.
    pub fn add_pull(&self, pull: Pull) -> u64 {
        add(&mut self.state(), pull)
    }

    pub fn pulls(&self) -> Vec<Pull> {
        let mut state = self.state();
        follow_branches(&mut state);
        state.pulls.all.clone()
    }

    pub fn pull(&self, number: u64) -> Pull {
        self.pulls().into_iter().find(|pull| pull.number == number).expect("no such pull request")
    }

    /// Squashes it onto its base, and returns the new commit.
    pub fn merge_pull(&self, number: u64) -> String {
        let pull = self.pull(number);
        let mut state = self.state();
        let tree = pull.merged_tree.expect("it conflicts");
        let (base, message) =
            (format!("refs/heads/{}", pull.base), format!("{} (#{number})", pull.title));
        let commit =
            git(&self.remote, &["commit-tree", &tree, "-p", &base, "-m", &message]).unwrap();
        git(&self.remote, &["update-ref", &base, &commit]).unwrap();
        let pull = state.pulls.get(number);
        (pull.state, pull.merge_commit) = ("MERGED", Some(commit.clone()));
        commit
    }

    pub fn close_pull(&self, number: u64) {
        let mut state = self.state();
        follow_branches(&mut state);
        state.pulls.get(number).state = "CLOSED";
    }

    /// Adds a run of an Actions job for `commit`. `outcome` is a conclusion, or `IN_PROGRESS`.
    pub fn run_job(&self, commit: &str, name: &str, outcome: &str, log: &str) -> u64 {
        self.run_job_in("CI", commit, name, outcome, log)
    }

    pub fn run_job_in(
        &self,
        workflow: &str,
        commit: &str,
        name: &str,
        outcome: &str,
        log: &str,
    ) -> u64 {
        let mut state = self.state();
        let (id, is_over) = (state.pulls.next_id(), outcome != "IN_PROGRESS");
        let url = format!("https://{}/{HOME}/actions/runs/1/job/{id}", self.host);
        let run = format!("WFR_{workflow}_{}", state.pulls.workflow_run);
        let workflow = json!({"id": format!("W_{workflow}"), "name": workflow});
        state.pulls.checks.entry(commit.into()).or_default().push(json!({
            "__typename": "CheckRun",
            "databaseId": id,
            "name": name,
            "status": if is_over { "COMPLETED" } else { outcome },
            "conclusion": is_over.then_some(outcome),
            "detailsUrl": url,
            "permalink": url,
            "title": null,
            "summary": null,
            "checkSuite": {
                "app": {"slug": "github-actions"},
                "workflowRun": {"id": run, "event": "pull_request", "workflow": workflow},
            },
        }));
        let lines = log.lines().map(|line| format!("2026-01-02T03:04:05.1234567Z {line}\n"));
        state.pulls.logs.insert(id, format!("\u{feff}{}", lines.collect::<String>()));
        id
    }

    pub fn set_status(&self, commit: &str, context: &str, outcome: &str, description: &str) {
        let mut state = self.state();
        let checks = state.pulls.checks.entry(commit.into()).or_default();
        checks.retain(|check| check["context"] != context);
        checks.push(json!({
            "__typename": "StatusContext",
            "context": context,
            "state": outcome,
            "targetUrl": null,
            "description": description,
        }));
    }

    pub fn comment_on_pull(&self, number: u64, by: Person, body: &str) {
        let words = self.words(by, body, None);
        self.state().pulls.get(number).comments.push(words);
    }

    /// `verdict` is such as `CHANGES_REQUESTED` or `PENDING`.
    pub fn review_pull(&self, number: u64, by: Person, verdict: &str, body: &str) {
        let words = self.words(by, body, Some(verdict));
        self.state().pulls.get(number).reviews.push(words);
    }

    pub fn comment_on_line(&self, number: u64, by: Person, (path, line): (&str, u32), body: &str) {
        let comments = json!({"nodes": [self.words(by, body, Some("SUBMITTED"))]});
        let thread = json!({"isResolved": false, "path": path, "line": line, "comments": comments});
        self.state().pulls.get(number).threads.push(thread);
    }

    fn words(&self, (login, association): Person, body: &str, state: Option<&str>) -> Value {
        let pulls = &mut self.state().pulls;
        let mut words = json!({
            "id": format!("C_{}", pulls.next_id()),
            "body": body,
            "createdAt": jiff::Timestamp::from_second(1_800_000_000 + pulls.last_id as i64).unwrap(),
            "authorAssociation": association,
            "author": super::author(login),
            "isMinimized": false,
        });
        state.into_iter().for_each(|state| words["state"] = state.into());
        words
    }
}
