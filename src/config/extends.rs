//! Resolves `extends`, which makes an agent's profile a variant of another.

use toml::{Table, Value};

use super::validate::Fault;
use crate::text;

const LONGEST_CHAIN: usize = 32;

/// Resolves `extends` in every profile. One that extends its own name builds on the built-in
/// profile of that name.
pub fn resolve(agents: &Table, built_in: &Table) -> Result<Table, Fault> {
    let resolved = |name: &String| Ok((name.clone(), profile(name, agents, built_in, 0)?.into()));
    agents.keys().map(resolved).collect()
}

fn profile(name: &str, agents: &Table, built_in: &Table, depth: usize) -> Result<Table, Fault> {
    let fault =
        |message| Fault { keys: ["agents", name, "extends"].map(Into::into).into(), message };
    let own = agents.get(name).and_then(Value::as_table).cloned().unwrap_or_default();
    let Some(parent) = own.get("extends").and_then(Value::as_str) else { return Ok(own) };
    let others = if parent == name { built_in } else { agents };
    if !others.contains_key(parent) {
        return Err(fault(text::unknown("agent", parent, others.keys().map(String::as_str))));
    }
    if depth > agents.len() {
        return Err(fault(format!("`{name}` extends itself through `{parent}`")));
    }
    if depth >= LONGEST_CHAIN {
        let why =
            format!("`{name}` extends itself, or is in a chain of over {LONGEST_CHAIN} profiles");
        return Err(fault(why));
    }
    let mut merged = profile(parent, others, built_in, depth + 1)?;
    // A wrapper that starts a conversation must also be what resumes it.
    if let Some(Value::Array(program)) = own.get("program") {
        for command in merged
            .iter_mut()
            .filter(|(key, _)| ["command", "resume", "review"].contains(&key.as_str()))
        {
            let Value::Array(words) = command.1 else { continue };
            let marker = (!words.contains(&"{args}".into())).then(|| "{args}".into());
            words.splice(..words.len().min(1), program.iter().cloned().chain(marker));
        }
    }
    for (key, value) in own {
        match (key == "args" || key == "review_args", merged.get_mut(&key), value) {
            (true, Some(Value::Array(args)), Value::Array(more)) => args.extend(more),
            (_, Some(Value::Table(table)), Value::Table(more)) => table.extend(more),
            (.., value) => drop(merged.insert(key, value)),
        }
    }
    Ok(merged)
}
