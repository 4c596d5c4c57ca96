//! `spinney demo`: the real TUI on a sample repository that has a state folder of its own.

mod agent;
mod sample;

use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::config::{self, Untrusted};
use crate::exec::Launcher;
use crate::known::Known;
use crate::process::{self, vars};
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::New;
use crate::user_env;
use crate::{shell, tui};

pub use agent::play as play_agent;

pub const AGENT_ROLE: &str = "demo-agent";
pub const JANITOR_ROLE: &str = "demo-janitor";

pub fn run(folder: Option<PathBuf>, real_agent: Option<String>) -> Result<()> {
    ensure!(io::stdin().is_terminal() && io::stdout().is_terminal(), "the demo needs a terminal");
    let is_kept = folder.is_some();
    let root = match folder {
        Some(folder) => {
            std::fs::create_dir(&folder)
                .with_context(|| format!("cannot make the new folder {}", folder.display()))?;
            folder
        }
        None => crate::files::private_temp_dir("spinney-demo-")?.keep(),
    };
    let root = root.canonicalize()?;
    let project = build(&root, real_agent.as_deref())
        .inspect_err(|_| drop(std::fs::remove_dir_all(&root)))?;
    let janitor = Janitor::hire(&project, (!is_kept).then_some(&root))?;
    let way_back = is_kept.then(|| command_that_opens(&project));
    let shown = show(project, real_agent.is_none());
    janitor.dismiss()?;
    if let Some(command) = way_back {
        println!("The sample is kept. To open it again:\n  {command}");
    }
    shown
}

/// Plain `spinney` would look in the user's state folder and find none of the demo's sessions.
fn command_that_opens(project: &Project) -> String {
    let [main, home, program] = [&*project.main, &project.home, process::own_path()]
        .map(|path| shell::quoted(&path.to_string_lossy()));
    format!("cd {main} && {}={home} {program}", vars::HOME)
}

fn build(root: &Path, real_agent: Option<&str>) -> Result<Project> {
    let project =
        Project::discover_with_home(&sample::write(root, real_agent)?, root.join("state"))?;
    if let Some(ours) = Untrusted::find(&project)? {
        crate::setup::trust(&project, ours)?;
    }
    if let Some(name) = real_agent {
        crate::agent::check_installed(
            &config::effective(&project)?,
            name,
            &user_env::of(&project),
            &project.main,
        )?;
    }
    Ok(project)
}

fn show(project: Project, is_scripted: bool) -> Result<()> {
    // A real agent costs money, so the user starts it.
    let banner = if is_scripted {
        let issues = ["1", "2", "3"].map(String::from).into();
        client::ask(&project, New { issues, env: user_env::of(&project), ..New::default() })?;
        "Scripted demo. 2-add-discounts fails a test, then fixes it. d reviews, a lands"
    } else {
        "Demo project. n starts your agent on an issue. Then d reviews and a lands."
    };
    tui::run(
        Known { projects: vec![project], skipped: Vec::new() },
        tui::Options { banner: Some(banner.into()), quit_hint: Some("ends the demo".into()) },
    )
}

/// A process that cleans up when this one has gone, however it went.
struct Janitor {
    lifeline: PipeWriter,
    complaints: PipeReader,
}

impl Janitor {
    fn hire(project: &Project, remove: Option<&PathBuf>) -> Result<Self> {
        let ((stdin, lifeline), (complaints, stderr)) = (io::pipe()?, io::pipe()?);
        let mut command = process::own_command(JANITOR_ROLE);
        command.args(remove).env(vars::HOME, &project.home).current_dir(&project.main);
        command.stdin(stdin).stdout(std::process::Stdio::null()).stderr(stderr);
        Launcher::new(&mut command).detach()?;
        Ok(Self { lifeline, complaints })
    }

    fn dismiss(self) -> Result<()> {
        drop(self.lifeline);
        let complaint = io::read_to_string(self.complaints)?;
        ensure!(complaint.is_empty(), "cannot clean up after the demo: {}", complaint.trim());
        Ok(())
    }
}

pub fn clean_up_afterwards(project: &Project, remove: Option<PathBuf>) -> Result<()> {
    io::stdin().read_to_end(&mut Vec::new())?;
    client::shut_down(project)?;
    match remove.filter(|root| project.home == root.join("state")) {
        Some(root) => Ok(std::fs::remove_dir_all(root)?),
        None => Ok(()),
    }
}
