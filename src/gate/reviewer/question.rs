//! Puts a question to a fresh, read-only agent that works in a copy of a tree.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::export::Export;
use crate::config::Config;
use crate::process::{Env, vars};
use crate::script::{Captured, Script};
use crate::session::changes::Snapshot;
use crate::worktree::Worktree;
use crate::{agent, files, text};

/// Codex prints all that its commands print.
const LONGEST_OUTPUT: u64 = 32 << 20;

pub struct Question<'a> {
    pub config: &'a Config,
    /// A profile with a `review` command.
    pub agent: &'a str,
    pub worktree: &'a Worktree,
    pub snapshot: &'a Snapshot,
    /// The folder for the input, the output and the log.
    pub dir: &'a Path,
    pub prompt: &'a str,
    /// The JSON Schema that the answer must fit.
    pub schema: Value,
}

impl Question<'_> {
    /// The script that runs the agent, and the copy of the tree, which must be kept until the
    /// script has ended.
    pub fn prepare(&self) -> Result<(Script, Export)> {
        let (words, mut env) = self.command()?;
        let export = Export::of(self.worktree, self.snapshot)?;
        env.set(vars::WORKTREE, export.path());
        env.set("GIT_CEILING_DIRECTORIES", export.ceiling());
        files::write_atomic(&self.dir.join("command.json"), serde_json::json!(words).to_string())?;
        Ok((self.captured().script(&words, self.prompt, &export.path(), env)?, export))
    }

    /// What the agent printed on stdout, which alone can hold the answer.
    pub fn output(&self) -> Result<String> {
        self.captured().output()
    }

    fn captured(&self) -> Captured<'_> {
        Captured { dir: self.dir, longest_output: LONGEST_OUTPUT, logs_output: true }
    }

    /// The agent's command line and environment.
    fn command(&self) -> Result<(Vec<String>, Env)> {
        let (project, name) = (&self.worktree.project, self.agent);
        let profile = agent::profile(self.config, name)?;
        let mut template = agent::review_command(profile)
            .with_context(|| format!("the agent `{name}` has no `review` command"))?;
        let (schema, schema_file) = (self.schema.to_string(), self.dir.join("schema.json"));
        files::write_atomic(&schema_file, &schema)?;
        let (files_dir, prompt_file) = (self.dir.join("agent"), self.dir.join("input.md"));
        let [schema_file, folder, prompt_file] =
            [&schema_file, &files_dir, &prompt_file].map(|path| path.to_string_lossy());
        let values = [
            ("schema", &*schema),
            ("schema_file", &*schema_file),
            ("files", &*folder),
            ("prompt_file", &*prompt_file),
        ];
        let mut env = self.worktree.env.clone();
        agent::write_profile_files(profile, &files_dir, &values, &mut env)?;
        agent::settings::fill_in_user_settings(&mut template, profile, &env);
        env.set(vars::AGENT, name);
        env.remove(vars::INBOX);
        agent::pushing::forbid(&self.worktree.path, &mut env)?;
        // The program is not looked for in the worktree, where the author could replace it.
        let program = agent::find_program(&template, &env, &[&project.main])?;
        let args = template.iter().skip(1).map(|word| text::fill(word, &values));
        Ok((std::iter::once(program.to_string_lossy().into_owned()).chain(args).collect(), env))
    }
}
