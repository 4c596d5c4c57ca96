//! Escapes what an agent's input box would act on by itself, with no permission asked: a `!` at the
//! start runs a shell command, and Claude Code attaches whichever file an `@` names. Issues,
//! comments and logs are written by others, so neither may happen by accident.

/// In characters. A longer mention is escaped unread, which keeps the search linear.
const LONGEST_PATH: usize = 256;

pub fn escaped(text: &str) -> String {
    let start = text.len() - text.trim_start().len();
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let begins_word = || !text[..at].ends_with(|before: char| before.is_ascii_graphic());
        if (c == '!' && at == start) || (c == '@' && begins_word() && leads_out(&text[at + 1..])) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Whether the mention that `rest` begins with may name something outside the worktree.
fn leads_out(rest: &str) -> bool {
    let is_outside = |text: &str, is_end: fn(char) -> bool| {
        let mut path: String =
            text.chars().take_while(|c| !is_end(*c)).take(LONGEST_PATH).collect();
        let is_cut = path.chars().count() == LONGEST_PATH;
        // Spaces and invisible characters may be trimmed before the path is read.
        path.retain(|c| c.is_ascii_graphic() || c.is_alphanumeric());
        // `server:scheme://…` is a server's resource, unlike the argument of a decorator.
        let is_resource = path.split_once("://").is_some_and(|(before, _)| !before.contains('('));
        is_cut || path.starts_with(['~', '/']) || climbs_out(&path) || is_resource
    };
    is_outside(rest, |c| c.is_ascii_whitespace())
        || rest.strip_prefix('"').is_some_and(|quoted| is_outside(quoted, |c| c == '"'))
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

    #[test]
    fn only_a_leading_bang_and_mentions_that_lead_out_are_escaped() {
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
            assert_eq!(escaped(&expected.replace('\\', "")), expected);
            assert_eq!(escaped(expected), expected);
        }
    }
}
