//! Measures YAML before it is loaded: a few lines can otherwise overflow the stack or the memory.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

const DEEPEST: usize = 32;
/// About what the documents may take in memory, with each alias written out.
const LARGEST: usize = 32 << 20;

#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

pub fn load(text: &str) -> Result<Vec<Yaml>> {
    let mut parser = Parser::new_from_str(text);
    let (mut open, mut anchored, mut total) = (Vec::new(), HashMap::new(), 0);
    let node = |text: usize| Extent { bytes: size_of::<Yaml>() + text, depth: 1 };
    loop {
        let (anchor, extent) = match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(YamlLoader::load_from_str(text)?),
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, node(0)));
                ensure!(open.len() <= DEEPEST, "it is nested over {DEEPEST} deep");
                total += node(0).bytes;
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => open.pop().unwrap_or_default(),
            Event::Scalar(text, _, anchor, _) => {
                total += node(text.len()).bytes;
                (anchor, node(text.len()))
            }
            Event::Alias(anchor) => {
                let copy: Extent = anchored.get(&anchor).copied().unwrap_or(node(0));
                total += copy.bytes;
                (0, copy)
            }
            _ => continue,
        };
        // The loader keeps a copy of whatever has an anchor.
        if anchor != 0 {
            anchored.insert(anchor, extent);
            total += extent.bytes;
        }
        ensure!(extent.depth <= DEEPEST, "it is nested over {DEEPEST} deep");
        ensure!(total <= LARGEST, "it expands to over {} MiB", LARGEST >> 20);
        if let Some((_, parent)) = open.last_mut() {
            parent.bytes += extent.bytes;
            parent.depth = parent.depth.max(extent.depth + 1);
        }
    }
}
