//! Whether tests really ran: counts them, and holds the count against the gate's limits.

pub(super) mod go;
mod junit;
mod node;
mod runners;
mod summaries;
#[cfg(test)]
mod tests;
mod xml;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::SystemTime;

use crate::config::Gate;
use crate::session::view::TestCounts;
use crate::{shell, text};
use summaries::Summary;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judged {
    pub tests: Option<TestCounts>,
    /// Why the run fails although it exited with 0. It completes the sentence "the gate …".
    pub fault: Option<String>,
}

pub fn judge(
    gate: &Gate,
    worktree: &Path,
    log: &Path,
    started: SystemTime,
    exited_zero: bool,
) -> Judged {
    let since = junit::file_time(started, log);
    let judged = match &gate.junit {
        Some(pattern) => junit::count(pattern, worktree, since)
            .map(|tests| Judged { tests: Some(tests), fault: fault(gate, Some(tests)) }),
        None => judge_log(gate, worktree, log, since),
    };
    let judged = judged.unwrap_or_else(|fault| Judged { tests: None, fault: Some(fault) });
    Judged { fault: judged.fault.filter(|_| exited_zero), ..judged }
}

fn judge_log(
    gate: &Gate,
    worktree: &Path,
    log: &Path,
    since: SystemTime,
) -> Result<Judged, String> {
    let mut summary = File::open(log)
        .and_then(|log| summaries::count(BufReader::new(log)))
        .map_err(|error| format!("left a log that cannot be read: {error}"))?;
    if summary.has_silent_package && summary.runners.get(runners::GO) == Some(&Some(NONE)) {
        return Err(
            "named no Go test that ran; give `go test` the flag `-v`, or set `junit`".into()
        );
    }
    add_reports(&mut summary, gate, worktree, since);
    let tests = summary.runners.values().flatten().copied().reduce(sum);
    // One runner's tests must not cover for another that found none.
    let idle_runner = summary.runners.iter().find_map(|(runner, counts)| match (*counts)? {
        NONE => Some(format!("ran no tests with {runner}")),
        TestCounts { passed: 0, skipped, .. } => {
            Some(format!("skipped every test of {runner} ({skipped})"))
        }
        _ => None,
    });
    Ok(Judged { tests, fault: fault(gate, tests).or(idle_runner) })
}

/// Gradle prints no count when all is well, nor does `mvn -q`. Both write reports unasked.
fn add_reports(summary: &mut Summary, gate: &Gate, worktree: &Path, since: SystemTime) {
    let programs = shell::calls(gate.run.as_deref().unwrap_or_default());
    for (runner, program, reports) in [
        (runners::GRADLE, "gradle", "**/test-results/**/TEST-*.xml"),
        (runners::MAVEN, "mvn", "**/{surefire,failsafe}-reports/TEST-*.xml"),
    ] {
        let lacks_count = match summary.runners.get(runner) {
            Some(counts) => counts.is_none_or(|counts| counts == NONE),
            None => programs.iter().any(|it| shell::file_name(&it.words[0]).starts_with(program)),
        };
        if lacks_count && let Ok(counts) = junit::count(reports, worktree, since) {
            summary.runners.insert(runner, Some(counts));
        }
    }
}

/// The warning for a gate that seems to run tests, but passed without a count.
pub(super) fn caveat(gate: &Gate) -> Option<String> {
    is_for_tests(gate).then(|| {
        format!(
            "`{}` gave no test count, so it may have run no tests. Show the runner's summary, or \
             set `junit`",
            gate.name
        )
    })
}

/// Whether the gate's name or command suggests that it runs tests. Only whole words count, and not
/// those in `test -f a` or `ruff check tests`.
fn is_for_tests(gate: &Gate) -> bool {
    const SIGNS: &str = "test tests spec specs e2e pytest unittest nextest jest vitest mocha \
                         ctest bats rspec phpunit pest gotestsum";
    let has_sign = |text: &str| {
        let mut words = text.split(|c: char| !c.is_alphanumeric());
        words.any(|word| SIGNS.split(' ').any(|sign| word.eq_ignore_ascii_case(sign)))
    };
    let runs_tests = |call: &shell::Call| {
        let mut arguments = call.words[1..].iter().filter(|word| {
            !word.starts_with('-') && !matches!(word.as_str(), "run" | "exec" | "task")
        });
        let is_task = |word: &String| has_sign(word) && !word.contains('/') && word != "tests";
        let program = shell::file_name(&call.words[0]);
        !matches!(call.words[0].as_str(), "test" | "[" | "echo")
            && (has_sign(program) || arguments.next().is_some_and(is_task))
    };
    has_sign(&gate.name)
        || shell::calls(gate.run.as_deref().unwrap_or_default()).iter().any(runs_tests)
}

fn fault(gate: &Gate, tests: Option<TestCounts>) -> Option<String> {
    let Some(TestCounts { passed, failed, skipped }) = tests else {
        let key =
            gate.min_tests.map(|_| "min_tests").or(gate.max_skipped.map(|_| "max_skipped"))?;
        return Some(format!(
            "printed no test count, which `{key}` needs; show the runner's summary or set `junit`"
        ));
    };
    let tests = |number: u64| text::count(number as usize, "test");
    Some(match (gate.min_tests, gate.max_skipped) {
        _ if failed > 0 => format!("exited with 0, but {} failed", tests(failed)),
        (Some(least), _) if passed > 0 && passed < least => {
            format!("ran {}, and `min_tests` is {least}", tests(passed))
        }
        _ if passed == 0 && skipped == 0 => "ran no tests".into(),
        _ if passed == 0 => format!("skipped every test ({skipped})"),
        (_, Some(most)) if skipped > most => {
            format!("skipped {}, and `max_skipped` is {most}", tests(skipped))
        }
        _ => return None,
    })
}

const NONE: TestCounts = TestCounts { passed: 0, failed: 0, skipped: 0 };
const PASSED: TestCounts = TestCounts { passed: 1, ..NONE };
const FAILED: TestCounts = TestCounts { failed: 1, ..NONE };
const SKIPPED: TestCounts = TestCounts { skipped: 1, ..NONE };

pub(super) fn sum(a: TestCounts, b: TestCounts) -> TestCounts {
    TestCounts {
        passed: a.passed.saturating_add(b.passed),
        failed: a.failed.saturating_add(b.failed),
        skipped: a.skipped.saturating_add(b.skipped),
    }
}
