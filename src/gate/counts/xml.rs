//! Parses a report in time and memory that grow no faster than its size.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use regex::Regex;
use roxmltree::{Document, ParsingOptions};

use crate::text::regex;

/// The most XML nodes in a report. Each takes about 70 bytes of memory, however short it is in the
/// file.
const MOST_NODES: u32 = 4_000_000;
/// The most attributes of an element, and the most namespace prefixes. The parser's time is
/// quadratic in both.
const MOST_NAMES: usize = 256;
/// How the parts that hold no markup start, after their `<`, and end.
const VERBATIM: [(&str, &str); 3] = [("![CDATA[", "]]>"), ("!--", "-->"), ("?", "?>")];

/// Decodes a report by its byte order mark, or else by the encoding that it declares.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (encoding, mark) = match (Encoding::for_bom(bytes), bytes) {
        (Some(marked), _) => marked,
        (None, [b'<', 0, ..]) => (UTF_16LE, 0),
        (None, [0, b'<', ..]) => (UTF_16BE, 0),
        (None, _) => (declared_encoding(bytes)?, 0),
    };
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.with_context(|| format!("it is not {} text", encoding.name()))
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding> {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^<\?xml[^>]*encoding\s*=\s*["']([^"']*)"#));
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(256)]);
    let Some(found) = DECLARATION.captures(&start) else { return Ok(UTF_8) };
    let encoding = Encoding::for_label_no_replacement(found[1].as_bytes())
        .with_context(|| format!("its encoding, {:?}, is unknown", &found[1]))?;
    // This turns UTF-16 into UTF-8: a declaration that could be read as ASCII is not in UTF-16.
    Ok(encoding.output_encoding())
}

pub fn parse(text: &str) -> Result<Document<'_>> {
    require_few_names(text)?;
    let options = ParsingOptions { nodes_limit: MOST_NODES, ..ParsingOptions::default() };
    Ok(Document::parse_with_options(text, options)?)
}

/// Refuses a report that exceeds [`MOST_NAMES`]. Malformed XML is left for the parser to report.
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
