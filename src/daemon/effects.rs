//! Carries out what the state machine asks for, and tells it how that went.

use super::core::Core;
use super::jobs::JobRunner;

use super::serving::Port;
use super::upkeep::Chore;
use crate::agent::{literal, memory, prompt, usage};
use crate::files;
use crate::process::{Cancel, Scope};
use crate::protocol::host::ToHost;
use crate::session::event::{AgentEvent, Effect, Event, Job, Progress};
use crate::session::outcome::{Committed, Concluded, JobError, Outcome};

/// An agent may read a long message from its file some turns later.
const MESSAGES_KEPT: u64 = 100;

impl Core {
    pub fn apply(&mut self, id: u64, effect: Effect) {
        match effect {
            Effect::Launch { conversation, message } => self.launch(id, conversation, message),
            Effect::Deliver { id: number, text, seen } => {
                let Some(entry) = self.sessions.get(&id) else { return };
                let text = literal::escaped(&text, &entry.session.spec.worktree);
                let dir = self.project.session_dir(id).join("messages");
                let _ = files::remove_numbered_before(&dir, number.saturating_sub(MESSAGES_KEPT));
                let file = dir.join(format!("{number}.md"));
                if let Err(error) = files::write_atomic(&file, &text) {
                    tracing::warn!("{error:#}");
                }
                let profile =
                    self.sessions.get(&id).and_then(|entry| self.rules(&entry.session).agent);
                let before = profile.map(|profile| profile.stash_key.clone()).unwrap_or_default();
                let enter_delay = profile.and_then(|profile| profile.enter_delay);
                let pointer = prompt::pointer(&file);
                self.send_to_host(
                    id,
                    ToHost::Deliver { id: number, text, pointer, before, enter_delay, seen },
                );
            }
            Effect::Dialog(is_open) => self.send_to_host(id, ToHost::Dialog(is_open)),
            Effect::ReadUsage { conversation, transcript } => {
                let read = move || {
                    // Agents write their transcript a moment after they act.
                    std::thread::sleep(std::time::Duration::from_millis(300));
                    usage::read(&transcript)
                };
                self.in_background(read, move |core, usage| {
                    if let Some(usage) = usage.ok().filter(|usage| usage.output_tokens > 0) {
                        core.tell(id, Event::Agent(AgentEvent::Used { conversation, usage }));
                    }
                });
            }
            Effect::StopAgent => self.stop_agent(id),
            Effect::Snapshot { quick_from } => self.take_snapshot(id, quick_from),
            Effect::Scan { snapshot, names } => {
                let (worktree, config) = (self.worktree_of(id), self.settings.config.clone());
                let inspect = move || crate::gate::inspect(&worktree?, &snapshot, &config, &names);
                self.in_background(inspect, move |core, inspection| {
                    core.tell(id, Event::Scanned(inspection.map_err(|error| format!("{error:#}"))));
                });
            }
            Effect::Checkpoint { snapshot, label } => {
                let worktree = self.worktree_of(id);
                let save = move || crate::checkpoint::TURNS.add(&worktree?, &snapshot, &label);
                self.in_background(save, move |core, saved| {
                    let Err(error) = saved else { return core.tell(id, Event::Checkpointed) };
                    let (why, lacks_room) = (format!("{error:#}"), core.suspect_disk().is_some());
                    tracing::warn!("no checkpoint was taken: {why}");
                    core.tell(id, Event::CheckpointFailed { why, lacks_room });
                });
            }
            Effect::Run(job) => self.start_job(id, job),
            Effect::CancelJob => {
                self.sessions.get(&id).into_iter().for_each(|entry| entry.cancel.cancel())
            }
        }
    }

    /// Has the session look at the clock again when it asks to, and at no other time.
    pub fn set_alarm(&mut self, id: u64) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        let due = entry.session.next_alarm();
        if entry.alarm.as_ref().map(|(due, _)| *due) == due {
            return;
        }
        let (handle, now) = (self.handle.clone(), self.started.elapsed());
        let ring = |due: std::time::Duration| async move {
            tokio::time::sleep(due.saturating_sub(now)).await;
            handle.post(move |core| core.tell(id, Event::Reconsider));
        };
        let alarm = due.map(|due| (due, tokio::spawn(ring(due)).abort_handle()));
        if let Some((_, old)) = std::mem::replace(&mut entry.alarm, alarm) {
            old.abort();
        }
    }

    fn start_job(&mut self, id: u64, job: Job) {
        let server = (job == Job::Remove).then(|| self.stop_server(id)).flatten();
        let worktree = self.worktree_of(id);
        let members = match &job {
            Job::Assemble(members) => members.iter().collect(),
            Job::Commit(batch) => batch.members().collect(),
            _ => Vec::new(),
        };
        let others: Vec<_> = members.iter().filter_map(|it| self.worktree_of(it.id).ok()).collect();
        let parent = self.parent_work(id);
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        entry.cancel = Cancel::default();
        let (spec, cancel) = (entry.session.spec.clone(), entry.cancel.clone());
        let (handle, user_env, check) =
            (self.handle.clone(), entry.user_env.clone(), entry.checking.held.clone());
        let has_landed = job == Job::Remove && entry.session.has_just_landed();
        let lessons = if has_landed { entry.session.approved_lessons() } else { Vec::new() };
        let workspace = self.workspace(user_env);
        let started = job.clone();
        let settles_harness = matches!(job, Job::Remove | Job::Restore { .. } | Job::GoOn { .. });

        let work = move || {
            let _scope = Scope::cancelled_by(&cancel);
            // `on_remove` may need what the server holds, such as its database.
            let _held = server.as_ref().map(Port::hold);
            let report =
                |progress| handle.post(move |core| core.tell(id, Event::Progress(progress)));
            for (role, text) in &lessons {
                if let Err(error) = memory::keep(&workspace.project, &spec.name, *role, text) {
                    report(Progress::Note(format!("The lessons were not kept: {error:#}")));
                }
            }
            JobRunner {
                worktree: &worktree?,
                others: &others,
                parent: parent.as_ref(),
                spec: &spec,
                workspace: &workspace,
                check: &check,
                has_landed,
                cancel: &cancel,
                report: &report,
            }
            .run(job)
            // A git command that was cut short is no fault of the session's.
            .map_err(|error| if cancel.is_cancelled() { JobError::Cancelled.into() } else { error })
        };
        self.in_background(work, move |core, outcome| {
            let failed = |error: anyhow::Error| JobError::Failed(format!("{error:#}"));
            let mut outcome = outcome
                .unwrap_or_else(|error| started.ended_by(error.downcast().unwrap_or_else(failed)));
            match &mut outcome {
                Outcome::Gate { result, .. } => core.excuse_gate(id, result),
                Outcome::Commit(Ok(Committed::Landed { others, .. })) => {
                    core.tend(Chore::Stock);
                    // They are stored first, since only this job's outcome can tell them.
                    for (other, commit) in others {
                        core.tell(*other, Event::Carried(commit.clone()));
                    }
                }
                Outcome::Prepare(_)
                | Outcome::Restore(_)
                | Outcome::Conclude(Ok(Concluded::Landed(_))) => core.tend(Chore::Stock),
                _ => {}
            }
            if settles_harness {
                core.look_at_harness();
            }
            core.tell(id, Event::JobEnded(outcome));
        });
    }
}
