//! Reads the gates' commands, without running them, for missing programs and for containers, and
//! their `paths` for typos.

use anyhow::Result;

use super::interpreters::dead_interpreter;
use super::{Finding, Installation, Topic};
use crate::config::{self, Config, Gate, GateKind};
use crate::git::Git;
use crate::project::Project;
use crate::shell;
use crate::worktree::tracked::Tracked;
use crate::{files, setup, text, worktree};

/// The shell's built-ins and keywords, and `spinney`, which every session has on its `PATH`.
const BUILT_INS: &str = ". : [ [[ } alias break cd continue done echo esac eval exit export \
    false fi for getopts hash kill local printf pwd read readonly return set shift source spinney \
    test trap true type ulimit umask unset wait";
const ENGINES: [&str; 5] = ["docker", "docker-compose", "podman", "podman-compose", "nerdctl"];
const LARGEST_SCRIPT: u64 = 64 << 10;

pub const CONTAINER_FIX: &str = "Set `root` under [worktree] to a folder inside the mounted one, \
    and give `exec` the worktree's path in the container with `-w`";

pub fn gates(installation: &Installation) -> Result<Vec<Finding>> {
    let Some((project, config)) = installation.configured() else { return Ok(Vec::new()) };
    let topic = Topic("gates");
    let gates: Vec<_> = config.gates.iter().filter(|it| it.kind() == GateKind::Command).collect();
    if gates.is_empty() {
        return Ok(vec![topic.warning(
            "no trusted gate runs a command, so nothing tests a session's changes",
            "Add your tests under [[gates]] in spinney.toml, or let `spinney init` write the file",
        )]);
    }
    let mut problems = Vec::new();
    for gate in &gates {
        problems.extend(missing_program(installation, config, gate));
        if uses_main_container(project, config, gate) {
            problems.push(Topic(&format!("gate {}", gate.name)).warning(
                "runs in a container that may be mounted on the main checkout, whose tests pass \
                 whatever a session does",
                format!("{CONTAINER_FIX}. `spinney doctor --gates` tells for sure"),
            ));
        }
    }
    let names: Vec<_> = gates.iter().map(|gate| &gate.name).collect();
    let fine = topic.ok(format!("no program is missing for {}", text::listed(&names)));
    Ok(if problems.is_empty() { vec![fine] } else { problems })
}

/// Warns of each pattern in `paths` that matches no tracked file, since a typo skips the gate in
/// every session.
pub fn paths(installation: &Installation) -> Result<Vec<Finding>> {
    let Some((project, config)) = installation.configured() else { return Ok(Vec::new()) };
    if config.gates.iter().all(|gate| gate.paths.is_empty()) || project.main == project.git_dir {
        return Ok(Vec::new());
    }
    let tracked = Tracked::by(Git::with_env(&project.main, &installation.env))?;
    let mut findings = Vec::new();
    for gate in &config.gates {
        for pattern in &gate.paths {
            if !tracked.iter().any(config::trigger(std::slice::from_ref(pattern))?) {
                findings.push(Topic(&format!("gate {}", gate.name)).warning(
                    format!("`{pattern}` matches no tracked file"),
                    "Correct its `paths`, unless such files are yet to come",
                ));
            }
        }
    }
    Ok(findings)
}

/// Finds the first program in the gate's command that is missing. Names that the script may have
/// defined, or whose place it may have changed, are not checked.
fn missing_program(installation: &Installation, config: &Config, gate: &Gate) -> Option<Finding> {
    let script = gate.run.as_deref().filter(|script| !script.contains("()"))?;
    let calls = shell::calls(script);
    let programs = calls.iter().filter_map(|call| Some((call, call.words.first()?.as_str())));
    let mut has_moved = false;
    for (index, (call, program)) in programs.take_while(|it| it.1 != "case").enumerate() {
        has_moved |= program == "cd";
        let is_path = program.contains('/');
        let is_unknowable = program.starts_with(['-', '~'])
            || program.contains(['$', '`', '*'])
            || if is_path {
                has_moved
            } else {
                call.has_other_path || config.env.contains_key("PATH")
            };
        if is_unknowable || BUILT_INS.split_whitespace().any(|known| known == program) {
            continue;
        }
        let place = match installation.env.find_program(program, &installation.dir) {
            Some(file) => match dead_interpreter(&file) {
                Some(gone) => format!("starts {}, which is not there", gone.display()),
                None => continue,
            },
            None if is_path => "is no executable file".into(),
            None => "is not on PATH".into(),
        };
        let may_be_made = index > 0 || (is_path && config.worktree.setup.is_some());
        let finding = Topic(&format!("gate {}", gate.name)).failure(
            format!("`{program}` {place}"),
            "Install it, or correct the gate's `run` in spinney.toml",
        );
        return Some(finding.failing_only_if(gate.required && !may_be_made));
    }
    None
}

/// Whether the gate, or a script that it starts, may test the main checkout in a container.
pub fn uses_main_container(project: &Project, config: &Config, gate: &Gate) -> bool {
    let is_root_mounted = worktree::root(project, &config.worktree).starts_with(&project.main);
    let main = project.main.to_string_lossy();
    let mut has_own_container = false;
    commands_of(project, gate).iter().any(|command| {
        let Some((program, words)) = command.split_first() else { return false };
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        match shell::file_name(program) {
            "sail" | "ddev" | "lando" => true,
            engine if !ENGINES.contains(&engine) => false,
            _ if has("exec") => !(has_own_container || is_root_mounted && follows_folder(words)),
            _ => {
                has_own_container |= has("up") || has("run");
                let mounts_main = |word: &String| {
                    word.contains("SPINNEY_MAIN") || word.contains(&format!("{main}:"))
                };
                words.iter().any(mounts_main) && !(is_root_mounted && follows_folder(words))
            }
        }
    })
}

/// A step of the gate that reads the source without testing it.
pub fn linter_in(project: &Project, gate: &Gate) -> Option<String> {
    commands_of(project, gate).iter().find_map(|words| setup::linter(words)).map(String::from)
}

/// The words of each command that the gate starts, also through the project's own scripts.
fn commands_of(project: &Project, gate: &Gate) -> Vec<Vec<String>> {
    let read = |script: &str| shell::calls(script).into_iter().map(|call| call.words);
    let mut commands: Vec<_> = read(gate.run.as_deref().unwrap_or_default()).collect();
    let files = commands.iter().filter_map(|words| Some(project.main.join(words.first()?)));
    let files = files.filter(|file| file.is_file());
    let scripts: Vec<_> =
        files.filter_map(|it| files::read_text(&it, LARGEST_SCRIPT).ok()?).collect();
    commands.extend(scripts.iter().flat_map(|script| read(script)));
    commands.extend(setup::script_commands(&project.main, &commands));
    commands
}

/// Whether the working folder in the container is given, and can differ between sessions.
fn follows_folder(words: &[String]) -> bool {
    let folder = words.iter().enumerate().find_map(|(index, word)| match word.as_str() {
        "-w" | "--workdir" => words.get(index + 1).map(String::as_str),
        word => word.strip_prefix("--workdir="),
    });
    folder.is_some_and(|folder| folder.contains(['$', '`']))
}
