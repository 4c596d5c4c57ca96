//! The texts that an agent drafts and the user approves: what is posted, and lessons.

use serde::{Deserialize, Serialize};

use super::review::{LONGEST_DRAFT, ReviewState};
use super::view::State;
use super::{Session, credit};

/// A text that is published, or kept, when the session lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DraftKind {
    CommitMessage,
    /// The title on the first line, then the body.
    PullRequest,
    IssueComment,
    EngineerLessons,
    ReviewerLessons,
}

/// Whom a lesson is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Role {
    Engineer,
    Reviewer,
}

impl Role {
    pub const ALL: [Self; 2] = [Self::Engineer, Self::Reviewer];

    pub fn word(self) -> &'static str {
        match self {
            Self::Engineer => "engineer",
            Self::Reviewer => "reviewer",
        }
    }

    pub fn lessons(self) -> DraftKind {
        match self {
            Self::Engineer => DraftKind::EngineerLessons,
            Self::Reviewer => DraftKind::ReviewerLessons,
        }
    }
}

impl DraftKind {
    pub const ALL: [Self; 5] = [
        Self::CommitMessage,
        Self::PullRequest,
        Self::IssueComment,
        Self::EngineerLessons,
        Self::ReviewerLessons,
    ];

    pub fn heading(self) -> &'static str {
        match self {
            Self::CommitMessage => "Commit message",
            Self::PullRequest => "Pull request",
            Self::IssueComment => "Issue comment",
            Self::EngineerLessons => "Lessons",
            Self::ReviewerLessons => "Review lessons",
        }
    }

    /// A blank one means none, where for the others it brings the default back.
    pub fn is_optional(self) -> bool {
        !matches!(self, Self::CommitMessage | Self::PullRequest)
    }

    pub fn is_lessons(self) -> bool {
        matches!(self, Self::EngineerLessons | Self::ReviewerLessons)
    }
}

impl ReviewState {
    pub(super) fn set_draft(&mut self, kind: DraftKind, text: String) {
        if let Some(approved) = self.approved_lessons.as_mut().filter(|_| kind.is_lessons()) {
            approved.insert(kind, text.clone());
        }
        if text.trim().is_empty() && !kind.is_optional() {
            self.drafts.remove(&kind);
        } else {
            self.drafts.insert(kind, text);
        }
    }

    /// From here on the agent adds nothing to what this approval posts or keeps.
    pub(super) fn seal(&mut self) {
        self.proposed.append(&mut self.late);
        let mut lessons = self.drafts.clone();
        lessons.retain(|kind, _| kind.is_lessons());
        self.approved_lessons = Some(lessons);
    }

    fn is_sealed(&self) -> bool {
        self.approved_lessons.is_some()
    }
}

impl Session {
    /// The user's text, else the agent's, else the default. Only an optional kind can be `None`.
    pub fn draft(&self, kind: DraftKind) -> Option<String> {
        let text = self.desk.drafts.get(&kind).cloned().or_else(|| self.unedited(kind));
        text.filter(|text| !text.trim().is_empty())
    }

    /// What [`Self::draft`] will be after the next approval, if there can be one.
    pub fn draft_to_approve(&self, kind: DraftKind) -> Option<String> {
        let counts = self.takes_texts() && !self.desk.drafts.contains_key(&kind);
        self.desk.late.get(&kind).filter(|_| counts).cloned().or_else(|| self.draft(kind))
    }

    /// What [`Self::draft`] is without the user's edit.
    pub fn unedited(&self, kind: DraftKind) -> Option<String> {
        // A pull request can be merged elsewhere, with no approval here.
        let is_unapproved = self.is_over() && !self.desk.is_sealed();
        let proposed = self.desk.proposed.get(&kind).cloned();
        match kind {
            DraftKind::CommitMessage => proposed.or_else(|| Some(self.spec.commit_message())),
            DraftKind::PullRequest => proposed.or_else(|| Some(self.spec.title.clone())),
            _ => proposed.filter(|_| !is_unapproved),
        }
    }

    /// The one that an approval uses unless it brings its own.
    pub fn commit_message(&self) -> String {
        self.draft(DraftKind::CommitMessage).unwrap_or_default()
    }

    pub fn approved_lessons(&self) -> Vec<(Role, String)> {
        let of = |role: Role| {
            let text = self.desk.approved_lessons.as_ref()?.get(&role.lessons())?.trim();
            (!text.is_empty()).then(|| (role, text.to_owned()))
        };
        Role::ALL.into_iter().filter_map(of).collect()
    }

    /// Also after a turn: the revision keeps the user from approving what they have not seen.
    fn takes_texts(&self) -> bool {
        !self.is_over() && self.state() != State::Landing
    }

    pub(super) fn hear_draft(&mut self, kind: DraftKind, text: &str) {
        // Every push has a commit message of its own, which its approval names.
        let is_late = self.desk.is_sealed() && kind != DraftKind::CommitMessage;
        let mut text = credit::removed_from(text).trim().to_owned();
        let is_usable = !text.is_empty() && text.len() <= LONGEST_DRAFT && !kind.is_lessons();
        if !self.takes_texts() || !is_usable {
            return;
        }
        if kind == DraftKind::CommitMessage {
            text = self.spec.with_reference(text);
        }
        let texts = if is_late { &mut self.desk.late } else { &mut self.desk.proposed };
        texts.insert(kind, text);
        self.desk.revision += 1;
    }

    /// Lessons are only added to, so they share one text with the user's edits.
    pub(super) fn hear_lesson(&mut self, role: Role, text: &str) {
        let entry = format!("- {}", crate::text::one_line(text));
        let before = self.draft(role.lessons()).unwrap_or_default();
        let all = format!("{}\n{entry}", before.trim_end()).trim_start().to_owned();
        let is_new = before.lines().all(|line| line != entry);
        if self.takes_texts() && is_new && all.len() <= LONGEST_DRAFT {
            self.desk.drafts.insert(role.lessons(), all);
            self.desk.revision += 1;
        }
    }
}
