//! The ways in which a script shows that it expects a failure, or deals with one.

use brush_parser::ast::{
    AndOr, AndOrList, Command, CommandPrefixOrSuffixItem, CompoundCommand, Pipeline,
};

use crate::shell::file_name;

#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Break,
    /// An `exit` or `return` that is not plainly a success.
    Fail,
    Other,
}

/// The `exit`, `return`, `break` or `continue` that `pipeline` is, or that ends its `{ …; }`.
pub fn jump(pipeline: &Pipeline) -> Option<Jump> {
    let [command] = &pipeline.seq[..] else { return None };
    if let Command::Compound(CompoundCommand::BraceGroup(group), _) = command {
        return jump(&group.list.0.last()?.0.first);
    }
    match words(command)[..] {
        ["break", ..] => Some(Jump::Break),
        ["continue", ..] | ["exit" | "return", "0"] => Some(Jump::Other),
        ["exit" | "return", ..] => Some(Jump::Fail),
        _ => None,
    }
}

/// The jump that `part` makes after `&&`, as in `grep -q TODO a && exit 1`, where `grep` is a
/// condition.
pub fn jump_if_true(part: &AndOr) -> Option<Jump> {
    match part {
        AndOr::And(pipeline) => jump(pipeline),
        AndOr::Or(_) => None,
    }
}

pub fn is_true(pipeline: &Pipeline) -> bool {
    matches!(&pipeline.seq[..], [only] if matches!(words(only)[..], ["true" | ":"]))
}

pub fn ends_in_tee(pipeline: &Pipeline) -> bool {
    pipeline.seq.last().is_some_and(|last| words(last).first() == Some(&"tee"))
}

/// A loop or a `tail -f` may write slowly and for ever, so only a closed pipe ends it.
pub fn may_never_end(pipeline: &Pipeline) -> bool {
    pipeline.seq.iter().rev().skip(1).any(|writer| {
        let words = words(writer);
        let has = |any: &[&str]| words.iter().any(|word| any.contains(&file_name(word)));
        let is_flag = |word: &&str| word.starts_with('-') && word.contains(['f', 'F']);
        let text = writer.to_string();
        has(&["--follow", "--watch", "ping"])
            || has(&["tail", "logs", "journalctl"]) && words.iter().any(is_flag)
            || text.split([' ', '\n', '\'', '"']).any(|word| matches!(word, "while" | "until"))
    })
}

/// Whether `statement` uses `$?`, as in `status=$?` or `if [ $? = 1 ]`. Only printing it does not
/// count.
pub fn reads_status(statement: &AndOrList) -> bool {
    let line = first_line(statement);
    line.contains("$?") && !line.starts_with("echo ") && !line.starts_with("printf ")
}

pub fn reads_pipe_statuses(statement: &AndOrList) -> bool {
    first_line(statement).contains("PIPESTATUS")
}

/// True for `set +e`, and false for `set -e`.
pub fn sets_ignore_failures(statement: &AndOrList) -> Option<bool> {
    let words = words(statement.first.seq.first()?);
    let ["set", option, rest @ ..] = &words[..] else { return None };
    let is_errexit = option.contains('e') || rest.first() == Some(&"errexit");
    (is_errexit && option.starts_with(['+', '-']) && *option != "--")
        .then(|| option.starts_with('+'))
}

/// Whether the script runs jobs side by side for their results. One that kills a job, or waits for
/// a certain one, looks after them itself.
pub fn waits_for_all_jobs(tokens: &[&str]) -> bool {
    let mut after_waits = tokens.windows(2).filter(|pair| pair[0] == "wait").peekable();
    after_waits.peek().is_some()
        && after_waits.all(|pair| matches!(pair[1], "\n" | ";" | "&&" | "||" | ")"))
        && !tokens.iter().any(|token| token.contains("kill"))
}

fn first_line(statement: &AndOrList) -> String {
    statement.first.to_string().lines().next().unwrap_or_default().into()
}

/// The program and its arguments, if it is a simple command.
fn words(command: &Command) -> Vec<&str> {
    let Command::Simple(simple) = command else { return Vec::new() };
    let arguments = simple.suffix.iter().flat_map(|it| &it.0).filter_map(|item| match item {
        CommandPrefixOrSuffixItem::Word(word) => Some(word),
        _ => None,
    });
    simple.word_or_name.iter().chain(arguments).map(|word| word.value.as_str()).collect()
}
