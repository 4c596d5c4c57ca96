//! Takes the lines in which coding agents credit themselves out of a commit message.

use std::sync::LazyLock;

use regex::Regex;

/// A trailer is told by its address, since people are called Claude too.
static CREDIT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)
        ^\s* [a-z-]+-by: .* (
            <(noreply|claude|codex)@(anthropic|openai)\.com>
          | <(noreply|aider|amp|cursoragent|opencode)@(aider\.chat|ampcode\.com|cursor\.com|opencode\.ai)>
          | [<+](copilot|claude\[bot\]|gemini-(cli|code-assist)[^@]*)@
        )
      | ^\W* generated\ (with|by)\ \[?
        (claude(\ code)?|(openai\ )?codex|gemini(\ cli)?|opencode|(github\ )?copilot|cursor|aider)
        (\]\(\S*\))? \W*$";
    crate::text::regex(pattern)
});

pub fn is_in(message: &str) -> bool {
    message.lines().any(|line| CREDIT.is_match(line))
}

pub fn removed_from(message: &str) -> String {
    message.split_inclusive('\n').filter(|line| !is_in(line)).collect()
}
