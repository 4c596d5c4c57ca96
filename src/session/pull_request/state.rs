//! A session's pull request as a state machine: what was pushed, what GitHub says of it, and which
//! of that has been dealt with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::news::News;
use crate::git::{CommitId, TreeId};
use crate::session::pull::{Check, PullRef, PullState, PullStatus, Push, Pushed};
use crate::session::view::{GateStatus, PullView, PullWord, Reason};
use crate::text::count;

/// The rest wait for the next round.
const MOST_COMMENTS_SENT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pull: PullRef,
    head: Pushed,
    /// `head` was approved, and not only published as a draft.
    is_approved: bool,
    /// As it was opened; `status` knows better.
    is_draft: bool,
    forced: bool,
    /// As it was last posted, so that edits on GitHub stay until there is a new draft.
    text: String,
    status: Option<PullStatus>,
    /// Why `status` is old.
    poll_error: Option<String>,
    /// The heads, failures and comments that have been dealt with.
    handled: BTreeSet<String>,
    fix_rounds: u32,
    /// The files, as they were when the pull request was handed to the user.
    handed_over: Option<TreeId>,
    /// The user has answered that, so the agent gets one round whatever the limit.
    is_handed_back: bool,
}

/// What has become of a pull request that is no longer open.
pub enum Ending {
    Merged {
        head: CommitId,
        commit: CommitId,
    },
    Closed,
    /// The user has been told.
    Known,
}

/// What an open pull request has that the worktree lacks.
pub enum Behind {
    /// Others have pushed to its branch.
    Branch,
    /// It conflicts with its base.
    Base,
}

/// Who has to answer failed checks and new comments.
pub enum Handover {
    Agent { message: String },
    User { reason: Reason, detail: String },
}

impl PullRequest {
    pub fn new(pull: PullRef, head: Pushed) -> Self {
        Self {
            pull,
            head,
            is_approved: false,
            is_draft: false,
            forced: false,
            text: String::new(),
            status: None,
            poll_error: None,
            handled: BTreeSet::new(),
            fix_rounds: 0,
            handed_over: None,
            is_handed_back: false,
        }
    }

    /// The pull request `pull` after `push` has made `head` its tip.
    pub fn after_push(
        earlier: Option<Self>,
        push: Push,
        (pull, head): (PullRef, Pushed),
        forced: bool,
    ) -> Self {
        let earlier = earlier.filter(|it| it.pull == pull && !it.is_closed());
        let is_text_posted = earlier.is_none() || push.is_text_new;
        let mut this = earlier.unwrap_or_else(|| Self::new(pull, head.clone()));
        if is_text_posted {
            this.text = push.text;
        }
        if this.head != head {
            // For a moment GitHub may still name it as the head.
            this.handled.insert(this.head.commit.to_string());
        }
        this.status.iter_mut().for_each(|status| status.is_draft &= push.is_draft);
        this.is_draft = push.is_draft && (this.is_draft || push.pull.is_none());
        Self { head, is_approved: !push.is_draft, forced, ..this }
    }

    pub fn reference(&self) -> &PullRef {
        &self.pull
    }

    pub fn head(&self) -> &Pushed {
        &self.head
    }

    pub fn status(&self) -> Option<&PullStatus> {
        self.status.as_ref()
    }

    pub fn is_approved(&self) -> bool {
        self.is_approved
    }

    pub fn is_forced(&self) -> bool {
        self.forced
    }

