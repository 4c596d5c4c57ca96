//! Fits text into rows and columns. All outside text reaches the screen through [`plain`].

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::glyph::{CUT, ELLIPSIS};
use crate::text;

/// `text` as a span that is safe to draw and stays on one line.
pub fn plain(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::printable(text.as_ref()).replace('\t', "    ").replace('\n', " "), style)
}

/// Splits `text` after as many whole characters as fit in `width` columns.
pub fn split_at_width(text: &str, width: usize) -> (&str, &str) {
    let (span, mut used) = (Span::raw(text), 0);
    let fitting = span.styled_graphemes(Style::new()).take_while(|grapheme| {
        used += grapheme.symbol.width();
        used <= width
    });
    let bytes = fitting.map(|grapheme| grapheme.symbol.len()).sum();
    text.split_at(text.floor_char_boundary(bytes))
}

/// At most `width` columns, ending in `…` if something was left out.
pub fn cut(line: Line<'_>, width: usize) -> Line<'_> {
    if line.width() <= width {
        return line;
    }
    let Some(mut room) = width.checked_sub(1) else { return Line::default() };
    let mut kept = Line::default().style(line.style);
    for span in line.spans {
        if span.width() > room {
            let (head, _) = split_at_width(&span.content, room);
            kept.push_span(Span::styled(format!("{head}{CUT}"), span.style));
            break;
        }
        room -= span.width();
        kept.push_span(span);
    }
    kept
}

/// At most `width` columns of a text whose end says the most, such as a path.
pub fn keep_end(mut span: Span<'_>, width: usize) -> Span<'_> {
    if let excess @ 1.. = span.width().saturating_sub(width) {
        span.content = format!("{CUT}{}", split_at_width(&span.content, excess + 1).1).into();
    }
    span
}

/// `left` and `right` at the two ends of `width` columns. The left one gives way.
pub fn spread<'a>(left: impl Into<Line<'a>>, right: impl Into<Line<'a>>, width: usize) -> Line<'a> {
    let right = right.into();
    let room = width.saturating_sub(right.width());
    let mut line = cut(left.into(), room.saturating_sub(right.width().min(1)));
    line.push_span(" ".repeat(room.saturating_sub(line.width())));
    line.extend(right);
    line
}

/// Breaks `text` into rows of `width` columns, at spaces where it can.
pub fn wrap(text: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let mut rows = Vec::new();
    for line in text.lines() {
        let line = plain(line, style).content;
        let mut rest = line.trim_end();
        loop {
            let (head, tail) = split_at_width(rest, width.max(2));
            let space = head.rfind(' ').filter(|at| !head[..*at].trim().is_empty());
            let end = match space {
                Some(at) if !tail.is_empty() && !tail.starts_with(' ') => at,
                _ => head.len().max(rest.ceil_char_boundary(1)),
            };
            rows.push(Line::from(Span::styled(rest[..end].to_owned(), style)));
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    rows
}

/// Like [`wrap`], with each row after the first indented by `indent` columns.
pub fn wrap_hanging(text: &str, width: usize, indent: usize, style: Style) -> Vec<Line<'static>> {
    let mut rows = wrap(text, width.saturating_sub(indent), style);
    rows.iter_mut().skip(1).for_each(|row| row.spans.insert(0, " ".repeat(indent).into()));
    rows
}

/// `body` without the opening lines that repeat its title.
pub fn without_title<'a>(body: &'a str, title: &str) -> &'a str {
    let repeats = |line: &&str| line.trim().is_empty() || line.trim_end().ends_with(title);
    let opening: usize = body.split_inclusive('\n').take_while(repeats).map(str::len).sum();
    if title.is_empty() { body } else { body[opening..].trim_end() }
}

/// The first `most` rows, ending in `…` if there were more.
pub fn first_rows(mut rows: Vec<Line<'_>>, most: usize) -> Vec<Line<'_>> {
    if rows.len() > most {
        rows.truncate(most);
        rows.last_mut().into_iter().for_each(|last| last.push_span(format!(" {ELLIPSIS}")));
    }
    rows
}

/// Draws one line on each row of `area`, taking no more lines than that.
pub fn draw<'a>(frame: &mut Frame, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    for (row, line) in area.rows().zip(lines) {
        frame.render_widget(cut(line, row.width.into()), row);
    }
}

/// The first visible row of a list: as near `top` as shows the cursor and wastes no room.
pub fn scrolled_to(cursor: usize, top: usize, rows: usize, length: usize) -> usize {
    let rows = rows.max(1);
    top.min(length.saturating_sub(rows)).clamp((cursor + 1).saturating_sub(rows), cursor)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn wrapping_fits_and_loses_nothing(text in "[a-c 界é\t\n\x1b]{0,80}", width in 2..20usize) {
            let rows = wrap(&text, width, Style::new());
            prop_assert!(rows.iter().all(|row| row.width() <= width));
            let shown: String = rows.iter().map(ToString::to_string).collect();
            let ink = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert_eq!(ink(&shown), ink(&text::printable(&text)));
        }
    }
}
