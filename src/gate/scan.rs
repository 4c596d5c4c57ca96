//! Scans: patterns that no added line may match.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use globset::GlobSet;
use regex::{Regex, RegexBuilder};

use crate::config::{self, Allow, BUILT_IN_GATE, Gate, GateKind};
use crate::repo::edits;
use crate::repo::edits::{Edit, Lines, MAX_EDIT_BYTES};
use crate::session::changes::Snapshot;
use crate::session::event::{Failure, GateRun, Verdict};
use crate::session::view::{Cause, Finding};
use crate::text;
use crate::worktree::Worktree;
use crate::worktree::secrets::{self, Secret};
use crate::worktree::unresolved;

/// Matches the opening and closing markers, after which git puts a label. A bare row of signs may
/// be a heading's underline.
const CONFLICT_MARKER: &str = r"^(<{7,}|>{7,}) +\S";
const PRIVATE_KEY: &str =
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----|PuTTY-User-Key-File-[0-9]+: ";
const MAX_FINDINGS: usize = 100;
const FINDINGS_FOR_THE_AGENT: usize = 20;

pub(super) struct Scan {
    rules: Vec<Rule>,
    /// The paths to scan. An empty set means every path.
    paths: GlobSet,
    allowed: GlobSet,
}

struct Rule {
    pattern: Regex,
    /// Whether the pattern can be searched for in many lines at once, which is far quicker than
    /// line by line.
    searches_runs: bool,
    /// Completes "the gate found …".
    subject: &'static str,
    message: String,
    /// Whether the rule does not apply. It is evaluated only after a match, since it may search all
    /// the files of the base.
    is_waived: LazyLock<bool, Box<dyn FnOnce() -> bool + Send>>,
}

/// What a scan found in one file. Findings never quote the line, which may hold a secret.
#[derive(Default)]
pub(super) struct Hits {
    path: String,
    /// The first lines that matched, each with its rule.
    lines: Vec<(u32, usize)>,
    count: usize,
    is_unread: bool,
}

impl Rule {
    fn new(pattern: &str, subject: &'static str, message: &str) -> Result<Self> {
        let syntax = regex_syntax::ParserBuilder::new().multi_line(true).build().parse(pattern)?;
        Ok(Self {
            pattern: RegexBuilder::new(pattern).multi_line(true).crlf(true).build()?,
            searches_runs: !syntax.properties().look_set().contains_anchor_haystack(),
            subject,
            message: message.into(),
            is_waived: LazyLock::new(Box::new(|| false)),
        })
    }

    fn secret(secret: Secret, worktree: &Worktree, snapshot: &Snapshot) -> Result<Self> {
        let name = &secret.name;
        let message = format!(
            "the value of {name} in a .env file: remove it, and read it from the environment"
        );
        // The error would quote the value.
        let rule = Self::new(&secret.pattern(), "secrets", &message)
            .map_err(|_| anyhow!("the value of {name} is too long to look for"))?;
        let (checkout, base) = (worktree.path.clone(), snapshot.base_tree.to_string());
        let is_tracked = move || secret.is_tracked(&checkout, &base);
        Ok(Self { is_waived: LazyLock::new(Box::new(is_tracked)), ..rule })
    }

    fn conflict_markers() -> Result<Self> {
        let message = "a conflict marker: resolve the conflict and remove it";
        Self::new(CONFLICT_MARKER, "conflict markers", message)
    }

    fn matches(&self, lines: &Lines) -> impl Iterator<Item = u32> {
        let lines = lines.in_runs(|run| !self.searches_runs || self.pattern.is_match(run));
        let lines = lines.filter(|(_, line)| self.pattern.is_match(line) && !*self.is_waived);
        lines.map(|(number, _)| number)
    }
}

impl Scan {
    pub fn of(gate: &Gate, worktree: &Worktree, snapshot: &Snapshot) -> Result<Self> {
        let rules = match &gate.forbid {
            Some(pattern) => {
                let plain = format!("matches `{pattern}`, which is forbidden");
                vec![Rule::new(pattern, "forbidden text", gate.message.as_ref().unwrap_or(&plain))?]
            }
            None => {
                let message = "a private key: remove it, and read it from outside the repository";
                let fixed =
                    [Rule::conflict_markers(), Rule::new(PRIVATE_KEY, "private keys", message)];
                let secrets = secrets::find(&worktree.project, &worktree.path)?.into_iter();
                let secrets = secrets.map(|secret| Rule::secret(secret, worktree, snapshot));
                fixed.into_iter().chain(secrets).collect::<Result<_>>()?
            }
        };
        Self::new(rules, &gate.paths, &gate.allow)
    }

    fn new(rules: Vec<Rule>, paths: &[String], allow: &[Allow]) -> Result<Self> {
        let allowed: Vec<_> = allow.iter().map(|allow| &allow.path).collect();
        Ok(Self { rules, paths: config::globs(paths)?, allowed: config::globs(&allowed)? })
    }

    fn names(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.is_match(path)
    }

    fn covers(&self, path: &Path) -> bool {
        self.names(path) && !self.allowed.is_match(path)
    }

    /// `None` if the file is outside the scan's `paths`.
    pub fn read(&self, edit: &Edit) -> Option<Hits> {
        [edit.from, edit.to].into_iter().flatten().find(|path| self.names(path))?;
        let mut hits = Hits::default();
        let Some(path) = edit.to.filter(|path| self.covers(path)) else { return Some(hits) };
        let was_covered = edit.from.is_some_and(|from| self.covers(from));
        let whole = Lines::all(edit.new);
        let lines = if was_covered { &edit.added } else { &whole };
        for (place, rule) in self.rules.iter().enumerate() {
            let mut matches = rule.matches(lines).inspect(|_| hits.count += 1);
            hits.lines.extend(matches.by_ref().take(MAX_FINDINGS).map(|line| (line, place)));
            matches.for_each(drop);
        }
        hits.lines.sort_unstable();
        hits.is_unread = edit.is_too_large && !(was_covered && edit.has_same_content);
        if hits.is_unread || hits.count > 0 {
            hits.path = path.to_string_lossy().into_owned();
        }
        Some(hits)
    }

