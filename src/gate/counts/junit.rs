//! Counts the test cases in the JUnit reports that a run wrote.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use roxmltree::{Document, Node};

use super::{FAILED, NONE, PASSED, SKIPPED, sum};
use crate::session::view::TestCounts;
use crate::{config, files};

const LARGEST_REPORT: u64 = 256 << 20;
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// `started` as files see it. Their clock is up to a tick behind, and the new log shows how far.
pub fn file_time(started: SystemTime, log: &Path) -> SystemTime {
    let created = log.metadata().and_then(|log| log.created()).ok();
    created
        .filter(|created| started.duration_since(*created).is_ok_and(|lag| lag <= CLOCK_TICK))
        .unwrap_or(started)
}

/// The error completes "the gate …".
pub fn count(pattern: &str, worktree: &Path, since: SystemTime) -> Result<TestCounts, String> {
    let mut reports =
        find(pattern, worktree).map_err(|error| format!("has a bad `junit` pattern: {error}"))?;
    let found = reports.len();
    reports.retain(|report| {
        worktree.join(report).metadata().and_then(|it| it.modified()).is_ok_and(|at| at >= since)
    });
    if reports.is_empty() {
        let note = if found > 0 { "; what is there is older than this run" } else { "" };
        return Err(format!("wrote no JUnit report at `{pattern}`{note}"));
    }
    reports.iter().try_fold(NONE, |total, report| match read(&worktree.join(report)) {
        Ok(counts) => Ok(sum(total, counts)),
        Err(error) => Err(format!("wrote a broken JUnit report, {}: {error:#}", report.display())),
    })
}

/// Paths from the worktree's root. Reports are usually ignored files, so no ignore rule applies.
fn find(pattern: &str, worktree: &Path) -> Result<Vec<PathBuf>> {
    let wanted = config::globs(&[pattern])?;
    let folders = pattern.trim_end_matches('/').rsplit_once('/').map_or("", |(folders, _)| folders);
    let fixed = folders.split('/').take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
    let walk = WalkBuilder::new(worktree.join(fixed.collect::<PathBuf>()))
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules")
        .sort_by_file_name(Ord::cmp)
        .build();
    // A folder of reports also holds text and HTML.
    let is_report = |path: &Path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
            || !path.parent().is_some_and(|folder| wanted.is_match(folder))
                && !pattern.ends_with('*')
    };
    Ok(walk
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .filter_map(|entry| Some(entry.path().strip_prefix(worktree).ok()?.to_owned()))
        .filter(|path| wanted.is_match(path) && is_report(path))
        .collect())
}

/// Goes by the cases: the totals of nested suites repeat each other.
fn read(report: &Path) -> Result<TestCounts> {
    let text = files::read_text(report, LARGEST_REPORT)?.context("it is gone")?;
    let document = Document::parse(&text)?;
    let root = document.root_element().tag_name().name();
    ensure!(matches!(root, "testsuites" | "testsuite"), "its root is <{root}>, not a test suite");
    Ok(document.descendants().map(outcome).fold(NONE, sum))
}

fn outcome(node: Node) -> TestCounts {
    let has = |name| node.children().any(|child| child.has_tag_name(name));
    let is_todo = || node.children().any(|child| child.attribute("type") == Some("todo"));
    let claims = |name| node.attribute(name).is_some_and(|number| number != "0");
    match node.tag_name().name() {
        "testcase" if (has("failure") || has("error")) && !is_todo() => FAILED,
        "testcase" if has("skipped") => SKIPPED,
        "testcase" if matches!(node.attribute("status"), Some("notrun" | "disabled")) => SKIPPED,
        "testcase" => PASSED,
        // A suite that could not load has no case to carry its failure.
        "testsuite" if has("error") || has("failure") => FAILED,
        "testsuite" if has("testcase") || has("testsuite") => NONE,
        "testsuite" if claims("errors") || claims("failures") => FAILED,
        _ => NONE,
    }
}
