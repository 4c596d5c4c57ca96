//! What the user can tell a session, and when that is refused.

use super::Session;
use super::changes::Snapshot;
use super::event::{Command, Rules};
use super::landing::Approval;
use super::phase::{End, Next, Phase, PullStage};
use super::view::{Reason, State};
use crate::git::TreeId;
use crate::text::listed;

const LONGEST_MESSAGE: usize = 1 << 20;
const MOST_UNSENT: usize = 100;
pub const GO_ON: &str = "Carry on with the task from where you stopped.";

type Refusal = String;

impl Session {
    pub(super) fn obey(&mut self, command: Command, rules: &Rules) -> Result<(), Refusal> {
        let moves_work_on = !matches!(command, Command::Review(_) | Command::Stop);
        self.carry_out(command, rules)?;
        if moves_work_on {
            self.checks.reset_reruns();
            self.live.churn = Default::default();
        }
        Ok(())
    }

    fn carry_out(&mut self, command: Command, rules: &Rules) -> Result<(), Refusal> {
        self.require_kept()?;
        let is_over = self.is_over();
        let gives_up = matches!(command, Command::Stop | Command::Discard);
        let may_interrupt = matches!(command, Command::Stop) || self.waits_to_push();
        match command {
            Command::Restore => self.restore(rules),
            Command::Undo { force } => self.undo(force, rules),
            _ if is_over && self.state() == State::Discarded => Err(self.refusal(&format!(
                "was discarded; `spinney restore {}` brings it back",
                self.spec.name
            ))),
            Command::Send(text) if is_over => self.reopen(text, rules),
            _ if is_over => Err(self.refusal("has already landed")),
            Command::Review(change) => self.desk.change(change),
            _ if self.phase.is_committing() && !may_interrupt => {
                Err(self.refusal("is landing right now"))
            }
            Command::Resume if self.live.outage.is_some() => {
                self.live.outage.iter_mut().for_each(|outage| outage.retry_at = None);
                Ok(())
            }
            _ if self.phase.is_catching_up() && !gives_up => {
                Err(self.refusal("is catching up with its pull request; try again in a moment"))
            }
            _ if self.is_syncing() && !gives_up => {
                Err(self
                    .refusal(&format!("is merging {} in; try again in a moment", self.base_name())))
            }
            _ if self.is_rewriting() && !gives_up => {
                Err(self.refusal("is having its files changed; try again in a moment"))
            }
            Command::Rewrite(rewrite) => self.rewrite(rewrite, rules),
            Command::Publish { tree, force } => self.publish(tree, force, rules),
            Command::Sync => self.sync(true, rules),
            Command::Send(text) => self.send(text, rules),
            Command::Reject(remark) => self.reject(&remark, rules),
            Command::Check { again } => self.check(again),
            Command::Approve { tree, force, .. } if self.is_planning() => {
                self.approve_plan(tree, force, rules)
            }
            Command::Approve { tree, force, message, keeps, part } => {
                self.approve(tree, force, message, (keeps, part), rules).map(|()| self.desk.seal())
            }
            Command::Stop => {
                self.stop();
                Ok(())
            }
            Command::Resume => self.resume(rules),
            Command::Discard => {
                self.phase = Phase::Closing(End::Discarded);
                self.checks.end_request();
                Ok(())
            }
        }
    }

    pub(super) fn refusal(&self, what: &str) -> Refusal {
        format!("{} {what}", self.spec.name)
    }

    pub(super) fn send(&mut self, text: String, rules: &Rules) -> Result<(), Refusal> {
        if text.trim().is_empty() {
            return Err("the message is empty".into());
        }
        if text.len() > LONGEST_MESSAGE {
            return Err("the message is over the limit of 1 MiB; name a file in it instead".into());
        }
        if self.outbox.len() >= MOST_UNSENT {
            return Err(self.refusal(&format!("already has {MOST_UNSENT} messages waiting")));
        }
        if !self.has_process() {
            require_no_hold(rules)?;
        }
        let was_approved = matches!(self.phase, Phase::Landing(_));
        self.hand_to_user();
        self.checks.forget_accidents();
        self.expect_new_plan();
        self.post(text);
        self.setback = was_approved.then(|| "it was sent back to the agent".into());
        Ok(())
    }