    pub fn conclude<'a>(&self, files: impl Iterator<Item = &'a Hits>) -> GateRun {
        let files: Vec<_> = files.collect();
        if files.is_empty() && !self.paths.is_empty() {
            return GateRun::of(Verdict::Skipped);
        }
        let paths = |wanted: fn(&Hits) -> bool| -> Vec<_> {
            files.iter().filter(|hits| wanted(hits)).map(|hits| &hits.path).collect()
        };
        let (failed, unread) = (paths(|hits| hits.count > 0), paths(|hits| hits.is_unread));
        if failed.is_empty() {
            return GateRun::of(match unread.is_empty() {
                true => Verdict::Passed,
                false => Verdict::NeedsHuman(format!(
                    "cannot scan {}, over the limit of {} MiB a file; ignore it or add an `allow` entry",
                    text::listed(&unread),
                    MAX_EDIT_BYTES >> 20
                )),
            });
        }
        let lines = || files.iter().flat_map(|hits| hits.lines.iter().map(move |it| (hits, it)));
        let finding = |(hits, &(line, rule)): (&&Hits, &(u32, usize))| Finding {
            path: hits.path.clone(),
            line: Some(line),
            message: self.rules[rule].message.clone(),
        };
        let findings: Vec<_> = lines().take(MAX_FINDINGS).map(finding).collect();
        let fired = (0..self.rules.len()).filter(|rule| lines().any(|(_, it)| it.1 == *rule));
        let subjects = text::distinct(fired.map(|rule| self.rules[rule].subject));
        let shown = findings.iter().take(FINDINGS_FOR_THE_AGENT);
        let mut excerpt: Vec<_> = shown.map(|it| text::one_line(&it.to_string())).collect();
        let more = files.iter().map(|hits| hits.count).sum::<usize>() - excerpt.len();
        excerpt.extend((more > 0).then(|| format!("and {more} more")));
        let failure = Failure {
            cause: Cause::Code,
            detail: format!("found {} in {}", subjects.join(" and "), text::listed(&failed)),
            excerpt: excerpt.join("\n"),
        };
        GateRun { findings, ..GateRun::of(Verdict::Failed(failure)) }
    }
}

/// Fails unless each of the changes in `steps` passes the required scans among `gates`.
pub fn require_clean_steps(worktree: &Worktree, steps: &[Snapshot], gates: &[Gate]) -> Result<()> {
    let gates: Vec<_> =
        gates.iter().filter(|it| it.required && it.kind() == GateKind::Scan).collect();
    let Some(first) = steps.first() else { return Ok(()) };
    let scans = gates.iter().map(|it| Scan::of(it, worktree, first)).collect::<Result<Vec<_>>>()?;
    for step in steps {
        let read = |edit: &Edit| scans.iter().map(|scan| scan.read(edit)).collect::<Vec<_>>();
        let files = edits::read_edits(worktree.repo(), step, read)?;
        for (place, (gate, scan)) in gates.iter().zip(&scans).enumerate() {
            match scan.conclude(files.iter().filter_map(|hits| hits[place].as_ref())).verdict {
                Verdict::Passed | Verdict::Skipped => {}
                Verdict::Failed(Failure { detail: how, .. })
                | Verdict::NeedsHuman(how)
                | Verdict::Rejected(how) => bail!("in one of them, `{}` {how}", gate.name),
            }
        }
    }
    Ok(())
}

/// Fails the built-in gate for those of the `unresolved` paths in which it found no marker.
pub(super) fn fail_for_conflicts(run: &mut GateRun, unresolved: &[String], base: &str) {
    let is_unmarked = |path: &&String| run.findings.iter().all(|it| it.path != **path);
    let paths: Vec<_> = unresolved.iter().filter(is_unmarked).collect();
    if paths.is_empty() {
        return;
    }
    let message = format!("conflicts with {base}, and is still as the merge left it");
    let finding =
        |path: &&String| Finding { path: (*path).clone(), line: None, message: message.clone() };
    run.findings.extend(paths.iter().map(finding));
    if !matches!(run.verdict, Verdict::Failed(_)) {
        let detail = format!("found unresolved conflicts in {}", text::listed(&paths));
        let excerpt = crate::session::conflict::how_to_choose(base);
        run.verdict = Verdict::Failed(Failure { cause: Cause::Code, detail, excerpt });
    }
}

/// The files with a stored conflict, or in which the built-in gate among `gates` finds a marker.
pub fn files_in_conflict(
    worktree: &Worktree,
    snapshot: &Snapshot,
    gates: &[Gate],
) -> Result<Vec<String>> {
    let built_in = gates.iter().find(|gate| gate.name == BUILT_IN_GATE);
    let allow = built_in.map_or(&[][..], |gate| &gate.allow);
    let scan = Scan::new(vec![Rule::conflict_markers()?], &[], allow)?;
    let files =
        edits::read_edits(worktree.repo(), snapshot, |edit| scan.read(edit))?.into_iter().flatten();
    let marked = files.filter(|hits| hits.count > 0).map(|hits| hits.path);
    Ok(text::distinct(marked.chain(unresolved::paths(worktree, snapshot)?)))
}
