//! The user's keys, theme and ASCII mode. They are read at the start, when a daemon has seen a config
//! file change, and on focus, which also covers themes, linked files and a folder that is new.

use anyhow::Result;

use super::jobs::{Jobs, Task};
use super::keymap;
use super::model::{Model, Tone};
use super::rebinding::Keymap;
use super::theme::Theme;
use crate::config::{of_user, user_keys, wants_ascii};
use crate::glyph;
use crate::protocol::client;
use crate::protocol::repository::GetTheme;

pub struct Preferences {
    pub theme: Theme,
    /// Those of the first repository, so that a theme set there does not come and go with the cursor.
    jobs: Jobs,
    /// The theme that the repository sets in place of the user's own, as its daemon last said.
    repository_theme: Option<String>,
    next: Option<Task<Reading>>,
    /// What was wrong with the last reading.
    complaint: String,
}

struct Reading {
    keymap: Result<Keymap>,
    /// `None` if the config is broken, which the daemon reports.
    theme: Option<Result<Theme>>,
    repository_theme: Option<String>,
    is_ascii: bool,
}

impl Reading {
    fn of(repository_theme: Option<String>) -> Self {
        let name = of_user().ok().map(|config| repository_theme.clone().or(config.theme));
        Self {
            keymap: user_keys(Keymap::new),
            theme: name.map(|name| Theme::named(name.as_deref().unwrap_or("default"))),
            repository_theme,
            is_ascii: wants_ascii(),
        }
    }
}

impl Preferences {
    pub fn read(jobs: &Jobs, model: &mut Model) -> Self {
        let (theme, jobs) = (Theme::default(), jobs.clone());
        let mut preferences =
            Self { theme, jobs, repository_theme: None, next: None, complaint: String::new() };
        preferences.adopt(Reading::of(None), model);
        preferences
    }

    pub fn read_again(&mut self) {
        let last_known = self.repository_theme.clone();
        self.next = Some(self.jobs.spawn(|jobs| {
            let answer = client::ask_if_running(&jobs.project, GetTheme);
            Reading::of(answer.ok().flatten().unwrap_or(last_known))
        }));
    }

    /// Takes up what [`Self::read_again`] has found, if that has arrived.
    pub fn catch_up(&mut self, model: &mut Model) {
        if let Some(reading) = self.next.as_ref().and_then(Task::take) {
            self.adopt(reading, model);
        }
    }

    fn adopt(&mut self, reading: Reading, model: &mut Model) {
        let Reading { keymap, theme, repository_theme, is_ascii } = reading;
        self.repository_theme = repository_theme;
        let mut faults = Vec::new();
        glyph::set_ascii(is_ascii);
        match theme {
            Some(Ok(theme)) => self.theme = theme,
            Some(Err(error)) => faults.push(format!("{error:#}")),
            None => {}
        }
        match keymap {
            Ok(keymap) => keymap::set(keymap),
            Err(error) => faults.push(format!("{error:#}\nThe keys stay as they were.")),
        }
        model.toast.take_if(|toast| toast.text == self.complaint);
        self.complaint = faults.join("\n");
        if !faults.is_empty() {
            model.say(Tone::Failed, &self.complaint);
        }
    }
}
