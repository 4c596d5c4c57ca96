//! Makes a script fail when any of its lines, or any part of a pipe, does.
//!
//! The shell's own options cannot: `set -e` passes over `a && b` and `! a`, dash has no `pipefail`,
//! and where there is one it fails `yes | head`. So checks are inserted into the script, whose own
//! text and line numbers stay as they are.

mod idioms;
#[cfg(test)]
mod tests;
mod tokens;

use std::path::Path;

use anyhow::{Result, bail};
use brush_parser::ast::{
    AndOr, AndOrList, Command, CompoundCommand, CompoundList, CompoundListItem, Pipeline,
    SeparatorOperator,
};

use super::quoted;
use idioms::Jump;
use tokens::Tokens;

/// The shell functions that the inserted checks call. They are joined into the script's first line.
const FUNCTIONS: &str = include_str!("strict/functions.sh");

/// The script that `sh -c` should get. It keeps the statuses of its pipes in files in `scratch`.
pub fn strict(script: &str, scratch: &Path) -> Result<String> {
    let (tokens, program) = Tokens::parse(script)?;
    let collects_jobs = idioms::waits_for_all_jobs(&tokens.texts());
    let mut writer = Writer { tokens, collects_jobs, ignores_failures: false };
    let items = program.complete_commands.into_iter().flat_map(|list| list.0).collect();
    let top = Context { leave: Some("exit"), is_last: true, is_condition: false, shell: 0 };
    writer.list(&CompoundList(items), top)?;
    let Some(checked) = writer.tokens.edited() else { return Ok(script.into()) };
    let code = FUNCTIONS.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let (scratch, code) = (quoted(&scratch.to_string_lossy()), Vec::from_iter(code).join(" "));
    Ok(format!("_spinney_scratch={scratch}; {code} {checked}"))
}

/// What a failure means at one place in the script.
#[derive(Clone, Copy)]
struct Context {
    /// `exit` or `return`. `None` where the script deals with a failure itself.
    leave: Option<&'static str>,
    /// The status here becomes that of the script, function or subshell, with no check.
    is_last: bool,
    /// The command is a condition, as after `if` or `!`, so its failure does not fail the script.
    is_condition: bool,
    /// Tells subshells apart, since each can wait only for its own jobs.
    shell: usize,
}

impl Context {
    fn condition(self) -> Self {
        Self { leave: None, is_condition: true, ..self }
    }

    fn subshell(self, shell: usize) -> Self {
        Self { leave: (!self.is_condition).then_some("exit"), is_last: true, shell, ..self }
    }
}

/// Goes through the syntax tree and the tokens side by side, as the tree lacks many positions.
struct Writer<'a> {
    tokens: Tokens<'a>,
    collects_jobs: bool,
    /// True after `set +e`, which turns the checks off.
    ignores_failures: bool,
}

