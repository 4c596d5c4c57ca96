//! What spinney relies on in the real Claude Code and Codex programs. Each scenario runs with both.

mod conversations;
mod history;
mod inbox;
mod locks;
mod messages;
mod outside_edits;
mod reviewing;
mod starting;
mod status;

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::eventually;
use crate::support::model::{Step, say, shell};
use crate::support::real_agents::RealAgent;
use crate::support::terminal::Terminal;

/// Makes the tests `claude::NAME` and `codex::NAME` of each scenario.
macro_rules! with_each_agent {
    ($($scenario:ident),+ $(,)?) => {
        super::with_each_agent!(@ claude Claude $($scenario)+);
        super::with_each_agent!(@ codex Codex $($scenario)+);
    };
    (@ $module:ident $program:ident $($scenario:ident)+) => {
        mod $module {$(
            #[test]
            #[ignore = "needs the agent's program in $SPINNEY_TEST_AGENTS"]
            fn $scenario() {
                super::$scenario(super::Program::$program);
            }
        )+}
    };
}
use with_each_agent;

/// A turn that creates `file` and then says "Made FILE".
fn making(file: &str) -> [Step; 2] {
    [shell(&format!("touch {file}")), say(&format!("Made {file}"))]
}

/// Picks an option of the dialog that is open. Agents drop keys that come just as one opens.
#[track_caller]
fn choose(pane: &Terminal, option: &str) {
    pane.wait_for(option);
    let mut pressed: Option<Instant> = None;
    let mut has_confirmed = false;
    eventually(&format!("{option:?} is taken"), || {
        let screen = pane.screen();
        let Some(line) = screen.lines().find(|line| line.contains(option)) else {
            return has_confirmed;
        };
        if pressed.is_none_or(|time| time.elapsed() > Duration::from_secs(1)) {
            has_confirmed = line.contains(['❯', '›']);
            pane.type_text(if has_confirmed { "\r" } else { "\x1b[B" });
            pressed = Some(Instant::now());
        }
        false
    });
}

impl RealAgent {
    /// Waits for the end of the turn that [`making`] scripts.
    #[track_caller]
    fn wait_until_made(&self, name: &str, file: &str) -> Value {
        self.wait_for(name, "/summary", format!("Made {file}"));
        assert!(self.worktree(name).join(file).exists(), "{}", self.model.conversation());
        self.wait(name, "ready")
    }

    /// Waits until the session needs the user for this reason, and returns the detail.
    #[track_caller]
    fn wait_until_needed(&self, name: &str, reason: &str) -> String {
        self.wait_for(name, "/reason", reason);
        self.show(name)["detail"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn wait_for_requests(&self, count: usize) {
        eventually("the model is asked", || self.model.requests().len() >= count);
    }
}
