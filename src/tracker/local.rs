//! Issues as Markdown files in the main checkout. An existing one is only ever read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use yaml_rust2::Yaml;

use super::{CachedListing, Issue, IssueDraft, Listing, Tracker, is_named_by, leading_number};
use crate::project::Project;
use crate::{files, text, yaml};

pub const FOLDER: &str = ".spinney/issues";
const LARGEST_FILE: u64 = 1 << 20;
const MOST_FILES: usize = 20_000;
const LARGEST_FOLDER: u64 = 64 << 20;
const LONGEST_SLUG: usize = 40;
const LARGEST_FRONT_MATTER: usize = 16 << 10;
/// The coarsest resolution of file times, in seconds. A newer file can change again and keep its
/// time.
const COARSEST_FILE_TIME: i64 = 2;

pub struct Folder {
    path: PathBuf,
    read: CachedListing,
}

impl Folder {
    pub fn of(project: &Project) -> Self {
        Self { path: project.main.join(FOLDER), read: CachedListing::default() }
    }
}

impl Tracker for Folder {
    fn list(&self) -> Result<Listing> {
        list(&self.path, |_| true)
    }

    fn get(&self, wanted: &str) -> Result<Issue> {
        let near = list(&self.path, |id| id == wanted || is_named_by(id, wanted))?;
        let why_empty = format!("{FOLDER} holds no .md files");
        // Without a match, all issues are read, so that the error can suggest some.
        near.find(wanted, &why_empty).cloned().or_else(|_| self.read.find(self, wanted, &why_empty))
    }

    fn stamp(&self) -> Option<u64> {
        let (stamp, last_change) = scan_folder(&self.path);
        (last_change? + COARSEST_FILE_TIME < Timestamp::now().as_second()).then_some(stamp)
    }

    fn folder(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn audience(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn create(&self, draft: &IssueDraft) -> Result<(String, String)> {
        let id = add(&self.path, draft)
            .with_context(|| format!("cannot write in {}", self.path.display()))?;
        let place = format!("{FOLDER}/{id}.md");
        Ok((id, place))
    }
}

/// Writes a new file under the next number, and returns its id.
fn add(folder: &Path, draft: &IssueDraft) -> Result<String> {
    std::fs::create_dir_all(folder)?;
    let number_of = |entry: std::fs::DirEntry| leading_number(entry.path().file_stem()?.to_str()?);
    let mut number = folder.read_dir()?.flatten().filter_map(number_of).max().unwrap_or(0);
    let slug = slug::slugify(&draft.issue.title);
    let slug = match slug.get(..=LONGEST_SLUG) {
        Some(long) => long.rsplit_once('-').map_or(long, |(words, _)| words),
        None => &slug,
    };
    loop {
        number = number.wrapping_add(1);
        let id = format!("{number}-{slug}").trim_end_matches('-').to_owned();
        if files::write_new(&folder.join(format!("{id}.md")), &draft.markdown)? {
            return Ok(id);
        }
    }
}

/// A number that changes with any file in `folder`, and costs far less than reading them.
pub fn stamp(folder: &Path) -> u64 {
    scan_folder(folder).0
}

/// The stamp, and the second of the last change if there are files.
fn scan_folder(folder: &Path) -> (u64, Option<i64>) {
    let (mut hasher, mut last_change) = (DefaultHasher::new(), None);
    // The version is part of the stamp, since another one may read the same files differently.
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let file = path.metadata().ok().map(|it| (it.ctime(), it.ctime_nsec(), it.len(), it.ino()));
        last_change = last_change.max(file.map(|(second, ..)| second));
        (path.as_os_str(), file).hash(&mut hasher);
    }
    (hasher.finish(), last_change)
}

/// The id and the path of each issue.
fn files_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = files::unless_missing(folder.read_dir())
        .with_context(|| format!("cannot read {}", folder.display()))?;
    let (mut found, mut bytes) = (Vec::new(), 0);
    for entry in entries.into_iter().flatten() {
        let path = entry?.path();
        let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_markdown = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
        let is_issue =
            |file: &std::fs::Metadata| is_markdown && !id.starts_with('.') && file.is_file();
        let Some(file) = path.metadata().ok().filter(is_issue) else { continue };
        // A file that is too large is refused by itself, unread.
        bytes += if file.len() <= LARGEST_FILE { file.len() } else { 0 };
        found.push((id, path));
        ensure!(
            found.len() <= MOST_FILES && bytes <= LARGEST_FOLDER,
            "{FOLDER} is over the limit of {MOST_FILES} issues or {}; move finished ones to a subfolder",
            text::limit(LARGEST_FOLDER)
        );
    }
    Ok(found)
}

