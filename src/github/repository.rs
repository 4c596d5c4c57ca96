//! Finds the GitHub repository behind a project's remotes.

use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::{Gh, Repository};
use crate::exec::Launcher;
use crate::git::Git;
use crate::process::Env;
use crate::project::Project;

const PUBLIC_HOST: &str = "github.com";
/// In the order in which gh prefers them.
const USUAL_REMOTES: [&str; 3] = ["upstream", "github", "origin"];

impl Repository {
    /// `None` if no remote is on GitHub. Needs no network.
    pub fn of(project: &Project, env: &Env) -> Result<Option<Self>> {
        let git = || Git::with_env(&project.git_dir, env);
        let listing =
            git().args(["config", "-z", "--get-regexp", r"^(remote|url)\."]).optional()?;
        let listing = listing.unwrap_or_default();
        let settings: Vec<_> = listing.split('\0').filter_map(|it| it.split_once('\n')).collect();
        let setting = |key: &str| settings.iter().rfind(|it| it.0 == key).map(|it| it.1);
        let has_rewrites = settings.iter().any(|(key, _)| key.starts_with("url."));
        // The URL is tried as written first, since `insteadOf` may lead to a mirror. It is expanded
        // next, since it may be a short form.
        let locate = |url: &str| {
            Place::on_github(url, env).or_else(|| {
                let expand =
                    has_rewrites.then(|| git().args(["ls-remote", "--get-url", "--", url]));
                Place::on_github(&expand?.text().ok()?, env)
            })
        };
        let mut remotes: Vec<(&str, Place)> = settings
            .iter()
            .filter_map(|(key, url)| {
                Some((key.strip_prefix("remote.")?.strip_suffix(".url")?, locate(url)?))
            })
            .collect();
        let rank = |name: &str| USUAL_REMOTES.iter().position(|usual| *usual == name);
        remotes.sort_by_key(|(name, _)| rank(name).unwrap_or(USUAL_REMOTES.len()));

        let resolved = |name: &str| setting(&format!("remote.{name}.gh-resolved"));
        let chosen = remotes.iter().find(|(name, _)| resolved(name).is_some());
        let Some(chosen @ (name, place)) = chosen.or(remotes.first()) else { return Ok(None) };
        // `gh repo set-default` writes `base`, or the name of another repository.
        let mut parts = resolved(name).unwrap_or_default().rsplit('/');
        let base = match (parts.next(), parts.next()) {
            (Some(name), Some(owner)) => {
                Place { host: place.host.clone(), owner: owner.into(), name: name.into() }
            }
            _ => place.clone(),
        };
        let remote = match std::iter::once(chosen).chain(&remotes).find(|it| it.1.is(&base)) {
            Some((name, _)) => (*name).to_owned(),
            None => format!("https://{}/{}/{}.git", base.host, base.owner, base.name),
        };

        let named =
            |wanted: &str| remotes.iter().find(|it| it.0 == wanted && it.1.host == base.host);
        let push = setting("remote.pushdefault").and_then(named).or_else(|| named("origin"));
        let (push_remote, fetched_from) = push.unwrap_or(chosen);
        let push_url = setting(&format!("remote.{push_remote}.pushurl"));
        let pushed_to = push_url.and_then(locate).unwrap_or_else(|| fetched_from.clone());
        Ok(Some(Self {
            host: base.host,
            owner: base.owner,
            name: base.name,
            remote,
            push_remote: (*push_remote).to_owned(),
            push_owner: pushed_to.owner,
            push_name: pushed_to.name,
        }))
    }

    pub fn gh(&self, env: &Env) -> Gh {
        Gh::new(env, &self.host)
    }
}

#[derive(Clone)]
struct Place {
    host: String,
    owner: String,
    name: String,
}

impl Place {
    fn on_github(url: &str, env: &Env) -> Option<Self> {
        static URL: LazyLock<Regex> = LazyLock::new(|| {
            let host = r"(?:[^/]*@)?(\w[\w.-]*)";
            let start = format!(r"(?:([a-z+]+)://{host}(?::\d+)?/|{host}:/?)");
            Regex::new(&format!(r"^{start}([\w.-]+)/([\w.-]+?)(?:\.git)?/*$")).expect("it is valid")
        });
        let parts = URL.captures(url)?;
        let written = parts.get(2).or(parts.get(3))?.as_str();
        let is_ssh = parts.get(1).is_none_or(|scheme| scheme.as_str().contains("ssh"));
        let host = github_host(written, env)
            .or_else(|| github_host(&is_ssh.then(|| behind_ssh_alias(written, env))??, env))?;
        Some(Self { host, owner: parts[4].to_owned(), name: parts[5].to_owned() })
    }

    fn is(&self, other: &Self) -> bool {
        self.host == other.host
            && self.owner.eq_ignore_ascii_case(&other.owner)
            && self.name.eq_ignore_ascii_case(&other.name)
    }
}

/// The name under which gh knows `host`. Only that tells an Enterprise server from another forge.
fn github_host(host: &str, env: &Env) -> Option<String> {
    let host = host.to_lowercase();
    if matches!(host.strip_suffix(PUBLIC_HOST), Some("" | "www." | "ssh.")) {
        return Some(PUBLIC_HOST.into());
    }
    let is_named = env.get("GH_HOST").is_some_and(|named| named.eq_ignore_ascii_case(&host));
    (is_named || host.ends_with(".ghe.com") || Gh::new(env, &host).knows_host()).then_some(host)
}

/// The real host behind `alias` in the ssh config, where people with two accounts give GitHub a
/// second name.
fn behind_ssh_alias(alias: &str, env: &Env) -> Option<String> {
    let said = Launcher::new(Command::new("ssh").args(["-G", alias])).env(env).capture(&[]).ok()?;
    let said = String::from_utf8_lossy(&said.stdout);
    let host = said.lines().find_map(|line| line.strip_prefix("hostname "))?;
    (host != alias).then(|| host.to_owned())
}