    fn reject(&mut self, remark: &str, rules: &Rules) -> Result<(), Refusal> {
        let mut message = super::comment::rejection(&self.desk.comments, remark);
        if message.is_empty() {
            return Err(self.refusal("has no comments to send, and the message is empty"));
        }
        if self.is_planning() {
            message += &format!("\n\n{}", super::plan::SENT_BACK);
        }
        self.send(message, rules)?;
        self.desk.comments.clear();
        Ok(())
    }

    fn check(&mut self, again: bool) -> Result<(), Refusal> {
        if !self.has_worktree() {
            return Err(self.lack_of_files());
        }
        if let Phase::Landing(_) = self.phase {
            return Err(self.refusal("is landing, which runs the gates"));
        }
        if self.is_planning() {
            return Err(self.refusal("is planning; no gate runs until the plan is approved"));
        }
        self.checks.forget_accidents();
        if again {
            self.checks.forget_results();
        }
        self.checks.request();
        self.stop_settling();
        self.live.sight.demand();
        match self.phase {
            Phase::NeedsYou { next: Next::TurnOrCheck, .. } => self.check_for_user(),
            // No gate answers what happened on GitHub, which this very check may have found out.
            Phase::NeedsYou { reason: Reason::Blocked, .. } if self.spec.remote.is_some() => {}
            Phase::NeedsYou { next: Next::Check, .. }
            | Phase::NeedsYou { reason: Reason::Conflict, .. } => self.check_for_user(),
            _ => {}
        }
        Ok(())
    }

    /// The files, unless the agent is still changing them.
    pub(super) fn snapshot_between_turns(&self) -> Result<&Snapshot, Refusal> {
        if self.phase.is_in_turn() {
            let name = &self.spec.name;
            return Err(self
                .refusal(&format!("is in a turn; wait for it to end, or `spinney stop {name}`")));
        }
        self.snapshot.as_ref().filter(|_| self.has_worktree()).ok_or_else(|| self.lack_of_files())
    }

    pub(super) fn require_as_seen(
        &self,
        tree: Option<TreeId>,
        snapshot: &Snapshot,
    ) -> Result<(), Refusal> {
        if tree.as_ref().is_some_and(|seen| seen.as_str().len() < 7) {
            return Err("`--tree` needs at least 7 characters of the tree's id".into());
        }
        let is_other = |seen: &TreeId| !snapshot.tree.as_str().starts_with(seen.as_str());
        if let Some(seen) = tree.filter(is_other) {
            let now = snapshot.tree.short();
            return Err(self.refusal(&format!(
                "has changed: its tree is {now}, not {}. Look again",
                seen.short()
            )));
        }
        Ok(())
    }

    fn approve(
        &mut self,
        tree: Option<TreeId>,
        force: bool,
        message: String,
        (keeps, part): (bool, Option<TreeId>),
        rules: &Rules,
    ) -> Result<(), Refusal> {
        require_no_hold(rules)?;
        if keeps && self.spec.remote.is_some() {
            return Err(self.refusal("lands through a pull request, which takes all of its changes and goes on until it is merged"));
        }
        let name = &self.spec.name;
        if let Phase::Landing(_) | Phase::Pull(_) = self.phase {
            return Err(self.refusal("is already approved"));
        }
        let snapshot = self.snapshot_between_turns()?;
        if !snapshot.has_changes() {
            return Err(self.refusal("has no changes to land"));
        }
        self.require_as_seen(tree, snapshot)?;
        let unpassed = self.unpassed(rules).into_iter();
        let names: Vec<_> = unpassed.chain(self.failing_required_checks()).collect();
        if !force && !names.is_empty() {
            return Err(self.refusal(&format!(
                "has not passed {} on these changes. `spinney check {name}` runs the gates; --force overrides them",
                listed(&names)
            )));
        }
        if message.trim().is_empty() {
            return Err("the commit message is empty".into());
        }
        if let Some(why) = self.obstacle_from_parent(rules) {
            return Err(self.refusal(&why));
        }
        let approval = Approval::new(snapshot, message, force, rules.now).keeping(keeps, part);
        let tree = self.tree().cloned();
        self.pull_request.iter_mut().for_each(|it| it.on_approval(tree.as_ref()));
        self.begin_landing(approval);
        Ok(())
    }

