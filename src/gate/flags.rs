//! Changes that a human must see: to protected files, and to the checks themselves.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use globset::GlobSet;
use regex::Regex;
use serde_json::Value;

use super::assertions::{self, ASSERTION, is_comment};
use super::reviewer::is_env_file;
use crate::config::{self, Config};
use crate::repo::edits::{Edit, Lines};
use crate::session::view::{Flag, FlagKind};
use crate::shell::files_named_by;
use crate::text::{self, regex};
use crate::worktree::is_lockfile;

fn globs(patterns: &str) -> GlobSet {
    config::globs(&patterns.split_whitespace().collect::<Vec<_>>()).expect("the globs are valid")
}

static ALWAYS_PROTECTED: LazyLock<[(&str, GlobSet); 5]> = LazyLock::new(|| {
    let ci = ".github/workflows .github/actions .gitlab-ci.yml .gitlab/ci .circleci .buildkite
        .travis.yml .drone.yml .woodpecker .woodpecker.yml .forgejo/workflows .gitea/workflows
        Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml";
    [
        ("spinney's config", globs("/spinney.toml /.spinney/roles /.spinney/memory")),
        ("CI file", globs(ci)),
        ("ignore rules", globs(".*ignore")),
        ("git attributes", globs(".gitattributes")),
        ("submodules", globs("/.gitmodules")),
    ]
});

static RUNNER_CONFIGS: LazyLock<GlobSet> = LazyLock::new(|| {
    globs(
        "{jest,vitest,playwright,cypress,eslint}.config.* vitest.workspace.* karma.conf.*
        .mocharc* .eslintrc* pytest.{ini,toml} conftest.py tox.ini noxfile.py setup.cfg
        phpunit*.{xml,dist} phpstan.neon* .rspec .rubocop.yml nextest.toml
        **/.cargo/config.toml .golangci.* *.runsettings",
    )
});

/// The files that may hold tests. Any Rust file may, since Rust keeps tests beside the code.
static TEST_FILES: LazyLock<GlobSet> = LazyLock::new(|| {
    globs(
        "test tests spec e2e __tests__ *.Tests *.{test,spec,cy}.* *_{test,spec}.* test_*.* tests.py
        *{Test,Tests}.* *.rs",
    )
});

/// The patterns of file names by which test runners find tests.
static TEST_NAMES: LazyLock<GlobSet> = LazyLock::new(|| {
    globs("*.{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts} *_test.{go,py} test_*.py *_spec.rb *Test.php")
});

static TEST: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x-u) ^\s* (
            \#\[ (\w+::)* (test|rstest) \b | (async\s+)? def\s+test | func\s+(Test|Fuzz)
            | [xf]?(it|test|specify) (\.\w+)* \s* [("'`] | (public\s+)? function\s+test
            | @Test\b | \#?\[ (Fact|Theory|Test|TestMethod) \b
        )"#,
    )
});