fn list(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Listing> {
    let mut listing = Listing::default();
    for (id, path) in files_in(folder)?.into_iter().filter(|(id, _)| is_wanted(id)) {
        match read(&id, &path) {
            Ok(issue) => listing.issues.push(issue),
            Err(error) => listing.problems.push((id, format!("{error:#}"))),
        }
    }
    listing.reject_duplicate_ids(|id| {
        format!("several files in {FOLDER} have the id {id}; rename one")
    });
    listing.issues.sort_by_cached_key(|issue| {
        (leading_number(&issue.id).unwrap_or(u64::MAX), issue.id.clone())
    });
    Ok(listing)
}

fn read(id: &str, path: &Path) -> Result<Issue> {
    parse(id, &read_file(path)?).with_context(|| path.display().to_string())
}

pub(super) fn read_file(path: &Path) -> Result<String> {
    let content = files::read_text(path, LARGEST_FILE)?.unwrap_or_default();
    // On keyboards where `#` takes the Option key, the space after it easily becomes a no-break
    // space.
    Ok(content.replace('\r', "\n").replace("#\u{a0}", "# "))
}

pub(super) fn parse(id: &str, content: &str) -> Result<Issue> {
    ensure!(!content.contains('\0'), "it holds NUL bytes; save it as UTF-8");
    let (front, body) = split_front_matter(content.trim())?;
    let title = first_heading(body)
        .or_else(|| field(&front, "title").as_str().map(Into::into))
        .or_else(|| body.lines().next().map(Into::into))
        .context("the issue is empty")?;
    Ok(Issue {
        id: id.into(),
        title: text::title(&title),
        labels: labels(&front),
        body: body.into(),
        is_trusted: true,
        ..Issue::default()
    })
}

fn split_front_matter(content: &str) -> Result<(Yaml, &str)> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = content.split_inclusive('\n');
    let Some(opening) = lines.next().filter(is_fence) else { return Ok((Yaml::Null, content)) };
    let inside: usize = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
    let (front, rest) = content[opening.len()..].split_at(inside);
    let Some(body) = rest.strip_prefix("---") else { return Ok((Yaml::Null, content)) };
    ensure!(front.len() <= LARGEST_FRONT_MATTER, "its front matter is over the limit of 16 KiB");
    ensure!(!has_aliases(front), "its front matter uses YAML aliases, which are not read");
    let documents = yaml::load(front).context("its front matter is not valid YAML")?;
    Ok((documents.into_iter().next().unwrap_or(Yaml::Null), body.trim()))
}

/// A few lines of aliases can expand to gigabytes.
fn has_aliases(yaml: &str) -> bool {
    use yaml_rust2::scanner::{Scanner, TokenType};
    Scanner::new(yaml.chars()).any(|token| matches!(token.1, TokenType::Alias(_)))
}

fn field<'a>(front: &'a Yaml, name: &str) -> &'a Yaml {
    let is_it = |key: &Yaml| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name));
    let mut fields = front.as_hash().into_iter().flatten();
    fields.find(|(key, _)| is_it(key)).map_or(&Yaml::Null, |(_, value)| value)
}

fn labels(front: &Yaml) -> Vec<String> {
    let word =
        |label: &Yaml| label.as_str().map(Into::into).or(label.as_i64().map(|n| n.to_string()));
    let labels: Vec<String> = match field(front, "labels") {
        Yaml::Array(labels) => labels.iter().filter_map(word).collect(),
        other => word(other).unwrap_or_default().split(',').map(Into::into).collect(),
    };
    super::tidy_labels(&labels)
}

fn first_heading(markdown: &str) -> Option<String> {
    let heading: String = Parser::new(markdown)
        .skip_while(|event| !matches!(event, Event::Start(Tag::Heading { .. })))
        .take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))))
        .filter_map(|event| match event {
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => {
                Some(text.into_string())
            }
            Event::SoftBreak => Some(" ".into()),
            _ => None,
        })
        .collect();
    Some(heading).filter(|heading| !heading.trim().is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn labels_are_read_in_each_usual_form() {
        for front in ["labels: [bug, ui]", "Labels: bug, ui", "labels:\n  - bug\n  - \"ui\""] {
            let issue = parse("1", &format!("\n\n---\n{front}\n---\n# Fix `login`\nBody")).unwrap();
            assert_eq!(
                (&*issue.title, &issue.labels[..]),
                ("Fix login", &["bug", "ui"].map(String::from)[..])
            );
            assert_eq!(issue.body, "# Fix `login`\nBody");
        }
    }

    #[test]
    fn a_templates_unfilled_placeholder_does_not_spoil_the_front_matter() {
        let issue = parse("1", "---\ntitle: Fix login\ndate: {{date}}\n---\nBody").unwrap();
        assert_eq!(issue.title, "Fix login");
    }

    #[test]
    fn the_title_is_the_first_real_heading_or_else_the_first_line() {
        assert_eq!(parse("1", "```\n# comment\n```\nTitle\n=====").unwrap().title, "Title");
        assert_eq!(parse("1", "Just fix it\nplease").unwrap().title, "Just fix it");
        assert_eq!(parse("1", " \n").unwrap_err().to_string(), "the issue is empty");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_title_is_one_printable_line(content in "(---\n|labels: |# |\\[|\x1b|é|\n|[a-z]{1,5}){0,20}") {
            if let Ok(issue) = parse("1", &content) {
                prop_assert!(!issue.title.contains(char::is_control));
            }
        }
    }
}
