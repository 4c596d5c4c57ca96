//! This binary under another program's name. It becomes that program, under a lock if need be.

use std::process::ExitCode;

use anyhow::Result;

use super::lock;
use super::output::say;
use crate::lock::shim::{Shim, Table};

pub fn run(shim: Shim) -> Result<ExitCode> {
    let Some(command) = shim.real_command() else {
        say(&format!("{}: command not found", shim.words[0].display()));
        return Ok(127.into());
    };
    let Table { project, rules } = Table::read(&shim.dir)?;
    let words: Vec<String> = shim.words.iter().map(|word| word.to_string_lossy().into()).collect();
    let resources = Vec::from_iter(rules.needed_by(&words));
    if resources.is_empty() {
        return Ok(lock::exec(command));
    }
    lock::Lock::of(resources, shim.words).run_as(&project, command)
}
