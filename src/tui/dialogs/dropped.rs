//! Files that are dropped on a dialog. A terminal pastes their paths.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::protocol::agents::AreFiles;
use crate::protocol::client;
use crate::tui::jobs::{Jobs, Task};

struct Paste {
    text: String,
    paths: Vec<PathBuf>,
    /// Whether the paths are files. Until that is known, they count as files.
    checking: Task<bool>,
}

#[derive(Default)]
pub struct DroppedFiles(Vec<Paste>);

impl DroppedFiles {
    /// Takes the files that [`draft`] put into `draft`, and returns the prompt.
    pub fn take_from_draft<'a>(&mut self, draft: &'a str, jobs: &Jobs) -> &'a str {
        match draft.rsplit_once('\n') {
            Some((prompt, last)) if last.starts_with("file://") && self.take(last, jobs) => prompt,
            _ => draft,
        }
    }

    /// Says whether `text` looks like the paths of files.
    pub fn take(&mut self, text: &str, jobs: &Jobs) -> bool {
        let Some(paths) = paths_in(text) else { return false };
        let request = AreFiles(paths.clone());
        let checking = jobs.spawn(|jobs| client::ask(&jobs.project, request).unwrap_or(false));
        self.0.push(Paste { text: text.into(), paths, checking });
        true
    }

    /// Gives back what has turned out to be text, such as `/api/users`.
    pub fn refresh(&mut self) -> String {
        let texts = self.0.extract_if(.., |paste| paste.checking.take() == Some(false));
        texts.map(|paste| paste.text).collect()
    }

    pub fn remove_last(&mut self) {
        self.0.pop();
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        crate::text::distinct(self.0.iter().flat_map(|paste| paste.paths.clone()))
    }
}

/// A prompt and its files as one text, to be kept while the dialog is closed.
pub fn draft(prompt: &str, files: &[PathBuf]) -> String {
    let address = |file: &PathBuf| {
        let (path, special) = (file.to_string_lossy(), percent_encoding::NON_ALPHANUMERIC);
        format!("file://{}", percent_encoding::utf8_percent_encode(&path, special))
    };
    match files {
        [] => prompt.into(),
        _ => format!("{prompt}\n{}", files.iter().map(address).collect::<Vec<_>>().join(" ")),
    }
}

/// Terminals quote paths as for a shell, write them as `file://` addresses, or leave them as they are.
fn paths_in(text: &str) -> Option<Vec<PathBuf>> {
    let path = |word: &str| {
        let path = match word.strip_prefix("file://") {
            Some(rest) => {
                percent_decode_str(rest.trim_start_matches("localhost")).decode_utf8().ok()?
            }
            None => word.into(),
        };
        path.starts_with('/').then(|| PathBuf::from(&*path))
    };
    let text = text.replace('\r', "\n");
    let quoted = shlex::split(&text).and_then(|words| words.iter().map(|it| path(it)).collect());
    let lines = || text.lines().map(str::trim).filter(|it| !it.is_empty()).map(path).collect();
    quoted.or_else(lines).filter(|paths: &Vec<_>| !paths.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn paths_are_read_as_each_terminal_pastes_them() {
        let forms = [r"/a/b\ c.png ", "'/a/b c.png'", "/a/b c.png", "file:///a/b%20c.png\r\n"];
        for form in forms {
            assert_eq!(paths_in(form), Some(vec!["/a/b c.png".into()]), "{form}");
        }
        assert_eq!(paths_in("/a '/b'"), Some(vec!["/a".into(), "/b".into()]));
        for text in ["", " ", "see /a", "/a\nis broken", "a.png"] {
            assert_eq!(paths_in(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_path_comes_back_from_a_draft(names in prop::collection::vec("(?s).{1,12}", 1..4)) {
            let files: Vec<_> = names.iter().map(|name| PathBuf::from(format!("/{name}"))).collect();
            prop_assert_eq!(paths_in(&draft("", &files)), Some(files));
        }
    }
}
