//! The groups into which keys fall, and which of them have the keyboard together.

use super::actions::snake_case;

/// A group of keys. Each layer says which groups it listens to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Sessions,
    Pane,
    History,
    Grid,
    Inbox,
    Review,
    Find,
    Comment,
    Comments,
    Turns,
    Digest,
    Rewind,
    Log,
    Approve,
    Push,
    Publish,
    Issues,
    Prompt,
    Start,
    Model,
    Handoff,
    Answer,
    Reply,
    Editor,
    Texts,
    Plan,
    Discard,
    Marked,
    Locks,
    Undo,
    EndHolder,
    Trust,
    Database,
    Search,
    Help,
    Moving,
    Choosing,
    Reading,
    Dialog,
    Screen,
}

impl Scope {
    pub fn name(self) -> String {
        snake_case(self)
    }

    /// Whether both scopes can have the keyboard at the same time.
    pub fn overlaps(self, other: Self) -> bool {
        let is_with = |a: Self, b| a.parents().contains(&b);
        self == other || is_with(self, other) || is_with(other, self)
    }

    /// The more general scopes that a layer may listen to along with this one.
    fn parents(self) -> &'static [Self] {
        use Scope::*;
        match self {
            Pane | History | Editor | Model | Dialog | Screen => &[],
            Sessions => &[Moving, Screen],
            Grid => &[Sessions, Moving, Screen],
            Inbox | Review | Log => &[Moving, Reading, Screen],
            Comments | Turns | Answer | Digest | Locks | Trust | Help => &[Moving, Reading],
            Plan | Marked => &[Moving, Dialog],
            Find | Issues | Search => &[Choosing, Dialog],
            Start => &[Choosing],
            Texts => &[Editor],
            Moving => &[Reading, Dialog, Screen],
            Reading => &[Screen],
            _ => &[Dialog],
        }
    }

    /// Whether text may be typed while it has the keyboard.
    pub fn has_field(self) -> bool {
        use Scope::*;
        [
            Find, Comment, Issues, Prompt, Start, Model, Handoff, Reply, Editor, Texts, Search,
            Choosing, Dialog,
        ]
        .contains(&self)
    }

    /// The heading in the help, for groups whose keys are not all shown where they apply.
    pub fn heading(self) -> Option<&'static str> {
        match self {
            Self::Sessions => Some("Sessions"),
            Self::Pane => Some("In the pane"),
            Self::History => Some("In the history"),
            Self::Grid => Some("In the grid"),
            Self::Inbox => Some("Inbox"),
            Self::Review => Some("Review"),
            Self::Comments => Some("The list of comments"),
            Self::Turns => Some("Checkpoints"),
            Self::Log => Some("Gate log"),
            Self::Approve => Some("Approving"),
            Self::Issues => Some("Choosing issues"),
            Self::Locks => Some("Locks"),
            Self::Moving => Some("Moving"),
            Self::Screen => Some("Other"),
            _ => None,
        }
    }
}
