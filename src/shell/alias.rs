//! The usual other ways to start the same command.

use super::{file_name, past_options};

/// A program, such as `npx` or `uv run`, that starts the program named after it.
struct Runner {
    program: &'static str,
    /// Subcommands such as `run`, one of which must follow the runner. Empty if it takes none.
    verbs: &'static [&'static str],
    /// The options that take the next word as their value.
    valued: &'static str,
}

const NPM: &str = "--prefix -C -w --workspace --loglevel -p --package --registry";
const PNPM: &str = "-C --dir -F --filter --reporter --package";
const UV: &str = "--with -w --with-editable --with-requirements --python -p --project --directory \
                  --package --extra --group --only-group --no-group --env-file --from --index";

const RUNNERS: &[Runner] = &[
    Runner { program: "npx", verbs: &[], valued: NPM },
    Runner { program: "npm", verbs: &["exec", "x"], valued: NPM },
    Runner { program: "pnpm", verbs: &["exec", "dlx"], valued: PNPM },
    Runner { program: "yarn", verbs: &["exec", "dlx"], valued: "--cwd" },
    Runner { program: "bunx", verbs: &[], valued: "-p --package" },
    Runner { program: "node", verbs: &[], valued: "-r --require --import -e --eval -p --print" },
    Runner { program: "uv", verbs: &["run"], valued: UV },
    Runner { program: "uvx", verbs: &[], valued: UV },
    Runner { program: "poetry", verbs: &["run"], valued: "-C --directory -P --project" },
    Runner { program: "pipenv", verbs: &["run"], valued: "--python" },
    Runner { program: "pdm", verbs: &["run"], valued: "-p --project" },
    Runner { program: "coverage", verbs: &["run"], valued: "--source --rcfile --omit --include" },
    Runner { program: "python", verbs: &[], valued: "-W -X -c" },
    Runner { program: "bundle", verbs: &["exec"], valued: "--gemfile" },
    Runner { program: "ruby", verbs: &[], valued: "-I -r -e -C" },
    Runner { program: "composer", verbs: &["exec"], valued: "-d --working-dir" },
    Runner { program: "php", verbs: &[], valued: "-d -c -r -l" },
];

/// Bounds the work for a line such as `npx npx npx …`.
const DEEPEST: usize = 8;

/// The programs through which `program` may be started, itself included.
pub fn launchers(program: &str) -> Vec<&str> {
    let mut launchers = vec![program];
    match program {
        "npm" | "pnpm" | "yarn" | "bun" | "composer" | "make" | "just" | "cargo" | "go" => {}
        "docker" | "podman" | "docker-compose" => launchers.push("docker-compose"),
        // Agents themselves run on `node`, so it gets a shim only where `commands` names it.
        _ => launchers.extend(
            RUNNERS.iter().map(|it| it.program).filter(|it| *it != "node").chain(["python3"]),
        ),
    }
    launchers
}

/// Every command that is equivalent to `command`, each with a bare program name.
pub fn spellings(command: &[String]) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for layer in layers(command) {
        if let Some(script) = as_script(&layer) {
            // These run a package's program where no script has the name.
            if matches!(&*script[0], "yarn" | "pnpm" | "bun") {
                all.push(script[2..].to_vec());
            }
            all.push(script);
        }
        all.push(layer);
    }
    all
}

/// The form of `pattern` that [`spellings`] gives for every equivalent command. `pattern` is not
/// empty.
pub fn canonical(pattern: &[String]) -> Vec<String> {
    let inner = layers(pattern).take_while(|layer| !layer[0].contains('*')).last();
    let inner = inner.unwrap_or_else(|| pattern.to_vec());
    as_script(&inner).filter(|script| script[2] != "*" || inner[1] == "run").unwrap_or(inner)
}

/// The command, then what its runner starts, and so on.
fn layers(command: &[String]) -> impl Iterator<Item = Vec<String>> {
    std::iter::successors(renamed(command), |outer| renamed(&started_by(outer)?)).take(DEEPEST)
}

fn renamed(command: &[String]) -> Option<Vec<String>> {
    let (program, arguments) = command.split_first()?;
    let name = file_name(program);
    let name = name.split_once('@').map_or(name, |(name, _version)| name);
    let start = match (name, name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        (_, interpreter @ ("python" | "php" | "ruby")) => vec![interpreter],
        ("py.test", _) => vec!["pytest"],
        ("docker-compose", _) => vec!["docker", "compose"],
        _ => vec![name],
    };
    Some(start.into_iter().map(String::from).chain(arguments.iter().cloned()).collect())
}

fn runner(program: &str) -> Option<&'static Runner> {
    RUNNERS.iter().find(|runner| runner.program == program)
}

fn started_by(command: &[String]) -> Option<Vec<String>> {
    let runner = runner(&command[0])?;
    let mut rest = past_options(&command[1..], runner.valued);
    if runner.program == "python" {
        let options = &command[..command.len() - rest.len()];
        let module = |word: &String| Some(word.strip_prefix("-m")?.to_owned());
        if let Some(at) = options.iter().position(|word| word.starts_with("-m")) {
            let joined = module(&command[at]).filter(|name| !name.is_empty());
            return Some(joined.into_iter().chain(command[at + 1..].iter().cloned()).collect());
        }
    }
    if !runner.verbs.is_empty() {
        let (_, after) = rest.split_first().filter(|(verb, _)| runner.verbs.contains(&&***verb))?;
        rest = past_options(after, runner.valued);
    }
    Some(rest.to_vec())
}

/// `MANAGER run SCRIPT …`, if that is what `command` means.
fn as_script(command: &[String]) -> Option<Vec<String>> {
    let manager = command[0].as_str();
    let valued = runner(manager).map_or("", |runner| runner.valued);
    let rest = past_options(&command[1..], valued);
    let (verb, after) = rest.split_first()?;
    let script = match (manager, verb.as_str()) {
        ("npm" | "pnpm" | "yarn" | "bun" | "composer", "run" | "run-script") => {
            past_options(after, valued).to_vec()
        }
        ("npm" | "pnpm", "t" | "tst") => [&["test".to_owned()], after].concat(),
        ("npm", "test" | "start") | ("pnpm" | "yarn" | "composer", _) => rest.to_vec(),
        _ => return None,
    };
    (!script.is_empty()).then(|| [vec![manager.to_owned(), "run".to_owned()], script].concat())
}
