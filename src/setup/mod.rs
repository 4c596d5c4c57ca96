//! Reads a project and proposes its first `spinney.toml`. Nothing of the project is run.

mod checkout;
mod compose;
pub mod databases;
mod draft;
mod make;
mod node;
mod php;
mod python;
mod scripts;
mod toolchains;

use std::path::Path;

use anyhow::{Result, ensure};

use crate::github::Repository;
use crate::process::Env;
use crate::project::Project;
use crate::{agent, config, files};
use checkout::Checkout;
use draft::{ConfigDraft, Part};
use scripts::Scripts;
pub use scripts::linter;

struct Ecosystem {
    /// The project uses this ecosystem if any of these files is at the top of the checkout.
    files: &'static [&'static str],
    read: fn(&Checkout, &mut Part) -> Result<()>,
}

/// In order of precedence: the first that has a `serve` command supplies it, and only the first
/// that the project uses is run in its container.
const ECOSYSTEMS: [Ecosystem; 6] = [
    Ecosystem { files: &["composer.json"], read: php::read },
    Ecosystem { files: &["Gemfile"], read: toolchains::ruby },
    Ecosystem { files: python::FILES, read: python::read },
    Ecosystem { files: &["go.mod"], read: toolchains::go },
    Ecosystem { files: &["Cargo.toml"], read: toolchains::cargo },
    Ecosystem { files: &["package.json"], read: node::read },
];

pub struct Proposal {
    pub text: String,
    pub has_gates: bool,
    has_lock: bool,
    /// What was left out and why, and what the user has yet to do.
    pub notes: Vec<String>,
}

pub fn propose(project: &Project, env: &Env) -> Result<Proposal> {
    ensure!(project.main != project.git_dir, "this bare repository has no checkout to read");
    let checkout = Checkout::open(&project.main, env)?;
    let services = compose::read(&checkout)?;
    let mut draft = ConfigDraft::default();
    let mut container = services.container;
    for ecosystem in &ECOSYSTEMS {
        if checkout.first_of(ecosystem.files).is_some() {
            let mut part = Part { container: container.take(), ..Part::default() };
            (ecosystem.read)(&checkout, &mut part)?;
            draft.parts.push(part);
        }
    }
    draft.parts.push(make::read(&checkout, &draft)?);
    draft.databases = services.databases;
    draft.github = Repository::of(project, env)?.map(|repository| repository.to_string());
    let notes = draft.notes(&checkout, env)?;
    let (has_gates, has_lock) = (draft.checks().next().is_some(), draft.has_database());
    Ok(Proposal { text: draft.render(), has_gates, has_lock, notes })
}

/// The `setup` that [`propose`] would write for the ecosystem of `manifest` in the folder `dir`.
pub fn install_command(dir: &Path, manifest: &str, env: &Env) -> Result<Option<String>> {
    let (checkout, mut part) = (Checkout::open(dir, env)?, Part::default());
    let is_meant =
        |it: &&Ecosystem| it.files.contains(&manifest) && checkout.first_of(it.files).is_some();
    if let Some(ecosystem) = ECOSYSTEMS.iter().find(is_meant) {
        (ecosystem.read)(&checkout, &mut part)?;
    }
    Ok(part.setup)
}

/// Writes the config that [`propose`] gives, unless `spinney.toml` exists already.
pub fn init(project: &Project, env: &Env) -> Result<Proposal> {
    const EXISTS: &str = "spinney.toml already exists, and is untouched. `spinney init --print` \
        shows what would be written";
    ensure!(!has_config(project), EXISTS);
    let proposal = propose(project, env)?;
    if proposal.has_lock {
        databases::note_proposed_lock(project)?;
    }
    ensure!(files::write_new(&config::repository_file(project), &proposal.text)?, EXISTS);
    Ok(proposal)
}

/// What `commands` run through the scripts of a manifest, or the targets of a Makefile, in `root`.
pub fn script_commands(root: &Path, commands: &[Vec<String>]) -> Vec<Vec<String>> {
    let read = |name: &str| files::read_text(&root.join(name), checkout::LARGEST_MANIFEST).ok()?;
    let manifest = |name| Some(Scripts::of(&serde_json::from_str(&read(name)?).ok()?));
    let behind = |words: &Vec<String>| {
        let (program, arguments) = words.split_first()?;
        let scripts = match program.as_str() {
            "npm" | "pnpm" | "yarn" | "bun" => manifest("package.json")?,
            "composer" => manifest("composer.json")?,
            "make" => make::targets(&make::FILES.iter().find_map(|name| read(name))?)?,
            _ => return None,
        };
        Some(arguments.iter().flat_map(|name| scripts.commands(name)).collect::<Vec<_>>())
    };
    commands.iter().filter_map(behind).flatten().collect()
}

/// Puts the repository's config in force.
pub fn trust(project: &Project, untrusted: config::Untrusted) -> Result<()> {
    untrusted.store(project)?;
    // The shims are updated here and not by the daemon, since sessions go on while it is down.
    crate::lock::shim::install(project, &config::effective(project)?, &Env::of_user())
}

fn has_config(project: &Project) -> bool {
    config::repository_file(project).symlink_metadata().is_ok()
}

/// What a repository lacks before its first session.
#[derive(Clone, Debug, Default)]
pub struct MissingSetup {
    pub config: bool,
    /// This field and the next each hold a message that tells the user how to supply what is
    /// missing.
    pub base: Option<String>,
    pub agent: Option<String>,
}

impl MissingSetup {
    pub fn of(project: &Project, env: &Env) -> Self {
        // A broken config is reported where it is loaded.
        let config = config::effective(project).ok();
        let has_base = config.as_ref().is_some_and(|config| config.base.is_some());
        let base = (!has_base).then(|| project.default_branch());
        let agent = config.map(|config| agent::default_name(&config, env, &project.main));
        let [base, agent] = [base, agent].map(|found| Some(sentence(&found?.err()?.to_string())));
        Self { config: !has_config(project), base, agent }
    }
}

fn sentence(message: &str) -> String {
    let (first, rest) = message.split_at(message.ceil_char_boundary(1));
    format!("{}{rest}.", first.to_uppercase())
}
