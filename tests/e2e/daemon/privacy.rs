//! Other users reach neither the sockets nor the logs.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use spinney::project::Project;

use crate::support::sessions::RESIDENT;
use crate::support::{Repo, SPINNEY, assert_contains, stdout_of};

const NOBODY: u32 = 65534;

fn open_up(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
}

/// A session that was started with no umask, in folders that anyone may enter.
fn careless_user() -> (Repo, Project) {
    let repo = Repo::with_agent(RESIDENT, "", "[[gates]]\nname = 'test'\nrun = 'echo secret'");
    let project = repo.project();
    // As if restored from a backup.
    project.state.ancestors().take_while(|dir| dir.starts_with(&repo.root)).for_each(open_up);
    let new = r#"umask 0; exec "$0" new --name one --prompt 'do: echo secret | tee file'"#;
    stdout_of(repo.command("sh").args(["-c", new, SPINNEY]));
    repo.wait("one", "ready");
    (repo, project)
}

#[test]
fn state_and_sockets_are_in_private_folders_under_any_umask() {
    let (_repo, project) = careless_user();
    for dir in [&*project.state, project.daemon_socket().parent().unwrap()] {
        assert_eq!(dir.metadata().unwrap().mode() & 0o777, 0o700, "{}", dir.display());
    }
}

fn as_nobody(command: &mut Command) -> Output {
    let command = command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    command.uid(NOBODY).gid(NOBODY).output().unwrap()
}

#[test]
#[ignore = "needs root and socat"]
fn another_user_reads_no_log_and_is_not_greeted() {
    let (repo, project) = careless_user();
    let read = |file: &Path| as_nobody(Command::new("cat").arg(file));
    let hear = |socket: &Path| {
        let address = format!("UNIX-CONNECT:{}", socket.display());
        as_nobody(Command::new("socat").args(["-u", "-T", "40", &address, "-"]))
    };
    assert_eq!(read(&repo.worktree("one").join("file")).stdout, b"secret\n");

    let shown = repo.show("one");
    let (log, id) = (shown["gates"][0]["log"].as_str().unwrap(), shown["id"].as_u64().unwrap());
    let history = project.session_dir(id).pane().join("lines.v1");
    let files = [log.into(), history, project.daemon_log(), project.store_file()];
    let sockets = [project.daemon_socket(), project.host_socket(id)];
    for output in files.iter().map(|it| read(it)).chain(sockets.iter().map(|it| hear(it))) {
        assert_contains(&String::from_utf8_lossy(&output.stderr), "Permission denied");
    }

    // Even with the folders open, each server looks at who has connected.
    for socket in &sockets {
        [socket.as_path(), socket.parent().unwrap(), &project.state].into_iter().for_each(open_up);
        let heard = hear(socket);
        assert!(heard.status.success() && heard.stdout.is_empty(), "{heard:?}");
    }
    assert_eq!(repo.show("one")["pid"], shown["pid"]);
}
