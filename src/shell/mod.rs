//! Reads a shell script for the programs that it would start. Nothing is run or expanded.

pub mod alias;
mod named_files;
mod pattern;
mod split;
mod strict;

use crate::process::is_shell;

pub use named_files::files_named_by;
pub use pattern::Pattern;
pub use strict::strict;

/// How deep substitutions, subshells and `sh -c` scripts may nest before the rest is left unread.
const DEEPEST: usize = 16;
/// The most bytes of lock names that are kept for one call, since each call has its own copy.
const LONGEST_LOCKS: usize = 1024;

/// Words after which the shell still expects a command. `-p` is an option of `time` and `command`.
const KEYWORDS: [&str; 14] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "exec", "command",
    "builtin", "-p",
];

/// Programs that start the rest of their words, each with its options that take a value.
const WRAPPERS: [(&str, &str); 5] = [
    ("nice", "-n --adjustment"),
    ("nohup", ""),
    ("stdbuf", "-i -o -e --input --output --error"),
    ("time", "-f -o --format --output"),
    ("xargs", "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs"),
];

/// One program that a script starts, without wrappers such as `env` and `sh -c`.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub words: Vec<String>,
    /// The byte offset in the script at which a wrapper such as `spinney lock` would be inserted.
    pub at: usize,
    /// The script may have changed `PATH` by then.
    pub has_other_path: bool,
    /// The resources that an enclosing `spinney lock` takes.
    pub locks: Vec<String>,
}

pub fn calls(script: &str) -> Vec<Call> {
    let mut calls = Vec::new();
    read(script, &Call::default(), 0, &mut calls);
    calls
}

fn read(script: &str, outer: &Call, depth: usize, calls: &mut Vec<Call>) {
    let mut has_other_path = outer.has_other_path;
    for command in split::simple_commands(script) {
        let (places, words): (Vec<_>, Vec<_>) = command.into_iter().unzip();
        let is_prefix = |word: &&String| is_assignment(word) || KEYWORDS.contains(&word.as_str());
        let (prefix, words) = words.split_at(words.iter().take_while(is_prefix).count());
        let Some(&at) = places.get(prefix.len()) else {
            has_other_path |= sets_path(prefix);
            continue;
        };
        let call = Call {
            words: Vec::new(),
            at: if depth == 0 { at } else { outer.at },
            has_other_path: has_other_path || sets_path(prefix),
            locks: outer.locks.clone(),
        };
        unwrap(words, call, depth, calls);
        has_other_path |= changes_path(words);
    }
}

fn unwrap(mut words: &[String], mut call: Call, depth: usize, calls: &mut Vec<Call>) {
    while let Some((program, arguments)) = words.split_first() {
        let options = |rest: &[String]| &arguments[..arguments.len() - rest.len()];
        if let Some((_, valued)) = WRAPPERS.iter().find(|it| it.0 == file_name(program)) {
            words = past_options(arguments, valued);
            continue;
        }
        words = match file_name(program) {
            "env" => {
                let rest = past_assignments(past_options(arguments, "-u --unset -C --chdir"));
                let clears = |word: &String| matches!(&**word, "-" | "-i" | "--ignore-environment");
                call.has_other_path |= sets_path(options(rest)) || options(rest).iter().any(clears);
                rest
            }
            "sudo" => {
                call.has_other_path = true;
                past_assignments(past_options(arguments, "-u -g -C -D -p --user --group --chdir"))
            }
            "timeout" => {
                past_options(arguments, "-s -k --signal --kill-after").get(1..).unwrap_or_default()
            }
            "spinney" | "$SPINNEY_BIN" if arguments.first().is_some_and(|verb| verb == "lock") => {
                let Some(end) = arguments.iter().position(|word| word == "--") else { return };
                let names = arguments[1..end].iter().flat_map(|word| word.split(','));
                let mut length: usize = call.locks.iter().map(|name| name.len() + 1).sum();
                let fits = |name: &&str| {
                    length += name.len() + 1;
                    length <= LONGEST_LOCKS
                };
                call.locks.extend(names.take_while(fits).map(String::from));
                &arguments[end + 1..]
            }
            _ if is_shell(program) => {
                let rest = past_options(arguments, "-o -O -euo -eo");
                let has = |letter| {
                    let is_short =
                        |word: &&String| word.starts_with('-') && !word.starts_with("--");
                    options(rest).iter().filter(is_short).any(|word| word.contains(letter))
                };
                // Start-up files set `PATH`.
                call.has_other_path |=
                    has('l') || has('i') || options(rest).contains(&"--login".into());
                match rest.first() {
                    Some(script) if has('c') && depth < DEEPEST => {
                        return read(script, &call, depth + 1, calls);
                    }
                    // The shell opens a script file by itself, so the file never runs through a
                    // shim.
                    Some(_) => call.has_other_path = true,
                    None => {}
                }
                rest
            }
            _ => return calls.push(Call { words: words.to_vec(), ..call }),
        };
    }
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn past_assignments(words: &[String]) -> &[String] {
    &words[words.iter().take_while(|word| is_assignment(word)).count()..]
}

/// Whether `words` assign a `PATH` that can hide the shims. Appending folders to it cannot.
fn sets_path(words: &[String]) -> bool {
    let mut values = words.iter().filter_map(|word| word.strip_prefix("PATH="));
    values.any(|value| !value.starts_with("$PATH") && !value.starts_with("${PATH}"))
}

fn changes_path(words: &[String]) -> bool {
    let second = words.get(1).map_or("", |word| file_name(word));
    match words[0].as_str() {
        "export" => sets_path(words),
        "." | "source" => {
            second.starts_with("activate")
                || second.ends_with("rc")
                || second.ends_with("profile")
                || second == "nvm.sh"
        }
        "nvm" | "fnm" | "rvm" | "conda" | "mamba" | "micromamba" | "pyenv" => {
            matches!(second, "use" | "activate")
        }
        "eval" | "workon" => true,
        _ => false,
    }
}

/// Quotes `word` for the shell. NUL bytes are dropped, since no argument can hold one.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `words` from the first that is no option. `valued` lists the options that take the next word.
pub fn past_options<'a>(mut words: &'a [String], valued: &str) -> &'a [String] {
    while let Some(option) = words.first().filter(|word| word.starts_with('-')) {
        let length = 1 + usize::from(valued.split(' ').any(|known| known == option));
        words = words.get(length..).unwrap_or_default();
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn commands_before_a_syntax_error_are_found() {
        let programs = calls("git push\necho \"unclosed").into_iter().map(|call| call.words);
        assert_eq!(Vec::from_iter(programs), [["git", "push"], ["echo", "unclosed"]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_is_read(script in r#"(sh -c |<<|\$\(|[a é'"`\\()<>&|;#\n2=-]){0,30}"#) {
            for call in calls(&script) {
                prop_assert!(script.is_char_boundary(call.at) && !call.words.is_empty());
            }
        }

        #[test]
        fn quoted_words_stay_words(words in prop::collection::vec("[ -~é\n]{0,12}", 0..5)) {
            let words = [vec!["echo".to_owned()], words].concat();
            let calls = calls(&shlex::try_join(words.iter().map(|word| &**word)).unwrap());
            prop_assert_eq!(calls.into_iter().map(|call| call.words).collect::<Vec<_>>(), [words]);
        }
    }
}
