//! One config file: its syntax, and errors that name the line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};
use toml::de::{DeTable, DeValue};

use super::Config;
use crate::{files, text};

const LARGEST_FILE: u64 = 256 << 10;

/// The text of a config file, which is empty if there is none.
pub fn read_file(path: &Path) -> Result<String> {
    let text = files::read_text(path, LARGEST_FILE)?.unwrap_or_default();
    ensure!(!text.contains('\0'), "{} holds NUL bytes; save it as UTF-8", path.display());
    Ok(text)
}

#[derive(Debug, thiserror::Error)]
#[error("{}, line {line}: {text}", path.display())]
pub struct LineError {
    pub path: PathBuf,
    line: usize,
    text: String,
}

/// A file whose keys and values are each valid. A missing file is an empty one.
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    pub text: String,
    pub table: toml::Table,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, read_file(path)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let mut source = Self { path: path.to_owned(), text, table: toml::Table::new() };
        let explain = |error: toml::de::Error| source.error(error.span(), &reword(error.message()));
        toml::from_str::<Config>(&source.text).map_err(explain)?;
        source.table = toml::from_str(&source.text).map_err(explain)?;
        Ok(source)
    }

    /// An error at the value under `keys`, if this file has one. A number is an array's index.
    pub fn error_at(&self, keys: &[String], message: &str) -> Option<Error> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut span) = (&root, None);
        for key in keys {
            let by_index = || value.get(key.parse::<usize>().ok()?);
            let inner = value.get(key.as_str()).or_else(by_index)?;
            (value, span) = (inner.get_ref(), Some(inner.span()));
        }
        Some(self.error(span, message))
    }

    fn error(&self, span: Option<Range<usize>>, message: &str) -> Error {
        let before = span.and_then(|span| self.text.get(..span.start)).unwrap_or_default();
        let number = before.matches('\n').count();
        let line = self.text.lines().nth(number).unwrap_or_default();
        let quoted: String = super::hide_passwords(line.trim()).chars().take(100).collect();
        let unseen =
            [('\u{a0}', "a no-break space"), ('\r', "a carriage return without a line feed")];
        let unseen = unseen.iter().find(|(character, _)| line.contains(*character));
        let hint = unseen.map(|(_, name)| format!(" (the line has {name})")).unwrap_or_default();
        let text = format!("{message}{hint}\n    {quoted}");
        LineError { path: self.path.clone(), line: number + 1, text }.into()
    }
}

/// Adds the nearest valid name to serde's "unknown field `a`, expected one of `b`, `c`".
fn reword(message: &str) -> String {
    let kinds = [("unknown field ", "key"), ("unknown variant ", "value")];
    let mut names = message.split('`').skip(1).step_by(2);
    match (kinds.iter().find(|(prefix, _)| message.starts_with(prefix)), names.next()) {
        (Some((_, kind)), Some(wrong)) => text::unknown(kind, wrong, names),
        _ => message.to_owned(),
    }
}
