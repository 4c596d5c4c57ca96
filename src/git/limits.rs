//! How long a git command may run, and whether a cancellation ends it.

use std::time::Duration;

use crate::process::Scope;

/// The setting with which git runs no hook.
pub const NO_HOOKS: &str = "core.hooksPath=/dev/null";
/// A cancelled command is left this long to finish, so that only one that has stalled is cut short.
pub const GRACE: Duration = Duration::from_secs(2);
/// For a command whose scope sets no time-out, or does not apply to it.
pub const TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// Commands that can wait for a filter, a merge driver, a signing program or a server. Any that
/// writes an index can run a clean filter.
const MAY_STALL: &str = "add apply checkout checkout-index cherry-pick commit diff diff-files \
    diff-index fetch hook merge merge-tree push read-tree reset restore sparse-checkout status \
    submodule update-index write-tree";
/// Commands that can wait only for a hook.
const RUN_HOOKS: &str = "branch ls-files update-ref worktree";

/// The thread's scope applies to a command that can wait for another program. The others, among
/// them all that save work, run to their end.
pub fn scope_of(subcommand: &str, has_hooks: bool) -> Scope {
    let is_among = |names: &str| names.split(' ').any(|name| name == subcommand);
    let may_stall = is_among(MAY_STALL) || (has_hooks && is_among(RUN_HOOKS));
    if may_stall { Scope::current() } else { Scope::default() }
}
