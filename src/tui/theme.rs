//! Styles by role, read from a built-in theme or the user's own.

use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use ratatui::style::{Color, Modifier, Style};
use serde::{Deserialize, Deserializer};

use crate::files::read_text;
use crate::project::user_config_dir;
use crate::session::view::{GateStatus, SessionView, State};
use crate::{built_in, glyph, text};

const DEFAULT: &str = include_str!("../../themes/default.toml");
const LARGEST_FILE: u64 = 64 << 10;

macro_rules! roles {
    ($($role:ident),+) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Theme { $(#[serde(deserialize_with = "style")] pub $role: Style),+ }

        impl Theme {
            fn without_colour(self, default: &Self) -> Self {
                Self { $($role: without_colour(self.$role, default.$role)),+ }
            }
        }
    };
}

roles! {
    text, muted, strong, accent, border, selected, key, good, bad, attention, busy, label, added,
    removed, hunk, unchanged, added_line, removed_line, added_word, removed_word, found, keyword,
    string, constant, comment, function, type_name
}

impl Default for Theme {
    fn default() -> Self {
        Self::over_default("").expect("the default theme is valid")
    }
}

impl Theme {
    /// The user's own theme of that name, or else the built-in one.
    pub fn named(name: &str) -> Result<Self> {
        let path = user_config_dir()?.join("themes").join(format!("{name}.toml"));
        if let Some(own) = read_text(&path, LARGEST_FILE)? {
            return Self::over_default(&own).with_context(|| path.display().to_string());
        }
        let (_, source) =
            built_in::themes().find(|(known, _)| *known == name).ok_or_else(|| {
                let unknown =
                    text::unknown("theme", name, built_in::themes().map(|(name, _)| name));
                anyhow!("{unknown}; a theme of your own belongs in {}", path.display())
            })?;
        Self::over_default(source)
    }

    fn over_default(source: &str) -> Result<Self> {
        let mut roles: toml::Table = toml::from_str(DEFAULT)?;
        roles.extend(toml::from_str::<toml::Table>(source)?);
        let theme: Self = roles.try_into()?;
        let no_colour = glyph::is_colourless();
        Ok(if no_colour { theme.without_colour(&toml::from_str(DEFAULT)?) } else { theme })
    }

    pub fn of_session(&self, session: &SessionView) -> Style {
        match session.state {
            State::Ready if session.unchecked => self.label,
            State::Answered => self.label,
            State::Ready | State::Landed => self.good,
            State::NeedsYou => self.attention,
            State::Preparing | State::Working | State::Checking | State::Landing => self.busy,
            State::Queued | State::Paused | State::Discarded => self.muted,
        }
    }

    pub fn of_gate(&self, status: GateStatus) -> Style {
        match status {
            GateStatus::Passed => self.good,
            GateStatus::Failed => self.bad,
            GateStatus::NeedsHuman => self.attention,
            GateStatus::Running => self.busy,
            GateStatus::Waiting => self.label,
            GateStatus::Pending | GateStatus::Stale | GateStatus::Skipped => self.muted,
        }
    }
}

/// A role that stood out by its colours takes on the default theme's bold, dim or reverse.
fn without_colour(style: Style, default: Style) -> Style {
    let had_colour = style.fg.or(style.bg).is_some();
    let instead = if had_colour { default.add_modifier } else { Modifier::empty() };
    Style { fg: None, bg: None, ..style }.add_modifier(instead)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Role {
    fg: Option<String>,
    bg: Option<String>,
    bold: bool,
    dim: bool,
    italic: bool,
    underline: bool,
    reverse: bool,
}

fn style<'de, D: Deserializer<'de>>(from: D) -> Result<Style, D::Error> {
    let role = Role::deserialize(from)?;
    let colour = |name: String| {
        Color::from_str(&name)
            .map_err(|_| serde::de::Error::custom(format!("`{name}` is not a colour")))
    };
    let modifiers = [
        (role.bold, Modifier::BOLD),
        (role.dim, Modifier::DIM),
        (role.italic, Modifier::ITALIC),
        (role.underline, Modifier::UNDERLINED),
        (role.reverse, Modifier::REVERSED),
    ];
    Ok(Style {
        fg: role.fg.map(colour).transpose()?,
        bg: role.bg.map(colour).transpose()?,
        add_modifier: modifiers.into_iter().filter_map(|(on, flag)| on.then_some(flag)).collect(),
        ..Style::new()
    })
}
