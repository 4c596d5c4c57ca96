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
    /// The jobs of the first repository, so that its theme does not change as the cursor moves.
    jobs: Jobs,
    /// The theme that the repository sets in place of the user's own, as its daemon last said.
    repository_theme: Option<String>,
    next: Option<Task<Loaded>>,
    /// The error message from the last time that the preferences were read.
    error_message: String,
}

struct Loaded {
    keymap: Result<Keymap>,
    /// `None` if the config is broken, which the daemon reports.
    theme: Option<Result<Theme>>,
    repository_theme: Option<String>,
    is_ascii: bool,
}

impl Loaded {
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
            Self { theme, jobs, repository_theme: None, next: None, error_message: String::new() };
        preferences.apply(Loaded::of(None), model);
        preferences
    }

    pub fn read_again(&mut self) {
        let last_known = self.repository_theme.clone();
        self.next = Some(self.jobs.spawn(|jobs| {
            let answer = client::ask_if_running(&jobs.project, GetTheme);
            Loaded::of(answer.ok().flatten().unwrap_or(last_known))
        }));
    }

    /// Applies the result of [`Self::read_again`], if it has arrived.
    pub fn catch_up(&mut self, model: &mut Model) {
        if let Some(loaded) = self.next.as_ref().and_then(Task::take) {
            self.apply(loaded, model);
        }
    }

    fn apply(&mut self, loaded: Loaded, model: &mut Model) {
        let Loaded { keymap, theme, repository_theme, is_ascii } = loaded;
        self.repository_theme = repository_theme;
        let mut errors = Vec::new();
        glyph::set_ascii(is_ascii);
        match theme {
            Some(Ok(theme)) => self.theme = theme,
            Some(Err(error)) => errors.push(format!("{error:#}")),
            None => {}
        }
        match keymap {
            Ok(keymap) => keymap::set(keymap),
            Err(error) => errors.push(format!("{error:#}\nThe keys stay as they were.")),
        }
        model.toast.take_if(|toast| toast.text == self.error_message);
        self.error_message = errors.join("\n");
        if !errors.is_empty() {
            model.say(Tone::Failed, &self.error_message);
        }
    }
}
