//! The one table of what the user can do. Keys, hints, help and the palette all come from it.
//! The names of actions and scopes are also those in users' configs, so they stay as they are.

use crokey::{KeyCombination, key};

use super::scope::Scope;
use super::scroll::Motion;

/// What an action cannot do without. It is refused, with the reason, while one is lacking.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Daemon,
    /// The UI was not opened by an agent.
    Developer,
    TrustedConfig,
    /// A session is selected.
    Session,
}

macro_rules! actions {
    ($($(#[$doc:meta])* $name:ident $(($carried:ty))? $(: $($need:ident),+)?;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($(#[$doc])* $name $(($carried))?),+ }

        impl Action {
            pub fn needs(self, need: Need) -> bool {
                let all: &[Need] = match self { $(Self::$name { .. } => &[$($(Need::$need),+)?]),+ };
                all.contains(&need)
            }
        }
    };
}

actions! {
    New: Daemon, TrustedConfig;
    Type: Session;
    Zoom: Session;
    Grid;
    Shell: Developer, Session;
    History: Session;
    Review: Daemon, Session;
    Approve: Daemon, Developer, TrustedConfig, Session;
    Reply: Daemon, Session;
    Check: Daemon, Session;
    Sync: Daemon, Session;
    Log: Session;
    Details: Session;
    Timeline: Daemon, Session;
    Digest;
    MarkAll;
    /// A click on this item of a list.
    Pick(usize);
    /// A click on this gate.
    ShowLog(usize);
    Stop: Daemon, Session;
    Resume: Daemon, Session;
    ResumeAll: Daemon;
    Handoff: Daemon, TrustedConfig, Session;
    Discard: Daemon, Session;
    Restore: Daemon;
    Finished: Daemon;
    Trust: Daemon;
    Init: Developer;
    Locks: Daemon;
    EndHolder: Developer;
    PutFirst: Developer;
    Inbox;
    Yes: Developer;
    No: Developer;
    /// Carries the number that was pressed.
    Choose(usize): Developer;
    Dismiss: Developer;
    Snooze: Developer;
    NextForYou;
    /// Carries the number that was pressed.
    Jump(usize);
    Filter;
    ClearFilter;
    AllRepositories;
    Palette;
    Help;
    Quit;
    Move(Motion);
    Left;
    Right;
    Next;
    Previous;
    NextHunk;
    PreviousHunk;
    Viewed;
    Comment;
    Range;
    Comments;
    ShowComment(u32);
    DeleteComment;
    EditMessage;
    SinceLook;
    Turns;
    Rewind: Developer;
    /// These two carry the checkpoint that was picked.
    Compare(u32);
    RewindTo(u32);
    SideBySide;
    Find;
    OpenEditor;
    Serve: Daemon, Session;
    StopServing: Daemon, Session;
    EditWorktree: Session;
    Publish: Daemon, Developer, TrustedConfig, Session;
    OpenPull: Session;
    DropHunk: Daemon, Developer;
    DropFile: Daemon, Developer;
    UndoDrop: Daemon, Developer;
    MoreContext: Daemon;
    LessContext: Daemon;
    Fold;
    NextFinding;
    PreviousFinding;
    NextMatch;
    PreviousMatch;
    EndFind;
    Reload;
    Confirm;
    Force;
    Keep;
    OnlyViewed;
    Edit;
    NewLine;
    Mark;
    Switch;
    NextAgent;
    ChooseModel;
    Ask;
    Detach;
    PlanFirst;
    ChooseStart;
    Close;
}

pub struct Binding {
    pub scope: Scope,
    pub action: Action,
    /// The default keys, which the user's config can replace.
    pub keys: &'static [KeyCombination],
    /// Its word in the hint bar; empty if it is left out there.
    pub hint: &'static str,
    pub help: &'static str,
}

impl PartialEq for Binding {
    fn eq(&self, other: &Self) -> bool {
        (self.scope, self.action) == (other.scope, other.action)
    }
}

impl Binding {
    pub fn name(&self) -> String {
        match self.action {
            Action::Move(motion) => snake_case(motion),
            action => snake_case(action),
        }
    }
}

macro_rules! table {
    ($($scope:ident { $([$($key:expr),+] $action:expr, $hint:literal, $help:literal;)+ })+) => {{
        use Action::*;
        use Motion::*;
        &[$($(Binding {
            scope: Scope::$scope, action: $action, keys: &[$($key),+], hint: $hint, help: $help
        },)+)+]
    }};
}

pub const BINDINGS: &[Binding] = table! {
    Sessions {
        [key!(y)] Inbox, "inbox", "Open the inbox: all that waits for your decision";
        [key!(n)] New, "new", "Start sessions from issues or a prompt";
        [key!(enter)] Type, "type", "Type in the agent's pane";
        [key!(d)] Review, "review", "Review the changes";
        [key!(a)] Approve, "approve", "Approve the changes, and land or push them";
        [key!(r)] Reply, "reply", "Reply to the agent, or send its work back";
        [key!(tab)] NextForYou, "next for you", "Go to the next session in the order of the inbox";
        [key!(z)] Zoom, "zoom", "Type in the pane, with the whole terminal for it";
        [key!(v)] Grid, "grid", "Switch between the list and a grid of panes";
        [key!('!')] Shell, "shell", "Switch between the agent and a shell in its worktree";
        [key!(h)] History, "history", "Scroll, search and copy the pane's history";
        [key!(p)] Resume, "resume", "Resume the session";
        [key!(shift-p)] ResumeAll, "resume all", "Resume every session that was cut short";
        [key!(shift-h)] Handoff, "hand over", "Hand the session to another agent, with its history";
        [key!(l)] Log, "log", "Read the logs of the gates";
        [key!(c)] Check, "check", "Run the gates";
        [key!(m)] Sync, "", "Merge the base into the session";
        [key!(s)] Stop, "stop", "Stop the agent and keep its work";
        [key!(x)] Discard, "discard", "Discard the session";
        [key!(u)] Restore, "undo", "Bring back the selected or the last finished session";
        [key!(f)] Finished, "finished", "Show or hide the landed and discarded sessions";
        [key!(t)] Trust, "trust", "Read the repository's config and trust it";
        [key!(shift-i)] Init, "", "Write a spinney.toml for this project";
        [key!(i)] Details, "details", "Show all about the session";
        [key!(e)] Timeline, "", "Show the session's timeline";
        [key!(shift-w)] Digest, "", "Show the digest: what landed and failed, and the cost";
        [key!(space)] Mark, "mark", "Mark the session, to act on several, or unmark it";
        [key!('*')] MarkAll, "", "Mark all that the filter shows, or unmark them";
        [key!(shift-l)] Locks, "", "Show the locks, end a holder or reorder a queue";
        [key!(o)] Serve, "", "Start the session's server and open it in your browser";
        [key!(shift-o)] StopServing, "", "Stop the server";
        [key!(shift-e)] EditWorktree, "", "Open the worktree in your editor";
        [key!(w)] OpenPull, "", "Open the pull request in your browser";
        [key!(shift-d)] Publish, "", "Publish the changes as a draft pull request";
        [key!('1'), key!('2'), key!('3'), key!('4'), key!('5'), key!('6'), key!('7'), key!('8'), key!('9')]
            Jump(1), "", "Go to a session by its number";
        [key!('/')] Filter, "filter", "Filter the list";
        [key!(esc)] ClearFilter, "", "Clear the filter, or else the marks";
        [key!(shift-a)] AllRepositories, "", "Open every repository with unfinished sessions";
        [key!(q), key!(ctrl-c)] Quit, "quit", "Quit";
    }
    Pane {
        [key!(ctrl-q)] Close, "leave the pane", "Leave the pane; every other key goes to the agent";
    }
    History {
        [key!(ctrl-q)] Close, "leave the history", "Go back to the live screen";
    }
    Grid {
        [key!(right)] Right, "", "Next pane";
        [key!(left)] Left, "", "Previous pane";
        [key!(esc)] Close, "list", "Go back to the list";
    }
    Inbox {
        [key!(y)] Yes, "", "Allow the call, accept the plan, or try again";
        [key!(n)] No, "", "Deny it";
        [key!('1'), key!('2'), key!('3'), key!('4'), key!('5'), key!('6'), key!('7'), key!('8'), key!('9')]
            Choose(1), "", "Answer a question with that choice";
        [key!(r)] Reply, "", "Answer in your own words";
        [key!(a)] Approve, "", "Approve the changes, and land or push them";
        [key!(tab)] Next, "skip", "Next item";
        [key!(shift-backtab)] Previous, "", "Previous item";
        [key!(s)] Snooze, "snooze", "Hide the item for an hour";
        [key!(x)] Dismiss, "dismiss", "Hide the item until its session has something new";
        [key!(enter)] Type, "pane", "Type in the agent's pane";
        [key!(d)] Review, "diff", "Review the changes";
        [key!(l)] Log, "log", "Read the logs of the gates";
    }
    Review {
        [key!(shift-r)] Reload, "reload", "Show the changes as they are now";
        [key!(a)] Approve, "approve", "Approve the changes on screen";
        [key!(r)] Reply, "send back", "Send the work back with your comments and a message";
        [key!(c)] Comment, "comment", "Comment on the line, range or file, or edit a comment";
        [key!(t)] SinceLook, "since", "Switch between all changes and those since your last look";
        [key!(x)] DropHunk, "drop", "Drop the hunk from the changes";
        [key!(o)] Serve, "serve", "Start the session's server and open it in your browser";
        [key!(']'), key!(tab)] Next, "file", "Next file";
        [key!('['), key!(shift-backtab)] Previous, "", "Previous file";
        [key!(v)] Viewed, "viewed", "Mark the file as viewed and go on, or unmark it";
        [key!(s)] SideBySide, "split", "Switch between unified and side by side";
        [key!('/')] Find, "search", "Search the changes";
        [key!(e)] OpenEditor, "edit", "Open the file at this line in your editor";
        [key!(shift-v)] Range, "range", "Start a range of lines, or end it and comment";
        [key!(shift-c)] Comments, "comments", "List the unsent comments";
        [key!(m)] EditMessage, "message", "Edit the commit message, other texts and lessons";
        [key!(enter)] Fold, "fold", "Fold or unfold the file, or the case above the diff";
        [key!('}')] NextHunk, "next hunk", "Next hunk";
        [key!('{')] PreviousHunk, "", "Previous hunk";
        [key!(f)] NextFinding, "finding", "Next finding";
        [key!(shift-f)] PreviousFinding, "", "Previous finding";
        [key!(shift-t)] Turns, "turns", "Compare with an earlier turn, or go back to it";
        [key!(n)] NextMatch, "", "Next match, or hunk if there is no search";
        [key!(shift-n)] PreviousMatch, "", "Previous match, or hunk";
        [key!(shift-o)] StopServing, "", "Stop the server";
        [key!(shift-e)] EditWorktree, "", "Open the worktree in your editor";
        [key!(w)] OpenPull, "", "Open the pull request in your browser";
        [key!(shift-d)] Publish, "", "Publish the changes as a draft pull request";
        [key!(shift-x)] DropFile, "drop file", "Drop the file from the changes";
        [key!(u)] UndoDrop, "undo", "Bring back what was dropped last";
        [key!('+'), key!('=')] MoreContext, "expand", "Show more lines around the hunk, or the whole file";
        [key!('-')] LessContext, "", "Hide the file's extra lines again";
        [key!(shift-l)] Log, "", "Read the logs of the gates";
        [key!(esc)] EndFind, "", "End the search, or go back";
        [key!(right), key!(l)] Right, "", "Scroll right";
        [key!(left), key!(h)] Left, "", "Scroll left";
    }
    Digest {
        [key!(tab)] Next, "period", "Look back over another period";
    }
    Turns {
        [key!(enter)] Confirm, "compare", "Show only what changed since the checkpoint";
        [key!(u)] Rewind, "rewind", "Take the files back to the checkpoint";
    }
    Rewind {
        [key!(enter), key!(y)] Confirm, "rewind", "Take the files back";
    }
    Find {
        [key!(enter)] Confirm, "search", "Search";
    }
    Comment {
        [key!(enter)] Confirm, "save", "Save the comment";
        [key!(tab)] Switch, "side", "Switch between the new lines, the old ones and the file";
        [key!(alt-enter), key!(shift-enter), key!(ctrl-j)] NewLine, "new line", "New line";
    }
    Comments {
        [key!(enter)] Confirm, "go to", "Go to the comment";
        [key!(c), key!(e)] Comment, "edit", "Edit the comment";
        [key!(x)] DeleteComment, "delete", "Delete the comment";
    }
    Log {
        [key!(tab), key!(']')] Next, "next log", "Next log";
        [key!(shift-backtab), key!('[')] Previous, "", "Previous log";
        [key!(c)] Check, "check", "Run the gates";
        [key!(r)] Reply, "reply", "Reply to the agent";
    }
    Approve {
        [key!(enter)] Confirm, "land", "Land the changes";
        [key!(k)] Keep, "land, keep", "Land the changes, and keep the session for more work";
        [key!(v)] OnlyViewed, "land viewed", "Land the files marked as viewed, and keep the rest";
        [key!(shift-f)] Force, "force", "Land over gates that have not passed, on record";
        [key!(shift-r)] Reload, "reload", "Show the changes as they are now";
        [key!(e)] Edit, "edit message", "Edit the commit message";
    }
    Push {
        [key!(enter)] Confirm, "push", "Push the changes";
        [key!(shift-f)] Force, "force", "Push over gates that have not passed, on record";
        [key!(shift-r)] Reload, "reload", "Show the changes as they are now";
        [key!(e)] Edit, "edit message", "Edit the commit message";
    }
    Publish {
        [key!(enter), key!(y)] Confirm, "publish", "Publish the draft";
    }
    Issues {
        [key!(enter)] Confirm, "start", "Start the marked issues, or the one under the cursor";
        [key!(tab)] Mark, "mark", "Mark an issue";
        [key!(ctrl-t)] Switch, "prompt", "Switch between issues and a prompt";
        [key!(ctrl-g)] NextAgent, "agent", "Choose the agent";
        [key!(ctrl-l)] PlanFirst, "plan", "Have the agent write a plan for you to read first";
        [key!(ctrl-o)] ChooseStart, "", "Start on a session's work, after it, or from another branch";
        [key!(ctrl-r)] ChooseModel, "", "Choose the agent's model";
        [key!(ctrl-x)] Detach, "", "Remove the file that was dropped last";
    }
    Prompt {
        [key!(enter)] Confirm, "start", "Start a session";
        [key!(alt-enter), key!(shift-enter), key!(ctrl-j)] NewLine, "new line", "New line";
        [key!(ctrl-t)] Switch, "issues", "Switch between issues and a prompt";
        [key!(ctrl-g)] NextAgent, "agent", "Choose the agent";
        [key!(ctrl-l)] PlanFirst, "plan", "Have the agent write a plan for you to read first";
        [key!(ctrl-o)] ChooseStart, "", "Start on a session's work, after it, or from another branch";
        [key!(ctrl-r)] ChooseModel, "", "Choose the agent's model";
        [key!(ctrl-x)] Detach, "", "Remove the file that was dropped last";
        [key!(ctrl-q)] Ask, "", "Only ask a question, with no dependencies or gates";
    }
    Model {
        [key!(enter)] Confirm, "choose", "Use this model";
        [key!(esc), key!(ctrl-c)] Close, "back", "Go back to the model as it was";
    }
    Handoff {
        [key!(enter)] Confirm, "hand over", "Hand the session to this agent";
        [key!(ctrl-g)] NextAgent, "agent", "Choose the agent";
        [key!(ctrl-r)] ChooseModel, "", "Choose the agent's model";
        [key!(alt-enter), key!(shift-enter), key!(ctrl-j)] NewLine, "new line", "New line";
    }
    Answer {
        [key!(r)] Reply, "ask more", "Ask a further question";
    }
    Start {
        [key!(enter)] Confirm, "choose", "Choose this, and go back";
        [key!(tab)] Mark, "mark", "Choose this or take it off, and stay";
        [key!(esc), key!(ctrl-c)] Close, "back", "Go back with what is marked";
    }
    Reply {
        [key!(enter)] Confirm, "send", "Send the message";
        [key!(alt-enter), key!(shift-enter), key!(ctrl-j)] NewLine, "new line", "New line";
    }
    Editor {
        [key!(enter), key!(esc)] Edit, "done", "Finish editing";
        [key!(alt-enter), key!(shift-enter), key!(ctrl-j)] NewLine, "new line", "New line";
    }
    Texts {
        [key!(tab)] Switch, "next text", "Go to the next text";
    }
    Plan {
        [key!(enter)] Confirm, "accept", "Accept the plan";
        [key!(r)] Reply, "send back", "Send the plan back";
    }
    Discard {
        [key!(enter), key!(y)] Confirm, "discard", "Discard the session";
    }
    Marked {
        [key!(enter), key!(y)] Confirm, "confirm", "Act on the marked sessions";
    }
    Undo {
        [key!(enter), key!(y)] Confirm, "undo", "Take the landing back";
    }
    Locks {
        [key!(x)] EndHolder, "end", "End the holder and all that it started";
        [key!(f)] PutFirst, "to the front", "Move the session to the front of the queue";
    }
    EndHolder {
        [key!(enter), key!(y)] Confirm, "end it", "End the command";
    }
    Trust {
        [key!(shift-t)] Confirm, "trust these settings", "Trust the settings on screen";
    }
    Database {
        [key!(ctrl-y)] Confirm, "let them use it", "Let agents and gates use the database in .env";
    }
    Help {
        [key!('/')] Find, "search", "Search the keys and glyphs";
    }
    Search {
        [key!(enter)] Confirm, "choose", "Choose";
    }
    Moving {
        [key!(j), key!(down)] Move(Down), "", "Down";
        [key!(k), key!(up)] Move(Up), "", "Up";
        [key!(space), key!(pagedown), key!(ctrl-d)] Move(PageDown), "", "A page down";
        [key!(b), key!(pageup), key!(ctrl-u)] Move(PageUp), "", "A page up";
        [key!(g), key!(home)] Move(First), "", "To the start";
        [key!(shift-g), key!(end)] Move(Last), "", "To the end";
    }
    Choosing {
        [key!(down), key!(ctrl-n)] Move(Down), "", "Down";
        [key!(up), key!(ctrl-p)] Move(Up), "", "Up";
        [key!(pagedown)] Move(PageDown), "", "A page down";
        [key!(pageup)] Move(PageUp), "", "A page up";
    }
    Reading {
        [key!(esc), key!(q), key!(ctrl-c)] Close, "back", "Go back";
    }
    Dialog {
        [key!(esc), key!(ctrl-c)] Close, "cancel", "Cancel; typed text is kept";
    }
    Screen {
        [key!(':')] Palette, "commands", "Search the commands";
        [key!('?')] Help, "help", "Show the keys and glyphs";
    }
};

pub fn bindings(scopes: &'static [Scope]) -> impl Iterator<Item = &'static Binding> {
    scopes.iter().flat_map(|scope| BINDINGS.iter().filter(move |binding| binding.scope == *scope))
}

/// The groups that the help shows, each with its heading.
pub fn groups() -> impl Iterator<Item = (&'static str, &'static [Binding])> {
    BINDINGS
        .chunk_by(|a, b| a.scope == b.scope)
        .filter_map(|group| Some((group[0].scope.heading()?, group)))
}

/// `NextHunk` as `next_hunk`.
pub fn snake_case(variant: impl std::fmt::Debug) -> String {
    let variant = format!("{variant:?}");
    let letters = variant.chars().take_while(char::is_ascii_alphabetic);
    let parted = letters.flat_map(|c| [c.is_uppercase().then_some('_'), Some(c)]).flatten();
    parted.skip(1).collect::<String>().to_lowercase()
}
