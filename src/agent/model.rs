//! The model that the user chose for one session.

use anyhow::{Result, ensure};

use crate::config::Agent;
use crate::text;

const LONGEST_NAME: usize = 2048;

/// Fails unless the agent `name` can be started with `model`.
pub fn check(name: &str, profile: &Agent, model: &str) -> Result<()> {
    ensure!(
        !profile.model_args.is_empty(),
        "the agent `{name}` has no way to choose a model. Add its option to [agents.{name}], as in \
         `model_args = [\"--model\", \"{{model}}\"]`"
    );
    ensure!(!model.trim().is_empty(), "the model's name is empty");
    ensure!(model.len() <= LONGEST_NAME, "the model's name is over {LONGEST_NAME} bytes");
    ensure!(
        !model.starts_with('-') && !model.contains(char::is_control),
        "`{}` cannot be the name of a model",
        text::one_line(model)
    );
    Ok(())
}

/// `args` with `model` in place of any that they choose, since Codex refuses to get two.
pub(super) fn choose(mut args: Vec<String>, profile: &Agent, model: &str) -> Vec<String> {
    if profile.model_args.first().is_some_and(|word| word.starts_with("--model")) {
        while let Some((words, _)) = find(&args) {
            args.drain(words);
        }
    }
    args.extend(profile.model_args.iter().map(|word| text::fill(word, &[("model", model)])));
    args
}

/// The model that `args` choose.
pub(super) fn chosen_in(args: &[String]) -> Option<&str> {
    find(args).map(|(_, model)| model)
}

/// The words of the last option that names a model, and that model.
fn find(args: &[String]) -> Option<(std::ops::Range<usize>, &str)> {
    args.iter().enumerate().rev().find_map(|(at, word)| match word.as_str() {
        "--model" | "-m" => Some((at..at + 2, args.get(at + 1)?.as_str())),
        word => Some((at..at + 1, word.strip_prefix("--model=")?)),
    })
}