static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x-u) \#\[ (cfg_attr\( [[:ascii:]]* )? ignore\b
        | \b(it|test|describe|context|suite) (\.\w+)* \.(skip|skipIf|only|todo|fixme|failing|fails?)\b
        | ^\s* [xf](it|test|describe|context) \s* [("'] | ^\s* (skip|pending) (\s*$ | \s+["'])
        | \b(pytest|mark|unittest)\.(skip|xfail|expectedFailure) | @skip | \bskipTest\(
        | \bt\.[Ss]kip(f|Now)?\( | \b(skip|only):\s*(true|["']) | markTest(Skipped|Incomplete)
        | ->(skip|only)\( | @(Disabled|Ignore)\b | \[Ignore\b | \bSkip\s*=\s*""#,
    )
});

pub(super) struct Flagger<'a> {
    protected: GlobSet,
    /// The files that gates' commands seem to name, each with its gate's name.
    scripts: HashMap<PathBuf, &'a str>,
}

impl<'a> Flagger<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let mut scripts = HashMap::new();
        for gate in config.gates.iter().rev() {
            let named = files_named_by(gate.run.as_deref().unwrap_or_default());
            scripts.extend(named.into_iter().map(|path| (path, gate.name.as_str())));
        }
        Ok(Self { protected: config::globs(&config.landing.protected)?, scripts })
    }

    pub fn read(&self, edit: &Edit) -> Vec<Flag> {
        let flag = |kind, path: &Path, why| Flag { kind, path: path.to_string_lossy().into(), why };
        let paths = edit.from.filter(|from| Some(*from) != edit.to).into_iter().chain(edit.to);
        let protected = paths.filter_map(|path| {
            Some(flag(FlagKind::Protected, path, self.protection(path)?.into()))
        });
        let risks = new_secrets(edit).into_iter().chain(outward_link(edit));
        let protected =
            protected.chain(risks.map(|why| flag(FlagKind::Protected, edit.path(), why)));
        let weakened = self.script_change(edit).into_iter().chain(test_changes(edit));
        protected.chain(weakened.map(|why| flag(FlagKind::Weakened, edit.path(), why))).collect()
    }

    fn protection(&self, path: &Path) -> Option<&'static str> {
        let always = ALWAYS_PROTECTED.iter().find(|(_, paths)| paths.is_match(path));
        (always.map(|(why, _)| *why))
            .or_else(|| is_lockfile(path).then_some("lockfile"))
            .or_else(|| self.protected.is_match(path).then_some("protected path"))
    }

    fn script_change(&self, edit: &Edit) -> Option<String> {
        if let Some(gate) = edit.from.and_then(|from| self.scripts.get(from)) {
            return Some(format!("used by the gate {gate}"));
        }
        let is_config = [edit.from, edit.to].iter().flatten().any(|it| RUNNER_CONFIGS.is_match(it));
        let sections: &[_] = match edit.path().file_name()?.to_str() {
            Some("package.json" | "composer.json") => &["/jest", "/mocha", "/ava"],
            Some("pyproject.toml") => &["/tool/pytest", "/tool/coverage", "/tool/tox"],
            _ => return is_config.then(|| "settings of a test runner or linter".into()),
        };
        let parse = |text| serde_json::from_str(text).or_else(|_| toml::from_str(text));
        let [old, new]: [Value; 2] = [edit.old, edit.new].map(|it| parse(it).unwrap_or_default());
        let scripts = changed_scripts(&old["scripts"], &new["scripts"]);
        if !scripts.is_empty() {
            return Some(format!("scripts changed: {}", text::listed(&scripts)));
        }
        let differs = |section: &&str| old.pointer(section) != new.pointer(section);
        sections.iter().any(differs).then(|| "settings of a test runner".into())
    }
}

fn new_secrets(edit: &Edit) -> Option<String> {
    let is_new = edit.to.is_some_and(is_env_file) && !edit.from.is_some_and(is_env_file);
    is_new.then(|| "new file that may hold secrets".into())
}

/// Flags a symbolic link that leads out of the tree. It may work in the worktree and dangle in
/// every other checkout.
fn outward_link(edit: &Edit) -> Option<String> {
    let folder = edit.to.filter(|_| edit.is_link)?.parent()?;
    let target = Path::new(edit.new.strip_suffix('\n').unwrap_or(edit.new));
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    let stays_inside = target.components().try_fold(folder.iter().count(), step).is_some();
    let place = if target.is_absolute() { "to an absolute path" } else { "out of the repository" };
    (!stays_inside).then(|| format!("link {place} ({})", target.display()))
}

/// The manifest's scripts that have changed. A new one counts only if it runs before or after an
/// old one.
fn changed_scripts<'a>(old: &'a Value, new: &'a Value) -> Vec<&'a String> {
    let names = |scripts: &'a Value| scripts.as_object().into_iter().flat_map(|it| it.keys());
    let is_hook = |name: &&String| {
        let main = name.strip_prefix("pre").or(name.strip_prefix("post"));
        old.get(name).is_none() && main.is_some_and(|main| old.get(main).is_some())
    };
    names(old).filter(|name| old[name] != new[name]).chain(names(new).filter(is_hook)).collect()
}

fn test_changes(edit: &Edit) -> Vec<String> {
    if ![edit.from, edit.to].iter().flatten().any(|path| TEST_FILES.is_match(path)) {
        return Vec::new();
    }
    if let (Some(from), Some(to)) = (edit.from, edit.to)
        && TEST_NAMES.is_match(from)
        && !TEST_NAMES.is_match(to)
    {
        return vec![format!("no longer named as a test (was {})", from.display())];
    }
    let count = |lines: &Lines, pattern: &Regex| {
        let code = lines.in_runs(|_| true).filter(|(_, line)| !is_comment(line));
        code.filter(|(_, line)| pattern.is_match(line)).count()
    };
    let surplus = |more: &Lines, fewer: &Lines, pattern: &Regex| match count(more, pattern) {
        0 => 0,
        found => found.saturating_sub(count(fewer, pattern)),
    };
    let changes = [
        (surplus(&edit.removed, &edit.added, &TEST), "test", "deleted"),
        (surplus(&edit.added, &edit.removed, &SKIP), "skip", "or `only` added"),
        (surplus(&edit.removed, &edit.added, &ASSERTION), "assertion", "removed"),
        (assertions::changed(edit.old, edit.new), "assertion", "changed"),
    ];
    let changes = changes.into_iter().filter(|(number, ..)| *number > 0);
    changes.map(|(number, noun, verb)| format!("{} {verb}", text::count(number, noun))).collect()
}
