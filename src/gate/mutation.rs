//! Breaks a tree's source code. Whatever runs the tests must stay whole, or a gate
//! would go red without ever loading the source.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{self, Config, Gate};
use crate::git::{Git, TreeId};
use crate::repo::oid;
use crate::repo::tree::{Entry, with_updates};
use crate::shell;
use crate::worktree::Worktree;
use crate::worktree::tracked::Tracked;

/// A syntax error in every language, PHP included.
const SYNTAX_ERROR: &str = "<?php )( broken on purpose by spinney\n";
/// The most files that are passed to a gate in place of a session's changed files.
const SAMPLE: usize = 50;
const LANGUAGES: &str = "c cc cjs clj cpp cs cts cxx dart erl ex fs go h hpp hs java jl js jsx kt \
    lua m mjs ml mts php pl pm py r rb rs scala swift ts tsx zig";
const TEST_WORDS: &str = "test tests testing testdata conftest spec specs e2e cy cypress fixtures \
    mocks bench benches benchmarks";
/// Config, manifests, tooling and other people's code.
const NOT_SOURCE: &str = ".* *.config.* *.conf.* *.setup.* *.workspace.* setup.py manage.py \
    noxfile.py build.rs build.zig mix.exs Package.swift magefile.go [Gg]ulpfile.* Gruntfile.* \
    /bin /script /scripts /tools /xtask /ci /config /docker /doc /docs /example /examples \
    vendor node_modules third_party";

/// The tracked files under `root` that are the project's own code.
pub fn sources(root: &Path, config: &Config) -> Result<Vec<PathBuf>> {
    let not_source = config::globs(&NOT_SOURCE.split_whitespace().collect::<Vec<_>>())?;
    let commands = config.gates.iter().map(|gate| &gate.run).chain([&config.worktree.setup]);
    let run: HashSet<_> = commands.flatten().flat_map(|it| shell::files_named_by(it)).collect();
    let tracked = Tracked::by(Git::new(root))?;
    let written_in = |languages: &str| -> Vec<PathBuf> {
        let is_code = |path: &&Path| {
            let ending = path.extension().unwrap_or_default();
            languages.split_whitespace().any(|known| ending.eq_ignore_ascii_case(known))
        };

        tracked
            .iter()
            .filter(is_code)
            .filter(|path| !is_test(path) && !not_source.is_match(path) && !run.contains(*path))
            .filter(|path| root.join(path).symlink_metadata().is_ok_and(|it| it.is_file()))
            .map(Path::to_owned)
            .collect()
    };
    // Beside another language, shell scripts are tooling.
    let code = written_in(LANGUAGES);
    Ok(if code.is_empty() { written_in("sh bash") } else { code })
}

fn is_test(path: &Path) -> bool {
    path.to_string_lossy().split(|c: char| !c.is_alphanumeric()).any(|word| {
        TEST_WORDS.split_whitespace().any(|known| word.eq_ignore_ascii_case(known))
            || word.ends_with("Test")
            || word.ends_with("Tests")
    })
}

/// Stands in for a session's changes: some files that the gate's `paths` match, source first.
pub fn sample(root: &Path, gate: &Gate, sources: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let is_wanted = gate.trigger()?;
    let sources: HashSet<_> = sources.iter().map(PathBuf::as_path).collect();
    let tracked = Tracked::by(Git::new(root))?;
    let mut files: Vec<_> = tracked.iter().filter(|path| is_wanted(path)).collect();
    files.sort_by_cached_key(|path| !sources.contains(path));
    Ok(files.into_iter().take(SAMPLE).map(Path::to_owned).collect())
}

/// What is done to every source file.
#[derive(Clone, Copy, PartialEq)]
pub enum Mutation {
    SyntaxError,
    /// Most linters let an empty file through to the tests.
    Emptied,
}

impl std::fmt::Display for Mutation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Emptied { "emptied" } else { "broken" })
    }
}

/// `tree`, which `checkout` holds, with each of `sources` mutated as `kind` says.
pub fn mutated(
    checkout: &Worktree,
    tree: &TreeId,
    sources: &[PathBuf],
    kind: Mutation,
) -> Result<TreeId> {
    let repo = checkout.repo().objects()?;
    let content =
        repo.blob(if kind == Mutation::Emptied { "" } else { SYNTAX_ERROR }.as_bytes())?;
    let whole = repo.find_tree(oid(tree.as_str())?)?;
    let update = |path: &PathBuf| {
        Some((path.clone(), Some(Entry { id: content, ..Entry::at(&whole, path)? })))
    };
    with_updates(checkout.repo(), Some(tree), &sources.iter().filter_map(update).collect())
}
