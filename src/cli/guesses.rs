//! Leads from the commands of other tools to spinney's own.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// They are not aliases, since `merge` has two meanings, and a guess must not land or remove work.
const GUESSES: [(&[&str], &str); 6] = [
    (
        &["status", "ls", "ps"],
        "`spinney list` shows every session, and `spinney show SESSION` one of them",
    ),
    (
        &["merge", "land"],
        "`spinney approve SESSION` lands a session on its base, and `spinney sync SESSION` merges \
         the base into it",
    ),
    (
        &["rm", "remove", "delete"],
        "`spinney discard SESSION` removes a session, and `spinney drop SESSION PATH` takes a \
         file out of its changes",
    ),
    (&["start", "create", "add"], "`spinney new` starts a session"),
    (&["kill", "pause"], "`spinney stop SESSION` stops its agent and gates"),
    (&["pull", "rebase"], "`spinney sync SESSION` merges the base into a session"),
];

/// A better error than clap's, which goes by spelling, for a command that is a known guess.
pub fn explain(error: &clap::Error) -> Option<clap::Error> {
    let ContextValue::String(word) = error.get(ContextKind::InvalidSubcommand)? else {
        return None;
    };
    let (_, advice) = GUESSES.iter().find(|(words, _)| words.contains(&word.as_str()))?;
    let message = format!("there is no command `{word}`. {advice}\n");
    Some(clap::Error::raw(ErrorKind::InvalidSubcommand, message))
}
