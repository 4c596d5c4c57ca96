//! Fair locks on shared resources. They need no daemon, and the kernel frees them.
//!
//! Each request is a file in one folder, and counts for as long as its owner has it locked
//! (`table`). Whose turn it is follows from those files alone (`queue`).

mod keeper;
mod obstacle;
pub mod ports;
mod postgres;
mod queue;
mod record;
pub mod shim;
mod signal_probe;
pub mod status;
mod steer;
mod table;
mod ticket;
mod times;
mod watch;
mod wrapper;

use anyhow::Result;

use crate::config::Config;
use crate::process::tree::Marker;
use crate::project::Project;

pub use postgres::Unavailable;
pub use record::Claim;
use record::{Record, Resource};
use status::LockStatus;
pub use steer::{end, put_first};
use table::Table;
pub use ticket::{Deadlock, Ticket};
pub use watch::Watch;
pub use wrapper::Wrapper;

/// The exit status of a command that did not get its locks: `EX_TEMPFAIL`.
pub const EXIT_NOT_LOCKED: u8 = 75;

/// The folder in which locks are kept, which a sandbox must let commands write to.
pub fn dir(project: &Project) -> std::path::PathBuf {
    Table::of(project).dir
}

/// Every resource, idle or not. One that has left the config is listed while it is in use.
pub fn status(project: &Project, config: &Config) -> Result<Vec<LockStatus>> {
    let table = Table::of(project);
    let records = table.read()?;
    let in_use = records.iter().flat_map(|record| &record.claims);
    let mut resources: std::collections::BTreeMap<_, _> = in_use
        .filter(|claim| claim.resource == Resource::new(project, config, &claim.resource.name))
        .map(|claim| (&claim.resource.name, claim.slots))
        .collect();
    resources.extend(config.resources.iter().map(|(name, resource)| (name, resource.slots.get())));
    let describe = |(name, slots): (&String, u32)| {
        let resource = Resource::new(project, config, name);
        let user = |record: &Record| record.user.clone();
        let is_at_server =
            |record: &&Record| record.wanted_from_server().any(|claim| claim.resource == resource);
        let (at_server, holders): (Vec<_>, _) =
            queue::holders(&records, &resource).into_values().partition(is_at_server);
        let queued = records.iter().filter(|record| record.wants(&resource));
        LockStatus {
            resource: name.clone(),
            slots,
            holders: holders.into_iter().map(user).collect(),
            waiting: at_server.into_iter().chain(queued).map(user).collect(),
            usual_ms: times::usual_ms(&table, &resource),
        }
    };
    Ok(resources.into_iter().map(describe).collect())
}

/// Calls `on_change`, on another thread, whenever [`status`] may have a new answer.
pub fn watch(project: &Project, on_change: impl Fn() + Send + Sync + 'static) -> Result<Watch> {
    Watch::start(Table::of(project), |_| true, move |_| on_change())
}

/// Tells `on_change` which resource, if any, a command of `run` is waiting for.
/// Waiting for another command of the same run is that run's own time, and is left out.
pub fn watch_run(
    project: &Project,
    run: Marker,
    on_change: impl Fn(Option<String>) + Send + 'static,
) -> Result<Watch> {
    let is_ours = move |record: &Record| record.user.run.as_deref() == Some(run.as_str());
    Watch::start(Table::of(project), is_ours, move |ours| {
        let mut wanted = ours.iter().flat_map(Record::wanted);
        let awaited = wanted.find(|claim| queue::holders(ours, &claim.resource).is_empty());
        let awaited = awaited.or(ours.iter().flat_map(Record::wanted_from_server).next());
        on_change(awaited.map(|claim| claim.resource.name.clone()));
    })
}
