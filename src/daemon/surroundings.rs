//! The environment in which a session's agent, gates and set-up commands run.

use anyhow::Result;

use super::core::Core;
use crate::config::Config;
use crate::lock::shim;
use crate::process::{Env, vars};
use crate::text;
use crate::worktree::Worktree;

impl Core {
    /// Brings running sessions' shims in step with the config.
    pub fn renew_shims(&self) {
        let own = Env::of_user();
        for env in self.sessions.values().map(|entry| &entry.user_env).chain([&own]) {
            if let Err(error) = shim::install(&self.project, &self.settings.config, env) {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// The session's worktree, with the session's environment.
    pub fn worktree_of(&self, id: u64) -> Result<Worktree> {
        let env = self.sessions.get(&id).map_or_else(Env::of_user, |entry| entry.user_env.clone());
        self.worktree_for(id, env)
    }

    /// The session's worktree, with the session's variables laid over a user's `env`.
    pub fn worktree_for(&self, id: u64, env: Env) -> Result<Worktree> {
        let spec = &self.session(id)?.spec;
        let worktree = Worktree::of(&self.project, spec, env);
        surround(worktree, &self.settings.config, spec.name.as_str(), spec.port)
    }
}

/// Lays a session's variables over the user's environment that `worktree` has.
pub fn surround(
    mut worktree: Worktree,
    config: &Config,
    name: &str,
    port: u16,
) -> Result<Worktree> {
    let mut env = std::mem::take(&mut worktree.env);
    let project = &worktree.project;
    worktree.relocate_env(&mut env);
    worktree.take_detours(&mut env)?;
    let (port, path) = (port.to_string(), worktree.path.to_string_lossy());
    let values = [("name", name), ("port", &port), ("worktree", &path)];
    for (name, value) in &config.env {
        env.set(name, text::fill(value, &values));
    }
    shim::install(project, config, &env)?;
    env.set(vars::HOME, &project.home);
    env.set(vars::SESSION, name);
    env.set(vars::WORKTREE, &worktree.path);
    env.set(vars::MAIN, &project.main);
    env.set(vars::PORT, &port);
    env.set(vars::BIN, project.binary());
    env.set(vars::SHIMS, shim::dir(project));
    env.set("PWD", &worktree.path);
    env.prepend("PATH", &shim::dir(project))?;
    worktree.env = env;
    Ok(worktree)
}
