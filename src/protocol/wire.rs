//! Sockets that only the user can reach, and the frames on them.
//!
//! Each side opens with `spny` and its protocol version (u32). A frame is a length (u32) and one
//! MessagePack value with named fields, so that optional fields can be added. Numbers are big-endian.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files;

pub const LARGEST_FRAME: usize = 64 << 20;
pub const GREETING_LEN: usize = 8;
/// Bounds the stack that a message takes. Real ones are not a third as deep.
const DEEPEST: usize = 64;
const MAGIC: &[u8; 4] = b"spny";

/// The other side speaks another version of the protocol.
#[derive(Debug, thiserror::Error)]
#[error("the other process speaks protocol version {theirs}, and this one version {ours}")]
pub struct VersionMismatch {
    pub ours: u32,
    pub theirs: u32,
    /// Of the other side, if it is the server and can be seen from here.
    pub pid: Option<u32>,
}

/// Listens at `socket`, replacing a dead one. The caller must know that nobody else serves it.
pub fn listen(socket: &Path) -> Result<UnixListener> {
    let dir = socket.parent().context("a socket needs a folder")?;
    files::create_private_dir(dir)?;
    let folder = dir.symlink_metadata()?;
    ensure!(
        folder.is_dir() && folder.uid() == own_uid() && folder.mode() & 0o077 == 0,
        "{} must be a folder that only you can enter",
        dir.display()
    );
    files::unless_missing(std::fs::remove_file(socket))?;
    UnixListener::bind(socket).with_context(|| format!("cannot listen at {}", socket.display()))
}

/// [`listen`] for a server with an event loop.
pub fn listen_without_blocking(socket: &Path) -> Result<UnixListener> {
    let listener = listen(socket)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Connects and exchanges greetings. `None` if nobody listens.
pub fn connect(socket: &Path, version: u32) -> Result<Option<UnixStream>> {
    connect_within(socket, version, None)
}

/// [`connect`], and this and later reads fail if the other side is silent for `patience`.
pub fn connect_within(
    socket: &Path,
    version: u32,
    patience: Option<Duration>,
) -> Result<Option<UnixStream>> {
    use io::ErrorKind::{
        BrokenPipe, ConnectionRefused, ConnectionReset, NotConnected, NotFound, UnexpectedEof,
    };
    let open = || -> Result<UnixStream> {
        let mut stream = UnixStream::connect(socket)?;
        check_peer(&stream)?;
        // macOS refuses options on a socket whose peer has gone. The next calls then say so.
        let _ = stream.set_read_timeout(patience);
        stream.write_all(&greeting(version))?;
        let mut theirs = [0; GREETING_LEN];
        stream.read_exact(&mut theirs)?;
        check_greeting(theirs, version).map_err(|mut error| {
            if let Some(mismatch) = error.downcast_mut::<VersionMismatch>() {
                mismatch.pid = peer_pid(&stream);
            }
            error
        })?;
        Ok(stream)
    };
    match open() {
        Ok(stream) => Ok(Some(stream)),
        Err(error) => match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(NotFound | ConnectionRefused) => Ok(None),
            // The server was just exiting.
            Some(ConnectionReset | NotConnected | BrokenPipe | UnexpectedEof) => Ok(None),
            _ => Err(error.context(format!("cannot connect to {}", socket.display()))),
        },
    }
}

pub fn greeting(version: u32) -> [u8; GREETING_LEN] {
    let mut bytes = [0; GREETING_LEN];
    bytes[..4].copy_from_slice(MAGIC);
    bytes[4..].copy_from_slice(&version.to_be_bytes());
    bytes
}

pub fn check_greeting(bytes: [u8; GREETING_LEN], ours: u32) -> Result<()> {
    ensure!(bytes.starts_with(MAGIC), "the other process is not spinney");
    let theirs = u32::from_be_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]);
    ensure!(theirs == ours, VersionMismatch { ours, theirs, pid: None });
    Ok(())
}

pub fn check_peer(stream: &UnixStream) -> Result<()> {
    ensure!(peer_uid(stream)? == own_uid(), "the other process belongs to another user");
    Ok(())
}

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

#[cfg(target_os = "linux")]
fn peer_uid(stream: &UnixStream) -> io::Result<u32> {
    socket_option(stream, libc::SOL_SOCKET, libc::SO_PEERCRED).map(|[_pid, uid]| uid)
}

#[cfg(not(target_os = "linux"))]
fn peer_uid(stream: &UnixStream) -> io::Result<u32> {
    let (mut uid, mut gid) = (0, 0);
    // SAFETY: the descriptor is open and both pointers are to live integers.
    match unsafe { libc::getpeereid(stream.as_raw_fd(), &mut uid, &mut gid) } {
        0 => Ok(uid),
        _ => Err(io::Error::last_os_error()),
    }
}

/// `None` from a sandbox that hides the other process.
pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
    #[cfg(target_os = "linux")]
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    #[cfg(not(target_os = "linux"))]
    let (level, option) = (libc::SOL_LOCAL, libc::LOCAL_PEERPID);
    socket_option(stream, level, option).ok().map(|[pid]| pid).filter(|pid| *pid > 0)
}

/// The first `N` numbers of an option's value. Linux cuts the credentials to the size asked for.
fn socket_option<const N: usize>(
    stream: &UnixStream,
    level: i32,
    option: i32,
) -> io::Result<[u32; N]> {
    let mut value = [0; N];
    let mut size = size_of_val(&value) as libc::socklen_t;
    let (fd, place) = (stream.as_raw_fd(), value.as_mut_ptr().cast());
    // SAFETY: the descriptor is open, and `size` is that of `value`.
    match unsafe { libc::getsockopt(fd, level, option, place, &mut size) } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A whole frame.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write_named(&mut frame, message)?;
    let length = checked_length(frame.len() - 4)? as u32;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// The length of the payload that follows a frame's first four bytes.
pub fn payload_length(header: [u8; 4]) -> Result<usize> {
    checked_length(u32::from_be_bytes(header) as usize)
}

fn checked_length(length: usize) -> Result<usize> {
    ensure!(length <= LARGEST_FRAME, "a message is over the limit of {} MiB", LARGEST_FRAME >> 20);
    Ok(length)
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(payload);
    reader.set_max_depth(DEEPEST);
    T::deserialize(&mut reader).context("malformed message")
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    Ok(to.write_all(&encode(message)?)?)
}

/// The next message, or `None` once the other side has gone.
pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> Result<Option<T>> {
    let mut fill = |buffer: &mut [u8]| match from.read_exact(buffer) {
        Ok(()) => Ok(true),
        Err(error) => match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Ok(false),
            _ => Err(error),
        },
    };
    let mut header = [0; 4];
    if !fill(&mut header)? {
        return Ok(None);
    }
    let mut payload = vec![0; payload_length(header)?];
    if !fill(&mut payload)? {
        return Ok(None);
    }
    decode(&payload).map(Some)
}
