//! What an agent adds to the environment of its commands. If one of them is spinney, none of that
//! may reach a session: Claude Code would save no transcript, Gemini CLI would refuse to start, and
//! git would run no hooks. The user's own settings, such as `CLAUDE_CODE_USE_BEDROCK`, stay.

use super::Env;

/// They describe one run of an agent, and are never a user's setting.
const OF_ONE_RUN: &str = "AI_AGENT
    CLAUDECODE CLAUDE_CODE_CHILD_SESSION CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH
    CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SESSION_KIND CLAUDE_CODE_SESSION_ATTENDED
    CLAUDE_CODE_HOST_SESSION_ID CLAUDE_CODE_BRIDGE_SESSION_ID CLAUDE_CODE_MESSAGING_SOCKET
    CLAUDE_CODE_MESSAGING_TOKEN CLAUDE_EFFORT CLAUDE_JOB_DIR CLAUDE_PID CLAUDE_PROJECT_DIR
    CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS
    CLAUDE_CODE_PERSONS_COREDUMP_FILTER
    CODEX_CI CODEX_MANAGED_BY_BUN CODEX_MANAGED_BY_NPM CODEX_MANAGED_BY_PNPM
    CODEX_MANAGED_BY_VITE_PLUS CODEX_MANAGED_PACKAGE_ROOT CODEX_PERMISSION_PROFILE CODEX_SANDBOX
    CODEX_SANDBOX_NETWORK_DISABLED CODEX_SESSION_ID CODEX_THREAD_ID CODEX_TOOL_CALL_ID CODEX_VERSION
    CODEX_APPLY_PATCH_PRESERVE_LINE_ENDINGS
    GEMINI_CLI GEMINI_CLI_IN_SHELL GEMINI_CLI_NESTED_SESSION GEMINI_CLI_WORKTREE_HANDLED
    OPENCODE OPENCODE_PID";

/// Variables and git settings, as `NAME=VALUE`, that an agent forces on its commands. They go only
/// where `marker` shows that agent, and the value is still its own.
struct Forced {
    marker: &'static str,
    variables: &'static str,
    git_settings: &'static str,
}

const FORCED: [Forced; 4] = [
    Forced { marker: "CLAUDECODE", variables: "GIT_EDITOR=true", git_settings: "" },
    Forced {
        marker: "CODEX_CI",
        variables: "NO_COLOR=1 COLORTERM= PAGER=cat GIT_PAGER=cat GH_PAGER=cat",
        git_settings: "",
    },
    Forced {
        marker: "GEMINI_CLI",
        variables: "GEMINI_CLI_NO_RELAUNCH=true PAGER=cat GIT_PAGER=cat GIT_CONFIG_NOSYSTEM=1
            GIT_CONFIG_SYSTEM=/dev/null GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS=
            GH_PROMPT_DISABLED=1 GCM_INTERACTIVE=never DISPLAY= DBUS_SESSION_BUS_ADDRESS=",
        git_settings: "credential.helper= core.fsmonitor= core.hooksPath= core.sshCommand=
            core.pager=cat core.editor= sequence.editor=",
    },
    Forced { marker: "OPENCODE", variables: "AGENT=1", git_settings: "" },
];

pub fn remove_traces(env: &mut Env) {
    let pairs = |list: &'static str| list.split_whitespace().filter_map(|it| it.split_once('='));
    for forced in &FORCED {
        if env.get(forced.marker).is_none() {
            continue;
        }
        for (name, value) in pairs(forced.variables) {
            if env.get(name).is_some_and(|it| it == value) {
                env.remove(name);
            }
        }
        env.retain_git_settings(|key, value| {
            !pairs(forced.git_settings).any(|it| key == it.0 && value == it.1)
        });
    }
    OF_ONE_RUN.split_whitespace().for_each(|name| env.remove(name));
}
