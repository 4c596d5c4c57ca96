//! Parses a report in time and memory that grow no faster than its size.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use roxmltree::{Document, ParsingOptions};

/// Each takes about 70 bytes of memory, however short it is in the file.
const MOST_NODES: u32 = 4_000_000;
/// The parser compares each attribute of an element with every other, and so each prefix.
const MOST_NAMES: usize = 256;
/// How the parts that hold no markup start, after their `<`, and end.
const VERBATIM: [(&str, &str); 3] = [("![CDATA[", "]]>"), ("!--", "-->"), ("?", "?>")];

pub fn parse(text: &str) -> Result<Document<'_>> {
    require_few_names(text)?;
    let options = ParsingOptions { nodes_limit: MOST_NODES, ..ParsingOptions::default() };
    Ok(Document::parse_with_options(text, options)?)
}

/// What is malformed is left for the parser to name.
fn require_few_names(text: &str) -> Result<()> {
    let (mut rest, mut prefixes) = (text, HashSet::new());
    while let Some((_, tag)) = rest.split_once('<') {
        rest = tag;
        if let Some((start, end)) = VERBATIM.iter().find(|(start, _)| tag.starts_with(start)) {
            rest = after(&tag[start.len()..], end);
            continue;
        }
        for count in 1.. {
            let Some(at) = rest.find(['"', '\'', '>']) else { return Ok(()) };
            let (name, (delimiter, value)) = (&rest[..at], rest[at..].split_at(1));
            if delimiter == ">" {
                rest = value;
                break;
            }
            prefixes.extend(name.split_once("xmlns:").map(|(_, prefix)| prefix));
            ensure!(count <= MOST_NAMES, "an element has over {MOST_NAMES} attributes");
            ensure!(prefixes.len() <= MOST_NAMES, "it has over {MOST_NAMES} namespace prefixes");
            rest = after(value, delimiter);
        }
    }
    Ok(())
}

fn after<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or("", |(_, rest)| rest)
}