impl Writer<'_> {
    fn list(&mut self, list: &CompoundList, outer: Context) -> Result<()> {
        for (index, CompoundListItem(statement, separator)) in list.0.iter().enumerate() {
            let next = list.0.get(index + 1).map(|item| &item.0);
            let context = Context { is_last: outer.is_last && next.is_none(), ..outer };
            self.tokens.skip_separators();
            self.ignores_failures =
                idioms::sets_ignore_failures(statement).unwrap_or(self.ignores_failures);
            if matches!(separator, SeparatorOperator::Async) {
                self.job(statement, context)?;
            } else if self.ignores_failures || next.is_some_and(idioms::reads_pipe_statuses) {
                self.statement(statement, context.condition())?;
            } else if next.is_some_and(idioms::reads_status) {
                self.statement(statement, Context { leave: None, ..context })?;
            } else {
                self.checked(statement, context)?;
            }
        }
        self.tokens.skip_separators();
        Ok(())
    }

    fn checked(&mut self, statement: &AndOrList, context: Context) -> Result<()> {
        let line = self.tokens.line();
        self.statement(statement, context)?;
        let Some(leave) = context.leave.filter(|_| !context.is_last) else { return Ok(()) };
        match statement.additional.last().and_then(idioms::jump_if_true) {
            // A loop that never got to its `break` has failed, as when all retries do.
            Some(Jump::Break) => {}
            Some(_) => self.tokens.append("; :"),
            None => self.tokens.append(format!("; _spinney_check {line} || {leave}")),
        }
        Ok(())
    }

    fn job(&mut self, statement: &AndOrList, context: Context) -> Result<()> {
        let context = if self.collects_jobs { context } else { context.condition() };
        self.statement(statement, context.subshell(self.tokens.position()))?;
        self.tokens.expect(&["&"])?;
        if self.collects_jobs {
            let jobs = format!("_spinney_jobs{}", context.shell);
            let end = if self.tokens.is_at("\n") { "" } else { "; " };
            self.tokens.append(format!(" {jobs}=\"${{{jobs}-}} $!\"{end}"));
        }
        Ok(())
    }

    fn statement(&mut self, statement: &AndOrList, outer: Context) -> Result<()> {
        for (index, (_, pipeline)) in statement.iter().enumerate() {
            if index > 0 {
                self.tokens.skip_keyword();
            }
            let rest = &statement.additional[index..];
            let fallback = rest.iter().find_map(|part| match part {
                AndOr::Or(fallback) => Some(fallback),
                AndOr::And(_) => None,
            });
            let context = match fallback {
                _ if pipeline.bang || rest.first().and_then(idioms::jump_if_true).is_some() => {
                    outer.condition()
                }
                Some(fallback) if idioms::is_true(fallback) => outer.condition(),
                Some(fallback) if idioms::jump(fallback) != Some(Jump::Fail) => {
                    Context { leave: None, ..outer }
                }
                _ => Context { is_last: outer.is_last || !rest.is_empty(), ..outer },
            };
            self.pipeline(pipeline, context)?;
        }
        Ok(())
    }

    fn pipeline(&mut self, pipeline: &Pipeline, context: Context) -> Result<()> {
        let stages = &pipeline.seq;
        // In `! lint | grep -q error`, a failure of `lint` would turn the answer into a pass.
        let is_checked =
            stages.len() > 1 && (!context.is_condition || idioms::ends_in_tee(pipeline));
        let drain = if idioms::may_never_end(pipeline) { "" } else { " _spinney_drain;" };
        self.tokens.skip_any(&["!"]);
        let line = self.tokens.line();
        for (index, stage) in stages.iter().enumerate() {
            if index > 0 {
                self.tokens.skip_keyword();
            }
            if is_checked {
                // `&& :` keeps the script's own `set -e` from acting on an earlier status.
                self.tokens.prepend(if index == 0 { "{ _spinney_open && :; { ( " } else { "{ ( " });
            }
            if index == 0 && pipeline.timed.is_some() {
                self.tokens.skip_any(&["time", "-p", "!"]);
            }
            let shell = self.tokens.position();
            self.command(stage, if stages.len() > 1 { context.subshell(shell) } else { context })?;
            if is_checked {
                self.tokens.append(match index {
                    0 => " ) || _spinney_note; }".into(),
                    _ if index + 1 < stages.len() => format!(" ) || _spinney_note;{drain} }}"),
                    _ => format!(" );{drain} }}; _spinney_close {line}; }}"),
                });
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &Command, context: Context) -> Result<()> {
        match command {
            Command::Simple(_) if self.collects_jobs && self.tokens.is_at("wait") => {
                self.tokens.prepend(format!("_spinney_wait _spinney_jobs{} ", context.shell));
            }
            Command::Simple(_) => {}
            Command::Compound(compound, _) => self.compound(compound, context)?,
            Command::ExtendedTest(test, _) => self.tokens.skip_to_end_of(&test.loc)?,
            Command::Function(function) => {
                self.tokens.skip_function_name();
                let body = Context {
                    leave: Some("return"),
                    is_last: true,
                    is_condition: false,
                    ..context
                };
                self.compound(&function.body.0, body)?;
            }
        }
        self.tokens.skip_words_and_redirections();
        Ok(())
    }

    fn compound(&mut self, compound: &CompoundCommand, context: Context) -> Result<()> {
        let (group, body) = match compound {
            CompoundCommand::Arithmetic(it) => return self.tokens.skip_to_end_of(&it.loc),
            CompoundCommand::Coprocess(_) => bail!("`coproc` is not part of sh"),
            CompoundCommand::BraceGroup(it) => (&it.list, context),
            CompoundCommand::Subshell(it) => (&it.list, context.subshell(self.tokens.position())),
            CompoundCommand::ForClause(it) => {
                self.tokens.skip_to_start_of(&it.body.loc)?;
                (&it.body.list, Context { is_last: false, ..context })
            }
            CompoundCommand::ArithmeticForClause(it) => {
                self.tokens.skip_to_start_of(&it.body.loc)?;
                (&it.body.list, Context { is_last: false, ..context })
            }
            CompoundCommand::WhileClause(it) | CompoundCommand::UntilClause(it) => {
                self.after_keyword(&it.0, context.condition())?;
                (&it.1.list, Context { is_last: false, ..context })
            }
            CompoundCommand::IfClause(it) => {
                let others = it.elses.iter().flatten().map(|it| (it.condition.as_ref(), &it.body));
                for (condition, body) in [(Some(&it.condition), &it.then)].into_iter().chain(others)
                {
                    if let Some(condition) = condition {
                        self.after_keyword(condition, context.condition())?;
                    }
                    self.after_keyword(body, context)?;
                }
                return self.tokens.expect(&["fi"]);
            }
            CompoundCommand::CaseClause(it) => {
                self.tokens.skip_to("in")?;
                self.tokens.skip_keyword();
                for case in &it.cases {
                    self.tokens.skip_to(")")?;
                    self.after_keyword(
                        case.cmd.as_ref().unwrap_or(&CompoundList(vec![])),
                        context,
                    )?;
                    self.tokens.skip_any(&[";;", ";&", ";;&", "\n"]);
                }
                return self.tokens.expect(&["esac"]);
            }
        };
        self.after_keyword(group, body)?;
        self.tokens.expect(&["}", ")", "done"])
    }

    fn after_keyword(&mut self, list: &CompoundList, context: Context) -> Result<()> {
        self.tokens.skip_keyword();
        self.list(list, context)
    }
}
