//! One entry of `commands`: a program and its leading arguments.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{alias, calls, file_name};

#[derive(Debug, Serialize, Deserialize)]
pub struct Pattern {
    /// The first word, as it was written.
    written: String,
    program: String,
    arguments: Vec<String>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        let words = shlex::split(text).with_context(|| format!("`{text}` has an open quote"))?;
        let written = words.first().context("a command is empty")?.clone();
        ensure!(
            !written.contains(['*', '=']) && !matches!(file_name(&written), "" | "." | ".."),
            "`{text}` must start with the name of a program"
        );
        ensure!(file_name(&written) != "spinney", "spinney's own commands cannot take a lock");
        ensure!(calls(text).len() <= 1, "`{text}` is several commands; list each one by itself");
        let mut arguments = alias::canonical(&words);
        Ok(Self { written, program: arguments.remove(0), arguments })
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    /// The program that the user expects on `PATH`.
    pub fn named_program(&self) -> Option<&str> {
        Some(&*self.written).filter(|program| !program.contains('/'))
    }

    /// Whether the command `words`, which is one of [`alias::spellings`], matches this pattern.
    pub fn fits(&self, words: &[String]) -> bool {
        let Some((_, mut rest)) = words.split_first().filter(|(first, _)| **first == self.program)
        else {
            return false;
        };
        for (index, run) in self.arguments.split(|word| word == "*").enumerate() {
            let fits_at = |&at: &usize| {
                let words = rest.get(at..at + run.len());
                words.is_some_and(|words| run.iter().zip(words).all(|(a, b)| word_fits(a, b)))
            };
            let latest = if index == 0 { 0 } else { rest.len() };
            let Some(at) = (0..=latest).find(fits_at) else { return false };
            rest = &rest[at + run.len()..];
        }
        true
    }
}

/// A path also fits by its last parts, as `./vendor/bin/pest` fits `pest`.
fn word_fits(pattern: &str, word: &str) -> bool {
    let pattern = pattern.trim_start_matches("./");
    let tails = word.match_indices('/').map(|(at, _)| &word[at + 1..]);
    let mut tails = std::iter::once(word).chain(tails);
    let Some((start, _)) = pattern.split_once('*') else { return tails.any(|it| it == pattern) };
    // Only the longest suffix with this prefix is tried, since it matches if any shorter one does.
    tails.find(|tail| tail.starts_with(start)).is_some_and(|tail| wildcard_fits(pattern, tail))
}

fn wildcard_fits(pattern: &str, word: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == word };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = word.strip_prefix(start).and_then(|word| word.strip_suffix(end));
    let find_all =
        |text| middle.split('*').try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    between.and_then(find_all).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_the_usual_spellings_and_no_other_use() {
        for (pattern, fitting, others) in [
            (
                "npm test",
                "npm t|npm run test -- -u|npm -s run-script test|npm --prefix web test|/bin/npm test",
                "npm|npm install test|npm run test:unit|npm run build|yarn test|echo npm test",
            ),
            ("npm run test:*", "npm run test:db|npm run -s test:", "npm test|npm run lint"),
            ("yarn test", "yarn run test|yarn --cwd web test", "yarn add test|test -f x"),
            (
                "pytest",
                "uv run pytest|uv run --with x python -m pytest|python3.12 -W error -mpytest|\
                 poetry run pytest -x|.venv/bin/pytest|uv run -m pytest|coverage run -m pytest|py.test",
                "uv add pytest|python -m pip install pytest|python -c pytest|uv run --with pytest ruff",
            ),
            ("jest", "npx -y jest@29|npm exec -- jest|pnpm jest|yarn run jest", "npm i jest"),
            ("bundle exec rspec", "rspec|bin/rspec spec|bundle exec rspec", "bundle install"),
            (
                "python manage.py test",
                "./manage.py test|python3 manage.py test a",
                "./manage.py shell",
            ),
            ("./vendor/bin/pest", "pest|php -d a=1 vendor/bin/pest", "cat vendor/bin/pest"),
            ("docker exec * *pest*", "docker exec app sh -c 'pest -p'", "docker exec app sh"),
            ("uv run *", "uv run x", "uv sync|x"),
            (
                "docker exec * pest",
                "docker exec app pest|docker exec -w /a app ./vendor/bin/pest -p",
                "docker exec app ls|docker run app pest|docker exec app tempest",
            ),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            let fits = |command: &str| {
                let spellings = alias::spellings(&shlex::split(command).unwrap());
                spellings.iter().any(|words| parsed.fits(words))
            };
            fitting.split('|').for_each(|command| assert!(fits(command), "{pattern}: {command}"));
            others.split('|').for_each(|command| assert!(!fits(command), "{pattern}: {command}"));
        }
    }
}
