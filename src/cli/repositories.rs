//! Which repositories the terminal UI opens, or which one a command runs in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;

use crate::known::{self, Known};
use crate::project::{self, Project};
use crate::tui;

#[derive(clap::Args)]
pub struct Repositories {
    /// Run in this repository; without a command, repeat it to open several
    #[arg(long, global = true, value_name = "PATH", value_hint = clap::ValueHint::DirPath)]
    repo: Vec<PathBuf>,
    /// Also open every repository that has unfinished sessions
    #[arg(long)]
    all: bool,
}

impl Repositories {
    pub fn open(self) -> Result<()> {
        let mut projects: Vec<_> = self.repo.iter().map(|it| named(it)).collect::<Result<_>>()?;
        if projects.is_empty() && project::is_in_repository(Path::new(".")) {
            projects.push(Project::of_current_dir()?);
        }
        let wants_all = self.all || projects.is_empty();
        let known = if wants_all { known::list(&project::home()?) } else { Known::default() };
        projects.extend(known.projects);
        if projects.is_empty() {
            known.skipped.iter().for_each(|notice| super::output::say(notice));
            // This fails, with the advice for someone who is outside any repository.
            projects.push(Project::of_current_dir()?);
        }
        tui::run(Known { projects, skipped: known.skipped }, tui::Options::default())
    }

    /// Goes to the folder in which a command is to run.
    pub fn enter(self) -> Result<()> {
        if self.all || self.repo.len() > 1 {
            let advice =
                "a command runs in one repository. Give one --repo, and no --all before it\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, advice).exit();
        }
        let Some(folder) = self.repo.first() else { return Ok(()) };
        std::env::set_current_dir(folder).with_context(|| cannot_open(folder))
    }
}

fn named(folder: &Path) -> Result<Project> {
    let whole = folder.canonicalize().with_context(|| cannot_open(folder))?;
    ensure!(whole.is_dir(), "{}: it is not a folder", cannot_open(folder));
    Project::discover(&whole)
}

fn cannot_open(folder: &Path) -> String {
    format!("cannot open {}", folder.display())
}
