//! Takes in a worktree that the user made. spinney adds nothing to it and never removes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::deps::{self, Listing, Rename, Tree};
use super::survey::Survey;
use super::{Worktree, paths};
use crate::config;
use crate::git::{self, Checkout};
use crate::project::Project;

/// The linked worktree at `path`, with the short name of its branch.
pub fn adoptable(project: &Project, path: &Path) -> Result<(std::path::PathBuf, String)> {
    let shown = path.display();
    let path = path.canonicalize().with_context(|| format!("cannot open {shown}"))?;
    ensure!(
        path != project.main,
        "{shown} is the main checkout; `spinney new --with-changes` copies its edits"
    );
    let is_it = |checkout: &Checkout| checkout.path.canonicalize().is_ok_and(|other| other == path);
    let checkout = git::checkouts(&project.git_dir)?.into_iter().find(is_it);
    let checkout = checkout.with_context(|| {
        format!("{shown} is not a worktree of this repository; see `git worktree list`")
    })?;
    let branch = checkout
        .branch
        .with_context(|| format!("{shown} is on no branch; run `git switch -c NAME` in it"))?;
    Ok((path, branch.trim_start_matches("refs/heads/").to_owned()))
}

impl Worktree {
    /// Refuses dependencies that would run the main checkout's code, as hand-made worktrees often have.
    pub fn inspect_adopted(&self, config: &config::Worktree) -> Result<()> {
        let survey = Survey::of(self)?;
        let rename = Rename { main: &survey.main, worktree: &survey.worktree };
        let mut has_dependencies = false;
        for item in
            deps::find(&survey, config, &self.env)?.iter().filter(|item| item.is_dependency())
        {
            let Ok(place) = survey.worktree.join(&item.path).canonicalize() else { continue };
            ensure!(
                place.starts_with(&survey.worktree) && !leads_to_main(&place, &item.path, rename),
                "{} is a link to shared dependencies or a copy of the main checkout's, so tests could run \
                 the wrong code. Remove it and install them in this worktree",
                self.path.join(&item.path).display()
            );
            has_dependencies = true;
        }
        if has_dependencies { self.setup_done() } else { Ok(()) }
    }
}

/// Whether a link, an activate script or an editable install in `root` names the main checkout.
fn leads_to_main(root: &Path, place: &Path, rename: Rename) -> bool {
    let listings = Tree { root, place: Some(place) }.list_all("".as_ref()).unwrap_or_default();
    listings.iter().flat_map(Listing::to_relocate).any(|entry| {
        let (full, name) = (root.join(&entry), paths::name(&entry));
        if full.is_symlink() {
            return full
                .canonicalize()
                .is_ok_and(|it| it.starts_with(rename.main) && !it.starts_with(rename.worktree));
        }
        (name == "activate" || name.ends_with(".pth") || name.starts_with("__editable__"))
            && std::fs::read(&full).is_ok_and(|text| rename.text(&text).is_some())
    })
}
