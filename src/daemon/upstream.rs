//! Keeps track of how far the base is behind its upstream, while a client shows that.

use super::core::Core;
use crate::config::Strategy;
use crate::git::Behind;

#[derive(Default)]
pub struct UpstreamWatch {
    pub behind: Option<Behind>,
    /// The base that git was last asked about, unless a branch has moved since.
    asked_about: Option<String>,
    is_asking: bool,
}

impl UpstreamWatch {
    pub fn note_moved_branch(&mut self) {
        self.asked_about = None;
    }
}

impl Core {
    pub fn follow_upstream(&mut self) {
        if self.upstream.is_asking || self.overview.receiver_count() == 0 {
            return;
        }
        // A session that lands through a pull request starts from the remote's branch.
        let is_local = self.settings.config.landing.strategy != Strategy::Pr;
        let Some(base) = self.base().filter(|_| is_local) else {
            self.upstream = UpstreamWatch::default();
            return;
        };
        if self.upstream.asked_about.replace(base.clone()).as_ref() == Some(&base) {
            return;
        }
        self.upstream.is_asking = true;
        let git_dir = self.project.git_dir.clone();
        self.in_background(
            move || Ok(Behind::of(&git_dir, &base)),
            |core, behind| {
                (core.upstream.behind, core.upstream.is_asking) = (behind.ok().flatten(), false)
            },
        );
    }
}
