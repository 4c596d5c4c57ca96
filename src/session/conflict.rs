//! What an agent is told when the base was merged into its worktree and left it work to do.

pub(super) fn message(base: &str, files: &[String]) -> String {
    format!(
        "{base} has moved on and was merged into your worktree. These files have conflicts:\n\n{}\n\n\
         Resolve them so that the intent of both sides is kept, and remove the conflict markers.\n\n{}",
        files.join("\n"),
        how_to_choose(base)
    )
}

pub fn how_to_choose(base: &str) -> String {
    format!(
        "A conflict without markers, as in a binary, generated or deleted file, needs a choice. \
         Change the file so that it holds both sides, for example by generating it again; or take \
         the version of {base} with `git checkout MERGE_HEAD -- PATH`; or delete it. If the file \
         is already as it should be, run `spinney resolve PATH`."
    )
}

/// `news` lists the commits that were merged in.
pub(super) fn failed_combination(base: &str, news: &str) -> String {
    format!(
        "Your changes were approved, but fail together with what reached {base} meanwhile. That is \
         now merged into your worktree:\n\n{news}"
    )
}
