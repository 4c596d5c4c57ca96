//! The command line.

mod adopt;
mod approve;
mod check;
mod checkpoints;
mod clean;
mod comments;
mod completions;
mod database;
mod describe;
mod diff;
mod digest;
mod doctor;
mod draft;
mod drop;
mod for_agents;
mod guard;
mod guesses;
mod handoff;
mod heartbeat;
mod help;
mod hook;
mod inbox;
mod init;
mod inspect;
mod issues;
mod list;
mod lock;
mod locks;
mod log;
mod man;
mod new;
mod output;
mod panes;
mod publish;
mod repositories;
mod reset_db;
mod serve;
mod several;
mod shell;
mod shim;
mod steer;
mod transcript;
mod trust;
mod undo;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use crate::lock::shim::Shim;
use crate::process;
use crate::project::Project;
use crate::protocol::client;
use crate::protocol::daemon::{GetNotice, Target};
use crate::{daemon, demo, host, script};

pub use help::definition;

/// Run many coding agents at once, each in its own worktree, and land only what you approve.
///
/// Without a command, spinney opens its terminal UI. A session is named by its name, a unique
/// prefix or its issue; inside its worktree the name may be left out.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    repositories: repositories::Repositories,
    #[command(subcommand)]
    command: Option<Command>,
}

// Deferred, so that a lock or a hook does not pay for the options of every other command.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Try spinney on a sample project; it needs no account
    Demo {
        /// Build the sample in this new folder and keep it
        folder: Option<PathBuf>,
        /// Use a real agent
        #[arg(long)]
        agent: Option<String>,
    },
    /// Read the project and write a spinney.toml with gates for it
    Init(init::Init),
    /// Print the JSON Schema of the config, for editors
    Schema,
    /// Show the commands in spinney.toml and allow them
    Trust(trust::Trust),
    /// Check your set-up, and say how to fix each problem
    Doctor(doctor::Doctor),
    /// Start a session for each issue, or one for a prompt
    New(new::New),
    /// Take in a worktree that you made yourself
    Adopt(adopt::Adopt),
    /// List all that waits for your decision, in every repository
    Inbox(inbox::Inbox),
    /// Answer an item of the inbox, or hide it
    Answer(inbox::Answer),
    /// List the sessions
    List(list::List),
    /// Show sessions, with their gates and what failed
    Show(inspect::Show),
    /// Print the whole output of a session's gates
    Log(log::Log),
    /// List the open issues and who has each, or draft a new one
    Issues(issues::Issues),
    /// Say what landed, failed and waited lately, and what it cost
    Digest(digest::Digest),
    /// Print a session's conversations with its agent
    Transcript(transcript::Transcript),
    /// Print every change of state as JSON Lines
    Events(inspect::Events),
    /// Open a session's pane full-screen; Ctrl+Q leaves it
    Attach(panes::Attach),
    /// Open a shell in a session's worktree, or run a command there
    Shell(shell::Shell),
    /// Start a session's servers and print their addresses
    Serve(serve::Serve),
    /// Make a session's database anew, with on_remove and on_create
    ResetDb(reset_db::ResetDb),
    /// Take files or hunks out of a session's changes
    Drop(drop::Drop),
    /// Print a session's pane as plain text
    Screen(panes::Screen),
    /// Print a session's changes as a patch
    Diff(diff::Diff),
    /// Print the path of a session's worktree
    Path(inspect::Path),
    /// List a session's checkpoints, one per turn that changed files
    Checkpoints(checkpoints::Checkpoints),
    /// Go back to a checkpoint, keeping the present files as another
    Rewind(checkpoints::Rewind),
    /// Wait until a session is in one of some states
    Wait(wait::Wait),
    /// Send a message to a session's agent
    Send(steer::Send),
    /// Run the gates that have no result for a session's files
    Check(check::Check),
    /// Land a session, or open its pull request
    Approve(approve::Approve),
    /// Push a draft pull request, to get CI before you approve
    Publish(publish::Publish),
    /// Comment on a changed file or its lines, for `reject` to send
    Comment(comments::Comment),
    /// List, edit or delete a session's unsent comments
    Comments(comments::Comments),
    /// Print or set the commit message and the other drafted texts
    Draft(draft::Draft),
    /// Send a session's changes back to its agent, with your comments
    Reject(steer::Reject),
    /// Merge the base into a session; a conflict goes to its agent
    Sync(steer::Sync),
    /// End a conflict that has no markers, keeping the file as it is
    Resolve(steer::Resolve),
    /// Stop a session's agent and gates
    Stop(steer::Stop),
    /// Continue a paused session, or try again after a failure
    Resume(steer::Resume),
    /// Have another agent go on with a session, with its history
    Handoff(handoff::Handoff),
    /// Remove a session's worktree and branch; `restore` undoes it
    Discard(steer::Discard),
    /// Bring a discarded session back
    Restore(steer::Restore),
    /// Take a landing back and restore its session
    Undo(undo::Undo),
    /// Show what is kept for `restore` and `undo`, or free it
    Clean(clean::Clean),
    /// Show or put back changes to your git settings, hooks and base
    Guard(guard::Guard),
    /// Pause every session and end the daemon
    Shutdown,
    /// Run a command while holding shared resources
    Lock(lock::Lock),
    /// Show who holds each resource and who waits for it
    Locks(locks::Locks),
    /// End an agent's turn with a summary, a question or a plan
    Report(for_agents::Report),
    /// Leave a lesson for later sessions, which the developer approves
    Note(for_agents::Note),
    /// Print the line that turns on tab completion in your shell
    Completions(completions::Completions),
    /// Show the manual page of every command
    Man(man::Man),
    /// Run the daemon in the foreground; it otherwise starts by itself
    Daemon {
        #[arg(long, hide = true)]
        detached: bool,
    },
    #[command(hide = true)]
    Hook(hook::Hook),
    #[command(hide = true)]
    Host,
    #[command(name = process::SUPERVISOR_ROLE, hide = true)]
    Supervise,
    #[command(name = demo::AGENT_ROLE, hide = true)]
    DemoAgent,
    #[command(name = demo::JANITOR_ROLE, hide = true)]
    DemoJanitor { remove: Option<PathBuf> },
}