    pub(super) fn begin_landing(&mut self, approval: Approval) {
        self.phase = Phase::Landing(approval);
        self.setback = None;
        self.checks.end_request();
        self.live.stop_requested = false;
        self.live.has_pushed = false;
        self.live.place_in_queue = None;
    }

    fn stop(&mut self) {
        self.live.stop_requested = true;
        self.checks.end_request();
        let next = match &self.phase {
            // The job's outcome says whether it was too late.
            phase if phase.is_committing() && !self.waits_to_push() => return,
            phase if phase.is_in_turn() => Next::Turn,
            Phase::Queued => Next::Queue,
            Phase::Preparing => Next::Prepare,
            Phase::Restoring => Next::Restore,
            Phase::Checking | Phase::Pull(PullStage::Open) => Next::Check,
            Phase::Landing(_) => return self.stop_landing(),
            _ => return,
        };
        self.phase = Phase::Paused(next);
    }

    pub(super) fn stop_landing(&mut self) {
        self.setback = Some("it was stopped".into());
        self.phase = Phase::Paused(Next::Check);
    }

    fn resume(&mut self, rules: &Rules) -> Result<(), Refusal> {
        let (Phase::Paused(next) | Phase::NeedsYou { next, .. }) = self.phase else {
            return Err(
                self.refusal(&format!("is {}, so there is nothing to resume", self.state()))
            );
        };
        require_no_hold(rules)?;
        match next {
            Next::Answer => return Err(self.refusal("has a dialog open; answer it in its pane")),
            Next::Queue => self.phase = Phase::Queued,
            Next::Prepare => self.phase = Phase::Preparing,
            Next::Restore => self.phase = Phase::Restoring,
            Next::Check => {
                self.checks.take_on_base_failures();
                self.begin_check();
            }
            Next::Turn | Next::TurnOrCheck => {
                let conflict = self
                    .conflict
                    .as_ref()
                    .filter(|_| self.phase.reason() == Some(Reason::Conflict));
                match conflict {
                    Some(conflict) => {
                        self.post(super::conflict::message(&conflict.with, &conflict.files))
                    }
                    None if self.outbox.is_empty()
                        && (self.conversation.opened || self.has_process()) =>
                    {
                        self.post(GO_ON.into());
                    }
                    None => self.begin_turn(),
                }
            }
        }
        self.hand_to_user();
        self.checks.forget_accidents();
        self.live.stop_requested = false;
        Ok(())
    }

    fn restore(&mut self, rules: &Rules) -> Result<(), Refusal> {
        match self.phase {
            Phase::Closed(End::Discarded) => require_no_hold(rules)?,
            _ if self.awaits_restore() => require_no_hold(rules)?,
            Phase::Closing(End::Discarded) => return Err(self.refusal("is still being discarded")),
            Phase::Closing(_) => return Err(self.refusal("is still landing")),
            _ => return Err(self.refusal("was not discarded")),
        }
        // One that was discarded before it had a worktree starts from the beginning.
        self.has_saved_work |= std::mem::take(&mut self.prepared);
        self.phase =
            if self.has_saved_work { Phase::Restoring } else { Phase::Paused(Next::Queue) };
        self.setback = None;
        Ok(())
    }
}

pub(super) fn require_no_hold(rules: &Rules) -> Result<(), Refusal> {
    rules.hold.map_or(Ok(()), |why| Err(why.to_owned()))
}
