//! A session in words, as several commands print it.

use std::time::Duration;

use super::output::table;
use crate::glyph::FLAG;
use crate::session::view::{Cause, GateStatus, GateView, SessionView};
use crate::text;

/// `name: state`, and the detail if there is one.
pub fn status(session: &SessionView) -> String {
    let detail = session.detail.as_ref().map(|detail| format!(" ({detail})"));
    format!("{}: {}{}", session.name, session.word(), detail.unwrap_or_default())
}

/// The gates, what they found, the caveats and the flags.
pub fn checks(session: &SessionView) -> String {
    let row = |gate: &GateView| {
        let time = gate.duration_ms.map(|ms| text::duration(Duration::from_millis(ms)));
        let log = gate.log.as_ref().filter(|_| gate.status == GateStatus::Failed);
        let remarks = [
            gate.on_github.then(|| "on GitHub".to_owned()),
            (!gate.required && !gate.on_github).then(|| "advisory".to_owned()),
            gate.at_landing.then(|| "runs as it lands".to_owned()),
            gate.earlier_status.map(|status| format!("{status} on earlier files")),
            gate.tests.map(|tests| tests.to_string()),
            gate.detail.clone(),
            (gate.cause == Some(Cause::Base)).then(|| format!("fails on {} too", session.base)),
            gate.url
                .clone()
                .filter(|_| matches!(gate.status, GateStatus::Failed | GateStatus::NeedsHuman)),
            log.map(|log| format!("log: {}", log.display())),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        [
            format!("{} {}", gate.status.glyph(), gate.name),
            gate.status.to_string(),
            time.unwrap_or_default(),
            remarks,
        ]
    };
    let mut lines = table(session.gates.iter().map(row));
    for gate in &session.gates {
        lines.extend(gate.findings.iter().map(|finding| format!("  {finding}\n")));
        lines.extend(
            gate.criteria
                .iter()
                .map(|it| format!("  {} {}: {}\n", it.status().glyph(), it.text, it.evidence)),
        );
        lines.extend(gate.artifacts.iter().map(|file| format!("  kept {}\n", file.display())));
        lines.extend(gate.unseen_notice().map(|notice| format!("  {notice}\n")));
    }
    lines.extend(session.caveats.iter().map(|caveat| format!("caveat: {caveat}\n")));
    lines + &flags(session)
}

pub fn conflicts(session: &SessionView) -> String {
    let conflicts = session.conflicts.iter().map(|other| format!("conflicts with {other}\n"));
    conflicts.chain(session.overlaps.iter().map(|other| format!("overlaps {other}\n"))).collect()
}

pub fn flags(session: &SessionView) -> String {
    let flags = crate::session::flags::folded(&session.flags);
    flags.iter().map(|flag| format!("{FLAG} {}: {}\n", flag.path, flag.why)).collect()
}

pub fn status_with_url(session: &SessionView) -> String {
    let status = status(session);
    match session.pull_request.as_ref().filter(|pull| !status.contains(&pull.url)) {
        Some(pull) => format!("{status}\n{}", pull.url),
        None => status,
    }
}
