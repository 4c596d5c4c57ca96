//! The environment in which agents, gates and set-up commands run.

use std::path::Path;

use anyhow::Result;

use super::PythonLayer;
use crate::config::{Config, ports};
use crate::lock::shim;
use crate::process::vars;
use crate::text;
use crate::worktree::deps::EnvOverrides;
use crate::worktree::deps::rename;
use crate::worktree::{Worktree, git_crypt};

/// Lays the variables of a session or a check over the user's environment that `worktree` has.
/// `records` is the folder for what belongs to it and lies outside its checkout.
pub fn with_environment(
    mut worktree: Worktree,
    config: &Config,
    (name, port): (&str, u16),
    overrides: &EnvOverrides,
    records: &Path,
) -> Result<Worktree> {
    let mut env = std::mem::take(&mut worktree.env);
    let (project, users) = (&worktree.project, env.clone());
    rename::relocate_env(&worktree, &mut env);
    PythonLayer::activate(&worktree, records, &mut env)?;
    let encryption = git_crypt::settings(&worktree.path);
    if !encryption.is_empty() {
        env.add_git_settings(encryption);
    }
    overrides.apply(&worktree.path, &mut env)?;
    let (ports, path) = (ports::values(port), worktree.path.to_string_lossy());
    let mut values = vec![("name", name), ("worktree", &path)];
    values.extend(ports.iter().map(|(name, port)| (name.as_str(), port.as_str())));
    for (name, value) in &config.env {
        env.set(name, text::fill(value, &values));
    }
    let changed = env.iter().filter_map(|(name, _)| name.to_str());
    let changed = changed.filter(|name| env.get(name) != users.get(name)).map(String::from);
    let of_locks = config.resources.values().flat_map(|resource| resource.env.keys());
    let added = text::distinct(changed.chain(config.env.keys().chain(of_locks).cloned()));
    added.iter().for_each(|name| env.mark_as_added(name));
    shim::install(project, config, &env)?;
    env.set(vars::HOME, &project.home);
    env.set(vars::SESSION, name);
    env.set(vars::WORKTREE, &worktree.path);
    env.set(vars::MAIN, &project.main);
    env.set(vars::PORT, port.to_string());
    env.set(vars::BIN, project.binary());
    env.set(vars::SHIMS, shim::dir(project));
    crate::guard::set_variables(&worktree, &mut env);
    env.set("PWD", &worktree.path);
    env.prepend("PATH", &shim::dir(project))?;
    worktree.env = env;
    Ok(worktree)
}

/// Whether `command` names a variable that differs from one session to the next.
pub fn is_particular(command: &str, config: &Config) -> bool {
    let varies =
        |(_, value): &(&String, &String)| value.contains("{name}") || ports::are_named_in(value);
    let configured = config.env.iter().filter(varies).map(|(name, _)| name.as_str());
    let mut names = configured.chain([vars::SESSION, vars::PORT]);
    names.any(|name| {
        [format!("${name}"), format!("${{{name}")].iter().any(|it| command.contains(it))
    })
}
