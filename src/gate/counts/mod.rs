//! Whether tests really ran: counts them, and holds the count against the gate's limits.

pub(super) mod go;
mod junit;
mod node;
mod summaries;
mod xml;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::time::SystemTime;

use crate::config::Gate;
use crate::session::view::TestCounts;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judged {
    pub tests: Option<TestCounts>,
    /// Completes "the gate …". Only a run that exited 0 has one: any other has failed already.
    pub fault: Option<String>,
}

pub fn judge(
    gate: &Gate,
    worktree: &Path,
    log: &Path,
    started: SystemTime,
    exited_zero: bool,
) -> Judged {
    let counted = match &gate.junit {
        Some(pattern) => junit::count(pattern, worktree, junit::file_time(started, log)).map(Some),
        None => File::open(log)
            .and_then(|log| summaries::count(BufReader::new(log)))
            .map_err(|error| format!("left a log that cannot be read: {error}"))
            .and_then(|summary| match summary.tests {
                Some(NONE) if summary.has_silent_package => {
                    Err("named no Go test that ran; give `go test` the flag `-v`, or set `junit`"
                        .into())
                }
                tests => Ok(tests),
            }),
    };
    let (tests, fault) = match counted {
        Ok(tests) => (tests, fault(gate, tests)),
        Err(fault) => (None, Some(fault)),
    };
    Judged { tests, fault: fault.filter(|_| exited_zero) }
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
