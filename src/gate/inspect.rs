//! Reads a snapshot's changes once: for scans, for flags, and for their size.

use std::time::Instant;

use anyhow::Result;

use super::flags::Flagger;
use super::scan::Scan;
use crate::config::{self, Config, GateKind};
use crate::repo::edits;
use crate::session::changes::Snapshot;
use crate::session::event::{GateRun, Inspection};
use crate::worktree::Worktree;
use crate::worktree::unresolved;

/// Gives a run for each scan in `names`.
pub fn inspect(
    worktree: &Worktree,
    snapshot: &Snapshot,
    config: &Config,
    names: &[String],
) -> Result<Inspection> {
    let started = Instant::now();
    let mut inspection = Inspection::default();
    let mut scans = Vec::new();
    for gate in &config.gates {
        if gate.kind() == GateKind::Scan && names.contains(&gate.name) {
            match Scan::of(gate, worktree, snapshot) {
                Ok(scan) => scans.push((&gate.name, scan)),
                // A pattern that is too large to compile fails its own scan. The flags are still
                // worked out.
                Err(why) => {
                    let run = GateRun::could_not_run(&format!("{why:#}"));
                    inspection.runs.insert(gate.name.clone(), run);
                }
            }
        }
    }
    let flagger = Flagger::new(config)?;
    let files = edits::read_edits(worktree.repo(), snapshot, |edit| {
        let hits: Vec<_> = scans.iter().map(|(_, scan)| scan.read(edit)).collect();
        let size = if edit.is_binary { (0, 0) } else { (edit.added.count(), edit.removed.count()) };
        (hits, flagger.read(edit), size)
    })?;
    for (place, (name, scan)) in scans.iter().enumerate() {
        let run = scan.conclude(files.iter().filter_map(|(hits, ..)| hits[place].as_ref()));
        inspection.runs.insert((*name).clone(), GateRun { duration: started.elapsed(), ..run });
    }
    for (_, flags, (added, removed)) in files {
        inspection.flags.extend(flags);
        inspection.added += added;
        inspection.removed += removed;
    }
    inspection.flags.extend(super::reverts::flags(worktree, snapshot)?);
    if let Some(run) = inspection.runs.get_mut(config::BUILT_IN_GATE) {
        super::scan::fail_for_conflicts(
            run,
            &unresolved::paths(worktree, snapshot)?,
            &worktree.base,
        );
    }
    Ok(inspection)
}