pub fn main() -> ExitCode {
    let outcome = if let Some(shim) = Shim::of_this_process() {
        shim::run(shim)
    } else if let Some(status) = completions::answer() {
        Ok(status)
    } else {
        // Before an upgrade can replace the file.
        process::own_path();
        crate::glyph::set_ascii(crate::config::wants_ascii());
        run(help::parse())
    };
    outcome.unwrap_or_else(|error| {
        if error.is::<output::ClosedPipe>() {
            return ExitCode::SUCCESS;
        }
        output::say(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(Cli { repositories, command }: Cli) -> Result<ExitCode> {
    let project = Project::of_current_dir;
    let Some(command) = command else {
        return repositories.open().map(|()| ExitCode::SUCCESS);
    };
    repositories.enter()?;
    match command {
        Command::Lock(command) => return command.run(),
        Command::Doctor(command) => return command.run(),
        Command::Locks(command) => command.run(&project()?),
        Command::Demo { folder, agent } => demo::run(folder, agent),
        Command::Init(command) => command.run(&project()?),
        Command::Schema => output::json(&crate::config::json_schema()),
        Command::Trust(command) => command.run(&project()?),
        Command::New(command) => posting(|project| command.run(project)),
        Command::Adopt(command) => posting(|project| command.run(project)),
        Command::Inbox(command) => command.run(),
        Command::Answer(command) => command.run(),
        Command::List(command) => command.run(&project()?),
        Command::Show(command) => command.run(&project()?),
        Command::Log(command) => command.run(&project()?),
        Command::Issues(command) => command.run(&project()?),
        Command::Digest(command) => command.run(&project()?),
        Command::Transcript(command) => command.run(&project()?),
        Command::Events(command) => command.run(&project()?),
        Command::Attach(command) => command.run(&project()?),
        Command::Shell(command) => command.run(&project()?),
        Command::Serve(command) => command.run(&project()?),
        Command::ResetDb(command) => command.run(&project()?),
        Command::Drop(command) => command.run(&project()?),
        Command::Path(command) => command.run(&project()?),
        Command::Screen(command) => command.run(&project()?),
        Command::Diff(command) => command.run(&project()?),
        Command::Checkpoints(command) => command.run(&project()?),
        Command::Rewind(command) => command.run(&project()?),
        Command::Wait(command) => command.run(&project()?),
        Command::Send(command) => command.run(&project()?),
        Command::Check(command) => command.run(&project()?),
        Command::Publish(command) => command.run(&project()?),
        Command::Approve(command) => posting(|project| command.run(project)),
        Command::Comment(command) => command.run(&project()?),
        Command::Comments(command) => command.run(&project()?),
        Command::Draft(command) => command.run(&project()?),
        Command::Reject(command) => command.run(&project()?),
        Command::Resolve(command) => command.run(&project()?),
        Command::Sync(command) => command.run(&project()?),
        Command::Stop(command) => command.run(&project()?),
        Command::Handoff(command) => command.run(&project()?),
        Command::Resume(command) => command.run(&project()?),
        Command::Discard(command) => posting(|project| command.run(project)),
        Command::Restore(command) => posting(|project| command.run(project)),
        Command::Undo(command) => posting(|project| command.run(project)),
        Command::Clean(command) => command.run(&project()?),
        Command::Guard(command) => command.run(&project()?),
        Command::Shutdown => client::shut_down(&project()?).and_then(|()| {
            output::line("Every agent has stopped. `spinney resume --all` goes on.")
        }),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Note(command) => command.run(),
        Command::Daemon { detached } => daemon::run(project()?, detached),
        Command::Hook(command) => command.run(),
        Command::Host => host::serve(),
        Command::Supervise => script::supervisor::main(),
        Command::DemoAgent => demo::play_agent(),
        Command::DemoJanitor { remove } => demo::clean_up_afterwards(&project()?, remove),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Runs a command that may change an issue on GitHub, and says so if that has not happened.
fn posting(command: impl FnOnce(&Project) -> Result<()>) -> Result<()> {
    let project = Project::of_current_dir()?;
    command(&project).map(|()| say_post_notice(&project, true))
}

fn say_post_notice(project: &Project, wait: bool) {
    if let Ok(Some(notice)) = client::ask(project, GetNotice { wait }) {
        output::say(&notice);
    }
}

#[derive(Clone, clap::Args)]
struct Which {
    /// The session's name, a unique prefix or its issue
    #[arg(value_name = "SESSION")]
    session: Option<String>,
}

impl Which {
    fn target(self) -> Result<Target> {
        Ok(match self.session {
            Some(name) => Target::Named(name),
            None => Target::Around(std::env::current_dir()?),
        })
    }

    /// `text` for this session's agent. Only the user's own words may attach a file from outside.
    fn words(&self, project: &Project, text: String) -> Result<String> {
        if !process::is_run_by_agent() {
            return Ok(text);
        }
        Ok(crate::agent::literal::escaped(&text.into(), &self.clone().find(project)?.worktree))
    }
}

fn refuse_agents(command: &str) -> Result<()> {
    ensure!(
        !process::is_run_by_agent(),
        "`spinney {command}` is for the developer, not for an agent: the developer publishes \
         and decides. End your turn to hand over"
    );
    Ok(())
}
