//! `spinney init`.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::{database, output, refuse_agents, trust};
use crate::config::{self, Untrusted};
use crate::exec::Launcher;
use crate::process;
use crate::project::Project;
use crate::setup::databases::Undecided;
use crate::setup::{self, MissingSetup};
use crate::user_env;

#[derive(clap::Args)]
pub struct Init {
    /// Print the file instead of writing it
    #[arg(long)]
    print: bool,
}

impl Init {
    pub fn run(self, project: &Project) -> Result<()> {
        let env = user_env::of(project);
        if self.print {
            let proposal = setup::propose(project, &env)?;
            proposal.notes.iter().for_each(|note| output::say(note));
            return output::line(&proposal.text);
        }
        refuse_agents("init")?;
        let proposal = setup::init(project, &env)?;
        output::line(&format!("Wrote {}", config::repository_file(project).display()))?;
        let untrusted = Untrusted::find(project)?;
        untrusted.iter().try_for_each(trust::show)?;
        let missing = MissingSetup::of(project, &env);
        let notes = proposal.notes.iter().chain(&missing.base).chain(&missing.agent);
        for note in notes {
            output::line(&format!("\n{}", output::hanging(&format!("! {note}"), 2)))?;
        }

        let can_ask = io::stdin().is_terminal() && io::stdout().is_terminal();
        let agrees = |question: &str| {
            Ok::<_, anyhow::Error>(can_ask && output::ask(&format!("\n{question}"))?)
        };
        let mut next = Vec::new();
        match untrusted {
            Some(untrusted) if agrees("Trust spinney.toml?")? => setup::trust(project, untrusted)?,
            Some(_) => next.push(["spinney trust", "allow these commands"]),
            None => {}
        }
        if let Some(undecided) = Undecided::now(project, &env)? {
            output::line("")?;
            if !database::offer(project, &undecided)? {
                next.push(["spinney trust --database", "or make another of the choices above"]);
            }
        }
        if proposal.has_gates {
            if next.is_empty()
                && missing.base.is_none()
                && agrees("Run the gates in a clean checkout, to prove that they work?")?
            {
                prove_gates()?;
            } else {
                next.push(["spinney doctor --gates", "prove that the gates test a session's code"]);
            }
        }
        next.push(["spinney", "open the terminal UI, where n starts a session"]);
        let rows = next.iter().map(|[command, why]| [format!("  {command}"), why.to_string()]);
        output::line(&format!("\nNext:\n{}", output::table(rows)))
    }
}

fn prove_gates() -> Result<()> {
    let status = Launcher::new(process::own_command("doctor").arg("--gates")).wait()?;
    ensure!(
        status.success(),
        "spinney.toml is written and trusted. Mend what is listed above, then run \
         `spinney doctor --gates` again"
    );
    Ok(())
}
