//! A client that sends nonsense is dropped, and nobody else notices.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use spinney::protocol::host::Role;
use spinney::protocol::{daemon, host, wire};

use crate::support::sessions::{RESIDENT, listener_of};
use crate::support::{PATIENCE, Repo, eventually, memory_of};

/// A socket, and what a client sends there before its first real message.
struct Door(PathBuf, Vec<u8>);

impl Door {
    fn send(&self, bytes: &[u8]) -> UnixStream {
        let mut stream = UnixStream::connect(&self.0).unwrap();
        let _ = stream.set_read_timeout(Some(PATIENCE));
        // The server may hang up at any point.
        let _ = stream.write_all(&[&self.1[..], bytes].concat());
        stream
    }

    fn memory(&self) -> u64 {
        memory_of(listener_of(&self.0).unwrap())
    }
}

/// The daemon's, a host's for a client that has yet to say what it is, and a host's for a viewer.
fn doors(repo: &Repo) -> [Door; 3] {
    let (project, greeting) = (repo.project(), wire::greeting(host::VERSION).to_vec());
    let viewer = [greeting.clone(), wire::encode(&Role::Viewer).unwrap()].concat();
    [
        Door(project.daemon_socket(), wire::greeting(daemon::VERSION).into()),
        Door(project.host_socket(1), greeting),
        Door(project.host_socket(1), viewer),
    ]
}

fn frame(claimed: usize, payload: &[u8]) -> Vec<u8> {
    [&(claimed as u32).to_be_bytes()[..], payload].concat()
}

#[track_caller]
fn assert_dropped(mut stream: UnixStream) {
    let end = std::io::copy(&mut stream, &mut std::io::sink()).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{end:?}");
}

/// The same daemon, host and agent go on after `abuse`, while what it returns is still open.
fn nobody_notices<T>(abuse: impl FnOnce([Door; 3]) -> T) {
    let repo = Repo::with_agent(RESIDENT, "", "");
    repo.start("one", "echo one > file");
    let agent = repo.wait("one", "ready")["pid"].take();
    let servers = || doors(&repo).map(|door| listener_of(&door.0).unwrap());
    let before = servers();
    let _open = abuse(doors(&repo));
    repo.ok(&["send", "one", "do: echo still $((1 + 1))"]);
    eventually("the agent answers", || repo.ok(&["screen", "one"]).contains("still 2"));
    assert_eq!((servers(), repo.wait("one", "ready")["pid"].take()), (before, agent));
}

#[test]
fn malformed_truncated_and_oversized_frames_drop_their_client() {
    // An unknown field may hold anything, so it is where nesting gets furthest.
    let nested = |variant: &str| {
        let name = [&[0x81, 0xa0 + variant.len() as u8][..], variant.as_bytes()].concat();
        [name, b"\x81\xa1x".into(), vec![0x91; 100_000]].concat()
    };
    let payloads = [
        Vec::new(),
        vec![0xc1],
        b"\xa7Unknown".into(),
        b"\x81\xa3New\xdd\xff\xff\xff\xff".into(),
        b"\xdb\xff\xff\xff\xff".into(),
        nested("New"),
        nested("Input"),
    ];
    nobody_notices(|doors| {
        for door in doors {
            assert_dropped(Door(door.0.clone(), Vec::new()).send(b"GET / HTTP/1.1\r\n\r\n"));
            assert_dropped(door.send(&frame(wire::LARGEST_FRAME + 1, b"")));
            payloads.iter().for_each(|it| assert_dropped(door.send(&frame(it.len(), it))));
            for cut in [&b"\0\0"[..], &frame(100, b"short")] {
                let stream = door.send(cut);
                stream.shutdown(Shutdown::Write).unwrap();
                assert_dropped(stream);
            }
        }
    });
}

#[test]
fn frames_that_never_end_hold_little_memory() {
    nobody_notices(|[daemon, newcomer, viewer]| {
        let before = [daemon.memory(), viewer.memory()];
        let start = frame(8 << 20, &vec![0; 7 << 20]);
        let mut open: Vec<_> = (0..4).map(|_| daemon.send(&start)).collect();
        // These wait for their turn, so the daemon takes nothing of them.
        for _ in 0..30 {
            let mut stream = daemon.send(&start[..4]);
            stream.set_write_timeout(Some(std::time::Duration::from_millis(20))).unwrap();
            let _ = stream.write_all(&start[4..]);
            open.push(stream);
        }
        assert_dropped(newcomer.send(&start));
        open.extend((0..30).map(|_| viewer.send(&start)));
        let silent: Vec<_> = (0..100).map(|_| newcomer.send(b"")).collect();
        let mut silent = silent.into_iter();
        assert_dropped(silent.next().unwrap());
        for (door, before) in [daemon, viewer].iter().zip(before) {
            let growth = door.memory().saturating_sub(before);
            assert!(growth < 150 << 20, "{}: {growth}", door.0.display());
        }
        (open, silent)
    });
}
