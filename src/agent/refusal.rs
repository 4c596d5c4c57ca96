//! The shell commands that an agent's hook refuses. It approves none: that is up to the user's rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use crate::lock::shim;
use crate::process::vars;
use crate::shell::{self, Call};

/// Gives the reason, for the model, why a script with these calls must not run.
type Rule = fn(script: &str, calls: &[Call]) -> Result<Option<String>>;

const RULES: &[Rule] = &[publishes, misses_a_lock];

pub fn reason(script: &str) -> Result<Option<String>> {
    let calls = shell::calls(script);
    RULES.iter().find_map(|rule| rule(script, &calls).transpose()).transpose()
}

fn publishes(_: &str, calls: &[Call]) -> Result<Option<String>> {
    let reason = "Nothing was run: agents cannot push, or open, approve or merge pull requests; \
                  the developer publishes. Leave your changes in the worktree and end your turn.";
    Ok(calls.iter().any(|call| is_committing(&call.words)).then(|| reason.into()))
}

fn is_committing(words: &[String]) -> bool {
    const VALUED: &str = "-C -c --git-dir --work-tree --namespace -P --prefix -R --repo";
    fn next(words: &[String]) -> (&str, &[String]) {
        let rest = shell::past_options(words, VALUED).split_first();
        rest.map_or(("", &[]), |(word, rest)| (word, rest))
    }
    let (program, rest) = next(words);
    let (command, arguments) = next(rest);
    match (shell::file_name(program), command, next(arguments).0) {
        ("git" | "hub", "push" | "send-pack" | "http-push" | "pull-request", _)
        | ("git", "subtree" | "lfs", "push")
        | ("gh", "pr", "create" | "new" | "merge" | "ready" | "reopen" | "update-branch")
        | ("glab", "mr", "create" | "new" | "merge" | "accept" | "approve" | "reopen")
        | ("gh" | "glab", "release", "create" | "new" | "upload") => true,
        ("gh", "pr", "review") => arguments.iter().any(|word| word == "-a" || word == "--approve"),
        ("gh" | "glab", "api", _) => writes_to_a_pull_request(&arguments.join(" ")),
        _ => false,
    }
}

fn writes_to_a_pull_request(arguments: &str) -> bool {
    let has = |pattern| regex::Regex::new(pattern).is_ok_and(|it| it.is_match(arguments));
    let writes = has(r"(^| )(-[XfF]|--(method|field|raw-field|input))")
        && !has(r"(-X|--method)[ =]?(?i:get)\b");
    writes
        && has(r"/(pulls|merge_requests)(/\d+/(merge|reviews|approve))?( |$)|/merges\b|/git/refs")
        || has(r"\b(create|merge)PullRequest\b|enablePullRequestAutoMerge")
}

fn misses_a_lock(script: &str, calls: &[Call]) -> Result<Option<String>> {
    let Some(dir) = std::env::var_os(vars::SHIMS).map(PathBuf::from) else { return Ok(None) };
    let rules = shim::Table::read(&dir)?.rules;
    let mut missing: BTreeMap<usize, BTreeSet<String>> = BTreeMap::new();
    for call in calls.iter().filter(|call| !shim::sees(&dir, call)) {
        for resource in rules.missing_locks(call) {
            missing.entry(call.at).or_default().insert(resource);
        }
    }
    if missing.is_empty() {
        return Ok(None);
    }
    let mut line = script.to_owned();
    for (at, resources) in missing.into_iter().rev() {
        let names: Result<Vec<_>, _> =
            resources.iter().map(|name| shlex::try_quote(name)).collect();
        line.insert_str(at, &format!("spinney lock {} -- ", names?.join(",")));
    }
    Ok(Some(format!(
        "Nothing was run: this command uses a resource that other sessions share. \
         Run this instead, which waits for its turn:\n{line}"
    )))
}
