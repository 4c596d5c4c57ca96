//! One request, from joining the queue to giving its resources back.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::obstacle::{Obstacle, describe};
use super::postgres::{Holder, Request, Server, Unavailable, Update};
use super::record::{Claim, Record};
use super::status::LockUser;
use super::table::Table;
use super::{keeper, queue};
use crate::config::hide_passwords;
use crate::process::{variable, vars};
use crate::project::Project;
use crate::text;

/// The most of a command's text that is recorded: enough to recognise it.
const LONGEST_COMMAND: usize = 300;

/// A place in the queue, and then the resources themselves, until it is dropped.
pub struct Ticket {
    table: Table,
    record: Record,
    file: File,
    obstacle: Option<Obstacle>,
    /// The requests whose end sends a message on `ended`.
    followed: HashSet<String>,
    ended: (Sender<io::Result<()>>, Receiver<io::Result<()>>),
    /// The advisory locks to ask for once it is this request's turn on this machine.
    requests: Vec<Request>,
    holder: Option<Holder>,
    updates: Option<Receiver<Update>>,
    obstacle_at_server: Option<Obstacle>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "deadlock: this command needs {0}. It was not run. Take these resources in one `spinney lock`"
)]
pub struct Deadlock(String);

impl Ticket {
    /// Takes the resources if they are free, and otherwise joins the queue. The session and the
    /// enclosing locks are those in this process's environment. The error may be a [`Deadlock`].
    pub fn join(project: &Project, mut claims: Vec<Claim>, command: &str) -> Result<Self> {
        let table = Table::of(project);
        let (_guard, mut records) = table.edit()?;
        let inherited = variable(vars::LOCKS).unwrap_or_default();
        let enclosing =
            || records.iter().filter(|record| inherited.split(',').any(|id| id == record.id));
        for claim in &mut claims {
            // Holding the slot too keeps it taken if this command outlives the outer one.
            claim.held = enclosing().find_map(|outer| outer.slot_of(&claim.resource));
            if let Some(remote) = &mut claim.remote {
                let outer = enclosing().flat_map(|outer| &outer.claims);
                let mut same = outer.filter(|outer| outer.resource == claim.resource);
                remote.held = same.find_map(|outer| outer.remote.as_ref()?.held);
            }
        }
        let requests = requests_for(&claims)?;
        let command = hide_passwords(command);
        let mut record = Record {
            id: uuid::Uuid::new_v4().simple().to_string(),
            number: records.last().map_or(0, |last| last.number + 1),
            user: LockUser {
                session: variable(vars::CHECKED_SESSION).or_else(|| variable(vars::SESSION)),
                pid: std::process::id(),
                command: text::one_line(&command.chars().take(LONGEST_COMMAND).collect::<String>()),
                since: Timestamp::now(),
                run: variable(vars::RUN),
            },
            within: enclosing().map(|outer| outer.id.clone()).collect(),
            claims,
        };
        records.push(record.clone());
        if let Some(links) = queue::cycle(&records, &record) {
            let link = |(resource, holder): queue::Link| {
                format!("{}, held by {}", resource.name, describe(&holder.user))
            };
            let chain = links.into_iter().map(link).collect::<Vec<_>>().join(", which waits for ");
            return Err(Deadlock(chain + ", which waits for this command").into());
        }
        let obstacle = take_turn(&records, &mut record);
        let file = table.add(&record)?;
        let obstacle_at_server =
            requests.first().map(|first| Obstacle::at_server(first.name.clone(), "others".into()));
        Ok(Self {
            table,
            record,
            file,
            obstacle,
            followed: HashSet::new(),
            ended: mpsc::channel(),
            requests,
            holder: None,
            updates: None,
            obstacle_at_server,
        })
    }

