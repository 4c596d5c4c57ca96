//! What one request says about itself to all the others.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::status::LockUser;
use crate::config::{Config, PostgresUrl, Scope};
use crate::project::Project;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    /// Tells one repository's `db` from another's. Empty for a resource of the whole machine.
    pub scope: String,
    pub name: String,
}

impl Resource {
    pub fn new(project: &Project, config: &Config, name: &str) -> Self {
        if config.resources.get(name).is_some_and(|resource| resource.scope == Scope::Machine) {
            return Self { scope: String::new(), name: name.to_owned() };
        }
        let scope = project.state.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { scope, name: name.to_owned() }
    }
}

/// The need for one slot of one resource.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub(super) resource: Resource,
    pub(super) slots: u32,
    pub(super) held: Option<u32>,
    pub(super) remote: Option<Remote>,
    /// The resource's variables. They may hold passwords, so they are never written to the table.
    pub(super) env: std::collections::BTreeMap<String, String>,
}

/// The advisory lock that a claim needs once it has had its turn on this machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Remote {
    pub url: PostgresUrl,
    pub held: Option<u32>,
}

impl Claim {
    /// A claim on each of the resources named. An unknown name is an error that lists the known.
    pub fn on(project: &Project, config: &Config, names: &[String]) -> Result<Vec<Self>> {
        let mut claims: Vec<Self> = Vec::new();
        for name in names {
            let Some(configured) = config.resources.get(name) else {
                bail!(text::unknown("resource", name, config.resources.keys().map(String::as_str)));
            };
            let resource = Resource::new(project, config, name);
            if claims.iter().all(|claim| claim.resource != resource) {
                let remote = configured.postgres.clone().map(|url| Remote { url, held: None });
                claims.push(Self {
                    resource,
                    slots: configured.slots.get(),
                    held: None,
                    remote,
                    env: configured.env.clone(),
                });
            }
        }
        Ok(claims)
    }

    pub(super) fn needs_server(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.held.is_none())
    }

    /// The slot that the command is to use. One from a PostgreSQL server wins, since other machines
    /// respect only that.
    pub(super) fn slot(&self) -> Option<u32> {
        self.remote.as_ref().map_or(self.held, |remote| remote.held)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The request's id. It is never reused, so a variable left in a stray process cannot name a
    /// later holder.
    pub id: String,
    /// Lower numbers go first.
    pub number: i64,
    pub user: LockUser,
    /// The ids of the holders whose commands started this one.
    pub within: Vec<String>,
    pub claims: Vec<Claim>,
}

impl Record {
    /// The claims that are not yet met.
    pub fn wanted(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claim.held.is_none())
    }

    /// The claims that have had their turn on this machine, and now wait for a server.
    pub fn wanted_from_server(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claim.held.is_some() && claim.needs_server())
    }

    pub fn wants(&self, resource: &Resource) -> bool {
        self.wanted().any(|claim| claim.resource == *resource)
    }

    pub fn slot_of(&self, resource: &Resource) -> Option<u32> {
        self.claims.iter().find(|claim| claim.resource == *resource)?.held
    }

    /// Whether this request can end only after `other` has.
    pub fn encloses(&self, other: &Self) -> bool {
        self.id == other.id || other.within.contains(&self.id)
    }
}
