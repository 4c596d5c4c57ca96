//! What a git command would change, judged by its words.

use super::line::{Line, Options, is_among};

/// These change nothing in the repository where they run.
const READERS: &str = "annotate archive blame bugreport cat-file check-attr check-ignore \
    check-mailmap check-ref-format cherry clone count-objects credential describe diff diff-files \
    diff-index diff-tree for-each-ref format-patch fsck grep hash-object help init \
    interpret-trailers log ls-files ls-remote ls-tree merge-base merge-tree name-rev patch-id \
    range-diff rev-list rev-parse shortlog show show-branch show-ref status stripspace var \
    verify-commit verify-tag version whatchanged";
/// These change only files, the index, objects or the branch that is checked out.
const LOCAL: &str = "add am apply bisect checkout-index cherry-pick clean commit commit-tree \
    config merge mv push read-tree reset restore revert rm send-pack sparse-checkout \
    update-index write-tree";

const MAINTENANCE: &str = "Leave that to the developer";
const OWN_COMMITS: &str = "To change your own commits, use `git rebase` or `git commit --amend`";
const ONE_REF: &str = "Name one branch of your own at a time";
const FETCH: &str = "To read another repository, use `git fetch URL BRANCH` and `FETCH_HEAD`";

pub enum Effect {
    Reads,
    /// It changes the checkout where it runs, and these refs and worktrees.
    Changes(Vec<Claim>),
    /// It changes something that all worktrees share. The text says what to do instead.
    Shared(&'static str),
}

pub enum Claim {
    /// A branch name as it was typed, so it may be `-` or `@{-1}`.
    Branch(String),
    Ref(String),
    Checkout(String),
}

use Effect::{Changes, Reads, Shared};

/// `None` for an alias or another program's command.
pub fn of(line: &Line) -> Option<Effect> {
    let name = line.name();
    if name.is_empty() || is_among(name, READERS) || is_among(line.action(), "-h --help") {
        return Some(Reads);
    }
    let plain = || line.options("");
    let action_is = |list| is_among(plain().operand(0).unwrap_or("none"), list);
    let local = Changes(Vec::new());
    Some(match name {
        "checkout" => checkout(line),
        "switch" => switch(line),
        "branch" => branch(line),
        "tag" => tag(line),
        "rebase" => rebase(line),
        "fetch" | "pull" => fetch(line),
        "worktree" => worktree(line),
        "update-ref" => match line.options("/m= stdin") {
            options if options.has("stdin") => Shared(ONE_REF),
            options => refs(options.operand(0)),
        },
        "symbolic-ref" => match line.options("/m= delete/d") {
            options if options.operands.len() < 2 && !options.has("delete") => Reads,
            options => refs(options.operands),
        },
        "stash" if is_among(line.action(), "list show") => Reads,
        "remote" if action_is("none show get-url") => Reads,
        "remote" if !action_is("update prune") => Shared(FETCH),
        "reflog" if action_is("expire delete drop write") => Shared(MAINTENANCE),
        "reflog" => Reads,
        "submodule" if action_is("none status summary") => Reads,
        "submodule" if action_is("deinit") => Shared("To remove a submodule, use `git rm`"),
        "notes" if action_is("none list show") => Reads,
        "replace" if plain().operands.is_empty() => Reads,
        "lfs" if action_is("none version env ls-files status") => Reads,
        "lfs" if action_is("uninstall prune") => Shared(MAINTENANCE),
        "lfs"
            if action_is("migrate")
                && line.options("everything include-ref=").has("everything include-ref") =>
        {
            Shared(OWN_COMMITS)
        }
        "gc" if line.options("prune").value("prune").is_some() => Shared(MAINTENANCE),
        "prune" | "maintenance" => Shared(MAINTENANCE),
        "filter-branch" | "filter-repo" | "fast-import" | "replace" => Shared(OWN_COMMITS),
        "stash" | "remote" | "submodule" | "notes" | "lfs" | "gc" => local,
        _ if is_among(name, LOCAL) => local,
        _ => return None,
    })
}

fn branches(names: impl IntoIterator<Item = impl Into<String>>) -> Effect {
    Changes(names.into_iter().map(|it| Claim::Branch(it.into())).collect())
}

fn refs(names: impl IntoIterator<Item = impl Into<String>>) -> Effect {
    Changes(names.into_iter().map(|it| Claim::Ref(it.into())).collect())
}

fn checkout(line: &Line) -> Effect {
    let options = line.options("/b= /B= orphan= detach/d patch/p conflict= pathspec-from-file=");
    let switches = options.operands.len() == 1
        && options.paths == 0
        && !options.has("detach patch pathspec-from-file");
    branches(options.value("b B orphan").or(options.operand(0).filter(|_| switches)))
}

fn switch(line: &Line) -> Effect {
    let options = line.options("create/c= force/f force-create/C= orphan= detach/d conflict=");
    let existing = options.operand(0).filter(|_| !options.has("detach"));
    branches(options.value("create force-create orphan").or(existing))
}

/// With one of these, the operands of `branch` and `tag` choose what is listed.
const FILTERS: &str = "list contains no-contains merged no-merged points-at verify n";

fn branch(line: &Line) -> Effect {
    let options = line.options(
        "delete/d /D move/m /M copy/c /C remotes/r set-upstream-to/u= unset-upstream \
         edit-description list/l contains no-contains merged no-merged points-at= sort= format=",
    );
    let names = &options.operands;
    match () {
        () if options.has("delete D") && options.has("remotes") => Shared(MAINTENANCE),
        () if options.has("delete D move M") => branches(names),
        () if options.has("copy C") => branches(names.last()),
        () if options.has("set-upstream-to unset-upstream edit-description") => branches(names),
        () if options.has(FILTERS) || names.is_empty() => Reads,
        () => branches(names.first()),
    }
}

fn tag(line: &Line) -> Effect {
    let options = line.options(
        "delete/d message/m= file/F= local-user/u= cleanup= trailer= verify/v /n list/l contains \
         no-contains merged no-merged points-at= sort= format=",
    );
    if options.has(FILTERS) || options.operands.is_empty() {
        return Reads;
    }
    let count = if options.has("delete") { usize::MAX } else { 1 };
    refs(options.operands.iter().take(count).map(|name| format!("refs/tags/{name}")))
}

fn rebase(line: &Line) -> Effect {
    let options = line.options(
        "onto= exec/x= strategy/s= strategy-option/X= /C= whitespace= empty= root update-refs",
    );
    match options.has("update-refs") {
        true => Shared("Leave out `--update-refs`"),
        false => branches(options.operand(usize::from(!options.has("root")))),
    }
}

/// The effect of `git fetch`, whose refspec can name a local branch as its destination.
fn fetch(line: &Line) -> Effect {
    let options = line.options("depth= deepen= filter= shallow-since= refmap= prune-tags/P");
    if options.has("prune-tags") {
        return Shared(MAINTENANCE);
    }
    let specs = options.operands.iter().skip(1).map(String::as_str).chain(options.value("refmap"));
    let places = specs.filter_map(|it| Some(it.split_once(':')?.1)).filter(|it| !it.is_empty());
    let full = places.map(|place| match place.split('/').next() {
        Some("refs") => place.to_owned(),
        Some("heads" | "tags" | "remotes") => format!("refs/{place}"),
        _ => format!("refs/heads/{place}"),
    });
    let is_copy = |name: &str| name.starts_with("refs/remotes/") || name.starts_with("refs/tags/");
    let full: Vec<_> = full.filter(|name| !is_copy(name)).collect();
    if full.iter().any(|name| name.contains('*')) { Shared(ONE_REF) } else { refs(full) }
}

fn worktree(line: &Line) -> Effect {
    let options = line.options("/b= /B= detach/d reason= expire=");
    let path = options.operand(1).map(|it| Claim::Checkout(it.into()));
    Changes(match options.operand(0) {
        None | Some("list") => return Reads,
        Some("add") => path.into_iter().chain(branch_to_add(&options)).collect(),
        Some("move") => options.operands[1..].iter().cloned().map(Claim::Checkout).collect(),
        Some("remove" | "lock" | "unlock") => Vec::from_iter(path),
        Some(_) => return Shared("Remove a worktree that you added with `git worktree remove`"),
    })
}

fn branch_to_add(options: &Options) -> Option<Claim> {
    let folder = options.operand(1).and_then(|it| it.trim_end_matches('/').rsplit('/').next());
    let implied = options.operand(2).or(folder).filter(|_| !options.has("detach"));
    options.value("b B").or(implied).map(|it| Claim::Branch(it.into()))
}
