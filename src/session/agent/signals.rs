//! Works out what an agent is doing from the signals that it gives.
//!
//! Status sequences (OSC 7501) also cover Esc and granted permissions, which hooks miss, so once
//! one has come nothing else counts. Until then hooks and phrases on the screen make up for each other.

use std::collections::BTreeMap;

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::Reporting;
use crate::config::Phrases;
use crate::session::event::HookEvent;
use crate::session::view::Reason;

/// An agent has a record for itself and one for each background task.
const MOST_RECORDS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// It gives no signals.
    Unknown,
    /// It has not taken up its first prompt.
    Starting,
    Working,
    Blocked {
        reason: Reason,
        detail: String,
    },
    /// It waits for input without having finished, as after Esc.
    Idle,
    Done,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signals {
    pub activity: Activity,
    pub reporting: Reporting,
    /// By id; the agent's own is the empty one. `None` until a status sequence has come.
    records: Option<BTreeMap<String, Activity>>,
    has_worked: bool,
    has_hooks: bool,
    shows_idle: bool,
    /// How many `interrupted` and `failed` phrases on the screen are from earlier turns.
    old_endings: [usize; 2],
    /// A phrase of a dialog is on the screen.
    shows_dialog: bool,
    /// The dialog that is open came after the turn had ended.
    pub dialog_follows_turn: bool,
    /// What the last status sequence left open, for a hook or the screen to settle.
    doubt: Option<Doubt>,
    /// What the last hook meant, until the agent works again.
    last_hook: Option<Activity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Doubt {
    /// It is blocked, and did not say on what.
    WhichDialog,
    /// It wants a login, either in a dialog or because its turn has failed.
    DialogOrFailure,
    /// Its turn has failed, and it did not say why.
    WhichError,
}

impl Signals {
    pub fn new(reporting: Reporting) -> Self {
        let activity = match reporting {
            Reporting::Status => Activity::Starting,
            Reporting::Quiet => Activity::Working,
            Reporting::Nothing => Activity::Unknown,
        };
        Self {
            activity,
            reporting,
            records: None,
            has_worked: false,
            has_hooks: false,
            shows_idle: false,
            old_endings: [0; 2],
            shows_dialog: false,
            dialog_follows_turn: false,
            doubt: None,
            last_hook: None,
        }
    }

    /// The activity after the body of an OSC 7501 sequence, if that is understood.
    pub fn after_status(&mut self, body: &str) -> Option<Activity> {
        let field = |name| body.split(':').find_map(|pair| pair.strip_prefix(name));
        let message = field("msg=").and_then(decode);
        let doubt = match (field("state=")?, field("kind="), &message) {
            ("blocked", Some("auth"), _) => Some(Doubt::DialogOrFailure),
            ("blocked", Some("permission"), None) => Some(Doubt::WhichDialog),
            ("error", _, None) if field("id=").is_none() => Some(Doubt::WhichError),
            _ => None,
        };
        let record = match field("state=")? {
            "working" => Some(Activity::Working),
            "idle" => Some(Activity::Idle),
            "done" => Some(Activity::Done),
            "error" => Some(Activity::Failed(message.unwrap_or("the agent had an error".into()))),
            "blocked" => {
                let asks_leave = field("kind=") == Some("permission");
                let reason = if asks_leave { Reason::Permission } else { Reason::Question };
                let detail = message.as_deref().unwrap_or("the agent waits for an answer");
                // Claude Code's word for it is the one that here means landing.
                let detail = detail.strip_prefix("approve ").unwrap_or(detail).into();
                Some(Activity::Blocked { reason, detail })
            }
            "clear" => None,
            _ => return None,
        };
        self.reporting = Reporting::Status;
        self.doubt = doubt;
        self.last_hook.take_if(|_| record == Some(Activity::Working));
        let records = self.records.get_or_insert_default();
        let id = field("id=").unwrap_or_default();
        match record {
            // A task that has ended says nothing about the agent.
            Some(Activity::Done | Activity::Idle | Activity::Failed(_)) if !id.is_empty() => {
                records.remove(id);
            }
            Some(record) if id.is_empty() || records.len() < MOST_RECORDS => {
                records.insert(id.to_owned(), record);
            }
            Some(_) => {}
            None if id.is_empty() => records.clear(),
            None => records.retain(|key, _| key != id && !key.starts_with(&format!("{id}/"))),
        }
        let activity = self.recorded();
        self.has_worked |= activity == Some(Activity::Working);
        match activity {
            // Agents are idle for a moment before they read the prompt on their command line.
            Some(Activity::Idle) | None if !self.has_worked => Some(Activity::Starting),
            activity => self.settled().or(activity),
        }
    }

    /// What the status sequences so far add up to.
    pub fn recorded(&self) -> Option<Activity> {
        let records = self.records.as_ref()?;
        let blocked = records.values().find(|record| matches!(record, Activity::Blocked { .. }));
        let working = records.values().find(|record| **record == Activity::Working);
        blocked.or(working).or(records.get("")).cloned()
    }

    /// The hook may come before or after the status sequence that it explains.
    fn settled(&self) -> Option<Activity> {
        self.last_hook.clone().filter(|said| {
            matches!(
                (self.doubt, said),
                (Some(Doubt::WhichDialog), Activity::Blocked { .. })
                    | (Some(Doubt::DialogOrFailure), Activity::Failed(_))
            )
        })
    }

    pub fn after_hook(&mut self, event: &HookEvent) -> Option<Activity> {
        self.last_hook = Self::meaning_of(event);
        if self.records.is_some() {
            return self.settled().filter(|_| self.activity != Activity::Starting);
        }
        self.reporting = Reporting::Status;
        self.has_hooks = true;
        self.has_worked |= *event == HookEvent::Prompted;
        self.last_hook.clone()
    }

    fn meaning_of(event: &HookEvent) -> Option<Activity> {
        let blocked =
            |reason, detail: &String| Activity::Blocked { reason, detail: detail.clone() };
        Some(match event {
            HookEvent::Opened { .. } | HookEvent::UsesTool { .. } => return None,
            HookEvent::Prompted | HookEvent::UsedTool => Activity::Working,
            HookEvent::AsksPermission { detail } => blocked(Reason::Permission, detail),
            HookEvent::AsksQuestion { detail } => blocked(Reason::Question, detail),
            HookEvent::Stopped { has_background_work: true, .. } => Activity::Working,
            HookEvent::Stopped { .. } => Activity::Done,
            HookEvent::Interrupted => Activity::Idle,
            HookEvent::Failed { detail } => Activity::Failed(detail.clone()),
        })
    }

    /// The activity once exactly the phrases in `showing` are on the screen.
    pub fn after_screen(&mut self, showing: &[String], phrases: &Phrases) -> Option<Activity> {
        let shown = |kind: &[String]| kind.iter().find(|phrase| showing.contains(phrase)).cloned();
        if self.records.is_some() {
            // Once a message is typed, the error is past.
            let is_unexplained = self.doubt == Some(Doubt::WhichError)
                && matches!(self.activity, Activity::Failed(_));
            let is_limited = is_unexplained && shown(&phrases.rate_limit).is_some();
            return is_limited.then(|| Activity::Failed("the agent met a rate limit".into()));
        }
        self.shows_idle = shown(&phrases.idle).is_some();
        let ending = self.new_ending(showing, phrases);
        let dialog = |reason, kind| shown(kind).map(|detail| Activity::Blocked { reason, detail });
        let dialog = dialog(Reason::Permission, &phrases.permission)
            .or(dialog(Reason::Question, &phrases.question));
        let was_blocked = matches!(self.activity, Activity::Blocked { .. });
        let showed_dialog = std::mem::replace(&mut self.shows_dialog, dialog.is_some());
        if dialog.is_some() {
            // A hook has said more about it.
            return dialog.filter(|_| !(was_blocked && self.has_hooks));
        }
        if self.reporting != Reporting::Status {
            let usual = if self.reporting == Reporting::Quiet {
                Activity::Working
            } else {
                Activity::Unknown
            };
            return was_blocked.then_some(usual);
        }
        if shown(&phrases.working).is_some() {
            // The spinner may outlast the hook that ends the turn.
            let has_ended =
                self.has_hooks && matches!(self.activity, Activity::Done | Activity::Failed(_));
            self.has_worked = true;
            return (!has_ended).then_some(Activity::Working);
        }
        let is_idle = shown(&phrases.idle).is_some()
            || (phrases.idle.is_empty() && !phrases.working.is_empty());
        match self.activity {
            _ if is_idle && ending.is_some() => {
                self.old_endings = endings(showing, phrases);
                ending
            }
            // It may be a dialog that has none of the phrases.
            Activity::Blocked { .. } if !showed_dialog && shown(&phrases.idle).is_none() => None,
            Activity::Blocked { .. } if !self.has_worked => Some(Activity::Starting),
            Activity::Blocked { .. } if is_idle => Some(Activity::Idle),
            Activity::Blocked { .. } => Some(Activity::Working),
            // With hooks, one would have said that the turn was done.
            Activity::Working if is_idle => {
                Some(if self.has_hooks { Activity::Idle } else { Activity::Done })
            }
            _ => None,
        }
    }

    /// The screen of an agent that was started without a prompt has gone still.
    pub fn settle(&mut self) {
        if self.activity == Activity::Starting && self.shows_idle {
            self.activity = Activity::Idle;
        }
    }

    /// What an `interrupted` or `failed` phrase says, if one has appeared during this turn.
    fn new_ending(&mut self, showing: &[String], phrases: &Phrases) -> Option<Activity> {
        let is_in_turn = showing.iter().any(|phrase| phrases.working.contains(phrase))
            || matches!(self.activity, Activity::Working | Activity::Blocked { .. });
        let failure = Activity::Failed("the agent had an error; see its pane".into());
        let kinds = endings(showing, phrases).into_iter().zip([Activity::Idle, failure]);
        let mut new = None;
        for ((shown, ending), old) in kinds.zip(&mut self.old_endings) {
            if is_in_turn && shown > *old {
                new = Some(ending);
            } else {
                *old = shown;
            }
        }
        new
    }
}

fn endings(showing: &[String], phrases: &Phrases) -> [usize; 2] {
    [&phrases.interrupted, &phrases.failed]
        .map(|kind| showing.iter().filter(|phrase| kind.contains(phrase)).count())
}

fn decode(message: &str) -> Option<String> {
    let bytes =
        base64::engine::general_purpose::STANDARD_NO_PAD.decode(message.trim_end_matches('='));
    Some(String::from_utf8_lossy(&bytes.ok()?).into_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn after(bodies: &[&str]) -> Option<Activity> {
        let mut signals = Signals::new(Reporting::Status);
        bodies.iter().filter_map(|body| signals.after_status(body)).last()
    }

    #[test]
    fn a_background_task_keeps_the_agent_working() {
        let turn = ["state=working", "state=working:id=job", "state=done"];
        assert_eq!(after(&turn), Some(Activity::Working));
        assert_eq!(after(&[&turn[..], &["state=clear:id=job"]].concat()), Some(Activity::Done));
    }

    #[test]
    fn idle_means_interrupted_only_after_work() {
        assert_eq!(after(&["state=idle"]), Some(Activity::Starting));
        assert_eq!(after(&["state=working", "state=idle"]), Some(Activity::Idle));
    }

    #[test]
    fn an_ending_on_the_screen_counts_for_one_turn() {
        let phrases = "working = ['busy']\ninterrupted = ['esc']\nfailed = ['error']";
        let phrases: Phrases = toml::from_str(phrases).unwrap();
        let mut signals = Signals::new(Reporting::Status);
        let mut after = |screens: &[&str]| {
            for screen in screens {
                let showing: Vec<_> = screen.split_whitespace().map(String::from).collect();
                if let Some(activity) = signals.after_screen(&showing, &phrases) {
                    signals.activity = activity;
                }
            }
            signals.activity.clone()
        };
        assert_eq!(after(&["busy", "busy esc", "esc"]), Activity::Idle);
        assert_eq!(after(&["esc busy", "esc"]), Activity::Done);
        assert_eq!(after(&["esc busy", "esc esc"]), Activity::Idle);
        assert_eq!(after(&["esc esc busy", "busy", "esc"]), Activity::Idle);
        assert!(matches!(after(&["busy error", "error"]), Activity::Failed(_)));
        assert_eq!(after(&["error busy", "error"]), Activity::Done);
    }

    #[test]
    fn a_dialog_carries_its_kind_and_text() {
        let dialog = Activity::Blocked { reason: Reason::Permission, detail: "run ls".into() };
        assert_eq!(after(&["state=blocked:app=x:kind=permission:msg=cnVuIGxz"]), Some(dialog));
    }

    #[test]
    fn a_hook_settles_what_a_status_leaves_open_in_either_order() {
        let failure = HookEvent::Failed { detail: "401".into() };
        let request = HookEvent::AsksPermission { detail: "ls".into() };
        for (body, hook) in
            [("state=blocked:kind=auth", failure), ("state=blocked:kind=permission", request)]
        {
            let mut early = Signals::new(Reporting::Status);
            early.activity = early.after_status("state=working").unwrap();
            let mut late = early.clone();
            assert_eq!(early.after_hook(&hook), None);
            assert_eq!(early.after_status(body), Signals::meaning_of(&hook));
            late.after_status(body);
            assert_eq!(late.after_hook(&hook), Signals::meaning_of(&hook));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn records_stay_bounded(
            bodies in prop::collection::vec("state=(working|blocked|clear|.{0,4}):id=[a-z/]{1,3}:msg=.{0,8}", 0..300)
        ) {
            let mut signals = Signals::new(Reporting::Status);
            bodies.iter().for_each(|body| drop(signals.after_status(body)));
            prop_assert!(signals.records.unwrap_or_default().len() <= MOST_RECORDS + 1);
        }
    }
}
