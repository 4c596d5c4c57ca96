//! Files that come with a task, such as screenshots. The session keeps copies of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::config::Agent;
use crate::project::SessionDir;
use crate::session::AgentText;
use crate::{files, text};

const MOST_FILES: usize = 20;
const LARGEST_FILE: u64 = 32 << 20;
/// For all quoted files together, so that the prompt still fits on a command line.
const LONGEST_QUOTES: u64 = 32 << 10;
const LONGEST_NAME: usize = 100;
const IMAGE_TYPES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// Fails unless all of `paths` can be attached.
pub fn check(paths: &[PathBuf]) -> Result<()> {
    ensure!(paths.len() <= MOST_FILES, "a session takes at most {MOST_FILES} attached files");
    for path in paths {
        let cannot = || format!("cannot attach {}", path.display());
        let file = path.metadata().with_context(cannot)?;
        ensure!(file.is_file(), "{}: it is not a regular file", cannot());
        let limit = text::limit(LARGEST_FILE);
        ensure!(file.len() <= LARGEST_FILE, "{}: it is over the limit of {limit}", cannot());
        std::fs::File::open(path).with_context(cannot)?;
    }
    Ok(())
}

pub fn copy(paths: &[PathBuf], dir: &SessionDir) -> Result<()> {
    for (path, number) in paths.iter().zip(1..) {
        let content = files::read_bytes(path, LARGEST_FILE)?;
        let content = content.with_context(|| format!("{} has gone", path.display()))?;
        let name = format!("{number:02}-{}", plain_name(path));
        files::write_durable(&dir.attachments().join(name), content)?;
    }
    Ok(())
}

/// A name that needs no quoting: a mention ends at a space or `#`, and Codex splits paths at commas.
fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_', "-");
    name[name.len().saturating_sub(LONGEST_NAME)..].to_owned()
}

/// The copies, in the order in which they were given.
pub fn list(dir: &SessionDir) -> Vec<PathBuf> {
    let entries = dir.attachments().read_dir().into_iter().flatten().flatten();
    let mut copies: Vec<_> = entries.map(|entry| entry.path()).collect();
    copies.sort();
    copies
}

/// The arguments that put the images among `copies` into the agent's first message.
pub fn image_args(copies: &[PathBuf], profile: &Agent) -> Vec<String> {
    let is_image = |copy: &&PathBuf| {
        copy.extension().is_some_and(|it| IMAGE_TYPES.iter().any(|t| it.eq_ignore_ascii_case(t)))
    };
    let args = |copy: &PathBuf| -> Vec<_> {
        let values = [("file", &*copy.to_string_lossy())];
        profile.image_args.iter().map(|word| text::fill(word, &values)).collect()
    };
    copies.iter().filter(is_image).flat_map(args).collect()
}

/// What the prompt says of `copies`. An agent that takes no mentions gets short texts quoted.
pub fn section(copies: &[PathBuf], profile: &Agent) -> AgentText {
    let mut room = LONGEST_QUOTES;
    let entries = copies.iter().map(|copy| {
        let path = copy.display();
        if profile.takes_mentions {
            return AgentText::typed(&format!("@\"{path}\""));
        }
        let content = files::read_text(copy, room).ok().flatten();
        let Some(content) = content.filter(|it| !it.contains('\0')) else {
            return path.to_string().into();
        };
        room -= content.len() as u64;
        format!("{path}\n{}", text::fenced(&text::without_controls(&content))).into()
    });
    let opening = (!copies.is_empty()).then(|| "The developer attached these files:".into());
    AgentText::paragraphs(opening.into_iter().chain(entries))
}
