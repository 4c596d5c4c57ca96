//! What clients see of the sessions, and of the daemon itself.

use super::core::Core;
use super::serving::Serving;
use crate::protocol::overview::Overview;
use crate::session::Session;
use crate::session::view::SessionView;

impl Core {
    pub fn view(&self, session: &Session) -> SessionView {
        let server = self.serving(session.spec.id).and_then(Serving::view);
        let view = self.with_texts(session, session.view(&self.rules(session)));
        self.forecast.add_to(self.outside_edits.add_to(SessionView { server, ..view }))
    }

    pub fn open_views(&self) -> Vec<SessionView> {
        let views = self.sessions.values().map(|entry| self.view(&entry.session));
        views.filter(|view| !view.state.is_finished()).collect()
    }

    /// The branch that a new session starts from, unless it names another.
    pub fn base(&self) -> Option<String> {
        self.settings.config.base.clone().or(self.default_base.clone())
    }

    pub fn describe(&self) -> Overview {
        let config = &self.settings.config;
        let mut agents: Vec<_> = config.agents.keys().cloned().collect();
        agents.sort_by_key(|name| Some(name) != config.agent.as_ref());
        Overview {
            base: self.base(),
            behind: self.upstream.behind.clone(),
            sessions: self.open_views(),
            reviews: self.open_sessions().map(|it| (it.spec.id, it.desk().clone())).collect(),
            locks: self.locks.clone(),
            agents,
            hold: self.settings.hold.clone(),
            config_mark: self.settings.mark.clone(),
            notice: self.notice(),
            alerts: self.alerts(),
        }
    }

    pub fn publish(&self) {
        if self.overview.receiver_count() > 0 {
            let overview = self.describe();
            self.overview.send_if_modified(|old| std::mem::replace(old, overview) != *old);
        }
    }

    /// The most pressing one.
    fn notice(&self) -> Option<String> {
        self.mishap_notice()
            .or_else(|| self.watcher.notice())
            .or_else(|| self.postbox.notice())
            .or_else(|| self.auto_notice.clone())
    }
}
