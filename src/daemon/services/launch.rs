//! Works out how a session's agent is started.

use anyhow::{Context, Result};

use crate::agent::{self, Start, prompt};
use crate::daemon::core::Core;
use crate::process::tree::Marker;
use crate::process::vars;
use crate::protocol::host::{Launch, PaneSize};
use crate::session::{AgentText, Conversation};
use crate::worktree::harness_edits;

/// Gathers what a launch needs from the core; the closure does the part that touches files.
pub fn plan(
    core: &Core,
    id: u64,
    conversation: Conversation,
    message: Option<AgentText>,
    size: PaneSize,
) -> Result<impl FnOnce() -> Result<Launch> + use<>> {
    let entry = core.entry(id).context("the session is finished")?;
    let (spec, user_env) = (entry.session.spec.clone(), entry.user_env.clone());
    let (config, project) = (core.settings.config.clone(), core.project.clone());
    let (own, plan) = (core.worktree_of(id)?, entry.session.plan());
    let mut env = own.env.clone();
    Ok(move || {
        let profile = agent::profile(&config, &spec.agent)?;
        let task = prompt::first(&project, &spec, plan.as_ref(), &config, profile)?;
        crate::workspace::PythonLayer::make(&env)?;
        env.set(vars::AGENT, &spec.agent);
        let (conversation, message) = (&conversation, message.as_ref());
        let (dir, inbox) = (own.dir(), &project.session_dir(id).inbox());
        let attachments = &agent::attachments::list(&dir);
        let (dir, model) = (dir.root(), spec.model.as_deref());
        let locks = &crate::lock::dir(&project);
        let (task, worktree) = (&task, &spec.worktree);
        let start = Start {
            profile,
            conversation,
            task,
            message,
            model,
            attachments,
            dir,
            inbox,
            locks,
            worktree,
        };
        let (program, mut args) = start.prepare(&mut env, &[&spec.worktree, &project.main])?;
        agent::pushing::forbid(&spec.worktree, &mut env)?;
        let marker = Marker::unique();
        marker.mark(&mut env);
        agent::codex::fill_in_settings(&mut args, &env, &project.main, dir)?;
        harness_edits::join(&own, agent::has_tool_hooks(&config, &spec.agent))?;
        Ok(Launch {
            program,
            args,
            dir: spec.worktree,
            env,
            user_env,
            marker,
            size,
            socket: project.host_socket(id),
            history: project.session_dir(id).pane(),
            quiet: profile.quiet,
            phrases: profile.screen.all(),
        })
    })
}
