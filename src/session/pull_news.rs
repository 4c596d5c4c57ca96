//! What GitHub's word on a pull request leads to: gates, a fix round, the user, or the end.

use super::Session;
use super::event::Rules;
use super::phase::{Next, Phase, PullStage};
use super::publishing::Published;
use super::pull::{Check, PullState, PullStatus, Remark};
use super::view::{GateStatus, GateView, PullView, PullWord, Reason};
use crate::text::{count, listed};

/// The rest wait for the next round.
const MOST_COMMENTS_SENT: usize = 100;

impl Published {
    pub fn is_closed(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == PullState::Closed)
    }

    /// Names something about the pushed head in `handled`.
    fn mark(&self, what: &str) -> String {
        format!("{} {what}", self.head.commit)
    }

    fn failure_mark(&self, check: &Check) -> String {
        self.mark(&format!("failed {}", check.name))
    }
}

/// What the agent has yet to mend or answer.
struct News {
    failures: Vec<Check>,
    comments: Vec<Remark>,
    /// All of it has been sent before.
    is_old: bool,
}

impl Session {
    pub(super) fn hear_pull(&mut self, answer: Result<PullStatus, String>) {
        let Some(published) = &mut self.published else { return };
        published.poll_error = answer.as_ref().err().cloned();
        let Ok(status) = answer else { return };
        let has_changed = published.status.as_ref().is_none_or(|old| old.state != status.state);
        published.status = Some(status);
        if !has_changed {
            return;
        }
        published.handled.remove("closed");
        let waits = matches!(self.phase, Phase::NeedsYou { next: Next::Check, .. });
        if published.handed_over.take().is_some() && waits {
            self.check_for_user();
        }
    }

    /// The checks that speak of the files on disk.
    fn current_checks(&self) -> Option<&[Check]> {
        let Published { head, status, .. } = self.published.as_ref()?;
        let status = status.as_ref().filter(|status| status.head == head.commit)?;
        (self.tree() == Some(&head.tree)).then_some(&status.checks)
    }

    fn failing_checks(&self) -> impl Iterator<Item = &Check> {
        self.current_checks().into_iter().flatten().filter(|it| it.status == GateStatus::Failed)
    }

    pub(super) fn failing_required_checks(&self) -> Vec<String> {
        self.failing_checks().filter(|it| it.required).map(|it| it.name.clone()).collect()
    }

    /// The user was called for these very files, so passing the local gates mends nothing.
    pub(super) fn is_held_by_pull(&self) -> bool {
        let handed_over = self.published.as_ref().and_then(|it| it.handed_over.as_ref());
        handed_over.is_some() && handed_over == self.tree() && self.news().is_some()
    }

    pub(super) fn hand_pull_to_user(&mut self, reason: Reason, detail: String) {
        let tree = self.tree().cloned();
        self.published.iter_mut().for_each(|it| it.handed_over = tree.clone());
        self.phase = Phase::needs_you(reason, detail, Next::Check);
    }

    pub(super) fn hand_pull_back(&mut self) {
        if let Some(published) = &mut self.published {
            published.fix_rounds = 0;
            published.is_handed_back = published.handed_over.take().is_some();
        }
    }

    /// An approval answers what the user was called for.
    pub(super) fn accept_news(&mut self) {
        let news = self.news().filter(|_| self.is_held_by_pull());
        let Some(published) = &mut self.published else { return };
        published.handed_over = None;
        if let Some(news) = news {
            published.handled.insert(published.mark("accepted"));
            news.mark_in(published);
        }
    }

    pub(super) fn judge_pull(&mut self, rules: &Rules) {
        let is_free = matches!(
            self.phase,
            Phase::Ready
                | Phase::Checking
                | Phase::Paused(Next::Turn | Next::Check)
                | Phase::NeedsYou { next: Next::Turn | Next::Check | Next::TurnOrCheck, .. }
                | Phase::Pull(PullStage::Open)
        );
        let is_seen = self.live.sight.is_current() && !self.live.sight.is_in_doubt();
        if !(is_free && is_seen) || self.is_rewriting_files() {
            return;
        }
        let tree = self.tree().cloned();
        let Some(published) = &mut self.published else { return };
        let is_as_pushed = tree.as_ref() == Some(&published.head.tree);
        let number = published.pull.number;
        match published.status.as_ref().map(|status| (&status.state, &status.head)).zip(tree) {
            Some(((PullState::Merged { commit }, head), tree)) => {
                // Unless that has failed, and the user has been told.
                if published.handed_over.as_ref() != Some(&tree) {
                    let (head, commit) = (head.clone(), commit.clone());
                    self.phase = Phase::Pull(PullStage::Merged { tree, head, commit });
                }
                return;
            }
            Some(((PullState::Closed, _), _)) => {
                if published.handled.insert("closed".into()) {
                    let detail = format!(
                        "#{number} was closed without a merge. The work is safe: reopen it, \
                         approve again for a new pull request, or discard the session"
                    );
                    self.hand_pull_to_user(Reason::Blocked, detail);
                }
                return;
            }
            _ => {}
        }
        match self.phase {
            Phase::Pull(_) if !is_as_pushed => {
                self.check_for_user();
                return self.judge(rules);
            }
            Phase::Ready if is_as_pushed && published.is_approved => {
                self.phase = Phase::Pull(PullStage::Open)
            }
            Phase::Ready | Phase::Pull(_) => {}
            _ => return,
        }
        if !self.catch_up(rules) {
            self.pass_news_on(rules);
        }
    }

