//! Opens an address in the user's browser.

use std::process::Command;

use anyhow::{Context, Result};

use super::Launcher;

/// Does not wait, since a browser that was not yet running may stay in the foreground.
pub fn open(url: &str) -> Result<()> {
    let chosen = std::env::var("BROWSER").ok().filter(|value| !value.trim().is_empty());
    let commands = match &chosen {
        Some(list) => list.split(':').filter_map(|entry| command(entry, url)).collect(),
        None => open::commands(url),
    };
    // Off the terminal, so that it neither draws over the UI nor ends with it.
    let start = |mut command: Command| Launcher::new(&mut command).silent().detach().ok();
    commands.into_iter().find_map(start).with_context(|| match chosen {
        Some(list) => format!("cannot run `{list}`; correct BROWSER"),
        None => "no browser was found; set BROWSER".into(),
    })
}

/// By convention, `%s` stands for the address, which otherwise comes last.
fn command(entry: &str, url: &str) -> Option<Command> {
    let words = shlex::split(entry)?;
    let (program, options) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(options.iter().map(|option| option.replace("%s", url)));
    command.args((!entry.contains("%s")).then_some(url));
    Some(command)
}
