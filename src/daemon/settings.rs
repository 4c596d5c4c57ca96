//! The config in force, kept current.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::config::{self, Config, Untrusted};
use crate::gate;
use crate::project::Project;
use crate::protocol::overview::Hold;
use crate::session::event::GateRule;
use crate::setup::databases;

pub struct Settings {
    pub config: Arc<Config>,
    pub gates: Vec<GateRule>,
    pub inspection: String,
    pub hold: Option<Hold>,
    /// The fingerprint of `contents`.
    pub mark: String,
    pub files: [PathBuf; 4],
    contents: [Option<String>; 4],
}

impl Settings {
    pub fn load(project: &Project) -> Result<Self> {
        let files = [
            config::repository_file(project),
            config::trusted_file(project),
            config::user_file()?,
            databases::decisions_file(project),
        ];
        let contents = read(&files);
        let config = config::effective(project)?;
        Ok(Self {
            gates: gate::rules(&config),
            inspection: gate::inspection_rules(&config),
            config: Arc::new(config),
            hold: hold(project),
            mark: mark(&contents),
            files,
            contents,
        })
    }

    /// Whether anything changed. Cheap enough to come before every decision, so that none rests
    /// on a watcher.
    pub fn refresh(&mut self, project: &Project) -> bool {
        let contents = read(&self.files);
        if contents == self.contents {
            return false;
        }
        match Self::load(project) {
            Ok(settings) => *self = settings,
            Err(error) => {
                (self.hold, self.mark) = (Some(broken(&error)), mark(&contents));
                self.contents = contents;
            }
        }
        true
    }
}

fn read(files: &[PathBuf; 4]) -> [Option<String>; 4] {
    files.each_ref().map(|file| config::read_file(file).ok())
}

fn mark(contents: &[Option<String>; 4]) -> String {
    crate::text::fingerprint(format!("{contents:?}"))
}

fn hold(project: &Project) -> Option<Hold> {
    let describe = |untrusted: Untrusted| Hold::Untrusted {
        changes: untrusted.describe(),
        fingerprint: untrusted.fingerprint(),
    };
    let untrusted = Untrusted::find(project).transpose()?;
    Some(untrusted.map_or_else(|error| broken(&error), describe))
}

fn broken(error: &anyhow::Error) -> Hold {
    Hold::BrokenConfig(format!("{error:#}"))
}
