//! Make's targets, for the gates that no ecosystem gave.

use anyhow::Result;

use super::checkout::Checkout;
use super::draft::{ConfigDraft, Part};
use super::scripts::{Scripts, has_any, linter};

pub const FILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];

/// Bounds the recipes, with each written out for all its targets and with its variables.
const LARGEST_EXPANSION: usize = 64 << 20;

pub fn read(checkout: &Checkout, found: &ConfigDraft) -> Result<Part> {
    let mut part = Part { tool: "make", ..Part::default() };
    let Some(file) = checkout.first_of(FILES) else {
        return Ok(part);
    };
    let Some(targets) = targets(&checkout.text(file)?) else {
        let limit = LARGEST_EXPANSION >> 20;
        part.notes.push(format!("{file} gives no gate: it expands to over {limit} MiB."));
        return Ok(part);
    };
    let lacks = |name| !found.parts.iter().any(|part| part.has(name));
    if lacks("lint") && targets.pick(&["lint"], &mut part).is_some() {
        part.check("lint", "make lint");
        let commands = targets.commands("lint");
        let programs = commands.iter().filter(|words| words.get(..1).and_then(linter).is_some());
        part.needs.extend(programs.filter_map(|words| words.first().cloned()));
    }
    if lacks("test")
        && let Some(target) = targets.pick(&["test", "tests", "check"], &mut part)
    {
        part.test(format!("make {target}"), format!("make {target}"));
        let compiles = targets.commands(target).iter().any(|words| has_any(words, "-o"));
        if compiles && !checkout.paths().any(|path| path.ends_with(".gitignore")) {
            part.notes.push(format!(
                "Add what `make {target}` builds to .gitignore and commit, or the gate fails. \
                 `spinney doctor --gates` names the files."
            ));
        }
    }
    Ok(part)
}

/// Each target's recipe, after a line that makes its prerequisites. `None` past the limit.
pub fn targets(makefile: &str) -> Option<Scripts> {
    let mut room = LARGEST_EXPANSION;
    let (mut targets, mut current) = (Scripts::default(), Vec::new());
    let mut variables = vec![("MAKE".to_owned(), "make".to_owned())];
    for line in makefile.replace("\\\n", " ").lines() {
        let statement = line.split('#').next().unwrap_or_default();
        let (head, recipe) = statement.split_once(';').unwrap_or((statement, ""));
        let lines = if let Some(command) = line.strip_prefix('\t') {
            vec![command.to_owned()]
        } else if let Some((name, value)) = head.split_once('=') {
            let name = name.trim_end_matches([' ', '\t', ':', '?', '+']);
            variables.push((name.to_owned(), value.trim().to_owned()));
            continue;
        } else if let Some((names, needs)) = head.split_once(':') {
            current = names.split_whitespace().map(String::from).collect();
            let needs = needs.trim_start_matches(':').trim();
            vec![
                if needs.is_empty() { String::new() } else { format!("make {needs}") },
                recipe.into(),
            ]
        } else {
            continue;
        };
        for name in &current {
            let size = |line: &String| size_of::<String>() + line.len();
            room = room.checked_sub(name.len() + lines.iter().map(size).sum::<usize>())?;
            targets.0.entry(name.clone()).or_default().extend(lines.iter().cloned());
        }
    }
    let variables: std::collections::HashMap<_, _> = variables.into_iter().collect();
    let reference = crate::text::regex(r"\$[({](\w+)[)}]");
    for line in targets.0.values_mut().flatten() {
        let values = reference.captures_iter(line).filter_map(|it| variables.get(&it[1]));
        room = room.checked_sub(values.map(String::len).sum())?;
        // An unknown variable stays a word, since it may well be the program.
        let value = |it: &regex::Captures| variables.get(&it[1]).cloned().unwrap_or(it[1].into());
        let expanded = reference.replace_all(line.trim_start_matches(['@', '-', '+', ' ']), value);
        *line = expanded.into_owned();
    }
    Some(targets)
}