    pub fn is_closed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == PullState::Closed)
    }

    /// The text of one that was taken up is its author's, and is never replaced.
    pub fn is_text_replaced_by(&self, text: &str) -> bool {
        !self.text.is_empty() && self.text != text
    }

    pub fn on_followed(&mut self, head: Pushed) {
        self.head = head;
    }

    /// Says whether what the user was called for is now out of date.
    pub fn on_status(&mut self, answer: Result<PullStatus, String>) -> bool {
        self.poll_error = answer.as_ref().err().cloned();
        let Ok(status) = answer else { return false };
        let has_changed = self.status.as_ref().is_none_or(|old| old.state != status.state);
        self.status = Some(status);
        if has_changed {
            self.handled.remove("closed");
        }
        has_changed && self.handed_over.take().is_some()
    }

    /// The checks that speak of `tree`.
    pub fn checks_of(&self, tree: Option<&TreeId>) -> Option<&[Check]> {
        let status = self.status.as_ref().filter(|status| status.head == self.head.commit)?;
        (tree == Some(&self.head.tree)).then_some(&status.checks)
    }

    pub fn failing_checks(&self, tree: Option<&TreeId>) -> impl Iterator<Item = &Check> {
        self.checks_of(tree).into_iter().flatten().filter(|it| it.status == GateStatus::Failed)
    }

    /// The user was called for these very files, so passing the local gates mends nothing.
    pub fn holds(&self, tree: Option<&TreeId>) -> bool {
        tree.is_some() && self.handed_over.as_ref() == tree && self.news(tree).is_some()
    }

    pub fn hand_to_user(&mut self, tree: Option<TreeId>) {
        self.handed_over = tree;
    }

    pub fn hand_back(&mut self) {
        self.fix_rounds = 0;
        self.is_handed_back = self.handed_over.take().is_some();
    }

    /// An approval answers what the user was called for.
    pub fn on_approval(&mut self, tree: Option<&TreeId>) {
        if let Some(news) = self.news(tree).filter(|_| self.holds(tree)) {
            self.handled.insert(self.mark("accepted"));
            self.mark_handled(&news);
        }
        self.handed_over = None;
    }

    /// `None` while it is open.
    pub fn ending(&mut self, tree: &TreeId) -> Option<Ending> {
        let PullStatus { state, head, .. } = self.status.as_ref()?;
        Some(match state {
            PullState::Open => return None,
            PullState::Merged { .. } if self.handed_over.as_ref() == Some(tree) => Ending::Known,
            PullState::Merged { commit } => {
                Ending::Merged { head: head.clone(), commit: commit.clone() }
            }
            PullState::Closed if self.handled.insert("closed".into()) => Ending::Closed,
            PullState::Closed => Ending::Known,
        })
    }

    /// Says each thing once.
    pub fn take_behind(&mut self) -> Option<Behind> {
        let status = self.status.as_ref()?;
        if status.head != self.head.commit {
            return self.handled.insert(status.head.to_string()).then_some(Behind::Branch);
        }
        let conflicts = status.conflicts_with_base && self.handled.insert(self.mark("conflict"));
        // The merge has to be pushed even if resolving it leaves the files as they were.
        self.is_approved &= !conflicts;
        conflicts.then_some(Behind::Base)
    }

    pub fn hand_over_news(&mut self, tree: Option<&TreeId>, most_rounds: u32) -> Option<Handover> {
        let is_handed_back = std::mem::take(&mut self.is_handed_back);
        let Some(news) = self.news(tree) else {
            let checks = self.checks_of(tree).unwrap_or_default();
            if !checks.is_empty() && checks.iter().all(|it| it.status.lets_through()) {
                self.fix_rounds = 0;
            }
            self.handed_over = None;
            return None;
        };
        let (number, rounds) = (self.pull.number, self.fix_rounds);
        if is_handed_back || (!news.is_old && rounds < most_rounds) {
            self.mark_handled(&news);
            self.fix_rounds += 1;
            return Some(Handover::Agent { message: news.message(number) });
        }
        let (reason, what) = news.summary(number);
        let why = match rounds {
            _ if news.is_old => ", and the agent changed nothing".into(),
            0 => String::new(),
            _ => format!(" after {}", count(rounds as usize, "fix round")),
        };
        let detail = format!("{what}{why}; resuming hands that to the agent");
        Some(Handover::User { reason, detail })
    }

    fn news(&self, tree: Option<&TreeId>) -> Option<News> {
        let is_new = |mark: &str| !self.handled.contains(mark);
        let comments = self.status.as_ref()?.comments.iter().filter(|it| is_new(&it.id));
        let comments: Vec<_> = comments.take(MOST_COMMENTS_SENT).cloned().collect();
        let (new, old): (Vec<_>, Vec<_>) =
            self.failing_checks(tree).cloned().partition(|it| is_new(&self.failure_mark(it)));
        if !new.is_empty() || !comments.is_empty() {
            return Some(News { failures: new, comments, is_old: false });
        }
        let is_unanswered = !old.is_empty() && is_new(&self.mark("accepted"));
        is_unanswered.then_some(News { failures: old, comments, is_old: true })
    }

    fn mark_handled(&mut self, news: &News) {
        let failures: Vec<_> = news.failures.iter().map(|it| self.failure_mark(it)).collect();
        self.handled.extend(failures);
        self.handled.extend(news.comments.iter().map(|comment| comment.id.clone()));
    }

    /// Names something about the pushed head in `handled`.
    fn mark(&self, what: &str) -> String {
        format!("{} {what}", self.head.commit)
    }

    fn failure_mark(&self, check: &Check) -> String {
        self.mark(&format!("failed {}", check.name))
    }

    pub fn view(&self, tree: Option<&TreeId>) -> PullView {
        let Self { pull, head, status, poll_error, is_draft, .. } = self;
        PullView {
            number: pull.number,
            url: pull.url.clone(),
            state: match status.as_ref().map(|status| (&status.state, status.is_draft)) {
                Some((PullState::Merged { .. }, _)) => PullWord::Merged,
                Some((PullState::Closed, _)) => PullWord::Closed,
                Some((_, true)) => PullWord::Draft,
                None if *is_draft => PullWord::Draft,
                _ => PullWord::Open,
            },
            head: head.commit.clone(),
            has_unpushed_changes: tree.is_some_and(|tree| *tree != head.tree),
            conflicts_with_base: status.as_ref().is_some_and(|it| it.conflicts_with_base),
            outdated: poll_error.clone(),
        }
    }
}
