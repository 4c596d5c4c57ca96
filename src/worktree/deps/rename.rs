//! Replaces the main checkout's path with the worktree's in text, however it is spelled.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use super::layout::is_env_file;
use crate::process::Env;
use crate::worktree::Worktree;

/// Variables that tell tools where code is. An activated virtualenv sets the first two.
const CODE_VARS: [&str; 13] = [
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "UV_PROJECT_ENVIRONMENT",
    "NODE_PATH",
    "CARGO_TARGET_DIR",
    "BUNDLE_GEMFILE",
    "BUNDLE_PATH",
    "GEM_HOME",
    "GEM_PATH",
    "RUBYLIB",
    "COMPOSER_VENDOR_DIR",
];
/// Larger files are libraries, not lists of paths, and are not searched for other spellings.
const LARGEST_PATH_LIST: usize = 64 << 10;

/// Points the search paths in `env` that lead into the main checkout at this worktree.
pub fn relocate_env(worktree: &Worktree, env: &mut Env) {
    let rename = Rename { main: &worktree.project.main, worktree: &worktree.path };
    for name in CODE_VARS {
        if let Some(value) = env.get(name).and_then(|value| rename.text(value.as_bytes())) {
            env.set(name, OsString::from_vec(value));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Rename<'a> {
    pub main: &'a Path,
    pub worktree: &'a Path,
}

impl Rename<'_> {
    /// `None` if `text` does not name the main checkout.
    pub fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.replace(text, &self.spellings(text), starts_path, ends_name)
    }

    /// [`Self::text`] for the content of the file at `path`. A `.env` file has no code that could be
    /// mistaken for a path, so there a path may stand anywhere, as in a URL or an option.
    pub fn file(&self, path: &Path, text: &[u8]) -> Option<Vec<u8>> {
        if !is_env_file(path) {
            return self.text(text);
        }
        let (main, worktree) = (bytes(self.main), bytes(self.worktree));
        let mut spellings = self.spellings(text);
        spellings
            .extend([&b"/"[..], b""].map(|kept| (escaped(main, kept), escaped(worktree, kept))));
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        if let Some(rest) = home.and_then(|home| self.main.strip_prefix(home).ok()) {
            let from = |home: &str| [home.as_bytes(), b"/", bytes(rest)].concat();
            spellings.extend(["~", "$HOME", "${HOME}"].map(|home| (from(home), worktree.into())));
        }
        self.replace(text, &spellings, starts_path_in_setting, |after| {
            ends_name(after) || after.starts_with(b"%2F") || b"?#&|>".contains(&after[0])
        })
    }

    /// Pairs of the old path and the new.
    fn spellings(&self, text: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let (main, worktree) = (bytes(self.main), bytes(self.worktree));
        let mut spellings = vec![(as_url(main), as_url(worktree)), (main.into(), worktree.into())];
        spellings.extend(self.aliases(text).iter().map(|it| (bytes(it).into(), worktree.into())));
        spellings
    }

    fn replace(
        &self,
        text: &[u8],
        spellings: &[(Vec<u8>, Vec<u8>)],
        starts_path: fn(&[u8]) -> bool,
        ends_name: fn(&[u8]) -> bool,
    ) -> Option<Vec<u8>> {
        let mut found = Vec::new();
        for (old, new) in spellings {
            let is_whole =
                |&at: &usize| starts_path(&text[..at]) && ends_name(&text[at + old.len()..]);
            found.extend(memmem::find_iter(text, old).filter(is_whole).map(|at| (at, old, new)));
        }
        found.sort_by_key(|(at, ..)| *at);
        let (mut renamed, mut done) = (Vec::new(), 0);
        for (at, old, new) in found {
            // The worktree may be inside the main checkout.
            if at >= done && !text[at..].starts_with(new) {
                renamed.extend([&text[done..at], new].concat());
                done = at + old.len();
            }
        }
        (done > 0).then(|| [&renamed, &text[done..]].concat())
    }

    /// Quotes the worktree's path where a shell script had the main checkout's bare.
    pub fn quote_in_script(&self, script: &[u8]) -> Option<Vec<u8>> {
        let (bare, script) = (self.worktree.to_str()?, str::from_utf8(script).ok()?);
        let quoted = shlex::try_quote(bare).ok()?;
        let mut result = String::new();
        for (index, piece) in script.split(bare).enumerate() {
            let line = result.rsplit('\n').next().unwrap_or_default();
            let is_bare = ['\'', '"'].iter().all(|quote| line.matches(*quote).count() % 2 == 0);
            result.extend((index > 0).then_some(if is_bare { &*quoted } else { bare }));
            result += piece;
        }
        Some(result.into())
    }

    /// The place of the absolute `path` in the main checkout, if it is in there.
    pub fn within_main<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.strip_prefix(self.main).ok().or_else(|| path.strip_prefix(self.alias_in(path)?).ok())
    }

    /// Paths in `text` that reach the main checkout through a link.
    fn aliases(&self, text: &[u8]) -> BTreeSet<PathBuf> {
        static ABSOLUTE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m-u)(?:^|:/{2,3}|["'=:! ])(/[^/"':\r\n][^"':\r\n]*)"#)
                .expect("is valid")
        });
        let text = if text.len() > LARGEST_PATH_LIST { &[] } else { text };
        let paths = ABSOLUTE.captures_iter(text).filter_map(|found| found.get(1));
        let paths = paths.map(|path| Path::new(OsStr::from_bytes(path.as_bytes())));
        paths.filter(|it| !it.starts_with(self.main)).filter_map(|it| self.alias_in(it)).collect()
    }

    fn alias_in(&self, path: &Path) -> Option<PathBuf> {
        let mut start = PathBuf::new();
        for part in path.components() {
            start.push(part);
            if start.canonicalize().ok()? == self.main {
                return Some(start);
            }
        }
        None
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn as_url(path: &[u8]) -> Vec<u8> {
    [&b"file://"[..], &escaped(path, b"/")].concat()
}

/// As a part of a URL, in which the bytes of `kept` need no escape.
fn escaped(path: &[u8], kept: &[u8]) -> Vec<u8> {
    let mut url = Vec::new();
    for &byte in path {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || kept.contains(&byte) {
            url.push(byte);
        } else {
            url.extend(format!("%{byte:02X}").bytes());
        }
    }
    url
}

/// Anywhere but in another path, or as the host of a URL, which `http://app` is.
fn starts_path_in_setting(before: &[u8]) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(:/{2,3}|://localhost|:-|[@?&|<>{]|["'= ]-[A-Za-z])$"#)
            .expect("is valid")
    });
    starts_path(before) || START.is_match(&before[before.len().saturating_sub(16)..])
}

