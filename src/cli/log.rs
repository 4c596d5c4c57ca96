//! `spinney log`, and the part of a log that other commands print.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{Which, output};
use crate::glyph::RULE;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::output::{GetWholeLog, LogName};
use crate::script::excerpt;
use crate::session::view::{GateStatus, GateView, SessionView};
use crate::text;

#[derive(clap::Args)]
pub struct Log {
    #[command(flatten)]
    which: Which,
    /// A gate, a server, or `setup` [default: the gates that failed, or else every log]
    #[arg(value_name = "GATE")]
    gate: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    text: String,
}

impl Log {
    pub fn run(self, project: &Project) -> Result<()> {
        let session = self.which.show(project)?;
        let logs = match &self.gate {
            Some(name) => vec![log_called(&session, name)?],
            None => default_logs(&session),
        };
        ensure!(!logs.is_empty(), "{} has no logs yet", session.name);
        let read = |log: LogName| {
            Ok(Entry { name: log.title().into(), text: read(project, &session, log)? })
        };
        let entries: Vec<_> = logs.into_iter().map(read).collect::<Result<_>>()?;
        match &entries[..] {
            _ if self.json => output::json(&entries),
            [only] if self.gate.is_some() => output::line(&only.text),
            all => {
                output::line(&String::from_iter(all.iter().map(|it| titled(&it.name, &it.text))))
            }
        }
    }
}

fn log_called(session: &SessionView, name: &str) -> Result<LogName> {
    let all = LogName::all_of(session);
    let log = all.iter().find(|log| log.title() == name);
    let log = log.with_context(|| text::unknown("log", name, all.iter().map(LogName::title)))?;
    ensure!(has_output(session, log), "{name} has no output for {} yet", session.name);
    Ok(log.clone())
}

fn default_logs(session: &SessionView) -> Vec<LogName> {
    let failed = session.gates.iter().filter(|gate| has_failed(gate));
    let mut logs: Vec<_> = failed.map(|gate| LogName::Gate(gate.name.clone())).collect();
    if logs.is_empty() {
        logs = LogName::all_of(session);
    }
    logs.retain(|log| has_output(session, log));
    logs
}

fn has_failed(gate: &GateView) -> bool {
    gate.earlier_status.unwrap_or(gate.status) == GateStatus::Failed
}

fn has_output(session: &SessionView, log: &LogName) -> bool {
    log.path_in(session).is_some() || !findings(session, log).is_empty()
}

/// A scan runs no command, so what it found is its output.
fn findings(session: &SessionView, log: &LogName) -> String {
    let is_meant = |gate: &&GateView| matches!(log, LogName::Gate(name) if *name == gate.name);
    let findings = session.gates.iter().filter(is_meant).flat_map(|gate| &gate.findings);
    findings.map(|finding| format!("{finding}\n")).collect()
}

fn read(project: &Project, session: &SessionView, log: LogName) -> Result<String> {
    match log.path_in(session) {
        Some(_) => client::ask(project, GetWholeLog { session: session.id, log }),
        None => Ok(findings(session, &log)),
    }
}

fn titled(name: &str, text: &str) -> String {
    format!("{RULE}{RULE} {name} {RULE}{RULE}\n{}\n\n", text.trim_end())
}

/// The part of each failed gate's output that explains the failure.
pub fn failures(project: &Project, session: &SessionView) -> Result<String> {
    let mut report = String::new();
    for gate in session.gates.iter().filter(|it| has_failed(it) && it.findings.is_empty()) {
        let whole = read(project, session, LogName::Gate(gate.name.clone()))?;
        let mut part = excerpt::of(&whole);
        if part != whole {
            let (name, gate) = (&session.name, shlex::try_quote(&gate.name)?);
            part = format!("{}\n`spinney log {name} {gate}` prints all of it", part.trim_end());
        }
        if !part.is_empty() {
            report += &titled(&gate.name, &part);
        }
    }
    Ok(report)
}
