//! The repository on GitHub that a session's issue or pull request is in.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub host: String,
    /// With `name`, the repository that holds issues and pull requests.
    pub owner: String,
    pub name: String,
    /// What to fetch it from: a remote, or its URL if gh's default repository has none.
    pub remote: String,
    /// Where branches go: the same repository, or the user's fork.
    pub push_remote: String,
    pub push_owner: String,
    pub push_name: String,
}

impl Repository {
    pub fn pushes_to_fork(&self) -> bool {
        let Self { owner, name, push_owner, push_name, .. } = self;
        !(owner.eq_ignore_ascii_case(push_owner) && name.eq_ignore_ascii_case(push_name))
    }

    /// The REST path of something in the repository, such as `issues/42`.
    pub fn path(&self, below: &str) -> String {
        format!("repos/{self}/{below}")
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// Where an id means one issue: a repository on GitHub, or else this project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope(Option<String>);

impl Scope {
    pub fn of(repository: Option<&Repository>) -> Self {
        Self(repository.map(|it| format!("{}/{it}", it.host).to_lowercase()))
    }
}
