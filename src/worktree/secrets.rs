//! Tells the secrets in `.env` files from their other values, and keeps them out of logs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use regex::Regex;
use regex::bytes::{self, NoExpand};

use super::dotenv::{self, Setting};
use crate::git::Git;
use crate::process::Env;
use crate::project::Project;
use crate::{files, text};

const SHORTEST: usize = 8;
/// For a value with both letters and digits.
const SHORTEST_MIXED: usize = 6;
/// Such a run of letters and digits does not occur by chance, nor as a part of a word.
const SHORTEST_RANDOM: usize = 20;
/// Scans follow every edit, and must not search the main checkout's subfolders each time.
const LISTING_LASTS: Duration = Duration::from_secs(10);

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    text::regex(
        r"(?i-u)(secret|passw(or)?d|pass(phrase)?|pwd?|token|key|salt|credential|dsn|webhook)s?[0-9]*($|[_.-])",
    )
});
/// A name such as `TOKEN_HEADER` describes a secret and does not hold one.
static HARMLESS_NAME: LazyLock<Regex> = LazyLock::new(|| {
    text::regex(
        r"(?i-u)public|publishable|(^|[_.-])(id|name|user(name)?|path|file|dir|prefix|header|type|alg(o|orithm)?|ttl|expir[a-z_]*|lifetime|host|domain|issuer|audience|address|driver|version|sha|commit|region|bucket)$|(sort|partition|foreign|cache|routing)_key$",
    )
});
/// What people write where any value will do.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    text::regex(
        r"(?i)change.?(me|this|it)|example|placeholder|dummy|xxxx|^your|^<|^((my|dev|development|test|testing|local|localhost|super|top|secret|password|passwd|pass|key|token|root|admin|user|guest|default|app|api|db|database|postgres|postgresql|mysql|mariadb|mongo|mongodb|redis|rabbitmq|minio|docker|homestead|true|false|null|none|undefined|required|optional|enabled|disabled|production|staging)[_ -]?)+[0-9]{0,4}!?$",
    )
});

pub struct Secret {
    /// Of the setting that holds it.
    pub name: String,
    value: String,
}

impl Secret {
    /// A regex for the value. A short one does not match inside a longer word.
    pub fn pattern(&self) -> String {
        let is_short = self.value.len() < SHORTEST_RANDOM;
        let edge = |end: Option<char>| match end {
            Some(end) if is_short && end.is_ascii_alphanumeric() => r"(?-u:\b)",
            _ => "",
        };
        let (first, last) = (self.value.chars().next(), self.value.chars().last());
        format!("{}{}{}", edge(first), regex::escape(&self.value), edge(last))
    }

    /// Whether a file of `revision` has the value, which is then no secret. No, in doubt.
    pub fn is_tracked(&self, checkout: &Path, revision: &str) -> bool {
        let search = ["grep", "--quiet", "--fixed-strings", "-f", "-", revision, "--"];
        matches!(Git::new(checkout).args(search).input(&*self.value).optional(), Ok(Some(_)))
    }
}

/// Those of the main checkout and of the copies in `checkout`, the longest first.
pub fn find(project: &Project, checkout: &Path) -> Result<Vec<Secret>> {
    Ok(find_with(project, checkout, &recently_ignored(project)?))
}

fn find_with(project: &Project, checkout: &Path, ignored: &[PathBuf]) -> Vec<Secret> {
    let top: Vec<_> = dotenv::in_folder(&project.main).collect();
    let in_main = text::distinct(ignored.iter().chain(&top));
    let mut names = BTreeMap::new();
    for path in in_main {
        names.extend(among(&dotenv::read(&project.main.join(path))));
    }
    // An agent makes up values for its own copy, and rightly puts the same ones in samples.
    for path in ignored.iter().filter(|_| checkout != project.main) {
        let own = among(&dotenv::read(&checkout.join(path)));
        names.extend(own.into_iter().filter(|(value, _)| looks_random(value)));
    }
    let mut secrets: Vec<_> =
        names.into_iter().map(|(value, name)| Secret { name, value }).collect();
    secrets.sort_by_key(|secret| Reverse(secret.value.len()));
    secrets
}

/// What stands in a text for the value of the setting `name`.
pub fn stand_in(name: &str) -> String {
    format!("[.env value of {name}]")
}

/// Replaces the secrets in the log of a command that ran in `checkout`.
pub fn mask_log(project: &Project, checkout: &Path, log: &Path) -> Result<()> {
    if !log.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        return Ok(());
    }
    // Git does not run for a job that was cancelled. The files at the top are known without it.
    let secrets = find_with(project, checkout, &recently_ignored(project).unwrap_or_default());
    if secrets.is_empty() {
        return Ok(());
    }
    let (mut output, mut has_changed) = (fs::read(log)?, false);
    for secret in secrets {
        // Not by whole words: a colour code ends in a letter. The error would quote the value.
        let value = bytes::Regex::new(&regex::escape(&secret.value))
            .map_err(|_| anyhow!("the value of {} is too long to mask", secret.name))?;
        if value.is_match(&output) && !secret.is_tracked(&project.main, "HEAD") {
            let stand_in = stand_in(&secret.name);
            output = value.replace_all(&output, NoExpand(stand_in.as_bytes())).into_owned();
            has_changed = true;
        }
    }
    if has_changed { files::write_atomic(log, output) } else { Ok(()) }
}

