//! Sorts code into the few kinds of token that a theme has roles for.

use std::ops::Range;
use std::sync::LazyLock;

use ratatui::style::Style;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::outline::{code, hunks};
use crate::session::changes::{FileChange, Line};
use crate::tui::theme::Theme;

/// Longer lines stay plain, since a grammar can take seconds over them.
pub const LONGEST_LINE: usize = 2000;
/// How far back in a hunk the start of a comment or string is looked for.
const LEAD_IN: usize = 200;

/// A kind of token, as the function that picks its style from a theme.
pub type Token = fn(&Theme) -> Style;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first prefix that fits a scope decides.
static ROLES: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let roles: [(&str, Token); 7] = [
        ("comment", |theme| theme.comment),
        ("keyword.operator", |_| Style::new()),
        ("string markup.raw", |theme| theme.string),
        ("constant", |theme| theme.constant),
        ("keyword storage variable.language markup.heading", |theme| theme.keyword),
        (
            "entity.name.function entity.name.tag support.function support.macro variable.function",
            |theme| theme.function,
        ),
        ("entity support.type support.class", |theme| theme.type_name),
    ];
    let scopes = |(names, token): (&'static str, Token)| {
        names.split(' ').filter_map(move |name| Some((Scope::new(name).ok()?, token)))
    };
    roles.into_iter().flat_map(scopes).collect()
});

/// The tokens of each of the `wanted` lines. Removed lines have none: they are shown in one colour.
pub fn tokens(
    file: &FileChange,
    lines: &[Line],
    wanted: Range<usize>,
) -> Vec<Vec<(Range<usize>, Token)>> {
    let Some(syntax) = syntax_of(file) else { return vec![Vec::new(); wanted.len()] };
    let (mut parser, mut stack) = (ParseState::new(syntax), ScopeStack::new());
    let start = wanted.start.saturating_sub(LEAD_IN);
    let mut all: Vec<_> = lines[start..wanted.end]
        .iter()
        .map(|line| match line {
            Line::Context(code) | Line::Added(code) if code.len() <= LONGEST_LINE => {
                parse(code, &mut parser, &mut stack).unwrap_or_default()
            }
            _ => Vec::new(),
        })
        .collect();
    all.split_off(wanted.start - start)
}

fn syntax_of(file: &FileChange) -> Option<&'static SyntaxReference> {
    let name = file.path.rsplit('/').next()?;
    let by_first_line = || {
        let line = code(hunks(file).first().filter(|hunk| hunk.new_start <= 1)?.lines.first()?);
        SYNTAXES.find_syntax_by_first_line(&line[..line.floor_char_boundary(LONGEST_LINE)])
    };
    let mut endings = [name].into_iter().chain(name.rsplit('.').next());
    endings.find_map(|ending| SYNTAXES.find_syntax_by_extension(ending)).or_else(by_first_line)
}

fn parse(
    code: &str,
    parser: &mut ParseState,
    stack: &mut ScopeStack,
) -> Option<Vec<(Range<usize>, Token)>> {
    let line = format!("{code}\n");
    let steps = parser.parse_line(&line, &SYNTAXES).ok()?;
    let mut tokens = Vec::new();
    for (range, step) in ScopeRangeIterator::new(&steps, &line) {
        stack.apply(step).ok()?;
        let role = |scope: &Scope| ROLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        if let Some((_, token)) = stack.as_slice().iter().rev().find_map(role) {
            tokens.push((range, *token));
        }
    }
    Some(tokens)
}
