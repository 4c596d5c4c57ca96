//! Gives each session's worktree the environment in which its agent and set-up commands run.

use anyhow::Result;

use super::core::Core;

use crate::lock::shim;
use crate::process::Env;
use crate::workspace::with_environment;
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
        let overrides = worktree.planned_overrides()?;
        let (config, records) = (&self.settings.config, self.project.session_dir(id));
        with_environment(worktree, config, (spec.name.as_str(), spec.port), &overrides, &records)
    }
}
