//! The daemon loses its link to a host that is still there.

use std::io::{self, Write};
use std::os::unix::net::UnixListener;

use spinney::host;
use spinney::protocol::host::VERSION;
use spinney::protocol::wire;

use super::{agent_of, notice, ready};
use crate::support::sessions::is_alive;
use crate::support::{PATIENCE, Repo, eventually};

#[track_caller]
fn assert_listens(repo: &Repo, agent: u32) {
    repo.ok(&["send", "a", "do: touch y"]);
    eventually("it has the message", || repo.worktree("a").join("y").exists());
    assert_eq!(repo.wait("a", "ready")["pid"], agent);
}

#[test]
fn the_daemon_takes_its_place_back_from_another_client() {
    let repo = ready();
    let agent = agent_of(&repo, "a");
    let (mut other, _) = host::connect(&repo.project().host_socket(1)).unwrap().unwrap();
    let _ = other.set_read_timeout(Some(PATIENCE));
    io::copy(&mut other, &mut io::sink()).expect("the daemon has not come back");
    assert_listens(&repo, agent);
}

#[test]
fn an_agent_is_kept_while_its_host_cannot_be_understood() {
    for understood in 0..3 {
        let repo = ready();
        let (agent, socket) = (agent_of(&repo, "a"), repo.project().host_socket(1));
        repo.kill_daemon();
        let (_, welcome) = host::connect(&socket).unwrap().unwrap();
        let parts = [wire::greeting(VERSION).into(), wire::encode(&welcome).unwrap()];
        let said = [parts[..understood].concat(), wire::encode(&"nonsense").unwrap()].concat();
        std::fs::rename(&socket, socket.with_extension("real")).unwrap();
        let stand_in = UnixListener::bind(&socket).unwrap();
        std::thread::spawn(move || {
            for mut stream in stand_in.incoming().flatten() {
                let _ = stream.write_all(&said);
                let _ = io::copy(&mut stream, &mut io::sink());
            }
        });
        eventually("the user is told", || notice(&repo).contains("Cannot reach the pane of a"));
        let was_kept = is_alive(agent);
        std::fs::rename(socket.with_extension("real"), &socket).unwrap();
        assert!(was_kept);
        assert_listens(&repo, agent);
        assert_eq!(notice(&repo), "");
    }
}
