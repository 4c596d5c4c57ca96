//! The profiles and themes that ship inside the program: the TOML files in `agents/` and `themes/`.

use include_dir::{Dir, File, include_dir};

/// Each name with its text, in alphabetical order, which is also that of preference.
pub fn agents() -> impl Iterator<Item = (&'static str, &'static str)> {
    static AGENTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/agents");
    AGENTS.files().filter_map(name_and_text)
}

/// Each name with its text.
pub fn themes() -> impl Iterator<Item = (&'static str, &'static str)> {
    static THEMES: Dir = include_dir!("$CARGO_MANIFEST_DIR/themes");
    THEMES.files().filter_map(name_and_text)
}

fn name_and_text<'a>(file: &'a File) -> Option<(&'a str, &'a str)> {
    Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?))
}
