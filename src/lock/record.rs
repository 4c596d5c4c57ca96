//! What one request says about itself to all the others.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::project::Project;
use crate::protocol::locks::LockUser;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    /// Tells one repository's `db` from another's.
    pub scope: String,
    pub name: String,
}

impl Resource {
    pub fn new(project: &Project, name: &str) -> Self {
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
}

impl Claim {
    /// A claim on each of the resources named. An unknown name is an error that lists the known.
    pub fn on(project: &Project, config: &Config, names: &[String]) -> Result<Vec<Self>> {
        let mut claims: Vec<Self> = Vec::new();
        for name in names {
            let Some(configured) = config.resources.get(name) else {
                bail!(text::unknown("resource", name, config.resources.keys().map(String::as_str)));
            };
            let resource = Resource::new(project, name);
            if claims.iter().all(|claim| claim.resource != resource) {
                claims.push(Self { resource, slots: configured.slots.get(), held: None });
            }
        }
        Ok(claims)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Never reused, so a variable left in a stray process cannot name a later holder.
    pub id: String,
    /// Lower numbers came first.
    pub number: u64,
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
