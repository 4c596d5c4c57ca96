//! Decides when to call the user to a session. An open UI passes that on; with none, the desktop does.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::exec::Launcher;
use crate::process::Env;
use crate::protocol::overview::Alert;
use crate::session::view::State;

/// A state that lasts less than this calls nobody.
const SETTLING: Duration = Duration::from_millis(500);
/// The least time between two calls for one session. The second is put off, not dropped.
const PAUSE: Duration = Duration::from_secs(10);

/// When the user is to be called to one session, and last was.
#[derive(Default)]
struct Call {
    due: Option<Instant>,
    made: Option<Instant>,
    alert: Option<Alert>,
}

/// An alert may be due.
pub struct Message;

/// By session.
#[derive(Default)]
pub struct Notifier(BTreeMap<u64, Call>);

impl Call {
    /// When the change to `state` is to be announced, if at all.
    fn plan(&mut self, state: State, now: Instant) -> Option<Instant> {
        let earliest = self.made.map_or(now, |made| made + PAUSE).max(now + SETTLING);
        self.alert = None;
        self.due = matches!(state, State::NeedsYou | State::Ready).then_some(earliest);
        self.due
    }
}

impl Notifier {
    pub fn on_new_state(&mut self, core: &Core, bus: &Bus, id: u64) {
        let Some(entry) = core.entry(id).filter(|entry| !entry.catching_up) else { return };
        let now = Instant::now();
        if let Some(due) = self.0.entry(id).or_default().plan(entry.session.state(), now) {
            bus.after(due - now, Message);
        }
    }

    pub fn alerts(&self) -> Vec<Alert> {
        self.0.values().filter_map(|call| call.alert.clone()).collect()
    }

    /// `is_watched` says that a client passes the alerts on.
    pub fn handle(&mut self, core: &Core, _: Message, is_watched: bool) {
        self.0.retain(|id, _| core.entry(*id).is_some());
        let now = Instant::now();
        let is_due = |call: &Call, by| call.due.is_some_and(|due| due <= by);
        if !self.0.values().any(|call| is_due(call, now)) {
            return;
        }
        let (mut alerts, mut env) = (Vec::new(), None);
        // Sessions that changed together share one notification.
        for (&id, call) in self.0.iter_mut().filter(|(_, c)| is_due(c, now + SETTLING / 2)) {
            call.due = None;
            let Some(entry) = core.entry(id) else { continue };
            let name = &entry.session.spec.name;
            let text = match entry.session.reason() {
                Some(reason) => format!("{name} needs you ({reason})"),
                None => format!("{name} waits for your review"),
            };
            if core.settings.config.notify && !core.closing_down {
                let alert = Alert { session: id, time: Timestamp::now(), text };
                (call.made, call.alert) = (Some(now), Some(alert.clone()));
                alerts.push(alert);
                env = Some(&entry.user_env);
            }
        }
        if !is_watched
            && let Some((text, env)) = Alert::sum_up(&core.project.name(), &alerts).zip(env)
        {
            let env = env.clone();
            tokio::task::spawn_blocking(move || show_on_desktop(&text, &env));
        }
    }
}

/// The text goes last. For `notify-send` it is the summary, which unlike the body has no markup.
const NOTIFIER: (&str, &[&str]) = if cfg!(target_os = "macos") {
    const SHOW: &str = "display notification (item 1 of argv) with title \"spinney\"";
    ("osascript", &["-e", "on run argv", "-e", SHOW, "-e", "end run", "--"])
} else {
    ("notify-send", &["--app-name=spinney", "--"])
};

fn show_on_desktop(text: &str, env: &Env) {
    let (name, args) = NOTIFIER;
    let Some(program) = env.find_program(name, "/".as_ref()) else { return };
    let mut command = Command::new(program);
    command.args(args).arg(text).current_dir("/");
    let started = Launcher::new(&mut command).env(env).silent().detach();
    started.unwrap_or_else(|error| tracing::warn!("{error:#}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flapping_session_has_one_call_waiting_until_the_pause_is_over() {
        let start = Instant::now();
        let mut call = Call::default();
        assert_eq!(call.plan(State::Ready, start), Some(start + SETTLING));
        call.made = Some(start);
        for second in (1..9).map(Duration::from_secs) {
            assert_eq!(call.plan(State::Working, start + second), None);
            assert_eq!(call.plan(State::NeedsYou, start + second), Some(start + PAUSE));
        }
    }
}
