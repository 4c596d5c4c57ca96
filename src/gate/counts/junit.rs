//! Counts the test cases in the JUnit reports that a run wrote.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use roxmltree::Node;

use super::{FAILED, NONE, PASSED, SKIPPED, node, sum, xml};
use crate::session::view::TestCounts;
use crate::{config, files};

const LARGEST_REPORT: u64 = 256 << 20;
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// `started` on the filesystem's clock, which can be up to a tick behind. The new log's time shows
/// by how much.
pub fn file_time(started: SystemTime, log: &Path) -> SystemTime {
    let created = log.metadata().and_then(|log| log.created()).ok();
    created
        .filter(|created| started.duration_since(*created).is_ok_and(|lag| lag <= CLOCK_TICK))
        .unwrap_or(started)
}

/// Counts the tests in the reports written `since`. The error completes the sentence "the gate …".
pub fn count(pattern: &str, worktree: &Path, since: SystemTime) -> Result<TestCounts, String> {
    let mut reports =
        find(pattern, worktree).map_err(|error| format!("has a bad `junit` pattern: {error}"))?;
    let found = reports.len();
    reports.retain(|report| last_written(&worktree.join(report)).is_some_and(|at| at >= since));
    if reports.is_empty() {
        let note = if found > 0 { "; what is there is older than this run" } else { "" };
        return Err(format!("wrote no JUnit report at `{pattern}`{note}"));
    }
    reports.iter().try_fold(NONE, |total, report| match read(&worktree.join(report)) {
        Ok(counts) => Ok(sum(total, counts)),
        Err(error) => Err(format!("wrote a broken JUnit report, {}: {error:#}", report.display())),
    })
}

/// When `report` was last written. A clock that was ahead, as in a container, can put its mtime in
/// the future, but not its ctime.
fn last_written(report: &Path) -> Option<SystemTime> {
    let file = report.metadata().ok()?;
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    Some(file.modified().ok()?.min(SystemTime::UNIX_EPOCH + changed))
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

/// Counts a report's test cases one by one, since the totals of nested suites repeat each other.
fn read(report: &Path) -> Result<TestCounts> {
    let bytes = files::read_bytes(report, LARGEST_REPORT)?.context("it is gone")?;
    let text = xml::decode(&bytes)?;
    let document = xml::parse(&text)?;
    let root = document.root_element().tag_name().name();
    ensure!(matches!(root, "testsuites" | "testsuite"), "its root is <{root}>, not a test suite");
    let counts = document.descendants().map(outcome).fold(NONE, sum);
    let most = passed_by_node(document.root_element(), counts.passed).unwrap_or(u64::MAX);
    let failed = counts.failed.max(failures_claimed(document.root_element()));
    Ok(TestCounts { passed: counts.passed.min(most), failed, ..counts })
}

/// The failures in the suites' totals. A failed hook, or a suite that could not load, may show only
/// there.
fn failures_claimed(root: Node) -> u64 {
    let claim = |suite: Node| {
        let number = |name| suite.attribute(name)?.trim().parse::<u64>().ok();
        number("failures").unwrap_or(0).saturating_add(number("errors").unwrap_or(0))
    };
    let is_suite = |node: &Node| matches!(node.tag_name().name(), "testsuite" | "testsuites");
    let of_children = root.children().filter(is_suite).map(claim).fold(0, u64::saturating_add);
    let claimed = root.descendants().filter(is_suite).map(claim).fold(of_children, u64::max);
    // The totals may include a to-do that fails, and a test that passed when it was run again.
    let is_excused = |case: &Node| {
        let has = |name| case.children().any(|child| child.has_tag_name(name));
        case.has_tag_name("testcase")
            && outcome(*case) != FAILED
            && ["failure", "error", "flakyFailure", "flakyError"].into_iter().any(has)
    };
    claimed.saturating_sub(root.descendants().filter(is_excused).count() as u64)
}

/// node:test writes a case for an empty suite, which its closing comments do not count.
fn passed_by_node(root: Node, cases: u64) -> Option<u64> {
    let comment = |label: &str| -> Option<u64> {
        let mut comments = root.children().filter(Node::is_comment).filter_map(|it| it.text());
        comments.find_map(|text| text.trim().strip_prefix(label)?.parse().ok())
    };
    let claimed = comment("pass ")?;
    let files = root.children().filter(|case| is_node_file(*case) && outcome(*case) == NONE);
    let mut above_a_pass = HashSet::new();
    for case in root.descendants().filter(|it| outcome(*it) == PASSED) {
        // Stopping at an ancestor that was seen before keeps deep nesting cheap.
        case.ancestors().all(|above| above_a_pass.insert(above.id()));
    }
    let is_all_skipped =
        |suite: &Node| suite.has_tag_name("testsuite") && !above_a_pass.contains(&suite.id());
    let (files, all_skipped) =
        (files.count() as u64, root.descendants().filter(is_all_skipped).count() as u64);
    Some(
        node::Results::of_tree(comment("suites ").unwrap_or(0), files, cases, all_skipped)
            .passed(claimed),
    )
}

/// The case that node:test writes for a file in which no test ran.
fn is_node_file(case: Node) -> bool {
    case.attribute("classname") == Some("test")
        && case.parent().is_some_and(|parent| parent.has_tag_name("testsuites"))
        && case.attribute("name").is_some_and(node::is_file)
}

fn outcome(node: Node) -> TestCounts {
    let has = |name| node.children().any(|child| child.has_tag_name(name));
    let is_todo = || node.children().any(|child| child.attribute("type") == Some("todo"));
    let status_is = |any: &str| {
        let mut statuses = ["status", "result"].into_iter().filter_map(|it| node.attribute(it));
        statuses.any(|status| any.split(' ').any(|it| it.eq_ignore_ascii_case(status)))
    };
    match node.tag_name().name() {
        "testcase" if (has("failure") || has("error")) && !is_todo() => FAILED,
        "testcase" if has("skipped") => SKIPPED,
        "testcase" if status_is("fail failed failure error errored broken timeout") => FAILED,
        "testcase" if status_is("notrun disabled skip skipped ignored pending untested") => SKIPPED,
        "testcase" if is_node_file(node) => NONE,
        // PHPUnit 9 writes one for a class without tests.
        "testcase" if has("warning") && node.attribute("name") == Some("Warning") => NONE,
        "testcase" => PASSED,
        // A suite that could not load has no case to carry its failure.
        "testsuite" if has("error") || has("failure") => FAILED,
        _ => NONE,
    }
}
