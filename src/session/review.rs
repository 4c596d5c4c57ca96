//! What a review leaves with a session: unsent comments, viewed marks and drafts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::comment::{Comment, MOST_LINES, Quote};
use super::phase::Phase;
use super::texts::{DraftKind, Role};
use super::{Spec, credit};

const MOST_COMMENTS: usize = 200;
const MOST_COMMENT_BYTES: usize = 256 << 10;
const LONGEST_COMMENT: usize = 8 << 10;
const LONGEST_DRAFT: usize = 64 << 10;
const MOST_VIEWED: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewState {
    /// By path and line.
    pub comments: Vec<Comment>,
    last_comment: u32,
    /// The fingerprints of the files' changes, oldest first.
    pub viewed: Vec<u64>,
    /// The user's own texts, and the lessons.
    pub drafts: BTreeMap<DraftKind, String>,
    /// The agent's, which count where the user has written none.
    pub proposed: BTreeMap<DraftKind, String>,
    /// What the agent has drafted since an approval. The next one makes it count.
    late: BTreeMap<DraftKind, String>,
    /// As they were at the last approval, if there was one.
    approved_lessons: Option<BTreeMap<DraftKind, String>>,
    /// Goes up whenever the agent changes a text or the plan.
    pub revision: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ReviewChange {
    Comment {
        path: String,
        lines: Option<Quote>,
        text: String,
    },
    Reword {
        id: u32,
        text: String,
    },
    Delete(u32),
    /// Where these comments belong now. Their text is ignored.
    Move(Vec<Comment>),
    Viewed {
        mark: u64,
        is_viewed: bool,
    },
    /// A blank text brings the default back, or removes an optional one.
    Draft {
        kind: DraftKind,
        text: String,
    },
}

impl ReviewState {
    /// For when the commit that it described is made.
    pub(super) fn forget_commit_message(&mut self) {
        self.drafts.remove(&DraftKind::CommitMessage);
        self.proposed.remove(&DraftKind::CommitMessage);
    }

    /// A refusal leaves it as it was.
    pub fn change(&mut self, change: ReviewChange) -> Result<(), String> {
        match change {
            ReviewChange::Comment { path, lines, text } => {
                if self.comments.len() >= MOST_COMMENTS {
                    return Err(format!("{MOST_COMMENTS} comments are waiting; send them first"));
                }
                if lines.as_ref().is_some_and(|quote| quote.code.len() > MOST_LINES) {
                    return Err(format!(
                        "a comment covers at most {MOST_LINES} lines; comment on the whole file"
                    ));
                }
                let id = self.last_comment + 1;
                self.put(Comment { id, path, lines, text, outdated: false })?;
                self.last_comment = id;
            }
            ReviewChange::Reword { id, text } => {
                self.put(Comment { text, ..self.comments[self.position(id)?].clone() })?;
            }
            ReviewChange::Delete(id) => drop(self.comments.remove(self.position(id)?)),
            ReviewChange::Move(moved) => {
                for comment in moved {
                    let Ok(at) = self.position(comment.id) else { continue };
                    let text = std::mem::take(&mut self.comments[at].text);
                    self.comments[at] = Comment { text, ..comment };
                }
            }
            ReviewChange::Viewed { mark, is_viewed } => {
                self.viewed.retain(|other| *other != mark);
                self.viewed.extend(is_viewed.then_some(mark));
                self.viewed.drain(..self.viewed.len().saturating_sub(MOST_VIEWED));
            }
            ReviewChange::Draft { text, .. } if text.len() > LONGEST_DRAFT => {
                return Err(format!("the text is over the limit of {} KiB", LONGEST_DRAFT >> 10));
            }
            ReviewChange::Draft { kind, text } => self.set_draft(kind, text),
        }
        let order = |it: &Comment| (it.path.clone(), it.lines.as_ref().map(|it| it.first), it.id);
        self.comments.sort_by_cached_key(order);
        Ok(())
    }

    fn position(&self, id: u32) -> Result<usize, String> {
        let position = self.comments.iter().position(|comment| comment.id == id);
        position
            .ok_or_else(|| format!("there is no comment {id}; it may have been sent or deleted"))
    }

    fn put(&mut self, mut comment: Comment) -> Result<(), String> {
        comment.text = comment.text.trim_end().replace("\r\n", "\n");
        if comment.text.is_empty() {
            return Err("the comment is empty".into());
        }
        if comment.text.len() > LONGEST_COMMENT {
            return Err(format!("the comment is over the limit of {} KiB", LONGEST_COMMENT >> 10));
        }
        let others = self.comments.iter().filter(|other| other.id != comment.id);
        if others.chain([&comment]).map(Comment::bytes).sum::<usize>() > MOST_COMMENT_BYTES {
            return Err(format!(
                "the comments and their code would be over {} KiB; send those that wait first",
                MOST_COMMENT_BYTES >> 10
            ));
        }
        self.comments.retain(|other| other.id != comment.id);
        self.comments.push(comment);
        Ok(())
    }
}

impl ReviewState {
    fn set_draft(&mut self, kind: DraftKind, text: String) {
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

    /// The user's text, else the agent's, else the default. Only an optional kind can be `None`.
    pub(super) fn draft(&self, kind: DraftKind, spec: &Spec, phase: &Phase) -> Option<String> {
        let text = self.drafts.get(&kind).cloned().or_else(|| self.unedited(kind, spec, phase));
        text.filter(|text| !text.trim().is_empty())
    }

    /// What replaces [`Self::draft`] at the next approval, if there can be one.
    pub(super) fn late_draft(&self, kind: DraftKind, phase: &Phase) -> Option<String> {
        let counts = phase.takes_texts() && !self.drafts.contains_key(&kind);
        self.late.get(&kind).filter(|_| counts).cloned()
    }

    /// What [`Self::draft`] is without the user's edit.
    pub(super) fn unedited(&self, kind: DraftKind, spec: &Spec, phase: &Phase) -> Option<String> {
        // A pull request can be merged elsewhere, with no approval here.
        let is_unapproved = phase.is_over() && !self.is_sealed();
        let proposed = self.proposed.get(&kind).cloned();
        match kind {
            DraftKind::CommitMessage => proposed.or_else(|| Some(spec.commit_message())),
            DraftKind::PullRequest => proposed.or_else(|| Some(spec.title.clone())),
            _ => proposed.filter(|_| !is_unapproved),
        }
    }

    pub fn approved_lessons(&self) -> Vec<(Role, String)> {
        let of = |role: Role| {
            let text = self.approved_lessons.as_ref()?.get(&role.lessons())?.trim();
            (!text.is_empty()).then(|| (role, text.to_owned()))
        };
        Role::ALL.into_iter().filter_map(of).collect()
    }

    /// Takes a text that the agent has drafted.
    pub(super) fn propose(&mut self, kind: DraftKind, text: &str, spec: &Spec) {
        // Every push has a commit message of its own, which its approval names.
        let is_late = self.is_sealed() && kind != DraftKind::CommitMessage;
        let mut text = credit::removed_from(text).trim().to_owned();
        if text.is_empty() || text.len() > LONGEST_DRAFT || kind.is_lessons() {
            return;
        }
        if kind == DraftKind::CommitMessage {
            text = spec.with_reference(text);
        }
        let texts = if is_late { &mut self.late } else { &mut self.proposed };
        texts.insert(kind, text);
        self.revision += 1;
    }

    /// Lessons are only added to, so they share one text with the user's edits.
    pub(super) fn add_lesson(&mut self, role: Role, text: &str) {
        let entry = format!("- {}", crate::text::one_line(text));
        let before = self.drafts.get(&role.lessons()).map_or("", String::as_str);
        let all = format!("{}\n{entry}", before.trim_end()).trim_start().to_owned();
        if before.lines().all(|line| line != entry) && all.len() <= LONGEST_DRAFT {
            self.drafts.insert(role.lessons(), all);
            self.revision += 1;
        }
    }
}
