//! A viewer's messages to its host. A key goes out at once; what might block is left to a thread.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;

use crate::protocol::pane::FromViewer;
use crate::protocol::wire;

/// A socket that polls as writable takes this much without blocking.
const SMALL: usize = 512;

pub struct Outgoing {
    /// `None` ends the connection, after what was sent before.
    queue: Mutex<Sender<Option<Vec<u8>>>>,
    socket: Arc<Socket>,
}

/// What waits for the connection, or for the host to read.
pub struct Backlog(Receiver<Option<Vec<u8>>>, Arc<Socket>);

#[derive(Default)]
struct Socket {
    stream: OnceLock<UnixStream>,
    /// How many frames are queued or being written, which no other may overtake.
    unwritten: AtomicUsize,
}

impl Outgoing {
    pub fn new() -> (Self, Backlog) {
        let ((queue, queued), socket) = (mpsc::channel(), Arc::<Socket>::default());
        (Self { queue: Mutex::new(queue), socket: socket.clone() }, Backlog(queued, socket))
    }

    /// A paste too large for a frame is skipped; a host that has gone is the reader's to notice.
    pub fn send(&self, message: &FromViewer) {
        let (Ok(mut frame), Ok(queue)) = (wire::encode(message), self.queue.lock()) else { return };
        let may_pass = frame.len() <= SMALL && self.socket.unwritten.load(SeqCst) == 0;
        if let Some(stream) = self.socket.stream.get().filter(|_| may_pass) {
            let sent = send_without_blocking(stream, &frame);
            frame.drain(..sent);
        }
        if !frame.is_empty() {
            self.socket.unwritten.fetch_add(1, SeqCst);
            let _ = queue.send(Some(frame));
        }
    }

    pub fn close(&self) {
        let _ = self.queue.lock().map(|queue| queue.send(None));
    }
}

impl Backlog {
    pub fn write_to(self, stream: UnixStream) -> io::Result<()> {
        let Self(queued, socket) = self;
        let write = move || {
            let mut stream = socket.stream.get_or_init(|| stream);
            while let Ok(Some(frame)) = queued.recv() {
                let _ = stream.write_all(&frame);
                socket.unwritten.fetch_sub(1, SeqCst);
            }
            let _ = stream.shutdown(Shutdown::Both);
        };
        std::thread::Builder::new().spawn(write).map(drop)
    }
}

/// Returns how many of `bytes` the socket took. The socket itself blocks, as its reader needs.
fn send_without_blocking(stream: &UnixStream, bytes: &[u8]) -> usize {
    // macOS ignores `MSG_DONTWAIT` on a send, so there it takes a poll first.
    if cfg!(target_os = "linux") || has_room(stream) {
        rustix::net::send(stream, bytes, SendFlags::DONTWAIT).unwrap_or(0)
    } else {
        0
    }
}

fn has_room(stream: &UnixStream) -> bool {
    let mut watched = [PollFd::new(stream, PollFlags::OUT)];
    rustix::event::poll(&mut watched, Some(&Timespec::default())) == Ok(1)
}
