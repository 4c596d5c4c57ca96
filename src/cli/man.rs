//! `spinney man`: the reference of every command, as a man page or as `docs/cli.md`.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use clap::{Arg, Command};
use clap_mangen::roff::{Roff, bold, roman};

use super::{help, output};
use crate::exec::Launcher;

const CONVENTIONS: [(&str, &str); 3] = [
    (
        "Exit status",
        "0 when done, 1 when refused or failed, 2 on bad usage. `lock` and `shell` exit as their \
         command does, and `lock` with 75 if it did not get the lock.",
    ),
    (
        "Output",
        "Results go to stdout and messages to stderr. Colour and progress appear only on a \
         terminal. A closed pipe is not an error.",
    ),
    (
        "Completion",
        "Tab completes commands, options, sessions, issues, agents, branches and resources. It reads only \
         what is on disk, so it knows a remote tracker's issues from the last time they were \
         listed.",
    ),
];

#[derive(clap::Args)]
pub struct Man {
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
}

impl Man {
    pub fn run(self) -> Result<()> {
        let root = help::definition();
        if self.markdown {
            output::line(&markdown(&root))
        } else if io::stdout().is_terminal() {
            open(&page(&root)?)
        } else {
            output::bytes(&page(&root)?)
        }
    }
}

fn open(page: &[u8]) -> Result<()> {
    let mut file = tempfile::Builder::new().prefix("spinney-").suffix(".1").tempfile()?;
    file.write_all(page)?;
    // Ctrl+C is the pager's.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::new(AtomicBool::new(false)))?;
    let status = Launcher::new(std::process::Command::new("man").arg(file.path()))
        .wait()
        .context("`man` is needed to show the page; `spinney man --markdown` prints its text")?;
    ensure!(status.success(), "`man` failed ({status}); `spinney man --markdown` prints the text");
    Ok(())
}

/// What both forms say about one command.
struct Entry {
    name: String,
    about: String,
    usage: Vec<String>,
    options: Vec<(String, String)>,
    examples: String,
}

/// `command`, then those below it.
fn entries(command: &Command) -> Vec<Entry> {
    let usage = command.clone().render_usage().to_string();
    let entry = Entry {
        name: command.get_bin_name().unwrap_or_default().to_owned(),
        about: help::about(command),
        usage: usage.trim_start_matches("Usage:").lines().map(|it| it.trim().into()).collect(),
        options: options(command, |arg| !arg.is_global_set()),
        examples: help::examples(command),
    };
    std::iter::once(entry).chain(help::visible(command).flat_map(entries)).collect()
}

fn options(command: &Command, is_wanted: fn(&Arg) -> bool) -> Vec<(String, String)> {
    let describe = |arg: &Arg| {
        let short = arg.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
        let mut meaning = Vec::from_iter(arg.get_help().map(ToString::to_string));
        if arg.get_action().takes_values() {
            let values = arg.get_possible_values();
            let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
            meaning.extend((!values.is_empty()).then(|| format!("One of {}", values.join(", "))));
            let defaults = arg.get_default_values().iter();
            meaning.extend(defaults.map(|value| format!("By default {}", value.display())));
        }
        (format!("{short}{arg}"), meaning.join(". "))
    };
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    shown.filter(|arg| is_wanted(arg)).map(describe).collect()
}

fn page(root: &Command) -> Result<Vec<u8>> {
    let (man, mut page) = (clap_mangen::Man::new(root.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    // clap_mangen would refer to a page for each command; one page is easier to install and search.
    let mut roff = Roff::new();
    for (heading, commands) in help::groups(root) {
        roff.control("SH", [&*heading.to_uppercase()]);
        for entry in commands.into_iter().flat_map(entries) {
            for usage in &entry.usage {
                roff.control("SS", [usage.as_str()]);
            }
            roff.text([roman(entry.about + ".")]);
            for (syntax, meaning) in entry.options {
                roff.control("TP", []).text([bold(syntax)]).text([roman(meaning)]);
            }
            roff.control("PP", []).control("nf", []);
            for example in entry.examples.lines() {
                roff.text([roman(format!("$ {example}"))]);
            }
            roff.control("fi", []);
        }
    }
    for (heading, text) in CONVENTIONS {
        roff.control("SH", [&*heading.to_uppercase()]).text([roman(text)]);
    }
    roff.to_writer(&mut page)?;
    Ok(page)
}

fn markdown(root: &Command) -> String {
    let about = root.get_long_about().map(ToString::to_string).unwrap_or_default();
    let mut parts = vec![
        "# Command line".to_owned(),
        "<!-- Generated by `cargo run -- man --markdown > docs/cli.md`. -->".to_owned(),
        about,
    ];
    let groups = help::groups(root);
    let overview = groups.iter().map(|(heading, commands)| {
        let link = |it: &&Command| format!("[`{0}`](#spinney-{0})", it.get_name());
        ((*heading).to_owned(), commands.iter().map(link).collect::<Vec<_>>().join(" "))
    });
    parts.push(table("Group | Commands", overview));
    parts.extend(options_table(options(root, |_| true)));
    parts.extend(CONVENTIONS.map(|(heading, text)| format!("**{heading}.** {text}")));
    for (heading, commands) in groups {
        parts.push(format!("## {heading}"));
        for entry in commands.into_iter().flat_map(entries) {
            parts.push(format!("### {}\n\n{}.", entry.name, entry.about));
            parts.extend(entry.usage.iter().map(|usage| format!("`{usage}`")));
            parts.extend(options_table(entry.options));
            parts.push(format!("```sh\n{}```", entry.examples));
        }
    }
    parts.join("\n\n")
}

fn options_table(options: Vec<(String, String)>) -> Option<String> {
    let row = |(syntax, meaning)| (format!("`{syntax}`"), meaning);
    (!options.is_empty()).then(|| table("Argument | Meaning", options.into_iter().map(row)))
}

fn table(head: &str, rows: impl Iterator<Item = (String, String)>) -> String {
    let cell = |text: String| text.replace('|', "\\|");
    let rows: String = rows.map(|(a, b)| format!("\n| {} | {} |", cell(a), cell(b))).collect();
    format!("| {head} |\n| --- | --- |{rows}")
}