    /// `None` once the resources are held.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        self.obstacle.as_ref().or(self.obstacle_at_server.as_ref())
    }

    /// Sleeps until the resources are held or `limit` has passed. A server always gets the time
    /// to answer once. The error may be [`Unavailable`].
    pub fn wait(&mut self, limit: Duration) -> Result<()> {
        let started = Instant::now();
        while let Some(obstacle) = &self.obstacle {
            let Some(left) = limit.checked_sub(started.elapsed()) else { break };
            if self.followed.insert(self.record.id.clone()) {
                self.table.on_wake(&self.record.id, self.ended.0.clone())?;
            }
            for id in &obstacle.blockers {
                if self.followed.insert(id.clone()) {
                    let ended = self.ended.0.clone();
                    self.table.when_ended(id, move |result| drop(ended.send(result)))?;
                }
            }
            if let Ok(result) = self.ended.1.recv_timeout(left) {
                result.context("cannot wait for a lock")?;
            }
            let (_guard, records) = self.table.edit()?;
            self.obstacle = take_turn(&records, &mut self.record);
            if self.obstacle.is_none() {
                self.table.update(&self.record)?;
            }
        }
        if self.obstacle.is_none() && self.needs_server() {
            self.wait_for_servers(started, limit)?;
        }
        Ok(())
    }

    pub(super) fn needs_server(&self) -> bool {
        self.obstacle_at_server.is_some()
    }

    fn wait_for_servers(&mut self, started: Instant, limit: Duration) -> Result<()> {
        let mut is_first_answer = self.holder.is_none();
        if is_first_answer {
            let who = [
                Some("spinney".into()),
                std::env::var("USER").ok(),
                self.record.user.session.clone(),
            ];
            let who = who.into_iter().flatten().collect::<Vec<_>>().join(" ");
            let (holder, updates) = Holder::start(std::mem::take(&mut self.requests), who)?;
            (self.holder, self.updates) = (Some(holder), Some(updates));
        }
        let updates = self.updates.as_ref().context("the lock is no longer followed")?;
        let slots = loop {
            let left = limit.saturating_sub(started.elapsed());
            match updates.recv_timeout(if is_first_answer { Duration::MAX } else { left }) {
                Ok(Update::Held(slots)) => break slots,
                Ok(Update::Taken { name, by }) => {
                    self.obstacle_at_server = Some(Obstacle::at_server(name, by));
                }
                Ok(Update::Failed(why)) => {
                    return Err(Unavailable(format!("{why}. The command was not run")).into());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => return Ok(()),
                Err(error) => return Err(error).context("cannot wait for PostgreSQL"),
            }
            is_first_answer = false;
        };
        for claim in &mut self.record.claims {
            let taken = slots.iter().find(|(name, _)| *name == claim.resource.name);
            if let (Some(remote), Some((_, slot))) = (&mut claim.remote, taken) {
                remote.held = Some(*slot);
            }
        }
        self.obstacle_at_server = None;
        self.record.user.since = Timestamp::now();
        self.table.update(&self.record)
    }

    /// Calls `stop`, on another thread, if an advisory lock that is now held gets lost.
    pub fn on_loss(&mut self, stop: impl FnOnce(Unavailable) + Send + 'static) {
        let Some(updates) = self.updates.take() else { return };
        std::thread::spawn(move || {
            if let Ok(Update::Failed(why)) = updates.recv() {
                stop(Unavailable(format!("{why}. The command was stopped")));
            }
        });
    }

    /// A command may end before a silent loss shows, and then its result proves nothing.
    pub fn confirm(&self) -> Result<(), Unavailable> {
        if self.holder.as_ref().is_none_or(Holder::still_holds) {
            return Ok(());
        }
        Err(Unavailable("lost the PostgreSQL connection, so the result does not count".into()))
    }

    /// Waits for nested commands that re-entered an advisory lock, since they rely on this ticket's
    /// connection.
    pub(super) fn wait_for_nested(&self) {
        let is_ours = |claim: &Claim| {
            claim.remote.is_some() && self.record.slot_of(&claim.resource).is_some()
        };
        let borrows = |other: &Record| {
            other.within.contains(&self.record.id) && other.claims.iter().any(is_ours)
        };
        while let Ok((guard, records)) = self.table.edit() {
            let Some(borrower) = records.into_iter().find(borrows) else {
                return self.table.remove(&self.record.id);
            };
            drop(guard);
            let (ended, has_ended) = mpsc::channel();
            let _ = self.table.when_ended(&borrower.id, move |result| drop(ended.send(result)));
            let Ok(Ok(())) = has_ended.recv() else { return };
        }
    }

    /// Makes the ticket last as long as this process, through an `exec` too.
    /// Call it before [`Self::wait`], while the process has one thread.
    pub(super) fn keep_through_exec(&self) -> Result<()> {
        keeper::start(&self.file, || self.table.remove(&self.record.id))
            .context("cannot start the process that keeps the lock")
    }

    /// Tells `command` its slots, and lets it re-enter these locks.
    pub fn export_to(&self, command: &mut Command) {
        let Record { id, within, claims, .. } = &self.record;
        command.env(vars::LOCKS, [within, std::slice::from_ref(id)].concat().join(","));
        let slot = |claim: &Claim| claim.slot().unwrap_or_default().to_string();
        for claim in claims {
            let name = claim.resource.name.to_ascii_uppercase();
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            command.env(format!("{}_{name}", vars::SLOT), slot(claim));
            for (name, value) in &claim.env {
                command.env(name, text::fill(value, &[("slot", &slot(claim))]));
            }
        }
        // A resource with one slot must not hide the slot that picks an outer holder's database.
        let telling = claims.iter().find(|claim| claim.slots > 1);
        if let Some(claim) = telling.or(claims.first().filter(|_| within.is_empty())) {
            command.env(vars::SLOT, slot(claim));
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.table.remove(&self.record.id);
    }
}

fn requests_for(claims: &[Claim]) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    for claim in claims.iter().filter(|claim| claim.needs_server()) {
        let (name, Some(remote)) = (claim.resource.name.clone(), &claim.remote) else { continue };
        let server = Server::at(&remote.url)
            .with_context(|| format!("cannot use the `postgres` URL of {name}"))?;
        requests.push(Request { name, slots: claim.slots, server });
    }
    Ok(requests)
}

/// Gives `record` its slots, or says what is in the way.
fn take_turn(records: &[Record], record: &mut Record) -> Option<Obstacle> {
    match queue::turn(records, record) {
        Ok(claims) => {
            record.claims = claims;
            record.user.since = Timestamp::now();
            None
        }
        Err(line) => Some(Obstacle::in_line(&line)),
    }
}
