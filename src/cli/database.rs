//! Asks about a database server that `.env` names.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::output;
use crate::process;
use crate::project::Project;
use crate::setup::databases::Undecided;

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && !process::is_run_by_agent()
}

/// Shows the choices and offers the first. Says whether the user took it.
pub fn offer(project: &Project, undecided: &Undecided) -> Result<bool> {
    output::line(&undecided.to_string())?;
    let agrees = can_ask() && output::ask("\nLet agents and gates use this database?")?;
    if agrees {
        undecided.share(project)?;
    }
    Ok(agrees)
}
