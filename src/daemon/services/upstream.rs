//! Knows the base branch, and how far it is behind its upstream while a client shows that.

use crate::config::Strategy;
use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::git::Behind;

pub enum Message {
    DefaultBase(Option<String>),
    BranchMoved,
    Counted(Option<Behind>),
}

#[derive(Default)]
pub struct Upstream {
    pub behind: Option<Behind>,
    default_base: Option<String>,
    /// The base that git was last asked about, unless a branch has moved since.
    asked_about: Option<String>,
    is_asking: bool,
}

pub fn find_default_base(core: &Core, bus: &Bus) {
    let project = core.project.clone();
    bus.spawn(move || project.default_branch(), |base| Message::DefaultBase(base.ok()));
}

impl Upstream {
    /// The branch that a new session starts from, unless it names another.
    pub fn base(&self, core: &Core) -> Option<String> {
        core.settings.config.base.clone().or(self.default_base.clone())
    }

    pub fn follow(&mut self, core: &Core, bus: &Bus) {
        if self.is_asking {
            return;
        }
        // A session that lands through a pull request starts from the remote's branch.
        let is_local = core.settings.config.landing.strategy != Strategy::Pr;
        let Some(base) = self.base(core).filter(|_| is_local) else {
            (self.behind, self.asked_about) = (None, None);
            return;
        };
        if self.asked_about.replace(base.clone()).as_ref() != Some(&base) {
            self.is_asking = true;
            let git_dir = core.project.git_dir.clone();
            let count = move || Ok(Behind::of(&git_dir, &base));
            bus.spawn(count, |behind| Message::Counted(behind.ok().flatten()));
        }
    }

    pub fn handle(&mut self, message: Message) {
        match message {
            Message::DefaultBase(base) => self.default_base = base,
            Message::BranchMoved => self.asked_about = None,
            Message::Counted(behind) => (self.behind, self.is_asking) = (behind, false),
        }
    }
}