/// For a checkout at `/app`, neither `/srv/app` nor PHP's `$base . '/app'` is its path.
fn starts_path(before: &[u8]) -> bool {
    let is_start = |byte: &u8| byte.is_ascii_whitespace() || b"\"'`=:;,!([".contains(byte);
    (before.last().is_none_or(is_start) && !before.ends_with(b". '"))
        || [&b"file://"[..], b"\xef\xbb\xbf"].iter().any(|start| before.ends_with(start))
}

fn ends_name(after: &[u8]) -> bool {
    after.first().is_none_or(|byte| byte.is_ascii_whitespace() || b"/\\\"'`:;,)]}".contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_relocated_wherever_its_path_stands() {
        let rename = Rename { main: "/my shop".as_ref(), worktree: "/work/a b".as_ref() };
        let relocated = |text: &str| {
            rename.file(".env".as_ref(), text.as_bytes()).map(|it| String::from_utf8(it).unwrap())
        };
        let forms = "sqlite:///@/a.db sqlite://@/a.db file:@/a.db x://localhost@/a x:///?host=@&a \
                     ${A:-@/a} -I@/a jdbc:h2:@#a";
        for form in forms.split(' ') {
            let [old, new] =
                ["/my shop", "/work/a b"].map(|it| format!("A={}", form.replace('@', it)));
            assert_eq!(relocated(&old), Some(new));
        }
        assert_eq!(relocated("A=x:////my%20shop/a").unwrap(), "A=x:////work/a%20b/a");
        assert_eq!(relocated("A=x://%2Fmy%20shop%2Fa").unwrap(), "A=x://%2Fwork%2Fa%20b%2Fa");
        assert_eq!(
            relocated("A=/srv/my shop\nB=/my shop2\nC=http://my shop/\nD=x://h/my shop"),
            None
        );
    }
}
