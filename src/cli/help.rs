//! Groups the commands and gives them examples, both from `examples.txt`. Only help pays for it.

use std::fmt::Write;

use clap::error::ErrorKind;
use clap::{Command, CommandFactory, Parser};

use super::Cli;

/// A command belongs to the heading above its first example.
const EXAMPLES: &str = include_str!("examples.txt");
/// For a command without an example.
const UNGROUPED: &str = "Other";

pub fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|error| match error.kind() {
        ErrorKind::DisplayHelp => definition().try_get_matches().err().unwrap_or(error).exit(),
        _ => super::guesses::explain(&error).unwrap_or(error).exit(),
    })
}

/// The whole command line, with nothing deferred.
pub fn built() -> Command {
    let (declared, mut root) = (Cli::command(), Cli::command());
    root.build();
    // Building puts the doc comment of a deferred struct in place of its command's description.
    root.mut_subcommands(|command| {
        let about = declared.find_subcommand(command.get_name()).and_then(Command::get_about);
        match about {
            Some(about) => command.about(about.clone()),
            None => command,
        }
    })
}

/// [`built`], with the groups and the examples.
pub fn definition() -> Command {
    let root = built();
    let (header, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let width = visible(&root).map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut list = String::new();
    for (heading, commands) in groups(&root) {
        let _ = writeln!(list, "\n{header}{heading}:{header:#}");
        for command in commands {
            let (name, about) = (command.get_name(), about(command));
            let _ = writeln!(list, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{list}\n\
         {header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
        .after_help("`spinney COMMAND --help` has a command's options and examples.")
        .mut_subcommands(with_examples)
}

fn with_examples(command: Command) -> Command {
    let header = *command.get_styles().get_header();
    let lines: String = examples(&command).lines().map(|line| format!("\n  {line}")).collect();
    command.after_help(format!("{header}Examples:{header:#}{lines}")).mut_subcommands(with_examples)
}

pub fn visible(parent: &Command) -> impl Iterator<Item = &Command> {
    parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
}

pub fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// Every visible command under its heading.
pub fn groups(root: &Command) -> Vec<(&'static str, Vec<&Command>)> {
    let mut left: Vec<_> = visible(root).collect();
    let mut groups = Vec::new();
    for (heading, lines) in EXAMPLES.split("## ").filter_map(|group| group.split_once('\n')) {
        let take = |line| Some(left.remove(left.iter().position(|it| shows(line, it))?));
        groups.push((heading, lines.lines().filter_map(take).collect()));
    }
    groups.extend((!left.is_empty()).then_some((UNGROUPED, left)));
    groups
}

/// One a line, with their comments aligned.
pub fn examples(command: &Command) -> String {
    let lines = || EXAMPLES.lines().filter(|line| shows(line, command));
    let width = lines().filter_map(|line| line.find("  #")).max().unwrap_or(0);
    let aligned = |line: &str| match line.split_once("  #") {
        Some((example, comment)) => format!("{example:width$}  #{comment}\n"),
        None => format!("{line}\n"),
    };
    lines().map(aligned).collect()
}

fn shows(example: &str, command: &Command) -> bool {
    let rest = command.get_bin_name().and_then(|words| example.split_once(words));
    rest.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with(' '))
}
