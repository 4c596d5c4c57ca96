//! Escapes what an agent's input box would act on by itself, with no permission asked: a `!` at the
//! start runs a shell command, and Claude Code attaches whichever file an `@` names. Issues,
//! comments and logs are written by others, so neither may happen by accident.
//!
//! An `@` that the user typed is left alone. Their `!` is not, since the shell would also get the
//! rules or logs that follow their words.

use std::path::Path;

use crate::session::AgentText;
use crate::worktree::deps::layout::is_env_file;

/// The most characters of a mention that are examined. A longer one is always escaped, which keeps
/// the search linear.
const LONGEST_PATH: usize = 256;

pub fn escaped(text: &AgentText, worktree: &Path) -> String {
    let start = text.len() - text.trim_start().len();
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let begins_word = || !text[..at].ends_with(|before: char| before.is_ascii_graphic());
        let mentions_private = || begins_word() && leads_out(&text[at + 1..], worktree);
        if (c == '!' && at == start) || (c == '@' && !text.is_typed_at(at) && mentions_private()) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Whether the mention that `rest` begins with may name a `.env` file, or something outside the
/// worktree.
fn leads_out(rest: &str, worktree: &Path) -> bool {
    let is_outside = |text: &str, is_end: fn(char) -> bool| {
        let mut path: String =
            text.chars().take_while(|c| !is_end(*c)).take(LONGEST_PATH).collect();
        let is_cut = path.chars().count() == LONGEST_PATH;
        if !is_cut && is_private(&path, worktree) {
            return true;
        }
        // Spaces and invisible characters may be trimmed before the path is read.
        path.retain(|c| c.is_ascii_graphic() || c.is_alphanumeric());
        // `server:scheme://…` is a server's resource, unlike the argument of a decorator.
        let is_resource = path.split_once("://").is_some_and(|(before, _)| !before.contains('('));
        is_cut || path.starts_with(['~', '/']) || climbs_out(&path) || is_resource
    };
    is_outside(rest, |c| c.is_ascii_whitespace())
        || rest.strip_prefix('"').is_some_and(|quoted| is_outside(quoted, |c| c == '"'))
}

/// Follows links. The mention may end in a range of lines, or in the sentence's punctuation.
fn is_private(mention: &str, worktree: &Path) -> bool {
    let path = mention.split('#').next().unwrap_or_default();
    [path, path.trim_end_matches(|c: char| !c.is_alphanumeric())].iter().any(|path| {
        let real = worktree.join(path).canonicalize().ok().zip(worktree.canonicalize().ok());
        real.is_some_and(|(real, top)| is_env_file(&real) || !real.starts_with(top))
    })
}

fn climbs_out(path: &str) -> bool {
    let step = |depth: usize, part: &str| match part {
        "" | "." => Some(depth),
        // A `#` begins a range of lines.
        _ if part == ".." || part.starts_with("..#") => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    path.split('/').try_fold(0, step).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escaped(text: &str, worktree: &Path) -> String {
        super::escaped(&text.into(), worktree)
    }

    #[test]
    fn only_the_mentions_that_the_user_typed_stay() {
        let task = AgentText::ending_in_typed("见 @~/a/key\n\n见 @~/a".into(), "见 @~/a");
        let text = AgentText::paragraphs([AgentText::typed("!@ @/b"), task, "@/c".into()]);
        assert_eq!(
            super::escaped(&text, Path::new("/nonexistent")),
            "\\!@ @/b\n\n见 \\@~/a/key\n\n见 @~/a\n\n\\@/c"
        );
    }

    #[test]
    fn only_a_leading_bang_and_mentions_that_lead_out_are_escaped() {
        let worktree = Path::new("/nonexistent");
        let long = format!(r"\@{}../x", "a/".repeat(LONGEST_PATH));
        for expected in [
            r"\!rm x! !y",
            "\n \\![shot](a.png)",
            r"\@~/a \@/etc/b \@../c \@d/../../e \@server:file:///f",
            r#"见。\@~/a \@" ~/b" \@"c d/../../e""#,
            "\\@\u{200b}~/a",
            &long,
            r#"\@"..", \@./..#L1 \@a//../../b \@é/../../c \@f("../../../d")"#,
            r#"@scope/package @文档/说明.md @import("../a.zig") @Url("https://a.example") @a/../b"#,
            r#"/fix @src/a.rs @"my notes.md" @alice... a@/b '@/c' @@ -1 +1 @@ @ /d @"Wait...""#,
        ] {
            assert_eq!(escaped(&expected.replace('\\', ""), worktree), expected);
            assert_eq!(escaped(expected, worktree), expected);
        }
    }

    #[test]
    fn a_mention_of_a_link_that_leads_out_or_of_an_env_file_is_escaped() {
        let dir = tempfile::tempdir().unwrap();
        let worktree = &dir.path().join("worktree");
        for file in ["secret", "worktree/own", "worktree/.env"] {
            crate::files::write_atomic(&dir.path().join(file), "").unwrap();
        }
        for (target, link) in [("../secret", "out"), ("..", "up"), ("own", "in")] {
            std::os::unix::fs::symlink(target, worktree.join(link)).unwrap();
        }
        let expected = r#"\@out \@out#L1 \@out. \@up/secret \@"out" \@.env @in @own"#;
        assert_eq!(escaped(&expected.replace('\\', ""), worktree), expected);
    }
}
