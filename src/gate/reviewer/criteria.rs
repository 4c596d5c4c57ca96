//! Finds the acceptance criteria that a task lists.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const TITLES: [&str; 3] = ["acceptance", "done when", "definition of done"];
const ASIDES: [&str; 4] = ["out of scope", "non-goal", "notes", "comment by"];
/// The heading level given to a paragraph that serves as a heading: deeper than every real one.
const LABEL: usize = 7;

/// The part of a task under a title such as "Acceptance criteria".
struct Section {
    level: usize,
    /// Its items come right after the title, so any further heading starts something else.
    is_flat: bool,
    has_groups: bool,
    /// The level of a group such as "Out of scope", while that lasts.
    aside: Option<usize>,
}

/// The outermost list items under a title such as "Acceptance criteria", or else the check boxes.
pub fn listed_in(task: &str) -> Vec<&str> {
    let (mut titled, mut boxes) = (Vec::new(), Vec::new());
    let (mut depth, mut section, mut item) = (0, None::<Section>, "");
    for (event, range) in Parser::new_ext(task, Options::ENABLE_TASKLISTS).into_offset_iter() {
        let source = task[range].trim();
        match event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                section = after_heading(section, source, level as usize);
            }
            Event::Start(Tag::Paragraph) if depth == 0 && is_label(source) => {
                section = after_heading(section, source, LABEL);
            }
            Event::Start(Tag::Item) => {
                depth += 1;
                item = source;
                if let Some(section) =
                    section.as_mut().filter(|it| depth == 1 && it.aside.is_none())
                {
                    section.is_flat |= !section.has_groups;
                    titled.push(item);
                }
            }
            Event::End(TagEnd::Item) => depth -= 1,
            Event::TaskListMarker(_) if depth == 1 => boxes.push(item),
            _ => {}
        }
    }
    if titled.is_empty() { boxes } else { titled }
}

fn after_heading(open: Option<Section>, text: &str, level: usize) -> Option<Section> {
    match open.filter(|it| !it.is_flat && level > it.level) {
        Some(open) => {
            let words = text.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
            let begins_aside = ASIDES.iter().any(|it| words.starts_with(it));
            let aside = open.aside.filter(|above| *above < level).or(begins_aside.then_some(level));
            Some(Section { has_groups: true, aside, ..open })
        }
        // The first level is the task's own title, which may only happen to have such a word.
        None => has_title(text).then_some(Section {
            level,
            is_flat: level == 1,
            has_groups: false,
            aside: None,
        }),
    }
}

fn is_label(paragraph: &str) -> bool {
    paragraph.ends_with([':', '*'])
        || paragraph.split_whitespace().count() <= 3 && has_title(paragraph)
}

fn has_title(text: &str) -> bool {
    let text = text.to_lowercase();
    TITLES.iter().any(|title| text.contains(title))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn criteria_are_found_past_a_lead_in_and_in_groups() {
        for task in [
            "## Acceptance criteria\nAll of these hold:\n- a\n- b\n\nOut of scope:\n- c",
            "## Acceptance criteria\n### Web\n- a\n### API\n- b\n## Links\n- c",
            "## Done when\n**Web**\n- a\n\n**API**\n- b\n### Notes\n- c",
            "## Acceptance criteria\n- a\n- b\n\nSee also:\n- c",
            "## Done when\n### Release notes\n- a\n### Notes\n#### Old\n- c\n### API\n- b",
            "Steps:\n- c\n\nAcceptance criteria\n- a\n- b",
            "# Mend the acceptance tests\n## Steps\n- c\n## Done when\n- a\n- b",
        ] {
            assert_eq!(listed_in(task), ["- a", "- b"], "{task}");
        }
    }
}
