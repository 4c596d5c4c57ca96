//! Patterns for paths, as settings write them.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Compiles patterns much as gitignore does: one without a slash matches at any depth, a folder
/// stands for all that is in it, and `*` stops at a slash.
pub fn globs(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_end_matches('/');
        let pattern = match pattern.contains('/') {
            true => from_root(pattern).split('/').map(any_depth).collect::<Vec<_>>().join("/"),
            false => format!("**/{pattern}"),
        };
        // Web frameworks name files and folders like `[id]`.
        let has_brackets = pattern.contains('[') && !pattern.contains('\\');
        let as_named = has_brackets.then(|| pattern.replace('[', r"\["));
        let glob = |pattern: String| {
            GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build()
        };
        for below in ["", "/**"] {
            set.add(glob(format!("{pattern}{below}"))?);
            if let Some(Ok(named)) = as_named.as_ref().map(|it| glob(format!("{it}{below}"))) {
                set.add(named);
            }
        }
    }
    set.build()
}

/// Whether a change to a path calls for a gate that has these `paths`.
pub fn trigger(paths: &[String]) -> Result<impl Fn(&Path) -> bool, globset::Error> {
    let wanted = globs(paths)?;
    Ok(move |path: &Path| wanted.is_match(path) || paths.iter().any(|it| leads_through(it, path)))
}

/// Whether `pattern` names something below `path`. Git reports a changed submodule or link as one
/// path, whatever is behind it.
fn leads_through(pattern: &str, path: &Path) -> bool {
    pattern.trim_end_matches('/').contains('/') && Path::new(from_root(pattern)).starts_with(path)
}

fn from_root(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_start_matches('/')
}

/// Turns `**.ts` into `**/*.ts`, which is how CI services read it.
fn any_depth(part: &str) -> String {
    match part.strip_prefix("**") {
        Some(rest) if !rest.is_empty() && !rest.starts_with([',', '}']) => format!("**/*{rest}"),
        _ => part.into(),
    }
}

/// What to write instead, if `pattern` is valid but cannot match the files that it is meant for.
pub(super) fn advice(pattern: &str) -> Option<&'static str> {
    if from_root(pattern).trim_end_matches('/').split('/').any(|it| matches!(it, "" | "." | "..")) {
        return Some("`*` stands for all");
    }
    let mut pieces = pattern.split('\\');
    let mut bare = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.strip_prefix(|it: char| "[]{}(),|^$?!# ".contains(it)) {
            Some(rest) => bare.extend(["_", rest]),
            None => return Some("write a glob with `/`, such as `src/**/*.py`"),
        }
    }
    let has = |signs: &[&str]| signs.iter().any(|sign| bare.contains(sign));
    let has_loose_comma = (bare.match_indices(',').map(|(at, _)| &bare[..at]))
        .any(|before| before.rfind('{').is_none() || !bare[before.len()..].contains('}'));
    let first_choices = bare.strip_prefix('{').and_then(|it| it.split('}').next());
    let last_choices = bare.strip_suffix('}').and_then(|it| it.rsplit('{').next());
    let is_rooted = |choice: &str| from_root(choice) != choice;
    if bare.starts_with('^') || bare.ends_with('$') || has(&["|", "?(", "@(", "+(", "!("]) {
        Some("write a glob, such as `*.{js,ts}`")
    } else if has_loose_comma
        || first_choices.is_some_and(|all| all.split(',').any(is_rooted))
        || last_choices.is_some_and(|all| all.split(',').any(|choice| choice.ends_with('/')))
    {
        Some("give each pattern an entry of its own")
    } else {
        (bare.trim() != bare || has(&[", ", " ,", "{ ", " }"])).then_some("leave out the space")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_patterns_match_what_they_are_meant_for() {
        for (pattern, inside, outside) in [
            ("src/**.ts", "src/deep/a.ts", "lib/a.ts"),
            ("./src/**_test.go", "src/a_test.go", "src/a.go"),
            ("{src/**,lib/**}", "src/deep/a", "web/src/a"),
            ("app/[locale]/**", "app/[locale]/page.tsx", "app/api/page.tsx"),
            (r"app/\[id\]", "app/[id]/page.tsx", "app/i/page.tsx"),
            ("app/(shop)/$.tsx", "app/(shop)/$.tsx", "app/shop/a.tsx"),
            ("*.[jt]s", "src/a.ts", "src/a.rs"),
            ("{src/,}*.{js,ts}", "a.ts", "lib/a.ts"),
            (r"Notes\, old/my files", "Notes, old/my files/a", "Notes"),
        ] {
            let set = globs(&[pattern]).unwrap();
            assert!(set.is_match(inside) && !set.is_match(outside), "{pattern}");
            assert_eq!(advice(pattern), None, "{pattern}");
        }
    }
}
