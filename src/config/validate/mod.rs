//! Rules that span several values, and so hold only for all files together.

mod gates;

use super::{Config, Serve, globs, ports};
use crate::shell::{self, Pattern};
use crate::{process, text};

const MOST_SLOTS: u32 = 256;

pub struct Fault {
    /// The path to the value at fault.
    pub keys: Vec<String>,
    pub message: String,
}

fn require(holds: bool, keys: &[&str], message: impl FnOnce() -> String) -> Result<(), Fault> {
    if holds {
        return Ok(());
    }
    Err(Fault { keys: keys.iter().map(|&key| key.to_owned()).collect(), message: message() })
}

/// Refuses a name that cannot be a file name or an item of a comma-separated list.
fn require_name(name: &str, keys: &[&str]) -> Result<(), Fault> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.: ".contains(c);
    let holds = name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain);
    require(holds && name.len() <= 64, keys, || {
        format!("`{name}` cannot be a name; use up to 64 letters, digits, `-` and `_`")
    })
}

pub fn validate(config: &Config) -> Result<(), Fault> {
    if let Some(agent) = &config.agent {
        require(config.agents.contains_key(agent), &["agent"], || {
            text::unknown("agent", agent, config.agents.keys().map(String::as_str))
        })?;
    }
    for (name, agent) in &config.agents {
        require(!agent.command.is_empty(), &["agents", name], || {
            format!("the agent `{name}` needs a `command`")
        })?;
        require(
            agent.program.is_none() || agent.extends.is_some(),
            &["agents", name, "program"],
            || "`program` goes with `extends`".into(),
        )?;
        require_variables(agent.env.keys(), &["agents", name, "env"])?;
        require_variables(agent.default_env.keys(), &["agents", name, "default_env"])?;
        for file in agent.files.keys() {
            require_name(file, &["agents", name, "files", file])?;
        }
        let can_resume = agent.resume.as_ref().is_none_or(|resume| !resume.is_empty());
        for (key, words) in [("command", Some(&agent.command)), ("resume", agent.resume.as_ref())] {
            require(
                !words.is_some_and(|words| splices_prompt_into_script(words)),
                &["agents", name, key],
                || {
                    r#"the shell would run the prompt as code; pass it after the script instead: ["sh", "-c", "agent \"$1\"", "sh", "{prompt}"]"#.into()
                },
            )?;
        }
        require(can_resume, &["agents", name, "resume"], || "`resume` is empty".into())?;
    }
    for (name, resource) in &config.resources {
        require_name(name, &["resources", name])?;
        require_variables(resource.env.keys(), &["resources", name, "env"])?;
        if let Some(error) = resource.commands.iter().find_map(|text| Pattern::parse(text).err()) {
            require(false, &["resources", name, "commands"], || error.to_string())?;
        }
        require(resource.slots.get() <= MOST_SLOTS, &["resources", name, "slots"], || {
            format!("a resource has at most {MOST_SLOTS} slots")
        })?;
    }
    require(!config.turn_timeout.is_zero(), &["turn_timeout"], || "the time-out is zero".into())?;
    require(!config.worktree.timeout.is_zero(), &["worktree", "timeout"], || {
        "the time-out is zero".into()
    })?;
    require_variables(config.env.keys(), &["env"])?;
    for (name, value) in &config.env {
        if let Some(wrong) = ports::misspelt_in(value) {
            require(false, &["env", name], || {
                format!(
                    "`{wrong}` is none of the session's ports; use `{{port}}`, or `{{port+1}}` to `{{port+{}}}`",
                    ports::COUNT - 1
                )
            })?;
        }
    }
    validate_servers(config.worktree.serve.as_ref())?;
    validate_issues(&config.issues)?;
    require_globs(&config.landing.protected, &["landing", "protected"])?;
    require_globs(&config.worktree.setup_inputs, &["worktree", "setup_inputs"])?;
    require_globs(config.worktree.cache.as_deref().unwrap_or_default(), &["worktree", "cache"])?;
    gates::validate(config)
}

fn validate_servers(serve: Option<&Serve>) -> Result<(), Fault> {
    let Some(Serve::Several(servers)) = serve else { return Ok(()) };
    require((1..=ports::COUNT.into()).contains(&servers.len()), &["worktree", "serve"], || {
        format!("`serve` takes 1 to {} servers, one for each port", ports::COUNT)
    })?;
    for (at, server) in servers.iter().enumerate() {
        let (name, place) = (&server.name, at.to_string());
        let keys = |key| ["worktree", "serve", place.as_str(), key];
        require_name(name, &keys("name"))?;
        // Their logs would be one file on a disk that ignores case.
        let is_new = !servers[..at].iter().any(|other| other.name.eq_ignore_ascii_case(name));
        require(is_new, &keys("name"), || format!("two servers are named `{name}`"))?;
        require(!server.run.trim().is_empty(), &keys("run"), || "`run` is empty".into())?;
    }
    Ok(())
}

fn validate_issues(issues: &super::Issues) -> Result<(), Fault> {
    if let Some(command) = &issues.command {
        require(!command.is_empty(), &["issues", "command"], || "`command` is empty".into())?;
        require(issues.source.is_none(), &["issues", "source"], || {
            "`command` is a source of its own; remove it or `source`".into()
        })?;
    }
    require(!issues.timeout.is_zero(), &["issues", "timeout"], || "the time-out is zero".into())?;
    require(!issues.claim_label.trim().is_empty(), &["issues", "claim_label"], || {
        "the label is empty".into()
    })?;
    let has_label = issues.auto.as_ref().is_none_or(|label| !label.trim().is_empty());
    require(has_label, &["issues", "auto"], || {
        "`auto` needs a label; remove it to turn it off".into()
    })
}

fn require_globs(patterns: &[impl AsRef<str>], keys: &[&str]) -> Result<(), Fault> {
    let is_odd = |pattern: &str| pattern.starts_with('!') || pattern.trim().is_empty();
    require(!patterns.iter().any(|pattern| is_odd(pattern.as_ref())), keys, || {
        "a pattern here cannot be empty or start with `!`".into()
    })?;
    for pattern in patterns.iter().map(AsRef::as_ref) {
        if let Some(advice) = globs::advice(pattern) {
            require(false, keys, || {
                format!("`{pattern}` matches no file as it is meant; {advice}")
            })?;
        }
    }
    let error = globs(patterns).err();
    require(error.is_none(), keys, || error.map(|error| error.to_string()).unwrap_or_default())
}

fn require_variables<'a>(
    names: impl IntoIterator<Item = &'a String>,
    table: &[&str],
) -> Result<(), Fault> {
    names.into_iter().try_for_each(|name| {
        require(
            !name.is_empty() && !name.contains(['=', '\0']),
            &[table, &[name.as_str()]].concat(),
            || format!("`{name}` cannot be the name of a variable"),
        )
    })
}

fn splices_prompt_into_script(command: &[String]) -> bool {
    let takes_script =
        |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let shell = command.iter().position(|word| process::is_shell(word));
    let Some(arguments) = shell.and_then(|at| command.get(at + 1..)) else { return false };
    let Some(option) = arguments.iter().position(takes_script) else { return false };
    let script = shell::past_options(&arguments[option..], "-o -O").first();
    script.is_some_and(|script| script.contains("{prompt}"))
}
