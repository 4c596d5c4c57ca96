//! Breaks a scratch worktree's source code. Whatever runs the tests must stay whole, or a gate
//! would go red without ever loading the source.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{self, Config, Gate};
use crate::gate;
use crate::git::Git;
use crate::worktree::plumbing::paths_in;

/// A syntax error in every language, PHP included.
pub const SYNTAX_ERROR: &str = "<?php )( broken on purpose by spinney doctor\n";
/// How many files a gate gets that takes the changed ones.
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
    let root = root.canonicalize()?;
    let not_source = config::globs(&NOT_SOURCE.split_whitespace().collect::<Vec<_>>())?;
    let commands = config.gates.iter().map(|gate| &gate.run).chain([&config.worktree.setup]);
    let run: HashSet<_> = commands.flatten().flat_map(|it| gate::files_named_by(it)).collect();
    let listing = Git::new(&root).args(["ls-files", "-z"]).bytes()?;
    let written_in = |languages: &str| -> Vec<PathBuf> {
        let is_code = |path: &&Path| {
            let ending = path.extension().unwrap_or_default();
            languages.split_whitespace().any(|known| ending.eq_ignore_ascii_case(known))
        };
        // A link could lead to the main checkout.
        let is_here = |file: &PathBuf| file.canonicalize().is_ok_and(|real| real == *file);
        paths_in(&listing)
            .filter(is_code)
            .filter(|path| !is_test(path) && !not_source.is_match(path) && !run.contains(*path))
            .map(|path| root.join(path))
            .filter(|file| is_here(file) && file.is_file())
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
    let (root, wanted) = (root.canonicalize()?, config::globs(&gate.paths)?);
    let sources: HashSet<_> = sources.iter().collect();
    let listing = Git::new(&root).args(["ls-files", "-z"]).bytes()?;
    let mut files: Vec<_> = paths_in(&listing).filter(|path| wanted.is_match(path)).collect();
    files.sort_by_cached_key(|path| !sources.contains(&root.join(path)));
    Ok(files.into_iter().take(SAMPLE).map(Path::to_owned).collect())
}

pub fn overwrite(files: &[PathBuf], content: &str) -> Result<()> {
    for file in files {
        // A gate has run since the files were listed. What it left in their place may be a link.
        if !file.canonicalize().is_ok_and(|real| real == *file) {
            continue;
        }
        let permissions = file.metadata()?.permissions();
        fs::remove_file(file)?;
        fs::write(file, content)?;
        fs::set_permissions(file, permissions)?;
    }
    Ok(())
}
