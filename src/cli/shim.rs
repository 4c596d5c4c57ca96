//! This binary under another program's name. It becomes that program, under a lock if need be.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::lock;
use super::output::say;
use crate::guard::{self, shim::Answer};
use crate::lock::shim::{Shim, Table};

pub fn run(shim: Shim) -> Result<ExitCode> {
    let Some(mut command) = shim.real_program() else {
        say(&format!("{}: command not found", shim.words[0].display()));
        return Ok(127.into());
    };
    let Table { project, rules } = Table::read(&shim.dir)?;
    if shim.words[0] == "git" && guard::shim::applies() {
        command = match guard::shim::answer(&command, &shim.words[1..], &project)? {
            Answer::Run(command) => command,
            Answer::Ended(status) => return Ok((status.code().unwrap_or(1) as u8).into()),
            Answer::Print(text) if text.is_empty() => return Ok(ExitCode::SUCCESS),
            Answer::Print(text) => {
                return Ok(writeln!(std::io::stdout(), "{text}")
                    .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS));
            }
        };
    } else {
        command.args(&shim.words[1..]);
    }
    let words: Vec<String> = shim.words.iter().map(|word| word.to_string_lossy().into()).collect();
    let resources = Vec::from_iter(rules.needed_by(&words));
    if resources.is_empty() {
        return Ok(lock::exec(command));
    }
    lock::Lock::of(resources, shim.words).run_as(&project, command)
}
