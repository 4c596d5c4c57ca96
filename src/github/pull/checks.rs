//! A commit's check runs and statuses, as gates.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::session::pull::Check;
use crate::session::view::GateStatus;
use crate::{script, text};

#[derive(Deserialize)]
#[serde(tag = "__typename")]
pub enum Reported {
    CheckRun(Box<Run>),
    StatusContext(Status),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// Higher for a later run. For GitHub Actions it is also the job's id.
    database_id: Option<u64>,
    name: String,
    status: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    permalink: String,
    title: Option<String>,
    summary: Option<String>,
    is_required: bool,
    check_suite: Suite,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    app: Option<App>,
    workflow_run: Option<WorkflowRun>,
}

#[derive(Deserialize)]
struct App {
    slug: String,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: String,
    event: String,
    workflow: Workflow,
}

#[derive(Deserialize)]
struct Workflow {
    id: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    context: String,
    state: String,
    target_url: Option<String>,
    description: Option<String>,
    is_required: bool,
}

/// A check, with what tells it from others of its name.
struct Entry {
    check: Check,
    /// The workflow and the event that started the check, such as `CI, push`.
    source: String,
    source_id: String,
    run: Option<u64>,
    /// `None` unless it is a job of GitHub Actions.
    workflow_run: Option<String>,
}

/// The latest run of each check, each with the id of its job if it is a failed one of GitHub
/// Actions. Those that the base requires and that have not reported yet are pending.
pub fn current(reported: Vec<Reported>, required: &[&str]) -> Vec<(Check, Option<u64>)> {
    let mut entries: Vec<Entry> = reported.into_iter().map(Entry::from).collect();
    entries.sort_by_key(|entry| entry.run);
    let mut by_name: BTreeMap<String, BTreeMap<(String, String), Vec<Entry>>> = BTreeMap::new();
    for entry in entries {
        let namesakes = by_name.entry(entry.check.name.clone()).or_default();
        let kept = namesakes.entry((entry.source.clone(), entry.source_id.clone())).or_default();
        // Jobs of one run may share a name. Only a later run of the workflow replaces them.
        kept.retain(|it| it.workflow_run.is_some() && it.workflow_run == entry.workflow_run);
        kept.push(entry);
    }
    let required: BTreeSet<_> = required.iter().map(|name| text::one_line(name)).collect();
    let awaited: Vec<_> = required.iter().filter(|name| !by_name.contains_key(*name)).collect();
    let mut checks = Vec::new();
    for namesakes in by_name.into_values() {
        let namesakes: Vec<_> = namesakes.into_values().flatten().collect();
        let is_alone = namesakes.len() == 1;
        let mut seen = BTreeMap::new();
        for Entry { mut check, source, run, workflow_run, .. } in namesakes {
            check.required |= required.contains(&check.name);
            check.name += &match seen.entry(source.clone()).and_modify(|n| *n += 1).or_insert(1) {
                _ if is_alone => String::new(),
                1 => format!(" ({source})"),
                nth => format!(" ({source}, {nth})"),
            };
            let job = run.filter(|_| workflow_run.is_some() && check.status == GateStatus::Failed);
            checks.push((check, job));
        }
    }
    let pending = |name| (check(name, GateStatus::Pending, true, None, ""), None);
    checks.extend(awaited.iter().map(|name| pending(name)));
    // Sort by status, since there may be hundreds of checks and a screen shows only the first.
    checks.sort_by_key(|(check, _)| match check.status {
        GateStatus::Failed | GateStatus::NeedsHuman => 0,
        GateStatus::Passed | GateStatus::Skipped => 2,
        _ => 1,
    });
    checks
}

/// A placeholder for the checks that GitHub does not show, so that they never count as passed.
pub fn hidden(why: &str) -> Check {
    check("checks that gh's token may not read", GateStatus::NeedsHuman, true, None, why)
}

fn check(name: &str, status: GateStatus, required: bool, url: Option<String>, says: &str) -> Check {
    let is_news = matches!(status, GateStatus::Failed | GateStatus::NeedsHuman);
    let says = text::printable(&says.trim().replace("\r\n", "\n")).into_owned();
    let excerpt = (is_news && !says.is_empty()).then(|| script::excerpt::of(&says));
    Check { name: text::one_line(name), status, required, url, log: None, excerpt }
}

impl From<Reported> for Entry {
    fn from(reported: Reported) -> Self {
        match reported {
            Reported::CheckRun(run) => run.entry(),
            Reported::StatusContext(status) => status.entry(),
        }
    }
}

impl Run {
    fn entry(self) -> Entry {
        let (status, ending) = match (&*self.status, self.conclusion.as_deref()) {
            ("COMPLETED", Some("SUCCESS" | "NEUTRAL")) => (GateStatus::Passed, None),
            ("COMPLETED", Some("SKIPPED")) => (GateStatus::Skipped, None),
            ("COMPLETED", Some("FAILURE")) => (GateStatus::Failed, None),
            ("COMPLETED", word @ Some("TIMED_OUT")) => (GateStatus::Failed, word),
            ("COMPLETED", word) => (GateStatus::NeedsHuman, word),
            ("IN_PROGRESS", _) => (GateStatus::Running, None),
            _ => (GateStatus::Waiting, None),
        };
        let ending = ending.map(|word| word.to_lowercase().replace('_', " "));
        let says: Vec<_> = [ending, self.title, self.summary].into_iter().flatten().collect();
        let Suite { app, workflow_run } = self.check_suite;
        let (source, source_id, workflow_run) = match workflow_run {
            Some(WorkflowRun { id, event, workflow }) => {
                (text::one_line(&format!("{}, {event}", workflow.name)), workflow.id, Some(id))
            }
            None => (app.map_or("app".into(), |app| app.slug), String::new(), None),
        };
        let url = Some(self.details_url.unwrap_or(self.permalink));
        let check = check(&self.name, status, self.is_required, url, &says.join("\n"));
        Entry { check, source, source_id, run: self.database_id, workflow_run }
    }
}

impl Status {
    fn entry(self) -> Entry {
        let status = match &*self.state {
            "SUCCESS" => GateStatus::Passed,
            "FAILURE" => GateStatus::Failed,
            "PENDING" => GateStatus::Running,
            "EXPECTED" => GateStatus::Pending,
            _ => GateStatus::NeedsHuman,
        };
        let says = self.description.unwrap_or_default();
        let check = check(&self.context, status, self.is_required, self.target_url, &says);
        Entry {
            check,
            source: "status".into(),
            source_id: String::new(),
            run: None,
            workflow_run: None,
        }
    }
}
