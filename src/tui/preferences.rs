//! The user's keys, theme and ASCII mode. They are read at the start, when a daemon has seen a config
//! file change, and on focus, which also covers themes, linked files and a folder that is new.

use anyhow::Result;

use super::jobs::{Jobs, Task};
use super::keymap;
use super::model::{Model, Tone};
use super::rebinding::Keymap;
use super::theme::Theme;
use crate::project::Project;
use crate::{config, glyph};

pub struct Preferences {
    pub theme: Theme,
    /// Those of the first repository, so that a theme set there does not come and go with the cursor.
    jobs: Jobs,
    next: Option<Task<Reading>>,
    /// What was wrong with the last reading.
    complaint: String,
}

struct Reading {
    keymap: Result<Keymap>,
    /// `None` if the config is broken, which the daemon reports.
    theme: Option<Result<Theme>>,
    is_ascii: bool,
}

impl Reading {
    fn of(project: &Project) -> Self {
        let theme =
            |config: config::Config| Theme::named(config.theme.as_deref().unwrap_or("default"));
        Self {
            keymap: config::user_keys(Keymap::new),
            theme: config::in_force(project).ok().map(theme),
            is_ascii: config::wants_ascii(),
        }
    }
}

impl Preferences {
    pub fn read(jobs: &Jobs, model: &mut Model) -> Self {
        let (theme, jobs) = (Theme::default(), jobs.clone());
        let mut preferences = Self { theme, jobs, next: None, complaint: String::new() };
        preferences.adopt(Reading::of(&preferences.jobs.project), model);
        preferences
    }

    pub fn read_again(&mut self) {
        self.next = Some(self.jobs.spawn(|jobs| Reading::of(&jobs.project)));
    }

    /// Takes up what [`Self::read_again`] has found, if that has arrived.
    pub fn catch_up(&mut self, model: &mut Model) {
        if let Some(reading) = self.next.as_ref().and_then(Task::take) {
            self.adopt(reading, model);
        }
    }

    fn adopt(&mut self, Reading { keymap, theme, is_ascii }: Reading, model: &mut Model) {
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
