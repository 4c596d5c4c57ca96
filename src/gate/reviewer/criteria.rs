//! Finds the acceptance criteria that a task lists.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The outermost list items under a title such as "Acceptance criteria", or else the check boxes.
pub fn listed_in(task: &str) -> Vec<&str> {
    let (mut titled, mut boxes) = (Vec::new(), Vec::new());
    let (mut depth, mut is_under_title, mut item) = (0, false, "");
    for (event, range) in Parser::new_ext(task, Options::ENABLE_TASKLISTS).into_offset_iter() {
        let source = task[range].trim();
        match event {
            Event::Start(Tag::Heading { .. }) if depth == 0 => is_under_title = is_title(source),
            Event::Start(Tag::Paragraph) if depth == 0 && source.ends_with([':', '*']) => {
                is_under_title = is_title(source);
            }
            Event::Start(Tag::Item) => {
                depth += 1;
                item = source;
                titled.extend((depth == 1 && is_under_title).then_some(item));
            }
            Event::End(TagEnd::Item) => depth -= 1,
            Event::TaskListMarker(_) if depth == 1 => boxes.push(item),
            _ => {}
        }
    }
    if titled.is_empty() { boxes } else { titled }
}

fn is_title(text: &str) -> bool {
    let text = text.to_lowercase();
    ["acceptance", "done when", "definition of done"].iter().any(|title| text.contains(title))
}
