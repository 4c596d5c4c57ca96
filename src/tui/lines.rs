//! Fits text into rows and columns. All outside text reaches the screen through [`plain`].

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::columns;
use crate::glyph::{CUT, ELLIPSIS};

/// `text` as a span that is safe to draw and stays on one line.
pub fn plain(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(columns::flat(text.as_ref()), style)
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
            let (head, _) = columns::split(&span.content, room);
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
    if span.width() > width {
        span.content =
            format!("{CUT}{}", columns::end(&span.content, width.saturating_sub(1))).into();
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
    columns::wrap(text, width).into_iter().map(|row| Span::styled(row, style).into()).collect()
}

/// `rows` in a column of their own, to the right of a `label` that takes `width` columns.
pub fn labelled<'a>(
    label: Span<'a>,
    width: usize,
    rows: impl IntoIterator<Item = Line<'a>>,
) -> impl Iterator<Item = Line<'a>> {
    let labels = std::iter::once(label).chain(std::iter::repeat(Span::default()));
    labels
        .zip(rows)
        .map(move |(label, row)| spread(label, "", width).into_iter().chain(row).collect())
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