fn recently_ignored(project: &Project) -> Result<Vec<PathBuf>> {
    static LAST: Mutex<Option<(PathBuf, Instant, Vec<PathBuf>)>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((main, time, paths)) = &*last()
        && *main == project.main
        && time.elapsed() < LISTING_LASTS
    {
        return Ok(paths.clone());
    }
    let paths = dotenv::ignored(project, &Env::of_user())?;
    *last() = Some((project.main.clone(), Instant::now(), paths.clone()));
    Ok(paths)
}

/// The secret values of one file, each with its name. A value of several lines counts line by line.
fn among(settings: &[Setting]) -> BTreeMap<String, String> {
    // As in `DB_USER=shop_app` with `DB_PASSWORD=shop_app`.
    let is_also_a_name = |value: &str| {
        !looks_random(value)
            && settings.iter().any(|it| it.value == value && HARMLESS_NAME.is_match(&it.name))
    };
    let mut names = BTreeMap::new();
    for Setting { name, value } in settings {
        let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
        let found = lines.flat_map(|line| candidates(name, line));
        let found = found.filter(|value| is_unguessable(value) && !is_also_a_name(value));
        names.extend(found.map(|value| (value.to_owned(), name.clone())));
    }
    names
}

/// The parts of a setting's `value` that stand where a secret would.
fn candidates<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"://[^/:@]*:([^ ]+)@|[?&; ](?i-u:[a-z_]*(?:password|pwd|token|secret|key))=([^&; ]+)",
        )
    });
    let passwords = PASSWORD.captures_iter(value).filter_map(|it| it.get(1).or(it.get(2)));
    let mut parts: Vec<_> = passwords.map(|it| it.as_str()).collect();
    let (has_secret_name, is_random) = (SECRET_NAME.is_match(name), looks_random(value));
    let is_whole = match value.contains("://") {
        true => has_secret_name && is_random,
        false => has_secret_name || is_random,
    };
    parts.extend((is_whole && !HARMLESS_NAME.is_match(name)).then_some(value));
    parts
}

fn is_unguessable(value: &str) -> bool {
    let is_file = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && !looks_random(value));
    let is_reference = value.contains("${")
        || value.strip_prefix('$').is_some_and(|name| {
            name.starts_with('(') || name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
        });
    value.len() >= if is_mixed(value) { SHORTEST_MIXED } else { SHORTEST }
        && !(is_file || is_reference || value.starts_with("-----"))
        && (value.len() >= SHORTEST_RANDOM || !value.chars().all(|c| c.is_ascii_digit()))
        && (looks_random(value) || !PLACEHOLDER.is_match(value))
}

fn is_mixed(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

fn looks_random(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+');
    runs.any(|run| run.len() >= SHORTEST_RANDOM && is_mixed(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(content: &str) -> Vec<String> {
        among(&dotenv::parse(content)).into_keys().collect()
    }

    #[test]
    fn ordinary_values_are_no_secrets() {
        let content = "DB_HOST=localhost\nDEBUG=true\nDB_PASSWORD=postgres\nREDIS_PASSWORD=null\n\
            MINIO_SECRET=minioadmin\nJWT_SECRET=change-me-in-production\nAPP_NAME=\"The Great Shop\"\n\
            DATABASE_URL=postgres://postgres:password@localhost:5432/shop_development\n\
            TOKEN_HEADER=Authorization\nTOKEN_MAX_AGE=86400000\nSSL_KEY=./certs/dev.key\n\
            KEYCLOAK_REALM=customers\nPASSWORD_RESET_URL=http://localhost:3000/reset\n\
            NEXT_PUBLIC_KEY=pk_1a2b3c4d5e6f7g8h9i0j1k\nPG_USER=shop_app\nPG_PASSWORD=shop_app\n\
            MAIL_PASSWORD=${DB_PASSWORD}\nAPI_KEY=\n# OLD_KEY=commented-out\n";
        assert_eq!(secrets(content), [""; 0]);
    }

    #[test]
    fn secrets_are_known_by_their_name_their_place_or_their_looks() {
        for (line, secret) in [
            ("export DB_PASS='hunter2' # ours\r", "hunter2"),
            ("PGPASSWORD=made-up-value", "made-up-value"),
            ("SECRET_KEY_BASE=\"two words\"", "two words"),
            ("DATABASE_URL=postgres://app:made-up@value@db/shop", "made-up@value"),
            ("MAPS=https://maps.test/v1?api_key=made-up-value&v=2", "made-up-value"),
            ("BILLING=test_1a2b3c4d5e6f7g8h9i0j1k", "test_1a2b3c4d5e6f7g8h9i0j1k"),
            ("KEY=\"-----BEGIN X-----\nbWFkZSB1cA\n-----END X-----\"", "bWFkZSB1cA"),
        ] {
            assert_eq!(secrets(line), [secret], "{line}");
        }
    }
}