    /// Begins to merge what others pushed, or a base that conflicts, into an open pull request.
    fn catch_up(&mut self, rules: &Rules) -> bool {
        let is_open = self.phase == Phase::Pull(PullStage::Open) && rules.hold.is_none();
        let Some(published) = self.published.as_mut().filter(|_| is_open) else { return false };
        let Some(status) = &published.status else { return false };
        if status.head != published.head.commit {
            let is_new = published.handled.insert(status.head.to_string());
            if is_new {
                let tree = published.head.tree.clone();
                self.phase = Phase::Pull(PullStage::Following { tree });
            }
            return is_new;
        }
        let conflicts =
            status.conflicts_with_base && published.handled.insert(published.mark("conflict"));
        // The merge has to be pushed even if resolving it leaves the files as they were.
        published.is_approved &= !conflicts;
        conflicts && self.sync(false, rules).is_ok()
    }

    fn news(&self) -> Option<News> {
        let published = self.published.as_ref()?;
        let is_new = |mark: &str| !published.handled.contains(mark);
        let comments = published.status.as_ref()?.comments.iter().filter(|it| is_new(&it.id));
        let comments: Vec<_> = comments.take(MOST_COMMENTS_SENT).cloned().collect();
        let (new, old): (Vec<_>, Vec<_>) =
            self.failing_checks().cloned().partition(|it| is_new(&published.failure_mark(it)));
        if !new.is_empty() || !comments.is_empty() {
            return Some(News { failures: new, comments, is_old: false });
        }
        let is_unanswered = !old.is_empty() && is_new(&published.mark("accepted"));
        is_unanswered.then_some(News { failures: old, comments, is_old: true })
    }

    fn pass_news_on(&mut self, rules: &Rules) {
        let news = self.news();
        let has_passed = |check: &Check| check.status.lets_through();
        let is_green =
            self.current_checks().is_some_and(|all| !all.is_empty() && all.iter().all(has_passed));
        let Some(published) = &mut self.published else { return };
        let is_handed_back = std::mem::take(&mut published.is_handed_back);
        let Some(news) = news else {
            published.handed_over = None;
            published.fix_rounds *= u32::from(!is_green);
            return;
        };
        let (number, rounds) = (published.pull.number, published.fix_rounds);
        if is_handed_back || (!news.is_old && rounds < rules.max_fix_rounds) {
            news.mark_in(published);
            published.fix_rounds += 1;
            return self.send_back(news.message(number));
        }
        let names: Vec<_> = news.failures.iter().map(|check| &check.name).collect();
        let (reason, what) = match news.comments.len() {
            new if names.is_empty() => {
                (Reason::NeedsHuman, format!("#{number} has {}", count(new, "new comment")))
            }
            _ => (Reason::GatesFailed, format!("{} failed on #{number}", listed(&names))),
        };
        let why = match rounds {
            _ if news.is_old => ", and the agent changed nothing".into(),
            0 => String::new(),
            _ => format!(" after {}", count(rounds as usize, "fix round")),
        };
        self.hand_pull_to_user(reason, format!("{what}{why}; resuming hands that to the agent"));
    }

    pub fn pull_view(&self) -> Option<PullView> {
        let Published { pull, head, status, poll_error, is_draft, .. } = self.published.as_ref()?;
        Some(PullView {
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
            has_unpushed_changes: self.tree().is_some_and(|tree| *tree != head.tree),
            conflicts_with_base: status.as_ref().is_some_and(|it| it.conflicts_with_base),
            outdated: poll_error.clone(),
        })
    }

    pub(super) fn check_views(&self) -> impl Iterator<Item = GateView> {
        let is_current = self.current_checks().is_some() && !self.is_unverified();
        let status = self.published.as_ref().and_then(|it| it.status.as_ref());
        let is_old = self.published.as_ref().is_some_and(|it| it.poll_error.is_some());
        status.into_iter().flat_map(|status| &status.checks).map(move |check| GateView {
            name: check.name.clone(),
            command: None,
            required: check.required,
            status: if is_current { check.status } else { GateStatus::Stale },
            earlier_status: None,
            unseen: Vec::new(),
            cause: None,
            attempts: 0,
            tests: None,
            findings: Vec::new(),
            criteria: Vec::new(),
            artifacts: Vec::new(),
            at_landing: false,
            on_github: true,
            url: check.url.clone(),
            log: check.log.clone(),
            detail: is_old.then(|| "as last seen".into()),
            since: None,
            duration_ms: None,
        })
    }
}

impl News {
    fn mark_in(&self, published: &mut Published) {
        let failures: Vec<_> = self.failures.iter().map(|it| published.failure_mark(it)).collect();
        published.handled.extend(failures);
        published.handled.extend(self.comments.iter().map(|comment| comment.id.clone()));
    }

    fn message(&self, number: u64) -> String {
        let mut parts = Vec::new();
        for Check { name, url, log, excerpt, .. } in &self.failures {
            parts.push(format!("The check `{name}` failed on pull request #{number}."));
            parts.extend(excerpt.iter().map(|text| format!("```\n{}\n```", text.trim_end())));
            let log = log.as_ref().map(|log| log.display().to_string()).or(url.clone());
            parts.extend(log.map(|log| format!("Full log: {log}")));
        }
        for Remark { author, path, line, text, .. } in &self.comments {
            let place = match (path, line) {
                (Some(path), Some(line)) => format!("{path}:{line}"),
                (Some(path), None) => path.clone(),
                _ => format!("pull request #{number}"),
            };
            parts.push(format!("{author} comments on {place}:\n\n{}", text.trim_end()));
        }
        parts.push(
            "Deal with this without weakening the checks. Do not push: the developer approves \
             your changes first. Draft the message of their commit with \
             `spinney draft --commit -m \"TEXT\"`."
                .into(),
        );
        parts.join("\n\n")
    }
}
