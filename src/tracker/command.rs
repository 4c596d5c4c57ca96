//! Issues from a program of the user's that prints them as JSON.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{CachedListing, Issue, Listing, Tracker};
use crate::config::{self, Config};
use crate::process::{Cancel, Env};
use crate::project::Project;
use crate::script::{self, Captured, Ending};
use crate::{files, text};

const LONGEST_OUTPUT: u64 = 32 << 20;
const LONGEST_BODY: usize = 1 << 20;
const LONGEST_ID: usize = 100;
const COMPLAINT_LINES: usize = 5;

pub struct Program {
    project: Project,
    config: config::Issues,
    words: Vec<String>,
    env: Env,
    read: CachedListing,
}

impl Program {
    pub fn new(project: &Project, config: &config::Issues, words: &[String], env: &Env) -> Self {
        let (project, config, env) = (project.clone(), config.clone(), env.clone());
        Self { project, config, words: words.to_vec(), env, read: CachedListing::default() }
    }
}

impl Tracker for Program {
    fn list(&self) -> Result<Listing> {
        files::create_private_dir(&self.project.state)?;
        let dir = tempfile::Builder::new().prefix("listing").tempdir_in(&self.project.state)?;
        let captured =
            Captured { dir: dir.path(), longest_output: LONGEST_OUTPUT, logs_output: false };
        let mut script = captured.script(&self.words, "", &self.project.main, self.env.clone())?;
        script.timeout = Some(self.config.timeout);
        let ending =
            script::run(&self.project, &Config::default(), &script, &Cancel::default(), drop)?;
        let why = match ending {
            _ if captured.is_over_limit() => format!("printed over {} MiB", LONGEST_OUTPUT >> 20),
            Ending::TimedOut => {
                let limit = humantime::format_duration(self.config.timeout);
                format!("took longer than `issues.timeout` ({limit})")
            }
            Ending::Code(0) => {
                let output = captured.output().ok().context("it is not UTF-8 text");
                match output.and_then(|output| parse(&output, &self.config)) {
                    Ok(listing) => return Ok(listing),
                    Err(error) => format!("printed no JSON array of issues ({error})"),
                }
            }
            ending => ending.to_string(),
        };
        match &*text::one_line(&script::tail(&script.log, COMPLAINT_LINES)) {
            "" => bail!("`issues.command` {why}"),
            complaint => bail!("`issues.command` {why}: {complaint}"),
        }
    }

    fn get(&self, wanted: &str) -> Result<Issue> {
        self.read.find(self, wanted, "`issues.command` printed none")
    }
}

/// Several arrays in a row are pages of one list.
fn parse(output: &str, config: &config::Issues) -> Result<Listing> {
    // A pipeline whose first program fails prints nothing, and may still exit with 0.
    ensure!(!output.trim().is_empty(), "its output is empty");
    let (mut listing, mut seen) = (Listing::default(), HashMap::new());
    let mut place = 0;
    for page in serde_json::Deserializer::from_str(output).into_iter() {
        let Value::Array(entries) = page? else { bail!("its output does not start with `[`") };
        for entry in &entries {
            place += 1;
            let id = id_of(entry);
            match id
                .as_deref()
                .context("it needs an `id`: a number, or a line of up to 100 bytes")
                .and_then(|id| read(id, entry, config))
            {
                // Pages overlap when an issue is opened while they are read.
                Ok(issue) => match *seen.entry(issue.id.clone()).or_insert(listing.issues.len()) {
                    at if listing.issues.get(at) == Some(&issue) => {}
                    _ => listing.issues.push(issue),
                },
                Err(error) => {
                    let name =
                        id.as_ref().map_or(format!("entry {place}"), |id| format!("issue {id}"));
                    let why = format!("{name} of `issues.command`: {error}");
                    listing.problems.push((id.unwrap_or(name), why));
                }
            }
        }
    }
    listing.reject_duplicate_ids(|id| format!("`issues.command` gives several issues the id {id}"));
    Ok(listing)
}

fn id_of(entry: &Value) -> Option<String> {
    let id = match &entry["id"] {
        Value::Number(number) => number.as_u64()?.to_string(),
        other => other.as_str()?.trim().to_owned(),
    };
    ((1..=LONGEST_ID).contains(&id.len()) && text::one_line(&id) == id).then_some(id)
}

fn read(id: &str, entry: &Value, config: &config::Issues) -> Result<Issue> {
    let line = |key| {
        let text: Option<String> = field(entry, key)?;
        anyhow::Ok(text.map(|text| text::one_line(&text)).filter(|line| !line.is_empty()))
    };
    let (body, labels): (String, Vec<String>) = (field(entry, "body")?, field(entry, "labels")?);
    ensure!(body.len() <= LONGEST_BODY, "its `body` is over the limit of 1 MiB");
    let author = line("author")?;
    Ok(Issue {
        id: id.into(),
        title: text::title(&line("title")?.context("it needs a `title`")?),
        labels: super::tidy_labels(&labels),
        body: body.replace("\r\n", "\n").trim().into(),
        url: line("url")?,
        is_trusted: field::<bool>(entry, "trusted")?
            || author.as_ref().is_some_and(|name| config.trusts(name)),
        author,
        claimed_by: line("claimed_by")?,
        is_blocked: false,
    })
}

/// A key that is missing or `null` has the empty value.
fn field<T: serde::de::DeserializeOwned + Default>(entry: &Value, key: &str) -> Result<T> {
    match <Option<T> as serde::Deserialize>::deserialize(&entry[key]) {
        Ok(value) => Ok(value.unwrap_or_default()),
        Err(error) => bail!("`{key}`: {}", text::title(&error.to_string())),
    }
}
